"""The scheduler's entry: search the trade-off, pick a point, and hold it to the limits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ethosuc.lowering.program import LoweredModel
from ethosuc.npu.commands import ALIGNMENT_BYTES, ARENA_REGION
from ethosuc.npu.generation import generation_for
from ethosuc.options import Options
from ethosuc.scheduling import policy
from ethosuc.scheduling.assemble import CACHE_LINE_BYTES, assemble
from ethosuc.scheduling.cascades import find_cascades
from ethosuc.scheduling.compiled import CompiledModel, Tradeoff
from ethosuc.scheduling.costs import Costs
from ethosuc.scheduling.frontier import Frontier
from ethosuc.scheduling.groups import Group, list_groups
from ethosuc.scheduling.homes import Homes, choose_homes
from ethosuc.scheduling.issue import ArenaStart
from ethosuc.scheduling.layout import round_up
from ethosuc.scheduling.limits import Limit, limits_for, meets, refusal
from ethosuc.scheduling.policy import Footprint
from ethosuc.scheduling.realise import Candidate, Problem, realise
from ethosuc.scheduling.timeline import build_timeline
from ethosuc.target.types import Target

# What 1% more flash must gain, in percent of the cycles.
_FLASH_WEIGHTS = {"Performance": 0.5, "Size": 2.0}
_FLASH_WEIGHTS_UNDER_LIMIT = (20.0, 2000.0)
# Estimates are good to about these factors; past them, a point is not worth making real.
_MEMORY_DOUBT = 1.05
_CYCLES_DOUBT = 1.08


class _Choice(NamedTuple):
    footprint: Footprint
    pool_bytes: int
    homes: Homes
    frontier: Frontier
    column: int
    cycles_per_stream_byte: float


def state_sizes(lowered: LoweredModel) -> dict[int, int]:
    """Return the arena bytes that each piece of state takes."""
    sizes: dict[int, int] = {}
    for program in lowered.programs:
        for buffer in program.buffers:
            if buffer.state is not None:
                size_bytes = round_up(buffer.size_bytes, ALIGNMENT_BYTES)
                sizes[buffer.state] = max(size_bytes, sizes.get(buffer.state, 0))
    return sizes


def schedule(
    lowered: LoweredModel, target: Target, options: Options, reserved: tuple[int, int] = (0, 0)
) -> CompiledModel:
    """Compile the programs. `reserved` is the arena bytes to leave before and after the state."""
    search = _Search(lowered, target, options, reserved)
    for flash_weight in _FLASH_WEIGHTS[options.optimise], *_FLASH_WEIGHTS_UNDER_LIMIT:
        if compiled := search.best_fit(flash_weight):
            return compiled
        if options.max_flash is None and target.constants.bus != 0:
            break  # Fewer commands would not help.
    raise refusal(search.attempts, search.limits)


class _Search:
    def __init__(
        self, lowered: LoweredModel, target: Target, options: Options, reserved: tuple[int, int]
    ) -> None:
        self._lowered, self._target, self._options = lowered, target, options
        self.limits = limits_for(target, options)
        self.attempts: list[CompiledModel] = []
        self._pool_limit_bytes = _pool_limit_bytes(self.limits, target)
        self._has_fast = target.fast is not None and bool(self._pool_limit_bytes)
        graphs = lowered.placed.model.graphs
        edges = [(graph.inputs, graph.outputs) for graph in graphs]
        timeline = build_timeline(lowered.programs, edges, self._has_fast or target.arena.bus == 0)
        generation = generation_for(target)
        costs = Costs(timeline, generation, target)
        self._problem = Problem(timeline, generation, costs, _arena_start(lowered, reserved))
        self._largest_bytes = max([0, *(v.size_bytes for v in timeline.values if v.is_planned)])
        self._homes = choose_homes(timeline, self._largest_bytes if self._has_fast else None)
        self._families = find_cascades(timeline, self._homes)
        self._groups = list_groups(timeline, self._homes, costs, self._families)

    def best_fit(self, flash_weight: float) -> CompiledModel | None:
        """Return the mode's own point if it meets the limits, else the fastest other that does."""
        choices = self._choices(self._homes, self._groups, flash_weight)
        footprints = [choice.footprint for choice in choices]
        first = choices[policy.preferred(footprints, self._options.optimise)]
        fits = list(filter(None, [self._may_fit(first) and self._attempt(first, choices)]))
        # Under a limit, close rivals are made real too, lest a smaller limit find a faster one.
        if fits and (self._has_fast or not self.limits):
            return fits[0]
        enough_cycles = first.footprint.cycles * _CYCLES_DOUBT if fits else float("inf")
        for choice in self._fallbacks(first, choices, flash_weight):
            if choice.footprint.cycles > enough_cycles:
                break
            if self._may_fit(choice) and (compiled := self._attempt(choice, choices)):
                fits.append(compiled)
                enough_cycles = min(enough_cycles, choice.footprint.cycles * _CYCLES_DOUBT)
        if not fits and not self._may_fit(choices[0]):
            # The refusal is to quote a size that was really reached.
            fits += filter(None, [self._attempt(choices[0], choices)])
        return min(fits, key=lambda compiled: compiled.cycles, default=None)

    def _fallbacks(
        self, first: _Choice, choices: Sequence[_Choice], flash_weight: float
    ) -> Iterator[_Choice]:
        """Yield smaller schedules, fastest first. Which ones does not depend on the limits."""
        if self._options.max_flash is not None:
            smaller = [choice for choice in choices if choice is not first]
        else:
            smaller = [choice for choice in choices if choice.pool_bytes < first.pool_bytes]
        if self._has_fast:
            smaller += self._spilling_choices(flash_weight)
        if self._options.max_flash is not None:
            yield choices[-1]
        for index in policy.rungs([choice.footprint for choice in smaller]):
            yield smaller[index]

    def _spilling_choices(self, flash_weight: float) -> Iterator[_Choice]:
        """Yield schedules that leave ever smaller buffers out of the fast memory."""
        timeline, _, costs, _ = self._problem
        seen = {self._homes.regions}
        for shift in 2, 4, 6, 64:
            homes = choose_homes(timeline, self._largest_bytes >> shift)
            if homes.regions not in seen:
                seen.add(homes.regions)
                groups = list_groups(timeline, homes, costs, self._families)
                yield from self._choices(homes, groups, flash_weight)

    def _choices(
        self, homes: Homes, groups: Sequence[Sequence[Group]], flash_weight: float
    ) -> list[_Choice]:
        weights_bytes = sum(self._problem.costs.weights_bytes)
        plain_cycles = sum(min(g.cycles for g in ending if not g.rows) for ending in groups)
        plain_bytes = weights_bytes + sum(ending[0].stream_bytes for ending in groups)
        price = flash_weight * plain_cycles / max(1, plain_bytes)
        frontier = Frontier(groups, price)
        fixed_bytes = self._problem.arena.planned_address if homes.pool == ARENA_REGION else 0
        choices = []
        for pool_bytes, cycles, stream_bytes, column in frontier.points:
            flash_bytes = weights_bytes + stream_bytes
            in_sram_bytes = flash_bytes if self._target.constants.bus == 0 else 0
            footprint = Footprint(fixed_bytes + pool_bytes + in_sram_bytes, cycles, flash_bytes)
            choices.append(_Choice(footprint, pool_bytes, homes, frontier, column, price))
        return choices

    def _may_fit(self, choice: _Choice) -> bool:
        limit_bytes = self._pool_limit_bytes
        unlimited = limit_bytes is None or (self._target.fast is not None and not self._has_fast)
        return unlimited or choice.pool_bytes <= (limit_bytes or 0) * _MEMORY_DOUBT

    def _attempt(self, choice: _Choice, choices: Sequence[_Choice]) -> CompiledModel | None:
        # Memory that is dedicated to the NPU is there to be used, unless size is the aim.
        roomy = self._has_fast and self._options.optimise == "Performance"
        spare_bytes = (self._pool_limit_bytes or 0) // CACHE_LINE_BYTES * CACHE_LINE_BYTES
        groups = choice.frontier.path(choice.column)
        candidate = Candidate(
            choice.homes, groups, choice.cycles_per_stream_byte, spare_bytes if roomy else 0
        )
        made = realise(self._problem, candidate)
        compiled = assemble(self._lowered, self._target, self._problem, made)
        self.attempts.append(compiled)
        if not meets(compiled, self.limits):
            return None
        curve = [other for other in choices if other is not choice]
        tradeoffs = [Tradeoff(*each.footprint[:2], each is choice) for each in (*curve, choice)]
        return compiled._replace(tradeoffs=tuple(sorted(tradeoffs)))


def _pool_limit_bytes(limits: Sequence[Limit], target: Target) -> int | None:
    counts_pool = target.fast is not None or target.arena.bus == 0
    measures = ("arena_bytes", "fast_bytes", *(("sram_bytes",) if counts_pool else ()))
    return min((limit.size_bytes for limit in limits if limit.measure in measures), default=None)


def _arena_start(lowered: LoweredModel, reserved: tuple[int, int]) -> ArenaStart:
    addresses = {}
    end = reserved[0]
    for state, size_bytes in sorted(state_sizes(lowered).items()):
        addresses[state] = end
        end += size_bytes
    return ArenaStart(range(reserved[0], end), addresses, end + reserved[1])
