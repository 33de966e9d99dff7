"""Control flow and variables. They mean what TFLite's operators do, and take those kinds."""

from collections.abc import Callable, Mapping, Sequence

from ethosuc.frontends.flatbuffer import damaged
from ethosuc.frontends.tosa.entry import Entry
from ethosuc.graph.attributes import Calls, VariableName
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Operator, Tensor

CALLS = {"COND_IF": "IF", "WHILE_LOOP": "WHILE"}

# Reads the block that has a name, and returns its graph and that graph's index in the model.
GraphLookup = Callable[[str], tuple[Graph, int]]


def convert_call(entry: Entry, graph_named: GraphLookup) -> Operator:
    (first, first_index), (second, second_index) = (
        graph_named(entry.settings.text(slot)) for slot in (0, 1)
    )
    arguments = [entry.tensors[index] for index in entry.inputs]
    results = [entry.tensors[index] for index in entry.outputs]
    if entry.kind == "COND_IF":
        conditions, arguments, bodies = arguments[:1], arguments[1:], [first, second]
    else:
        entry.require(_layouts(arguments) == _layouts(results), "outputs for its inputs")
        conditions, bodies = _tensors(first, first.outputs), [second]
    entry.require([(t.dtype, t.elements) for t in conditions] == [(DType.BOOL, 1)], "condition")
    for graph in (first, second):
        entry.require(_layouts(_tensors(graph, graph.inputs)) == _layouts(arguments), "inputs")
    for graph in bodies:
        entry.require(_layouts(_tensors(graph, graph.outputs)) == _layouts(results), "outputs")
    calls = Calls((first_index, second_index))
    return Operator(CALLS[entry.kind], entry.inputs, entry.outputs, calls)


def _tensors(graph: Graph, indices: Sequence[int]) -> list[Tensor]:
    return [graph.tensors[index] for index in indices]


def _layouts(tensors: Sequence[Tensor]) -> list[tuple[DType, int]]:
    """Return what must agree across a call. Exporters mix the shapes [] and [1] there."""
    return [(tensor.dtype, tensor.elements) for tensor in tensors]


class Variables:
    """These are a model's variables, by name, each with its type, shape and initial value."""

    def __init__(self) -> None:
        self._declared: dict[str, Tensor] = {}

    def declare(self, name: str, tensor: Tensor) -> Tensor:
        """Record a variable tensor, and return the handle that takes its place in the graph."""
        known = self._declared.setdefault(name, tensor)
        if _layouts([known]) != _layouts([tensor]):
            raise damaged(f"the variable {name!r} has two types or shapes")
        if known.data is None:
            self._declared[name] = tensor
        return Tensor(tensor.name, DType.RESOURCE, ())

    def access(self, entry: Entry, handles: Mapping[int, str]) -> Operator:
        """Convert an operator that has a variable as an operand. `handles` names them by tensor."""
        if entry.kind not in ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE"):
            raise entry.cannot_run(
                "It must not use a variable directly.",
                "Export the model with VARIABLE_READ and VARIABLE_WRITE.",
            )
        entry.operands(1)
        (source,), (target,) = entry.inputs, entry.outputs
        entry.require((source in handles) != (target in handles), "operands")
        handle, value = (source, target) if source in handles else (target, source)
        variable = self._declared[handles[handle]]
        entry.require(_layouts([variable]) == _layouts([entry.tensors[value]]), "type or shape")
        if source in handles:
            return Operator("READ_VARIABLE", (handle,), (value,))
        return Operator("ASSIGN_VARIABLE", (handle, value), ())

    def initialiser(self) -> Graph | None:
        """Return the graph that stores the initial values, if there are any."""
        tensors: list[Tensor] = []
        operators: list[Operator] = []
        for name, value in self._declared.items():
            if value.data is not None:
                handle = len(tensors)
                tensors += [Tensor(name, DType.RESOURCE, ()), value]
                assign = Operator("ASSIGN_VARIABLE", (handle, handle + 1), ())
                operators += [handle_operator(name, handle), assign]
        return Graph("initialise", tuple(tensors), tuple(operators), (), ()) if tensors else None


def handle_operator(name: str, handle: int) -> Operator:
    return Operator("VAR_HANDLE", (), (handle,), VariableName("", name))
