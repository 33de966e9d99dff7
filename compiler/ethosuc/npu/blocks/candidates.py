"""Turns requests for blocks into a register matrix, with an operation for each style to try."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns, distinct, ragged, round_up, starts, take
from ethosuc.npu.commands import Block
from ethosuc.npu.cycles.work import Chains, read_chains
from ethosuc.npu.generation import BlockRequests
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.matrix import UNUSED
from ethosuc.npu.primitives import Primitive, View
from ethosuc.npu.registers import BRICKS, OFM, RECORD_BYTES
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.npu.setups import Draft, Setups, set_blocks, set_sizes


class BlockCandidates(NamedTuple):
    """An operation for each request and style of block, before its block has a shape."""

    chains: Chains  # Has only the registers that the cost model reads, and no real blocks.
    styles: list[Block]
    style: Array  # Which of those each candidate has.
    firsts: Array  # The first candidate of each request.


class _Kind(NamedTuple):
    """All that the choice of a block takes from a primitive."""

    setup: int
    input_depth: int
    write_stride_bytes: int
    read_strides_bytes: tuple[int, ...]
    styles: tuple[tuple[Block, int], ...]


class CandidateMaker:
    def __init__(self, hardware: Hardware, setups: Setups) -> None:
        self._hardware = hardware
        self._setups = setups
        self._kinds: dict[tuple[Any, ...], int] = {}
        self._by_identity: dict[int, int] = {}  # `setups` keeps the primitives alive.

    def candidates(self, requests: BlockRequests) -> BlockCandidates:
        numbers, kind_of = distinct(map(self._kind, requests.primitives))
        every_kind = list(self._kinds)
        kinds = [_Kind(*every_kind[number]) for number in numbers]
        counts = np.array([len(kind.styles) for kind in kinds])
        request, ranks = ragged(counts[kind_of])
        kind = kind_of[request]
        offered, offer_of = distinct(style for each in kinds for style in each.styles)
        styles, weight_bits = zip(*offered, strict=True)
        style = offer_of[starts(counts)[kind] + ranks]

        facts = ((each.setup, each.input_depth, each.write_stride_bytes) for each in kinds)
        setups, input_depths, write_strides = columns(facts, 3)[:, kind]
        sizes, regions, bricks, weights_bytes = take(requests.tiles, request)
        draft = self._setups.draft(setups.tolist())
        set_sizes(draft, sizes, input_depths)
        set_blocks(self._hardware, draft, styles, style)
        draft.matrix[OFM.region][draft.lasts] = regions[-1]
        draft.matrix[OFM.precision][draft.lasts] |= bricks[-1] * BRICKS
        draft.matrix[OFM.stride_x][draft.lasts] = write_strides
        _set_reads(draft, [each.read_strides_bytes for each in kinds], kind, regions, bricks)
        _set_lengths(draft, round_up(sizes[2], self._hardware.records_granule), weights_bytes)
        chains = self._read(draft, np.array(weight_bits)[style])
        return BlockCandidates(chains, list(styles), style, starts(counts[kind_of]))

    def _kind(self, primitive: Primitive) -> int:
        number = self._by_identity.get(id(primitive))
        if number is None:
            ifm = primitive.ifm
            kind = (
                self._setups.first_alike(primitive),
                ifm.shape.depth if isinstance(ifm, View) else 1,
                primitive.writes.stride_x_bytes,
                tuple([view.stride_x_bytes for view in primitive.reads]),
                self._hardware.styles(primitive),
            )
            number = self._kinds.setdefault(kind, len(self._kinds))
            self._by_identity[id(primitive)] = number
        return number

    def _read(self, draft: Draft, weight_bits: Array) -> Chains:
        """The size of uncompressed weights follows from their count, which the first pass gives."""
        chains = read_chains(self._hardware, draft.matrix)
        fixed = weight_bits > 0
        if not fixed.any():
            return chains
        sizes_bytes = chains.reading.weight_count * weight_bits // 8
        draft.matrix[Register.WEIGHT_LENGTH][draft.firsts[fixed]] = sizes_bytes[fixed]
        return read_chains(self._hardware, draft.matrix)


def _set_reads(
    draft: Draft, strides: Sequence[Sequence[int]], kind: Array, regions: Array, bricks: Array
) -> None:
    """`strides` has the pixel strides of each kind's reads."""
    counts = np.array([len(each) for each in strides])
    candidate, ranks = ragged(counts[kind])
    strides_bytes = columns(strides, 1)[0][starts(counts)[kind[candidate]] + ranks]
    regions, bricks = regions[ranks, candidate], bricks[ranks, candidate]
    for registers, links, which in draft.inputs:
        draft.matrix[registers.region][links] = regions[which]
        draft.matrix[registers.precision][links] |= bricks[which] * BRICKS
        draft.matrix[registers.stride_x][links] = strides_bytes[which]


def _set_lengths(draft: Draft, depths: Array, weights_bytes: Array) -> None:
    records_bytes = RECORD_BYTES * depths
    for length, values in (
        (Register.SCALE_LENGTH, records_bytes),
        (Register.WEIGHT_LENGTH, weights_bytes - records_bytes),
    ):
        users = draft.matrix[length][draft.firsts] != UNUSED
        draft.matrix[length][draft.firsts[users]] = np.maximum(values[users], 1)
