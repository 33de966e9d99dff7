"""From operations at their addresses to their registers, and to the bytes that they touch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, distinct, take
from ethosuc.npu.commands import ALIGNMENT_BYTES, Operation
from ethosuc.npu.cycles.work import Chains, read_chains
from ethosuc.npu.emission.blockdep import block_dependencies, pipeline_lengths
from ethosuc.npu.emission.maps import (
    REGION_SHIFT,
    Maps,
    bytes_of,
    load_maps,
    set_map_registers,
    whole,
)
from ethosuc.npu.emission.tables import TABLES_REGION, TableUse
from ethosuc.npu.emission.waits import Footprints, Spans, join
from ethosuc.npu.geometry import Geometry, element_bytes
from ethosuc.npu.hardware import Hardware, Reading
from ethosuc.npu.matrix import UNUSED, Matrix
from ethosuc.npu.primitives import unordered
from ethosuc.npu.registers import OFM, TABLE_MEMORY_BYTES, Action
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.npu.setups import Draft, Setups, set_blocks, set_sizes


class Encoded(NamedTuple):
    chains: Chains
    footprints: Footprints
    after_own_weights: Array  # Operations write its weights, so it waits until all have finished.


class _Inputs(NamedTuple):
    """All the operations' reads, laid end to end."""

    maps: Maps
    readers: Array
    windowed: Array  # It is the IFM of a first link.


def encode_operations(
    hardware: Hardware,
    setups: Setups,
    operations: Sequence[Operation],
    tables: Mapping[int, Sequence[TableUse]],
    follows: Array,
) -> Encoded:
    """`follows` marks the operations that are not the first of a job."""
    draft = setups.draft([setups.number(operation.primitive) for operation in operations])
    matrix = draft.matrix
    inputs = _set_inputs(hardware, draft, operations)
    sizes_bytes = element_bytes(matrix[OFM.precision][draft.lasts], 1)
    outputs = load_maps([operation.writes for operation in operations], sizes_bytes)
    assert outputs.region.all(), "an operation writes to the constants"
    set_map_registers(matrix, OFM, draft.lasts, outputs)
    _set_shapes(draft, operations, inputs, outputs)
    set_blocks(hardware, draft, *distinct(operation.block for operation in operations))
    weights = _set_weights(hardware, draft, operations)
    table_reads, table_writes = _set_tables(hardware, draft, tables)

    chains = read_chains(hardware, matrix)
    _check_extents(chains.heads, chains.reading.geometry, inputs)
    reads, writes = _spans(inputs.maps), _spans(outputs)
    near = follows[inputs.readers] & reads.overlap(writes.of(inputs.readers - 1))
    dependencies = _dependencies(
        hardware, chains.reading, take(inputs, np.flatnonzero(near)), outputs
    )
    matrix[Register.BLOCKDEP] = dependencies[draft.owners]
    hardware.finish(matrix, chains.reading)

    reads = _by_operation(reads, inputs.readers, len(operations))
    footprints = Footprints(join(reads, weights, table_reads), join(writes, table_writes))
    previous = np.arange(len(operations)) - 1
    coded = np.array([operation.primitive.coded_weights is not None for operation in operations])
    return Encoded(chains, footprints, follows & (coded | weights.overlap(writes.of(previous))))


def _dependencies(hardware: Hardware, reading: Reading, near: _Inputs, outputs: Maps) -> Array:
    """Return each operation's BLOCKDEP. `near` has the reads that may meet the output before."""
    if hardware.cautious:
        return np.zeros_like(outputs.region)
    dependencies = block_dependencies(reading, *near, outputs, hardware.max_blockdep)
    if hardware.clamps_blockdep:
        lengths = pipeline_lengths(reading, near.readers, near.windowed)
        np.minimum.at(dependencies, near.readers, lengths)
    return dependencies


def _set_inputs(hardware: Hardware, draft: Draft, operations: Sequence[Operation]) -> _Inputs:
    maps = [read for operation in operations for read in operation.reads]
    assert len(maps) == draft.read_count, "wrong number of reads"
    sizes_bytes, links = np.zeros((2, len(maps)), np.int64)
    for registers, using, reads in draft.inputs:
        sizes_bytes[reads] = element_bytes(draft.matrix[registers.precision][using], 2)
        links[reads] = using
    loaded = load_maps(maps, sizes_bytes)
    for registers, using, reads in draft.inputs:
        set_map_registers(draft.matrix, registers, using, take(loaded, reads))
    readers = draft.owners[links]
    windowed = links == draft.firsts[readers]
    windowed[draft.inputs[1].reads] = False
    return _Inputs(loaded, readers, windowed)


def _set_shapes(
    draft: Draft, operations: Sequence[Operation], inputs: _Inputs, outputs: Maps
) -> None:
    sizes = np.stack([outputs.height, outputs.width, outputs.depth])
    for index, operation in enumerate(operations):
        primitive = operation.primitive
        assert not primitive.sampling or operation.writes.shape.plane == primitive.ofm.shape.plane
        if primitive.reorder != "HWC":
            sizes[:, index] = unordered(operation.writes.shape, primitive.reorder)
    input_depths = sizes[2].copy()
    input_depths[inputs.readers[inputs.windowed]] = inputs.maps.depth[inputs.windowed]
    set_sizes(draft, sizes, input_depths)

    padded = np.flatnonzero(draft.matrix[Register.IFM_PAD_TOP][draft.firsts] != UNUSED)
    paddings = columns((operations[index].padding for index in padded.tolist()), 4)
    assert paddings.min(initial=0) >= 0, "negative padding"
    r = Register
    codes = (r.IFM_PAD_TOP, r.IFM_PAD_LEFT, r.IFM_PAD_BOTTOM, r.IFM_PAD_RIGHT)
    for code, padding in zip(codes, paddings, strict=True):
        draft.matrix[code][draft.firsts[padded]] = padding


def _check_extents(heads: Matrix, geometry: Geometry, inputs: _Inputs) -> None:
    """The IFM has no size registers: the hardware reads what the kernel and padding imply."""
    chosen = inputs.windowed & (geometry.opcode[inputs.readers] <= Action.POOL)
    readers = inputs.readers[chosen]
    for axis, kernel, pad_after, size in (
        (geometry.rows, Register.KERNEL_HEIGHT_M1, Register.IFM_PAD_BOTTOM, inputs.maps.height),
        (geometry.columns, Register.KERNEL_WIDTH_M1, Register.IFM_PAD_RIGHT, inputs.maps.width),
    ):
        reach = (axis.size - 1) * axis.stride + heads[kernel] + 1
        extent = ceil_div(reach - axis.pad_before - heads[pad_after], axis.upscale)
        assert (extent[readers] <= size[chosen]).all(), "an operation would read beyond its input"


def _set_weights(hardware: Hardware, draft: Draft, operations: Sequence[Operation]) -> Spans:
    used = {
        index: operation.weights for index, operation in enumerate(operations) if operation.weights
    }
    # The stripes of a primitive share theirs.
    _, which = distinct(map(id, used.values()))
    weights, records = [], []
    for encoded, region, address, streams in {id(each): each for each in used.values()}.values():
        _, weight_parts, scale_parts, _ = encoded
        records.append(_parts_row(region, address + scale_parts[0].start, scale_parts))
        parts = weight_parts or (range(0),) * len(hardware.weight_registers)
        where = streams or (region if weight_parts else UNUSED, address + parts[0].start)
        weights.append(_parts_row(*where, parts))
    users = np.array(list(used), np.intp)
    return join(
        _set_parts(draft, Register.WEIGHT_REGION, hardware.weight_registers, weights, which, users),
        _set_parts(draft, Register.SCALE_REGION, hardware.record_registers, records, which, users),
    )


def _parts_row(region: int, address: int, parts: Sequence[range]) -> list[int]:
    """Return the region, the address of the first part, then each part's address and length."""
    row = [region, address]
    for part in parts:
        row += address + part.start - parts[0].start if part else 0, len(part)
    return row


def _set_parts(
    draft: Draft,
    region_code: int,
    codes: Sequence[tuple[int, int]],
    rows: Sequence[Sequence[int]],
    which: Array,
    users: Array,
) -> Spans:
    """`which` says which of the `_parts_row`s each of the operations in `users` has."""
    table = columns(rows, 2 + 2 * len(codes))[:, which]
    users, table = users[table[0] != UNUSED], table[:, table[0] != UNUSED]
    regions, addresses, bases, lengths = table[0], table[1], table[2::2], table[3::2]
    assert not ((bases | lengths) % ALIGNMENT_BYTES).any(), "weights are not aligned"
    matrix, links = draft.matrix, draft.firsts[users]
    assert np.array_equal(np.flatnonzero(matrix[region_code] != UNUSED), links), "wrong weights"
    matrix[region_code][links] = regions
    for (base_code, length_code), base, length in zip(codes, bases, lengths, strict=True):
        matrix[base_code][links], matrix[length_code][links] = base, length
    start, stop = np.zeros((2, 1, len(draft.firsts)), np.int64)
    start[0, users] = regions << REGION_SHIFT | addresses
    stop[0, users] = regions << REGION_SHIFT | (bases + lengths).max(axis=0)
    return Spans(start, stop)


def _set_tables(
    hardware: Hardware, draft: Draft, tables: Mapping[int, Sequence[TableUse]]
) -> tuple[Spans, Spans]:
    """Return the table memory that each operation reads, and that which it overwrites."""
    rows = (
        (operation, rank, link, offset, size_bytes, hardware.table_bits(offset, size_bytes))
        for operation, uses in tables.items()
        for rank, (link, offset, size_bytes) in enumerate(uses)
    )
    users, ranks, links, offsets, sizes_bytes, bits = columns(rows, 6)
    draft.matrix[Register.ACTIVATION][draft.firsts[users] + links] += bits
    origin = TABLES_REGION << REGION_SHIFT
    start, stop = np.zeros((2, ranks.max(initial=-1) + 1, len(draft.firsts)), np.int64)
    start[ranks, users] = origin + offsets
    stop[ranks, users] = origin + offsets + sizes_bytes
    covered = np.full((int(hardware.buffers_cover_tables), len(draft.firsts)), origin)
    covered_stop = covered + TABLE_MEMORY_BYTES
    covered_stop[:, users] = 0
    return Spans(start, stop), Spans(covered, covered_stop)


def _spans(maps: Maps) -> Spans:
    lattice = bytes_of(maps, whole(maps))
    return Spans(lattice.start, lattice.stop)


def _by_operation(reads: Spans, readers: Array, operations: int) -> Spans:
    ranks = np.arange(len(readers)) - readers.searchsorted(readers)
    table = np.zeros((2, 2, ranks.max(initial=0) + 1, operations), np.int64)
    table[:, :, ranks, readers] = reads
    return Spans(*table.reshape(2, -1, operations))
