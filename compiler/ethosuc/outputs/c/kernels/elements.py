"""The one loop that runs an elementwise operator, or a whole chain of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator
from ethosuc.outputs.c.kernels.lanes import Lanes, Place
from ethosuc.outputs.c.kernels.loops import elements, need, nested_across
from ethosuc.outputs.c.kernels.statements import Counted, Lines, Statement, table


class Element:
    """This collects the statements that compute an element, and the tables that they read."""

    def __init__(self, lanes: Lanes, tables: dict[str, Counted]) -> None:
        self.lanes = lanes
        self.statements: list[Statement] = []
        self._tables = tables
        self._uses: Counter[str] = Counter()

    def name(self, stem: str) -> str:
        """Return a name that the kernel does not have yet."""
        self._uses[stem] += 1
        return stem if self._uses[stem] == 1 else f"{stem}_{self._uses[stem]}"

    def let(self, dtype: DType, stem: str, value: str) -> str:
        """Declare a constant, and return its name."""
        name = self.name(stem)
        self.statements.append(self.lanes.declare(dtype, name, value))
        return name

    def table(self, stem: str, element_type: str, values: Callable[[], Iterable[object]]) -> str:
        """Define a table, unless the other loop has done so, and return its name."""
        name = self.name(stem)
        if name not in self._tables:
            self._tables[name] = table(name, element_type, values())
        return name


# Given an operator, an `Element` and the name of each operand, a formula returns the result.
Formula: TypeAlias = Callable[..., str]


def one_loop(
    node: BoundOperator, parts: Sequence[Operator], formulas: Mapping[str, Formula]
) -> Lines:
    """Return a loop over the node's output, which the last of its parts makes."""
    graph, out, inputs = node.graph, node.output(), node.operator.inputs
    tables: dict[str, Counted] = {}

    def body(lanes: Lanes, target: Place, *sources: Place) -> Lines:
        element, names = Element(lanes, tables), {}
        for position, (index, source) in enumerate(zip(inputs, sources, strict=True)):
            dtype = graph.tensors[index].dtype
            names[index] = element.let(dtype, f"x{position}", lanes.load(dtype, source))
        for part in parts:
            step = BoundOperator(graph, part)
            operands = [names[index] for index in part.inputs]
            if len(operands) == 2 and operands[0] == operands[1]:  # Compilers warn of `x == x`.
                operands[1] = element.let(step.input(1).dtype, "same", operands[1])
            value = formulas[part.kind](step, element, *operands)
            if part is not parts[-1]:
                names[part.outputs[0]] = _keep(step, element, value)
        return [*element.statements, *lanes.store(out.dtype, target, value)]

    arrays = {"out0": elements(out.shape)}
    for position, index in enumerate(inputs):
        x = graph.tensors[index]
        need(len(inputs) > 1 or x.elements == out.elements, "whose shapes disagree")
        shape = out.shape if x.elements == out.elements else x.shape
        arrays[f"in{position}"] = elements(shape).broadcast_to(out.shape)
    loops = nested_across(arrays, body)
    return [*tables.values(), *loops]


def _keep(step: BoundOperator, element: Element, value: str) -> str:
    """Declare a result inside a chain. A float is rounded just as if it were stored."""
    dtype = step.output().dtype
    if dtype == DType.FLOAT32:
        value = element.lanes.call("ethosuc_unfused", value)
    return element.let(dtype, f"after_{step.kind.lower()}", value)
