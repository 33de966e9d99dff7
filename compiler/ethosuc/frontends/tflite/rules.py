"""Which rule checks each operator. Those not listed only pass through, so need none."""

from collections.abc import Callable

from ethosuc.frontends.tflite import arithmetic_shapes as arithmetic
from ethosuc.frontends.tflite import movement_shapes as movement
from ethosuc.frontends.tflite.detection import DETECTION_CODE, detection_shapes
from ethosuc.frontends.tflite.operands import MisfitError, Operands, Shape, require
from ethosuc.graph.dtype import DType

_Rule = Callable[[Operands], list[Shape] | None]
_ANY = 2**31


def _variable(operands: Operands) -> None:
    handle = operands.outputs[0] if operands.kind == "VAR_HANDLE" else operands.tensor(0)
    require(handle.dtype is DType.RESOURCE, f"{handle.name!r} must be a resource")
    if operands.kind == "ASSIGN_VARIABLE":
        operands.tensor(1)


# Kinds, the fewest and the most inputs, the number of outputs (None for one or more), the rule.
_ROWS: tuple[tuple[str, int, int, int | None, _Rule], ...] = (
    (
        "ABS CAST CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH L2_NORMALIZATION"
        " LEAKY_RELU LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX NEG QUANTIZE RELU RELU6 RELU_0_TO_1"
        " RELU_N1_TO_1 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH ZEROS_LIKE"
        " FAKE_QUANT LOCAL_RESPONSE_NORMALIZATION",
        1, 1, 1, arithmetic.unary,
    ),
    ("CUMSUM REVERSE_SEQUENCE", 2, 2, 1, arithmetic.unary),
    (
        "ADD DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM POW"
        " ATAN2 BITWISE_XOR RIGHT_SHIFT SQUARED_DIFFERENCE SUB",
        2, 2, 1, arithmetic.uniform,
    ),
    ("ADD_N", 2, _ANY, 1, arithmetic.uniform),
    ("MUL PRELU", 2, 2, 1, arithmetic.mixed),
    ("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", 2, 2, 1, arithmetic.comparison),
    ("SELECT SELECT_V2", 3, 3, 1, arithmetic.select),
    ("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D", 1, 1, 1, arithmetic.pool),
    ("CONV_2D", 2, 3, 1, arithmetic.convolution),
    ("CONV_3D", 2, 3, 1, arithmetic.volume_convolution),
    ("DEPTHWISE_CONV_2D", 2, 3, 1, arithmetic.depthwise),
    ("TRANSPOSE_CONV", 3, 4, 1, arithmetic.transpose_convolution),
    ("FULLY_CONNECTED", 2, 3, 1, arithmetic.fully_connected),
    ("BATCH_MATMUL", 2, 2, 1, arithmetic.batch_matmul),
    ("MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", 2, 2, 1, arithmetic.reduction),
    ("REDUCE_ALL REDUCE_ANY", 2, 2, 1, arithmetic.reduction),
    ("UNSORTED_SEGMENT_PROD", 3, 3, 1, arithmetic.segment_product),
    ("ARG_MAX ARG_MIN", 2, 2, 1, arithmetic.arg_extreme),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", 2, 2, 1, arithmetic.resize),
    ("SVDF", 5, 5, 1, arithmetic.svdf),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", 20, 24, 1, arithmetic.lstm),
    ("RESHAPE", 1, 2, 1, movement.reshape),
    ("SQUEEZE", 1, 1, 1, movement.squeeze),
    ("EXPAND_DIMS", 2, 2, 1, movement.expand_dims),
    ("TRANSPOSE", 2, 2, 1, movement.transpose),
    ("REVERSE_V2", 2, 2, 1, movement.reverse),
    ("TILE", 2, 2, 1, movement.tile),
    ("BROADCAST_TO", 2, 2, 1, movement.broadcast_to),
    ("FILL", 2, 2, 1, movement.fill),
    ("SHAPE", 1, 1, 1, movement.shape_of),
    ("MIRROR_PAD", 2, 2, 1, movement.pad),
    ("PAD PADV2", 2, 3, 1, movement.pad),
    ("SLICE", 3, 3, 1, movement.slice_),
    ("STRIDED_SLICE", 4, 4, 1, movement.strided_slice),
    ("CONCATENATION", 1, _ANY, 1, movement.concatenation),
    ("PACK", 1, _ANY, 1, movement.pack),
    ("UNPACK", 1, 1, None, movement.unpack),
    ("SPLIT", 2, 2, None, movement.split),
    ("SPLIT_V", 3, 3, None, movement.split_unevenly),
    ("GATHER", 2, 2, 1, movement.gather),
    ("GATHER_ND", 2, 2, 1, movement.gather_nd),
    ("SPACE_TO_DEPTH", 1, 1, 1, movement.space_to_depth),
    ("DEPTH_TO_SPACE", 1, 1, 1, movement.depth_to_space),
    ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", 3, 3, 1, movement.space_and_batch),
    ("EMBEDDING_LOOKUP", 2, 2, 1, movement.embedding_lookup),
    ("DYNAMIC_UPDATE_SLICE", 3, 3, 1, movement.update_slice),
    ("BITCAST", 1, 1, 1, movement.bitcast),
    ("TOPK_V2", 2, 2, 2, movement.top_k),
    ("RANK", 1, 1, 1, lambda _: [()]),
    ("RANGE", 3, 3, 1, movement.range_),
    ("BROADCAST_ARGS", 2, 2, 1, movement.broadcast_arguments),
    ("VAR_HANDLE", 0, 0, 1, _variable),
    ("READ_VARIABLE", 1, 1, 1, _variable),
    ("ASSIGN_VARIABLE", 2, 2, 0, _variable),
    ("CALL_ONCE", 0, 0, 0, lambda _: None),
)  # fmt: skip
_RULES = {kind: row[1:] for row in _ROWS for kind in row[0].split()}


def output_shapes(operands: Operands) -> list[Shape] | None:
    """Check an operator. Return its outputs' shapes, or None if the file's must be trusted."""
    if operands.kind == "CUSTOM" and operands.attributes.code == DETECTION_CODE:
        return detection_shapes(operands)
    if operands.kind not in _RULES:
        return None
    fewest, most, outputs, rule = _RULES[operands.kind]
    if not fewest <= len(operands.inputs) <= most:
        raise MisfitError(f"it cannot have {len(operands.inputs)} inputs")
    if not (operands.outputs if outputs is None else len(operands.outputs) == outputs):
        raise MisfitError(f"it cannot have {len(operands.outputs)} outputs")
    return rule(operands)
