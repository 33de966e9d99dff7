"""Constraints, and the rule that gathers them for one kind of operator."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features

Check = Callable[[BoundOperator], Iterable[str]]


class Constraint(NamedTuple):
    text: str  # One sentence, for warnings and for the manual.
    check: Check  # Yields each offence, such as "'conv/bias' is float32".
    remedy: str = ""


class Rule(NamedTuple):
    """A rule says when one kind of operator runs on the NPU.

    The general constraints come first, and look at the outputs and at the data inputs that
    `graph/kinds.py` names. A constraint may assume that all those before it hold.
    """

    types: tuple[DType, ...]
    constraints: tuple[Constraint, ...] = ()
    # Whether 8- and 16-bit data must have one finite scale and one zero point.
    quantised: bool = True
    # An operator that breaks one of these still runs on the NPU, but for `--exact`. The text
    # states the bound on the error.
    exactness: tuple[Constraint, ...] = ()
    note: str = ""  # For the manual.
    int16_zero_points: bool = False  # Whether computed int16 data may have one that is not 0.
    checks_inputs: bool = True  # Otherwise only its outputs must meet the general constraints.


RuleLookup = Callable[[str, Features], Rule | None]  # From a kind; None if the NPU never runs it.
