"""Pools."""

from collections.abc import Iterator

from ethosuc.graph.attributes import Window
from ethosuc.npu.generation import Features
from ethosuc.placement.node import Node
from ethosuc.placement.rule import QUANTISED, Rule, clamping_activation, constraint, same_type


@constraint("A window may cover at most 65536 elements.")
def window_size(node: Node) -> Iterator[str]:
    size = node.attributes(Window).size
    assert size is not None
    if size[0] * size[1] > 65536:
        yield f"'{node.input().name}' is pooled over {size[0]}x{size[1]}"


def rules(features: Features) -> dict[str, Rule]:
    rule = Rule(QUANTISED, (clamping_activation, same_type(0), window_size))
    return {"AVERAGE_POOL_2D": rule, "MAX_POOL_2D": rule}
