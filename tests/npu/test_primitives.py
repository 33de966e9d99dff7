"""Each way of mapping a primitive to registers, against plain arithmetic."""

import numpy as np
import pytest

from ethosuc.graph.dtype import DType
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, Transfer
from ethosuc.npu.primitives import (
    Kernel,
    Op,
    OperandScales,
    Padding,
    Primitive,
    Sampling,
    Scalar,
    Table,
)
from ethosuc.numerics.fixed_point import Scale
from ethosuc.target.types import ACCELERATORS
from tests.support.npu_jobs import HandJob, chained, unit_scales

BOTH = pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
U85 = pytest.mark.parametrize("accelerator", [name for name in ACCELERATORS if "u85" in name])


def values(shape, dtype="int8", limit=60, seed=0):
    low = 0 if dtype.startswith("u") else -limit
    return np.random.default_rng(seed).integers(low, limit, shape).astype(dtype)


@pytest.mark.parametrize("accelerator", ACCELERATORS)
@pytest.mark.parametrize(("dtype", "depth"), [("int8", 3), ("int8", 40), ("int16", 21)])
def test_convolution(accelerator, dtype, depth):
    job, x, weights = HandJob(accelerator), values((9, 7, depth), dtype), values((37, 3, 3, depth))
    result = job.buffer((7, 5, 37), "int32")
    job.add(
        Primitive(
            Op.CONV,
            result,
            job.holding(x),
            kernel=Kernel(3, 3),
            weights=weights.astype(np.int16),
            channel_scales=unit_scales(37),
            wide_accumulators=dtype == "int16",
        )
    )
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.int64), (3, 3), (0, 1))
    assert np.array_equal(job.result(result), np.einsum("yxchw,ohwc->yxo", windows, weights))


@pytest.mark.parametrize("accelerator", ["ethos-u65-512", "ethos-u85-1024"])
def test_weight_streams_may_lie_apart_from_their_records(accelerator):
    job, x, weights = HandJob(accelerator), values((1, 3, 20)), values((37, 1, 1, 20), "int16")
    result, fields = job.buffer((1, 3, 37), "int32"), {"channel_scales": unit_scales(37)}
    job.add(Primitive(Op.CONV, result, job.holding(x), weights=weights, **fields))
    (operation,) = job.commands
    first = operation.weights.encoded.weight_parts[0].start
    streams = bytes(job.constants[first:])
    del job.constants[first:]
    source, target = job.constant(bytes(32) + streams) + 32, job.reserve(len(streams))
    job.commands = [
        Transfer(CONSTANTS_REGION, source, ARENA_REGION, target, len(streams)),
        operation._replace(weights=operation.weights._replace(streams=(ARENA_REGION, target))),
    ]
    assert np.array_equal(job.result(result), x.astype(int) @ weights[:, 0, 0].T)


@BOTH
@pytest.mark.parametrize("op", [Op.ADD, Op.SUB])
@pytest.mark.parametrize("first", ["scalar", "broadcast", "whole"])
@pytest.mark.parametrize(
    ("scales", "shift", "factors"),
    [
        (OperandScales(Scale(2, 0), Scale(1, 0)), 0, (2, 1)),
        (OperandScales(Scale(2**30, 32), Scale(2**30, 31), 20), 18, (1, 2)),
        (OperandScales(Scale(2**30, 31), Scale(2**30, 32), 20), 18, (2, 1)),
    ],
)
def test_operands_keep_their_order_scales_and_zero_points(
    accelerator, op, first, scales, shift, factors
):
    job, b = HandJob(accelerator), values((3, 4, 5), seed=1)
    a = values({"scalar": (1, 1, 1), "broadcast": (1, 4, 1), "whole": b.shape}[first])
    operand = Scalar(DType.INT8, a.item(), 3) if first == "scalar" else job.holding(a, 3)
    result = job.buffer(b.shape, "int16")
    scaling = {"scale": Scale(1, shift), "operand_scales": scales}
    job.add(Primitive(op, result, operand, job.holding(b, -2), **scaling))
    sign = 1 if op is Op.ADD else -1
    expected = factors[0] * (a.astype(int) - 3) + sign * factors[1] * (b.astype(int) + 2)
    assert np.array_equal(job.result(result), expected)


@BOTH
def test_an_average_divides_in_stripes_with_and_without_padding(accelerator):
    job, x = HandJob(accelerator), values((6, 4, 5))
    source, result = job.holding(x), job.buffer((6, 4, 5))
    whole = Primitive(Op.AVERAGE_POOL, result, source, None, Kernel(3, 1), Padding(1, 0, 1, 0))
    for top, padding in ((0, Padding(top=1)), (2, Padding()), (4, Padding(bottom=1))):
        rows = job.rows(source, max(top - 1, 0), min(top + 3, 6))
        job.add(whole._replace(ofm=job.rows(result, top, top + 2), ifm=rows, padding=padding))
    means = np.array([x[max(y - 1, 0) : y + 2].mean(axis=0) for y in range(6)])
    assert np.array_equal(job.result(result), np.trunc(means + np.copysign(0.5, means)))


@BOTH
@pytest.mark.parametrize("index", ["int8", "uint8"])
@pytest.mark.parametrize("entry", ["int8", "uint8", "int32"])
def test_direct_tables(accelerator, index, entry):
    job, x, entries = HandJob(accelerator), values((2, 3, 20), index), values(256, entry, 127)
    source = job.holding(x)
    for table in (entries[::-1], entries):  # The second is not at the start of table memory.
        result = job.buffer(x.shape, entry, zero_point=5)
        lookup = Table("direct", DType(index), table.tobytes())
        job.add(Primitive(Op.SUM_POOL, result, source, clamp=(0, 50), table=lookup))
    assert np.array_equal(
        job.result(result), entries[(x + 5).clip(0, 50) - np.int64(DType(index).minimum)]
    )


@pytest.mark.parametrize("kind", ["tanh", "sigmoid"])
def test_the_u85s_tables_equal_the_u55s_built_in_functions(kind):
    x, results = np.arange(-32768, 32768, 7).astype(np.int16).reshape(1, -1, 1), []
    for accelerator in ("ethos-u55-128", "ethos-u85-256"):
        job = HandJob(accelerator)
        result, table = job.buffer(x.shape, "int16"), Table(kind, DType.INT16)
        job.add(Primitive(Op.SUM_POOL, result, job.holding(x), scale=Scale(5, 0), table=table))
        results.append(job.result(result))
    real = x * (5 / 12288)
    exact = np.tanh(real) if kind == "tanh" else 1 / (1 + np.exp(-real))
    assert np.array_equal(*results) and np.abs(results[0] - 32768 * exact).max() < 3


@BOTH
def test_leaky_relu_scales_only_negative_values(accelerator):
    job, x = HandJob(accelerator), 4 * values((2, 3, 4), "int16")
    result = job.add(
        Primitive(Op.LRELU, job.buffer(x.shape, "int16"), job.holding(x), scale=Scale(1, 2))
    )
    assert np.array_equal(job.result(result), np.where(x < 0, x // 4, x))


@pytest.mark.parametrize(
    "change",
    [
        {"op": Op.DIV},
        {"scale": Scale(3, 1)},
        {"ifm2": Scalar(DType.INT32, 1)},
        {"clamp": (0, 9)},
        {"reorder": "HCW"},
    ],
)
def test_what_the_u55_cannot_do_is_a_loud_bug(change):
    job = HandJob("ethos-u55-128")
    source = job.buffer((2, 2, 2), "int32")
    primitive = Primitive(Op.MUL, job.buffer(source.shape, "int32"), source, source)
    job.add(primitive)
    with pytest.raises(AssertionError):
        job.add(primitive._replace(**change))


@U85
@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_reordering(accelerator, dtype):
    job, x = HandJob(accelerator), values((19, 21, 35), dtype)
    op, source = Op.PASS if dtype == "int32" else Op.SUM_POOL, job.holding(x)
    for order in ("WHC", "HCW", "WCH", "CHW", "CWH", "-H", "-W", "-C"):
        axes = ["HWC".index(axis) for axis in order.lstrip("-")]
        expected = np.flip(x, axes) if order[0] == "-" else x.transpose(axes)
        middle = job.buffer(expected.shape, dtype, bricks=order != "-C")
        job.commands = []
        job.add(Primitive(op, middle, source, reorder=order))
        result = job.add(Primitive(op, job.buffer(expected.shape, dtype), middle))
        assert np.array_equal(job.result(result), expected), order


@U85
def test_matrix_product_with_a_chain(accelerator):
    job, a, b = HandJob(accelerator), values((1, 9, 70)), values((1, 21, 70), seed=1)
    bias, link = values((1, 1, 21), "int32"), chained((1, 9, 21), "int32")
    result = job.buffer(link.shape, "int32")
    chain = (
        Primitive(Op.SUB, link, job.holding(bias), link),
        Primitive(Op.MAX, link, link, Scalar(DType.INT32, -9000)),
        Primitive(Op.MUL, result, link, Scalar(DType.INT32, 3)),
    )
    job.add(Primitive(Op.MATMUL, link, job.holding(a, 2), job.holding(b, -1), chain=chain))
    product = (a[0].astype(int) - 2) @ (b[0].astype(int) + 1).T
    assert np.array_equal(job.result(result), np.maximum(bias - product, -9000) * 3)


@U85
def test_resizing(accelerator):
    job, x = HandJob(accelerator), values((3, 30, 20))
    result, sampling = job.buffer((7, 75, 20)), (Sampling(14, 6, -7), Sampling(10, 4, -5))
    job.add(Primitive(Op.RESIZE_NEAREST, result, job.holding(x), sampling=sampling))
    assert np.array_equal(job.result(result), x[np.arange(7) * 3 // 7][:, np.arange(75) * 2 // 5])

    result, sampling = job.buffer((3, 59, 20), "int32"), (Sampling(1, 1, 0), Sampling(2, 1, 0))
    job.add(Primitive(Op.RESIZE_BILINEAR, result, job.holding(x), sampling=sampling))
    assert np.array_equal(
        job.result(result), x[:, np.arange(59) // 2] + x[:, np.arange(1, 60) // 2]
    )


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_arg_max(dtype):
    job, x = HandJob("ethos-u85-256"), values((5, 300, 3))
    result = job.buffer((5, 1, 3), dtype)
    job.add(Primitive(Op.ARG_MAX, result, job.holding(x), kernel=Kernel(1, 300)))
    assert np.array_equal(job.result(result), x.argmax(axis=1, keepdims=True))


@pytest.mark.parametrize("batches", [1, 3])
def test_gathering_waits_for_its_indices_and_is_waited_for(batches):
    job, x = HandJob("ethos-u85-256"), values((batches, 9, 5))
    signed = values((batches, 4, 1), "int32", 8)
    indices = job.add(Primitive(Op.ABS, job.buffer(signed.shape, "int32"), job.holding(signed)))
    gathered = job.add(Primitive(Op.GATHER, job.buffer((batches, 4, 5)), job.holding(x), indices))
    result = job.add(Primitive(Op.GT, job.buffer(gathered.shape), gathered, Scalar(DType.INT8, 0)))
    assert np.array_equal(job.result(result), -1 * (np.take_along_axis(x, abs(signed), 1) > 0))
