"""When UNIDIRECTIONAL_SEQUENCE_LSTM and SVDF run on the NPU."""

import math
from collections.abc import Iterable, Iterator

from ethosuc.graph.attributes import Lstm, Svdf
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below, symmetric_int16
from ethosuc.placement.node import Node
from ethosuc.placement.rule import Rule, constant_inputs, constraint, same_type

# Positions among an LSTM's inputs. Weights and biases have one for each of the four gates.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, HIDDEN, CELL = 1, 5, 12, 18, 19
_WEIGHTS, _BIASES = range(INPUT_WEIGHTS, RECURRENT_WEIGHTS + 4), range(BIASES, BIASES + 4)
_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)
SVDF_STATE = 4

_MAX_DEPTH = 16384


def _misfits(tensor: Tensor, types: Iterable[DType], shape: tuple[int, ...]) -> Iterator[str]:
    if tensor.dtype not in types or tensor.shape != shape or max(shape) > _MAX_DEPTH:
        yield f"'{tensor.name}' is {tensor.dtype.value} {list(tensor.shape)}"


def _unfit_state(tensor: Tensor, types: Iterable[DType], elements: int) -> Iterator[str]:
    if tensor.state is None:
        yield f"'{tensor.name}' is not a variable"
    elif tensor.dtype not in types or tensor.elements != elements:
        yield f"'{tensor.name}' is {tensor.dtype.value} {list(tensor.shape)}"


@constraint(
    "The LSTM must have all four gates, tanh, and no peepholes, projection or layer norm.",
    "TFLite Micro's kernel has the same limits. Use a plain LSTM layer.",
)
def _plain(node: Node) -> Iterator[str]:
    settings = node.attributes(Lstm)
    if settings.activation != "TANH" or settings.diagonal_recurrent:
        yield f"the activation is {settings.activation}, or the recurrent weights are diagonal"
    for position in (*_WEIGHTS, *_BIASES):
        if not node.has_input(position):
            yield f"input {position} is absent"
    for position in filter(node.has_input, _EXTRAS):
        yield f"'{node.input(position).name}' is given"


@constraint(
    f"Weights must be int8 and fit the input and the states, with at most {_MAX_DEPTH} channels. "
    "Biases must be int32, or int64 for int16."
)
def _lstm_operands(node: Node) -> Iterator[str]:
    x, y = node.input(), node.output()
    if len(x.shape) != 3 or y.shape[:-1] != x.shape[:2]:
        yield f"'{x.name}' has shape {list(x.shape)} and '{y.name}' {list(y.shape)}"
        return
    units, batch = y.shape[2], x.shape[node.attributes(Lstm).time_major]
    for position in _WEIGHTS:
        depth = x.shape[2] if position < RECURRENT_WEIGHTS else units
        yield from _misfits(node.input(position), [DType.INT8], (units, depth))
    for position in _BIASES:
        wide = DType.INT64 if x.dtype is DType.INT16 else DType.INT32
        yield from _misfits(node.input(position), [wide], (units,))
    yield from _unfit_state(node.input(HIDDEN), [x.dtype], batch * units)
    yield from _unfit_state(node.input(CELL), [DType.INT16], batch * units)


@constraint("The cell's scale must be a power of two from 2^-24 to 2^-1.")
def _cell_scale(node: Node) -> Iterator[str]:
    cell = node.input(CELL)
    if not 2**-24 <= cell.scale <= 0.5 or math.frexp(cell.scale)[0] != 0.5:
        yield f"'{cell.name}' has scale {cell.scale:g}"


def _lstm_factors(node: Node) -> list[float]:
    sources = [node.input(0)] * 4 + [node.input(HIDDEN)] * 4
    gates = [4096 * x.scale * node.input(at).scale for x, at in zip(sources, _WEIGHTS, strict=True)]
    return [*gates, 2**-23 / node.input(HIDDEN).scale]


@constraint(
    f"Feature weights must be int8, and fit the input with at most {_MAX_DEPTH} channels. Time "
    "weights must have the state's type, and biases must be int32."
)
def _svdf_operands(node: Node) -> Iterator[str]:
    x, y, times = node.input(), node.output(), node.input(2)
    if {len(x.shape), len(y.shape), len(times.shape)} != {2} or x.shape[0] != y.shape[0]:
        yield f"'{x.name}' has shape {list(x.shape)} and '{y.name}' {list(y.shape)}"
        return
    rank = node.attributes(Svdf).rank
    filters, memory = y.shape[1] * rank, min(times.shape[1], _MAX_DEPTH // max(rank, 1))
    yield from _misfits(node.input(1), [DType.INT8], (filters, x.shape[1]))
    yield from _misfits(times, [DType.INT8, DType.INT16], (filters, memory))
    if node.has_input(3):
        yield from _misfits(node.input(3), [DType.INT32], y.shape[1:])
    yield from _unfit_state(node.input(SVDF_STATE), [times.dtype], x.shape[0] * times.elements)


def _svdf_factors(node: Node) -> list[float]:
    x, features, times, state = map(node.input, (0, 1, 2, SVDF_STATE))
    return [x.scale * features.scale / state.scale, state.scale * times.scale / node.output().scale]


def rules(features: Features) -> dict[str, Rule]:
    types = DType.INT8, DType.INT16
    lstm = (
        *(same_type(0), _plain, constant_inputs("weights and biases", *_WEIGHTS, *_BIASES)),
        *(_lstm_operands, symmetric_int16(0, HIDDEN), _cell_scale, factors_below(8, _lstm_factors)),
    )
    svdf = (
        *(same_type(0), constant_inputs("weights and biases", 1, 2, 3), _svdf_operands),
        *(symmetric_int16(0, SVDF_STATE), factors_below(8, _svdf_factors)),
    )
    return {
        "UNIDIRECTIONAL_SEQUENCE_LSTM": Rule(types, lstm, (0, *_WEIGHTS, HIDDEN, CELL)),
        "SVDF": Rule(types, svdf, (0, 1, 2, SVDF_STATE), note="The input must be int8."),
    }
