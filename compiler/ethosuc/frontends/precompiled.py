"""Models that already hold `ethos-u` operators, from this compiler or another.

Such an operator's inputs are its payload, constants, scratch and fast scratch, then the tensors
that it reads. Only that order gives a tensor its role: names mean nothing.
"""

import struct
from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import ABSENT, Graph, Model, Operator
from ethosuc.graph.text import describe_operator
from ethosuc.graph.uses import producers

NPU_OPERATOR = "ethos-u"
DELEGATE_NPU = "ethos-u65-256"  # That of the i.MX93, which NXP's delegate for LiteRT drives.
PLAN_METADATA = "OfflineMemoryAllocation"
PROVENANCE_METADATA = "ethosuc"  # JSON: the compiler, the source, the target, inexact operators.
STATE_VARIABLE_PREFIX = (
    "ethos_u_state_"  # Names the variables that our files add, and their copies.
)
UNPLANNED = -1  # In a plan: a constant, or a tensor left to the interpreter.

_RECOMPILE = "Compile the source model again."


def is_npu_operator(operator: Operator) -> bool:
    return isinstance(operator.attributes, Custom) and operator.attributes.code == NPU_OPERATOR


def is_compiled(model: Model) -> bool:
    return any(any(map(is_npu_operator, graph.operators)) for graph in model.graphs)


def scratch_operands(graph: Graph, index: int) -> tuple[int, ...]:
    """Return the scratch and fast scratch of an `ethos-u` operator, or refuse it."""
    inputs = graph.operators[index].inputs
    for position, role in ((2, "scratch"), (3, "fast scratch")):
        if position >= len(inputs) or not _can_be_scratch(graph, inputs[position]):
            cause = f"{role} tensor not found: input {position} must be working memory"
            raise unusable(graph, index, cause)
    if ABSENT in inputs:
        raise unusable(graph, index, "an input is missing")
    if graph.tensors[inputs[0]].data is None:
        raise unusable(graph, index, "command stream not found: input 0 must be a constant")
    return inputs[2:4]


def _can_be_scratch(graph: Graph, index: int) -> bool:
    if index == ABSENT or index in graph.inputs or index in graph.outputs:
        return False
    tensor = graph.tensors[index]
    return tensor.data is None and len(tensor.shape) == 1 and tensor.dtype.size_bytes == 1


def unusable(graph: Graph, index: int, cause: str) -> EthosucError:
    return EthosucError(f"{cause}\n{describe_operator(graph, index)}\n{_RECOMPILE}")


def is_state_guard(graph: Graph, index: int) -> bool:
    """Tell whether an operator is the last RESHAPE by which our files keep their state alive."""
    operator = graph.operators[index]
    if operator.kind != "RESHAPE" or index != len(graph.operators) - 1 or len(operator.inputs) != 1:
        return False
    source = operator.inputs[0]
    is_written = source in graph.inputs or source in producers(graph)
    return not is_written and not set(operator.outputs) & set(graph.outputs)


def without_state_copies(
    model: Model, plans: Sequence[Sequence[int]]
) -> tuple[Model, list[tuple[int, ...]]]:
    """Return a model of ours, and its plans, with the state back where the jobs use it.

    The file copies state to and from variables around each job, which generated C has no need of.
    Those variables must have been turned into state.
    """
    copies = [_state_copies(graph) for graph in model.graphs]
    homes = {
        graph.tensors[state].state: plan[copy]
        for graph, plan, each in zip(model.graphs, plans, copies, strict=True)
        for copy, state in each.items()
    }
    longer_plans = [
        (*plan, *(homes.get(tensor.state, UNPLANNED) for tensor in graph.tensors[len(plan) :]))
        for graph, plan in zip(model.graphs, plans, strict=True)
    ]
    return model._replace(graphs=tuple(map(_using_states, model.graphs, copies))), longer_plans


def _state_copies(graph: Graph) -> dict[int, int]:
    """Map each copy that one of our files makes to the tensor of its state."""
    pairs = [(op.outputs[0], op.inputs[0]) for op in graph.operators if op.kind == "READ_STATE"]
    pairs += [(op.inputs[0], op.outputs[0]) for op in graph.operators if op.kind == "WRITE_STATE"]
    return {
        copy: state
        for copy, state in pairs
        if graph.tensors[copy].name.startswith(STATE_VARIABLE_PREFIX)
        and graph.tensors[copy].data is None
    }


def _using_states(graph: Graph, copies: dict[int, int]) -> Graph:
    operators = (
        operator._replace(
            inputs=tuple(copies.get(index, index) for index in operator.inputs),
            outputs=tuple(index for index in operator.outputs if index not in copies),
        )
        for operator in graph.operators
        if operator.kind not in ("READ_STATE", "WRITE_STATE")
        or copies.keys().isdisjoint(operator.inputs + operator.outputs)
    )
    return graph._replace(operators=tuple(operators))


def offline_plan(model: Model) -> list[tuple[int, ...]]:
    """Return each graph's arena offsets, one for each tensor."""
    counts = [len(graph.tensors) for graph in model.graphs]
    plans = [data for name, data in model.metadata if name == PLAN_METADATA]
    if not plans:
        raise EthosucError(f"the compiled model has no {PLAN_METADATA} plan\n{_RECOMPILE}")
    words = struct.unpack_from(f"<{len(plans[-1]) // 4}i", plans[-1])
    if words[2:3] != (sum(counts),) or len(words) < 3 + sum(counts) or min(words[2:]) < UNPLANNED:
        raise EthosucError(
            f"the {PLAN_METADATA} plan does not fit the model's {sum(counts)} tensors\n{_RECOMPILE}"
        )
    offsets = iter(words[3:])
    return [tuple(next(offsets) for _ in range(count)) for count in counts]
