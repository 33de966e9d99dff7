"""DIV and FLOOR_DIV multiply by a reciprocal, unless the NPU can divide."""

from collections.abc import Iterator

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import EIGHT_BIT, DType
from ethosuc.graph.semantics.scales import activation_range, quotient_factor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import compute, fraction_product, rescale_words
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Scalar, Table
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.numerics.quotients import Reciprocals, find_reciprocals
from ethosuc.operators.constraints import constraint, same_type
from ethosuc.placement.rule import Rule

_MAX_DIVISOR = 2**20


def _reciprocals(node: BoundOperator) -> Reciprocals | None:
    """Return the table of an 8-bit DIV, if an exact one exists."""
    if not 2**-16 < quotient_factor(node) < 2**16:
        return None
    x, divisor, y = (
        tensor.dtype.minimum - tensor.zero_point
        for tensor in (node.input(0), node.input(1), node.output())
    )
    return find_reciprocals(x, divisor, quantize_scale(quotient_factor(node)), (y, y + 255))


@constraint(
    "For 8 bits, the dividend's scale over the other two must be within 2^-16 and 2^16, and one "
    "32-bit multiplier for each divisor must give all its quotients."
)
def _has_reciprocals(node: BoundOperator) -> Iterator[str]:
    if node.output().dtype is not DType.INT32 and _reciprocals(node) is None:
        yield f"'{node.output().name}' needs a factor of {quotient_factor(node):.9g}"


@constraint(f"An int32 divisor must be one constant, from 1 to {_MAX_DIVISOR}.")
def _known_divisor(node: BoundOperator) -> Iterator[str]:
    divisor = node.input(1)
    if divisor.dtype is not DType.INT32:
        return
    if divisor.data is None:
        yield f"'{divisor.name}' is computed at run time"
    elif not 1 <= divisor.data.min() == divisor.data.max() <= _MAX_DIVISOR:
        yield f"'{divisor.name}' holds {divisor.data.min()} to {divisor.data.max()}"


@constraint("The fused activation must be NONE, or for 8 bits RELU, RELU6 or RELU_N1_TO_1.")
def _activation(node: BoundOperator) -> Iterator[str]:
    activation = node.attributes(Fused).activation
    clamps = () if node.output().dtype is DType.INT32 else ("RELU", "RELU6", "RELU_N1_TO_1")
    if activation not in ("NONE", *clamps):
        yield f"'{node.output().name}' has {activation}"


def rules(features: Features) -> dict[str, Rule]:
    divisor = () if Op.DIV in features.ops else (_known_divisor,)
    division = same_type(0, 1), _activation, *divisor, _has_reciprocals
    return {
        "DIV": Rule((*EIGHT_BIT, DType.INT32), division),
        "FLOOR_DIV": Rule((DType.INT32,), (_known_divisor,)),
    }


def _divide(builder: Builder, node: BoundOperator) -> None:
    x, out = builder.read(node), builder.result(node)
    if x.dtype is not DType.INT32:
        _divide_bytes(builder, node, out, x)
        return
    x, out, floors = x.with_zero_point(0), out.with_zero_point(0), node.kind != "DIV"
    if floors or Op.DIV not in builder.features.ops:
        _divide_by_constant(builder, out, x, int(node.constant(1).flat[0]), floors)
    else:
        compute(builder, Op.DIV, x, builder.read(node, 1).with_zero_point(0), out)


def _divide_bytes(builder: Builder, node: BoundOperator, out: StridedView, x: StridedView) -> None:
    reciprocals, divisor = _reciprocals(node), builder.read(node, 1)
    assert reciprocals is not None
    table = Table("direct", DType.INT8, reciprocals.multipliers.astype("<i4").tobytes())
    inverse = builder.temporary(divisor.shape, DType.INT32)
    centred = divisor.with_zero_point(divisor.dtype.minimum + 128)
    compute(builder, Op.ADD, centred, Scalar(divisor.dtype, 0), inverse, table=table)
    wide = builder.temporary(x.shape, DType.INT32)
    convert(builder, wide, x)
    clamp = activation_range(node.attributes(Fused).activation, node.output())
    fraction_product(builder, wide, inverse, reciprocals.shift, out, clamp=clamp)


def _divide_by_constant(
    builder: Builder, out: StridedView, x: StridedView, divisor: int, floors: bool
) -> None:
    """Divide int32 values roughly and then what remains, as 31 bits of reciprocal are too few."""
    # Falling a little short keeps the rough quotient times the divisor within 32 bits.
    rough = rescale_words(builder, x, quantize_scale((1 - 2**-10) / divisor), rounding="natural")
    rest = compute(builder, Op.SUB, x, compute(builder, Op.MUL, rough, divisor))
    if not floors:  # Negative values round up instead.
        negative = compute(builder, Op.MAX, compute(builder, Op.MIN, x, 0), -1)
        rest = compute(builder, Op.SUB, rest, compute(builder, Op.MUL, negative, divisor - 1))
    # The floor of r / d is the nearest whole number to (2r + 1 - d) / 2d, which is never a half.
    centred = compute(builder, Op.ADD, compute(builder, Op.ADD, rest, rest), 1 - divisor)
    fine = rescale_words(builder, centred, quantize_scale(0.5 / divisor), rounding="natural")
    compute(builder, Op.ADD, rough, fine, out)


LOWERINGS: dict[str, Lowering] = dict.fromkeys(("DIV", "FLOOR_DIV"), _divide)
