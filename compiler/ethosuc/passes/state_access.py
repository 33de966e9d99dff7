"""Makes ordinary operators reach `is_variable` tensors through READ_STATE and WRITE_STATE.

Later stages may then treat every other operand as a value that never changes.
"""

from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Graph
from ethosuc.passes.editor import Editor

_STATEFUL = kinds_with(Trait.STATEFUL)


def isolate_state(graph: Graph) -> Graph:
    editor = Editor(graph)
    states = {index for index, tensor in enumerate(graph.tensors) if tensor.state is not None}

    def stand_in(index: int) -> int:
        return editor.derive(index, graph.tensors[index])

    def read(index: int) -> int:
        return editor.emit("READ_STATE", (index,), stand_in(index)) if index in states else index

    for operator in graph.operators:
        if operator.kind in _STATEFUL or states.isdisjoint(operator.inputs + operator.outputs):
            editor.operators.append(operator)
            continue
        inputs = tuple(map(read, operator.inputs))
        written = {index: stand_in(index) for index in operator.outputs if index in states}
        outputs = tuple(written.get(index, index) for index in operator.outputs)
        editor.operators.append(operator._replace(inputs=inputs, outputs=outputs))
        for state, value in written.items():
            editor.emit("WRITE_STATE", (value,), state)
    editor.outputs = list(map(read, graph.outputs))
    return editor.finish()
