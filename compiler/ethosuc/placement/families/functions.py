"""When functions of one value run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.attributes import Gelu
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.numerics import floats
from ethosuc.numerics.elementary import Floats
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import EIGHT_BIT, QUANTISED, Rule, constraint, same_type


def evaluate(node: BoundOperator, x: Floats) -> Floats:
    """Apply an operator to float32 values, as the kernel that fills its table does."""
    exp, one, y = floats.FUNCTIONS["EXP"], np.float32(1), node.output()
    match node.kind:
        case "ELU":
            return np.where(x < 0, exp(x) - one, x)
        case "GELU":
            return floats.gelu(x, node.attributes(Gelu).approximate)
        case "LOG":
            lowest = np.float32(y.dtype.minimum - y.zero_point) * np.float32(y.scale)
            return np.where(x > 0, floats.FUNCTIONS["LOG"](x), lowest)
        case "LOGISTIC":
            return np.asarray(one / (one + exp(-x)))
        case kind:
            return floats.FUNCTIONS[kind](x)


def float_steps(node: BoundOperator) -> Floats:
    """Return such a kernel's result for every 8-bit input, in output steps and not yet rounded."""
    x, output_scale = node.input(), np.float32(node.output().scale)
    stored = np.arange(x.dtype.minimum, x.dtype.maximum + 1)
    with np.errstate(all="ignore"):
        results = evaluate(node, floats.dequantize(stored, x.scale, x.zero_point))
        if node.kind == "SQRT":
            return np.asarray(results / output_scale)
        return np.asarray(results * (np.float32(1) / output_scale))


@constraint("The scale of an int16 input must be at most 4.")
def _curve_scale(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    if x.dtype is DType.INT16 and x.scale > 4:
        yield f"'{x.name}' has scale {x.scale:g}"


@constraint("The square root of the input's scale, times the output's, must be 2^-20 to 2^10.")
def _root_scale(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if not 2**-40 <= x.scale * y.scale * y.scale <= 2**20:
        yield f"'{x.name}' has scale {x.scale:g} and '{y.name}' {y.scale:g}"


@constraint(
    "A result may be 1 step off where the reference's depends on the last bits of its host's erfcf "
    "or tanhf: with int16 GELU, and with rare 8-bit scales that put a result at almost a half."
)
def _host_independent(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if node.kind == "TANH" and x.dtype is not DType.UINT8:
        return
    if x.dtype is DType.INT16:
        yield f"'{x.name}' is int16"
        return
    steps = float_steps(node).astype(np.float64).clip(-512, 512)
    # Those functions are good to two units in the last place.
    if (np.abs(steps % 1 - 0.5) < 2**-22 * np.abs(steps).clip(32)).any():
        yield f"'{x.name}' has scale {x.scale:.9g} and '{y.name}' {y.scale:.9g}"


def rules(features: Features) -> dict[str, Rule]:
    common = (same_type(0),)
    ratio = factors_below(7, lambda node: [node.input().scale / node.output().scale])
    return {
        "TABLE": Rule(
            EIGHT_BIT,
            quantised=False,
            note="Made from a DEQUANTIZE, float functions of one value, and a QUANTIZE.",
        ),
        "LOGISTIC": Rule(QUANTISED, (*common, _curve_scale)),
        "TANH": Rule(QUANTISED, (*common, _curve_scale), exactness=(_host_independent,)),
        **dict.fromkeys(("EXP", "LOG"), Rule(QUANTISED, common)),
        "GELU": Rule(QUANTISED, common, exactness=(_host_independent,)),
        "ELU": Rule(EIGHT_BIT, (same_type(0),)),
        "HARD_SWISH": Rule(EIGHT_BIT, (same_type(0), ratio)),
        "RSQRT": Rule(QUANTISED, (*common, _root_scale)),
        "SQRT": Rule(EIGHT_BIT, (same_type(0),)),
    }
