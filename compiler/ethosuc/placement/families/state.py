"""Reads and writes of what resource variables have become."""

from __future__ import annotations

from ethosuc.frontends.quantising import FLOATS
from ethosuc.npu.generation import Features
from ethosuc.placement.rule import MOVABLE, Rule


def rules(features: Features) -> dict[str, Rule]:
    rule = Rule(
        (*MOVABLE, *FLOATS), quantised=False, note="Stands for a resource variable's operator."
    )
    return {"READ_STATE": rule, "WRITE_STATE": rule}
