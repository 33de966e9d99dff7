"""Orders a graph's operators into as few NPU jobs as their dependencies allow."""

from __future__ import annotations

from collections.abc import Sequence

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph
from ethosuc.placement.types import Segment

_OUTSIDE = -1  # Stands for whatever state we cannot see: resource variables, a custom kernel's own.


def segments_for(graph: Graph, on_npu: Sequence[bool]) -> tuple[Segment, ...]:
    """Let the CPU and the NPU take turns, each doing all that it can.

    Nothing is gained by holding an operator back, so no order has fewer jobs.
    """
    if on_npu and all(on_npu):
        return (Segment(True, tuple(range(len(on_npu)))),)
    import heapq

    earlier = _dependencies(graph)
    waiting = [len(operators) for operators in earlier]
    later: list[list[int]] = [[] for _ in earlier]
    ready: dict[bool, list[int]] = {False: [], True: []}
    for index, operators in enumerate(earlier):
        for operator in operators:
            later[operator].append(index)
        if not operators:
            ready[on_npu[index]].append(index)
    segments: list[Segment] = []
    side = False
    while ready[False] or ready[True]:
        turn = []
        while ready[side]:
            turn.append(heapq.heappop(ready[side]))
            for index in later[turn[-1]]:
                waiting[index] -= 1
                if not waiting[index]:
                    heapq.heappush(ready[on_npu[index]], index)
        if not side:
            segments += [Segment(False, (index,)) for index in turn]
        elif turn:
            segments.append(Segment(True, tuple(turn)))
        side = not side
    return tuple(segments)


def _dependencies(graph: Graph) -> list[set[int]]:
    """Return the operators that must run before each. Users of one state keep their order."""
    producer: dict[int, int] = {}
    last_user: dict[int, int] = {}
    last_call = None
    dependencies = []
    for index, operator in enumerate(graph.operators):
        earlier = {producer[tensor] for tensor in operator.inputs if tensor in producer}
        tensors = [graph.tensors[t] for t in operator.inputs + operator.outputs if t != ABSENT]
        states = [tensor.state for tensor in tensors if tensor.state is not None]
        if operator.kind == "CUSTOM" or any(tensor.dtype is DType.RESOURCE for tensor in tensors):
            states.append(_OUTSIDE)
        is_call = bool(operator.calls)  # Another graph may use any state.
        earlier.update(
            last_user.values() if is_call else (last_user[s] for s in states if s in last_user)
        )
        if last_call is not None and (states or is_call):
            earlier.add(last_call)
        if is_call:
            last_user, last_call = {}, index
        last_user.update(dict.fromkeys(states, index))
        producer.update(dict.fromkeys(operator.outputs, index))
        dependencies.append(earlier)
    return dependencies
