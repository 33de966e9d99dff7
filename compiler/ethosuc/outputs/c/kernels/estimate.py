"""The instructions of a CPU step, by the estimate that comes with its kernel."""

from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Rows
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import Graph, Operator
from ethosuc.outputs.c.kernels.catalogue import call_for
from ethosuc.outputs.c.kernels.costs import conversion_instructions
from ethosuc.outputs.c.user_functions import UserFunctions

_REQUEST_INSTRUCTIONS = 25  # To ask the firmware for rows, besides what it then does.


def step_instructions(graph: Graph, step: Operator) -> int | None:
    """Return the instructions for one run of a step, or None if we have no kernel for it."""
    if isinstance(step.attributes, Rows):
        return _reading_rows(BoundOperator(graph, step))
    if (
        step.kind != "CUSTOM"
        and step.outputs
        and not any(graph.tensors[i].elements for i in step.outputs)
    ):
        return 0
    user_functions = UserFunctions("")
    try:
        function = call_for(step, graph, user_functions).function
    except EthosucError:
        return None
    return None if user_functions.prototypes else function.instructions


def _reading_rows(node: BoundOperator) -> int:
    """Floats are asked for and quantised a row at a time."""
    if len(node.operator.outputs) == 1:
        return _REQUEST_INSTRUCTIONS
    row = _REQUEST_INSTRUCTIONS + conversion_instructions(node.output(1), node.output(0))
    return round(len(node.attributes(Rows).rows) * row)
