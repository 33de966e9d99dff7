"""Weight order, formats and scale records, against the simulator's reading of them."""

import numpy as np
import pytest

from ethosuc.graph.dtype import DType
from ethosuc.npu.commands import Block
from ethosuc.npu.generation import WeightRequest
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, Primitive, Shape, View
from ethosuc.npu.u55 import weights as u55
from ethosuc.npu.u85 import weights as u85
from ethosuc.npu.u85.variants import VARIANTS
from ethosuc.npu.weights import assemble
from ethosuc.simulator.weights.layout import WeightLayout
from ethosuc.simulator.weights.mlw import decode_mlw
from ethosuc.simulator.weights.read import read_weights
from ethosuc.target.types import ACCELERATORS
from tests.support.weights import random_weights

U55, U65_DUAL, U85 = (ACCELERATORS[f"ethos-{name}"] for name in ("u55-128", "u65-512", "u85-256"))


def module_for(accelerator):
    return u85 if accelerator.family == "u85" else u55


def layer(weights, op=Op.CONV, dtype=DType.INT8, steps=(), **fields):
    view = View(0, dtype, Shape(1, 1, len(weights)), 0, 0, 0)
    kernel = Kernel(*weights.shape[1:3], *steps)
    return Primitive(op, view, view, kernel=kernel, weights=weights, **fields)


def whole(primitive, block=None):
    block = block or Block(Shape(2, 2, 16), microblock=Shape(2, 2, 8))
    return WeightRequest(primitive, range(primitive.ofm.shape.depth), block)


def parts(encoded, places):
    return [encoded.data[place.start : place.stop] for place in places]


def random_request(rng, accelerator):
    depthwise = rng.random() < 0.3
    height, width = rng.choice([1, 1, 3, 3, 2, 5, 9, 11], 2)
    inputs = 1 if depthwise else rng.integers(1, 20 if height * width > 9 else 280)
    shape = (rng.integers(1, 140), height, width, inputs)
    weights = random_weights(rng, np.prod(shape)).reshape(shape)
    if rng.random() < 0.3:
        weights = np.clip(weights, -127, 127) * (np.arange(inputs) % 4 % 3 == 0)
    if weights.min() >= -128 and weights.max() <= 127:
        weights = weights.astype(np.int8)
    steps = (*rng.integers(1, 4, 2).tolist(), *rng.integers(1, 3, 2).tolist())
    dtype = (DType.INT8, DType.INT16)[rng.integers(2)]
    primitive = layer(weights, Op.DEPTHWISE if depthwise else Op.CONV, dtype, steps)
    block = Block(Shape(4, 4, 16 * int(rng.integers(1, 5))), not depthwise and rng.random() < 0.5)
    if accelerator.family == "u85":
        microblocks = VARIANTS[accelerator].microblocks
        microblock = microblocks[-1 if depthwise else rng.integers(len(microblocks))]
        formats = u85.weight_formats(primitive)
        block = block._replace(
            shape=Shape(4, 4, max(16, microblock.depth) * int(rng.integers(1, 3))),
            microblock=microblock,
            fast_weights=bool(formats.fast_bits) and rng.random() < 0.5,
            sparse_weights=formats.sparse and rng.random() < 0.7,
        )
    start = 16 * int(rng.integers(-(-len(weights) // 16)))
    return WeightRequest(primitive, range(start, len(weights)), block)


def layout_of(request):
    primitive, channels, block = request
    kernel = primitive.kernel
    return WeightLayout(
        len(channels),
        *primitive.weights.shape[1:],
        depthwise=primitive.op == Op.DEPTHWISE,
        block_depth=block.shape.depth,
        part_kernel_first=block.part_kernel_first,
        ifm_bits=8 * primitive.ifm.dtype.size_bytes,
        dilation_y=kernel.dilation_y,
        dilation_x=kernel.dilation_x,
        stride_y=kernel.stride_y,
        stride_x=kernel.stride_x,
        microblock_depth=block.microblock.depth if block.microblock else 8,
        fast=block.fast_weights,
        sparse=block.sparse_weights,
    )


@pytest.mark.parametrize("name", ACCELERATORS)
def test_the_simulator_reads_back_random_layers(name):
    accelerator = ACCELERATORS[name]
    rng = np.random.default_rng(list(name.encode()))
    requests = [random_request(rng, accelerator) for _ in range(30)]
    all_encoded = module_for(accelerator).encode_weights(accelerator, requests)
    for request, encoded in zip(requests, all_encoded, strict=True):
        streams = parts(encoded, encoded.weight_parts)
        np.testing.assert_array_equal(
            read_weights(accelerator, streams, layout_of(request)),
            request.primitive.weights[request.channels.start :],
        )
        places = encoded.weight_parts + encoded.scale_parts
        assert all(place.start % 16 == len(place) % 16 == 0 for place in places)
        if len(request.channels) < 20 and not request.block.fast_weights:
            assert encoded.weight_count == sum(len(decode_mlw(stream)) for stream in streams)


@pytest.mark.parametrize(
    ("stride", "taps"), [(1, [0, 1, 2, 5, 4, 3, 6, 7, 8, -1]), (2, [0, 2, 8, 6, 1, 7, 3, 5, 4, -1])]
)
def test_u85_taps_go_by_phase_in_a_zigzag(stride, taps):
    primitive = layer(np.arange(1, 10).reshape(1, 3, 3, 1), steps=(stride, stride))
    request = whole(primitive, Block(Shape(2, 2, 8), True, Shape(2, 2, 8)))
    (encoded,) = u85.encode_weights(U85, [request])
    values = decode_mlw(parts(encoded, encoded.weight_parts)[0])
    assert (values[::128] - 1).tolist() == taps


SCALES = ChannelScales(*np.array([[-2, 5, 7], [0x1234, 2, 3], [31, 32, 63]]))


def test_two_cores_take_alternate_records():
    primitive = layer(np.ones((3, 1, 1, 1), np.int8), channel_scales=SCALES)
    (encoded,) = u55.encode_weights(U65_DUAL, [whole(primitive)])
    assert [part.hex() for part in parts(encoded, encoded.scale_parts)] == [
        "feffffffff" + "34120000" + "1f" + "0700000000" + "03000000" + "3f" + "00" * 12,
        "0500000000" + "02000000" + "20" + "00" * 6,
    ]


def test_a_core_without_a_channel_gets_nothing():
    (encoded,) = u55.encode_weights(U65_DUAL, [whole(layer(np.ones((1, 1, 1, 1), np.int8)))])
    assert len(encoded.weight_parts[1]) == len(encoded.scale_parts[1]) == 0


@pytest.mark.parametrize(
    ("wide", "first"), [(False, "feffffff341200001f00"), (True, "feffffffffff34121f00")]
)
def test_u85_records_depend_on_the_accumulators_and_need_no_weights(wide, first):
    primitive = layer(np.ones((3, 1, 1, 1)), channel_scales=SCALES, wide_accumulators=wide)
    primitive = primitive._replace(op=Op.SUM_POOL, weights=None)
    (encoded,) = u85.encode_weights(U85, [whole(primitive)])
    assert (encoded.data[:10].hex(), encoded.weight_parts) == (first, ())
    assert [len(encoded.data)] == u85.estimate_weights_bytes(U85, [primitive]) == [160]


@pytest.mark.parametrize(
    ("values", "formats"),
    [
        ([1, -1, 0, 0], (2, True)),
        ([1, -1, 2, 3], (4, False)),  # Padding needs a fifth entry.
        ([0, 0, 5, -128], (2, False)),
        (range(-128, 128), (8, False)),
        (range(1, 256), (8, False)),
        (range(-1, 256), (0, False)),
        ([9, 9], (2, True)),
    ],
)
def test_u85_formats(values, formats):
    assert u85.weight_formats(layer(np.reshape(values, (1, 1, 1, -1)))) == formats


def test_equal_weights_are_encoded_once(monkeypatch):
    counts = []

    def counting(streams):
        streams = list(streams)
        counts.append(len(streams))
        return encode_streams(streams)

    encode_streams = assemble.encode_streams
    monkeypatch.setattr(assemble, "encode_streams", counting)
    weights = np.random.default_rng(0).integers(-9, 9, (3, 1, 1, 8))
    layers = [layer(weights), layer(weights.copy(), channel_scales=SCALES), layer(-weights)]
    first, second, third = u55.encode_weights(U55, [whole(each) for each in layers])
    assert counts == [2]
    assert parts(first, first.weight_parts) == parts(second, second.weight_parts)
    assert len({first.data, second.data, third.data}) == 3


@pytest.mark.parametrize("accelerator", [U55, U85], ids=["u55", "u85"])
def test_requests_that_look_alike_keep_their_own_weights_and_records(accelerator):
    weights = np.ones((3, 1, 1, 256), np.int8)
    other = weights.copy()
    other[-1, ..., -1] = 2
    requests = [
        whole(layer(weights, channel_scales=SCALES)),
        whole(layer(other, channel_scales=SCALES, wide_accumulators=True)),
        whole(layer(weights))._replace(channels=range(1, 3)),
    ]
    module = module_for(accelerator)
    apart = [module.encode_weights(accelerator, [request])[0] for request in requests]
    assert module.encode_weights(accelerator, requests) == apart
    assert module.encode_weights(accelerator, []) == []


@pytest.mark.parametrize("accelerator", [U55, U85], ids=["u55", "u85"])
@pytest.mark.parametrize(("spread", "density"), [(2, 1), (12, 1), (50, 1), (30, 0.5), (30, 0.05)])
def test_estimates_are_close(accelerator, spread, density):
    rng = np.random.default_rng(0)
    shape = (64, 3, 3, 64)
    weights = rng.normal(0, spread, shape).round().clip(-127, 127) * (rng.random(shape) < density)
    primitive = layer(weights.astype(np.int8))
    module = module_for(accelerator)
    (encoded,) = module.encode_weights(accelerator, [whole(primitive)])
    copy = primitive._replace(op=Op.SUM_POOL, weights=None)
    assert module.estimate_weights_bytes(accelerator, [copy, primitive]) == [
        0,
        pytest.approx(len(encoded.data), rel=0.04),
    ]
