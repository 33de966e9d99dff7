"""Lowerings that are worked out once for each layout, and after that only replayed.

Every layer of a transformer makes the same moves and the same long calculations, on other buffers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, JobStep
from ethosuc.lowering.program import Buffer
from ethosuc.lowering.view import Move
from ethosuc.npu.primitives import Primitive, View

_Lowering = TypeVar("_Lowering", bound=Callable[..., "tuple[StridedView, ...] | None"])
_SOURCE, *_VIEWS = map(Primitive._fields.index, ("source", "ofm", "ifm", "ifm2", "coded_weights"))


class Recording(NamedTuple):
    """What one call did."""

    given: list[int]  # The buffers of its arguments.
    buffers: dict[int, Buffer]  # Those and its temporaries, as it left them.
    steps: list[JobStep]
    results: tuple[StridedView, ...] | None


def repeatable(lowering: _Lowering) -> _Lowering:
    """Mark a function of a builder and of hashable arguments, of which any may be an `StridedView`.

    It may look only at those and at the arrays' buffers, and only add steps and buffers.
    """

    @functools.wraps(lowering)
    def run(builder: Builder, *arguments: Hashable) -> tuple[StridedView, ...] | None:
        given: list[int] = []
        key = lowering, *[_likeness(builder, argument, given) for argument in arguments]
        if recording := builder.recordings.get(key):
            return _replay(builder, recording, given)
        first_buffer, first_step = len(builder.buffers), len(builder.steps)
        results = lowering(builder, *arguments)
        involved = (*given, *range(first_buffer, len(builder.buffers)))
        buffers = {n: builder.buffers[n] for n in involved if builder.buffers[n].data is None}
        builder.recordings[key] = Recording(given, buffers, builder.steps[first_step:], results)
        return results

    return cast(_Lowering, run)


def _likeness(builder: Builder, argument: Hashable, given: list[int]) -> Hashable:
    """Return an argument without the number of its buffer, which is added to those `given`."""
    if not isinstance(argument, StridedView):
        return argument
    if argument.buffer not in given:
        given.append(argument.buffer)
    return given.index(argument.buffer), argument[1:], builder.buffers[argument.buffer][1:]


def _replay(
    builder: Builder, recording: Recording, given: Sequence[int]
) -> tuple[StridedView, ...] | None:
    buffers, numbers = builder.buffers, dict(zip(recording.given, given, strict=True))
    for old, buffer in recording.buffers.items():
        if old not in numbers:
            numbers[old] = len(buffers)
            buffers.append(Buffer(builder.source_name(), buffer.shape, buffer.element_bytes))
        elif buffers[numbers[old]].shape != buffer.shape:
            buffers[numbers[old]] = buffers[numbers[old]]._replace(shape=buffer.shape)

    def moved(part: Any) -> Any:
        """Constants that the lowering made itself keep their buffers."""
        if type(part) in (View, StridedView) and part.buffer in numbers:
            return tuple.__new__(type(part), (numbers[part.buffer], *part[1:]))
        return part

    for step in recording.steps:
        if isinstance(step, Primitive):
            fields: list[Any] = list(step)
            fields[_SOURCE] = builder.source
            for at in _VIEWS:
                if fields[at]:
                    fields[at] = moved(fields[at])
            builder.steps.append(tuple.__new__(Primitive, fields))
        else:
            builder.steps.append(Move(moved(step.target), moved(step.origin), builder.source))
    return recording.results and tuple(map(moved, recording.results))
