"""Operators for the CPU kernels' tests, in families. Each function adds them to a builder."""

import itertools

from ethosuc.compiled.model import CompiledGraph, CompiledModel
from ethosuc.graph.attributes import Axis, Gelu, Scan, SliceMasks, Volume, Window
from ethosuc.target.resolve import resolve_target
from tests.support.builder import ModelBuilder
from tests.support.vector_cases import float_arithmetic, float_sums, long_rows, long_sums

QUANTISED = "int8", "uint8", "int16"
NUMBERS = *QUANTISED, "float32"
# The reference's quantised DIV is undefined where the result is under about a step from zero.
_FINE = {"int8": {"scale": 0.011, "zero_point": 0}, "uint8": {"scale": 0.011, "zero_point": 0}}


def _positive(b, shape, dtype):
    """Return values that are all above zero."""
    if dtype == "float32":
        return b.add(b.unary("ABS", b.input(shape, dtype)), b.constant([0.25], dtype))
    x = b.input(shape, dtype, scale=0 if dtype == "int32" else None)
    scale = x.scale if x.tensor.quantization else 0
    least = b.constant([x.zero_point + 9], dtype, scale=scale, zero_point=x.zero_point)
    return b.binary("MAXIMUM", x, least)


def arithmetic(b):
    for dtype in (*NUMBERS, "int32"):
        x, y = b.input((2, 1, 5, 7), dtype), b.input((3, 1, 7), dtype)
        if dtype in QUANTISED:
            y = b.quantize(y, dtype, scale=y.scale * 1.37, zero_point=y.zero_point // 2)
        for kind, activation in itertools.product(("ADD", "SUB", "MUL"), ("NONE", "RELU6")):
            b.binary(kind, x, y, "NONE" if dtype == "int32" else activation)
        b.binary("MINIMUM", x, b.match(y, x))
        if dtype != "uint8":
            b.binary("SQUARED_DIFFERENCE", x, y)
        if dtype != "int16":
            divisors = _positive(b, (5, 7), dtype)
            b.binary("DIV", _positive(b, x.shape, dtype), divisors, **_FINE.get(dtype, {}))
            for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
                b.compare(kind, x, y)
        if dtype in ("float32", "int32"):
            divisor = b.constant([3, -7, 1, -1, 2, 100, -2], dtype)
            b.binary("FLOOR_DIV", x, divisor)
            b.binary("FLOOR_MOD", x, divisor)
            b.operator("ADD_N", [x, x, b.mul(x, x)], b.like(x))
        else:
            b.prelu(x, b.random_constant((1, 7), "int8") if dtype == "int16" else None)
    divisors = b.constant([-128, -3, 5, 127], "int8", scale=0.02)
    b.binary("DIV", _positive(b, (9, 4), "int8"), divisors, **_FINE["int8"])
    b.binary("DIV", b.constant([[0]], "int8", scale=0.02), divisors, **_FINE["int8"])
    for kind in ("FLOOR_DIV", "FLOOR_MOD"):
        b.binary(kind, b.input((9, 4), "int16", scale=0), b.constant([-7, 1, 3, 99], "int16"))
    b.prelu(b.input((1, 3, 3, 4), "float32"), b.constant([[[0.1, -0.2, 0.3, 2]]], "float32"))
    one = b.input((), "int32")
    b.add(one, one)
    b.binary("BITWISE_XOR", one, b.input((6,), "int32"))
    b.binary("RIGHT_SHIFT", b.input((4,), "int32"), b.constant([0, 1, 5, 31]))
    p, q = b.input((4, 6), "bool"), b.input((6,), "bool")
    for kind in ("LOGICAL_AND", "LOGICAL_OR"):
        b.compare(kind, p, q)
    b.compare("LOGICAL_NOT", p)
    b.select(q, b.input((4, 1), "float32"), b.input((4, 6), "float32"))
    b.select(q, b.input((6, 6), "int32"), b.input((6, 6), "int32"), "SELECT")


def conversions(b):
    real = b.mul(b.input((600,), "float32"), b.constant([1.5], "float32"))
    halves = b.unary("FLOOR", b.mul(real, b.constant([20], "float32")))
    for dtype in QUANTISED:
        b.quantize(real, dtype)
        b.quantize(halves, dtype, scale=2, zero_point=0 if dtype == "int16" else 3)
        x = b.input((600,), dtype)
        b.dequantize(x)
        for other in QUANTISED:
            if {dtype, other} != {"uint8", "int16"}:
                b.quantize(x, other, scale=b.quantize(x, other).scale * 0.7)
        if dtype != "uint8":
            b.quantize(x, "int32", scale=x.scale / 3)
    for source in ("bool", "int8", "uint8", "int32", "int64"):
        x = b.input((40,), source, scale=0)
        for dtype in ("bool", "uint8", "int16", "int32", "int64", "float32"):
            b.cast(x, dtype)
    for dtype in ("bool", "int8", "int32", "int64"):
        b.cast(real, dtype)


def functions(b):
    for dtype in QUANTISED:
        x = b.input((1, 1500), dtype)
        kinds = ["RELU", "RELU6", "LOGISTIC", "TANH"]
        kinds += ["HARD_SWISH", "RELU_N1_TO_1", "RELU_0_TO_1"] * (dtype != "int16")
        kinds += ["ABS", "EXP", "GELU"] * (dtype != "uint8") + ["ELU"] * (dtype == "int8")
        for kind in kinds:
            b.unary(kind, x)
        b.leaky_relu(x, 0.3)
        b.leaky_relu(x, -0.5, scale=x.scale, zero_point=x.zero_point)
        if dtype != "uint8":
            positive = _positive(b, (700,), dtype)
            for kind in ("LOG", "RSQRT", *["SQRT"] * (dtype == "int8")):
                b.unary(kind, positive)
    x = b.input((50,), "int32")
    for kind in ("NEG", "ABS", "SIGN"):
        b.operator(kind, [x], b.like(x))


def float_functions(b):
    x, positive = b.input((3, 70), "float32"), _positive(b, (200,), "float32")
    for kind in (
        *("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LOGISTIC", "NEG"),
        *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ROUND", "SIGN", "SIN", "SQUARE", "TANH"),
    ):
        b.unary(kind, x)
    b.unary("GELU", x, Gelu(True))
    b.leaky_relu(x)
    for kind in ("LOG", "SQRT", "RSQRT"):
        b.unary(kind, positive)
    b.binary("POW", positive, b.input((200,), "float32"))
    b.binary("ATAN2", x, b.input((3, 70), "float32"))
    b.softmax(x, 0.7), b.log_softmax(x), b.l2_normalization(x)


def normalisations(b):
    for dtype, depth, scale in itertools.product(QUANTISED, (1, 3, 37), (0.01, 0.17)):
        x = b.input((30, depth), dtype, scale=scale / (100 if dtype == "int16" else 1))
        b.softmax(x, 1.3)
        if dtype == "int8":
            b.softmax(x, dtype="int16", scale=2**-16, zero_point=-32768)
        if dtype != "int16":
            b.log_softmax(x), b.l2_normalization(x)


def layers(b):
    for dtype in NUMBERS:
        x = b.input((2, 7, 6, 4), dtype)
        b.conv2d(x, 5, (3, 2), (2, 1), activation="RELU6")
        b.conv2d(x, 3, 2, padding="VALID", dilation=2, per_channel=False)
        b.depthwise_conv2d(x, 3, 2, multiplier=2, activation="RELU")
        b.depthwise_conv2d(x, (1, 3), dilation=(1, 2))
        b.transpose_conv(x, 3, (3, 4), 2)
        b.transpose_conv(x, 2, 3, (1, 2), "VALID", bias=False)
        b.fully_connected(x, 9, "RELU_N1_TO_1")
        b.fully_connected(x, 3, bias=False)
        b.max_pool(x, 3, 2, "SAME", "RELU")
        b.average_pool(x, (3, 2), 1, "SAME")
        if dtype != "uint8":
            b.conv2d(x, 6, groups=2)
            for adjoints in itertools.product((False, True), repeat=2):
                b.batch_matmul(b.input((2, 1, 4, 4), dtype), b.input((3, 4, 4), dtype), *adjoints)
            b.batch_matmul(b.input((5, 3), dtype), b.input((2, 5), dtype), True, True)
    b.operator("L2_POOL_2D", [x], b.like(x), Window("SAME", size=(2, 3)))
    x = b.input((1, 4, 4, 3), "int16")
    b.conv2d(x, 4, bias="int32"), b.conv2d(x, 4, bias=False), b.fully_connected(x, 4, bias="int32")
    x = b.input((5, 8))
    b.fully_connected(x, 6, per_channel=True)
    b.fully_connected(x, 7, weights=b.input((7, 8), scale=0.01, zero_point=0), bias=False)


def reductions(b):
    for dtype in (*NUMBERS, "int32"):
        x = b.input((2, 5, 3, 7), dtype)
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
            for axes in ((1, 2), (0, -1)):
                b.reduce(kind, x, axes)
        if dtype != "int16":
            b.arg_max(x), b.arg_max(x, 1, "int64", "ARG_MIN")
        best = [b.like(x, (2, 5, 3, 4)), b.tensor((2, 5, 3, 4), "int32")]
        b.operator("TOPK_V2", [x, b.constant(4)], best)
    b.reduce("REDUCE_PROD", b.input((4, 3), "int32"), 1)
    b.reduce("REDUCE_PROD", b.input((4, 3), "float32"), (0, 1))
    for kind in ("REDUCE_ANY", "REDUCE_ALL"):
        b.reduce(kind, b.input((20, 2), "bool"), 1)


def resizes(b):
    for dtype in NUMBERS:
        x = b.input((2, 5, 7, 2), dtype)
        for size, flags in itertools.product(((13, 9), (3, 1)), ((0, 0), (1, 0), (0, 1))):
            b.resize_bilinear(x, size, *map(bool, flags))
            b.resize_nearest(x, size, *map(bool, flags))


def movements(b):
    for dtype in ("int8", "float32"):
        x = b.input((2, 4, 6, 8), dtype)
        b.reshape(x, (-1, 3)), b.squeeze(b.expand_dims(x, 1)), b.transpose(x, (3, 0, 2, 1))
        b.reverse(x, 2), b.tile(x, (1, 2, 1, 3)), b.slice(x, (1, 0, 2, 3), (1, 3, 2, 4))
        b.broadcast_to(b.input((3, 1), dtype), (2, 3, 4))
        b.pad(x, ((0, 0), (1, 2), (0, 3), (2, 0))), b.pad(x, ((1, 0), (0, 0), (0, 1), (0, 0)), 5)
        for mode in ("REFLECT", "SYMMETRIC"):
            b.mirror_pad(x, ((0, 0), (3, 1), (0, 2), (1, 0)), mode)
        b.strided_slice(x, -1, slice(None, None, -1), slice(1, 5, 3))
        b.concatenation([x, b.slice(x, (0, 0, 0, 0), (2, 1, 6, 8)), x], 1)
        b.pack([x, x], 2), b.unpack(x, 1), b.split(x, 2, 2), b.split(x, [1, 4, 3])
        b.space_to_depth(x), b.depth_to_space(x)
    b.pad(b.input((3, 2), "int16", scale=0.01, zero_point=-700), ((1, 2), (0, 1)))
    masks = SliceMasks(ellipsis=1, new_axis=2)
    bounds = map(b.constant, ([0, 0, 1], [0, 0, 7], [1, 1, 2]))
    b.operator("STRIDED_SLICE", [x, *bounds], b.like(x, (2, 4, 6, 1, 3)), masks)
    b.operator("ZEROS_LIKE", [x], b.like(x))
    b.operator("FILL", [b.constant([2, 3]), b.input((), "float32")], b.like(x, (2, 3)))
    b.operator("SHAPE", [x], b.tensor((4,), "int32"))
    b.operator("BITCAST", [x], b.tensor(x.shape, "int32"))
    b.concatenation([b.input((3, 50), "uint8", scale=s, zero_point=90) for s in (0.03, 0.011)])


def batches(b):
    for dtype in ("int8", "float32"):
        x, line = b.input((2, 4, 6, 8), dtype), b.input((1, 7, 3), dtype)
        b.space_to_batch(x, (2, 3), ((1, 1), (3, 0)))
        b.batch_to_space(x, (1, 2), ((0, 1), (2, 1)))
        b.batch_to_space(b.space_to_batch(line, (2,), ((1, 0),)), (2,), ((0, 1),))


def indexing(b):
    def indices(shape, count, dtype="int32"):
        wrapped = b.binary("FLOOR_MOD", b.input(shape, "int32"), b.constant([count]))
        return wrapped if dtype == "int32" else b.cast(wrapped, dtype)

    for dtype in ("int8", "float32"):
        x = b.input((4, 5, 6), dtype)
        b.gather(x, indices((2, 3), 4)), b.gather(x, indices((7,), 6, "int64"), -1)
        b.operator("GATHER", [x, indices((4, 2), 6)], b.like(x, (4, 5, 2)), Axis(2, batch_dims=1))
        b.operator("GATHER_ND", [x, indices((3, 2), 4)], b.like(x, (3, 6)))
        b.operator("SLICE", [x, indices((3,), 3), b.constant([2, 2, 3])], b.like(x, (2, 2, 3)))
        part = b.slice(x, (0, 0, 0), (2, 1, 3))
        b.operator("DYNAMIC_UPDATE_SLICE", [x, part, indices((3,), 6)], b.like(x))
    b.operator("EMBEDDING_LOOKUP", [indices((3,), 4), x], b.like(x, (3, 5, 6)))


def volumes(b):
    x = b.input((2, 5, 6, 7, 3), "float32")
    weights, bias = (
        b.random_constant((2, 3, 4, 3, 5), "float32"),
        b.random_constant((5,), "float32"),
    )
    same, valid = Volume("SAME", (2, 1, 3), activation="RELU"), Volume("VALID", dilation=(3, 2, 1))
    b.operator("CONV_3D", [x, weights, bias], b.like(x, (2, 3, 6, 3, 5)), same)
    b.operator("CONV_3D", [x, weights], b.like(x, (2, 2, 2, 4, 5)), valid)
    for dtype, axis, *settings in (("float32", 1), ("float32", -1, True, True), ("int32", 0, True)):
        x = b.input((3, 4, 5), dtype)
        b.operator("CUMSUM", [x, b.constant(axis)], b.like(x), Scan(*settings))


FAMILIES = {
    family.__name__: family
    for family in (
        *(arithmetic, conversions, functions, float_functions, normalisations, layers),
        *(reductions, resizes, movements, batches, indexing, volumes),
        *(long_rows, long_sums, float_arithmetic, float_sums),
    )
}


def family_model(name):
    """Return a model that gives the result of each of a family's operators."""
    builder = ModelBuilder(seed=1)
    FAMILIES[name](builder)
    model = builder.model()
    (graph,) = model.graphs
    outputs = tuple(index for operator in graph.operators for index in operator.outputs)
    return model._replace(graphs=(graph._replace(outputs=outputs),))


def on_cpu(model):
    """Return the model as compiled with no passes and no NPU, and with memory for every tensor."""
    (graph,), offsets, end = model.graphs, {}, 0
    for index, tensor in enumerate(graph.tensors):
        if tensor.data is None:
            offsets[index], end = end, end + tensor.size_bytes + -tensor.size_bytes % 32
    plan, target = CompiledGraph(graph.operators, offsets), resolve_target("ethos-u55-128")
    return CompiledModel(model, target, (plan,), b"", end, 0, range(0))
