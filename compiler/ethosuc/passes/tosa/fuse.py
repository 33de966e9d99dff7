"""The TOSA passes, in the order they run."""

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.graph.tosa import Result
from ethosuc.passes.tosa.draft import Draft, settings_of
from ethosuc.passes.tosa.evaluate import ELEMENTWISE, evaluate
from ethosuc.passes.tosa.overflow import rule_out_overflow
from ethosuc.passes.tosa.rescales import absorb_operands, absorb_results, shifts_as_rescales
from ethosuc.passes.tosa.softmax import replace_softmaxes
from ethosuc.passes.tosa.tables import make_tables

# These mean what TFLite's operators do. They keep their own kinds while they may join a table.
_TFLITE_KINDS = {
    "tosa.CAST": "CAST",
    "tosa.LOGICAL_AND": "LOGICAL_AND",
    "tosa.LOGICAL_NOT": "LOGICAL_NOT",
    "tosa.LOGICAL_OR": "LOGICAL_OR",
    "tosa.LOGICAL_XOR": "NOT_EQUAL",
    "tosa.SELECT": "SELECT_V2",
}


def fuse_tosa(model: Model, can_scatter: bool = False) -> Model:
    return model._replace(graphs=tuple(_fuse(graph, can_scatter) for graph in model.graphs))


def _fuse(graph: Graph, can_scatter: bool) -> Graph:
    if any(operator.kind == "tosa.SCATTER" for operator in graph.operators):
        from ethosuc.passes.tosa.scatter import expand_scatters

        graph = expand_scatters(graph, can_scatter)
    draft = Draft(graph)
    replace_softmaxes(draft)
    shifts_as_rescales(draft)
    # Constants are folded after this, so that one which is widened for an ADD stays narrow.
    absorb_operands(draft)
    _fold_constants(draft)
    rule_out_overflow(draft)
    absorb_results(draft)
    make_tables(draft)
    _take_tflites_kinds(draft)
    _write_constant_outputs(draft, graph.outputs)
    return draft.graph()


def _fold_constants(draft: Draft) -> None:
    for operator in draft.live():
        inputs = [draft.tensors[index].data for index in operator.inputs]
        constants = [data for data in inputs if data is not None]
        out = draft.tensors[operator.outputs[0]]
        # Broadcasting could make a small file's constants fill the host's memory.
        if len(constants) < len(inputs) or out.elements > max(data.size for data in constants):
            continue
        if operator.kind == "RESHAPE":
            values = constants[0]
        elif operator.kind in ELEMENTWISE:
            values = evaluate(operator, draft.tensors, constants).astype(out.dtype.value)
        else:
            continue
        draft.tensors[operator.outputs[0]] = out._replace(data=values.reshape(out.shape))


def _take_tflites_kinds(draft: Draft) -> None:
    for operator in draft.live():
        if operator.kind in _TFLITE_KINDS:
            (out,), settings = operator.outputs, settings_of(operator)
            if settings.result == Result() and not _saturates(draft, operator):
                draft.write(out, _TFLITE_KINDS[operator.kind], *operator.inputs)
            else:
                draft.write(out, "tosa.RESCALE", *operator.inputs, settings=settings)


def _saturates(draft: Draft, operator: Operator) -> bool:
    """Tell a CAST to a narrower type that need not, or must not, keep the low bits."""
    before, after = (draft.tensors[each[0]].dtype for each in (operator.inputs, operator.outputs))
    narrows = after is not DType.BOOL and after.size_bytes < before.size_bytes
    return narrows and not settings_of(operator).may_overflow


def _write_constant_outputs(draft: Draft, outputs: tuple[int, ...]) -> None:
    """Copy each constant output with a RESHAPE, since outputs must lie in the arena."""
    for index in outputs:
        tensor = draft.tensors[index]
        if tensor.data is not None:
            draft.tensors[index] = tensor._replace(data=None)
            draft.write(index, "RESHAPE", draft.constant(index, tensor.data, tensor.dtype))
