"""Collects the buffers of a graph and the primitives of its jobs."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Tensor
from ethosuc.graph.strided import StridedView, packed_strides
from ethosuc.graph.text import describe_operator
from ethosuc.lowering.program import Buffer
from ethosuc.lowering.view import Move, covers
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import OperandScales, Primitive, Shape
from ethosuc.numerics.fixed_point import Scale

MOST_STEPS = 250_000  # Their commands would take over 10 MB, and minutes to compile.
_CYCLES_PER_TEMPORARY_BYTE = 0.1  # What a lowering must gain to be worth the SRAM that it adds.

_Result = TypeVar("_Result")
Scaling = tuple[OperandScales, Scale]  # Of an addition's operands, and then of their sum.
JobStep = Primitive | Move
Lowering = Callable[["Builder", BoundOperator], None]
Way = Callable[["Builder"], object]  # Emits one of several lowerings that give the same result.


class Addition(NamedTuple):
    """An addition is an 8-bit ADD or SUB whose faster scaling awaits a proof."""

    sign: int  # Of the second operand.
    lowest: tuple[int, int]  # The least value of each operand, less its zero point.
    general: Scaling
    clamp: tuple[int, int]  # Of the result, before its zero point is added.
    largest_weight: int  # That the NPU takes for an operand.


class Padded(NamedTuple):
    """A padded tensor is `inner` with a border, which its readers may leave unwritten."""

    inner: StridedView
    before: tuple[int, ...]
    value: int
    write: Callable[[], StridedView]  # Writes it out, for a reader that needs all of it.


@functools.lru_cache(256)
def fold_pixels(pixels: int) -> tuple[int, int]:
    """Spread a run of pixels over rows and columns, so that blocks are full and stripes exist."""
    if pixels <= 16:
        return 1, pixels
    widths = [width for width in range(2, 33) if pixels % width == 0]
    if not widths:
        return 1, pixels
    # Microblocks are up to 2 high and 4 wide. Among the widths that waste least, take one near 8.
    width = min(widths, key=lambda w: ((w + w % 2) / w, pixels // w % 2, w % 4 > 0, abs(w - 8)))
    return pixels // width, width


def map_shape(shape: Sequence[int]) -> Shape:
    """Return the rows, columns and channels that a packed tensor is taken to have."""
    if len(shape) >= 4:
        return Shape(math.prod(shape[:-2]), shape[-2], shape[-1])
    return Shape(*fold_pixels(math.prod(shape[:-1])), shape[-1] if shape else 1)


@functools.lru_cache(1024)
def _packing(
    shape: tuple[int, ...], element_bytes: int, order: tuple[int, ...] | None = None
) -> tuple[Shape, tuple[int, ...]]:
    """Return the buffer's shape and the strides of a packed array, with its axes in `order`."""
    order = order or tuple(range(len(shape)))
    stored = tuple([shape[axis] for axis in order])
    strides = packed_strides(stored, element_bytes)
    return map_shape(stored), tuple([strides[order.index(axis)] for axis in range(len(shape))])


@functools.cache
def _dtype_of(dtype: np.dtype[Any]) -> DType:
    return DType(dtype.name)  # Slow, hence the cache.


def is_constant(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.state is None


class Builder:
    """A builder collects a job's steps. A lowering reads inputs, then writes or binds outputs.

    A lowering need not think of its neighbours: copies, tables and rescales that could be part of
    another primitive are merged afterwards, and primitives whose result nobody reads are dropped.
    """

    def __init__(
        self, graph: Graph, features: Features, prices: "Callable[[list[Builder]], list[float]]"
    ) -> None:
        """`prices` says what the steps of each of some builders would cost on the target."""
        self.graph = graph
        self.features = features
        self._prices = prices
        self.buffers: list[Buffer] = []
        self.tensor_buffers: dict[int, int] = {}
        self.external_tensors: dict[int, int] = {}  # The same, the other way round.
        self.steps: list[JobStep] = []
        self.nodes: Sequence[BoundOperator] = ()  # The current job's.
        self.additions: dict[int, Addition] = {}  # The current job's that await a proof, by source.
        self.source = -1  # The operator being lowered.
        self.values: dict[int, StridedView] = {}  # By tensor, within the current job.
        self.padded: dict[int, Padded] = {}
        self._derived: dict[object, StridedView] = {}
        self._choices: dict[object, int] = {}
        self._batched: dict[object, Any] = {}
        self._constants: dict[tuple[bytes, Shape], int] = {}
        self._weights: dict[object, np.ndarray[Any, Any]] = {}

    def batched(
        self,
        node: BoundOperator,
        work: Callable[[list[BoundOperator]], Iterable[_Result]],
        group: Callable[[BoundOperator], object] = lambda node: None,
    ) -> _Result:
        """Return a node's part of some work on all the job's nodes of its kind and `group`.

        On one operator's few hundred values, NumPy spends most of its time in being called.
        """
        if (work, id(node.operator)) not in self._batched:
            kind, own = node.kind, group(node)
            nodes = [n for n in self.nodes if n.operator.kind == kind and group(n) == own]
            for each, result in zip(nodes, work(nodes), strict=True):
                self._batched[work, id(each.operator)] = result
        return cast(_Result, self._batched[work, id(node.operator)])

    def once(
        self, make: Callable[[], StridedView], source: StridedView, *key: object
    ) -> StridedView:
        """Return what `make` derives from an array, or what it gave earlier in the same job."""
        if self.buffers[source.buffer].state is not None:
            return make()
        key = id(self.nodes[0].operator), source, *key
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def cheapest(self, ways: Sequence[Way], problem: object) -> None:
        """Emit the way that costs least on the target, or the first of those that do.

        Each is tried on a builder of its own, and must add steps and buffers to that one only.
        `problem` holds all that decides the ways and their costs, so that repeats are not tried.
        """
        if problem not in self._choices and len(ways) > 1:
            trials = [self._trial(way) for way in ways]
            prices = [
                price + _CYCLES_PER_TEMPORARY_BYTE * trial._temporary_bytes(len(self.buffers))
                for trial, price in zip(trials, self._prices(trials), strict=True)
            ]
            self._choices[problem] = prices.index(min(prices))
        ways[self._choices.get(problem, 0)](self)

    def _trial(self, way: Way) -> "Builder":
        trial = copy.copy(self)
        trial.steps, trial.buffers, trial._constants = [], [*self.buffers], {**self._constants}
        trial._derived = {**self._derived}
        way(trial)
        return trial

    def _temporary_bytes(self, first: int) -> int:
        return sum(each.size_bytes for each in self.buffers[first:] if each.data is None)

    def read(self, node: BoundOperator, position: int = 0) -> StridedView:
        """Return an input, with its shape and zero point, laid out so that the NPU can read it."""
        array = self.peek(node, position)
        if not array.is_addressable:
            array = self.values[node.operator.inputs[position]] = self.pack(array)
        return array

    def peek(self, node: BoundOperator, position: int = 0) -> StridedView:
        """Return an input with whatever strides it has, for taking views or copies of it."""
        return self.value(node.operator.inputs[position])

    def value(self, index: int) -> StridedView:
        """Return the tensor that has this index, with whatever strides it has."""
        array = self.values.get(index)
        if array is not None:
            return array
        if index in self.padded:
            array = self.values[index] = self.padded[index].write()
            return array
        tensor = self.graph.tensors[index]
        if tensor.data is not None and is_constant(tensor):
            return self.constant(tensor.data, tensor.zero_point)
        return self.external_buffer(index)

    def result(
        self, node: BoundOperator, position: int = 0, like: StridedView | None = None
    ) -> StridedView:
        """Return new storage for an output, with its axes in memory in the order of any `like`."""
        index = node.operator.outputs[position]
        tensor = self.graph.tensors[index]
        array = self.temporary(tensor.shape, tensor.dtype, tensor.zero_point, tensor.name, like)
        self.values[index] = array
        return array

    def bind(self, node: BoundOperator, array: StridedView, position: int = 0) -> None:
        """Make an output a view of existing elements, in the output's shape and zero point."""
        index = node.operator.outputs[position]
        tensor = self.graph.tensors[index]
        array = self.reshape(array, tensor.shape)
        self.values[index] = StridedView(
            array.buffer, tensor.dtype, array.shape, array.strides, array.offset, tensor.zero_point
        )

    def temporary(
        self,
        shape: Sequence[int],
        dtype: DType,
        zero_point: int = 0,
        name: str = "",
        like: StridedView | None = None,
    ) -> StridedView:
        """Return a new packed array.

        Given an array of the same rank to be `like`, it keeps its axes in memory in the same order.
        That spares a transposed operand from being moved.
        """
        shape, buffers = tuple(shape), self.buffers
        order = like.memory_order() if like and len(like.shape) == len(shape) else None
        rows, strides = _packing(shape, dtype.size_bytes, order)
        buffers.append(Buffer(name or self.source_name(), rows, dtype.size_bytes))
        return StridedView(len(buffers) - 1, dtype, shape, strides, 0, zero_point)

    def source_name(self) -> str:
        return self.graph.tensors[self.graph.operators[self.source].outputs[0]].name

    def constant(self, values: np.ndarray[Any, Any], zero_point: int = 0) -> StridedView:
        """Return an array that holds `values`. Equal constants share a buffer."""
        dtype = _dtype_of(values.dtype)
        data, shape = key = values.tobytes(), _packing(values.shape, dtype.size_bytes)[0]
        if key not in self._constants:
            self._constants[key] = len(self.buffers)
            self.buffers.append(Buffer("constant", shape, dtype.size_bytes, data))
        return self._whole(self._constants[key], values.shape, dtype, zero_point)

    def shared(self, weights: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """Return one object for all equal views of some weights, as the steps of an RNN have.

        Later stages then know them at a glance. It stays alive, so its address is not used again.
        """
        key = weights.ctypes.data, weights.dtype, weights.shape, weights.strides
        return self._weights.setdefault(key, weights)

    def external_buffer(self, index: int) -> StridedView:
        """Return where a tensor lies outside jobs. A state is always there."""
        tensor = self.graph.tensors[index]
        if index not in self.tensor_buffers:
            self.tensor_buffers[index] = len(self.buffers)
            self.external_tensors[len(self.buffers)] = index
            shape = map_shape(tensor.shape)
            self.buffers.append(
                Buffer(tensor.name, shape, tensor.dtype.size_bytes, state=tensor.state)
            )
        return self._whole(
            self.tensor_buffers[index], tensor.shape, tensor.dtype, tensor.zero_point
        )

    def export(self, index: int) -> None:
        """Copy a tensor to where it lies outside jobs."""
        array, stored = self.value(index), self.external_buffer(index)
        if array != stored:
            self.copy(stored, array)
        # What it is a view of can now die, unless readers would have to transpose the copy back.
        if array.is_addressable:
            self.values[index] = stored

    def indices(self, shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """Return every index into a shape, for a loop that adds at least one step for each."""
        self.expect(math.prod(shape))
        return itertools.product(*map(range, shape))

    def expect(self, steps: int) -> None:
        """Refuse now, if the job has no room for so many more steps."""
        if len(self.steps) + steps > MOST_STEPS:
            raise EthosucError(
                f"an NPU job can have at most {MOST_STEPS:,} operations, but this needs more:\n"
                f"{describe_operator(self.graph, self.source)}\n"
                "Export the model with a smaller batch or a shorter sequence."
            )

    def emit(self, primitive: Primitive) -> None:
        """Add a primitive that is within the hardware's limits."""
        if primitive.source != self.source:
            primitive = primitive._replace(source=self.source)
        self.expect(1)
        self.steps.append(primitive)
        # A buffer takes its rows from what fills it, and hands them on to whatever reads it.
        ofm = primitive.ofm
        if (
            ofm.buffer >= 0
            and ofm.shape.height != (buffer := self.buffers[ofm.buffer]).shape.height
        ):
            packed = packed_strides(ofm.shape, buffer.element_bytes)[:2]
            if covers(ofm, buffer) and packed == (ofm.stride_y_bytes, ofm.stride_x_bytes):
                self.buffers[ofm.buffer] = buffer._replace(shape=ofm.shape)

    def copy(self, target: StridedView, origin: StridedView) -> None:
        """Copy elements unchanged, whatever their type and strides. `origin` may be broadcast."""
        if origin.shape != target.shape:
            origin = origin.broadcast_to(target.shape)
        if 0 not in target.shape:
            self.steps.append(Move(target, origin, self.source))

    def pack(self, array: StridedView, like: StridedView | None = None) -> StridedView:
        """Return a packed copy, with `like` as for `temporary`. A constant is rearranged now."""
        data = self.buffers[array.buffer].data
        if data is None:
            packed = self.temporary(array.shape, array.dtype, array.zero_point, like=like)
            self.copy(packed, array)
            return packed
        values: np.ndarray[Any, Any] = np.ndarray(
            array.shape, array.dtype.value, data, array.offset, array.strides
        )
        order = (like and like.memory_order()) or range(values.ndim)
        stored = self.constant(values.transpose(order), array.zero_point)
        return stored.transpose([order.index(axis) for axis in range(len(order))])

    def addressable(self, array: StridedView) -> StridedView:
        """Return the array, or a packed copy if the NPU cannot read it as it lies."""
        return array if array.is_addressable else self.once(lambda: self.pack(array), array)

    def reshape(self, array: StridedView, shape: Sequence[int]) -> StridedView:
        """Return the elements in another shape, copying them only if strides will not do."""
        reshaped = array.try_reshape(shape)
        if reshaped is None:
            reshaped = self.temporary(shape, array.dtype, array.zero_point)
            self.copy(reshaped.reshape(array.shape), array)
        return reshaped

    def _whole(
        self, buffer: int, shape: tuple[int, ...], dtype: DType, zero_point: int
    ) -> StridedView:
        strides = packed_strides(shape, dtype.size_bytes)
        return StridedView(buffer, dtype, shape, strides, 0, zero_point)
