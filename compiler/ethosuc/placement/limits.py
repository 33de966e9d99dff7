"""Constraints that several families of calculations share."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.placement.rule import Constraint


def last_axis_within(limit: int) -> Constraint:
    """Return the constraint on the axis along which an operator normalises."""

    def check(node: BoundOperator) -> Iterator[str]:
        x = node.input()
        if not x.shape or x.shape[-1] > limit:
            yield f"'{x.name}' has shape {list(x.shape)}"

    return Constraint(f"The last axis must exist, and have at most {limit} elements.", check)


def factors_below(bits: int, factors: Callable[[BoundOperator], list[float]]) -> Constraint:
    """Return the constraint that keeps the reference kernel's rescaling within 32 bits."""

    def check(node: BoundOperator) -> Iterator[str]:
        for factor in factors(node):
            if not abs(factor) < 2**bits:
                output = node.output()
                yield f"'{output.name}' has scale {output.scale:g}, which needs {factor:g}"

    return Constraint(f"The factor that rescales the result must be below 2^{bits}.", check)
