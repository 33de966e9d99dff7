"""The numbering of TFLite's schema: operators, element types and option tables."""

import functools
from typing import Any, NamedTuple

from ethosuc.graph.attributes import Activation, PaddingMode
from ethosuc.graph.dtype import DType

# In the order of their codes, here and below.
OPERATORS = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
    RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM
    CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
    SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
    CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE
    SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW
    ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK
    REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR
    LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS
    WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG
    REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
    CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL
    BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD
    UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY
    STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL
    STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL
    STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER
    STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH
    STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE
    STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE
    DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT
    STABLEHLO_CBRT STABLEHLO_CASE
""".split()  # noqa: SIM905

_TYPE_NAMES = """
    FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 UINT64
    RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16
"""
TYPES = tuple(DType[name] for name in _TYPE_NAMES.split())
INT32_CODE = TYPES.index(DType.INT32)

ACTIVATIONS: tuple[Activation, ...] = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")
PADDINGS: tuple[PaddingMode, ...] = ("SAME", "VALID")

# An operator has two unions of option tables. We number the second one's from here.
SECOND_UNION = 256

# The fields of each option table that has any, as name:type=default. A type is a `struct` code,
# `[` and a code for a vector, or `s` for a string.
_FIELDS = {
    1: "padding:b stride_w:i stride_h:i activation:b dilation_w:i=1 dilation_h:i=1 bias_type:b",
    2: "padding:b stride_w:i stride_h:i depth_multiplier:i activation:b dilation_w:i=1 "
    "dilation_h:i=1",
    3: "num_channels:i num_columns_per_channel:[i embedding_dim_per_channel:[i",
    4: "type:b",
    5: "padding:b stride_w:i stride_h:i filter_width:i filter_height:i activation:b",
    6: "rank:i activation:b asymmetric:?",
    7: "activation:b asymmetric:?",
    8: "activation:b weights_format:b keep_num_dims:? asymmetric:? bias_type:b quant_spec:[B",
    9: "beta:f",
    10: "axis:i activation:b",
    11: "activation:b pot_scale_int16:?=1",
    12: "activation:b",
    13: "radius:i bias:f alpha:f beta:f",
    14: "activation:b cell_clip:f proj_clip:f kernel_type:b asymmetric:?",
    15: "new_height:i new_width:i align_corners:? half_pixel_centers:?",
    16: "graph:I",
    17: "new_shape:[i",
    18: "ngram_size:i max_skip_size:i include_all_ngrams:?",
    19: "block_size:i",
    20: "combiner:b",
    21: "activation:b",
    23: "axis:i batch_dims:i",
    27: "keep_dims:?",
    28: "activation:b pot_scale_int16:?=1",
    29: "activation:b",
    30: "squeeze_dims:[i",
    31: "time_major:? activation:b asymmetric:?",
    32: "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?",
    35: "num_splits:i",
    37: "in_data_type:b out_data_type:b",
    40: "output_type:b",
    49: "padding:b stride_w:i stride_h:i activation:b bias_type:b",
    50: "validate_indices:?",
    55: "out_type:b",
    57: "output_type:b",
    58: "min:f max:f num_bits:i narrow_range:?",
    59: "values_count:i axis:i",
    61: "axis:i",
    64: "num:i axis:i",
    69: "activation:b cell_clip:f proj_clip:f merge_outputs:? time_major:?=1 asymmetric:?",
    70: "time_major:? activation:b merge_outputs:? asymmetric:?",
    71: "activation:b cell_clip:f proj_clip:f time_major:? asymmetric:? "
    "diagonal_recurrent_tensors:?",
    74: "align_corners:? half_pixel_centers:?",
    75: "alpha:f",
    77: "mode:b",
    79: "num_splits:i",
    80: "idx_out_type:b=2",
    87: "seq_dim:i batch_dim:i",
    92: "then_graph:i else_graph:i",
    93: "cond_graph:i body_graph:i",
    94: "block_size:i",
    101: "adj_x:? adj_y:? asymmetric:?",
    102: "exclusive:? reverse:?",
    103: "init_graph:i",
    106: "padding:b stride_d:i stride_w:i stride_h:i activation:b dilation_d:i=1 "
    "dilation_w:i=1 dilation_h:i=1",
    107: "table_id:i key_dtype:b value_dtype:b",
    111: "container:s shared_name:s",
    114: "seed:q seed2:q",
    115: "boundaries:[f",
    116: "approximate:?",
    257: "dimension:q",
    258: "broadcast_dimensions:[q",
    259: "start_indices:[q limit_indices:[q strides:[q",
    260: "window_strides:[q padding:[q lhs_dilation:[q rhs_dilation:[q window_reversal:[? "
    "input_batch_dimension:q input_feature_dimension:q input_spatial_dimensions:[q "
    "kernel_input_feature_dimension:q kernel_output_feature_dimension:q "
    "kernel_spatial_dimensions:[q output_batch_dimension:q output_feature_dimension:q "
    "output_spatial_dimensions:[q feature_group_count:q batch_group_count:q "
    "precision_config:[I",
    261: "call_target_name:s has_side_effect:? backend_config:s api_version:i called_graphs:[i"
    " custom_attributes:[B",
    262: "dimensions:[q body_graph:i",
    263: "indices_are_sorted:? update_window_dims:[q inserted_window_dims:[q "
    "scatter_dims_to_operand_dims:[q index_vector_dim:q unique_indices:? "
    "update_computation_graph:i",
    264: "comparison_direction:I compare_type:I",
    265: "slice_sizes:[q",
    266: "edge_padding_low:[q edge_padding_high:[q interior_padding:[q",
    267: "iota_dimension:q",
    268: "lhs_batching_dimensions:[q rhs_batching_dimensions:[q lhs_contracting_dimensions:[q "
    "rhs_contracting_dimensions:[q precision_config:[I",
    269: "window_dimensions:[q window_strides:[q base_dilations:[q window_dilations:[q "
    "padding:[q body_graph:i",
    270: "dimension:q is_stable:? comparator_graph:i",
    271: "cond_graph:i body_graph:i",
    272: "offset_dims:[q collapsed_slice_dims:[q start_index_map:[q index_vector_dim:q "
    "slice_sizes:[q indices_are_sorted:?",
    273: "permutation:[q",
    275: "algorithm:b",
    276: "reduce_function:i",
    277: "name:s decomposition_graph:i composite_attributes:[B composite_attributes_format:b "
    "version:i",
    279: "branch_graphs:[i",
}
OPTION_TABLES = frozenset((*range(127), *range(SECOND_UNION + 1, SECOND_UNION + 24)))


class Field(NamedTuple):
    name: str
    code: str
    default: int


class Encoding(NamedTuple):
    """An operator as a file spells it: the value of `Operator.encoding`."""

    version: int
    options_table: int  # 0 for none.
    options: dict[str, Any]  # By field name. Vectors and strings that are absent are left out.
    custom_format: int = 0
    mutated_inputs: tuple[bool, ...] = ()


@functools.cache
def option_fields(table: int) -> tuple[Field, ...]:
    """Return an option table's fields in the order of their slots."""
    parts = (field.replace("=", ":").split(":") for field in _FIELDS.get(table, "").split())
    return tuple(Field(name, code, int(*default)) for name, code, *default in parts)
