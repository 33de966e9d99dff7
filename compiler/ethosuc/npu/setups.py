"""Starts the register matrix from the primitives, working each of them out only once."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns, distinct, ragged, starts
from ethosuc.npu.commands import Block
from ethosuc.npu.fields import LARGEST_SIDE
from ethosuc.npu.hardware import NOT_IN_MEMORY, Hardware, Link, Style
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.primitives import CHAINED, Primitive, Scalar, View
from ethosuc.npu.registers import IFM, IFM2, MapRegisters
from ethosuc.npu.registers import CommonRegister as Register

_NOT_SETTINGS = {
    "ofm",
    "ifm",
    "ifm2",
    "weights",
    "coded_weights",
    "channel_scales",
    "table",
    "chain",
    "source",
}
_settings = itemgetter(
    *(at for at, name in enumerate(Primitive._fields) if name not in _NOT_SETTINGS)
)


class Reads(NamedTuple):
    """The uses of one set of input registers."""

    registers: MapRegisters
    links: Array
    reads: Array  # Indices into all the operations' reads, laid end to end.


class Draft(NamedTuple):
    """A matrix that lacks sizes, addresses and blocks."""

    matrix: Matrix
    owners: Array  # The operation that each link belongs to.
    firsts: Array  # The first link of each operation.
    lasts: Array
    inputs: tuple[Reads, Reads]
    read_count: int


class Setups:
    """Numbers primitives. Those that differ only in their data get the same number."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._links: list[tuple[Link, ...]] = []
        self._by_value: dict[tuple[object, ...], int] = {}
        self._by_identity: dict[int, int] = {}
        self._by_timing: dict[tuple[object, ...], int] = {}
        self._first_alike: list[int] = []
        self._blanks = dict.fromkeys(hardware.arithmetic_registers)
        self._kept_alive: list[Primitive] = []  # So that no identity is used again.

    def number(self, primitive: Primitive) -> int:
        number = self._by_identity.get(id(primitive))
        if number is None:
            number = self._by_value.setdefault(_cache_key(primitive), len(self._links))
            if number == len(self._links):
                self._add(self._hardware.links(primitive))
            self._by_identity[id(primitive)] = number
            self._kept_alive.append(primitive)
        return number

    def first_alike(self, primitive: Primitive) -> int:
        """Return the first number whose registers differ only in what takes no time."""
        return self._first_alike[self.number(primitive)]

    def _add(self, links: tuple[Link, ...]) -> None:
        timing = [
            (action, ifm, ifm2, *registers, *{**registers, **self._blanks}.values())
            for action, registers, ifm, ifm2 in links
        ]
        self._first_alike.append(self._by_timing.setdefault(tuple(timing), len(self._links)))
        self._links.append(links)

    def draft(self, numbers: Sequence[int]) -> Draft:
        places, which = distinct(numbers)
        chains = [self._links[number] for number in places]
        actions, settings, *operands = zip(*(link for c in chains for link in c), strict=True)
        lengths = np.array([len(chain) for chain in chains])
        owners, ranks = ragged(lengths[which])
        sources = starts(lengths)[which][owners] + ranks
        matrix = Matrix.of(self._hardware.operation_rows, actions, settings).take(sources)

        firsts = starts(lengths[which])
        reads = np.array(operands)[:, sources]
        in_memory = reads != NOT_IN_MEMORY
        counts = np.maximum.reduceat(reads.max(axis=0), firsts) + 1
        reads += starts(counts)[owners]
        ifm, ifm2 = (
            Reads(registers, np.flatnonzero(in_memory[side]), reads[side][in_memory[side]])
            for side, registers in enumerate((IFM, IFM2))
        )
        return Draft(
            matrix, owners, firsts, firsts + lengths[which] - 1, (ifm, ifm2), int(counts.sum())
        )


def _cache_key(primitive: Primitive) -> tuple[object, ...]:
    """Return all of a primitive but where its operands lie and what its weights and table hold."""
    ifm2, table = primitive.ifm2, primitive.table
    return (
        _settings(primitive),
        _operand(primitive.ofm),
        _operand(primitive.ifm),
        ifm2 and _operand(ifm2),
        primitive.weights is None,
        primitive.channel_scales is None,
        table and (table.kind, table.index_type, len(table.entries)),
        primitive.chain and tuple(map(_cache_key, primitive.chain)),
    )


def _operand(operand: View | Scalar) -> tuple[object, ...]:
    if isinstance(operand, View):
        return operand.buffer == CHAINED, operand.dtype, operand.shape, operand.zero_point
    return operand


def set_sizes(draft: Draft, sizes: Array, input_depths: Array) -> None:
    """`sizes` has the height, width and depth of each result, before any reordering."""
    assert 0 < sizes.min() <= sizes.max() <= LARGEST_SIDE >= input_depths.max(), "bad map size"
    codes = (Register.OFM_HEIGHT_M1, Register.OFM_WIDTH_M1, Register.OFM_DEPTH_M1)
    for code, size in zip(codes, sizes, strict=True):
        draft.matrix[code] = size[draft.owners] - 1
    draft.matrix[Register.IFM_DEPTH_M1][draft.firsts] = input_depths - 1


def set_blocks(hardware: Hardware, draft: Draft, blocks: Sequence[Block], which: Array) -> None:
    """`which` says which of the blocks each operation has."""
    rows = (
        (*shape, part_kernel_first, *(microblock.plane if microblock else (0, 0)), fast, sparse)
        for shape, part_kernel_first, microblock, fast, sparse in blocks
    )
    height, width, depth, *style = columns(rows, 8).take(which[draft.owners], axis=1)
    draft.matrix[Register.OFM_BLK_HEIGHT_M1] = height - 1
    draft.matrix[Register.OFM_BLK_WIDTH_M1] = width - 1
    draft.matrix[Register.OFM_BLK_DEPTH_M1] = depth - 1
    hardware.set_style(draft.matrix, Style(*style))
