"""Calls of the runtime's rows.h, which works on whole rows, and the instructions that they take."""

import math

from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.outputs.c.kernels.lanes import SCALAR, TYPE_NAMES, Place
from ethosuc.outputs.c.kernels.statements import Block, Counted, Lines
from ethosuc.outputs.c.text import c_type

VECTOR_BYTES = 16
_MOST_UNROLLED = 3
_POINTER_INSTRUCTIONS = 3  # To set and move a copy's two pointers.
_WIDE_LANES = 8
MOST_WIDE_STRIDE = 2**13 - 1  # The offsets of all its lanes fit 16 bits.


def copied(to: str, origin: str, size_bytes: int) -> Counted:
    """Return a statement that copies bytes to a place that they do not overlap."""
    if size_bytes < VECTOR_BYTES:
        return Counted([f"memcpy({to}, {origin}, {size_bytes});"], 2 * math.ceil(size_bytes / 4))
    instructions = _POINTER_INSTRUCTIONS + _over_vectors(size_bytes, 2)
    return Counted([f"ethosuc_copy({to}, {origin}, {size_bytes});"], instructions)


def moved(to: str, origin: str, size_bytes: int) -> Counted:
    """Return a statement that copies bytes to any place."""
    return Counted([f"memmove({to}, {origin}, {size_bytes});"], 20 + 0.75 * size_bytes)


def filled(to: str, value: object, size_bytes: int) -> Counted:
    """Return a statement that sets bytes."""
    function = "memset" if size_bytes < VECTOR_BYTES else "ethosuc_fill"
    return Counted([f"{function}({to}, {value}, {size_bytes});"], _over_vectors(size_bytes, 1))


def _over_vectors(size_bytes: int, instructions_each: float) -> float:
    """The C compiler writes out a few vectors, and keeps a loop for more."""
    vectors = math.ceil(size_bytes / VECTOR_BYTES)
    return vectors * instructions_each + (4 + vectors) * (vectors > _MOST_UNROLLED)


def extreme_instructions(count: int, dtype: DType) -> float:
    """Return what it takes to find the greatest or least of a row of 8- or 16-bit elements."""
    size_bytes = count * dtype.size_bytes
    return 5 * count if size_bytes < VECTOR_BYTES else 1 + _over_vectors(size_bytes, 3)


def dot_product(
    count: int, dtype: DType, a: Place, a_zero: object, b: Place, b_zero: object
) -> Counted:
    """Return a statement that adds the products of two rows of one 8-bit type to `sum`."""
    call = SCALAR.call("ethosuc_dot", count, TYPE_NAMES[dtype], f"&{a}", a_zero, f"&{b}", b_zero)
    vectors, offsets = math.ceil(count / VECTOR_BYTES), bool(a_zero) + bool(b_zero)
    return Counted([f"sum += {call};"], 7 + 2 * offsets + vectors * (4 + offsets))


def wide_dot_product(count: int, a: Place, b: Place, b_dtype: DType) -> Counted:
    """Return a statement that adds the products of an int16 row and another to a 64-bit `sum`."""
    arguments = count, f"&{a}", a.stride, f"&{b}", TYPE_NAMES[b_dtype], b.stride
    vectors, rest = divmod(count, _WIDE_LANES)
    call = SCALAR.call("ethosuc_dot_wide", *arguments)
    return Counted([f"sum += {call};"], 6 + 4.5 * vectors + 4 * rest)


def best_of_row(name: str, dtype: DType, row: str, count: int, relation: str) -> Lines:
    """Declare the first element of a row that no other stands in a relation, > or <, to."""
    if dtype not in QUANTISED:
        step = [f"{name} = {row}[i];"]
        return [
            f"{c_type(dtype)} {name} = {row}[0];",
            scan(dtype, row, count, relation, name, step),
        ]
    call = SCALAR.call("ethosuc_extreme", count, row, TYPE_NAMES[dtype], _is_upwards(relation))
    return [Counted([f"const int32_t {name} = {call};"], extreme_instructions(count, dtype))]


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
        work = 18 + 10 * count / lanes / visits
        skipping = [Counted([f"i = {skip};", f"if (i == {count}) break;"], work)]
    winning = Block(f"if ({row}[i] {relation} {bar})", body, winners / max(visits, 1))
    return Block(heading, [*skipping, winning], visits)


def _is_upwards(relation: str) -> str:
    return "true" if relation == ">" else "false"
