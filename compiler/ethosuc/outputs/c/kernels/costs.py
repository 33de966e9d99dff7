"""The instructions that a kernel's statements take on a Cortex-M55."""

from __future__ import annotations

import re
from typing import NamedTuple

from ethosuc.outputs.c.kernels.statements import Conditional, Counted, Lines, Statement


class Loop(NamedTuple):
    start: float
    per_vector: float
    per_element: float
    lanes: int = 4

    def on(self, count: int) -> float:
        vectors, rest = divmod(count, self.lanes)
        return self.start + vectors * self.per_vector + rest * self.per_element


QUANTIZE = Loop(15, 9, 11)
QUANTIZE_BY_DIVISION = Loop(10, 44, 11)
DEQUANTIZE = Loop(8, 6, 6)
LIBRARY = {
    "memcpy": Loop(15, 9, 3, 16),
    "memmove": Loop(20, 10, 4, 16),
    "memset": Loop(25, 5, 3, 16),
}


_CALL_INSTRUCTIONS = 8  # To enter and leave a kernel.
_ARGUMENT_INSTRUCTIONS = 2
_LOOP_START, _INNER_TURN, _OUTER_TURN = 2, 1, 5

# Any other function counts as one instruction, as most intrinsics are.
_FUNCTIONS = {
    # With Helium.
    "ethosuc_load_x4": 1.5,
    "ethosuc_loadf_x4": 1.5,
    "ethosuc_store_x4": 1.5,
    "ethosuc_clamp_x4": 2,
    "ethosuc_clampf_x4": 10,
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
    "ethosuc_clamp64": 10,
    "ethosuc_clampf": 8,
    "ethosuc_divide_rounding": 7,
    "ethosuc_divide_rounding64": 70,
    "ethosuc_finite": 4,
    "ethosuc_floor_div": 90,
    "ethosuc_floor_mod": 60,
    "ethosuc_floor_modf": 70,
    "ethosuc_high_product": 5,
    "ethosuc_interpolate": 10,
    "ethosuc_inverse_square_root": 260,
    "ethosuc_log_of_sum": 230,
    "ethosuc_logistic16": 20,
    "ethosuc_quotient": 170,
    "ethosuc_reciprocal": 70,
    "ethosuc_rescale": 12,
    "ethosuc_rescale_long": 40,
    "ethosuc_rescale_wide": 25,
    "ethosuc_round": 5,
    "ethosuc_scalar": 0,
    "ethosuc_shift_right": 6,
    "ethosuc_steps": 2,
    "ethosuc_tanh16": 20,
    "ethosuc_truncate": 8,
    "ethosuc_truncate64": 35,
    "ethosuc_unfused": 0,
    # Newlib's.
    "atan2f": 90,
    "cosf": 70,
    "erfcf": 90,
    "expf": 35,
    "expm1f": 55,
    "logf": 40,
    "powf": 90,
    "sinf": 70,
    "sqrtf": 4,
    "tanhf": 90,
}
_OPERATORS = {"[": 1, "?": 2, "if": 1, "&&": 1, "=": 0}
_VECTOR_DIVISION = 18  # Helium has none, so each lane goes to the scalar unit and back.
_SUBSCRIPT = re.compile(r"(&?)\w+\[[^][]*\]")
_TOKEN = re.compile(r"\w+(?=\()|\bif\b|\[|\+\+| [-+*/%&|^<>?=!]+ ")


def instructions_of_call(statements: Lines, argument_count: int) -> float:
    """Return the instructions that one call of a kernel takes."""
    return _CALL_INSTRUCTIONS + _ARGUMENT_INSTRUCTIONS * argument_count + _total(statements, False)


def _total(statements: Lines, is_vector: bool) -> float:
    return sum(_instructions(each, is_vector) for each in statements)


def _instructions(statement: Statement, is_vector: bool) -> float:
    if isinstance(statement, str):
        return _of_text(statement, is_vector)
    if isinstance(statement, Counted):
        return statement.instructions
    if isinstance(statement, Conditional):
        return _total(statement.body, True)
    opening, body, runs = statement
    if not opening.startswith("for "):
        return _of_text(opening, False) + runs * _total(body, is_vector)
    if runs in (0, 1):  # The C compiler removes such a loop.
        return runs * _total(body, is_vector)
    turn = _INNER_TURN if all(isinstance(each, str) for each in body) else _OUTER_TURN
    return _LOOP_START + runs * (turn + _total(body, is_vector))


def _of_text(text: str, is_vector: bool) -> float:
    """Count operators and calls. The compiler turns subscripts' arithmetic into moving pointers."""
    text = _SUBSCRIPT.sub(lambda match: "" if match[1] else "[", text)
    costs = _FUNCTIONS | _OPERATORS | {"/": _VECTOR_DIVISION if is_vector else 1}
    return sum(costs.get(token.strip(), 1) for token in _TOKEN.findall(text))
