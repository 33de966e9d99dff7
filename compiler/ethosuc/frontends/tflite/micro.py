"""The operators that TFLite Micro has kernels for, by its resolver of August 2026."""

from ethosuc.frontends.precompiled import NPU_OPERATOR
from ethosuc.frontends.tflite.detection import DETECTION_CODE
from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import Operator

_BUILTINS = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND
    BROADCAST_ARGS BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM
    DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL
    EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER
    GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX
    REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT
    SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE ZEROS_LIKE
"""
MICRO_BUILTINS = frozenset(_BUILTINS.split())

_SIGNAL_METHODS = (
    *("Delay", "Energy", "FftAutoScale", "Framer", "Irfft", "OverlapAdd", "PCAN", "Rfft"),
    *("FilterBank", "FilterBankLog", "FilterBankSpectralSubtraction", "FilterBankSquareRoot"),
    *("Stacker", "Window"),
)
# The resolver's method for each custom operator, without its "Add".
MICRO_CUSTOM_METHODS = {
    NPU_OPERATOR: "EthosU",
    "CIRCULAR_BUFFER": "CircularBuffer",
    DETECTION_CODE: "DetectionPostprocess",
    **{f"Signal{method}": method for method in _SIGNAL_METHODS},
}


def is_third_party(operator: Operator) -> bool:
    """Tell whether an operator is a custom one for which TFLite Micro has no kernel."""
    settings = operator.attributes
    return isinstance(settings, Custom) and settings.code not in MICRO_CUSTOM_METHODS
