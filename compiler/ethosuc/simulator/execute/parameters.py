"""Weights and scale records, decoded once however many stripes and inferences read them."""

from __future__ import annotations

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

_MOST_FILTERS = 4096  # Weights that a job computes are new at every inference.


class Filter(NamedTuple):
    weights: Array  # float32, as (outputs, height, width, inputs).
    magnitude_sum: int  # The largest over one output channel.


class Parameters:
    """Keyed on the bytes that an operation really finds in memory, wherever they lie."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._filters: dict[object, Filter] = {}
        self._scales: dict[object, tuple[Array, Rescale]] = {}

    def filter(self, weights: Weights, memory: Memory) -> Filter:
        streams = _read("the weights", weights.streams, memory)
        key = (streams, weights.layout)
        if key not in self._filters:
            try:
                values = read_weights(self._accelerator, streams, weights.layout)
            except WeightStreamError as error:
                raise StreamError(f"the weight stream is wrong: {error}") from None
            magnitude_sum = int(np.abs(values).sum(axis=(1, 2, 3), dtype=np.int64).max())
            if magnitude_sum > weights.max_magnitude_sum:
                raise StreamError(f"one channel's weights sum to over {weights.max_magnitude_sum}")
            if len(self._filters) >= _MOST_FILTERS:
                del self._filters[next(iter(self._filters))]
            self._filters[key] = Filter(values.astype(np.float32), magnitude_sum)
        return self._filters[key]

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
