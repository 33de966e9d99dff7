"""Right compilations that a reference, or a made-up input, could make look wrong."""

import numpy as np
import pytest

from ethosuc import Options, compile_model
from ethosuc.frontends.read import read_model
from ethosuc.graph.dtype import DType
from ethosuc.outputs.tflite import write_model
from ethosuc.verify.compare import verify
from ethosuc.verify.stimuli import make_inputs
from tests.support import firmware_models, rich_models
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.schema import edited
from tests.support.tosa_builder import TosaBuilder

ROWS = 20


def compiled_of(source, npu="ethos-u55-128"):
    options = Options(emit=("tflite",), cpu_ops="all")
    return compile_model(source, npu, options).files["model.tflite"]


def assert_accepted(source, npu="ethos-u55-128"):
    result = verify(source, compiled_of(source, npu), inferences=4)
    assert result.exact and result.conclusive
    return result


def test_buffers_after_the_flatbuffer():
    start, contents = 4096, bytearray()

    def move_buffers(model):
        for buffer in model.buffers:
            if buffer.data is not None:
                buffer.offset, buffer.size = start + len(contents), len(buffer.data)
                contents.extend(bytes(buffer.data) + bytes(-buffer.size % 16))
                buffer.data = None

    head = edited(rich_models.classifier(), move_buffers)
    assert len(head) <= start
    assert assert_accepted(head.ljust(start, b"\0") + contents).reference == "TFLite Micro"


@pytest.mark.parametrize("tail", [lambda b, x: x, lambda b, x: b.tile(x, (2, 1))])
def test_int4_weights_with_a_scale_for_each_channel(tail):
    """TFLite Micro lacks TILE, so the second model's reference runs operator by operator."""
    b = ModelBuilder()
    weights = b.random.integers(-7, 8, (8, 16))
    model = b.model(
        tail(b, b.fully_connected(b.input((1, 16)), 8, per_channel=True, weights=weights))
    )
    (graph,) = model.graphs
    index = graph.operators[0].inputs[1]
    tensors = list(graph.tensors)
    tensors[index] = tensors[index]._replace(dtype=DType.INT4)
    assert_accepted(write_model(model._replace(graphs=(graph._replace(tensors=tuple(tensors)),))))


def test_detection_outputs_without_shapes():
    result = assert_accepted(firmware_models.detector("float32", {}))
    assert result.outputs[0].values > 4 * 4


def test_a_reference_that_wraps_is_corrected_and_named():
    b = ModelBuilder()
    x = b.input((1, 64), "int16", scale=0.002)
    source = b.build(b.mul(x, b.constant([30000], "int16", scale=0.02), scale=5e-6))
    assert "wraps" in assert_accepted(source).reference


def test_a_wide_input_covers_the_range_that_it_is_quantised_to():
    b = ModelBuilder()
    x = b.input((1, 64), "int32", scale=1e-7, zero_point=0)
    assert_accepted(b.build(b.quantize(x, "int16", scale=1e-3, zero_point=0)))


def wrapped(b, tokens):
    """What Keras makes of an Embedding, whose negative tokens count from the end."""
    is_negative = b.compare("LESS", tokens, b.constant(0))
    return b.select(is_negative, b.add(tokens, b.constant(ROWS), scale=0), tokens)


def embedding(dtype, prepare):
    b = ModelBuilder()
    indices = prepare(b, b.input((1, 6), dtype, scale=0))
    return b.build(b.fully_connected(b.gather(b.random_constant((ROWS, 16)), indices), 4))


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize(
    ("dtype", "prepare"),
    [
        ("int32", wrapped),
        ("float32", lambda b, x: wrapped(b, b.cast(x, "int32"))),
        ("int32", lambda b, x: b.slice(x, (0, 1), (1, 4))),
    ],
)
def test_made_up_tokens_are_in_range(dtype, prepare, npu):
    source = embedding(dtype, prepare)
    assert_accepted(source, npu)
    graph = read_model(source).graphs[0]
    tokens = np.array([make_inputs(graph, inference, 0) for inference in range(8)])
    assert (tokens.min(), tokens.max()) == (0, ROWS - 1)


def test_tokens_whose_use_cannot_be_followed_stay_small():
    source = embedding("int32", lambda b, x: b.mul(x, b.constant(3), scale=0))
    assert_accepted(source, "ethos-u85-256")


def test_a_users_token_out_of_range_is_no_fault_of_the_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = embedding("int32", wrapped)
    (tmp_path / "net.tflite").write_bytes(source)
    (tmp_path / "npu.tflite").write_bytes(compiled_of(source, "ethos-u85-256"))
    np.save("x.npy", np.full((1, 6), ROWS, np.int32))
    status, _, stderr = ethosuc("verify", "net.tflite", "npu.tflite", "--input", "x.npy")
    assert status == 1 and "Give indices that are in range" in stderr and "Compile" not in stderr


def test_an_empty_operand_needs_no_writer():
    b = ModelBuilder()
    y = b.custom("theirs", b.input((1, 4, 4, 8)), b.tensor((0,), "uint8"))
    assert_accepted(b.build(b.conv2d(y, 4, scale=0.1, zero_point=0)))


def test_all_around_a_third_partys_operator_is_verified():
    def network(pool, options=b"1"):
        b = ModelBuilder()
        x = pool(b, b.input((1, 4, 4, 8)))
        return b.build(b.conv2d(b.custom("theirs", x, options=options), 4, scale=0.1, zero_point=0))

    source = network(ModelBuilder.max_pool)
    assert len(assert_accepted(source).stand_ins) == 1
    for other in (network(ModelBuilder.average_pool), network(ModelBuilder.max_pool, b"2")):
        assert not verify(source, compiled_of(other)).exact


def test_a_model_with_no_inputs_has_one_result_to_compare():
    def mask(values):
        b = TosaBuilder()
        return b.build(b.identity(b.constant(values, "int8")))

    assert_accepted(mask([1, 2, 3]))
    assert not verify(mask([1, 2, 3]), compiled_of(mask([1, 2, 4]))).exact
