"""The scheduler's entry: search the trade-off, pick a point, and hold it to the limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter

from ethosuc.compiled.limits import is_hopeless, limits_for, meets, pool_limit_bytes, refusal
from ethosuc.compiled.model import CompiledModel, Tradeoff
from ethosuc.lowering.program import LoweredModel
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, ARENA_REGION, FAST_REGION
from ethosuc.npu.generation import generation_for
from ethosuc.options import Options
from ethosuc.scheduling import policy
from ethosuc.scheduling.assemble import assemble
from ethosuc.scheduling.choices import Choice, Menu, footprints
from ethosuc.scheduling.columns import node_columns
from ethosuc.scheduling.costs import Costs
from ethosuc.scheduling.encoding import Encoder
from ethosuc.scheduling.problem import ArenaStart, Problem
from ethosuc.scheduling.realise import Layout, lay_out, realise
from ethosuc.scheduling.timeline import build_timeline
from ethosuc.scheduling.twins import find_twins
from ethosuc.target.types import Target

# What 1% more flash must gain, in percent of the cycles.
_FLASH_WEIGHTS = {"Performance": 0.1, "Size": 2.0}
_FLASH_WEIGHTS_UNDER_LIMIT = (20.0, 2000.0)
# Estimates are good to about these factors; past them, a choice is not worth making real.
_MEMORY_DOUBT = 1.05
_CYCLES_DOUBT = 1.2
_SAVING_DOUBT = 2  # Of flash, against another choice.
_COMMANDS_DOUBT = 8  # Stripes that differ only in their addresses take few bytes.
_PACKED_WELL = 1.02
_NEIGHBOURS = 2


def schedule(
    lowered: LoweredModel, target: Target, options: Options, reserved: tuple[int, int] = (0, 0)
) -> CompiledModel:
    """Compile the programs. `reserved` is the arena bytes to leave before and after the state."""
    search = _Search(lowered, target, options, reserved)
    for flash_weight in _FLASH_WEIGHTS[options.optimise], *_FLASH_WEIGHTS_UNDER_LIMIT:
        if compiled := search.best_fit(flash_weight):
            return compiled
        if options.max_flash is None and target.constants.bus != 0:
            raise refusal(search.attempts, search.limits)  # Fewer commands would not help.
        if search.attempts and is_hopeless(search.attempts[-1], search.limits):
            break
    if compiled := search.smallest():
        return compiled
    raise refusal(search.attempts, search.limits)


class _Search:
    def __init__(
        self, lowered: LoweredModel, target: Target, options: Options, reserved: tuple[int, int]
    ) -> None:
        self._lowered, self._target, self._options = lowered, target, options
        self.limits = limits_for(target, options)
        self.attempts: list[CompiledModel] = []
        self._pool_limit_bytes = pool_limit_bytes(self.limits, target)
        fast_bytes = (self._pool_limit_bytes or 0) if target.fast else None
        if fast_bytes == 0 and options.optimise == "Size":
            # With no SRAM to save, the arena is what is made small.
            fast_bytes = self._pool_limit_bytes = None
        self._fast_bytes = fast_bytes
        edges = [(graph.inputs, graph.outputs) for graph in lowered.placed.model.graphs]
        timeline = build_timeline(lowered.programs, edges, target.arena.bus == 0)
        generation = generation_for(target, options.cautious)
        pool = ARENA_REGION if fast_bytes is None else FAST_REGION
        costs = Costs(timeline, node_columns(timeline), generation, target, pool)
        encoder, arena = Encoder(timeline, generation), _arena_start(lowered, reserved)
        twins = find_twins(timeline.nodes) if len(edges) > 1 else ()
        self._problem = Problem(timeline, generation, costs, encoder, arena, twins)
        self._menu = Menu(self._problem, pool, fast_bytes != 0, target.constants.bus == 0)

    def best_fit(self, flash_weight: float) -> CompiledModel | None:
        """Return the mode's own choice, or under limits the fastest that meets them."""
        curve = self._own_curve(flash_weight)
        own = curve[policy.preferred(footprints(curve), self._options.optimise)]
        best = self._attempt(own, curve) if self._may_fit(own) else None
        if best and (self._fast_bytes is not None or not self.limits):
            return best
        if best is None and self._may_fit(own) and self._only_flash_is_short():
            # Smaller schedules have more stripes still. The last resort is larger ones.
            last_resort = flash_weight == _FLASH_WEIGHTS_UNDER_LIMIT[-1]
            excess_bytes = sum(limit.excess_bytes(self.attempts[-1]) for limit in self.limits)
            most_bytes = own.footprint.flash_bytes - excess_bytes / _SAVING_DOUBT
            larger = [
                choice
                for choice in curve
                if choice.pool_bytes > own.pool_bytes and choice.footprint.flash_bytes <= most_bytes
            ]
            fits = (self._attempt(choice, curve) for choice in larger if last_resort)
            return next(filter(None, fits), None)
        # Close rivals are made real as well, lest a smaller limit should find a faster schedule.
        enough_cycles = own.footprint.cycles * _CYCLES_DOUBT if best else math.inf
        for choice in self._fallbacks(own, curve, flash_weight):
            if choice.footprint.cycles > enough_cycles:
                break
            if self._has_too_many_commands(choice):
                continue
            if self._may_fit(choice) and (compiled := self._attempt(choice, curve)):
                best = compiled if best is None or compiled.cycles < best.cycles else best
                enough_cycles = min(enough_cycles, choice.footprint.cycles * _CYCLES_DOUBT)
        return best

    def _own_curve(self, flash_weight: float) -> list[Choice]:
        if self._options.optimise == "Performance":
            return self._menu.curve(flash_weight)
        if self._options.max_flash is None:
            return self._menu.curve_for_size(flash_weight)
        return self._menu.whole_curve(flash_weight)  # The limit may call for any larger choice.

    def smallest(self) -> CompiledModel | None:
        """Try the choice with the least flash, or with the least SRAM if that holds the weights."""
        curve = self._menu.curve(_FLASH_WEIGHTS_UNDER_LIMIT[-1])
        measure = "memory_bytes" if self._options.max_flash is None else "flash_bytes"
        return self._attempt(min(curve, key=attrgetter(f"footprint.{measure}")), curve)

    def _fallbacks(self, own: Choice, curve: Sequence[Choice], flash_weight: float) -> list[Choice]:
        """Return other choices, fastest first. A larger limit never takes one of them away."""
        if self._options.optimise == "Size":
            curve, spilled = self._menu.whole_curve(flash_weight), []
        else:
            spilled = self._menu.spilled_curves(flash_weight)
        curves = [[choice for choice in curve if choice.pool_bytes < own.pool_bytes], *spilled]
        # With fast memory the mode's own choice meets no rivals, so none may be close to it.
        least_cycles = 0 if self._fast_bytes is None else own.footprint.cycles
        fallbacks = [
            choices[index]
            for choices in curves
            for index in policy.rungs(footprints(choices), least_cycles)
        ]
        return sorted(fallbacks, key=lambda choice: choice.footprint.cycles)

    def _only_flash_is_short(self) -> bool:
        others = [limit for limit in self.limits if limit.measure != "flash_bytes"]
        return meets(self.attempts[-1], others)

    def _has_too_many_commands(self, choice: Choice) -> bool:
        """Where commands lie in SRAM, fine stripes can take far more of it than they save."""
        limit_bytes = self._options.max_sram if self._target.constants.bus == 0 else None
        return limit_bytes is not None and (
            choice.footprint.flash_bytes > limit_bytes * _COMMANDS_DOUBT
        )

    def _may_fit(self, choice: Choice) -> bool:
        if self._fast_bytes is not None:
            return choice.pool_bytes <= self._fast_bytes * _MEMORY_DOUBT
        least_bytes = choice.frontier.points[0].memory_bytes
        limit_bytes = math.inf if self._pool_limit_bytes is None else self._pool_limit_bytes
        return choice.pool_bytes <= max(limit_bytes, least_bytes) * _MEMORY_DOUBT

    def _attempt(self, choice: Choice, curve: Sequence[Choice]) -> CompiledModel | None:
        """Make a choice real, and return it if it meets the limits."""
        made = self._lay_out(choice)
        # Some lifetimes just do not pack. A roomier neighbour may then turn out smaller.
        roomier = [c for c in curve if c.homes is choice.homes and c.pool_bytes > choice.pool_bytes]
        for other in roomier[:_NEIGHBOURS]:
            if (
                max(other.pool_bytes, max(made.memory.live_bytes)) * _PACKED_WELL
                >= made.packed_bytes
            ):
                break
            if (rival := self._lay_out(other)).packed_bytes < made.packed_bytes:
                choice, made = other, rival
        real = realise(self._problem, made)
        compiled = assemble(self._lowered, self._target, self._problem, real)
        self.attempts.append(compiled)
        if not meets(compiled, self.limits):
            return None
        tradeoffs = [Tradeoff(*each.footprint[:2], False) for each in curve if each is not choice]
        tradeoffs.append(Tradeoff(*choice.footprint[:2], True))
        return compiled._replace(tradeoffs=tuple(sorted(tradeoffs)))

    def _lay_out(self, choice: Choice) -> Layout:
        # Memory that is dedicated to the NPU is there to be used, unless size is the aim.
        spare_bytes = (self._fast_bytes or 0) * (self._options.optimise == "Performance")
        return lay_out(self._problem, choice.candidate(spare_bytes))


def state_sizes(lowered: LoweredModel) -> dict[int, int]:
    """Return the arena bytes that each piece of state takes."""
    sizes: dict[int, int] = {}
    for program in lowered.programs:
        for buffer in program.buffers:
            if buffer.state is not None:
                size_bytes = round_up(buffer.size_bytes, ALIGNMENT_BYTES)
                sizes[buffer.state] = max(size_bytes, sizes.get(buffer.state, 0))
    return sizes


def _arena_start(lowered: LoweredModel, reserved: tuple[int, int]) -> ArenaStart:
    addresses = {}
    end = reserved[0]
    for state, size_bytes in sorted(state_sizes(lowered).items()):
        addresses[state] = end
        end += size_bytes
    return ArenaStart(range(reserved[0], end), addresses, end + reserved[1])
