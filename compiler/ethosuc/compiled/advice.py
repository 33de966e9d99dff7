"""What a user could change about a model's edges to lower its peak, and what that would save."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ethosuc.compiled.limits import LimitError
from ethosuc.compiled.model import CompiledModel
from ethosuc.errors import EthosucError
from ethosuc.graph.model import Tensor
from ethosuc.npu.commands import ARENA_REGION
from ethosuc.options import Options
from ethosuc.passes.integer_io import float_edges

_NOTICEABLE_SHARE = 0.05


class Saving(NamedTuple):
    option: str
    most_bytes: int  # What it takes out of the peak. Another step may then be the peak.


def savings(compiled: CompiledModel) -> list[Saving]:
    """Return the options that would take a noticeable share out of the arena's peak."""
    if not compiled.occupancy or compiled.fast_bytes:
        return []
    graph, peak = compiled.model.graphs[0], compiled.peak_step
    alive = {a.name for a in compiled.allocations if a.region == ARENA_REGION and peak in a.steps}

    def at_peak_bytes(*edges: int) -> int:
        tensors = (graph.tensors[index] for index in edges)
        return sum(tensor.size_bytes for tensor in tensors if tensor.name in alive)

    inputs, outputs = float_edges(graph)
    first = [index for index in graph.inputs[:1] if len(graph.tensors[index].shape) > 1]
    rows_bytes = max(at_peak_bytes(*first), at_peak_bytes(*(inputs.get(i, i) for i in first)))
    found = (
        Saving("--stream-input", 0 if compiled.model.row_feed else rows_bytes),
        Saving("--integer-io", at_peak_bytes(*inputs, *outputs) * 3 // 4),
    )
    return [each for each in found if each.most_bytes > _NOTICEABLE_SHARE * compiled.arena_bytes]


def advice_for(
    refusal: EthosucError, options: Options, compile_with: Callable[[Options], CompiledModel]
) -> list[str]:
    """Return what would help with a refusal for lack of memory. Each figure is from a real try."""
    error = _limit_error(refusal)
    if error is None or error.limit.measure == "flash_bytes" or error.closest.adopted:
        return []
    closest, tried = error.closest, options._replace(emit=(), runtime="direct")
    changes = {
        "--stream-input": tried._replace(stream_input=True, separate_io=False),
        "--integer-io": tried._replace(integer_io=True),
    }
    lines = list(_about_the_input(error))
    for option, _ in savings(closest):
        try:
            needed_bytes, verb = error.limit.used_bytes(compile_with(changes[option])), "fits, in"
        except EthosucError as again:
            if (own := _limit_error(again)) is None or own.limit.measure != error.limit.measure:
                continue
            needed_bytes, verb = own.limit.used_bytes(own.closest), "needs"
        if needed_bytes < error.limit.used_bytes(closest):
            lines.append(f"With {option} it {verb} {needed_bytes} bytes.")
    return lines


def _limit_error(error: BaseException | None) -> LimitError | None:
    """Find a broken limit among a refusal's causes."""
    while error is not None and not isinstance(error, LimitError):
        error = error.__cause__
    return error


def _about_the_input(error: LimitError) -> Iterator[str]:
    compiled, limit_bytes = error.closest, error.limit.size_bytes
    graph, plan = compiled.model.graphs[0], compiled.graphs[0]
    inputs = [graph.tensors[index] for index in graph.inputs]
    kept = [graph.tensors[i] for i in graph.inputs if i in plan.offsets and i not in plan.regions]
    for tensor in kept:
        if tensor.size_bytes > limit_bytes:
            yield f"The input {tensor.name!r} alone takes {tensor.size_bytes} bytes."
    fixed_bytes = error.limit.used_bytes(compiled) - compiled.arena_bytes + len(compiled.state)
    percent = 100 * (limit_bytes - fixed_bytes) // (compiled.arena_bytes - len(compiled.state) or 1)
    if inputs and _is_image(inputs[0]) and percent > 0:
        yield f"The model might fit if exported for an input with {percent}% of the pixels."


def _is_image(tensor: Tensor) -> bool:
    return len(tensor.shape) == 4 and sum(size > 8 for size in tensor.shape) > 1
