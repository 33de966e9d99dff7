"""Weights and scale records, decoded once however many stripes and inferences read them."""

from typing import NamedTuple

import numpy as np

from ethosuc.simulator.decode.common import RECORD_BYTES
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.layout import Array, Span
from ethosuc.simulator.memory import Memory
from ethosuc.simulator.rescale import Rescale, Rounding, make_rescale
from ethosuc.simulator.steps import Records, Weights
from ethosuc.simulator.weights.layout import WeightStreamError
from ethosuc.simulator.weights.read import read_weights
from ethosuc.target.types import Accelerator


class Filter(NamedTuple):
    weights: Array  # float32, as (outputs, height, width, inputs).
    magnitude_sum: int  # The largest over one output channel.


class Parameters:
    """Keyed on the bytes that an operation really finds in memory, wherever they lie."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        # Each filter is kept with its key, so that commands share one copy of its bytes.
        self._filters: dict[object, tuple[object, Filter]] = {}
        self._last_read: dict[int, tuple[object, Filter]] = {}
        self._scales: dict[object, tuple[Array, Rescale]] = {}

    def filter(self, weights: Weights, memory: Memory, position: int) -> Filter:
        """`position` is the byte offset of the command that reads them."""
        key = (_read("the weights", weights.streams, memory), weights.layout)
        last_key, bank = self._last_read.get(position, (None, None))
        if bank and key == last_key:  # Comparing the bytes is quicker than hashing them.
            return bank
        # Weights that a job computes are new at every inference, so the old ones need not be kept.
        self._filters.pop(last_key, None)
        if key not in self._filters:
            self._filters[key] = key, self._decoded(key[0], weights)
        self._last_read[position] = self._filters[key]
        return self._filters[key][1]

    def _decoded(self, streams: tuple[bytes, ...], weights: Weights) -> Filter:
        try:
            values = read_weights(self._accelerator, streams, weights.layout)
        except WeightStreamError as error:
            raise StreamError(f"the weight stream is wrong: {error}") from None
        magnitude_sum = int(np.abs(values).sum(axis=(1, 2, 3), dtype=np.int64).max())
        if magnitude_sum > weights.max_magnitude_sum:
            raise StreamError(f"one channel's weights sum to over {weights.max_magnitude_sum}")
        return Filter(values.astype(np.float32), magnitude_sum)

    def biases_and_scales(
        self, records: Records, channels: int, rounding: Rounding, memory: Memory
    ) -> tuple[Array, Rescale]:
        streams = _read("the scale records", records.streams, memory)
        key = (streams, records.bias_bytes, channels, rounding)
        if key not in self._scales:
            self._scales[key] = _parse_records(_merge(streams, channels), records, rounding)
        return self._scales[key]


def _read(what: str, spans: tuple[Span, ...], memory: Memory) -> tuple[bytes, ...]:
    return tuple(memory.read_bytes(what, span) if span.shape[0] else b"" for span in spans)


def _merge(streams: tuple[bytes, ...], channels: int) -> Array:
    table = np.empty((channels, RECORD_BYTES), np.int64)
    for core, stream in enumerate(streams):
        share = table[core :: len(streams)]
        if any(stream[share.size :]):
            raise StreamError("the scale records are not filled up with zeros")
        share[...] = np.frombuffer(stream, np.uint8, share.size).reshape(share.shape)
    return table


def _parse_records(table: Array, records: Records, rounding: Rounding) -> tuple[Array, Rescale]:
    shift_byte = records.bias_bytes + records.multiplier_bytes
    biases = _little_endian(table[:, : records.bias_bytes])
    bias_bits = 8 * records.bias_bytes
    biases -= biases >> (bias_bits - 1) << bias_bits
    multipliers = _little_endian(table[:, records.bias_bytes : shift_byte])
    shifts = _little_endian(table[:, shift_byte:])
    if int(multipliers.max()) >> records.multiplier_bits or int(shifts.max()) >> 6:
        raise StreamError(
            f"a scale record has over {records.multiplier_bits} bits of multiplier or 6 of shift"
        )
    return biases, make_rescale(multipliers, shifts, rounding)


def _little_endian(columns: Array) -> Array:
    numbers: Array = columns @ (1 << 8 * np.arange(columns.shape[1], dtype=np.int64))
    return numbers
