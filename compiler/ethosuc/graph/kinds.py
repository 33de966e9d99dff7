"""What the compiler knows of each kind of operator: its family, its traits and its data inputs.

A family is the module of `operators/` that has the operator's rule and lowering. A kind with no
family never runs on the NPU, and one with no row is only passed through to the CPU.
"""

import enum
from typing import NamedTuple

from ethosuc.graph.model import ABSENT, Operator


class Trait(enum.Flag):
    """A trait is a fact that lets a pass treat an operator rightly without knowing its name."""

    NONE = 0
    KEEPS_SCALE = enum.auto()  # Its kernels work on stored values, as if all data had one scale.
    MOVES = enum.auto()  # Each result is an element of its data, or padding.
    PADS = enum.auto()  # It adds zeros, unless a second data input gives another value.
    RESHAPES = enum.auto()  # It keeps all elements, in their order.
    CHANNELWISE = enum.auto()  # If it keeps the last axis' size, it keeps channels apart.
    KEEPS_ZERO = enum.auto()  # A channel that is zero throughout stays so.
    WEIGHTED = enum.auto()  # Each result is a sum of products with the weights in input 1.
    STATEFUL = enum.auto()  # It reads or updates a state in place.
    EFFECTS = enum.auto()  # What it does can outlast its outputs, or we cannot know.


class Kind(NamedTuple):
    family: str | None
    traits: Trait = Trait.NONE
    data: tuple[int, ...] | None = (0,)  # The positions of its data inputs; None means all.


_PICK = Trait.KEEPS_SCALE
_MOVE = Trait.KEEPS_SCALE | Trait.MOVES
_FUNCTION = Trait.CHANNELWISE
_FILTER = Trait.KEEPS_SCALE | Trait.CHANNELWISE | Trait.KEEPS_ZERO

_TFLITE = {
    "CONV_2D FULLY_CONNECTED": Kind("convolution", Trait.WEIGHTED),
    "DEPTHWISE_CONV_2D": Kind("convolution", Trait.WEIGHTED | Trait.CHANNELWISE),
    "TRANSPOSE_CONV": Kind("convolution", Trait.WEIGHTED, (2,)),
    "AVERAGE_POOL_2D MAX_POOL_2D": Kind("pooling", _FILTER),
    "ADD MUL SUB": Kind("arithmetic", data=(0, 1)),
    "MAXIMUM MINIMUM": Kind("arithmetic", _PICK, (0, 1)),
    "ABS NEG": Kind("arithmetic", _FUNCTION),
    "DIV FLOOR_DIV": Kind("division", data=(0, 1)),
    "CAST": Kind("conversion"),
    "QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1": Kind("conversion", _FUNCTION),
    "ELU EXP GELU HARD_SWISH LOG LOGISTIC RSQRT SQRT TABLE TANH": Kind("functions", _FUNCTION),
    "LEAKY_RELU": Kind("rectifiers", _FUNCTION),
    "PRELU": Kind("rectifiers", data=(0, 1)),
    "EXPAND_DIMS RESHAPE SQUEEZE": Kind("views", _MOVE | _FILTER | Trait.RESHAPES),
    "BROADCAST_TO DEPTH_TO_SPACE REVERSE_V2 SPACE_TO_DEPTH TILE": Kind("views", _MOVE),
    "SLICE SPLIT_V STRIDED_SLICE TRANSPOSE UNPACK": Kind("views", _MOVE),
    "SPLIT": Kind("views", _MOVE, (1,)),
    "CONCATENATION PACK": Kind("joins", _MOVE, None),
    "PAD PADV2": Kind("joins", _MOVE | _FILTER | Trait.PADS, (0, 2)),
    "MIRROR_PAD": Kind("joins", _MOVE | _FILTER),
    "BATCH_TO_SPACE_ND": Kind("blocks", _MOVE),
    "SPACE_TO_BATCH_ND": Kind("blocks", _MOVE | Trait.PADS),
    "GATHER GATHER_ND": Kind("indexing", _MOVE),
    "RESIZE_BILINEAR": Kind("resize", _PICK),
    "RESIZE_NEAREST_NEIGHBOR": Kind("resize", _MOVE),
    "ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_ANY SUM": Kind("reduction"),
    "REDUCE_MAX REDUCE_MIN": Kind("reduction", _PICK),
    "SOFTMAX": Kind("softmax"),
    "L2_NORMALIZATION": Kind("norms"),
    "SQUARED_DIFFERENCE": Kind("norms", data=(0, 1)),
    "BATCH_MATMUL": Kind("matmul", data=(0, 1)),
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": Kind("logic", data=(0, 1)),
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR": Kind("logic", data=None),
    "SELECT SELECT_V2": Kind("logic", _PICK, (1, 2)),
    "READ_STATE WRITE_STATE": Kind("state", Trait.STATEFUL),
    "SVDF": Kind("svdf", Trait.STATEFUL, (0, 1, 2, 4)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Kind("lstm", Trait.STATEFUL, (*range(9), 18, 19)),
    "DYNAMIC_UPDATE_SLICE": Kind(None, _PICK, (0, 1)),
    "EMBEDDING_LOOKUP FILL": Kind(None, _PICK, (1,)),
    "TOPK_V2": Kind(None, _PICK),
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN": Kind(None, Trait.STATEFUL),
    "LSTM RNN UNIDIRECTIONAL_SEQUENCE_RNN": Kind(None, Trait.STATEFUL),
    "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": Kind(None, Trait.EFFECTS),
    "CUSTOM": Kind(None, Trait.STATEFUL | Trait.EFFECTS),
}
# Their kinds start with "tosa.". The rest of TOSA's operators take the kinds above.
_TOSA = {
    "ABS CLAMP NEGATE RESCALE TABLE": Kind("tosa_arithmetic", _FUNCTION),
    "ADD INTDIV MAXIMUM MINIMUM MUL SUB": Kind("tosa_arithmetic"),
    "ARITHMETIC_RIGHT_SHIFT CLZ LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT": Kind("tosa_arithmetic"),
    "BITWISE_AND BITWISE_NOT BITWISE_OR BITWISE_XOR": Kind("tosa_arithmetic"),
    "EQUAL GREATER GREATER_EQUAL REDUCE_MAX REDUCE_MIN REDUCE_SUM SOFTMAX": Kind("tosa_arithmetic"),
    "CONV2D TRANSPOSE_CONV2D": Kind("tosa_windows", Trait.WEIGHTED),
    "DEPTHWISE_CONV2D": Kind("tosa_windows", Trait.WEIGHTED | Trait.CHANNELWISE),
    "AVG_POOL2D MAX_POOL2D": Kind("tosa_windows", Trait.CHANNELWISE),
    "CONV3D MATMUL": Kind("tosa_windows"),
    "SCATTER": Kind("indexing"),
    "RESIZE": Kind("tosa_resize", Trait.CHANNELWISE),
}

KINDS = {
    prefix + name: kind
    for prefix, rows in (("", _TFLITE), ("tosa.", _TOSA))
    for names, kind in rows.items()
    for name in names.split()
}


def kinds_with(trait: Trait, with_tosa: bool = False) -> frozenset[str]:
    """Return the kinds of operator that have a trait: TFLite's, and TOSA's own if asked."""
    rows = KINDS.items() if with_tosa else _TFLITE.items()
    return frozenset(" ".join([names for names, kind in rows if trait in kind.traits]).split())


def kinds_of(family: str) -> list[str]:
    """Return the kinds of operator that belong to a family."""
    return [name for name, kind in KINDS.items() if kind.family == family]


def data_positions(operator: Operator) -> list[int]:
    """Return the positions of the data inputs that an operator has."""
    inputs = operator.inputs
    positions = KINDS[operator.kind].data or range(len(inputs))
    return [at for at in positions if at < len(inputs) and inputs[at] != ABSENT]
