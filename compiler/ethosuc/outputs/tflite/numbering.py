"""Numbers tensors so that NXP's delegate finds those of a job in any graph but the first.

The plan lists the offsets of all graphs' tensors in turn. The delegate looks a tensor up by its
number within its own graph, and so gets the offset of the first graph's tensor of that number.
We therefore start the first graph with an empty tensor for each such operand, at the same offset.
"""

from collections.abc import Sequence

from ethosuc.frontends.precompiled import UNPLANNED, is_npu_operator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Signature, Tensor

_PLACEHOLDER = Tensor("", DType.UINT8, (0,))


def renumbered_for_delegate(
    model: Model, plans: Sequence[Sequence[int]]
) -> tuple[Model, list[list[int]]]:
    """Return the same model, and each graph's offsets, with the tensors in their new order."""
    offsets: list[int] = []  # Of the placeholders that the first graph gets.
    orders: list[list[int | None]] = []  # For each graph, its old numbers; None is a placeholder.
    for graph, plan in zip(model.graphs[1:], plans[1:], strict=True):
        jobs = filter(is_npu_operator, graph.operators)
        operands = dict.fromkeys(i for job in jobs for i in job.inputs[4:] + job.outputs)
        others = (index for index in range(len(plan)) if index not in operands)
        orders.append([*[None] * (len(offsets) if operands else 0), *operands, *others])
        offsets += [plan[index] for index in operands]
    orders.insert(0, [*[None] * len(offsets), *range(len(plans[0]))])

    new_plans = [
        [UNPLANNED if old is None else plan[old] for old in order]
        for plan, order in zip(plans, orders, strict=True)
    ]
    new_plans[0][: len(offsets)] = offsets
    graphs = tuple(map(_reordered, model.graphs, orders))
    signatures = tuple(_signature(each, orders[each.graph]) for each in model.signatures)
    return model._replace(graphs=graphs, signatures=signatures), new_plans


def _reordered(graph: Graph, order: Sequence[int | None]) -> Graph:
    numbers = {old: new for new, old in enumerate(order)} | {ABSENT: ABSENT}

    def renumber(indices: Sequence[int]) -> tuple[int, ...]:
        return tuple(numbers[index] for index in indices)

    operators = (
        each._replace(
            inputs=renumber(each.inputs),
            outputs=renumber(each.outputs),
            intermediates=renumber(each.intermediates),
        )
        for each in graph.operators
    )
    tensors = tuple(_PLACEHOLDER if old is None else graph.tensors[old] for old in order)
    edges = renumber(graph.inputs), renumber(graph.outputs)
    return Graph(graph.name, tensors, tuple(operators), *edges)


def _signature(signature: Signature, order: Sequence[int | None]) -> Signature:
    inputs, outputs = (
        tuple((name, order.index(index)) for name, index in entries)
        for entries in (signature.inputs, signature.outputs)
    )
    return signature._replace(inputs=inputs, outputs=outputs)
