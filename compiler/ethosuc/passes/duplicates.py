"""Gives one name to tensors that are known to be equal.

That is so for a RESHAPE that changes nothing, and for a conversion that is done twice. Other
repeated work is left: it is rare, and keeping its result alive could cost more SRAM than it saves.
"""

from ethosuc.graph.model import Graph, Operator, Tensor


def _layout(tensor: Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.quantization


def merge_duplicates(graph: Graph) -> Graph:
    tensors, fixed = graph.tensors, {*graph.inputs, *graph.outputs}
    same: dict[int, int] = {}
    conversions: dict[object, int] = {}
    renamed: dict[int, int] = {}  # The caller knows an output by its index, so that one wins.
    kept: list[Operator] = []
    for operator in graph.operators:
        if (
            operator.kind in ("DEQUANTIZE", "QUANTIZE", "RESHAPE")
            and not tensors[operator.outputs[0]].is_dynamic
        ):
            source, result = same.get(operator.inputs[0], operator.inputs[0]), operator.outputs[0]
            layout = _layout(tensors[result])
            if operator.kind != "RESHAPE":
                twin = conversions.setdefault((operator.kind, source, layout), result)
            else:
                twin = source if _layout(tensors[source]) == layout else result
            if twin != result and result not in fixed:
                same[result] = twin
                continue
            if twin != result and twin not in fixed and tensors[twin].data is None:
                fixed.add(twin)
                renamed[twin] = result
                continue
        kept.append(operator)
    if len(kept) == len(graph.operators):
        return graph
    final = {old: renamed.get(new, new) for old, new in same.items()} | renamed
    operators = (
        each._replace(
            inputs=tuple(final.get(index, index) for index in each.inputs),
            outputs=tuple(final.get(index, index) for index in each.outputs),
        )
        for each in kept
    )
    return graph._replace(operators=tuple(operators))
