"""When TOSA's RESIZE runs on the NPU."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.tosa import Tosa
from ethosuc.npu.generation import Features
from ethosuc.placement.families.tosa_arithmetic import MAX_DEPTH, SIGNED, tosa_rule
from ethosuc.placement.rule import Rule, constraint

_MAX_SIDE = 16384  # TOSA's own limit.


@constraint(f"Height and width must be below {_MAX_SIDE}, and the depth at most {MAX_DEPTH}.")
def _images(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(), node.output()):
        if max(tensor.shape[1:3]) >= _MAX_SIDE or tensor.shape[3] > MAX_DEPTH:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


@constraint(
    "A bilinear resize of int16 must go straight into a RESCALE, and the numerators of its two "
    "scales must multiply to at most 65536."
)
def _sums_fit(node: BoundOperator) -> Iterator[str]:
    grid, x, out = node.attributes(Tosa).grid, node.input(), node.output()
    assert grid is not None
    if out.dtype is DType.INT64:
        yield f"'{out.name}' is int48"
    elif grid.bilinear and x.dtype is DType.INT16 and math.prod(grid.unit) > 2**16:
        yield f"'{x.name}' has numerators {grid.unit[0]} and {grid.unit[1]}"


def rules(features: Features) -> dict[str, Rule]:
    return {"tosa.RESIZE": tosa_rule((*SIGNED, DType.INT64), _images, _sums_fit)}
