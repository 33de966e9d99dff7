"""Orders a graph's operators into as few NPU jobs as their dependencies allow."""

from collections import defaultdict
from collections.abc import Sequence

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph
from ethosuc.placement.chains import find_chains
from ethosuc.placement.types import Segment

_OUTSIDE = -1  # Stands for whatever state we cannot see: resource variables, a custom kernel's own.


def segments_for(graph: Graph, on_npu: Sequence[bool], fuses: bool) -> tuple[Segment, ...]:
    """Let the CPU and the NPU take turns, each doing all that it can.

    Nothing is gained by holding an operator back, so no order has fewer jobs. `fuses` allows chains
    of CPU operators, each of which runs in the turn of its last.
    """
    if on_npu and all(on_npu):
        return (Segment(True, tuple(range(len(on_npu)))),)
    turns, by_turn = _earliest_turns(graph, on_npu), defaultdict(list)
    chains = find_chains(graph, turns) if fuses else {index: [index] for index in range(len(turns))}
    for index, turn in enumerate(turns):
        by_turn[turn].append(index)
    segments = []
    for turn, operators in sorted(by_turn.items()):
        if turn % 2:
            segments.append(Segment(True, tuple(operators)))
        else:
            segments += [Segment(False, tuple(chains[i])) for i in operators if i in chains]
    return tuple(segments)


def _earliest_turns(graph: Graph, on_npu: Sequence[bool]) -> list[int]:
    """Return each operator's turn. The NPU has the odd ones. Users of a state keep their order."""
    states_of, turns = _states_by_tensor(graph), []
    written = [0] * len(graph.tensors)  # The turn from which each tensor can be read.
    used: dict[int, int] = {}  # The same for each state.
    last_call = 0
    for operator, side in zip(graph.operators, on_npu, strict=True):
        turn = 0
        for tensor in operator.inputs:
            if tensor != ABSENT and written[tensor] > turn:
                turn = written[tensor]
        states = [_OUTSIDE] if operator.kind == "CUSTOM" else []
        if states_of:
            states += [s for t in operator.inputs + operator.outputs for s in states_of.get(t, ())]
        calls = operator.calls
        if calls or states:  # Another graph may use any state.
            turn = max(
                turn, last_call, *[used.get(state, 0) for state in (used if calls else states)]
            )
        turn += (turn + side) % 2
        if calls:
            used, last_call = {}, turn
        for state in states:
            used[state] = turn
        for tensor in operator.outputs:
            written[tensor] = turn
        turns.append(turn)
    return turns


def _states_by_tensor(graph: Graph) -> dict[int, list[int]]:
    states, resource = defaultdict(list), DType.RESOURCE
    for index, tensor in enumerate(graph.tensors):
        if tensor.state is not None:
            states[index].append(tensor.state)
        if tensor.dtype is resource:
            states[index].append(_OUTSIDE)
    return states
