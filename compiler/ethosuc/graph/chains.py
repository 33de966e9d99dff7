"""A CHAIN is several CPU operators that run as one, with no tensor between them."""

from collections.abc import Sequence
from typing import cast

from ethosuc.graph.model import Operator

# Each element of their result depends only on that element of each operand, after broadcasting.
ELEMENTWISE = frozenset(
    """ABS ADD ADD_N ATAN2 BITWISE_XOR CAST CEIL COS DEQUANTIZE DIV ELU EQUAL EXP FLOOR FLOOR_DIV
    FLOOR_MOD GELU GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND
    LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG NOT_EQUAL POW PRELU QUANTIZE RELU RELU6
    RELU_0_TO_1 RELU_N1_TO_1 RIGHT_SHIFT ROUND RSQRT SELECT_V2 SIGN SIN SQRT SQUARE
    SQUARED_DIFFERENCE SUB TANH""".split()  # noqa: SIM905
)


def chain_of(parts: Sequence[Operator]) -> Operator:
    """Return one step for operators of which only the last has results that others need."""
    if len(parts) == 1:
        return parts[0]
    inner = {index for part in parts for index in part.outputs}
    inputs = dict.fromkeys(index for part in parts for index in part.inputs if index not in inner)
    return Operator("CHAIN", tuple(inputs), parts[-1].outputs, encoding=tuple(parts))


def parts_of(step: Operator) -> tuple[Operator, ...]:
    """Return the model's own operators that a step runs, in order."""
    return cast(tuple[Operator, ...], step.encoding) if step.kind == "CHAIN" else (step,)
