"""The layers of random graphs that take tensors of any rank. See `random_layers`."""

import math

import numpy as np

from ethosuc.graph.attributes import Gelu
from ethosuc.graph.dtype import DType
from tests.support.random_layers import INT8, INT16, UINT8, bias_type, registrar

TENSOR_LAYERS = []
layer = registrar(TENSOR_LAYERS, range(1, 6))


def _operand(g, x):
    """Return a value that can be broadcast with `x`: an earlier one, an input or a constant."""
    earlier = [value for value in g.values if (value.shape, value.dtype) == (x.shape, x.dtype)]
    if earlier and g.chance(0.5):
        return g.pick(*earlier)
    shape = [size if g.chance(0.6) else 1 for size in x.shape][g.between(0, x.rank) :]
    if shape and g.has_room(x, 3) and g.chance(0.2):
        shape = [
            3 if x.shape[at - len(shape)] == 1 == g.pick(0, 1) else n for at, n in enumerate(shape)
        ]
    return g.input(shape, x.dtype) if g.chance(0.3) else g.random_constant(shape, x.dtype)


@layer(6, ranks=range(1, 5))
def arithmetic(g, x):
    kind = g.pick("ADD", "ADD", "SUB", "MUL", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
    y = _operand(g, x)
    if kind in ("MAXIMUM", "MINIMUM"):
        y = g.match(y, x)
    elif kind == "SQUARED_DIFFERENCE" and x.dtype is UINT8:
        return None
    return g.binary(kind, *g.shuffled([x, y]), g.activation())


@layer(1, types=(INT8,), ranks=range(1, 5))
def division(g, x):
    y = _operand(g, x)
    # Only a fine output scale keeps the reference's shifts defined, and so DIV on the NPU.
    return g.binary("DIV", x, y, g.activation(), scale=x.scale / y.scale / g.dice.uniform(130, 400))


@layer(6)
def function(g, x):
    kinds = ["LOGISTIC", "TANH", "RELU", "RELU6", "LEAKY_RELU"]
    kinds += {
        INT8: ["ABS", "ELU", "EXP", "GELU", "HARD_SWISH", "LOG", "RELU_N1_TO_1", "RELU_0_TO_1"],
        UINT8: ["GELU", "HARD_SWISH"],
        INT16: ["ABS", "EXP", "GELU", "LOG"],
    }[x.dtype]
    kind = g.pick(*kinds)
    if kind == "LEAKY_RELU":
        return g.leaky_relu(x, g.pick(0.01, 0.1, 0.2, 1.5, -0.5))
    if kind == "RELU6":  # TFLite Micro's does not rescale.
        return g.unary(kind, x, scale=x.scale, zero_point=x.zero_point)
    return g.unary(kind, x, Gelu(g.chance(0.5)) if kind == "GELU" else None)


@layer(1, types=(INT8, INT16))
def root(g, x):
    kind = "SQRT" if x.dtype is INT8 and g.chance(0.4) else "RSQRT"
    return g.unary(kind, g.unary("RELU", x))


@layer(1, ranks=range(2, 5))
def parametric_relu(g, x):
    low, high = g.pick((0.2, 0.2), (0, 0.9), (-0.5, 0.9), (0, 2), (-2, 2))
    shape = [size if g.chance(0.2) else 1 for size in x.shape[1:-1]] + [x.shape[-1]]
    dtype = INT8 if x.dtype is INT16 else x.dtype
    return g.prelu(x, g.random_constant(shape, dtype, low=low, high=high))


@layer(2)
def requantise(g, x):
    other = g.pick(INT8, UINT8, INT16) if x.dtype is INT8 else g.pick(INT8, x.dtype)
    return g.quantize(x, other)


@layer(1, types=(INT8, UINT8))
def float_function(g, x):
    y = g.dequantize(x)
    for _ in range(g.between(0, 2)):
        y = g.unary(g.pick("SIN", "COS", "ABS", "SQUARE", "NEG", "TANH"), y)
    return g.quantize(y, x.dtype)


@layer(3)
def dense(g, x):
    if x.shape[-1] > 600 or not g.has_room(x, 40 / x.shape[-1]):
        return None
    units, settings = g.between(1, 40), {"keep_dims": g.chance(0.6), "bias": bias_type(g, x)}
    if x.dtype is INT8 and x.tensor.elements < 3000 and g.chance(0.15):
        settings["weights"] = g.input((units, x.shape[-1]), zero_point=0)
    settings["per_channel"] = g.chance(0.3)
    return g.fully_connected(x, units, g.activation(), **settings)


@layer(2, types=(INT8, INT16), ranks=range(2, 5))
def matrix_product(g, x):
    if x.tensor.elements > 1500:
        return None
    adjoint_x, adjoint_y = g.chance(0.3), g.chance(0.5)
    if x.shape[-2] <= 40 and g.chance(0.3):
        return g.batch_matmul(x, x, False, True)
    matrix = (x.shape[-1 - adjoint_x], g.between(1, g.pick(12, 90)))[:: -1 if adjoint_y else 1]
    shape = *(g.pick(1, size, size) for size in x.shape[g.between(0, x.rank - 2) : -2]), *matrix
    y = g.input(shape, x.dtype) if g.chance(0.6) else g.random_constant(shape, x.dtype)
    return g.batch_matmul(x, y, adjoint_x, adjoint_y)


@layer(2)
def normalise(g, x):
    if x.dtype is not INT16 and x.rank <= 4 and g.chance(0.25):
        return g.l2_normalization(x)
    if x.dtype is INT8 and g.chance(0.2):
        return g.log_softmax(x)
    # The reference cannot shift far enough for a sum of exponentials of 512 or more.
    return g.softmax(x, g.pick(1.0, 1.0, 0.3, 2.0)) if x.shape[-1] < 512 else None


@layer(3)
def reduction(g, x):
    axes = g.shuffled(range(x.rank))[: g.between(1, max(x.rank - 1, 1))]
    kind = g.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    return g.reduce(kind, x, axes, keep_dims=len(axes) == x.rank or g.chance(0.6))


@layer(2, types=(INT8, UINT8), ranks=range(2, 6))
def position(g, x):
    kind, axis = g.pick("ARG_MAX", "ARG_MIN"), g.between(0, x.rank - 1)
    indices = g.arg_max(x, axis, g.pick("int32", "int32", "int64"), kind)
    if indices.dtype is DType.INT32 and indices.rank <= 4 and g.chance(0.7):
        operation = g.pick("ADD", "SUB", "MUL", "FLOOR_DIV", "DIV")
        indices = g.binary(operation, indices, g.constant(g.between(1, 9)))
    g.extra_outputs.append(indices)
    return x


@layer(3, types=(INT8,), ranks=range(1, 5))
def choose(g, x):
    kinds = "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"
    y = g.match(_operand(g, x), x)
    if x.scale >= 1:
        return None
    mask = g.compare(g.pick(*kinds), x, y)
    if g.chance(0.4):
        other = g.compare("LOGICAL_NOT", g.compare(g.pick(*kinds), y, x))
        mask = g.compare(g.pick("LOGICAL_AND", "LOGICAL_OR"), mask, other)
    if g.chance(0.3):
        g.extra_outputs.append(g.reduce(g.pick("REDUCE_ANY", "REDUCE_ALL"), mask, -1, True))
    if g.chance(0.2):
        g.extra_outputs.append(g.cast(mask, "int32"))
    return g.select(mask, x, y, "SELECT" if x.shape == y.shape else "SELECT_V2")


@layer(4)
def reshape(g, x):
    if g.chance(0.2):
        squeezable = 1 in x.shape and x.tensor.elements > 1
        return g.squeeze(x) if squeezable else g.expand_dims(x, 0) if x.rank < 5 else None
    left, shape = x.tensor.elements, []
    for _ in range(g.pick(0, 1, 2, 2, 3, 3, 3, 4)):
        shape.append(g.pick(*g.divisors(left)))
        left //= shape[-1]
    shape = g.shuffled([*shape, left])
    return g.reshape(x, [1, *shape] if len(shape) == 3 and g.chance(0.7) else shape)


@layer(3, ranks=range(2, 6))
def transpose(g, x):
    return g.transpose(x, g.shuffled(range(x.rank)))


@layer(3)
def cut(g, x):
    spans = [sorted((g.between(0, n - 1), g.between(0, n - 1))) for n in x.shape]
    spans = [span if g.chance(0.4) else (0, n - 1) for span, n in zip(spans, x.shape, strict=True)]
    if g.chance(0.4):
        return g.slice(x, [low for low, _ in spans], [high - low + 1 for low, high in spans])
    index = [slice(low, high + 1, g.pick(1, 1, 1, 2, 3)) for low, high in spans]
    axis = g.between(0, x.rank - 1)
    if g.chance(0.2):
        index[axis] = slice(spans[axis][1], None, g.pick(-1, -2))
    elif x.rank > 1 and g.chance(0.2):
        index[axis] = spans[axis][0]
    return g.strided_slice(x, *index)


@layer(2)
def split_and_join(g, x):
    axis = g.between(0, x.rank - 1)
    size = x.shape[axis]
    if size < 2:
        return None
    if size <= 4 and x.rank > 1 and g.chance(0.5):
        return g.pack(g.shuffled(g.unpack(x, axis)), g.between(0, x.rank - 1))
    first = g.between(1, size - 1)
    parts = g.split(x, 2 if size % 2 == 0 and g.chance(0.5) else [first, size - first], axis)
    if g.chance(0.6):
        parts[0] = g.match(g.unary("TANH", parts[0]), x)
    return g.concatenation(g.shuffled(parts), axis)


@layer(2)
def join(g, x):
    if not g.has_room(x, 2):
        return None
    earlier = [value for value in g.values if (value.shape, value.dtype) == (x.shape, x.dtype)]
    parts = g.shuffled([x, g.match(g.pick(x, *earlier), x)])
    if x.rank < 5 and g.chance(0.3):
        return g.pack(parts, g.between(0, x.rank))
    return g.concatenation(parts, g.between(0, x.rank - 1))


@layer(2, ranks=range(1, 5))
def border(g, x):
    paddings = [g.pair(0, 1, 2) if g.chance(0.5) else (0, 0) for _ in x.shape]
    if not g.has_room(x, math.prod(np.sum(paddings, axis=1) / x.shape + 1)):
        return None
    if g.chance(0.4):
        mode = g.pick("REFLECT", "SYMMETRIC")
        return g.mirror_pad(x, np.minimum(paddings, np.array(x.shape)[:, None] - 1), mode)
    return g.pad(x, paddings, g.pick(None, g.between(x.dtype.minimum, x.dtype.maximum)))


@layer(2)
def index(g, x):
    axis = g.between(0, x.rank - 1)
    repeats = [g.pick(2, 3, 5) if at == axis else 1 for at in range(x.rank)]
    choices = [
        lambda: g.reverse(x, axis),
        lambda: g.gather_nd(
            x, g.constant(g.random.integers(0, x.shape[:2], (3, len(x.shape[:2]))))
        ),
        lambda: g.gather(
            x, g.random.integers(0, x.shape[axis], g.between(1, min(x.shape[axis] + 1, 12))), axis
        ),
    ]
    if g.has_room(x, 5):
        choices.append(lambda: g.tile(x, repeats))
        if x.shape[axis] == 1:
            choices.append(lambda: g.broadcast_to(x, np.multiply(x.shape, repeats)))
    return g.pick(*choices)()


@layer(1, types=(INT8,), ranks=range(2, 6))
def look_up(g, x):
    """Rows of a constant table, chosen by indices that are computed at run time."""
    if x.shape[-1] > 300 or not g.has_room(x, 20 / x.shape[-1]):
        return None
    table, indices = g.random_constant((x.shape[-1], g.between(1, 20))), g.arg_max(x)
    return (
        g.gather(table, indices)
        if g.chance(0.6)
        else g.gather_nd(table, g.expand_dims(indices, -1))
    )


def _sequence(g, x, rank):
    """Return a corner of `x`, small enough to unroll, with `rank` axes."""
    rows = g.reshape(x, (-1, x.shape[-1]))
    shape = [g.between(1, 2), g.between(1, 10)][: rank - 1]
    if math.prod(shape) > rows.shape[0]:
        shape = [1] * (rank - 1)
    corner = g.slice(rows, (0, 0), (math.prod(shape), min(x.shape[-1], 40)))
    return g.reshape(corner, (*g.shuffled(shape), -1))


@layer(1, types=(INT8, INT16))
def lstm(g, x):
    settings = {"cell_clip": g.pick(0.0, 1.0), "cell_scale": 2.0 ** -g.between(9, 15)}
    return g.lstm(_sequence(g, x, 3), g.between(1, 30), g.chance(0.5), **settings)


@layer(1, types=(INT8,))
def svdf(g, x):
    sizes = g.between(1, 20), g.between(1, 6), g.between(1, 2)
    return g.svdf(_sequence(g, x, 2), *sizes, g.pick("int8", "int16"), overflows=g.chance(0.3))


@layer(1, types=(INT8,))
def stream(g, x):
    """Prepend what a variable remembers, as streaming models do."""
    if not g.has_room(x, 3):
        return None
    axis, kept = g.between(0, x.rank - 1), g.between(1, 2)
    shape = [kept if at == axis else size for at, size in enumerate(x.shape)]
    initial = g.pick(np.full(shape, x.zero_point), g.random.integers(-128, 128, shape))
    handle = g.variable(f"variable{x.index}_{len(g.operators)}", x, initial)
    joined = g.concatenation([g.read_variable(handle, x, shape), x], axis)
    begin = np.subtract(joined.shape, shape)
    g.assign_variable(handle, g.slice(joined, begin, shape))
    return joined


@layer(1, types=(INT8, INT16))
def on_the_cpu(g, x):
    """A float calculation of two values, which no table can replace."""
    y = g.dequantize(x)
    return g.quantize(g.binary("MAXIMUM", y, g.dequantize(g.reverse(x, -1))), x.dtype)


@layer(1, types=(INT8,), ranks=range(1, 5))
def control_flow(g, x):
    def change(inner, value):
        return inner.match(inner.add(inner.unary("TANH", value), value), value)

    if g.chance(0.5):
        flag = g.input((1,), "bool")
        return g.if_else(flag, change, lambda inner, value: inner.reverse(value, 0), [x])[0]
    limit = g.between(0, 3)
    if g.chance(0.3):  # With an operand that the loop only reads.
        _, y, same = g.while_loop(
            lambda inner, count, *_: inner.compare("LESS", count, inner.constant([limit])),
            lambda inner, count, value, same: [
                inner.add(count, inner.constant([1])),
                inner.match(inner.add(value, same), value),
                same,
            ],
            [g.constant([0]), x, g.pick(x, g.unary("TANH", x))],
        )
        return g.add(y, same)
    return g.while_loop(
        lambda inner, count, _: inner.compare("LESS", count, inner.constant([limit])),
        lambda inner, count, value: [inner.add(count, inner.constant([1])), change(inner, value)],
        [g.constant([0]), x],
    )[1]
