"""UNIDIRECTIONAL_SEQUENCE_LSTM, unrolled, as TFLite Micro computes it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.graph.attributes import Lstm
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import compute
from ethosuc.lowering.products.matmul import product_fields
from ethosuc.lowering.scales import channel_scales
from ethosuc.lowering.windows.windows import dense
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import ChannelScales, Op, Table
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers
from ethosuc.operators.constraints import constant_inputs, constraint, factors_below, same_type
from ethosuc.placement.rule import Rule

# Positions among an LSTM's inputs. Weights and biases have one for each of the four gates.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, HIDDEN, CELL = 1, 5, 12, 18, 19
_WEIGHTS, _BIASES = range(INPUT_WEIGHTS, RECURRENT_WEIGHTS + 4), range(BIASES, BIASES + 4)
_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)

MAX_CHANNELS = 16384
_GATE_BITS = 12  # Fractional bits of a gate before its sigmoid or tanh; afterwards it has 15.
_INPUT, _FORGET, _CANDIDATE, _OUTPUT = range(4)
# Gates that share their convolutions. The candidate, which alone takes tanh, is last in its group.
_TOGETHER = ((_FORGET, _OUTPUT, _INPUT, _CANDIDATE),)
_IN_HALVES = ((_INPUT, _CANDIDATE), (_FORGET, _OUTPUT))
_NEGLIGIBLE_BYTES = 256
_ENOUGH_STEPS = 16  # With the terms of so many at a time, reading their weights hardly counts.
_SIGMOID, _TANH = Table("sigmoid", DType.INT16), Table("tanh", DType.INT16)
_INT16 = DType.INT16


def misfits(tensor: Tensor, types: Iterable[DType], shape: tuple[int, ...]) -> Iterator[str]:
    if tensor.dtype not in types or tensor.shape != shape or max(shape) > MAX_CHANNELS:
        yield f"'{tensor.name}' is {tensor.dtype.value} {list(tensor.shape)}"


def unfit_state(tensor: Tensor, types: Iterable[DType], elements: int) -> Iterator[str]:
    if tensor.state is None:
        yield f"'{tensor.name}' is not a variable"
    elif tensor.dtype not in types or tensor.elements != elements:
        yield f"'{tensor.name}' is {tensor.dtype.value} {list(tensor.shape)}"


@constraint(
    "The LSTM must have all four gates, tanh, and no peepholes, projection or layer norm.",
    "TFLite Micro's kernel has the same limits. Use a plain LSTM layer.",
)
def _plain(node: BoundOperator) -> Iterator[str]:
    settings = node.attributes(Lstm)
    if settings.activation != "TANH" or settings.diagonal_recurrent:
        yield f"the activation is {settings.activation}, or the recurrent weights are diagonal"
    for position in (*_WEIGHTS, *_BIASES):
        if not node.has_input(position):
            yield f"input {position} is absent"
    for position in filter(node.has_input, _EXTRAS):
        yield f"'{node.input(position).name}' is given"


@constraint(
    f"Weights must be int8 and fit the input and the states, with at most {MAX_CHANNELS} channels. "
    "Biases must be int32, or int64 for int16."
)
def _operands(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if len(x.shape) != 3 or y.shape[:-1] != x.shape[:2]:
        yield f"'{x.name}' has shape {list(x.shape)} and '{y.name}' {list(y.shape)}"
        return
    units, batch = y.shape[2], x.shape[node.attributes(Lstm).time_major]
    for position in _WEIGHTS:
        depth = x.shape[2] if position < RECURRENT_WEIGHTS else units
        yield from misfits(node.input(position), [DType.INT8], (units, depth))
    for position in _BIASES:
        wide = DType.INT64 if x.dtype is DType.INT16 else DType.INT32
        yield from misfits(node.input(position), [wide], (units,))
    yield from unfit_state(node.input(HIDDEN), [x.dtype], batch * units)
    yield from unfit_state(node.input(CELL), [DType.INT16], batch * units)


@constraint("The cell's scale must be a power of two from 2^-24 to 2^-1.")
def _cell_scale(node: BoundOperator) -> Iterator[str]:
    cell = node.input(CELL)
    if not 2**-24 <= cell.scale <= 0.5 or math.frexp(cell.scale)[0] != 0.5:
        yield f"'{cell.name}' has scale {cell.scale:g}"


def _factors(node: BoundOperator) -> list[float]:
    sources = [node.input(0)] * 4 + [node.input(HIDDEN)] * 4
    gates = [4096 * x.scale * node.input(at).scale for x, at in zip(sources, _WEIGHTS, strict=True)]
    return [*gates, 2**-23 / node.input(HIDDEN).scale]


def rules(features: Features) -> dict[str, Rule]:
    constraints = (
        same_type(0),
        _plain,
        constant_inputs("weights and biases", *_WEIGHTS, *_BIASES),
        _operands,
        _cell_scale,
        factors_below(8, _factors),
    )
    return {"UNIDIRECTIONAL_SEQUENCE_LSTM": Rule((DType.INT8, DType.INT16), constraints)}


class _Gates(NamedTuple):
    """One convolution, with weights of (gates * units, inputs), makes a term of several gates."""

    weights: Integers
    scales: ChannelScales

    def apply(self, builder: Builder, x: StridedView) -> StridedView:
        terms = builder.temporary((*x.shape[:-1], len(self.weights)), _INT16)
        dense(builder, terms, x, self.weights, self.scales, **product_fields(x))
        return terms


class _Cell(NamedTuple):
    """Every step of one LSTM updates its cell with these scales."""

    keep: Scale  # Of the forget gate times the cell.
    admit: Scale  # Of the input gate times the candidate.
    clip: tuple[int, int] | None
    squash: Scale  # From twice the cell to the argument of tanh.
    reveal: Scale  # Of the output gate times that tanh.


def _gates(
    node: BoundOperator,
    group: Sequence[int],
    source: int,
    first_weights: int,
    first_biases: int | None,
) -> _Gates:
    x, units = node.input(source), node.input(first_weights).shape[0]
    weights, biases, factors = [], [], []
    for gate in group:
        tensor = node.input(first_weights + gate)
        weights.append(node.constant(first_weights + gate).astype(np.int16) - tensor.zero_point)
        given = np.zeros(units) if first_biases is None else node.constant(first_biases + gate)
        biases.append(given.astype(np.int64))
        factors.append(np.full(units, x.scale * tensor.scale * 2**_GATE_BITS))
    scales = channel_scales(np.concatenate(biases), np.concatenate(factors), x.dtype is _INT16)
    return _Gates(np.concatenate(weights), scales)


def _cell(node: BoundOperator) -> _Cell:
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


def _spare_bytes(node: BoundOperator) -> int:
    """Return how much more than its input and output an operator can surely use for nothing."""
    graph = node.graph
    largest = max(graph.tensors[index].size_bytes for index in (*graph.inputs, *graph.outputs))
    return max(largest - node.input().size_bytes - node.output().size_bytes, _NEGLIGIBLE_BYTES)


def _may_share_memory(node: BoundOperator) -> bool:
    """Tell whether each step's result could take the place of inputs that are done with."""
    graph, source = node.graph, node.operator.inputs[0]
    is_in_order = node.attributes(Lstm).time_major or node.input().shape[0] == 1
    readers = sum(source in operator.inputs for operator in graph.operators)
    return is_in_order and readers == 1 and source not in graph.outputs


def _in_one_buffer(builder: Builder, node: BoundOperator) -> tuple[StridedView, StridedView]:
    """Return a copy of the input at the end of a buffer, and room for the result at its start."""
    x, y = node.input(), node.output()
    both = builder.temporary((max(x.elements, y.elements),), x.dtype, x.zero_point, y.name)
    inputs = both.slice(0, both.elements - x.elements, x.elements).reshape(x.shape)
    builder.copy(inputs, builder.peek(node))
    builder.bind(node, both.slice(0, 0, y.elements))
    return inputs, builder.value(node.operator.outputs[0])


def _lstm(builder: Builder, node: BoundOperator) -> None:
    # Memory permitting, one reading of the weights makes the inputs' terms for several steps.
    terms_bytes, spare_bytes = 4 * node.input(CELL).size_bytes, _spare_bytes(node)
    shared_bytes = min(node.input().size_bytes, node.output().size_bytes)
    if (
        shared_bytes >= terms_bytes
        and spare_bytes < _ENOUGH_STEPS * terms_bytes
        and _may_share_memory(node)
    ):
        x, out = _in_one_buffer(builder, node)
        spare_bytes += shared_bytes
    else:
        x, out = builder.read(node), builder.result(node)
    if not node.attributes(Lstm).time_major:
        x, out = x.transpose((1, 0, 2)), out.transpose((1, 0, 2))
    _unroll(builder, node, out, x, spare_bytes // terms_bytes - 1)


def _unroll(
    builder: Builder, node: BoundOperator, out: StridedView, x: StridedView, chunk: int
) -> None:
    """Emit every step of (steps, batch, depth) views, with the inputs' terms `chunk` at a time.

    If there is no room even for one step's terms, the gates are made in two halves.
    """
    steps, batch, units = out.shape
    hidden_state, cell = (
        builder.external_buffer(node.operator.inputs[position]).reshape((batch, units))
        for position in (HIDDEN, CELL)
    )
    out, cell = out.with_zero_point(hidden_state.zero_point), cell.with_zero_point(0)
    groups, chunk = _TOGETHER if chunk > 0 else _IN_HALVES, max(chunk, 1)
    forward = [_gates(node, group, 0, INPUT_WEIGHTS, BIASES) for group in groups]
    recurrent = [_gates(node, group, HIDDEN, RECURRENT_WEIGHTS, None) for group in groups]
    settings, terms = _cell(node), {}

    def gates(step: int, hidden: StridedView) -> Iterator[StridedView]:
        for number, group in enumerate(groups):
            if step % chunk == 0:
                inputs = x.slice(0, step, min(chunk, steps - step))
                terms[number] = forward[number].apply(builder, inputs)
            sums = recurrent[number].apply(builder, hidden)
            compute(builder, Op.ADD, sums, terms[number].pick(0, step % chunk), sums)
            yield from _activate(builder, sums, group)

    hidden = hidden_state
    for (step,) in builder.indices([steps]):
        _lstm_step(
            builder, out.pick(0, step), cell, gates(step, hidden), settings, len(groups) == 1
        )
        hidden = out.pick(0, step)
    builder.copy(hidden_state, hidden)


def _curve(builder: Builder, out: StridedView, x: StridedView, scale: Scale, table: Table) -> None:
    """Write a table's curve at twice `x` times `scale`. As an ADD, it changes few registers."""
    compute(builder, Op.ADD, x, x, out, scale=scale, table=table)


def _activate(builder: Builder, sums: StridedView, group: Sequence[int]) -> list[StridedView]:
    """Turn a group's sums into its gates, in the order of use: input, candidate, forget, output."""
    units, count = sums.shape[1] // len(group), len(group) - (_CANDIDATE in group)
    gates = {gate: sums.slice(1, at * units, units) for at, gate in enumerate(group)}
    sigmoids = sums.slice(1, 0, count * units)
    _curve(builder, sigmoids, sigmoids, Scale(3, 1), _SIGMOID)
    if _CANDIDATE in group:
        _curve(builder, gates[_CANDIDATE], gates[_CANDIDATE], Scale(3, 1), _TANH)
    return [gates[gate] for gate in (_INPUT, _CANDIDATE, _FORGET, _OUTPUT) if gate in group]


def _lstm_step(
    builder: Builder,
    hidden: StridedView,
    cell: StridedView,
    gates: Iterator[StridedView],
    settings: _Cell,
    is_together: bool,
) -> None:
    """Update the cell in place and write the new hidden state. Gates are made as they are taken."""
    entry = next(gates)
    place = entry if is_together else _INT16  # A copy lets the first half of the gates go.
    admitted = compute(builder, Op.MUL, entry, next(gates), place, scale=settings.admit)
    spare = next(gates)  # The forget gate's place serves for all that follows from it.
    compute(builder, Op.MUL, spare, cell, spare, scale=settings.keep)
    compute(builder, Op.ADD, spare, admitted, cell, clamp=settings.clip)
    _curve(builder, spare, cell, settings.squash, _TANH)
    compute(builder, Op.MUL, spare, next(gates), hidden, scale=settings.reveal)


LOWERINGS: dict[str, Lowering] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm}
