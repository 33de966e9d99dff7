"""Turns resource variables into state, so that the NPU can read and write them itself.

A variable that starts as what a reset gives needs no initialiser, and an int8 one can start as
any one value: a reset fills it with its zero point, which nothing else looks at.
"""

from collections.abc import Mapping, Sequence

from ethosuc.graph.attributes import VariableName
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Quantization, Tensor
from ethosuc.graph.uses import entry_graphs, unused_state_numbers
from ethosuc.passes.dead_code import remove_graphs
from ethosuc.passes.editor import Editor

_Handles = dict[int, VariableName]  # By tensor.
_ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")


def variables_to_state(model: Model) -> Model:
    """Convert every variable or, if one is used in a way that state cannot be, none."""
    handles = _resolve_handles(model)
    if handles is None:
        return model
    initialiser = _initialiser(model)
    first_values = (
        _accesses([model.graphs[initialiser]], [handles[initialiser]]) if initialiser else {}
    )
    states, reset, numbers = {}, set(), unused_state_numbers(model)
    for name, values in _accesses(model.graphs, handles).items():
        # TFLite Micro fills a variable that has no initial value with its zero point.
        like = values[0]
        fill = _uniform_fill(first_values[name][-1]) if name in first_values else like.zero_point
        if fill == 0 or (fill in range(-128, 128) and like.dtype is DType.INT8):
            reset.add(name)
        if not _have_one_layout(values) or not (name in reset or name in first_values):
            return model
        states[name] = _state(name, like, fill or 0, next(numbers))

    graphs = []
    for number, (graph, names) in enumerate(zip(model.graphs, handles, strict=True)):
        kept = list(graph.operators)
        if initialiser and number == initialiser:
            kept = [each for each in kept if each.inputs and names[each.inputs[0]] not in reset]
        elif initialiser and reset.issuperset(first_values):
            kept = [each for each in kept if each.kind != "CALL_ONCE"]
        graphs.append(_rewrite(graph._replace(operators=tuple(kept)), names, states))
    return remove_graphs(model._replace(graphs=tuple(graphs)), {initialiser} - {0})


def back_variables_with_state(model: Model) -> Model:
    """Keep the variables' operators, and give each access the state that holds its bytes.

    READ_VARIABLE gets that as a second input, and ASSIGN_VARIABLE as an output.
    """
    handles = _resolve_handles(model)
    accesses = _accesses(model.graphs, handles) if handles else {}
    if handles is None or not all(map(_have_one_layout, accesses.values())):
        return model
    numbers = unused_state_numbers(model)
    states = {
        name: _state(name, like, like.zero_point, next(numbers))
        for name, (like, *_) in accesses.items()
    }
    graphs = zip(model.graphs, handles, strict=True)
    return model._replace(graphs=tuple(_backed(graph, names, states) for graph, names in graphs))


def without_backing(operator: Operator) -> Operator:
    """Return an operator as TFLite knows it, without what `back_variables_with_state` added."""
    if operator.kind == "READ_VARIABLE":
        return operator._replace(inputs=operator.inputs[:1])
    return operator._replace(outputs=()) if operator.kind == "ASSIGN_VARIABLE" else operator


def _backed(graph: Graph, names: _Handles, states: Mapping[VariableName, Tensor]) -> Graph:
    editor = Editor(graph)
    indices = _add_states(editor, graph, names, states)
    for operator in graph.operators:
        state = (indices[names[operator.inputs[0]]],) if operator.kind in _ACCESSES else ()
        if operator.kind == "READ_VARIABLE":
            editor.operators.append(operator._replace(inputs=operator.inputs + state))
        else:
            editor.operators.append(operator._replace(outputs=operator.outputs + state))
    return editor.finish()


def variable_accesses(model: Model) -> dict[VariableName, list[Tensor]]:
    """Return the values that each variable gives and takes; nothing if that cannot be known."""
    handles = _resolve_handles(model)
    return _accesses(model.graphs, handles) if handles else {}


def _accesses(
    graphs: Sequence[Graph], handles: Sequence[_Handles]
) -> dict[VariableName, list[Tensor]]:
    """Return the values that are read from, or assigned to, each variable."""
    values: dict[VariableName, list[Tensor]] = {}
    for graph, names in zip(graphs, handles, strict=True):
        for operator in graph.operators:
            if operator.kind in _ACCESSES:
                handle, value = operator.inputs + operator.outputs
                values.setdefault(names[handle], []).append(graph.tensors[value])
    return values


def _state(name: VariableName, like: Tensor, fill: int, number: int) -> Tensor:
    is_int8 = like.dtype is DType.INT8
    quantization = Quantization((like.scale,), (fill,)) if is_int8 else like.quantization
    return Tensor(name.shared_name or like.name, like.dtype, like.shape, quantization, state=number)


def _resolve_handles(model: Model) -> list[_Handles] | None:
    """Return the variable behind each resource tensor, or None if that cannot be known."""
    handles: list[_Handles] = [{} for _ in model.graphs]
    pending = entry_graphs(model)
    entries, seen = set(pending), set(pending)
    for number in pending:
        names = handles[number]
        for operator in model.graphs[number].operators:
            if isinstance(operator.attributes, VariableName):
                names[operator.outputs[0]] = operator.attributes
            arguments = operator.inputs[operator.kind == "IF" :]
            for callee in operator.calls:
                pairs = zip(model.graphs[callee].inputs, arguments, strict=False)
                passed = {inner: names[outer] for inner, outer in pairs if outer in names}
                if callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
                    handles[callee] = passed
                elif not passed.items() <= handles[callee].items():
                    return None
            if operator.kind == "WHILE":
                body = model.graphs[operator.calls[1]]
                for position, outer in enumerate(arguments):
                    if outer in names and body.outputs[position] == body.inputs[position]:
                        names[operator.outputs[position]] = names[outer]
    for number, (graph, names) in enumerate(zip(model.graphs, handles, strict=True)):
        if not _uses_are_plain(graph, names) or (
            number in entries and names.keys() & graph.outputs
        ):
            return None
    return handles


def _uses_are_plain(graph: Graph, names: _Handles) -> bool:
    """Tell whether all handles are known, and are only read, assigned or passed on."""
    for operator in graph.operators:
        for index in operator.inputs + operator.outputs:
            if index != ABSENT and graph.tensors[index].dtype is DType.RESOURCE:
                is_plain = operator.kind in (*_ACCESSES, "IF", "VAR_HANDLE", "WHILE")
                if index not in names or not is_plain:
                    return False
    return True


def _have_one_layout(values: Sequence[Tensor]) -> bool:
    layouts = {(value.dtype, value.elements) for value in values}
    return len(layouts) == 1 and values[0].size_bytes > 0 and values[0].dtype is not DType.RESOURCE


def _initialiser(model: Model) -> int:
    """Return the graph that only stores constants, before all else runs; 0 if there is none."""
    numbers = set()
    for graph in model.graphs:
        is_early = True
        for operator in graph.operators:
            if operator.kind == "CALL_ONCE":
                numbers.add(operator.calls[0] if is_early else 0)
            elif operator.kind in _ACCESSES or operator.calls:
                is_early = False
    if len(numbers) != 1 or not any(each.kind == "CALL_ONCE" for each in model.graphs[0].operators):
        return 0
    (number,) = numbers
    graph = model.graphs[number]
    stores_constants = all(
        each.kind == "VAR_HANDLE"
        or (each.kind == "ASSIGN_VARIABLE" and graph.tensors[each.inputs[1]].data is not None)
        for each in graph.operators
    )
    return number if stores_constants else 0


def _uniform_fill(tensor: Tensor) -> int | None:
    """Return the signed byte that a constant consists of, if it is all one."""
    assert tensor.data is not None
    raw = tensor.data.ravel().view("int8")
    return int(raw[0]) if raw.size and (raw == raw[0]).all() else None


def _add_states(
    editor: Editor, graph: Graph, names: _Handles, states: Mapping[VariableName, Tensor]
) -> dict[VariableName, int]:
    """Add a tensor for each variable that a graph reads or assigns, and return their indices."""
    used = dict.fromkeys(
        names[each.inputs[0]] for each in graph.operators if each.kind in _ACCESSES
    )
    return {name: editor.add(states[name]) for name in used}


def _rewrite(graph: Graph, names: _Handles, states: Mapping[VariableName, Tensor]) -> Graph:
    editor = Editor(graph)
    indices = _add_states(editor, graph, names, states)

    def without_handles(operands: Sequence[int]) -> tuple[int, ...]:
        return tuple(index for index in operands if index not in names)

    for operator in graph.operators:
        if operator.kind == "READ_VARIABLE":
            editor.emit("READ_STATE", (indices[names[operator.inputs[0]]],), operator.outputs[0])
        elif operator.kind == "ASSIGN_VARIABLE":
            editor.emit("WRITE_STATE", operator.inputs[1:], indices[names[operator.inputs[0]]])
        elif operator.kind != "VAR_HANDLE":
            inputs, outputs = without_handles(operator.inputs), without_handles(operator.outputs)
            editor.operators.append(operator._replace(inputs=inputs, outputs=outputs))
    return editor.finish()._replace(
        inputs=without_handles(graph.inputs), outputs=without_handles(graph.outputs)
    )
