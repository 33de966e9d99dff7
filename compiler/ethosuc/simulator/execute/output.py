"""The output stage: zero point, clamp and table."""

from collections.abc import Callable

import numpy as np

from ethosuc.numerics.sigmoid_table import SIGMOID_TABLE
from ethosuc.simulator.execute.elementwise import fits
from ethosuc.simulator.layout import Array
from ethosuc.simulator.memory import Memory
from ethosuc.simulator.steps import Operation


def finish(
    operation: Operation, values: Array, memory: Memory, assume: Callable[[str], None]
) -> Array:
    """Return rescaled int64 values as the OFM's type."""
    clamp, lookup, saturates = operation.output
    dtype = operation.ofm.dtype
    if operation.ofm.zero_point:
        values = values + operation.ofm.zero_point
    if saturates and not fits(values, 32):
        assume("a 32-bit result that saturates")
        clamp = (dtype.minimum, dtype.maximum)
    table = memory.read_bytes("the lookup", lookup.table) if lookup and lookup.table else b""
    if lookup and lookup.kind in ("tanh", "sigmoid"):
        function = _from_table if table else _built_in
        values = function(values, lookup.kind == "tanh", table)
        lookup = None
    if clamp:
        values = np.minimum(np.maximum(values, clamp[0]), clamp[1])
    if lookup is None:
        return values.astype(dtype.value)
    index = lookup.index_type
    if not clamp or clamp[0] < index.minimum or clamp[1] > index.maximum:
        if values.min() < index.minimum or values.max() > index.maximum:
            assume("a table lookup of a value outside the table's range")
        values = values.astype(index.value).astype(np.int64)
    if lookup.kind == "direct":
        return np.frombuffer(table, dtype.value).take(values - index.minimum)
    line = _line(values, 7, table)
    return (line if dtype.size_bytes == 4 else (line + 64) >> 7).astype(dtype.value)


def _line(values: Array, fraction_bits: int, table: bytes) -> Array:
    bases, slopes = np.frombuffer(table, "<i2").astype(np.int64).reshape(-1, 2).T
    entries = (values >> fraction_bits) + 256
    fractions = values & ((1 << fraction_bits) - 1)
    line: Array = (bases.take(entries) << fraction_bits) + slopes.take(entries) * fractions
    return line


def _from_table(values: Array, is_tanh: bool, table: bytes) -> Array:
    """The U85's tanh and sigmoid."""
    bits = 8 if is_tanh else 9
    limit = (256 << bits) - 1
    line: Array = _line(values.clip(-limit, limit), bits, table) - (values < 0)
    return (line + 128) >> 8 if is_tanh else (line + 2**24 + 512) >> 10


def _built_in(values: Array, is_tanh: bool, _: bytes) -> Array:
    """The U55's tanh and sigmoid."""
    bits, shift, peak = (8, 8, 32767) if is_tanh else (9, 10, 16383)
    entries = np.array(SIGMOID_TABLE, np.int64) - 32768
    magnitudes = np.abs(values)
    steps = np.minimum(magnitudes >> bits, 254)
    slopes = entries[steps + 1] - entries[steps]
    line = (entries[steps] << bits) + slopes * (magnitudes - (steps << bits))
    heights = np.where(magnitudes >= 255 << bits, peak, (line + (1 << (shift - 1))) >> shift)
    result: Array = np.sign(values) * heights + (0 if is_tanh else 16384)
    return result
