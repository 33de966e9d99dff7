"""Models that already hold `ethos-u` operators, from this compiler or another."""

from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import Model, Operator

NPU_OPERATOR = "ethos-u"
PLAN_METADATA = "OfflineMemoryAllocation"
PROVENANCE_METADATA = "ethosuc"  # JSON: the compiler, the source, the target, inexact operators.
UNPLANNED = -1  # In a plan: a constant, or a tensor left to the interpreter.


def is_npu_operator(operator: Operator) -> bool:
    return isinstance(operator.attributes, Custom) and operator.attributes.code == NPU_OPERATOR


def is_compiled(model: Model) -> bool:
    return any(is_npu_operator(operator) for graph in model.graphs for operator in graph.operators)
