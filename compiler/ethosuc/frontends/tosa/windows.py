"""Convolutions, pools, MATMUL and RESIZE."""

from collections.abc import Sequence

from ethosuc.frontends.tosa import schema
from ethosuc.frontends.tosa.entry import NARROW, Converter, Entry
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor
from ethosuc.graph.tosa import Geometry, Grid, Operand, Planes, Result, Tosa

_SUM_TYPES = {DType.INT8: DType.INT32, DType.INT16: DType.INT64}
_MOST_UNIT = 2048
_MOST_DOWNSCALE = 16


def _pair(values: Sequence[int]) -> tuple[int, int]:
    return values[0], values[1]


def _require_images(entry: Entry, *tensors: Tensor) -> None:
    entry.require(all(len(tensor.shape) == 4 for tensor in tensors), "rank")


def _positions(
    entry: Entry,
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    pads: Sequence[int],
) -> list[int]:
    """Return how many windows there are on each axis. They must end at the padding's edge."""
    counts = []
    for axis, taps in enumerate(size):
        reach = (taps - 1) * dilation[axis] + 1
        travel = x.shape[1 + axis] + pads[2 * axis] + pads[2 * axis + 1] - reach
        entry.require(travel % stride[axis] == 0, "stride for its size and padding")
        counts.append(travel // stride[axis] + 1)
    return counts


def _convolution(entry: Entry) -> Operator:
    x, weights, bias, _, _ = entry.operands(5)
    entry.require(x.dtype in NARROW and weights.dtype is DType.INT8, "types")
    entry.require_types((bias, entry.output), (_SUM_TYPES[x.dtype],))
    _require_images(entry, x, weights)
    if entry.kind == "DEPTHWISE_CONV2D":
        size, inputs = _pair(weights.shape), weights.shape[2]
        outputs = inputs * weights.shape[3]
    else:
        size, inputs, outputs = _pair(weights.shape[1:]), weights.shape[3], weights.shape[0]
    entry.require(inputs == x.shape[3] and bias.shape in ((1,), (outputs,)), "input shapes")

    stride = _pair(entry.numbers(1, 2, "stride", 1))
    if entry.kind == "TRANSPOSE_CONV2D":
        pads = entry.numbers(0, 4, "padding", -(2**31))
        entry.require(all(pad > -size[side // 2] for side, pad in enumerate(pads)), "padding")
        geometry = Geometry(size, stride, _pair(pads[::2]))
        extent = [
            (x.shape[1 + axis] - 1) * stride[axis] + sum(pads[2 * axis :][:2]) + size[axis]
            for axis in (0, 1)
        ]
    else:
        pads, dilation = entry.numbers(0, 4, "padding", 0), entry.numbers(2, 2, "dilation", 1)
        geometry = Geometry(size, stride, _pair(pads[::2]), _pair(dilation))
        extent = _positions(entry, x, size, stride, dilation, pads)
    entry.require_shape((x.shape[0], *extent, outputs))
    operands = Operand(entry.zero_point(3, x)), Operand(entry.zero_point(4, weights)), Operand()
    return entry.as_tosa(3, Tosa(operands, geometry=geometry))


def _volume_convolution(entry: Entry) -> Operator:
    x, weights, bias, _, _ = entry.operands(5)
    entry.require(x.dtype in NARROW and weights.dtype is DType.INT8, "types")
    entry.require_types((bias, entry.output), (_SUM_TYPES[x.dtype],))
    entry.require(len(x.shape) == len(weights.shape) == 5, "rank")
    outputs, *size, inputs = weights.shape
    entry.require(inputs == x.shape[4] and bias.shape in ((1,), (outputs,)), "input shapes")
    pads = entry.numbers(0, 6, "padding", 0)
    stride, dilation = entry.numbers(1, 3, "stride", 1), entry.numbers(2, 3, "dilation", 1)
    entry.require_shape((x.shape[0], *_positions(entry, x, size, stride, dilation, pads), outputs))
    planes = Planes(size[0], stride[0], dilation[0], pads[0])
    geometry = Geometry(
        _pair(size[1:]), _pair(stride[1:]), _pair(pads[2::2]), _pair(dilation[1:]), planes
    )
    operands = Operand(entry.zero_point(3, x)), Operand(entry.zero_point(4, weights)), Operand()
    return entry.as_tosa(3, Tosa(operands, geometry=geometry))


def _pool(entry: Entry) -> Operator:
    averages, is_adaptive = entry.kind.startswith("AVG"), entry.kind.endswith("_ADAPTIVE")
    first_setting = 3 if averages else 1
    x = entry.operands(first_setting + 3 * is_adaptive)[0]
    entry.require_types((x, entry.output), NARROW)
    _require_images(entry, x)
    size, stride, pads = (
        entry.integers(first_setting + slot, count, what)  # TOSA 1.1 gives them as operands.
        if is_adaptive
        else entry.numbers(slot, count, what, 0)
        for slot, (count, what) in enumerate(((2, "kernel"), (2, "stride"), (4, "padding")))
    )
    entry.require(min(*size, *stride) >= 1 and min(pads) >= 0, "kernel, stride or padding")
    entry.require(all(pad < size[side // 2] for side, pad in enumerate(pads)), "padding")
    geometry = Geometry(_pair(size), _pair(stride), _pair(pads[::2]))
    entry.require_shape((x.shape[0], *_positions(entry, x, size, stride, (1, 1), pads), x.shape[3]))
    before, after = (entry.zero_point(1, x), entry.zero_point(2, x)) if averages else (0, 0)
    entry = entry._replace(kind=entry.kind.removesuffix("_ADAPTIVE"))
    return entry.as_tosa(1, Tosa((Operand(before),), Result(zero_point=after), geometry))


def _matmul(entry: Entry) -> Operator:
    a, b, _, _ = entry.operands(4)
    entry.require_types((a, b), NARROW)
    entry.require_types((entry.output,), (_SUM_TYPES[a.dtype],))
    entry.require(len(a.shape) == len(b.shape) == 3 and a.shape[::2] == b.shape[:2], "input shapes")
    entry.require_shape((*a.shape[:2], b.shape[2]))
    return entry.as_tosa(
        2, Tosa((Operand(entry.zero_point(2, a)), Operand(entry.zero_point(3, b))))
    )


def _resize(entry: Entry) -> Operator:
    x = entry.operands(4)[0]
    mode = entry.settings.scalar(0, "I")
    entry.require(mode in (schema.NEAREST, schema.BILINEAR), "mode")
    entry.require_types((x,), NARROW)
    bilinear = mode == schema.BILINEAR
    entry.require_types((entry.output,), (_SUM_TYPES[x.dtype] if bilinear else x.dtype,))
    _require_images(entry, x)
    scale = entry.integers(1, 4, "scale")
    offsets, borders = entry.integers(2, 2, "offset"), entry.integers(3, 2, "border")
    units, steps = _pair(scale[::2]), _pair(scale[1::2])
    extent = []
    for size, unit, step, offset, border in zip(
        x.shape[1:3], units, steps, offsets, borders, strict=True
    ):
        most = _MOST_DOWNSCALE * unit
        entry.require(0 < unit <= _MOST_UNIT and 0 < step < most, "scale")
        entry.require(-unit <= offset < most and -most <= border < unit, "offset or border")
        travel = (size - 1) * unit - offset + border
        entry.require(travel % step == 0, "scale for its size, offset and border")
        extent.append(travel // step + 1)
    entry.require_shape((x.shape[0], *extent, x.shape[3]))
    return entry.as_tosa(1, Tosa((Operand(),), grid=Grid(bilinear, units, steps, _pair(offsets))))


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(("CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"), _convolution),
    **dict.fromkeys(("AVG_POOL2D", "MAX_POOL2D"), _pool),
    **dict.fromkeys(("AVG_POOL2D_ADAPTIVE", "MAX_POOL2D_ADAPTIVE"), _pool),
    "CONV3D": _volume_convolution,
    "MATMUL": _matmul,
    "RESIZE": _resize,
}
