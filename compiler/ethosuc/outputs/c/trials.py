"""Chooses what the self-test gives each job, and which bytes it checks afterwards.

A job's outputs may saturate and hide a fault. So the test also checks the inner tensors that are
left in the arena when the job ends, and it uses the patterns that saturate the outputs least.
The jobs are the model's own; `passes/witnesses.py` has them keep their logits. The answers come
from our simulator, so compiling stays a pure function that needs no interpreter.
"""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.errors import EthosucError
from ethosuc.graph.model import Tensor
from ethosuc.npu.commands import ARENA_REGION
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job
from ethosuc.simulator.layout import Array
from ethosuc.simulator.memory import Region, Store
from ethosuc.simulator.rescale import Rescale
from ethosuc.simulator.steps import Operation

_RESULTS = ("result", "begun")
_TRIALS = 4  # Of each job, at most.
_MOST_INNER_PARTS = 12
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 2, 256
_SEARCH_CYCLES = 20_000_000  # Of the NPU, that a job's search for patterns may simulate.
_CYCLES_PER_COMMAND_BYTE = 50  # Small operations take far longer to simulate than to run.


class Pattern(NamedTuple):
    """The fields of `ethosuc_pattern`."""

    seed: int
    level: int
    mask: int
    hold_log2: int

    def at(self, offset: int, size_bytes: int) -> Array:
        """Return the bytes that `ethosuc_prepare_trial` puts in a part of the arena."""
        places = np.arange(offset, offset + size_bytes, dtype=np.uint32)
        mixed = ((places >> self.hold_log2 << 8) + self.seed) * np.uint32(2654435761)
        noise = (mixed ^ mixed >> 15) * np.uint32(2246822519) >> 24
        return np.asarray(self.level + (noise & self.mask)).astype(np.uint8)


class Part(NamedTuple):
    """Some adjacent bytes of the arena."""

    offset: int
    size_bytes: int
    role: Literal["noise", "zeros", "result", "begun"]

    @property
    def place(self) -> slice:
        return slice(self.offset, self.offset + self.size_bytes)


class JobTest(NamedTuple):
    parts: Sequence[Sequence[Part]]  # For each of a bench's jobs: results, then inputs.
    answers: Mapping[Pattern, int]  # The CRC of the results.


class Bench:
    """One job alone in the simulator, with any that continue it."""

    def __init__(self, compiled: CompiledModel, graph: int, jobs: Sequence[NpuJob]) -> None:
        tensors, plan = compiled.model.graphs[graph].tensors, compiled.graphs[graph]
        self.jobs = jobs
        self.inputs = [[_input_part(tensors[i], plan.offsets[i]) for i in j.inputs] for j in jobs]
        self.outputs = [(tensors[index], plan.offsets[index]) for index in jobs[-1].outputs]
        self.layer_offsets: list[int] = []  # Where the last run's layers wrote, in order.
        constants = compiled.constants[jobs[0].constants.start : jobs[0].constants.stop]
        self._constants = Store.holding(np.frombuffer(constants, np.uint8))
        self._sizes_bytes = compiled.arena_bytes, compiled.fast_bytes
        self._stand_ins = stand_in_places(compiled)
        # Compiling warns of another compiler's hazards. If one strikes, the test should fail.
        on_hazard = (lambda _: None) if compiled.adopted else None
        self._simulated = [Job(job.payload, on_hazard=on_hazard) for job in jobs]

    @property
    def is_certain(self) -> bool:
        """Whether the last run avoided all values on which the hardware's result is unconfirmed."""
        return not any(job.met_doubtful_values for job in self._simulated)

    def run(self, pattern: Pattern) -> Store:
        """Return the arena after the jobs. Raise `StreamError` for a pattern that is unsuited."""
        arena, fast = map(Store.poisoned, self._sizes_bytes)
        regions = [Region.whole(store) for store in (self._constants, arena, fast)]
        regions += [Region(arena, place.start, len(place)) for place in self._stand_ins]
        self.layer_offsets.clear()
        for job, inputs in zip(self._simulated, self.inputs, strict=True):
            for part in inputs:
                is_noise = part.role == "noise"
                arena.data[part.place] = pattern.at(part.offset, part.size_bytes) if is_noise else 0
                arena.written[part.place] = True
            job.run(regions, observer=self._note_layer)
        return arena

    def _note_layer(self, operation: Operation, _: Rescale, __: Array) -> None:
        spans = operation.ofm.stored.spans if operation.ofm.stored else []
        self.layer_offsets += [span.offset for span in spans if span.region == ARENA_REGION]


def benches(compiled: CompiledModel) -> Iterator[Bench]:
    """Yield benches that between them have each of the model's jobs, in their order."""
    for graph, plan in enumerate(compiled.graphs):
        jobs = [step for step in plan.steps if isinstance(step, NpuJob)]
        firsts = [number for number, job in enumerate(jobs) if not job.continues]
        for first, stop in itertools.pairwise([*firsts, len(jobs)]):
            yield Bench(compiled, graph, jobs[first:stop])


def stand_in_places(compiled: CompiledModel) -> list[range]:
    """Return the bytes of the arena that the test uses for each buffer of the caller's."""
    places: dict[int, range] = {}
    for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True):
        for index, region in plan.regions.items():
            size_bytes = max(graph.tensors[index].size_bytes, len(places.get(region, ())))
            places[region] = range(plan.offsets[index], plan.offsets[index] + size_bytes)
    return [places[region] for region in sorted(places)]


def job_tests(compiled: CompiledModel) -> list[JobTest]:
    return [_job_test(bench, number) for number, bench in enumerate(benches(compiled))]


def checksum(arena: Store, parts: Iterable[Part]) -> int:
    return zlib.crc32(
        b"".join(arena.data[each.place].tobytes() for each in parts if each.role in _RESULTS)
    )


def _input_part(tensor: Tensor, offset: int) -> Part:
    # Noise would be no valid index or bool, and would overflow 32-bit sums.
    takes_noise = tensor.dtype.is_integer and tensor.dtype.size_bytes <= 2
    return Part(offset, tensor.size_bytes, "noise" if takes_noise else "zeros")


def _job_test(bench: Bench, number: int) -> JobTest:
    try:
        arenas = _best_runs(bench)
    except StreamError as error:
        raise EthosucError(
            f"--self-test cannot work out what NPU job {number} should give: {error}\n"
            "Compile without --self-test or, if the model came compiled, give its source instead."
        ) from None
    # The unused lanes of a brick count as unwritten, since the NPU may leave anything there.
    is_known = np.logical_and.reduce([arena.written for arena in arenas.values()])
    outputs = [offset for _, offset in bench.outputs]
    results = _results(is_known, outputs, bench.layer_offsets)
    answers = {pattern: checksum(arena, results) for pattern, arena in arenas.items()}
    first, *others = bench.inputs
    if not others:
        return JobTest([[*results, *first]], answers)
    cleared, begun = ([each._replace(role=role) for each in results] for role in ("zeros", "begun"))
    return JobTest([[*cleared, *first], *others[:-1], [*begun, *others[-1]]], answers)


class _Run(NamedTuple):
    pattern: Pattern
    arena: Store
    is_certain: bool
    unsaturated: int


def _best_runs(bench: Bench) -> dict[Pattern, Store]:
    """Return the arena after each of the patterns that leave the outputs least saturated."""
    cost = sum(job.cycles + _CYCLES_PER_COMMAND_BYTE * len(job.payload) for job in bench.jobs)
    count = min(max(_SEARCH_CYCLES // cost, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
    best: list[_Run] = []
    for pattern in itertools.islice(_patterns(), count):
        try:
            arena = bench.run(pattern)
        except StreamError:
            continue  # Such as for an index that is out of range.
        best.append(_Run(pattern, arena, bench.is_certain, _unsaturated(arena, bench.outputs)))
        best = [run for run in best if run.is_certain] or best
        best = sorted(best, key=lambda run: -run.unsaturated)[:_TRIALS]
        if len(best) == _TRIALS and all(run.is_certain and run.unsaturated for run in best):
            break
    zeros = Pattern(0, 0, 0, 0)
    return {run.pattern: run.arena for run in best} or {zeros: bench.run(zeros)}


def _patterns() -> Iterator[Pattern]:
    """Yield loud and faint noise, fine and coarse: around zero, at int8's low end, and between."""
    for seed in range(_MOST_CANDIDATES):
        mask = (0xFF, 0x3F, 0x80, 0x0F, 0x7F)[seed % 5]
        level = (0x80, -(mask // 2), 37 * seed)[seed % 3]
        yield Pattern(seed, level % 256, mask, (0, 0, 2, 0, 4, 0, 7)[seed % 7])


def _unsaturated(arena: Store, outputs: Sequence[tuple[Tensor, int]]) -> int:
    """Count the output values that a small change inside the network could move either way."""
    count = 0
    for tensor, offset in outputs:
        values = arena.data[offset : offset + tensor.size_bytes].view(tensor.dtype.value)
        if tensor.dtype.is_integer:
            values = values[
                (values > tensor.dtype.minimum + 1) & (values < tensor.dtype.maximum - 1)
            ]
        count += values.size
    return count


def _results(is_known: Array, outputs: Sequence[int], layers: Sequence[int]) -> list[Part]:
    """Return the stretches of known bytes that hold the outputs, or the last layers' results."""
    starts, stops = np.flatnonzero(np.diff(is_known, prepend=False, append=False)).reshape(-1, 2).T

    def stretches(offsets: Iterable[int]) -> list[int]:
        known = [offset for offset in offsets if is_known[offset : offset + 1].any()]
        return list(dict.fromkeys((np.searchsorted(starts, known, side="right") - 1).tolist()))

    # Any others serve if there is room: they hold state, or what came between the layers.
    inner = dict.fromkeys((*stretches(reversed(layers)), *range(len(starts))))
    chosen = {*stretches(outputs), *itertools.islice(inner, _MOST_INNER_PARTS)}
    return [Part(int(starts[n]), int(stops[n] - starts[n]), "result") for n in sorted(chosen)]
