"""Which state a .tflite keeps in resource variables, and what each of those first holds.

A runtime such as NXP's delegate for LiteRT copies a job's inputs into an arena of its own, and
copies only its outputs back. So state must leave a job as an output. But LiteRT cannot delegate a
graph in which one tensor is both a job's input and its output, or is copied from its output: it
takes either for a cycle. Only a resource variable can carry the output round to the next inference.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.frontends.precompiled import STATE_VARIABLE_PREFIX
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Model, Tensor
from ethosuc.graph.state import reset_value


class Variables(NamedTuple):
    first_values: Mapping[int, Tensor]  # By state number: a constant that has the variable's name.
    # The graph that stores them: one of the model's, or a new one after those.
    initialiser: int | None


def resource_variables(compiled: CompiledModel) -> Variables:
    states = {}
    for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True):
        for step in plan.steps:
            # A CPU kernel that updates its own state in place does so under any runtime.
            if isinstance(step, NpuJob) or step.kind in ("READ_STATE", "WRITE_STATE"):
                tensors = (graph.tensors[i] for i in step.inputs + step.outputs if i != ABSENT)
                states.update({each.state: each for each in tensors if each.state is not None})
    if not states:
        return Variables({}, None)
    initialiser, stored = _initialiser(compiled.model)
    return Variables(
        {
            number: _first_value(number, state, stored.get(number))
            for number, state in sorted(states.items())
        },
        initialiser,
    )


def _initialiser(model: Model) -> tuple[int, dict[int | None, Tensor]]:
    """Return the graph that does nothing but store constants in state, and those by state number.

    The file assigns those constants directly, so it does not need that graph's job.
    """
    for call in model.graphs[0].operators:
        if call.kind == "CALL_ONCE":
            graph = model.graphs[call.calls[0]]
            stored = {
                graph.tensors[each.outputs[0]].state: graph.tensors[each.inputs[0]]
                for each in graph.operators
                if each.kind == "WRITE_STATE" and graph.tensors[each.inputs[0]].data is not None
            }
            if len(stored) == len(graph.operators):
                return call.calls[0], stored
    return len(model.graphs), {}


def _first_value(number: int, state: Tensor, stored: Tensor | None) -> Tensor:
    data = reset_value(state) if stored is None else stored.data
    assert data is not None
    # TFLite Micro's Reset() fills each byte of a variable with the zero point, whatever its type.
    quantization = state.quantization if state.dtype is DType.INT8 else None
    name = f"{STATE_VARIABLE_PREFIX}{number}"
    return Tensor(name, state.dtype, state.shape, quantization, data.reshape(state.shape))
