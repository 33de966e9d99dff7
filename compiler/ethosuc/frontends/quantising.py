"""What to tell a user whose model computes in floating point, for the exporter that made it."""

from typing import NamedTuple

from ethosuc.frontends.precompiled import is_compiled
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Model, Tensor

FLOATS = (DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64)
_LAYERS = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "SVDF", "TRANSPOSE_CONV"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
)
_REPLACE = "Replace such operators in the model, or leave them to the application."


class _Advice(NamedTuple):
    whole: str  # For a model that is not quantised.
    rest: str  # For the float operators in one that is.


_TENSORFLOW = _Advice(
    "Quantise weights and activations: in the converter, set optimizations to "
    "[tf.lite.Optimize.DEFAULT], give a representative_dataset, and set "
    "target_spec.supported_ops to [tf.lite.OpsSet.TFLITE_BUILTINS_INT8].",
    "TensorFlow's converter leaves in float what it cannot quantise, and names most of that if "
    f"target_spec.supported_ops is [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]. {_REPLACE}",
)
_LITERT_TORCH = _Advice(
    "Quantise weights and activations: run ai-edge-quantizer on litert-torch's float model, with "
    "the recipe static_wi8_ai8 and calibration data.",
    "litert-torch's quantiser, ai-edge-quantizer, leaves in float what its recipe does not cover; "
    f"static_wi8_ai8 covers all that it can. {_REPLACE}",
)
_ONNX2TF = _Advice(
    "Quantise weights and activations: give onnx2tf -oiqt and calibration data, and take the file "
    "that ends in _full_integer_quant.tflite.",
    f"onnx2tf leaves in float what it cannot quantise. {_REPLACE}",
)


def how_to_quantise(model: Model) -> str:
    """Return the remedy for the operators of this model that are not quantised."""
    advice = _advice(model)
    return advice.whole if not_quantised(model) else advice.rest


def not_quantised(model: Model) -> str:
    """Return a sentence that says so if a model's work is all in floating point, or else ""."""
    results = [
        (operator.kind, graph.tensors[operator.outputs[0]])
        for graph in model.graphs
        for operator in graph.operators
        if operator.outputs
    ]
    # Exporters quantise a little of a float model too, such as its edges, so the layers decide.
    layers = [result for kind, result in results if kind in _LAYERS]
    if layers:
        is_float = all(result.dtype in FLOATS for result in layers)
    else:
        is_float = any(result.dtype in FLOATS for _, result in results) and not any(
            tensor.has_one_scale and tensor.data is None for tensor in _operands(model)
        )
    if not is_float or is_compiled(model):
        return ""
    tensors = (tensor for graph in model.graphs for tensor in graph.tensors)
    if any(t.quantization and t.dtype.is_integer and t.data is not None for t in tensors):
        what = "a dynamic-range or weights-only model, which computes in float"
    else:
        what = "a float model"
    return f"the model is not quantised: it is {what}, and the NPU has no floating point."


def _operands(model: Model) -> list[Tensor]:
    return [
        graph.tensors[index]
        for graph in model.graphs
        for operator in graph.operators
        for index in operator.inputs + operator.outputs
        if index != ABSENT
    ]


def _advice(model: Model) -> _Advice:
    """No exporter signs its files, but each leaves marks."""
    names = "\n".join(tensor.name for graph in model.graphs for tensor in graph.tensors)
    if "keep_stablehlo_constant" in dict(model.metadata) or "torch.nn.modules" in names:
        return _LITERT_TORCH
    if "onnx2tf" in model.description or "/tf.nn.convolution" in names:
        return _ONNX2TF
    return _TENSORFLOW
