"""Which family each kind of operator belongs to.

A family is a module of one name in both `placement.families` and `lowering.families`. It is
imported only when a model uses it.
"""

from __future__ import annotations

import functools
import importlib

from ethosuc.npu.generation import Features
from ethosuc.placement.rule import Rule

_KINDS = {
    "convolution": "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV",
    "pooling": "AVERAGE_POOL_2D MAX_POOL_2D",
    "arithmetic": "ABS ADD MAXIMUM MINIMUM MUL NEG SUB",
    "conversion": "CAST QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1",
    "views": "EXPAND_DIMS RESHAPE SLICE SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TRANSPOSE UNPACK",
    "joins": "CONCATENATION MIRROR_PAD PACK PAD PADV2",
    "blocks": "BATCH_TO_SPACE_ND DEPTH_TO_SPACE SPACE_TO_BATCH_ND SPACE_TO_DEPTH",
    "indexing": "BROADCAST_TO GATHER GATHER_ND REVERSE_V2 TILE",
    "state": "READ_STATE WRITE_STATE",
    "functions": "ELU EXP GELU HARD_SWISH LOG LOGISTIC RSQRT SQRT TABLE TANH",
    "rectifiers": "LEAKY_RELU PRELU",
    "softmax": "SOFTMAX",
    "reduction": "ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN SUM",
    "norms": "L2_NORMALIZATION SQUARED_DIFFERENCE",
    "matmul": "BATCH_MATMUL",
    "lstm": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "division": "DIV FLOOR_DIV",
    "svdf": "SVDF",
    "resize": "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    "logic": "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL "
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR SELECT SELECT_V2",
}
_TOSA_KINDS = {
    "tosa_arithmetic": "ABS ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_NOT BITWISE_OR "
    "BITWISE_XOR CLAMP CLZ EQUAL GREATER GREATER_EQUAL INTDIV LOGICAL_LEFT_SHIFT "
    "LOGICAL_RIGHT_SHIFT MAXIMUM MINIMUM MUL NEGATE REDUCE_MAX REDUCE_MIN REDUCE_SUM RESCALE "
    "SOFTMAX SUB TABLE",
    "tosa_windows": "AVG_POOL2D CONV2D DEPTHWISE_CONV2D MATMUL MAX_POOL2D TRANSPOSE_CONV2D",
    "tosa_resize": "RESIZE",
}

FAMILY_OF = {
    prefix + kind: family
    for prefix, families in (("", _KINDS), ("tosa.", _TOSA_KINDS))
    for family, kinds in families.items()
    for kind in kinds.split()
}


@functools.cache
def _family_rules(family: str, features: Features) -> dict[str, Rule]:
    module = importlib.import_module(f"ethosuc.placement.families.{family}")
    rules: dict[str, Rule] = module.rules(features)
    return rules


def rule_for(kind: str, features: Features) -> Rule | None:
    """Return when this NPU runs a kind of operator, or None if it never does."""
    return _family_rules(FAMILY_OF[kind], features).get(kind) if kind in FAMILY_OF else None
