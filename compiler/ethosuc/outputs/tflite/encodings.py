"""Options and versions for the operators that did not come from a TFLite file."""

from collections.abc import Sequence
from typing import Any

from ethosuc.frontends.tflite import schema
from ethosuc.frontends.tflite.attributes import READERS
from ethosuc.graph import attributes
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Operator, Tensor

_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL")

# The option tables of operators that have no attributes, since their tensors tell all.
_TABLES = {
    **dict.fromkeys(_REDUCTIONS, 27),
    "ARG_MAX": 40,
    "ARG_MIN": 57,
    "RESHAPE": 17,
    "SHAPE": 55,
    "SPLIT": 35,
    "SPLIT_V": 79,
    "SQUEEZE": 30,
}

# The versions that brought int8 to the operators that passes make. No kernel acts on a version.
_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "DEQUANTIZE": 2, "FULLY_CONNECTED": 4}


def file_kind(operator: Operator) -> str:
    """Return the TFLite operator that does this one's work. A RESHAPE copies any bytes."""
    stand_ins = {"READ_STATE": "RESHAPE", "WRITE_STATE": "RESHAPE", "READ_ROWS": "SLICE"}
    return stand_ins.get(operator.kind, operator.kind)


def encoding_of(operator: Operator, tensors: Sequence[Tensor]) -> schema.Encoding:
    if isinstance(operator.encoding, schema.Encoding):
        return operator.encoding
    kind = file_kind(operator)
    inputs = [tensors[index] for index in operator.inputs if index != ABSENT]
    outputs = [tensors[index] for index in operator.outputs]
    table = READERS[kind][0] if kind in READERS else _TABLES.get(kind, 0)
    options = _from_attributes(operator.attributes, table) | _from_tensors(kind, inputs, outputs)
    is_int8 = any(tensor.dtype is DType.INT8 for tensor in inputs)
    first = 2 if kind == "BROADCAST_TO" else 1  # Its version 1 had another code, and was withdrawn.
    return schema.Encoding(_INT8_VERSIONS.get(kind, first) if is_int8 else first, table, options)


def _from_attributes(given: attributes.Attributes, table: int) -> dict[str, Any]:
    """Return options by field name. The writer ignores those that the table lacks."""
    if given is None:
        return {}
    options = given._asdict()  # Many attributes have their field's name.
    options["activation"] = schema.ACTIVATIONS.index(options.get("activation", "NONE"))
    options["bias_type"] = schema.INT32_CODE if options.get("int32_sums") else 0
    match given:
        case attributes.Window(padding, stride, dilation, _, size):
            options["padding"] = schema.PADDINGS.index(padding)
            options["stride_h"], options["stride_w"] = stride
            options["dilation_h"], options["dilation_w"] = dilation
            options["filter_height"], options["filter_width"] = size or (0, 0)
        case attributes.Volume(padding, strides, dilations):
            options["padding"] = schema.PADDINGS.index(padding)
            for axis, step, spacing in zip("dhw", strides, dilations, strict=True):
                options[f"stride_{axis}"], options[f"dilation_{axis}"] = step, spacing
        case attributes.Fused():
            options["weights_format"] = int(given.shuffled_weights)
        case attributes.Lstm():
            options["proj_clip"] = given.projection_clip
            options["diagonal_recurrent_tensors"] = given.diagonal_recurrent
        case attributes.Mirror(mode):
            options["mode"] = int(mode == "SYMMETRIC")
        case attributes.Calls(graphs):
            return _in_slot_order(table, graphs)
        case (
            attributes.Factor()
            | attributes.SliceMasks()
            | attributes.BlockSize()
            | attributes.MatMul()
        ):
            return _in_slot_order(table, given)
    return options


def _in_slot_order(table: int, values: Sequence[object]) -> dict[str, Any]:
    return {field.name: v for field, v in zip(schema.option_fields(table), values, strict=False)}


def _from_tensors(kind: str, inputs: list[Tensor], outputs: list[Tensor]) -> dict[str, Any]:
    match kind:
        case "DEPTHWISE_CONV_2D":
            return {"depth_multiplier": outputs[0].shape[-1] // max(inputs[0].shape[-1], 1)}
        case "FULLY_CONNECTED":
            return {"keep_num_dims": len(outputs[0].shape) != 2}
        case "ARG_MAX" | "ARG_MIN" | "SHAPE":
            return dict.fromkeys(("output_type", "out_type"), schema.TYPES.index(outputs[0].dtype))
        case "RESHAPE" if len(inputs) == 1:
            return {"new_shape": outputs[0].shape}
        case "PACK":
            return {"values_count": len(inputs)}
        case "SPLIT" | "SPLIT_V" | "UNPACK":
            return dict.fromkeys(("num_splits", "num"), len(outputs))
        case "SQUEEZE":
            return {"squeeze_dims": _dropped_axes(inputs[0].shape, outputs[0].shape)}
        case _ if kind in _REDUCTIONS:
            return {"keep_dims": len(outputs[0].shape) == len(inputs[0].shape)}
    return {}


def _dropped_axes(before: tuple[int, ...], after: tuple[int, ...]) -> list[int]:
    dropped: list[int] = []
    for axis, size in enumerate(before):
        kept = axis - len(dropped)
        if after[kept : kept + 1] != (size,):
            dropped.append(axis)
    return dropped
