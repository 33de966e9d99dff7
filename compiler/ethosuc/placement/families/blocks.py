"""Operators that trade space for depth or batch."""

from __future__ import annotations

from ethosuc.npu.generation import Features
from ethosuc.placement.rule import Rule, constant_inputs, moving


def rules(features: Features) -> dict[str, Rule]:
    return {
        "BATCH_TO_SPACE_ND": moving(constant_inputs("block shape and crops", 1, 2)),
        "DEPTH_TO_SPACE": moving(),
        "SPACE_TO_BATCH_ND": moving(constant_inputs("block shape and paddings", 1, 2)),
        "SPACE_TO_DEPTH": moving(),
    }
