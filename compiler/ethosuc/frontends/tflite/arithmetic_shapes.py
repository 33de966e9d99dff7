"""What operators that calculate demand of their inputs, and the shapes that they then give."""

import functools

from ethosuc.frontends.tflite.operands import Operands, Shape, axis_within, require
from ethosuc.graph.dtype import DType


@functools.lru_cache(256)
def broadcast(*shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    sizes = [set(column) - {1} or {1} for column in columns]
    require(all(len(size) == 1 for size in sizes), "its shapes do not broadcast to one another")
    return tuple(size.pop() for size in sizes)


def unary(operands: Operands) -> list[Shape]:
    return [operands.shape()]


def uniform(operands: Operands) -> list[Shape]:
    positions = range(len(operands.inputs))
    operands.same_type(*positions)
    return [broadcast(*map(operands.shape, positions))]


def mixed(operands: Operands) -> list[Shape]:
    """For two operands that may differ in type from each other or from the result."""
    return [broadcast(operands.shape(0), operands.shape(1))]


def comparison(operands: Operands) -> list[Shape]:
    require(operands.tensor(0).dtype is operands.tensor(1).dtype, "its inputs differ in type")
    require(operands.outputs[0].dtype is DType.BOOL, "its output must be bool")
    return [broadcast(operands.shape(0), operands.shape(1))]


def select(operands: Operands) -> list[Shape]:
    operands.same_type(1, 2)
    require(operands.tensor(0).dtype is DType.BOOL, "its condition must be bool")
    condition, chosen, other = map(operands.shape, range(3))
    if operands.kind == "SELECT" and condition == chosen[:1]:  # It picks whole rows.
        condition = ()
    return [broadcast(condition, chosen, other)]


def _check_window(operands: Operands, size: Shape) -> None:
    window = operands.attributes
    smallest = min(*size, *window.stride, *window.dilation)
    require(smallest > 0, "its kernel size, strides and dilations must be positive")


def _slide(operands: Operands, size: Shape, channels: int) -> list[Shape]:
    _check_window(operands, size)
    window, (batch, height, width, _) = operands.attributes, operands.shape(0, 4)
    if window.padding == "VALID":
        height -= (size[0] - 1) * window.dilation[0]
        width -= (size[1] - 1) * window.dilation[1]
    return [(batch, -(-height // window.stride[0]), -(-width // window.stride[1]), channels)]


def _check_channels(operands: Operands, channels: int, axis: int, bias_position: int = 2) -> None:
    operands.sized(bias_position, channels)
    quantization = operands.tensor(1).quantization
    if quantization and len(quantization.scales) > 1:
        require(quantization.axis == axis, f"its weights' scales must lie along axis {axis}")


def pool(operands: Operands) -> list[Shape]:
    operands.same_type(0)
    return _slide(operands, operands.attributes.size, operands.shape(0, 4)[3])


def convolution(operands: Operands) -> list[Shape]:
    depth, (channels, height, width, group_depth) = operands.shape(0, 4)[3], operands.shape(1, 4)
    require(
        depth
        and group_depth
        and depth % group_depth == 0
        and channels % (depth // group_depth) == 0,
        "its weights do not fit its input's channels",
    )
    _check_channels(operands, channels, 0)
    return _slide(operands, (height, width), channels)


def volume_convolution(operands: Operands) -> list[Shape]:
    (batches, *sizes, depth), (*taps, inputs, channels) = operands.shape(0, 5), operands.shape(1, 5)
    require(depth == inputs, "its weights do not fit its input's channels")
    padding, strides, dilations, _ = operands.attributes
    require(
        min(*taps, *strides, *dilations) > 0, "its window, strides and dilation must be above 0"
    )
    _check_channels(operands, channels, 4)
    counts = []
    for size, count, stride, dilation in zip(sizes, taps, strides, dilations, strict=True):
        travel = size - 1 - (count - 1) * dilation * (padding == "VALID")
        counts.append(max(travel // stride + 1, 0))
    return [(batches, *counts, channels)]


def depthwise(operands: Operands) -> list[Shape]:
    depth, (one, height, width, channels) = operands.shape(0, 4)[3], operands.shape(1, 4)
    require(one == 1 and depth and channels % depth == 0, "its weights do not fit its input")
    _check_channels(operands, channels, 3)
    return _slide(operands, (height, width), channels)


def transpose_convolution(operands: Operands) -> list[Shape]:
    (channels, height, width, depth), x = operands.shape(1, 4), operands.shape(2, 4)
    require(depth == x[3], "its weights do not fit its input's channels")
    _check_window(operands, (height, width))
    _check_channels(operands, channels, 0, bias_position=3)
    wanted = operands.array(0, 4) or operands.outputs[0].shape
    require(len(wanted) == 4, "its output must have 4 axes")
    return [(x[0], wanted[1], wanted[2], channels)]


def fully_connected(operands: Operands) -> list[Shape]:
    x, (channels, depth), stored = operands.tensor(0), operands.shape(1, 2), operands.outputs[0]
    require(depth and x.elements % depth == 0, "its weights do not fit its input")
    _check_channels(operands, channels, 0)
    rows = x.elements // depth
    if stored.shape[-1:] == (channels,) and stored.elements == rows * channels:
        return [stored.shape]
    keeps_axes = operands.options.get("keep_num_dims") and x.shape[-1:] == (depth,)
    return [(*x.shape[:-1], channels) if keeps_axes else (rows, channels)]


def batch_matmul(operands: Operands) -> list[Shape]:
    x, y = operands.shape(0), operands.shape(1)
    require(min(len(x), len(y)) >= 2, "its inputs must have at least 2 axes")
    rows, x_depth = x[:-3:-1] if operands.attributes.adjoint_x else x[-2:]
    y_depth, columns = y[:-3:-1] if operands.attributes.adjoint_y else y[-2:]
    require(x_depth == y_depth, "its matrices' inner sizes differ")
    return [(*broadcast(x[:-2], y[:-2]), rows, columns)]


def reduction(operands: Operands) -> list[Shape] | None:
    x, axes = operands.shape(), operands.integers(1)
    if axes is None:
        require(
            operands.outputs[0].elements <= operands.tensor(0).elements, "it cannot add elements"
        )
        return None
    reduced = {axis_within(axis, len(x)) for axis in axes} if x else set()
    if operands.options.get("keep_dims"):
        return [tuple(1 if axis in reduced else size for axis, size in enumerate(x))]
    return [tuple(size for axis, size in enumerate(x) if axis not in reduced)]


def segment_product(operands: Operands) -> list[Shape] | None:
    operands.same_type(0)
    x, rank = operands.shape(), len(operands.shape(1))
    require(x[:rank] == operands.shape(1), "its segment numbers do not fit its input")
    segments, counts = operands.integers(1), operands.integers(2, 1)
    if counts is None:
        return None
    require(max(segments or (), default=-1) < counts[0], "it names a segment past the last")
    return [(counts[0], *x[rank:])]


def arg_extreme(operands: Operands) -> list[Shape] | None:
    operands.sized(1, 1)
    require(operands.outputs[0].dtype in (DType.INT32, DType.INT64), "it gives int32 or int64")
    require(operands.shape(), "its input must have an axis")
    return reduction(operands)


def resize(operands: Operands) -> list[Shape]:
    operands.same_type(0)
    x, size = operands.shape(0, 4), operands.array(1, 2) or operands.outputs[0].shape[1:3]
    require(len(size) == 2 and min(*size, *x[1:3]) > 0, "its images' sizes must be positive")
    return [(x[0], *size, x[3])]


def svdf(operands: Operands) -> list[Shape]:
    (batch, depth), (filters, memory) = operands.shape(0, 2), operands.shape(2, 2)
    rank = operands.attributes.rank
    require(rank > 0 and filters % rank == 0, "its rank must divide its number of filters")
    require(operands.shape(1) == (filters, depth), "its feature weights do not fit")
    operands.sized(3, filters // rank)
    _check_state(operands, 4, batch * memory * filters)
    return [(batch, filters // rank)]


def lstm(operands: Operands) -> list[Shape]:
    *steps, depth = operands.shape(0, 3)
    batch, cells = steps[operands.attributes.time_major], operands.shape(4, 2)[0]
    is_diagonal = operands.attributes.diagonal_recurrent
    width = cells if is_diagonal else operands.shape(8, 2)[1]
    recurrent = (cells,) if is_diagonal else (cells, width)
    for first, shape in ((1, (cells, depth)), (5, recurrent), (12, (cells,))):
        # Only the input gate may be left out: it is then coupled to the forget gate.
        for position in range(first + (operands.optional(first) is None), first + 4):
            require(operands.shape(position) == shape, f"input {position} must be {list(shape)}")
    for position in (9, 10, 11, 20, 21, 22, 23):  # Peepholes and layer normalisation.
        operands.sized(position, cells)
    require(operands.optional(16) or width == cells, "its recurrent weights do not fit")
    operands.sized(16, width * cells)
    operands.sized(17, width)
    _check_state(operands, 18, batch * width)
    _check_state(operands, 19, batch * cells)
    return [(*steps, width)]


def _check_state(operands: Operands, position: int, count: int) -> None:
    require(operands.tensor(position).state is not None, f"input {position} must be a variable")
    operands.sized(position, count)
