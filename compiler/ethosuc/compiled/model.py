"""A compiled model: what every output format is written from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ethosuc.compiled.workload import Workload
from ethosuc.graph.chains import parts_of
from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.graph.uses import constants_bytes
from ethosuc.npu.commands import ARENA_REGION, Command
from ethosuc.placement.types import Verdict
from ethosuc.target.types import Target

# Invalidating the cache for memory that ends inside a line would discard a neighbour's data.
CACHE_LINE_BYTES = 32
POINTER_BYTES = 8  # Enough for a host's too.

# About what the driver takes to start a job and to wake at its end, in the NPU's cycles.
JOB_CYCLES = 1500


class NpuJob(NamedTuple):
    """One `ethos-u` operator. It reaches its tensors through region 1, at their arena offsets."""

    payload: bytes
    constants: range  # The part of `CompiledModel.constants` that is its region 0.
    inputs: tuple[int, ...]  # With every state that it uses.
    outputs: tuple[int, ...]
    cycles: int
    # What the payload was made from, so that the simulator can check what each access means.
    # Both are empty for a job from another compiler.
    commands: tuple[Command, ...] = ()
    # For each of `inputs`: the number that views use for its buffer, and the byte where it starts.
    input_views: tuple[tuple[int, int], ...] = ()
    continues: bool = False  # It needs what the job before left in the arena: see `RowFeed`.


class CompiledGraph(NamedTuple):
    steps: tuple[NpuJob | Operator, ...]  # An operator here runs on the CPU.
    # Arena offsets of the graph's inputs and outputs and of all that steps name, bar constants.
    offsets: Mapping[int, int]
    # The region of each input or output that lies in a buffer of the caller's. Its offset is that
    # of a stand-in, which lies past the arena for an interpreter, or in it for the self-test.
    regions: Mapping[int, int] = MappingProxyType({})
    # The region and address of each tensor, if they have been moved for a raw file.
    moved: Mapping[int, tuple[int, int]] = MappingProxyType({})

    def place(self, index: int) -> tuple[int, int]:
        """Return the region and the address at which the NPU finds a tensor."""
        if index in self.moved:
            return self.moved[index]
        return (
            (self.regions[index], 0)
            if index in self.regions
            else (ARENA_REGION, self.offsets[index])
        )


class CopiedEdges(NamedTuple):
    """The positions of the inputs and outputs that the runtime copies under `--separate-io`."""

    inputs: Sequence[int]
    outputs: Sequence[int]


def copied_edges(graph: Graph, regions: Mapping[int, int]) -> CopiedEdges:
    """An edge is copied if it has no region, or if an earlier edge is the same tensor."""
    edges, count = (*graph.inputs, *graph.outputs), len(graph.inputs)
    copied = [
        position
        for position, index in enumerate(edges)
        if graph.tensors[index].elements and (index not in regions or index in edges[:position])
    ]
    return CopiedEdges(
        [each for each in copied if each < count],
        [each - count for each in copied if each >= count],
    )


class Layer(NamedTuple):
    """What a graph operator costs. One that is fused into another, or is free, has none."""

    operator: str
    name: str
    cycles: int
    bound: str  # What limits it most.
    weights_bytes: int
    operations: int  # As issued: one for each stripe and slice of each primitive.
    live_bytes: int  # The most that is alive, in the memory that was minimised, while it runs.
    source: tuple[int, int] | None = None  # The graph and the operator, unless it is only a copy.


class Allocation(NamedTuple):
    """A buffer in memory and time, for reports."""

    name: str
    region: int
    address: int
    size_bytes: int
    steps: range  # Indices into `CompiledModel.occupancy`.


class Occupancy(NamedTuple):
    """One step of the schedule: a CPU operator, an NPU operation or a cascade."""

    layers: tuple[str, ...]
    live_bytes: int
    cycles: int


class Tradeoff(NamedTuple):
    """A schedule that the search found, by its own estimate."""

    sram_bytes: int
    cycles: int
    chosen: bool


class CompiledModel(NamedTuple):
    model: Model  # Has the tensors that steps name. Its operators are history: read `graphs`.
    target: Target
    graphs: tuple[CompiledGraph, ...]
    constants: bytes
    arena_bytes: int  # Inputs, outputs, CPU tensors and state included.
    fast_bytes: int
    state: range  # Of the arena. Nothing else ever uses it.
    cpu_operators: tuple[Verdict, ...] = ()
    inexact_operators: tuple[Verdict, ...] = ()
    layers: tuple[Layer, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    occupancy: tuple[Occupancy, ...] = ()
    tradeoffs: tuple[Tradeoff, ...] = ()
    # Under `--separate-io`: where the arena remembers the buffers of the outputs that are copied.
    pointers_address: int | None = None
    workload: Workload = Workload()  # The pipeline adds it to the plan that is kept.
    adopted: Model | None = None  # The source, if that was already compiled: it passes through.
    format_schedule: Callable[[], str] = str  # Gives the text of `--dump schedule`.
    dump: str = ""  # The text of the stage that `Options.dump` names.

    def unchained(self) -> "CompiledModel":
        """Return the model as an interpreter runs it. Tensors inside chains have no offsets."""

        def steps_of(graph: CompiledGraph) -> Iterator[NpuJob | Operator]:
            for step in graph.steps:
                yield from (step,) if isinstance(step, NpuJob) else parts_of(step)

        return self._replace(graphs=tuple(g._replace(steps=(*steps_of(g),)) for g in self.graphs))

    @property
    def jobs(self) -> list[NpuJob]:
        return [step for graph in self.graphs for step in graph.steps if isinstance(step, NpuJob)]

    @property
    def separates_io(self) -> bool:
        return self.pointers_address is not None

    @property
    def command_stream_bytes(self) -> int:
        """All payloads, each starting on 16 bytes after the last."""
        sizes = [len(job.payload) for job in self.jobs]
        return sum(size + -size % 16 for size in sizes[:-1]) + sum(sizes[-1:])

    @property
    def npu_data_bytes(self) -> int:
        """The constants and commands that the NPU reads."""
        return len(self.constants) + self.command_stream_bytes

    @property
    def cpu_data_bytes(self) -> int:
        """The constants of CPU operators."""
        graphs = zip(self.model.graphs, self.graphs, strict=True)
        return constants_bytes(
            (source, step)
            for source, graph in graphs
            for step in graph.steps
            if isinstance(step, Operator)
        )

    @property
    def flash_bytes(self) -> int:
        return self.npu_data_bytes + self.cpu_data_bytes

    @property
    def sram_bytes(self) -> int:
        """Every byte that the memory mode puts in SRAM."""
        arena_bytes = self.arena_bytes if self.target.arena.bus == 0 else 0
        data_bytes = self.npu_data_bytes if self.target.constants.bus == 0 else 0
        return arena_bytes + data_bytes + self.fast_bytes

    @property
    def peak_step(self) -> int:
        """The step of `occupancy` at which most is alive; of equals, the first that does work."""
        steps = self.occupancy
        return max(range(len(steps)), key=lambda i: (steps[i].live_bytes, bool(steps[i].layers)))

    @property
    def cycles(self) -> int:
        """The estimate for running every NPU job once. CPU operators are not counted."""
        return sum(job.cycles for job in self.jobs)
