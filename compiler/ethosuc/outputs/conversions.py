"""The QUANTIZE and DEQUANTIZE that the runtime's conversions.h does, for kernels and for images."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.scales import ratio_factor
from ethosuc.numerics.fixed_point import quantize_scale

_NARROW = (DType.INT8, DType.UINT8, DType.INT16)
_LEAST_NORMAL = 2.0**-126  # Helium takes any smaller float for zero.
# Between these scales, no product that matters is subnormal or overflows.
_LEAST_SCALE, _MOST_SCALE = 2.0**-60, 2.0**60


class Conversion(NamedTuple):
    source: Tensor
    result: Tensor
    scale: float = 0.0  # If one of the two is a float: the other's.
    # Otherwise the ratio of their scales is multiplier / 2^shift.
    multiplier: int = 0
    shift: int = 0


class Inverse(NamedTuple):
    """An inverse is 1 / scale as the sum of two floats. Zeros mean that a kernel must divide."""

    leading: float = 0.0
    rest: float = 0.0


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
        and _LEAST_NORMAL <= tensor.scale < math.inf
        and dtype.minimum <= tensor.zero_point <= dtype.maximum
    )


def inverse_of(tensor: Tensor) -> Inverse:
    """Return factors that quantise every float as a division by the tensor's scale does."""
    return _checked_inverse(float(np.float32(tensor.scale)), tensor.reach)


@functools.lru_cache(256)
def _checked_inverse(scale: float, steps: int) -> Inverse:
    """Compare `fma(x, leading, x * rest)` with `x / scale`, both rounded to whole steps.

    Both factors are above zero, so neither result ever falls as x rises, and both are symmetric
    about zero. If they agree on the floats around each step, they therefore agree on all.
    """
    if not _LEAST_SCALE < scale < _MOST_SCALE:
        return Inverse()
    leading = np.float32(1 / scale)
    if float(leading) * scale >= 1:
        leading = np.nextafter(leading, np.float32(0))
    rest = np.float32((1 - float(leading) * scale) / scale)
    halves = np.arange(steps, dtype=np.float32)[:, None] + np.float32(0.5)
    bits = (halves * np.float32(scale)).view(np.int32) + np.arange(-2, 2, dtype=np.int32)
    x = bits.view(np.float32)
    is_past = x / np.float32(scale) >= halves
    # This sum is rounded to a double, so the fused one lies between its two neighbours.
    total = x.astype(np.float64) * float(leading) + x * rest
    bounds = ((total * (1 + margin)).astype(np.float32) for margin in (-(2.0**-52), 2.0**-52))
    agrees = all(np.array_equal(bound >= halves, is_past) for bound in bounds)
    spans_each_step = is_past[:, -1].all() and not is_past[:, 0].any()
    return Inverse(float(leading), float(rest)) if agrees and spans_each_step else Inverse()
