"""When SVDF runs on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Svdf
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.sums import largest_sum
from ethosuc.npu.generation import Features
from ethosuc.placement.families.lstm import MAX_CHANNELS, misfits, unfit_state
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import Rule, constant_inputs, constraint, same_type

STATE = 4  # Its position among the inputs.
_MAX_TERMS = 256  # In one result, so that sums of partial products fit 32 bits.


@constraint(
    f"The input and the feature weights must be int8, with at most {MAX_CHANNELS} channels. Time "
    f"weights must have the state's type, and rank times memory must be at most {_MAX_TERMS}."
)
def _operands(node: BoundOperator) -> Iterator[str]:
    x, y, times = node.input(), node.output(), node.input(2)
    if {len(x.shape), len(y.shape), len(times.shape)} != {2}:
        yield f"'{x.name}' has shape {list(x.shape)} and '{y.name}' {list(y.shape)}"
        return
    rank = node.attributes(Svdf).rank
    filters, memory = y.shape[1] * rank, min(times.shape[1], _MAX_TERMS // max(rank, 1))
    yield from misfits(x, [DType.INT8], (y.shape[0], x.shape[1]))
    yield from misfits(node.input(1), [DType.INT8], (filters, x.shape[1]))
    yield from misfits(times, [DType.INT8, DType.INT16], (filters, memory))
    if node.has_input(3):
        yield from misfits(node.input(3), [DType.INT32], y.shape[1:])
    yield from unfit_state(node.input(STATE), [times.dtype], x.shape[0] * times.elements)


def _factors(node: BoundOperator) -> list[float]:
    x, features, times, state = map(node.input, (0, 1, 2, STATE))
    return [x.scale * features.scale / state.scale, state.scale * times.scale / node.output().scale]


@constraint(
    "If a sum can pass 32 bits, one of 2^22 * (255 - rank * memory) must saturate the result."
)
def _saturates_first(node: BoundOperator) -> Iterator[str]:
    terms = node.input(2).elements // node.output().shape[1]
    if largest_sum(node) >= 2**31 and _factors(node)[1] * 2**22 * (255 - terms) < 256:
        yield f"'{node.output().name}' has scale {node.output().scale:g}"


def rules(features: Features) -> dict[str, Rule]:
    constraints = (
        same_type(0),
        constant_inputs("weights and biases", 1, 2, 3),
        _operands,
        factors_below(8, _factors),
        _saturates_first,
    )
    return {"SVDF": Rule((DType.INT8, DType.INT16), constraints, (0, 1, 2, STATE))}
