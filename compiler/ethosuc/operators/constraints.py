"""Constraints and sets of types that several families share."""

from collections.abc import Callable, Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.placement.rule import Check, Constraint, Rule

INTEGERS = (*QUANTISED, DType.INT32)
# What can be moved about without being looked at.
MOVABLE = (*INTEGERS, DType.UINT16, DType.UINT32, DType.INT64, DType.UINT64, DType.BOOL)


def constraint(text: str, remedy: str = "") -> Callable[[Check], Constraint]:
    """Turn a function that yields offences into a constraint."""
    return lambda check: Constraint(text, check, remedy)


def constant_inputs(what: str, *positions: int) -> Constraint:
    """Return the constraint that the inputs at `positions` are constants, where present."""

    def check(node: BoundOperator) -> Iterator[str]:
        for position in positions:
            if node.has_input(position) and node.input(position).data is None:
                yield f"'{node.input(position).name}' is computed at run time"

    return Constraint(
        f"The {what} must be constant.", check, "Convert the model with fixed shapes and weights."
    )


def same_type(*positions: int) -> Constraint:
    """Return the constraint that the inputs at `positions` have the first output's type."""

    def check(node: BoundOperator) -> Iterator[str]:
        output = node.output()
        for position in positions:
            tensor = node.input(position)
            if tensor.dtype is not output.dtype:
                yield (
                    f"'{tensor.name}' is {tensor.dtype.value} "
                    f"and '{output.name}' is {output.dtype.value}"
                )

    return Constraint("Input and output must have the same type.", check)


@constraint("The fused activation must be NONE, RELU, RELU6 or RELU_N1_TO_1.")
def clamping_activation(node: BoundOperator) -> Iterator[str]:
    activation = getattr(node.operator.attributes, "activation", "NONE")
    if activation not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        yield f"'{node.output().name}' has {activation}"


def moving(*constraints: Constraint, data: int = 0) -> Rule:
    """Return the rule of an operator that moves the stored values of one input."""
    return Rule(MOVABLE, (same_type(data), *constraints), quantised=False)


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
