"""The constraints that every operator must meet, in the order that they are checked."""

import math
from typing import NamedTuple

from ethosuc.frontends.quantising import FLOATS
from ethosuc.graph.dtype import QUANTISED
from ethosuc.graph.model import Tensor
from ethosuc.placement.rule import Rule

# Placement replaces this with advice for the exporter that made the model.
HOW_TO_QUANTISE = "Quantise weights and activations."

NOT_CONTROL = "The operator must not be control flow."
NOT_CUSTOM = "The operator must not be a custom one."
LISTED = "The operator must be one of those that the NPU runs."
NOT_FORCED = "The operator must not be named in --force-cpu."
NOT_FLOAT = "Tensors must not be floating point."


class TensorConstraint(NamedTuple):
    """A tensor constraint holds for each output and each data input of an operator."""

    text: str
    remedy: str = ""


_FIXED_SHAPE = TensorConstraint(
    "Tensors must have a fixed shape with at least one element.",
    "Convert the model with fixed shapes.",
)
_NO_FLOATS = TensorConstraint(NOT_FLOAT, HOW_TO_QUANTISE)
_LISTED_TYPE = TensorConstraint("Tensors must have one of the operator's types.")
_ONE_SCALE = TensorConstraint(
    "Where values are computed, 8- and 16-bit tensors must have one scale and zero point.",
    HOW_TO_QUANTISE,
)
_FINITE_SCALE = TensorConstraint(
    "Scales must be finite and above zero.",
    "Check the calibration data for NaN, infinity and tensors that stay zero.",
)
_ZERO_POINT = TensorConstraint("Zero points must lie within their tensor's type.")
_SYMMETRY = TensorConstraint(
    "Where values are computed, but for QUANTIZE and SOFTMAX, an int16 zero point must be 0."
)
TENSOR_CONSTRAINTS = (
    _FIXED_SHAPE, _NO_FLOATS, _LISTED_TYPE, _ONE_SCALE, _FINITE_SCALE, _ZERO_POINT, _SYMMETRY
)  # fmt: skip

Fault = tuple[TensorConstraint, str]  # With what is wrong, to follow the tensor's name.


def first_fault(tensor: Tensor, rule: Rule) -> Fault | None:
    """Return the first of `TENSOR_CONSTRAINTS` that a tensor breaks."""
    dtype = tensor.dtype
    if tensor.is_dynamic:
        return _FIXED_SHAPE, f"has shape {list(tensor.shape_signature or ())}"
    for size in tensor.shape:
        if size < 1:
            return _FIXED_SHAPE, f"has shape {list(tensor.shape)}"
    if dtype not in rule.types:
        return _NO_FLOATS if dtype in FLOATS else _LISTED_TYPE, f"is {dtype.value}"
    return _quantisation_fault(tensor, rule) if dtype in QUANTISED else None


def _quantisation_fault(tensor: Tensor, rule: Rule) -> Fault | None:
    dtype, zero_point = tensor.dtype, tensor.zero_point
    if rule.quantised:
        scales = tensor.quantization.scales if tensor.quantization else ()
        if len(scales) != 1:
            return _ONE_SCALE, f"has {len(scales) or 'no'} scales"
        if not 0 < scales[0] < math.inf:
            return _FINITE_SCALE, f"has scale {scales[0]:g}"
    if not dtype.minimum <= zero_point <= dtype.maximum:
        return _ZERO_POINT, f"is {dtype.value} with zero point {zero_point}"
    if zero_point and dtype.size_bytes == 2 and rule.quantised and not rule.int16_zero_points:
        return _SYMMETRY, f"has zero point {zero_point}"
    return None
