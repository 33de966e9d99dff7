"""Estimates the instructions of a kernel's statements.

The figures are those of arm-none-eabi-gcc 12 at -O2 for a Cortex-M55, as QEMU counts them.
"""

import re

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.outputs.c.kernels.lanes import WIDTH
from ethosuc.outputs.c.kernels.statements import Conditional, Counted, Lines, Statement
from ethosuc.outputs.conversions import inverse_of

_CALL_INSTRUCTIONS = 8  # To enter and leave a kernel.
_ARGUMENT_INSTRUCTIONS = 2
_LOOP_START = 2
_INNER_TURN, _OUTER_TURN = 1.5, 5  # Only an innermost loop can use the core's loop counter.
_MOST_WITHOUT_LOOP = 10  # Work on a row that takes no more than this is written out.

# Any other function counts as one instruction, as most intrinsics are.
_FUNCTIONS = {
    # With Helium.
    "ethosuc_load_x4": 1.5,
    "ethosuc_loadf_x4": 1.5,
    "ethosuc_store_x4": 1.5,
    "ethosuc_clamp_x4": 2,
    "ethosuc_clampf_x4": 10,
    "ethosuc_divide_x4": 6,
    "ethosuc_interpolate_x4": 10,
    "ethosuc_is_unusual": 3,
    "ethosuc_lower_flags": 3,
    "ethosuc_rescale_each_x4": 9,
    "ethosuc_rescale_x4": 4,
    "ethosuc_round_x4": 3,
    "ethosuc_shift_right_x4": 3,
    "ethosuc_steps_x4": 2,
    "ethosuc_unfused_x4": 0,
    "vpselq_f32": 3,
    "vpselq_s32": 3,
    # Scalar.
    "ethosuc_bit_length": 3,
    "ethosuc_clamp": 5,
    "ethosuc_clamp64": 6,
    "ethosuc_clampf": 8,
    "ethosuc_divide_rounding": 7,
    "ethosuc_divide_rounding64": 70,
    "ethosuc_finite": 4,
    "ethosuc_floor_div": 24,
    "ethosuc_floor_mod": 24,
    "ethosuc_floor_modf": 70,
    "ethosuc_high_product": 5,
    "ethosuc_interpolate": 10,
    "ethosuc_inverse_square_root": 350,
    "ethosuc_log_of_sum": 230,
    "ethosuc_logistic16": 16,
    "ethosuc_logisticf": 43,
    "ethosuc_quotient": 170,
    "ethosuc_reciprocal": 70,
    "ethosuc_rescale": 12,
    "ethosuc_rescale_long": 40,
    "ethosuc_rescale_wide": 25,
    "ethosuc_round": 5,
    "ethosuc_scalar": 0,
    "ethosuc_shift_right": 6,
    "ethosuc_steps": 2,
    "ethosuc_tanh16": 15,
    "ethosuc_truncate": 8,
    "ethosuc_truncate64": 35,
    "ethosuc_unfused": 0,
    # Newlib's.
    "atan2f": 90,
    "cosf": 37,
    "erfcf": 62,
    "expf": 37,
    "expm1f": 55,
    "logf": 40,
    "powf": 90,
    "sinf": 37,
    "sqrtf": 4,
    "tanhf": 104,
}
_OPERATORS = {"[": 1, "?": 2, "if": 1, "&&": 1, "=": 0}
_GATHER_INSTRUCTIONS = 1.5  # More than for a plain load, to fetch the offsets.
_STRIDED_LOAD = re.compile(r"ethosuc_loadf?_x4\([^()]*, (?!1\))\d+\)")
_SUBSCRIPT = re.compile(r"(&?)\w+\[[^][]*\]")
_TOKEN = re.compile(r"\w+(?=\()|\bif\b|\[|\+\+| [-+*/%&|^<>?=!]+ ")


def instructions_of_call(statements: Lines, argument_count: int) -> float:
    """Return the instructions that one call of a kernel takes."""
    return _CALL_INSTRUCTIONS + _ARGUMENT_INSTRUCTIONS * argument_count + _total(statements)


def _total(statements: Lines) -> float:
    return sum(_instructions(each) for each in statements)


def _instructions(statement: Statement) -> float:
    if isinstance(statement, str):
        return _of_text(statement)
    if isinstance(statement, Counted):
        return statement.instructions
    if isinstance(statement, Conditional):
        return _total(statement.body)
    opening, body, runs = statement
    if not opening.startswith("for "):
        return _of_text(opening) + runs * _total(body)
    if runs in (0, 1, 2):  # The C compiler writes such a loop out.
        return runs * _total(body)
    turn = _INNER_TURN if all(map(_has_no_loop, body)) else _OUTER_TURN
    return _LOOP_START + runs * (turn + _total(body))


def _has_no_loop(statement: Statement) -> bool:
    is_short = isinstance(statement, Counted) and statement.instructions <= _MOST_WITHOUT_LOOP
    return is_short or isinstance(statement, str)


def _of_text(text: str) -> float:
    """Count operators and calls. The compiler turns subscripts' arithmetic into moving pointers."""
    gathering = _GATHER_INSTRUCTIONS * len(_STRIDED_LOAD.findall(text))
    tokens = _TOKEN.findall(_SUBSCRIPT.sub(lambda match: "" if match[1] else "[", text))
    costs = (_FUNCTIONS.get(token, _OPERATORS.get(token.strip(), 1)) for token in tokens)
    return gathering + sum(costs)


def conversion_instructions(source: Tensor, result: Tensor) -> float:
    """Return the instructions with which conversions.h takes all of `source` to or from floats."""
    vectors, rest = divmod(source.elements, WIDTH)
    if source.dtype != DType.FLOAT32:
        return 4 + vectors * (5 + bool(source.zero_point)) + rest * 6
    if not inverse_of(result).leading:
        vectors, rest = 0, source.elements
    return 12 + vectors * (8 + bool(result.zero_point)) + rest * 12
