"""When UNIDIRECTIONAL_SEQUENCE_LSTM runs on the NPU."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from ethosuc.graph.attributes import Lstm
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import Rule, constant_inputs, constraint, same_type

# Positions among an LSTM's inputs. Weights and biases have one for each of the four gates.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, HIDDEN, CELL = 1, 5, 12, 18, 19
_WEIGHTS, _BIASES = range(INPUT_WEIGHTS, RECURRENT_WEIGHTS + 4), range(BIASES, BIASES + 4)
_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)

MAX_CHANNELS = 16384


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
    data = 0, *_WEIGHTS, HIDDEN, CELL
    return {"UNIDIRECTIONAL_SEQUENCE_LSTM": Rule((DType.INT8, DType.INT16), constraints, data)}
