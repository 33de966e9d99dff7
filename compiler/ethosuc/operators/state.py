"""READ_STATE is a view of a state, and WRITE_STATE is a copy into it."""

from __future__ import annotations

from ethosuc.frontends.quantising import FLOATS
from ethosuc.graph.bound import BoundOperator
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.npu.generation import Features
from ethosuc.operators.constraints import MOVABLE
from ethosuc.placement.rule import Rule


def rules(features: Features) -> dict[str, Rule]:
    rule = Rule(
        (*MOVABLE, *FLOATS), quantised=False, note="Stands for a resource variable's operator."
    )
    return {"READ_STATE": rule, "WRITE_STATE": rule}


def _read_state(builder: Builder, node: BoundOperator) -> None:
    builder.bind(node, builder.external_buffer(node.operator.inputs[0]))


def _write_state(builder: Builder, node: BoundOperator) -> None:
    state = builder.external_buffer(node.operator.outputs[0])
    # Views of the old contents get copies of their own. Those that nobody reads are dropped later.
    for tensor in [
        t for t, padded in builder.padded.items() if padded.inner.buffer == state.buffer
    ]:
        builder.value(tensor)
        del builder.padded[tensor]
    for tensor, array in builder.values.items():
        if array.buffer == state.buffer:
            builder.values[tensor] = builder.pack(array)
    value = builder.peek(node)
    if value.buffer != state.buffer:
        builder.copy(state.reshape(value.shape), value)


LOWERINGS: dict[str, Lowering] = {"READ_STATE": _read_state, "WRITE_STATE": _write_state}
