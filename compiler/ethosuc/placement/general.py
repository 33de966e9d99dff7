"""The constraints that every operator must meet, in the order that they are checked."""

from __future__ import annotations

import math
from collections.abc import Callable

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.placement.rule import QUANTISED, Rule
from ethosuc.records import NamedTuple

HOW_TO_QUANTISE = (
    "Quantise weights and activations: in the converter, set optimizations to "
    "[tf.lite.Optimize.DEFAULT], give a representative_dataset, and set "
    "target_spec.supported_ops to [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]."
)
FLOATS = (DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64)

NOT_CONTROL = "The operator must not be control flow."
NOT_CUSTOM = "The operator must not be a custom one."
LISTED = "The operator must be one of those that the NPU runs."
NOT_FORCED = "The operator must not be named in --force-cpu."
NOT_FLOAT = "Tensors must not be floating point."


class TensorConstraint(NamedTuple):
    """A constraint on each output and each data input."""

    text: str
    check: Callable[[Tensor, Rule], str | None]  # Returns what is wrong, after the tensor's name.
    remedy: str = ""


def _has_elements(tensor: Tensor, rule: Rule) -> str | None:
    if tensor.is_dynamic:
        return f"has shape {list(tensor.shape_signature or ())}"
    if tensor.shape and min(tensor.shape) < 1:
        return f"has shape {list(tensor.shape)}"
    return None


def _is_not_float(tensor: Tensor, rule: Rule) -> str | None:
    if tensor.dtype not in rule.types and tensor.dtype in FLOATS:
        return f"is {tensor.dtype.value}"
    return None


def _has_type(tensor: Tensor, rule: Rule) -> str | None:
    return None if tensor.dtype in rule.types else f"is {tensor.dtype.value}"


def _is_quantised(tensor: Tensor, rule: Rule) -> str | None:
    if not rule.quantised or tensor.dtype not in QUANTISED:
        return None
    scales = len(tensor.quantization.scales) if tensor.quantization else 0
    return None if scales == 1 else f"has {scales or 'no'} scales"


def _has_finite_scale(tensor: Tensor, rule: Rule) -> str | None:
    if rule.quantised and tensor.dtype in QUANTISED and not 0 < tensor.scale < math.inf:
        return f"has scale {tensor.scale:g}"
    return None


def _holds_zero_point(tensor: Tensor, rule: Rule) -> str | None:
    dtype = tensor.dtype
    if dtype in QUANTISED and not dtype.minimum <= tensor.zero_point <= dtype.maximum:
        return f"is {dtype.value} with zero point {tensor.zero_point}"
    return None


def _is_symmetric(tensor: Tensor, rule: Rule) -> str | None:
    if tensor.dtype is DType.INT16 and rule.quantised and not rule.int16_zero_points:
        return f"has zero point {tensor.zero_point}" if tensor.zero_point else None
    return None


TENSOR_CONSTRAINTS = (
    TensorConstraint(
        "Tensors must have a fixed shape with at least one element.",
        _has_elements,
        "Convert the model with fixed shapes.",
    ),
    TensorConstraint(NOT_FLOAT, _is_not_float, HOW_TO_QUANTISE),
    TensorConstraint("Tensors must have one of the operator's types.", _has_type),
    TensorConstraint(
        "Where values are computed, 8- and 16-bit tensors must have one scale and zero point.",
        _is_quantised,
        HOW_TO_QUANTISE,
    ),
    TensorConstraint(
        "Scales must be finite and above zero.",
        _has_finite_scale,
        "Check the calibration data for NaN, infinity and tensors that stay zero.",
    ),
    TensorConstraint("Zero points must lie within their tensor's type.", _holds_zero_point),
    TensorConstraint(
        "Where values are computed, but for QUANTIZE and SOFTMAX, an int16 zero point must be 0.",
        _is_symmetric,
    ),
)
