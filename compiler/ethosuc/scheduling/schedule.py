"""The scheduler's entry: search the trade-off, pick a point, and hold it to the limits."""

import math
from collections.abc import Sequence
from operator import attrgetter

from ethosuc.compiled.limits import is_hopeless, limits_for, meets, refusal, scarce_limit_bytes
from ethosuc.compiled.model import CACHE_LINE_BYTES, CompiledModel, Tradeoff
from ethosuc.errors import UsageError
from ethosuc.lowering.program import LoweredModel
from ethosuc.npu.commands import ALIGNMENT_BYTES, ARENA_REGION, FAST_REGION
from ethosuc.npu.generation import generation_for
from ethosuc.options import Optimise, Options
from ethosuc.scheduling import tuning
from ethosuc.scheduling.assemble import assemble
from ethosuc.scheduling.commands.build import AllocatedSchedule, allocate_schedule, build_commands
from ethosuc.scheduling.groups.costs import Costs
from ethosuc.scheduling.groups.twins import find_twins
from ethosuc.scheduling.problem import Problem
from ethosuc.scheduling.search import policy
from ethosuc.scheduling.search.curves import ParetoCurves, ParetoPoint, footprints
from ethosuc.scheduling.timeline.arena_start import arena_start
from ethosuc.scheduling.timeline.columns import node_columns
from ethosuc.scheduling.timeline.edges import with_separate_edges, with_staging_buffer
from ethosuc.scheduling.timeline.timeline import build_timeline
from ethosuc.scheduling.weights.slices import Encoder
from ethosuc.target.types import Target


def schedule(
    lowered: LoweredModel, target: Target, options: Options, reserved: tuple[int, int] = (0, 0)
) -> CompiledModel:
    """Compile the programs. `reserved` is the arena bytes to leave before and after the state."""
    lowered = with_separate_edges(lowered) if options.separate_io else with_staging_buffer(lowered)
    search = _Search(lowered, target, options, reserved)
    if options.optimise != "Speed":
        return _fitting(search, target, options)
    # Prefetching can make a smaller schedule the faster, so both ends of the curve are built.
    modest = _fitting(search, target, options._replace(optimise="Performance"))
    return min(modest, search.fastest() or modest, key=attrgetter("cycles"))


def _fitting(search: "_Search", target: Target, options: Options) -> CompiledModel:
    """Return the mode's schedule or else the best that meets the limits, or refuse the model."""
    # Each mode's curve has points that the other's lacks. So that both modes meet the same limits,
    # the other's is tried before anything is refused.
    own_weight = tuning.FLASH_WEIGHTS[options.optimise]
    if compiled := search.best_fit(options.optimise, own_weight):
        return compiled
    other: Optimise = "Performance" if options.optimise == "Size" else "Size"
    if compiled := search.best_fit(other, tuning.FLASH_WEIGHTS[other]):
        return compiled
    for flash_weight in tuning.FLASH_WEIGHTS_UNDER_LIMIT:
        # Fewer commands would not help. But other stripes pack differently, so a near miss goes on.
        if options.max_flash is None and target.constants.bus != 0 and not search.came_near():
            raise refusal(search.attempts, search.limits)
        if search.attempts and is_hopeless(search.attempts[-1], search.limits):
            break
        if compiled := search.best_fit(options.optimise, flash_weight):
            return compiled
    if compiled := search.smallest():
        return compiled
    raise refusal(search.attempts, search.limits)


class _Search:
    """Builds points of a model's curves, until one meets the limits."""

    def __init__(
        self, lowered: LoweredModel, target: Target, options: Options, reserved: tuple[int, int]
    ) -> None:
        self._lowered, self._target, self._options = lowered, target, options
        self.limits = limits_for(target, options)
        self.attempts: list[CompiledModel] = []
        self._scarce_limit_bytes = scarce_limit_bytes(self.limits, target)
        if options.optimise == "Speed" and self._scarce_limit_bytes is None:
            raise UsageError(
                "--optimise Speed uses all the SRAM that it is allowed, and so needs a limit. "
                "Add --max-sram, or choose Performance."
            )
        fast_bytes = (self._scarce_limit_bytes or 0) if target.fast else None
        # With no SRAM to save, the arena is what is made small. And bands of rows cut a job into
        # many, between which another model may use the fast memory.
        if target.fast and (
            options.stream_input or (not fast_bytes and options.optimise == "Size")
        ):
            fast_bytes = self._scarce_limit_bytes = None
        self._fast_bytes = fast_bytes
        timeline = build_timeline(lowered, target.arena.bus == 0)
        generation = generation_for(target, options.cautious)
        scarce_region = ARENA_REGION if fast_bytes is None else FAST_REGION
        costs = Costs(timeline, node_columns(timeline), generation, target, scarce_region)
        start, twins = arena_start(lowered, options, reserved), find_twins(timeline.nodes)
        alignment_bytes = options.tensor_alignment or ALIGNMENT_BYTES
        self._problem = Problem(timeline, generation, costs, start, twins, alignment_bytes)
        self._encoder = Encoder(self._problem)
        self._allocated: dict[object, AllocatedSchedule] = {}
        self._curves = ParetoCurves(
            self._problem, scarce_region, fast_bytes != 0, target.constants.bus == 0
        )

    def best_fit(self, optimise: Optimise, flash_weight: float) -> CompiledModel | None:
        """Return a mode's own point, or under limits the fastest that meets them."""
        curve = self._curve_of(optimise, flash_weight)
        own = curve[policy.preferred(footprints(curve), optimise)]
        if optimise == "Size" and flash_weight == tuning.FLASH_WEIGHTS["Size"]:
            own = self._no_larger_than_performance(own)
        best = self._attempt(own, curve) if self._may_fit(own) else None
        if best and (self._fast_bytes is not None or not self.limits):
            return best
        if best is None and self._may_fit(own) and self._only_flash_is_short():
            # Smaller schedules have more stripes still. The last resort is larger ones.
            last_resort = flash_weight == tuning.FLASH_WEIGHTS_UNDER_LIMIT[-1]
            excess_bytes = sum(limit.excess_bytes(self.attempts[-1]) for limit in self.limits)
            most_bytes = own.footprint.flash_bytes - excess_bytes / tuning.FLASH_SAVING_MARGIN
            larger = [
                point
                for point in curve
                if point.scarce_bytes > own.scarce_bytes
                and point.footprint.flash_bytes <= most_bytes
            ]
            fits = (self._attempt(point, curve) for point in larger if last_resort)
            return next(filter(None, fits), None)
        # Fallbacks that are nearly as fast are built too, lest a smaller limit find a faster one.
        enough_cycles = own.footprint.cycles * tuning.CYCLES_MARGIN if best else math.inf
        for point in self._fallbacks(own, curve, optimise, flash_weight):
            if point.footprint.cycles > enough_cycles:
                break
            if self._has_too_many_commands(point):
                continue
            if self._may_fit(point) and (compiled := self._attempt(point, curve)):
                best = compiled if best is None or compiled.cycles < best.cycles else best
                enough_cycles = min(enough_cycles, point.footprint.cycles * tuning.CYCLES_MARGIN)
        return best

    def _curve_of(self, optimise: Optimise, flash_weight: float) -> list[ParetoPoint]:
        if optimise == "Performance":
            return self._curves.curve(flash_weight)
        if self._options.max_flash is None:
            return self._curves.curve_for_size(flash_weight)
        return self._curves.whole_curve(flash_weight)  # The limit may call for any larger point.

    def fastest(self) -> CompiledModel | None:
        """Return the fastest point that fits, if it has not been built already."""
        curve = self._curves.curve(tuning.FLASH_WEIGHTS["Performance"])
        for point in reversed(curve):
            if (point.frontier, point.column) in self._allocated:
                return None
            if self._may_fit(point) and (compiled := self._attempt(point, curve)):
                return compiled
        return None

    def came_near(self) -> bool:
        """Tell whether some attempt broke the limits by no more than packing can change."""
        share = tuning.MEMORY_MARGIN - 1
        return any(
            all(limit.excess_bytes(each) <= share * limit.size_bytes for limit in self.limits)
            for each in self.attempts
        )

    def smallest(self) -> CompiledModel | None:
        """Try the point with the least flash, or with the least SRAM if that holds the weights."""
        curve = self._curves.curve(tuning.FLASH_WEIGHTS_UNDER_LIMIT[-1])
        measure = "memory_bytes" if self._options.max_flash is None else "flash_bytes"
        return self._attempt(min(curve, key=attrgetter(f"footprint.{measure}")), curve)

    def _fallbacks(
        self,
        own: ParetoPoint,
        curve: Sequence[ParetoPoint],
        optimise: Optimise,
        flash_weight: float,
    ) -> list[ParetoPoint]:
        """Return other points, fastest first. A larger limit never takes one of them away."""
        if optimise == "Size":
            curve, spilled = self._curves.whole_curve(flash_weight), []
        else:
            spilled = self._curves.spilled_curves(flash_weight)
        curves = [[point for point in curve if point.scarce_bytes < own.scarce_bytes], *spilled]
        # With fast memory, the mode's own point is taken as soon as it fits. So no fallback may be
        # close to it in cycles, or a smaller limit could find a faster schedule.
        least_cycles = 0 if self._fast_bytes is None else own.footprint.cycles
        fallbacks = [
            points[index]
            for points in curves
            for index in policy.fallbacks(footprints(points), least_cycles)
        ]
        # Spilling a buffer that only ever lies in a ring changes nothing, so curves share points.
        distinct = {own.footprint: own}
        for point in fallbacks:
            distinct.setdefault(point.footprint, point)
        return sorted(list(distinct.values())[1:], key=lambda point: point.footprint.cycles)

    def _only_flash_is_short(self) -> bool:
        others = [limit for limit in self.limits if limit.measure != "flash_bytes"]
        return meets(self.attempts[-1], others)

    def _has_too_many_commands(self, point: ParetoPoint) -> bool:
        """Where commands lie in SRAM, fine stripes can take far more of it than they save."""
        limit_bytes = self._options.max_sram if self._target.constants.bus == 0 else None
        return limit_bytes is not None and (
            point.footprint.flash_bytes > limit_bytes * tuning.COMMANDS_MARGIN
        )

    def _may_fit(self, point: ParetoPoint) -> bool:
        """Tell whether a point's estimate is near enough to the limit to be worth building."""
        if self._fast_bytes is not None:
            return point.scarce_bytes <= self._fast_bytes * tuning.MEMORY_MARGIN
        least_bytes = point.frontier.points[0].memory_bytes
        limit_bytes = math.inf if self._scarce_limit_bytes is None else self._scarce_limit_bytes
        return point.scarce_bytes <= max(limit_bytes, least_bytes) * tuning.MEMORY_MARGIN

    def _no_larger_than_performance(self, own: ParetoPoint) -> ParetoPoint:
        """Return `Size`'s point, or `Performance`'s if that packs smaller.

        The modes weigh flash differently, so each has a curve of its own.
        """
        curve = self._curves.curve(tuning.FLASH_WEIGHTS["Performance"])
        other = curve[policy.preferred(footprints(curve), "Performance")]
        if other.footprint == own.footprint or not self._may_fit(own):
            return own
        if other.footprint.memory_bytes > self._sram_bytes(own) * tuning.MEMORY_MARGIN:
            return own
        return min(own, other, key=self._sram_bytes)

    def _sram_bytes(self, point: ParetoPoint) -> int:
        """Return a point's footprint, with its true packed size in place of the estimate."""
        return (
            point.footprint.memory_bytes - point.scarce_bytes + self._allocate(point).packed_bytes
        )

    def _attempt(self, point: ParetoPoint, curve: Sequence[ParetoPoint]) -> CompiledModel | None:
        """Build a point, and return it if it meets the limits."""
        built = build_commands(self._problem, self._encoder, self._allocate(point))
        compiled = assemble(self._lowered, self._target, self._problem, built)
        self.attempts.append(compiled)
        if not meets(compiled, self.limits):
            return None
        others = [each for each in curve if each is not point]
        tradeoffs = [
            Tradeoff(each.footprint.memory_bytes, each.footprint.cycles, each is point)
            for each in (*others, point)
        ]
        return compiled._replace(tradeoffs=tuple(sorted(tradeoffs)))

    def _spare_bytes(self) -> int:
        """Return how large the scarce memory may grow for the sake of prefetching."""
        limit_bytes = (self._scarce_limit_bytes or 0) // CACHE_LINE_BYTES * CACHE_LINE_BYTES
        if self._fast_bytes is not None:
            # Memory that is dedicated to the NPU is there to be used, unless size is the aim.
            return limit_bytes * (self._options.optimise != "Size")
        state_bytes = self._problem.arena.planned_address
        return (limit_bytes - state_bytes) * (self._options.optimise == "Speed")

    def _allocate(self, point: ParetoPoint) -> AllocatedSchedule:
        key = point.frontier, point.column
        if key not in self._allocated:
            is_speed = self._options.optimise == "Speed"
            candidate = point.candidate(self._problem, self._spare_bytes(), is_speed)
            self._allocated[key] = allocate_schedule(self._problem, self._encoder, candidate)
        return self._allocated[key]
