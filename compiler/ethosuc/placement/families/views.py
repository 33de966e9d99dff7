"""Operators that only choose or reorder the elements of one tensor."""

from __future__ import annotations

from ethosuc.npu.generation import Features
from ethosuc.placement.rule import Rule, constant_inputs, moving


def rules(features: Features) -> dict[str, Rule]:
    return {
        **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE", "UNPACK"), moving()),
        "SLICE": moving(constant_inputs("begin and size", 1, 2)),
        "SPLIT": moving(constant_inputs("axis", 0), data=1),
        "SPLIT_V": moving(constant_inputs("sizes and axis", 1, 2)),
        "STRIDED_SLICE": moving(constant_inputs("begin, end and strides", 1, 2, 3)),
        "TRANSPOSE": moving(constant_inputs("permutation", 1)),
    }
