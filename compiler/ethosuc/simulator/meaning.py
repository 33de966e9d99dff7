"""Checks that each read sees the bytes that it was meant to see.

A stripe that overwrites a row too early breaks no rule of the hardware. So the compiler says what
each access means, and every byte carries a tag that says what it holds: a byte of some buffer, a
copy of a byte of the constants, or nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethosuc.npu.primitives import Shape
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.execute.core import copy
from ethosuc.simulator.layout import TABLES_REGION, Array, FeatureMap, Span, offsets_of
from ethosuc.simulator.memory import Memory
from ethosuc.simulator.steps import Operation, Transfer

_OFFSET_BITS = 40
_NOTHING, _CONSTANTS, _FIRST_BUFFER = 0, 1, 2  # The part of a tag above its offset.


class Access(NamedTuple):
    """Elements of a buffer, addressed as if it were packed."""

    buffer: int
    shape: Shape
    element_bytes: int
    origin_bytes: int
    stride_y_bytes: int
    stride_x_bytes: int


class Intent(NamedTuple):
    """What one operation, link of a chain or indexed transfer is meant to touch."""

    reads: tuple[Access, ...]
    writes: Access | None
    # Its weight streams, then its scale streams: their bytes, or the buffer that the job fills.
    parameters: tuple[bytes | Access, ...] = ()
    table_address: int | None = None  # In the constants.


class Given(NamedTuple):
    """A buffer that is there when the job starts, or the part of it from some byte on."""

    buffer: int
    origin_bytes: int
    place: range  # In the arena.


class Meaning(NamedTuple):
    inputs: tuple[Given, ...]
    intents: tuple[Intent, ...]  # In the order of the stream.
    results: tuple[tuple[str, range], ...]  # The outputs and states, by name.
    continues: bool = False  # What the last job left in the arena keeps its meaning.


class MeaningCheck:
    """Is shown each step just before it is carried out."""

    def __init__(self, meaning: Meaning, memory: Memory) -> None:
        self._memory = memory
        self._intents: Iterator[Intent] = iter(meaning.intents)
        kept = memory.regions[1].store if meaning.continues else None
        for number, (store, _, _) in memory.regions.items():
            if number and store is not kept:
                store.tags = np.zeros(store.data.size, np.int64)
        self._results = meaning.results
        for buffer, origin_bytes, place in meaning.inputs:
            self._arena_tags(place)[:] = _tag(buffer, origin_bytes) + np.arange(len(place))

    def transfer(self, transfer: Transfer) -> None:
        source, target, indices = transfer
        if indices:
            written = self._next().writes
            assert written
            self._memory.view("tags", target)[...] = _tags(written).reshape(target.shape)
        elif source.region == 0:
            first = (_CONSTANTS << _OFFSET_BITS) + source.offset
            self._memory.view("tags", target)[...] = first + offsets_of(
                source.shape, source.strides
            )
        else:
            copy(transfer, "tags", self._memory)

    def operation(self, operation: Operation) -> None:
        intent = self._next()
        inputs = operation.inputs
        if len(inputs) != len(intent.reads):
            raise StreamError(f"it has {len(inputs)} inputs in memory, not {len(intent.reads)}")
        # A back end may exchange two operands.
        mismatch = self._mismatch(inputs, intent.reads)
        if mismatch and (len(inputs) == 1 or self._mismatch(inputs, intent.reads[::-1])):
            raise StreamError(mismatch)
        self._check_parameters(operation, intent)
        ofm = operation.ofm.stored
        if (ofm and _size(ofm)) != (intent.writes and _size(intent.writes)):
            raise StreamError("its OFM has another size than it was meant to have")
        if ofm and intent.writes:
            self._memory.scatter("tags", ofm, _tags(intent.writes), _NOTHING)

    def finish(self) -> None:
        if next(self._intents, None):
            raise StreamError("the stream has fewer operations than it was meant to have")
        for name, place in self._results:
            breaks = np.flatnonzero(np.diff(self._arena_tags(place)) != 1)
            if breaks.size:
                found = self._arena_tags(place)[breaks[0] :][:2]
                raise StreamError(
                    f"'{name}' is not whole when the job ends: at its byte {breaks[0]}, "
                    f"{_describe(found[0])} is followed by {_describe(found[1])}"
                )

    def _arena_tags(self, place: range) -> Array:
        store, start, _ = self._memory.regions[1]
        return store.tags[start + place.start : start + place.stop]

    def _next(self) -> Intent:
        intent = next(self._intents, None)
        if intent is None:
            raise StreamError("the stream has more operations than it was meant to have")
        return intent

    def _mismatch(self, inputs: list[FeatureMap], reads: tuple[Access, ...]) -> str | None:
        for source, access in zip(inputs, reads, strict=True):
            if _size(source) != _size(access):
                return f"{source.name} is {tuple(source.shape)}, not {tuple(access.shape)}"
            if source.tiles[0].span.region == 0:
                continue
            found, meant = self._memory.gather("tags", source), _tags(access)
            if found[0, 0, 0] >> _OFFSET_BITS == _CONSTANTS:
                # A copy of a constant buffer, whose place among the constants is not known here.
                meant += found[0, 0, 0] - meant[0, 0, 0]
            if not np.array_equal(found, meant):
                y, x, byte = np.argwhere(found != meant)[0]
                channel = byte // source.element_bytes
                return (
                    f"{source.name} does not read what it was meant to: at row {y}, column {x}, "
                    f"channel {channel} (byte {source.addresses()[y, x, channel]} of region "
                    f"{source.tiles[0].span.region}) it finds {_describe(found[y, x, byte])} in "
                    f"place of {_describe(meant[y, x, byte])}"
                )
        return None

    def _check_parameters(self, operation: Operation, intent: Intent) -> None:
        streams = [span for _, span in operation.parameters if span.region != TABLES_REGION]
        parts = intent.parameters
        if len(streams) != len(parts) or not all(map(self._holds, streams, parts)):
            raise StreamError("it does not read the weights and scales that it was meant to")
        lookup = operation.output.lookup
        if lookup and lookup.table and intent.table_address is not None:
            store, start, _ = self._memory.regions[0]
            meant = store.data[start + intent.table_address :][: lookup.table.shape[0]]
            if self._memory.read_bytes("the lookup", lookup.table) != meant.tobytes():
                raise StreamError("it does not read the table that it was meant to")

    def _holds(self, span: Span, part: bytes | Access) -> bool:
        if isinstance(part, Access):
            return np.array_equal(self._memory.view("tags", span).ravel(), _tags(part).ravel())
        return self._memory.view("data", span).tobytes() == part


def _size(access: Access | FeatureMap) -> tuple[int, int, int]:
    """Bytes count, not elements: a back end may move 32-bit data as pairs of 16 bits."""
    height, width, depth = access.shape
    return height, width, depth * access.element_bytes


def _tag(buffer: int, offset_bytes: int) -> int:
    return ((_FIRST_BUFFER + buffer) << _OFFSET_BITS) + offset_bytes


def _tags(access: Access) -> Array:
    offsets = offsets_of(_size(access), (access.stride_y_bytes, access.stride_x_bytes, 1))
    offsets += _tag(access.buffer, access.origin_bytes)
    return offsets


def _describe(tag: int) -> str:
    kind, offset = divmod(int(tag), 1 << _OFFSET_BITS)
    if kind == _NOTHING:
        return "nothing of this job's"
    owner = "the constants" if kind == _CONSTANTS else f"buffer {kind - _FIRST_BUFFER}"
    return f"byte {offset} of {owner}"
