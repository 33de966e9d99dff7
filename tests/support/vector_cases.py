"""Operators whose shapes reach each of Helium's loops, and the scalar loops that follow them."""

import itertools

import numpy as np

QUANTISED = "int8", "uint8", "int16"
NUMBERS = *QUANTISED, "float32"


def long_rows(b):
    for dtype in (*NUMBERS, "int32"):
        x, pixels = b.input((3, 147), dtype), b.input((9, 5), dtype)
        for kind in ("REDUCE_MAX", "REDUCE_MIN", *["MEAN"] * (dtype in QUANTISED)):
            b.reduce(kind, x, 1)
        if dtype != "int16":
            b.arg_max(x), b.arg_max(x, -1, "int64", "ARG_MIN"), b.arg_max(pixels)
        b.operator("TOPK_V2", [x, b.constant(5)], [b.like(x, (3, 5)), b.tensor((3, 5), "int32")])
    b.softmax(b.input((1, 4099), scale=0.3))


def long_sums(b):
    for dtype in NUMBERS:
        x = b.input((1, 3, 4, 19), dtype)
        b.conv2d(x, 5, 2), b.transpose_conv(x, 2, 2, 2), b.fully_connected(x, 5)
        b.depthwise_conv2d(b.input((1, 3, 3, 2), dtype), 2, multiplier=4)
        if dtype != "uint8":
            for adjoints in ((False, False), (False, True), (True, False)):
                b.batch_matmul(b.input((18, 18), dtype), b.input((18, 18), dtype), *adjoints)
    b.conv2d(b.input((1, 3, 3, 2), scale=1.0), 9, 1, scale=1e-3)  # It magnifies its sums.
    b.conv2d(b.input((1, 2, 2, 24)), 4, 1, groups=2)


def float_arithmetic(b):
    """None of these has a C library's function, so each must give the reference's very bits."""
    x, y, row = (b.input(shape, "float32") for shape in ((45, 6), (45, 6), (45, 1)))
    for kind in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"):
        b.binary(kind, x, y)
    b.add(x, row, "RELU"), b.mul(x, y, "RELU6"), b.leaky_relu(x)
    for kind in ("ABS", "NEG", "SQUARE", "FLOOR", "CEIL", "ROUND", "RELU", "RELU_N1_TO_1"):
        b.unary(kind, x)
    for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        b.compare(kind, x, y)
    b.select(b.input((45, 6), "bool"), x, y), b.transpose(x, (1, 0))


def float_sums(b):
    x, rows = b.input((1, 3, 3, 6), "float32"), b.input((4, 70), "float32")
    b.conv2d(x, 6, 2), b.depthwise_conv2d(x, 2), b.max_pool(x), b.average_pool(x)
    for kind, axis in itertools.product(("SUM", "REDUCE_MAX", "REDUCE_MIN"), (0, 1)):
        b.reduce(kind, rows, axis)
    for kind, axis in itertools.product(("ARG_MAX", "ARG_MIN"), (0, 1)):
        b.arg_max(rows, axis, kind=kind)
    b.operator("TOPK_V2", [rows, b.constant(3)], [b.like(rows, (4, 3)), b.tensor((4, 3), "int32")])
    b.softmax(rows), b.log_softmax(rows), b.cast(rows, "int32"), b.unary("HARD_SWISH", rows)
    for dtype in QUANTISED:
        b.quantize(rows, dtype)


def chain_results(b, count):
    """Add chains of random elementwise operators, and yield the result of each."""

    def pick(options):
        return options[b.random.integers(len(options))]

    def real(shape):
        x = b.input(shape, pick(NUMBERS))
        return x if x.dtype.value == "float32" else b.dequantize(x)

    for _ in range(count):
        shape = pick([(3, 7), (2, 9, 4), (41,)])
        values = [real(shape), real(shape)]
        values.append(b.add(*values))
        for _ in range(4):
            other = pick([shape, shape[-1:], (*shape[:-1], 1), None, None])
            values.append(pick(_STEPS)(b, values[-1], real(other) if other else pick(values)))
        dtype = pick(NUMBERS)
        yield values[-1] if dtype == "float32" else b.quantize(values[-1], dtype)


def _positive(b, x):
    return b.add(b.unary("ABS", x), b.constant([0.3], "float32"))


_STEPS = (
    *(
        lambda b, x, y, kind=kind: b.binary(kind, x, y)
        for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "SQUARED_DIFFERENCE")
    ),
    lambda b, x, y: b.add(b.mul(x, y), x, "RELU6"),
    lambda b, x, y: b.binary("DIV", x, _positive(b, y)),
    lambda b, x, y: b.select(b.compare("LESS", x, y), x, b.unary("NEG", y)),
    lambda b, x, y: b.add(b.dequantize(b.quantize(x, "int16")), y),
    lambda b, x, y: b.sub(b.cast(b.cast(b.unary("RELU6", x), "int32"), "float32"), y),
    lambda b, x, y: b.mul(b.unary("SQRT", _positive(b, x)), y),
)

_UNUSUAL_BITS = (
    *(0x00000000, 0x00000001, 0x007FFFFF, 0x00800000, 0x00C00000),  # Around the subnormals.
    *(0x1F000000, 0x3F000000, 0x3F800000, 0x4F000000, 0x7F7FFFFF, 0x7F800000, 0x7FC00000),
)


def with_unusual_floats(arrays, seed):
    """Replace some floats by subnormals, infinities, NaN and the like.

    A vector loop gives up at the first, so they start at a random place, and are of few kinds.
    """
    random = np.random.default_rng(seed)
    others = random.choice(_UNUSUAL_BITS, seed % 3)
    kinds = np.append(others, _UNUSUAL_BITS[seed % len(_UNUSUAL_BITS)])
    start, results = random.random(), []
    for array in arrays:
        if array.dtype == np.float32:
            bits = array.view(np.uint32).ravel().copy()
            chosen = np.flatnonzero(random.random(bits.size) < 0.4)
            chosen = chosen[chosen >= start * bits.size]
            signs = random.integers(2, size=chosen.size) << 31
            bits[chosen] = random.choice(kinds, chosen.size) | signs
            bits[np.isnan(bits.view(np.float32))] = 0xFFC01234  # Helium would lose its payload.
            array = bits.view(np.float32).reshape(array.shape)
        results.append(array)
    return results
