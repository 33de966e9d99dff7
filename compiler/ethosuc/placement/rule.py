"""Constraints, and the rule that gathers them for one kind of operator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType

Check = Callable[[BoundOperator], Iterable[str]]

EIGHT_BIT = (DType.INT8, DType.UINT8)
QUANTISED = (*EIGHT_BIT, DType.INT16)
INTEGERS = (*QUANTISED, DType.INT32)
# What can be moved about without being looked at.
MOVABLE = (*INTEGERS, DType.UINT16, DType.UINT32, DType.INT64, DType.UINT64, DType.BOOL)


class Constraint(NamedTuple):
    text: str  # One sentence, for warnings and for the manual.
    check: Check  # Yields each offence, such as "'conv/bias' is float32".
    remedy: str = ""


class Rule(NamedTuple):
    """When one kind of operator runs on the NPU.

    The general constraints come first, and look at the outputs and `data_inputs`. A constraint may
    assume that all those before it hold.
    """

    types: tuple[DType, ...]
    constraints: tuple[Constraint, ...] = ()
    data_inputs: tuple[int, ...] | None = (0,)  # Positions; None means every input.
    # Whether 8- and 16-bit data must have one finite scale and one zero point.
    quantised: bool = True
    # An operator that breaks one of these still runs on the NPU, but for `--exact`. The text
    # states the bound on the error.
    exactness: tuple[Constraint, ...] = ()
    note: str = ""  # For the manual.
    int16_zero_points: bool = False  # Whether computed int16 data may have one that is not 0.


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
    return Rule(MOVABLE, (same_type(data), *constraints), (data,), quantised=False)
