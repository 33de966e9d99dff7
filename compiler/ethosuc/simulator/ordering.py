"""Hazards: the NPU overlaps its steps and compares no addresses, so the stream must keep order."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.primitives import Op, Sampling
from ethosuc.npu.registers import TABLE_MEMORY_BYTES
from ethosuc.simulator.decode.common import POOLS
from ethosuc.simulator.layout import (
    TABLES_REGION,
    Box,
    FeatureMap,
    Span,
    repeats_bytes,
    run_of_bytes,
)
from ethosuc.simulator.memory import Memory
from ethosuc.simulator.steps import Branch, Operation, Step, Transfer, Wait

_OPERATIONS_IN_FLIGHT = 2
_ALL_TABLES = run_of_bytes(TABLES_REGION, 0, TABLE_MEMORY_BYTES)
_IN_PLACE_POOLS = (*POOLS, Op.REDUCE_SUM)


class _Unfinished(NamedTuple):
    """A transfer, an operation or a whole chain."""

    offset_bytes: int
    reads: list[Span]
    writes: list[Span]
    links: list[Operation]


class OrderingCheck:
    """Is shown each step as it is issued. It also sees that the step stays within its regions."""

    def __init__(
        self,
        memory: Memory,
        transfers_in_flight: int,
        assume: Callable[[str], None],
        on_hazard: Callable[[str], None],
    ) -> None:
        self._memory, self._assume, self._on_hazard = memory, assume, on_hazard
        self._transfers_in_flight = transfers_in_flight
        self._operations: list[_Unfinished] = []  # Oldest first, as are the transfers.
        self._transfers: list[_Unfinished] = []
        self._pushed_out: list[_Unfinished] = []  # Transfers that no wait has covered.

    def issue(self, step: Step, offset_bytes: int) -> None:
        if isinstance(step, Operation):
            self._issue_operation(step, offset_bytes)
        elif isinstance(step, Transfer):
            self._issue_transfer(step, offset_bytes)
        elif isinstance(step, Wait):
            queue = self._operations if step.queue == "operations" else self._transfers
            _finish_all_but(queue, step.unfinished)
            if step.queue == "transfers":
                _finish_all_but(self._pushed_out, max(step.unfinished - len(queue), 0))
        elif isinstance(step, Branch) and (self._operations or self._transfers):
            self._on_hazard("KERNEL_WAIT 0 and DMA_WAIT 0 must come before a branch")

    def _issue_transfer(self, transfer: Transfer, offset_bytes: int) -> None:
        memory = self._memory
        source, target, indices = transfer
        reads = [source, indices.span] if indices else [source]
        for span in reads:
            memory.check_access("the transfer's source", span)
        memory.check_access("the transfer's target", target, writes=True)
        if memory.overlap(reads, [target]) or repeats_bytes(target.shape, target.strides):
            self._on_hazard("the transfer's target overlaps its source, or itself")
        this = _Unfinished(offset_bytes, reads, [target], [])
        if len(self._transfers) == self._transfers_in_flight:
            self._pushed_out.append(self._transfers.pop(0))
        self._check_against_transfers(this)
        self._check_against(self._operations, this, "operation", "KERNEL_WAIT")
        self._transfers.append(this)

    def _issue_operation(self, operation: Operation, offset_bytes: int) -> None:
        memory = self._memory
        parameters = operation.parameters
        inputs = [(each.name, span) for each in operation.inputs for span in each.spans]
        for name, span in inputs + parameters:
            memory.check_access(name, span)
        writes = operation.ofm.stored.spans if operation.ofm.stored else []
        for span in writes:
            memory.check_access("OFM", span, writes=True)
        if operation.destroys_tables:
            writes.append(_ALL_TABLES)
        reads = [span for _, span in inputs + parameters]
        this = _Unfinished(offset_bytes, reads, writes, [operation])
        self._check_against_transfers(this)
        if operation.link:
            chain = self._operations.pop()
            this = _Unfinished(
                chain.offset_bytes, chain.reads + reads, writes, [*chain.links, operation]
            )
        _finish_all_but(self._operations, _OPERATIONS_IN_FLIGHT - 1)
        if self._operations:
            self._check_after(self._operations[0], this.links[0], operation)
        if operation.ofm.stored:
            self._check_own_output(this, operation.ofm.stored)
        self._operations.append(this)

    def _check_against_transfers(self, this: _Unfinished) -> None:
        self._check_against(self._transfers, this, "transfer", "DMA_WAIT")
        if any(self._conflict(earlier, this) for earlier in self._pushed_out):
            self._assume("that a full queue has finished a transfer, with no DMA_WAIT")
            self._pushed_out.clear()

    def _conflict(self, earlier: _Unfinished, this: _Unfinished) -> Span | None:
        span = self._memory.overlap(earlier.writes, this.reads + this.writes)
        return span or self._memory.overlap(earlier.reads, this.writes)

    def _check_against(
        self, queue: list[_Unfinished], this: _Unfinished, kind: str, wait: str
    ) -> None:
        for issued_since, earlier in enumerate(reversed(queue)):
            if span := self._conflict(earlier, this):
                self._on_hazard(
                    f"it needs {wait} {issued_since} before it: the {kind} at byte "
                    f"{earlier.offset_bytes:#x} may be unfinished, and both use some of {span}"
                )

    def _check_after(self, earlier: _Unfinished, first: Operation, operation: Operation) -> None:
        """Check one link of a chain that starts with `first`, against the operation before."""
        producer = earlier.links[-1]
        dependency = first.blocks.dependency
        lookup = producer.output.lookup
        if dependency and operation.destroys_tables and lookup and lookup.table:
            self._on_hazard(
                "it needs BLOCKDEP 0: its buffers cover the table that the operation before reads"
            )
        if producer.ofm.stored is None:
            return
        produced = producer.ofm.stored.spans
        if self._memory.overlap(produced, [span for _, span in operation.parameters]):
            self._on_hazard(
                "it needs KERNEL_WAIT 0 before it: the operation before writes its parameters"
            )
        if not dependency:
            return
        for source in operation.inputs:
            if not self._memory.overlap(produced, source.spans):
                continue
            limit = self._block_distance(producer, first, operation, source, dependency)
            if limit < dependency:
                self._on_hazard(
                    f"BLOCKDEP is {dependency} and may be at most {limit}: its {source.name} reads "
                    f"what the operation at byte {earlier.offset_bytes:#x} may not have written yet"
                )
            blocks = len(list(itertools.islice(_blocks(producer), dependency)))
            jobs = len(list(itertools.islice(_reads(first, operation, source), dependency)))
            if first.blocks.is_clamped and min(blocks, jobs) < dependency:
                self._assume("a BLOCKDEP above the number of blocks, or of jobs")

    def _block_distance(
        self, producer: Operation, first: Operation, link: Operation, source: FeatureMap, most: int
    ) -> int:
        """Return the least i + j for which job i reads the j-th block from the end, or `most`."""
        assert producer.ofm.stored
        last_blocks = [
            producer.ofm.stored.spans_of(_as_stored(producer, block))
            for block in itertools.islice(_blocks(producer, backwards=True), most)
        ]
        for job, box in _reads(first, link, source):
            if job >= most:
                break
            spans = source.spans_of(box)
            for from_end, block in enumerate(last_blocks[: most - job]):
                if self._memory.overlap(block, spans):
                    most = job + from_end
                    break
        return most

    def _check_own_output(self, this: _Unfinished, ofm: FeatureMap) -> None:
        overlap = self._memory.overlap
        spans = ofm.spans
        if any(overlap(spans[:index], [span]) for index, span in enumerate(spans)):
            self._on_hazard("elements of the OFM share an address")
        if not overlap(spans, this.reads):
            return
        for link in this.links:
            if overlap(spans, [span for _, span in link.parameters]):
                self._on_hazard("the OFM overlaps the operation's own weights or scales")
            for source in link.inputs:
                if not overlap(spans, source.spans):
                    continue
                if not self._in_place(link, source, this.links[-1]):
                    self._on_hazard(
                        f"the OFM overlaps {source.name}, and not exactly in place in an "
                        "ELEMENTWISE or a 1x1 pool"
                    )
                if link.link:
                    self._assume("a chain's output in place over a later link's operand")

    def _in_place(self, link: Operation, source: FeatureMap, last: Operation) -> bool:
        ofm = last.ofm.stored
        assert ofm
        kernel, padding, upscale = link.window
        pointwise = kernel.is_pointwise and not any(padding) and upscale == "none"
        if not (link.op.is_elementwise or (link.op in _IN_PLACE_POOLS and pointwise)):
            return False
        if source.shape != last.shape or source.element_bytes != ofm.element_bytes:
            return False
        if source.tiles == ofm.tiles and last.axes == (0, 1, 2) and last.flip is None:
            return True
        read, written = (
            each.addresses() + self._memory.regions[each.tiles[0].span.region].start
            for each in (source, ofm)
        )
        read = read.transpose(last.axes) if last.flip is None else np.flip(read, last.flip)
        return bool(np.array_equal(read, written))


def _finish_all_but(queue: list[_Unfinished], count: int) -> None:
    del queue[: max(len(queue) - count, 0)]


def _blocks(operation: Operation, *, backwards: bool = False) -> Iterator[Box]:
    """Yield the result's blocks in the order that the NPU makes them."""
    shape, block = operation.shape, operation.blocks.shape
    order = -1 if backwards else 1
    tops, lefts, fronts = (range(0, shape[axis], block[axis])[::order] for axis in range(3))
    for top in tops:
        rows = range(top, min(top + block.height, shape.height))
        for left in lefts:
            columns = range(left, min(left + block.width, shape.width))
            for front in fronts:
                yield Box(rows, columns, range(front, min(front + block.depth, shape.depth)))


def _as_stored(operation: Operation, block: Box) -> Box:
    parts: Sequence[range] = [
        range(size - part.stop, size - part.start) if axis == operation.flip else part
        for axis, (part, size) in enumerate(zip(block, operation.shape, strict=True))
    ]
    return Box(*(parts[axis] for axis in operation.axes))


def _reads(first: Operation, link: Operation, source: FeatureMap) -> Iterator[tuple[int, Box]]:
    """Yield the number of each job of a chain, with what one link reads of `source` in it."""
    slices = [range(0)]
    if first.blocks.slice_depth and not link.link:  # A later link counts whole blocks.
        assert first.ifm and first.ifm.stored
        depth = first.blocks.slice_depth
        slices = [range(at, at + depth) for at in range(0, first.ifm.stored.shape.depth, depth)]
    is_ifm2 = link.ifm2 is not None and source is link.ifm2.stored
    for number, block in enumerate(_blocks(first)):
        job = number * len(slices)
        if link.op.is_elementwise or (is_ifm2 and link.op is not Op.MATMUL):
            parts = zip(block, source.shape, strict=True)
            yield job, Box(*(part if size > 1 else range(1) for part, size in parts))
            continue
        rows, columns = (range(1), block.channels) if is_ifm2 else _reach(link, block, source)
        for index, channels in enumerate(slices):
            yield job + index, Box(rows, columns, channels or block.channels)


def _reach(operation: Operation, block: Box, source: FeatureMap) -> tuple[range, range]:
    """Return the rows and columns of the IFM that a block depends on."""
    if operation.sampling:
        return (
            _sampled(block.rows, operation.sampling[0], source.shape.height),
            _sampled(block.columns, operation.sampling[1], source.shape.width),
        )
    kernel, padding, upscale = operation.window
    halve = upscale != "none"
    return (
        _covered(block.rows, kernel.stride_y, kernel.reach_y, padding.top, halve),
        _covered(block.columns, kernel.stride_x, kernel.reach_x, padding.left, halve),
    )


def _covered(outputs: range, stride: int, reach: int, before: int, halve: bool) -> range:
    start, stop = outputs.start * stride - before, outputs[-1] * stride + reach - before
    return range(start // 2, (stop + 1) // 2) if halve else range(start, stop)


def _sampled(outputs: range, sampling: Sampling, size: int) -> range:
    first, last = (
        (sampling.offset + at * sampling.step) // sampling.unit for at in (outputs[0], outputs[-1])
    )
    return range(min(first, size - 1), last + 2)
