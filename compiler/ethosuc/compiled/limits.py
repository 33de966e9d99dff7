"""The user's budgets, and the refusal when no schedule meets them."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.compiled.model import CACHE_LINE_BYTES, CompiledModel
from ethosuc.errors import EthosucError
from ethosuc.graph.model import MOST_BYTES
from ethosuc.options import Options
from ethosuc.target.types import Target

# Slices and blocks change how well weights compress, but only a little.
_LEAST_CONSTANTS_SHARE = 0.9
_MOST_BYTES = MOST_BYTES - MOST_BYTES % CACHE_LINE_BYTES
_NAMES_SHOWN = 6
_NAME_CHARACTERS = 80  # Converters join the names of all that they fused into a tensor.


class Limit(NamedTuple):
    option: str
    measure: str  # A property of `CompiledModel`.
    what: str
    size_bytes: int

    def used_bytes(self, compiled: CompiledModel) -> int:
        return int(getattr(compiled, self.measure))

    def excess_bytes(self, compiled: CompiledModel) -> int:
        return max(0, self.used_bytes(compiled) - self.size_bytes)


class LimitError(EthosucError):
    """A refusal because no schedule meets a limit."""

    limit: Limit
    closest: CompiledModel


def check_addressable(arena_bytes: int, fast_bytes: int, remedy: str) -> None:
    for what, size_bytes in ("an arena", arena_bytes), ("a fast memory", fast_bytes):
        if size_bytes > _MOST_BYTES:
            raise EthosucError(
                f"the model needs {what} of {size_bytes} bytes, but a memory plan can address "
                f"only {_MOST_BYTES}. {remedy}"
            )


def limits_for(target: Target, options: Options) -> list[Limit]:
    cache_bytes = options.arena_cache_size
    cache_option = "--arena-cache-size" if cache_bytes is not None else "the ini's arena_cache_size"
    cached = ("fast_bytes", "fast memory") if target.fast else ("arena_bytes", "arena")
    asked = (
        ("--max-sram", "sram_bytes", "SRAM", options.max_sram),
        (cache_option, *cached, target.arena_cache_bytes if cache_bytes is None else cache_bytes),
        ("--max-flash", "flash_bytes", "flash", options.max_flash),
    )
    return [Limit(o, measure, what, size) for o, measure, what, size in asked if size is not None]


def scarce_limit_bytes(limits: Sequence[Limit], target: Target) -> int | None:
    """Return the tightest limit on the fast memory or, where there is none, on the arena."""
    in_sram = target.fast is not None or target.arena.bus == 0
    measures = ("arena_bytes", "fast_bytes", *(("sram_bytes",) if in_sram else ()))
    return min((limit.size_bytes for limit in limits if limit.measure in measures), default=None)


def meets(compiled: CompiledModel, limits: Sequence[Limit]) -> bool:
    return not any(limit.excess_bytes(compiled) for limit in limits)


def is_hopeless(compiled: CompiledModel, limits: Sequence[Limit]) -> bool:
    """Whether the constants alone break a limit, by more than another schedule could change."""
    least_bytes = len(compiled.constants) * _LEAST_CONSTANTS_SHARE
    sizes_bytes = {
        "flash_bytes": least_bytes + compiled.cpu_data_bytes,
        "sram_bytes": least_bytes * (compiled.target.constants.bus == 0),
    }
    return any(sizes_bytes.get(limit.measure, 0) > limit.size_bytes for limit in limits)


def refusal(attempts: Sequence[CompiledModel], limits: Sequence[Limit]) -> EthosucError:
    """Explain the first limit that no attempt meets together with those before it."""
    for limit in limits:
        fitting = [attempt for attempt in attempts if not limit.excess_bytes(attempt)]
        if not fitting:
            break
        attempts = fitting
    closest = min(attempts, key=limit.excess_bytes)
    least_bytes = limit.used_bytes(closest)
    lines = [
        f"the model needs at least {least_bytes} bytes of {limit.what}, "
        f"but {limit.option} allows {limit.size_bytes}.",
        _flash_users(closest) if limit.measure == "flash_bytes" else _peak_users(closest),
        f"This memory mode also keeps {closest.npu_data_bytes} bytes of weights and commands there."
        * (limit.measure == "sram_bytes" and closest.target.constants.bus == 0),
        f"Raise the limit to {least_bytes}, or make the model smaller.",
    ]
    error = LimitError("\n".join(filter(None, lines)))
    error.limit, error.closest = limit, closest
    return error


def _flash_users(compiled: CompiledModel) -> str:
    largest = sorted(compiled.layers, key=lambda layer: -layer.weights_bytes)
    names = [
        f"{_quoted(layer.name)} ({layer.weights_bytes})" for layer in largest if layer.weights_bytes
    ]
    text = (
        f"Commands take {compiled.command_stream_bytes} bytes, the NPU's constants "
        f"{len(compiled.constants)} and those of CPU operators {compiled.cpu_data_bytes}."
    )
    return f"{text} The layers with the most weights: {_some(names)}." if names else text


def _peak_users(compiled: CompiledModel) -> str:
    steps = compiled.occupancy
    if not steps:
        return ""
    peak = compiled.peak_step
    alive = [allocation for allocation in compiled.allocations if peak in allocation.steps]
    alive.sort(key=lambda allocation: -allocation.size_bytes)
    layers = [_quoted(name) for name in steps[peak].layers] or ["the model's inputs and outputs"]
    buffers = [f"{_quoted(allocation.name)} ({allocation.size_bytes})" for allocation in alive]
    if compiled.state:
        buffers.append(f"state ({len(compiled.state)})")
    return f"The layers at the peak: {_some(layers)}.\nAlive there, in bytes: {_some(buffers)}."


def _quoted(name: str) -> str:
    return repr(name if len(name) <= _NAME_CHARACTERS else name[:_NAME_CHARACTERS] + "...")


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
