"""Vela's streams and ours give the reference's results, and are refused once they are broken."""

import functools

import numpy as np
import pytest

from ethosuc.npu.registers import Action
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.simulator.errors import StreamError
from ethosuc.verify.compare import verify
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.streams import edit_commands, edit_tensor
from tests.support.vela import vela


@functools.cache
def network():
    b = ModelBuilder(seed=3)
    x = b.conv2d(b.input((1, 40, 40, 3)), 24, stride=2, activation="RELU6")
    y = b.conv2d(b.depthwise_conv2d(x, dilation=2), 24, kernel=1)
    y = b.unary("HARD_SWISH", b.add(x, y))
    y = b.conv2d(b.max_pool(y, 3, 2, "SAME"), 48)
    logits = b.fully_connected(b.mean(b.average_pool(y, 3, 1, "SAME"), (1, 2)), 10)
    return b.build(y, b.softmax(logits))


@functools.cache
def wide_network():
    b = ModelBuilder(seed=4)
    x = b.conv2d(b.input((1, 9, 11, 8), "int16"), 20)
    return b.build(
        b.unary("TANH", x),
        b.unary("LOGISTIC", x),
        b.softmax(x),
        b.sub(x, b.max_pool(x, 2, 1, "SAME")),
    )


@pytest.fixture(
    scope="module", params=["vela u55-128", "vela u85-256", "ours u55-128", "ours u85-256"]
)
def compiled(request):
    compiler, npu = request.param.split()
    if compiler == "vela":
        return vela(network(), f"ethos-{npu}")
    return assert_exact(network(), f"ethos-{npu}").files["model.tflite"]


@pytest.mark.parametrize(
    "npu",
    [
        "u55-32",
        "u55-64",
        "u55-256",
        "u65-256",
        "u65-512",
        "u85-128",
        "u85-512",
        "u85-1024",
        "u85-2048",
    ],
)
def test_runs_velas_streams(npu):
    for source in (network(), wide_network()):
        result = verify(source, vela(source, f"ethos-{npu}", "Size"), inferences=2)
        assert result.exact and result.jobs == 1 and result.outputs[0].varies


def test_the_unbroken_stream_is_exact(compiled):
    assert verify(network(), edit_commands(compiled, list)).exact


def broken(compiled, edit):
    return verify(network(), edit_commands(compiled, edit), inferences=1)


def test_catches_dropped_waits(compiled):
    with pytest.raises(StreamError, match="needs DMA_WAIT"):
        broken(compiled, lambda commands: [c for c in commands if c[0] != Action.DMA_WAIT])


def with_values(changes):
    return lambda commands: [(code, changes.get(code, value)) for code, value in commands]


def test_catches_a_raised_block_dependency(compiled):
    with pytest.raises(StreamError, match="BLOCKDEP is 3 and may be at most"):
        broken(compiled, with_values({Register.BLOCKDEP: 3}))


def test_catches_an_oversized_block(compiled):
    with pytest.raises(StreamError, match="does not fit"):
        broken(
            compiled, with_values({Register.OFM_BLK_HEIGHT_M1: 31, Register.OFM_BLK_WIDTH_M1: 63})
        )


def test_catches_a_short_arena(compiled):
    short = edit_tensor(
        compiled, 2, lambda scratch: scratch._replace(shape=(scratch.elements - 64,))
    )
    with pytest.raises(StreamError, match="lies outside region 1"):
        verify(network(), short, inferences=1)


def test_catches_a_changed_weight(compiled):
    """The last convolution's weights are most of the constants."""

    def flip_a_bit(constants):
        data = np.array(constants.data)
        data[data.size // 2] ^= 0x20
        return constants._replace(data=data)

    try:
        assert not verify(network(), edit_tensor(compiled, 1, flip_a_bit)).exact
    except StreamError as error:
        assert "weight stream is wrong" in str(error)
