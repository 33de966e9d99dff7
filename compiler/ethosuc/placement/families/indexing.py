"""Operators that repeat, reverse or look up parts of a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ethosuc.graph.attributes import Axis
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.placement.rule import Rule, constant_inputs, constraint, moving

_MAX_LOOKUPS = 1024


@constraint("Indices must be int16, int32 or int64 and, if constant, within the tensor.")
def valid_indices(node: BoundOperator) -> Iterator[str]:
    x, indices = node.input(0), node.input(1)
    if indices.dtype not in (DType.INT16, DType.INT32, DType.INT64):
        yield f"'{indices.name}' is {indices.dtype.value}"
    elif indices.data is not None:
        if node.kind == "GATHER":
            sizes: tuple[int, ...] = (x.shape[node.attributes(Axis).axis],)
        else:
            sizes = x.shape[: indices.shape[-1]]
        values = indices.data.reshape(-1, len(sizes) or 1)
        wrong = values[(values < 0) | (values >= (sizes or 1))]
        if wrong.size:
            yield f"'{indices.name}' holds {wrong[0]}, for '{x.name}' of shape {list(x.shape)}"


@constraint(
    f"With indices computed at run time, the axes before theirs may hold at most {_MAX_LOOKUPS} "
    "elements."
)
def few_lookups(node: BoundOperator) -> Iterator[str]:
    x = node.input(0)
    if (
        node.input(1).data is None
        and math.prod(x.shape[: node.attributes(Axis).axis]) > _MAX_LOOKUPS
    ):
        yield f"'{x.name}' has shape {list(x.shape)}"


def rules(features: Features) -> dict[str, Rule]:
    if Op.GATHER in features.ops:
        gather, gather_nd = moving(valid_indices, few_lookups), moving(valid_indices)
    else:
        constant = constant_inputs("indices", 1)._replace(remedy="An Ethos-U85 takes any indices.")
        gather = gather_nd = moving(constant, valid_indices)
    return {
        "BROADCAST_TO": moving(),
        "GATHER": gather,
        "GATHER_ND": gather_nd,
        "REVERSE_V2": moving(constant_inputs("axes", 1)),
        "TILE": moving(),
    }
