"""Works out every tensor's shape from new shapes of a model's inputs.

Converters compute the sizes of reshapes, resizes and paddings from SHAPE, so values that can be
known are followed along with the shapes. Those operators stay, for the passes to fold.
"""

from collections.abc import Mapping, Sequence

from ethosuc.errors import EthosucError
from ethosuc.frontends.tflite.operands import MisfitError, Operands, Shape, require
from ethosuc.frontends.tflite.rules import output_shapes
from ethosuc.frontends.tflite.tensors import check_shape
from ethosuc.graph.evaluate import evaluate
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.graph.text import describe_operator

_OTHER_SIZES = "Give --input-shape sizes that the model was made for, such as those it trained on."
_EXPORT_FIXED = "Export the model with fixed input shapes."


class _UnknownShapeError(MisfitError):
    """An operator's result has an open size, and no rule tells it."""


def resized(model: Model, shapes: Mapping[tuple[int, int], Shape]) -> Model:
    """Return the model with these shapes, by graph and tensor, and with all that follow."""
    resizer = _Resizer(model)
    for number in dict.fromkeys(graph for graph, _ in shapes):
        graph = model.graphs[number]
        inputs = [(graph.tensors[index], shapes.get((number, index))) for index in graph.inputs]
        resizer.run(number, [_with_shape(t, shape or t.shape) for t, shape in inputs])
    return model._replace(graphs=tuple(resizer.graphs))


class _Resizer:
    def __init__(self, model: Model) -> None:
        self.graphs = list(model.graphs)
        self._calls: dict[int, tuple[object, list[Tensor]]] = {}  # The arguments and the results.

    def run(self, number: int, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Resize a graph for its arguments, and return its outputs."""
        key = [(each.shape, each.data is not None and each.data.tobytes()) for each in arguments]
        if number not in self._calls:
            self._calls[number] = key, self._resize(number, arguments)
        first_key, results = self._calls[number]
        if key != first_key:
            raise _UnknownShapeError(f"graph {number} also runs with other arguments")
        return results

    def _resize(self, number: int, arguments: Sequence[Tensor]) -> list[Tensor]:
        graph = self.graphs[number]
        require(len(arguments) == len(graph.inputs), "it passes the wrong number of values")
        solved = list(graph.tensors)  # With true shapes, and with contents where those are known.
        for index, argument in zip(graph.inputs, arguments, strict=True):
            solved[index] = _with_shape(solved[index], argument.shape)._replace(data=argument.data)
        for position, operator in enumerate(graph.operators):
            try:
                self._follow(operator, graph.tensors, solved)
            except MisfitError as error:
                raise _refusal(_with_shapes_of(graph, solved), position, error) from None
        self.graphs[number] = _with_shapes_of(graph, solved)
        return [solved[index] for index in graph.outputs]

    def _follow(self, operator: Operator, stored: Sequence[Tensor], solved: list[Tensor]) -> None:
        if operator.kind in ("IF", "WHILE"):
            shapes = self._call(operator, solved)
        else:
            shapes = _result_shapes(operator, stored, solved)
        require(len(shapes) == len(operator.outputs), "it gets the wrong number of values")
        for index, shape in zip(operator.outputs, shapes, strict=True):
            least = min(stored[index].elements, 1)
            require(min(shape, default=1) >= least, "its input is too small to give a result")
            solved[index] = _with_shape(solved[index], shape)
        for index, data in zip(operator.outputs, evaluate(operator, solved) or (), strict=False):
            solved[index] = solved[index]._replace(data=data)

    def _call(self, operator: Operator, solved: Sequence[Tensor]) -> list[Shape]:
        arguments = [solved[index] for index in operator.inputs]
        if operator.kind == "IF":
            one, other = (_shapes(self.run(callee, arguments[1:])) for callee in operator.calls)
            require(one == other, "its branches give different shapes")
            return one
        condition, body = operator.calls
        passed = zip(arguments, self.graphs[body].inputs, self.graphs[body].outputs, strict=False)
        # Only a value that the body hands on untouched is the same in every round.
        steady = [each if new == old else each._replace(data=None) for each, old, new in passed]
        self.run(condition, steady)
        require(_shapes(self.run(body, steady)) == _shapes(arguments), "its values change shape")
        return _shapes(arguments)


def _result_shapes(
    operator: Operator, stored: Sequence[Tensor], solved: Sequence[Tensor]
) -> list[Shape]:
    operands = Operands(operator, solved)
    outputs = operands.outputs
    # Some rules fall back on the shape in the file, which is a placeholder here.
    operands.outputs = [each._replace(shape=(0,)) for each in outputs]
    try:
        if shapes := output_shapes(operands):
            return shapes
    except MisfitError:
        pass
    operands.outputs = outputs
    shapes = output_shapes(operands) or _shapes(outputs)
    inputs = [(stored[index], solved[index]) for index in operator.inputs if index != ABSENT]
    has_old_shapes = all(old.shape == new.shape for old, new in inputs)
    if operator.kind == "ASSIGN_VARIABLE" and not has_old_shapes:
        raise _UnknownShapeError("a variable cannot change its size")
    is_as_stored = has_old_shapes and all(old.data is new.data for old, new in inputs)
    for output in outputs:
        # An open batch is 1 as long as the operator sees what the file expects.
        if -1 in (output.shape_signature or ())[is_as_stored:]:
            raise _UnknownShapeError(f"the shape of {output.name!r} cannot be worked out")
    return shapes


def _shapes(tensors: Sequence[Tensor]) -> list[Shape]:
    return [tensor.shape for tensor in tensors]


def _with_shape(tensor: Tensor, shape: Shape) -> Tensor:
    check_shape(tensor.name, tensor.dtype, shape)
    return tensor._replace(shape=shape, shape_signature=None)


def _with_shapes_of(graph: Graph, solved: Sequence[Tensor]) -> Graph:
    pairs = zip(graph.tensors, solved, strict=True)
    return graph._replace(tensors=tuple(new._replace(data=old.data) for old, new in pairs))


def _refusal(graph: Graph, position: int, error: MisfitError) -> EthosucError:
    fix = _EXPORT_FIXED if isinstance(error, _UnknownShapeError) else _OTHER_SIZES
    return EthosucError(
        f"an operator of graph {graph.name!r} does not take the shapes that follow from "
        f"--input-shape: {error}\n{describe_operator(graph, position)}\n{fix}"
    )
