"""SVDF, as TFLite Micro computes it, but saturating where that wraps."""

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.attributes import Svdf
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.sums import largest_sum, svdf_factor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import compute, rescale_words, row_sums
from ethosuc.lowering.scales import channel_scales
from ethosuc.lowering.windows.windows import dense
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.numerics.integer import Integers
from ethosuc.operators.constraints import constant_inputs, constraint, factors_below, same_type
from ethosuc.operators.lstm import MAX_CHANNELS, misfits, unfit_state
from ethosuc.placement.rule import Rule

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
    return {"SVDF": Rule((DType.INT8, DType.INT16), constraints)}


def _svdf(builder: Builder, node: BoundOperator) -> None:
    out = builder.result(node)
    batch, units = out.shape
    history = _remember(builder, node).reshape((batch, units, node.input(2).elements // units))
    weights = node.constant(2).reshape(units, -1).astype(np.int64)
    biases = node.constant(3).astype(np.int64) if node.has_input(3) else np.zeros(units, np.int64)
    if largest_sum(node) < 2**31:
        sums = _weighted_sums(builder, history, weights, biases)
    else:
        sums = _saturating_sums(builder, history, weights, biases)
    factor = svdf_factor(node.input(STATE), node.input(2), node.output())
    rescale_words(builder, sums, quantize_scale(factor), out)


def _remember(builder: Builder, node: BoundOperator) -> StridedView:
    """Push each filter's newest feature onto its history, and return the histories."""
    x, state, (filters, memory) = builder.read(node), node.input(STATE), node.input(2).shape
    stored = builder.external_buffer(node.operator.inputs[STATE]).reshape(
        (x.shape[0], filters, memory)
    )
    newest = builder.temporary(stored.shape[:2], state.dtype, state.zero_point)
    factors = np.full(filters, svdf_factor(node.input(), node.input(1), state))
    dense(builder, newest, x, node.constant(1), channel_scales(np.zeros(filters), factors))
    history = builder.temporary(stored.shape, state.dtype, state.zero_point)
    builder.copy(history.slice(2, 0, memory - 1), stored.slice(2, 1, memory - 1))
    builder.copy(history.pick(2, memory - 1), newest)
    builder.copy(stored, history)
    return stored


def _weighted_sums(
    builder: Builder, x: StridedView, weights: Integers, biases: Integers
) -> StridedView:
    products = compute(builder, Op.MUL, x, builder.constant(weights.astype(x.dtype.value)))
    sums = row_sums(builder, products).pick(-1, 0)
    return compute(builder, Op.ADD, sums, builder.constant(biases.astype(np.int32)))


def _saturating_sums(
    builder: Builder, x: StridedView, weights: Integers, biases: Integers
) -> StridedView:
    """Sum each byte of the weights alone, and let the high bytes add at most 2^30."""
    low_weights = (weights + 128) % 256 - 128
    low = _weighted_sums(builder, x, low_weights, biases & 255)
    high = _weighted_sums(builder, x, (weights - low_weights >> 8), biases >> 8)
    high = compute(builder, Op.MAX, compute(builder, Op.MIN, high, 2**22), -(2**22))
    return compute(builder, Op.ADD, compute(builder, Op.MUL, high, 256), low)


LOWERINGS: dict[str, Lowering] = {"SVDF": _svdf}
