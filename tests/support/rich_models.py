"""Small models that between them reach every pass."""

import numpy as np

from tests.support.builder import ModelBuilder


def classifier(name=None):
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 6, 6, 3), name=name), 4, activation="RELU")
    return b.build(
        b.fully_connected(b.reshape(b.max_pool(x), (1, 36)), 3, name=name and name + "2")
    )


def streaming(initial=None, dtype="int8", tail=lambda b, x: x):
    """Keeps the last three inputs in a resource variable."""
    b = ModelBuilder()
    x = b.input((1, 1, 8), dtype)
    handle = b.variable("history", x, None if initial is None else np.resize(initial, (1, 3, 8)))
    window = b.concatenation([b.read_variable(handle, x, (1, 3, 8)), x], 1)
    b.assign_variable(handle, b.slice(window, (0, 1, 0), (1, 3, 8)))
    return b.build(tail(b, window))


def count_to(b, limit, body, values):
    """Add a WHILE that runs `body(builder, *values)` so many times; return the last values."""

    def condition(inner, count, *_):
        return inner.compare("LESS", count, inner.constant(limit))

    def step(inner, count, *rest):
        return [inner.add(count, inner.constant(1), scale=0), *body(inner, *rest)]

    return b.while_loop(condition, step, [b.constant(0), *values])[1:]


def float_loop():
    """Carries a float round a WHILE, as converters do."""
    b = ModelBuilder()
    x = b.input((1, 8))

    def body(inner, value):
        y = inner.fully_connected(inner.quantize(value, scale=x.scale, zero_point=x.zero_point), 8)
        return [inner.dequantize(inner.match(y, x))]

    (result,) = count_to(b, 3, body, [b.dequantize(x)])
    return b.build(b.quantize(result))


def float_branches():
    b = ModelBuilder()
    x, flag = b.input((1, 8)), b.input((1,), "bool")

    def branch(inner, value):
        return inner.dequantize(inner.fully_connected(inner.quantize(value), 4))

    (result,) = b.if_else(flag, branch, branch, [b.dequantize(x)])
    return b.build(b.quantize(result))


def float_detour():
    b = ModelBuilder()
    x = b.dequantize(b.input((2, 8)))
    y = b.mul(b.unary("TANH", x), b.add(x, b.constant(0.5, "float32")))
    return b.build(b.quantize(b.transpose(y, (1, 0))))


def shape_arithmetic():
    b = ModelBuilder()
    x = b.input((1, 4, 6))
    shape = b.operator("SHAPE", [x], b.tensor((3,), "int32"))
    rows = b.strided_slice(shape, 1)
    sizes = b.pack([b.mul(rows, b.constant(2), scale=0), b.constant(-1)])
    zeros = b.operator("FILL", [b.concatenation([b.reshape(rows, (1,)), b.constant([3])]),
                                b.constant(7, "int8", scale=x.scale, zero_point=x.zero_point)],
                       b.like(x, (4, 3)))  # fmt: skip
    return b.build(
        b.concatenation([b.operator("RESHAPE", [x, sizes], b.like(x, (8, 3))), zeros], 0)
    )


def dilated(paddings=((2, 2), (2, 2)), crops=((0, 0), (0, 0)), size=8, kind="conv2d"):
    b = ModelBuilder()
    x = b.space_to_batch(b.input((1, size, size, 4)), (2, 2), paddings)
    y = getattr(b, kind)(x, *[5] * (kind == "conv2d"), padding="VALID", activation="RELU")
    return b.build(b.batch_to_space(y, (2, 2), crops))
