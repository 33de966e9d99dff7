"""When functions of one value run on the NPU."""

from collections.abc import Iterator

from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below, symmetric_int16
from ethosuc.placement.node import Node
from ethosuc.placement.rule import EIGHT_BIT, QUANTISED, Rule, constraint, same_type


@constraint("The scale of an int16 input must be at most 4.")
def _curve_scale(node: Node) -> Iterator[str]:
    x = node.input()
    if x.dtype is DType.INT16 and x.scale > 4:
        yield f"'{x.name}' has scale {x.scale:g}"


@constraint("The square root of the input's scale, times the output's, must be 2^-20 to 2^10.")
def _root_scale(node: Node) -> Iterator[str]:
    x, y = node.input(), node.output()
    if not 2**-40 <= x.scale * y.scale * y.scale <= 2**20:
        yield f"'{x.name}' has scale {x.scale:g} and '{y.name}' {y.scale:g}"


@constraint(
    "For int16 a result may be 1 step off: the reference fills its table with its host's erfcf "
    "or tanhf, whose last bits vary."
)
def _eight_bit(node: Node) -> Iterator[str]:
    if node.input().dtype is DType.INT16:
        yield f"'{node.input().name}' is int16"


def rules(features: Features) -> dict[str, Rule]:
    common = same_type(0), symmetric_int16(0)
    ratio = factors_below(7, lambda node: [node.input().scale / node.output().scale])
    return {
        "TABLE": Rule(
            EIGHT_BIT,
            quantised=False,
            note="Made from a DEQUANTIZE, float functions of one value, and a QUANTIZE.",
        ),
        **dict.fromkeys(("LOGISTIC", "TANH"), Rule(QUANTISED, (*common, _curve_scale))),
        **dict.fromkeys(("EXP", "LOG"), Rule(QUANTISED, common)),
        "GELU": Rule(QUANTISED, common, exactness=(_eight_bit,)),
        "ELU": Rule(EIGHT_BIT, (same_type(0),)),
        "HARD_SWISH": Rule(EIGHT_BIT, (same_type(0), ratio)),
        "RSQRT": Rule(QUANTISED, (*common, _root_scale)),
        "SQRT": Rule(EIGHT_BIT, (same_type(0),)),
    }
