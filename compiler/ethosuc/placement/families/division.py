"""When DIV and FLOOR_DIV run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.numerics.quotients import Reciprocals, find_reciprocals
from ethosuc.placement.rule import EIGHT_BIT, Rule, constraint, same_type

_MAX_DIVISOR = 2**20


def _factor(node: BoundOperator) -> float:
    return node.input(0).scale / (node.input(1).scale * node.output().scale)


def reciprocals_for(node: BoundOperator) -> Reciprocals | None:
    """Return the table of an 8-bit DIV, if an exact one exists."""
    if not 2**-16 < _factor(node) < 2**16:
        return None
    x, divisor, y = (
        tensor.dtype.minimum - tensor.zero_point
        for tensor in (node.input(0), node.input(1), node.output())
    )
    return find_reciprocals(x, divisor, quantize_scale(_factor(node)), (y, y + 255))


@constraint(
    "For 8 bits, the dividend's scale over the other two must be within 2^-16 and 2^16, and one "
    "32-bit multiplier for each divisor must give all its quotients."
)
def _has_reciprocals(node: BoundOperator) -> Iterator[str]:
    if node.output().dtype is not DType.INT32 and reciprocals_for(node) is None:
        yield f"'{node.output().name}' needs a factor of {_factor(node):.9g}"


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
        "DIV": Rule((*EIGHT_BIT, DType.INT32), division, (0, 1)),
        "FLOOR_DIV": Rule((DType.INT32,), (_known_divisor,), (0, 1)),
    }
