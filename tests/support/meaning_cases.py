"""Every quantised operator, alone, between scales and zero points that are drawn at random."""

import numpy as np

from ethosuc.graph.attributes import Fused, Gelu
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Quantization
from tests.support.builder import ModelBuilder

IMAGE = 1, 6, 8, 8
ROW = 1, 256


class SkewedBuilder(ModelBuilder):
    """Gives each input and result a quantisation of its own, near one that suits its values."""

    def __init__(self, seed, dtype):
        super().__init__(seed)
        self.dtype = DType(dtype)

    def skewed(self, value, widest=2.0):
        """Return `value`, which no operator has read yet, with another scale and zero point."""
        if not value.tensor.has_one_scale:
            return value
        scale = float(np.float32(value.scale * widest ** self.random.uniform(-1, 1)))
        drift = int(self.random.integers(-40, 41)) * (value.dtype.size_bytes == 1)
        zero_point = min(max(value.zero_point + drift, value.dtype.minimum), value.dtype.maximum)
        tensor = value.tensor._replace(quantization=Quantization((scale,), (zero_point,)))
        self.tensors[value.index] = tensor
        return value._replace(tensor=tensor)

    def x(self, shape=IMAGE, reach=4.0, dtype=None, **fixed):
        """Add an input whose real values reach about so far from zero."""
        dtype = DType(dtype or self.dtype)
        scale = reach / 2 ** (8 * dtype.size_bytes - 1) * 2 ** self.random.uniform(-1, 1)
        drift = int(self.random.integers(-60, 61)) * (dtype.size_bytes == 1)
        chosen = {"scale": scale, "zero_point": 128 * (not dtype.signed) + drift} | fixed
        return self.input(shape, dtype, **chosen)

    def positive(self, shape=ROW, reach=4.0):
        """Add an input that, for 8 bits, has no negative value. Tests keep it above zero."""
        zero_point = self.dtype.minimum * (self.dtype.size_bytes == 1)
        return self.x(shape, reach, zero_point=zero_point, name=f"positive{len(self.tensors)}")

    def faint(self, shape):
        """Add an input that is smaller than its layer expects, so that no state saturates."""
        x = self.x(shape)
        return x._replace(typical=3 * x.typical)

    def operator(self, kind, inputs, outputs, *others):
        results = super().operator(kind, inputs, outputs, *others)
        return list(map(self.skewed, results)) if type(results) is list else self.skewed(results)


def _offset_weights(b, layer):
    """Give the weights of the layer that was just added zero points other than 0."""
    index = b.operators[-1].inputs[1]
    weights = b.tensors[index]
    zero_points = b.random.integers(-9, 10, len(weights.quantization.scales)).tolist()
    quantization = weights.quantization._replace(zero_points=tuple(zero_points))
    if weights.dtype is DType.INT8:
        b.tensors[index] = weights._replace(quantization=quantization)
    return layer


def movements(b):
    b.reshape(b.x(), (-1, 4)), b.squeeze(b.x()), b.expand_dims(b.x(), 1)
    b.transpose(b.x(), (0, 3, 1, 2)), b.reverse(b.x(), 2), b.tile(b.x(), (1, 2, 1, 1))
    b.broadcast_to(b.x((1, 64)), (3, 64)), b.slice(b.x(), (0, 1, 2, 3), (1, 4, 5, 5))
    b.strided_slice(b.x(), 0, slice(None, None, 2)), b.unpack(b.x((2, 99)))
    b.split(b.x(), 2), b.split(b.x(), [3, 5]), b.concatenation([b.x(), b.x()])
    b.pack([b.x(ROW), b.x(ROW)]), b.gather(b.x(), [5, 0, 2], 1)
    b.gather_nd(b.x(), b.constant([[0, 4], [0, 1]]))
    border = (0, 0), (1, 2), (0, 1), (0, 0)
    b.pad(b.x(), border), b.mirror_pad(b.x(), border), b.pad(b.x(zero_point=100), border)
    filler = b.constant(77, b.dtype, scale=0.01)
    b.operator("PADV2", [x := b.x(), b.constant(border), filler], b.like(x, (1, 9, 9, 8)))
    b.space_to_depth(b.x()), b.depth_to_space(b.x())
    b.space_to_batch(b.x(), paddings=((1, 1), (0, 2))), b.batch_to_space(b.x((4, 3, 4, 8)))
    b.resize_nearest(b.x(), (12, 16))


def selections(b):
    for kind in ("MAXIMUM", "MINIMUM"):
        b.binary(kind, b.x(), b.x()), b.binary(kind, b.x(), b.random_constant((1,), b.dtype))
    for kind in ("SELECT", "SELECT_V2"):
        b.select(b.input(IMAGE, "bool"), b.x(), b.x(), kind)
    for kind in ("REDUCE_MAX", "REDUCE_MIN"):
        b.reduce(kind, b.x((64, 3)), 1)
    b.arg_max(b.x()), b.arg_max(b.x(), kind="ARG_MIN")
    b.max_pool(b.x(), 3, 1, "SAME", "RELU_N1_TO_1"), b.max_pool(b.x())
    for kind in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
        b.compare(kind, b.x(), b.x())
        x = b.x(reach=0.002)
        b.compare(kind, x, b.x(scale=x.scale, zero_point=x.zero_point))


def averages(b):
    b.average_pool(b.x(), 3, 1, "SAME", "RELU"), b.average_pool(b.x())
    b.average_pool(x := b.x(), (6, 8), scale=x.scale / (8 if x.dtype.size_bytes == 1 else 1))
    b.resize_bilinear(b.x(), (12, 16)), b.resize_bilinear(b.x(), (12, 16), False, True)
    b.mean(b.x()), b.reduce("SUM", b.x(), 3)


def arithmetic(b):
    for kind in ("ADD", "SUB", "MUL"):
        b.binary(kind, b.x(), b.x()), b.binary(kind, b.x(), b.x((8,)), "RELU6")
        b.binary(kind, b.x(), b.x(reach=0.01))
    b.binary("SQUARED_DIFFERENCE", b.x(), b.x()), b.prelu(b.x())
    b.unary("ABS", b.x(ROW)), b.unary("NEG", b.x(ROW))
    b.leaky_relu(b.x(ROW), 0.2), b.leaky_relu(b.x(ROW), -1.5)
    for kind in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"):
        b.unary(kind, b.x(ROW, 8))
    for dtype in ("int8", "uint8", "int16"):
        b.quantize(b.x(ROW), dtype, name=f"to {dtype}")
    if b.dtype.size_bytes == 1:
        b.binary("DIV", b.x(ROW), b.positive()), b.binary("DIV", b.x(ROW), b.positive(), scale=2)


def functions(b):
    for kind in ("LOGISTIC", "TANH", "EXP", "GELU"):
        b.unary(kind, b.x(ROW))
    b.unary("GELU", b.x(ROW), Gelu(True)), b.unary("LOG", b.positive())
    b.unary("RSQRT", b.positive()), b.softmax(b.x((16, 10))), b.softmax(b.x((64, 2)), 0.7)
    if b.dtype.size_bytes == 1:
        b.unary("ELU", b.x(ROW)), b.unary("HARD_SWISH", b.x(ROW, 6)), b.unary("SQRT", b.positive())
        b.l2_normalization(b.x((16, 10)))
    if b.dtype is DType.INT8:
        b.softmax(b.x((16, 10)), dtype="int16")


def layers(b):
    for offset in (lambda layer: layer, lambda layer: _offset_weights(b, layer)):
        offset(b.conv2d(b.x(), 8, activation="RELU6"))
        offset(b.conv2d(b.x(), 8, 1, per_channel=False))
        offset(b.depthwise_conv2d(b.x(), multiplier=2)), offset(b.transpose_conv(b.x(), 4))
        offset(b.fully_connected(b.x(), 9)), offset(b.fully_connected(b.x(), 9, per_channel=True))
    if b.dtype.signed:
        b.batch_matmul(b.x((2, 9, 8)), b.random_constant((8, 7)))
    if b.dtype is DType.INT16:
        b.conv2d(b.x(), 8, bias="int32"), b.fully_connected(b.x(), 9, bias="int32")
    if b.dtype is DType.INT8:
        b.batch_matmul(b.x((2, 9, 8)), b.x((8, 7))), b.lstm(b.faint((1, 3, 8)), 8)
        b.svdf(b.faint((2, 12)), 8)
        b.svdf(b.faint((2, 12)), 8, state_dtype="int8", state_zero_point=9)


def overflows(b):
    """Cases in which a product, a sum or a shift of the reference's passes 32 bits."""
    x, y = b.x(), b.x()
    b.mul(x, y, scale=x.scale * y.scale * (2**-12 if b.dtype.size_bytes == 1 else 1 / 6))
    b.quantize(x := b.x(ROW), b.dtype, scale=x.scale * 2**-26)
    b.reduce("SUM", x := b.x((4, 4000)), 1, scale=x.scale * 2**-13)
    b.unary("NEG", x := b.x(ROW), scale=x.scale, zero_point=x.zero_point)
    if not b.dtype.signed:
        return
    # Converters give a bias this size to a channel whose weights are all but zero.
    x, limit = b.x((8, 16)), b.dtype.maximum
    weights = b.constant(b.random.integers(-127, 128, (2, 16)), "int8", scale=1e-9)
    bias = b.constant([2**31 - 9, 9 - 2**31], scale=x.scale * weights.scale)
    out = b.tensor((8, 2), b.dtype, scale=2.0**32 * bias.scale / limit, zero_point=0)
    b.operator("FULLY_CONNECTED", [x, weights, bias], out, Fused())
    if b.dtype is DType.INT16:
        x, weights = b.positive((2, 4000)), np.full((3, 4000), 120)
        b.fully_connected(x, 3, bias="int32", weights=weights, scale=0.004)
        b.fully_connected(x, 3, bias="int32", weights=weights, scale=0.0002)
        b.mul(b.x(zero_point=-30000), b.x(zero_point=-30000), scale=0.01, name="offset product")
        b.unary("TANH", b.x(ROW, zero_point=999))
        b.unary("LOG", b.positive(reach=3000))
        b.unary("EXP", b.x(ROW, scale=0.0029), scale=0.01), b.unary("EXP", b.x(ROW, scale=0.02))
    else:
        b.unary("HARD_SWISH", x := b.x(ROW), scale=x.scale / 500)


def cpu_only(b):
    for kind in ("FLOOR_DIV", "FLOOR_MOD"):
        b.binary(kind, b.x(ROW), b.constant([73], b.dtype, scale=0.0101))
    b.operator("ZEROS_LIKE", [x := b.x(ROW)], b.like(x))
    b.operator("FILL", [b.constant([2, 3]), x := b.x(())], b.like(x, (2, 3)))
    b.operator("EMBEDDING_LOOKUP", [b.constant([3, 0]), x := b.x((4, 64))], b.like(x, (2, 64)))
    starts = b.constant([0, 1, 2, 0])
    b.operator("DYNAMIC_UPDATE_SLICE", [x := b.x(), b.x((1, 3, 4, 8)), starts], b.like(x))
    best = [b.like(x := b.x((9, 12)), (9, 4)), b.tensor((9, 4), "int32")]
    b.operator("TOPK_V2", [x, b.constant(4)], best)
    if b.dtype.size_bytes == 1:
        b.log_softmax(b.x((16, 10)))


FAMILIES = movements, selections, averages, arithmetic, functions, layers, overflows, cpu_only


def every_operator(dtype, seed, leave_out=()):
    """Return a model that gives the result of each case, but for the kinds or names left out."""
    builder = SkewedBuilder(seed, dtype)
    for family in FAMILIES:
        family(builder)
    model = builder.model()
    (graph,) = model.graphs
    operators = tuple(
        each
        for each in graph.operators
        if {each.kind, graph.tensors[each.outputs[0]].name}.isdisjoint(leave_out)
    )
    outputs = tuple(index for operator in operators for index in operator.outputs)
    return model._replace(graphs=(graph._replace(operators=operators, outputs=outputs),))
