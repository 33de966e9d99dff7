"""Checks that a model can run: its order, its calls, and each operator against its rule."""

from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import damaged
from ethosuc.frontends.precompiled import is_npu_operator, is_state_guard, scratch_operands
from ethosuc.frontends.tflite.micro import is_third_party
from ethosuc.frontends.tflite.operands import MisfitError, Operands, Shape, require
from ethosuc.frontends.tflite.rules import output_shapes
from ethosuc.frontends.tflite.tensors import check_shape
from ethosuc.graph.attributes import Calls
from ethosuc.graph.dtype import DType
from ethosuc.graph.evaluate import evaluate
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.graph.text import describe_operator, describe_tensor, format_type

_MOST_NESTING = 32
_SIZED_BY_VALUES = (
    "BROADCAST_TO", "FILL", "MIRROR_PAD", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "PAD",
    "PADV2", "RANGE", "SEGMENT_SUM", "SLICE", "SPLIT_V", "STRIDED_SLICE", "TILE", "TOPK_V2",
)  # fmt: skip


def with_checked_structure(model: Model) -> Model:
    """Return the model with its work tensors marked, or refuse its calls or its order."""
    _check_nesting(model.graphs, list(map(_callers, model.graphs)))
    graphs = tuple(map(_with_scratch, model.graphs))
    for graph in graphs:
        _check_order(graph)
    return model._replace(graphs=graphs)


def with_checked_shapes(model: Model) -> Model:
    """Return the model with the shapes that its converter left open filled in, or refuse it."""
    graphs = tuple(map(_with_shapes, model.graphs))
    for graph in graphs:
        for index, callees in _callers(graph).items():
            try:
                operands = Operands(graph.operators[index], graph.tensors)
                _check_call(operands, [graphs[callee] for callee in callees])
            except MisfitError as error:
                raise _invalid(graph, index, str(error)) from None
    return model._replace(graphs=graphs)


def _callers(graph: Graph) -> dict[int, tuple[int, ...]]:
    operators = enumerate(graph.operators)
    return {index: each.calls for index, each in operators if type(each.attributes) is Calls}


def _invalid(graph: Graph, index: int, cause: str) -> EthosucError:
    return EthosucError(
        f"an operator of graph {graph.name!r} is invalid: {cause}\n"
        f"{describe_operator(graph, index)}\n"
        "If the file is not damaged, export the model again, with fixed input shapes."
    )


def _check_nesting(graphs: Sequence[Graph], callers: Sequence[dict[int, tuple[int, ...]]]) -> None:
    """`callers` has, for each graph, the graphs that its operators run, by operator."""
    callees = {}
    for number, graph in enumerate(graphs):
        callees[number] = [callee for calls in callers[number].values() for callee in calls]
        for index, calls in callers[number].items():
            for callee in calls:
                if not 0 < callee < len(graphs):
                    raise _invalid(graph, index, f"it cannot run graph {callee}, of {len(graphs)}")
    if len(graphs) == 1:
        return
    import graphlib

    depths: dict[int, int] = {}
    try:
        for number in graphlib.TopologicalSorter(callees).static_order():
            depths[number] = max((depths[callee] + 1 for callee in callees[number]), default=0)
    except graphlib.CycleError as error:
        raise damaged(f"its graphs {error.args[1]} run one another in a cycle") from None
    if max(depths.values()) > _MOST_NESTING:
        raise EthosucError(f"control flow nests over {_MOST_NESTING} deep\nFlatten the model.")


def _with_scratch(graph: Graph) -> Graph:
    """Mark the inputs of third-party operators that get no value, and that nothing else reads."""
    unwritten = {i for each in graph.operators if is_third_party(each) for i in each.inputs}
    if not unwritten:
        return graph
    unwritten -= {ABSENT, *graph.inputs, *graph.outputs}
    for operator in graph.operators:
        unwritten -= {*operator.outputs, *(() if is_third_party(operator) else operator.inputs)}
    tensors = list(graph.tensors)
    for index in unwritten:
        tensor = tensors[index]
        if tensor.data is None and tensor.state is None and tensor.elements:
            tensors[index] = tensor._replace(is_scratch=True)
    return graph._replace(tensors=tuple(tensors))


def _check_order(graph: Graph) -> None:
    """Check that each tensor gets one value, before it is read."""
    tensors = graph.tensors
    known = {
        i
        for i, t in enumerate(tensors)
        if t.data is not None or t.state is not None or t.is_scratch
    }
    for index in graph.inputs:
        if index in known:
            raise damaged(
                f"an input is a variable, or is listed twice\n{describe_tensor(graph, index)}"
            )
        known.add(index)
    for index, operator in enumerate(graph.operators):
        if operator.kind == "CUSTOM" and is_npu_operator(operator):
            scratch_operands(graph, index)
            # Other compilers keep state in plain tensors, which such operators update in place.
            known.update(operator.inputs, operator.outputs)
            continue
        for operand in operator.inputs:
            if operand not in known and operand != ABSENT and tensors[operand].elements:
                if is_state_guard(graph, index):
                    break
                is_late = any(operand in other.outputs for other in graph.operators)
                cause = "is written only later, as in a cycle" if is_late else "has no value"
                raise _invalid(graph, index, f"its input {tensors[operand].name!r} {cause}")
        for result in operator.outputs:
            if result in known and tensors[result].state is None:
                raise _invalid(
                    graph, index, f"its output {tensors[result].name!r} has a value already"
                )
            known.add(result)
    for index in graph.outputs:
        if index not in known and tensors[index].elements:
            raise damaged(f"nothing writes an output\n{describe_tensor(graph, index)}")


def _with_shapes(graph: Graph) -> Graph:
    tensors = list(graph.tensors)
    # Shapes often come from arithmetic on other shapes, so these have what that works out to.
    solved = list(tensors)
    forms = list(map(_form, range(len(solved)), solved))
    # Layers repeat. An operator that is like one whose outputs needed no change needs none either.
    sound = set()
    for index, operator in enumerate(graph.operators):
        _, inputs, outputs, attributes, _, encoding = operator
        operand_forms = [forms[at] if at != ABSENT else None for at in inputs + outputs]
        likeness = id(encoding), id(attributes), len(inputs), *operand_forms
        if likeness not in sound:
            try:
                changed = _true_outputs(operator, solved)
            except MisfitError as error:
                raise _invalid(graph._replace(tensors=tuple(tensors)), index, str(error)) from None
            for result, tensor in changed.items():
                solved[result] = tensors[result] = tensor
                forms[result] = _form(result, tensor)
            if not changed:
                sound.add(likeness)
        if values := evaluate(operator, solved):
            for result, data in zip(outputs, values, strict=True):
                solved[result] = solved[result]._replace(data=data)
                forms[result] = _form(result, solved[result])
    return graph._replace(tensors=tuple(tensors))


def _form(index: int, tensor: Tensor) -> object:
    """Return what a rule can see of a tensor. Contents, state or many scales make it unique."""
    _, dtype, shape, quantization, data, state, signature, is_dynamic, _ = tensor
    is_usual = state is None and not (quantization and len(quantization.scales) > 1)
    return dtype if is_usual and data is None else index, data is None, shape, signature, is_dynamic


def _true_outputs(operator: Operator, tensors: Sequence[Tensor]) -> dict[int, Tensor]:
    """Check an operator against its rule. Return the outputs that the file does not have right."""
    operands = Operands(operator, tensors)
    shapes = output_shapes(operands)
    changed = {}
    for result in operator.outputs:
        if is_open(tensors[result]) and _sizes_follow_values(operands, shapes):
            changed[result] = tensors[result]._replace(is_dynamic=True)
    for result, shape in zip(operator.outputs, shapes or (), strict=False):
        tensor = changed.get(result, tensors[result])
        if shape != tensor.shape:
            changed[result] = _reshaped(tensor, shape, operator)
    return changed


def is_open(tensor: Tensor) -> bool:
    return -1 in (tensor.shape_signature or ())


def _sizes_follow_values(operands: Operands, shapes: list[Shape] | None) -> bool:
    """Tell an open size that only an inference settles from one that comes of an open batch."""
    inputs = [tensor for tensor in operands.inputs if tensor]
    if operands.kind in ("UNIQUE", "WHERE") or any(tensor.is_dynamic for tensor in inputs):
        return True
    return shapes is None and operands.kind in _SIZED_BY_VALUES and not any(map(is_open, inputs))


def _reshaped(tensor: Tensor, shape: Shape, operator: Operator) -> Tensor:
    """Give an output its true shape, if the file's is absent, a placeholder or as good as equal."""
    stored, signature = tensor.shape, tensor.shape_signature or ()
    is_placeholder = len(stored) == len(shape) == len(signature) and all(
        size == true or (size, declared) == (1, -1)
        for size, true, declared in zip(stored, shape, signature, strict=True)
    )
    is_alike = [size for size in stored if size != 1] == [size for size in shape if size != 1]
    is_fixed = tensor.state is not None or (tensor.quantization and tensor.quantization.scales[1:])
    require(
        (not stored or is_placeholder or is_alike or operator.kind == "CUSTOM") and not is_fixed,
        f"its inputs give {tensor.name!r} the shape {list(shape[:32])}",
    )
    check_shape(tensor.name, tensor.dtype, shape)
    return tensor._replace(shape=shape, shape_signature=signature if is_placeholder else None)


def _check_call(operands: Operands, callees: Sequence[Graph]) -> None:
    inputs = [operands.tensor(position) for position in range(len(operands.inputs))]
    takes = [[callee.tensors[i] for i in callee.inputs] for callee in callees]
    gives = [[callee.tensors[i] for i in callee.outputs] for callee in callees]
    if operands.kind == "WHILE":
        _check_condition(gives[0])
        for values in (*takes, gives[1], operands.outputs):
            _check_alike(inputs, values)
    elif operands.kind == "IF":
        _check_condition(inputs[:1])
        for arguments, results in zip(takes, gives, strict=True):
            _check_alike(inputs[1:], arguments)
            _check_alike(operands.outputs, results)
    elif operands.kind == "CALL_ONCE":
        require(not takes[0] and not gives[0], "its graph must have no inputs or outputs")


def _check_condition(values: Sequence[Tensor]) -> None:
    is_flag = [(value.dtype, value.elements) for value in values] == [(DType.BOOL, 1)]
    require(is_flag, "its condition must be one bool")


def _check_alike(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> None:
    require(len(ours) == len(theirs), f"it passes {len(ours)} values in place of {len(theirs)}")
    for one, other in zip(ours, theirs, strict=True):
        require(
            (one.dtype, one.elements) == (other.dtype, other.elements),
            f"{one.name!r}, {format_type(one)}, is passed as {other.name!r}, {format_type(other)}",
        )
