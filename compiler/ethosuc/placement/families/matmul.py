"""When BATCH_MATMUL runs on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import QUANTISED, Rule, constraint, same_type

_MAX_SIDE = 32768  # So that a sum of 8-bit products fits 32 bits.


def constant_side(node: BoundOperator) -> int | None:
    """Return the position of an operand that can be a convolution's weights, if there is one."""
    for position in (1, 0):
        tensor = node.input(position)
        if tensor.data is not None and tensor.dtype.size_bytes == 1:
            return position
    return None


@constraint("The operands must have the same type, unless the second is an 8-bit constant.")
def _operand_types(node: BoundOperator) -> Iterator[str]:
    a, b = node.input(0), node.input(1)
    if a.dtype is not b.dtype and constant_side(node) != 1:
        yield f"'{a.name}' is {a.dtype.value} and '{b.name}' is {b.dtype.value}"


@constraint("An int16 operand must be multiplied by an 8-bit constant.")
def _eight_bit(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is DType.INT16 and constant_side(node) is None:
        yield f"'{node.input(0).name}' and '{node.input(1).name}' are int16"


@constraint(f"A matrix must have at most {_MAX_SIDE} rows and columns.")
def _sides(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(0), node.input(1)):
        if max(tensor.shape[-2:]) > _MAX_SIDE:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


def rules(features: Features) -> dict[str, Rule]:
    fits = factors_below(7, lambda n: [n.input(0).scale * n.input(1).scale / n.output().scale])
    constraints = same_type(0), _operand_types, _sides, fits
    narrow = () if Op.MATMUL in features.ops else (_eight_bit,)
    return {"BATCH_MATMUL": Rule(QUANTISED, constraints + narrow, data_inputs=(0, 1))}
