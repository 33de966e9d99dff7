"""Option tables as the graph's typed attributes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ethosuc.frontends.flatbuffer import damaged
from ethosuc.frontends.tflite.schema import (
    ACTIVATIONS,
    INT32_CODE,
    PADDINGS,
    Encoding,
    option_fields,
)
from ethosuc.graph import attributes
from ethosuc.graph.attributes import Activation, Attributes

_T = TypeVar("_T")
_Options = dict[str, Any]


def attributes_of(kind: str, encoding: Encoding) -> Attributes:
    """Return a builtin operator's attributes, or None if it has none that a later stage needs."""
    if kind not in READERS:
        return _calls(encoding.options) if encoding.options else None
    table, read = READERS[kind]
    if encoding.options_table == table:
        return read(encoding.options)
    # Interpreters ignore a missing or foreign table, and run with every setting zero.
    return read({field.name: 0 for field in option_fields(table)})


def _member(members: Sequence[_T], code: int, what: str) -> _T:
    if not 0 <= code < len(members):
        raise damaged(f"an operator has {what} {code}, which TFLite does not define")
    return members[code]


def _activation(options: _Options) -> Activation:
    return _member(ACTIVATIONS, options.get("activation", 0), "fused activation")


def _window(options: _Options) -> Attributes:
    is_pool = "filter_height" in options
    return attributes.Window(
        _member(PADDINGS, options["padding"], "padding"),
        (options["stride_h"], options["stride_w"]),
        (options.get("dilation_h", 1), options.get("dilation_w", 1)),
        _activation(options),
        (options["filter_height"], options["filter_width"]) if is_pool else None,
        options.get("bias_type") == INT32_CODE,
    )


def _volume(options: _Options) -> Attributes:
    return attributes.Volume(
        _member(PADDINGS, options["padding"], "padding"),
        (options["stride_d"], options["stride_h"], options["stride_w"]),
        (options["dilation_d"], options["dilation_h"], options["dilation_w"]),
        _activation(options),
    )


def _fused(options: _Options) -> Attributes:
    return attributes.Fused(
        _activation(options),
        bool(options.get("pot_scale_int16")),
        bool(options.get("weights_format")),
        options.get("bias_type") == INT32_CODE,
    )


def _axis(options: _Options) -> Attributes:
    return attributes.Axis(options["axis"], _activation(options), options.get("batch_dims", 0))


def _resize(options: _Options) -> Attributes:
    return attributes.Resize(bool(options["align_corners"]), bool(options["half_pixel_centers"]))


def _slice_masks(options: _Options) -> Attributes:
    begin, end, ellipsis, new_axis, shrink_axis, offset = options.values()
    return attributes.SliceMasks(begin, end, ellipsis, new_axis, shrink_axis, bool(offset))


def _mirror(options: _Options) -> Attributes:
    modes = attributes.Mirror("REFLECT"), attributes.Mirror("SYMMETRIC")
    return _member(modes, options["mode"], "mirror mode")


def _lstm(options: _Options) -> Attributes:
    return attributes.Lstm(
        _activation(options),
        options["cell_clip"],
        options["proj_clip"],
        bool(options["time_major"]),
        bool(options["diagonal_recurrent_tensors"]),
    )


def _variable_name(options: _Options) -> Attributes:
    return attributes.VariableName(options.get("container") or "", options.get("shared_name") or "")


def _calls(options: _Options) -> Attributes:
    graphs = [value for name, value in options.items() if name.endswith("graph")]
    graphs += [i for name, value in options.items() if name.endswith("graphs") for i in value]
    return attributes.Calls(tuple(graphs)) if graphs else None


# The option table of each operator that has attributes, and how to read it.
READERS: dict[str, tuple[int, Callable[[_Options], Attributes]]] = {
    "ADD": (11, _fused),
    "AVERAGE_POOL_2D": (5, _window),
    "BATCH_MATMUL": (101, lambda o: attributes.MatMul(bool(o["adj_x"]), bool(o["adj_y"]))),
    "CALL_ONCE": (103, _calls),
    "CONCATENATION": (10, _axis),
    "CONV_2D": (1, _window),
    "CONV_3D": (106, _volume),
    "CUMSUM": (102, lambda o: attributes.Scan(bool(o["exclusive"]), bool(o["reverse"]))),
    "DEPTHWISE_CONV_2D": (2, _window),
    "DEPTH_TO_SPACE": (94, lambda o: attributes.BlockSize(o["block_size"])),
    "DIV": (29, _fused),
    "FULLY_CONNECTED": (8, _fused),
    "GATHER": (23, _axis),
    "GELU": (116, lambda o: attributes.Gelu(bool(o["approximate"]))),
    "IF": (92, _calls),
    "L2_NORMALIZATION": (12, _fused),
    "L2_POOL_2D": (5, _window),
    "LEAKY_RELU": (75, lambda o: attributes.Factor(float(o["alpha"]))),
    "MAX_POOL_2D": (5, _window),
    "MIRROR_PAD": (77, _mirror),
    "MUL": (21, _fused),
    "PACK": (59, _axis),
    "RESIZE_BILINEAR": (15, _resize),
    "RESIZE_NEAREST_NEIGHBOR": (74, _resize),
    "SOFTMAX": (9, lambda o: attributes.Factor(float(o["beta"]))),
    "SPACE_TO_DEPTH": (19, lambda o: attributes.BlockSize(o["block_size"])),
    "STRIDED_SLICE": (32, _slice_masks),
    "SUB": (28, _fused),
    "SVDF": (6, lambda o: attributes.Svdf(o["rank"], _activation(o))),
    "TRANSPOSE_CONV": (49, _window),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (71, _lstm),
    "UNPACK": (64, _axis),
    "VAR_HANDLE": (111, _variable_name),
    "WHILE": (93, _calls),
}
