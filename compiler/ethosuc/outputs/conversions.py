"""The QUANTIZE and DEQUANTIZE that the runtime's conversions.h does, for kernels and for images."""

from __future__ import annotations

import math
from typing import NamedTuple

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.scales import ratio_factor
from ethosuc.numerics.fixed_point import quantize_scale

_NARROW = (DType.INT8, DType.UINT8, DType.INT16)


class Conversion(NamedTuple):
    source: Tensor
    result: Tensor
    scale: float = 0.0  # If one of the two is a float: the other's.
    # Otherwise the ratio of their scales is multiplier / 2^shift.
    multiplier: int = 0
    shift: int = 0


def conversion_of(node: BoundOperator) -> Conversion | None:
    """Return an operator as a conversion, or None if it is anything else."""
    if (
        node.kind not in ("QUANTIZE", "DEQUANTIZE")
        or node.input().elements != node.output().elements
    ):
        return None
    source, result = node.input(), node.output()
    if source.dtype == DType.FLOAT32 and _is_narrow(result):
        return Conversion(source, result, result.scale)
    if _is_narrow(source) and result.dtype == DType.FLOAT32:
        return Conversion(source, result, source.scale)
    if _is_narrow(source) and _is_narrow(result):
        ratio = quantize_scale(ratio_factor(node))
        return Conversion(source, result, multiplier=ratio.multiplier, shift=ratio.shift)
    return None


def _is_narrow(tensor: Tensor) -> bool:
    """Tell whether a tensor holds small integers, with one scale and zero point that make sense."""
    dtype, quantization = tensor.dtype, tensor.quantization
    return (
        dtype in _NARROW
        and (quantization is None or len(quantization.scales) == 1)
        and 0 < tensor.scale < math.inf
        and dtype.minimum <= tensor.zero_point <= dtype.maximum
    )
