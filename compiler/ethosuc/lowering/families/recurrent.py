"""UNIDIRECTIONAL_SEQUENCE_LSTM and SVDF, as TFLite Micro computes them."""

import math
from typing import NamedTuple

import numpy as np

from ethosuc.graph.attributes import Lstm
from ethosuc.graph.dtype import DType
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import compute, rescale_words
from ethosuc.lowering.matmul import product_fields
from ethosuc.lowering.pointwise import reduce_sum
from ethosuc.lowering.quantization import channel_scales
from ethosuc.lowering.windows import dense
from ethosuc.npu.primitives import ChannelScales, Op, Table
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers
from ethosuc.placement.families.recurrent import (
    BIASES,
    CELL,
    HIDDEN,
    INPUT_WEIGHTS,
    RECURRENT_WEIGHTS,
    SVDF_STATE,
)
from ethosuc.placement.node import Node

_GATE_BITS = 12  # Fractional bits of a gate before its sigmoid or tanh; afterwards it has 15.
_GATE_ORDER = (0, 1, 3, 2)  # Input, forget and output, which take the sigmoid, then the candidate.
_SIGMOID, _TANH = Table("sigmoid", DType.INT16), Table("tanh", DType.INT16)
_INT16 = DType.INT16


class _Gates(NamedTuple):
    """One convolution that makes a term of all four gates."""

    weights: Integers
    scales: ChannelScales

    def apply(self, builder: Builder, x: Array) -> Array:
        terms = builder.temporary((*x.shape[:-1], len(self.weights)), _INT16)
        dense(builder, terms, x, self.weights, self.scales, **product_fields(x))
        return terms


class _Cell(NamedTuple):
    """What every step of one LSTM shares."""

    keep: Scale  # Of the forget gate times the cell.
    admit: Scale  # Of the input gate times the candidate.
    clip: tuple[int, int] | None
    squash: Scale  # From twice the cell to the argument of tanh.
    reveal: Scale  # Of the output gate times that tanh.


def _gates(node: Node, source: int, first_weights: int, first_biases: int | None) -> _Gates:
    x, units = node.input(source), node.input(first_weights).shape[0]
    weights, biases, factors = [], [], []
    for gate in _GATE_ORDER:
        tensor = node.input(first_weights + gate)
        weights.append(node.constant(first_weights + gate).astype(np.int16) - tensor.zero_point)
        given = np.zeros(units) if first_biases is None else node.constant(first_biases + gate)
        biases.append(given.astype(np.int64))
        factors.append(np.full(units, x.scale * tensor.scale * 2**_GATE_BITS))
    scales = channel_scales(np.concatenate(biases), np.concatenate(factors), x.dtype is _INT16)
    return _Gates(np.concatenate(weights), scales)


def _cell(node: Node) -> _Cell:
    scale, clip = node.input(CELL).scale, node.attributes(Lstm).cell_clip
    limit = int(min(clip / scale, 32767)) if clip > 0 else None
    spare_bits = _GATE_BITS + math.frexp(scale * math.sqrt(0.5))[1]
    return _Cell(
        quantize_scale(2**-15),
        quantize_scale(2**-30 / scale),
        None if limit is None else (-limit, limit),
        Scale(3 << max(spare_bits, 0), 1 + max(-spare_bits, 0)),
        quantize_scale(2**-30 / node.input(HIDDEN).scale),
    )


def _lstm(builder: Builder, node: Node) -> None:
    x, out = builder.read(node), builder.result(node)
    if not node.attributes(Lstm).time_major:
        x, out = x.transpose((1, 0, 2)), out.transpose((1, 0, 2))
    steps, batch, units = out.shape
    hidden_state, cell_state = (
        builder.home(node.operator.inputs[position]).reshape((batch, units))
        for position in (HIDDEN, CELL)
    )
    out = out.with_zero_point(hidden_state.zero_point)
    forward = _gates(node, 0, INPUT_WEIGHTS, BIASES)
    recurrent, settings = _gates(node, HIDDEN, RECURRENT_WEIGHTS, None), _cell(node)
    cell_state = cell_state.with_zero_point(0)
    hidden, cell = hidden_state, cell_state
    # The inputs' terms need no earlier step, so one reading of the weights serves several steps:
    # as many as take no more memory than the output does.
    chunk = max(steps * out.dtype.size_bytes // (4 * _INT16.size_bytes), 1)
    for first in range(0, steps, chunk):
        terms = forward.apply(builder, x.slice(0, first, min(chunk, steps - first)))
        for step in range(terms.shape[0]):
            both = terms.pick(0, step), recurrent.apply(builder, hidden)
            hidden = out.pick(0, first + step)
            cell = _lstm_step(builder, hidden, cell, both, settings)
    builder.copy(hidden_state, hidden)
    builder.copy(cell_state, cell)


def _lstm_step(
    builder: Builder, hidden: Array, cell: Array, terms: tuple[Array, Array], settings: _Cell
) -> Array:
    """Write the new hidden state, and return the new cell.

    The curves follow an ADD of a value to itself, so that the whole step is elementwise and few
    registers change. The gates' sums saturate before the sigmoid does, but after tanh.
    """

    def curve(a: Array, b: Array, scale: Scale, table: Table) -> Array:
        return compute(builder, Op.ADD, a, b, _INT16, scale=scale, rounding="natural", table=table)

    units = hidden.shape[1]
    first, second = (term.slice(1, 0, 3 * units) for term in terms)
    sums = compute(builder, Op.ADD, first, second, _INT16)
    gates = curve(sums, sums, Scale(3, 1), _SIGMOID)
    admit, keep, reveal = (gates.slice(1, gate * units, units) for gate in range(3))
    first, second = (term.slice(1, 3 * units, units) for term in terms)
    candidate = curve(first, second, Scale(3, 0), _TANH)
    admitted = compute(builder, Op.MUL, admit, candidate, _INT16, scale=settings.admit)
    kept = compute(builder, Op.MUL, keep, cell, _INT16, scale=settings.keep)
    cell = compute(builder, Op.ADD, kept, admitted, _INT16, clamp=settings.clip)
    squashed = curve(cell, cell, settings.squash, _TANH)
    compute(builder, Op.MUL, reveal, squashed, hidden, scale=settings.reveal)
    return cell


def _svdf(builder: Builder, node: Node) -> None:
    x, out = builder.read(node), builder.result(node)
    features, times, state = node.input(1), node.input(2), node.input(SVDF_STATE)
    (batch, units), (filters, memory) = out.shape, times.shape

    def factor(first: float, second: float, divisor: float) -> float:
        return float(np.float32(first) * np.float32(second) / np.float32(divisor))

    newest = builder.temporary((batch, filters), state.dtype, state.zero_point)
    factors = np.full(filters, factor(node.input().scale, features.scale, state.scale))
    dense(
        builder, newest, x, node.constant(1), channel_scales(np.zeros(filters, np.int64), factors)
    )

    stored = builder.home(node.operator.inputs[SVDF_STATE]).reshape((batch, filters, memory))
    history = builder.temporary(stored.shape, state.dtype, state.zero_point)
    builder.copy(history.slice(2, 0, memory - 1), stored.slice(2, 1, memory - 1))
    builder.copy(history.pick(2, memory - 1), newest)
    builder.copy(stored, history)

    products = compute(builder, Op.MUL, history, builder.constant(node.constant(2)))
    rows = products.reshape((batch, units, filters // units * memory))
    scale = quantize_scale(factor(state.scale, times.scale, node.output().scale))
    if not node.has_input(3) or not node.constant(3).any():
        reduce_sum(builder, out.reshape((batch, units, 1)), rows, scale=scale)
        return
    sums = builder.temporary(out.shape, DType.INT32)
    reduce_sum(builder, sums.reshape((batch, units, 1)), rows)
    biased = compute(builder, Op.ADD, sums, builder.constant(node.constant(3)))
    rescale_words(builder, biased, scale, out)


LOWERINGS: dict[str, Lowering] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm, "SVDF": _svdf}
