"""When functions of one value run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.functions import float_steps
from ethosuc.npu.generation import Features
from ethosuc.placement.rule import EIGHT_BIT, QUANTISED, Rule, constraint, same_type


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
        **dict.fromkeys(("ELU", "HARD_SWISH", "SQRT"), Rule(EIGHT_BIT, common)),
        "RSQRT": Rule(QUANTISED, (*common, _root_scale)),
    }
