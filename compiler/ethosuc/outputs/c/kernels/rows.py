"""Calls of the runtime's rows.h, which works on whole rows, and the instructions that they take."""

from __future__ import annotations

import math

from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.outputs.c.kernels.lanes import SCALAR, TYPE_NAMES, Place
from ethosuc.outputs.c.kernels.statements import Block, Counted, Lines
from ethosuc.outputs.c.text import c_type

VECTOR_BYTES = 16
WIDE_LANES = 8
MOST_WIDE_STRIDE = 2**13 - 1  # The offsets of all its lanes fit 16 bits.


def dot_product(
    count: int, dtype: DType, a: Place, a_zero: object, b: Place, b_zero: object
) -> Counted:
    """Return a statement that adds the products of two rows of one 8-bit type to `sum`."""
    call = SCALAR.call("ethosuc_dot", count, TYPE_NAMES[dtype], f"&{a}", a_zero, f"&{b}", b_zero)
    vectors, offsets = math.ceil(count / VECTOR_BYTES), bool(a_zero) + bool(b_zero)
    return Counted([f"sum += {call};"], 5 + 2 * offsets + vectors * (4 + offsets))


def wide_dot_product(count: int, a: Place, b: Place, b_dtype: DType) -> Counted:
    """Return a statement that adds the products of an int16 row and another to a 64-bit `sum`."""
    arguments = count, f"&{a}", a.stride, f"&{b}", TYPE_NAMES[b_dtype], b.stride
    vectors, rest = divmod(count, WIDE_LANES)
    call = SCALAR.call("ethosuc_dot_wide", *arguments)
    return Counted([f"sum += {call};"], 6 + 6 * vectors + 4 * rest)


def best_of_row(name: str, dtype: DType, row: str, count: int, relation: str) -> Lines:
    """Declare the first element of a row that no other stands in a relation, > or <, to."""
    if dtype not in QUANTISED:
        step = [f"{name} = {row}[i];"]
        return [
            f"{c_type(dtype)} {name} = {row}[0];",
            scan(dtype, row, count, relation, name, step),
        ]
    call = SCALAR.call("ethosuc_extreme", count, row, TYPE_NAMES[dtype], _is_upwards(relation))
    size_bytes = count * dtype.size_bytes
    work = 5 * count if size_bytes < VECTOR_BYTES else 4 + 4 * math.ceil(size_bytes / VECTOR_BYTES)
    return [Counted([f"const int32_t {name} = {call};"], work)]


def scan(
    dtype: DType, row: str, count: int, relation: str, bar: str, body: Lines, kept: int = 1
) -> Block:
    """Run `body` for each element `i` that stands in a relation, > or <, to `bar` as it then is.

    `bar` is the last of the best `kept` so far, and the row's first `kept` are taken as read.
    """
    lanes, heading = VECTOR_BYTES // dtype.size_bytes, f"for (int32_t i = {kept}; i < {count}; i++)"
    winners = kept * math.log(max(count / kept, 1))  # As many as a shuffled row has.
    visits, skipping = float(count - kept), []
    if dtype in TYPE_NAMES and visits >= lanes:
        is_float, visits = dtype == DType.FLOAT32, winners + lanes / 2
        named = [TYPE_NAMES[dtype]] * (not is_float)
        arguments = "i", count, row, *named, bar, _is_upwards(relation)
        skip = SCALAR.call("ethosuc_skip_to_beyond" + "f" * is_float, *arguments)
        work = 12 + 8 * count / lanes / visits
        skipping = [Counted([f"i = {skip};", f"if (i == {count}) break;"], work)]
    winning = Block(f"if ({row}[i] {relation} {bar})", body, winners / max(visits, 1))
    return Block(heading, [*skipping, winning], visits)


def _is_upwards(relation: str) -> str:
    return "true" if relation == ">" else "false"
