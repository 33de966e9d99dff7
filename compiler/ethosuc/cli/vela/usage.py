"""What the NPU computes and moves, in the terms of Vela's reports. All of it is an estimate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.dtype import DType
from ethosuc.npu.commands import CONSTANTS_REGION, Command, Map, Operation
from ethosuc.npu.cycles.work import Ports, memory_of, read_chains
from ethosuc.npu.estimate import operation_loads
from ethosuc.npu.generation import hardware_for
from ethosuc.npu.payload import parse_payload
from ethosuc.npu.primitives import TRANSFER_OPS, Op, unordered
from ethosuc.npu.stream import unpack
from ethosuc.target.types import MemoryKind, Target

Flow = Literal["feature_map_read", "feature_map_write", "weight_read", "weight_write"]
Source = tuple[int, int] | None  # As `Layer.source`.


class Usage:
    """The sums over some commands."""

    def __init__(self) -> None:
        self.macs = 0
        self.compute_cycles = 0.0  # For which the MAC unit or the output unit is at work.
        self.bytes: Counter[tuple[MemoryKind, Flow]] = Counter()

    def add(self, other: "Usage") -> None:
        self.macs += other.macs
        self.compute_cycles += other.compute_cycles
        self.bytes.update(other.bytes)

    def total_bytes(self, kind: MemoryKind) -> int:
        return sum(size for (memory, _), size in self.bytes.items() if memory == kind)


class ModelUsage(NamedTuple):
    total: Usage
    layers: dict[Source, Usage]
    bytes_per_cycle: dict[MemoryKind, float]  # Of the memories that the target has.

    def access_cycles(self, usage: Usage, kind: MemoryKind) -> int:
        """Return how long a memory would take over its bytes, at its peak rate."""
        return math.ceil(usage.total_bytes(kind) / self.bytes_per_cycle.get(kind, math.inf))


def kind_of(target: Target, region: int) -> MemoryKind:
    """Vela counts Sram_Only's constants as on-chip flash, and scripts size their arenas by that."""
    if region == CONSTANTS_REGION and target.constants.bus == 0:
        return "OnChipFlash"
    return memory_of(target, region).kind


def usage_of(compiled: CompiledModel) -> ModelUsage:
    """A job that came compiled has only its compute cycles counted."""
    target, layers = compiled.target, defaultdict[Source, Usage](Usage)
    for number, graph in enumerate(compiled.graphs):
        for job in graph.steps:
            if isinstance(job, NpuJob):
                _count_job(target, number, job, layers)
    total = Usage()
    for usage in layers.values():
        total.add(usage)
    rates = {kind_of(target, n): memory_of(target, n).bytes_per_cycle for n in range(3)}
    return ModelUsage(total, dict(layers), rates)


def _count_job(target: Target, graph: int, job: NpuJob, layers: dict[Source, Usage]) -> None:
    cycles = _compute_cycles(job.payload, target)
    usage = layers[None]
    # Walking backwards, a transfer of weights counts towards the operation that follows it.
    for command in reversed(job.commands):
        if isinstance(command, Operation):
            source = command.primitive.source
            usage = layers[(graph, source) if source >= 0 else None]
            usage.macs += _macs(command)
            if command.primitive.op not in TRANSFER_OPS:
                usage.compute_cycles += cycles.pop()
        for region, flow, size_bytes in _moves(command):
            usage.bytes[kind_of(target, region), flow] += size_bytes
    layers[None].compute_cycles += sum(cycles)


def _compute_cycles(payload: bytes, target: Target) -> list[float]:
    """Return the cycle model's figure for each operation of a stream."""
    hardware = hardware_for(target)
    commands = parse_payload(payload).commands
    listing, _ = unpack(commands, hardware.operation_rows, hardware.transfer_rows)
    if not len(listing.operations):
        return []
    chains = read_chains(hardware, listing.operations)
    costs = operation_loads(hardware, Ports(hardware), chains).costs
    return list(np.maximum(costs.macs, costs.output).tolist())


def _macs(operation: Operation) -> int:
    primitive, results = operation.primitive, math.prod(operation.writes.shape)
    taps = primitive.kernel.height * primitive.kernel.width
    if primitive.op in (Op.CONV, Op.MATMUL):
        return results * taps * operation.reads[0].shape.depth
    return results * taps if primitive.op is Op.DEPTHWISE else 0


def _moves(command: Command) -> Iterator[tuple[int, Flow, int]]:
    """Yield the region, the flow and the bytes of each access."""
    if isinstance(command, Operation):
        yield from _operation_moves(command)
    else:
        yield command.source_region, "weight_read", command.size_bytes
        yield command.target_region, "weight_write", command.size_bytes


def _operation_moves(operation: Operation) -> Iterator[tuple[int, Flow, int]]:
    primitive = operation.primitive
    made, block = unordered(operation.writes.shape, primitive.reorder), operation.block.shape
    # A convolution reads its input for each block of channels, and its weights for each place.
    passes = math.ceil(made.depth / block.depth) if primitive.op is Op.CONV else 1
    places = math.ceil(made.height / block.height) * math.ceil(made.width / block.width)
    for position, (part, view) in enumerate(zip(operation.reads, primitive.reads, strict=True)):
        times = 1 if position else passes
        yield part.region, "feature_map_read", times * _size_bytes(part, view.dtype)
    written = operation.writes
    yield written.region, "feature_map_write", _size_bytes(written, primitive.writes.dtype)
    if weights := operation.weights:
        yield weights.region, "weight_read", places * len(weights.encoded.data)


def _size_bytes(part: Map, dtype: DType) -> int:
    return math.prod(part.shape) * dtype.size_bytes
