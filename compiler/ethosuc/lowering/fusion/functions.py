"""Makes functions of one value part of the primitive that produces the value.

Elementwise work on a single 8-bit map, however many steps it takes, is known once its 256 results
are. It then becomes one table or, if it only offsets and clamps, part of an output stage.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.lowering.builder import JobStep
from ethosuc.lowering.fusion.uses import Uses, same_elements
from ethosuc.lowering.scales import scaled
from ethosuc.lowering.view import covers
from ethosuc.npu.primitives import TRANSFER_OPS, Kernel, Op, Primitive, Scalar, Table, View
from ethosuc.numerics.fixed_point import UNIT_SCALE
from ethosuc.numerics.integer import Integers
from ethosuc.numerics.lookup import Lookup, identity

_BINARY = {
    Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.MIN: np.minimum, Op.MAX: np.maximum
}  # fmt: skip
_POINTWISE = frozenset((*_BINARY, Op.ABS, Op.SUM_POOL))
_CONVOLUTIONS = Op.CONV, Op.DEPTHWISE
_RESCALING = frozenset((*_CONVOLUTIONS, Op.SUM_POOL, Op.ADD, Op.SUB, Op.MUL))
_WITHOUT_OUTPUT_STAGE = frozenset(
    (*TRANSFER_OPS, Op.ARG_MAX, Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST)
)
_POINT = Kernel()
_WORTH_A_TABLE = 512  # Elements. With fewer, fetching a new table takes longer than it saves.


class Function(Lookup[View]):
    """A function is a step's result, `ofm`, as a lookup by one 8-bit feature map."""

    def __init__(self, step: Primitive, operands: Sequence[Lookup[View]]) -> None:
        """Make a step's function, given a lookup for each feature map that the step reads."""
        super().__init__(operands[0].root, functools.partial(_evaluate, step), operands)
        self.ofm, is_large = step.ofm, math.prod(step.ofm.shape) >= _WORTH_A_TABLE
        self.is_worth_a_table = step.table is not None or self.steps > 1 or is_large


class OutputStage(NamedTuple):
    """An output stage ends a primitive: it adds a zero point, clamps, and may look up."""

    dtype: DType
    zero_point: int
    clamp: tuple[int, int] | None
    table: Table | None


def fuse_functions(uses: Uses) -> None:
    functions = _compose(uses)
    # From the end, since merging a step changes only the steps before it.
    for position, (step, function) in reversed(functions.items()):
        current = uses.steps.get(position)
        if not isinstance(current, Primitive):
            continue
        merged = function if current is step else _function_of(uses, current, {})
        if merged and not _merge_into_writers(uses, position, merged):
            _merge_into_readers(uses, position, merged)


def _compose(uses: Uses) -> dict[int, tuple[Primitive, Function]]:
    """Turn functions of functions into single lookups, and return the functions by position."""
    functions: dict[int, tuple[Primitive, Function]] = {}
    inner: dict[int, Function] = {}  # By buffer: results that only more such steps read.
    for position in uses.positions():
        step = _if_pointwise(uses.steps[position])
        if step is None:
            continue
        reads_inner = not inner.keys().isdisjoint(uses.inputs[position])
        if reads_inner and (function := _function_of(uses, step, inner)):
            step = _look_up(function, step.source)
            uses.replace(position, step)
        elif (function := _function_of(uses, step, {})) is None:
            _merge_output_stage(uses, position, step)
            continue
        functions[position] = step, function
        buffer = step.ofm.buffer
        if (
            function.is_worth_a_table
            and uses.is_private(buffer)
            and len(uses.writers[buffer]) == 1
            and all(_may_be_function(uses, uses.steps[at]) for at in uses.readers[buffer])
        ):
            inner[buffer] = function
    if inner:
        uses.remove_unread()
    return functions


def _if_pointwise(step: JobStep) -> Primitive | None:
    if not isinstance(step, Primitive) or step.op not in _POINTWISE or step.kernel != _POINT:
        return None
    if step.ofm.dtype.size_bytes > 2:
        return None
    is_plain = step.upscale == "none" and step.reorder == "HWC" and step.channel_scales is None
    return step if is_plain and not step.chain and step.rounding in ("double", "natural") else None


def _may_be_function(uses: Uses, step: JobStep) -> bool:
    primitive = _if_pointwise(step)
    return primitive is not None and all(
        view.shape == primitive.ofm.shape and uses.buffers[view.buffer].data is None
        for view in primitive.reads
    )


def _function_of(uses: Uses, step: Primitive, inner: dict[int, Function]) -> Function | None:
    """Return a step as a function of one 8-bit map, looking through the `inner` ones."""
    ofm = step.ofm
    if ofm.dtype.size_bytes > 1 or step.ifm.dtype.size_bytes > 1:
        return None
    operands: list[Lookup[View]] = []
    for view in step.reads:
        function = inner.get(view.buffer)
        if function and function.ofm.geometry == view.geometry:
            operands.append(function)
        else:
            operands.append(identity(view, view.dtype.minimum, view.dtype.maximum))
        first, root = operands[0].root, operands[-1].root
        if view.shape != ofm.shape or (first.buffer, first.geometry) != (
            root.buffer,
            root.geometry,
        ):
            return None
    if not (first.dtype.is_integer and ofm.dtype.is_integer and uses.is_settled(first.buffer)):
        return None
    return Function(step, operands)


def _evaluate(step: Primitive, *stored: Integers) -> Integers:
    """Return the 256 results of a step, given the 256 stored values of each map that it reads."""
    maps = iter(stored)

    def levels(x: View | Scalar) -> Integers:
        return (np.array([x.value]) if isinstance(x, Scalar) else next(maps)) - x.zero_point

    a = levels(step.ifm)
    if step.ifm2 is not None:
        b = levels(step.ifm2)
        if step.operand_scales is not None:
            first, second, lift, rounding = step.operand_scales
            a, b = scaled(a << lift, first, rounding), scaled(b << lift, second, rounding)
        a = _BINARY[step.op](a, b)
    elif step.op is Op.ABS:
        a = np.abs(a)
    low, high = _clamp(step)
    values = scaled(a, step.scale, step.rounding) + step.ofm.zero_point
    return _after_table(step, np.minimum(np.maximum(values, low), high))


def _clamp(step: Primitive) -> tuple[int, int]:
    dtype = step.table.index_type if step.table else step.ofm.dtype
    return step.clamp or (dtype.minimum, dtype.maximum)


def _after_table(step: Primitive, values: Integers) -> Integers:
    if step.table is None:
        return values
    entries = np.frombuffer(step.table.entries, step.ofm.dtype.value).astype(np.int64)
    return np.asarray(entries[values - step.table.index_type.minimum])


def _table(index: DType, values: Integers) -> Table:
    """Return a table of 256 values. Those of the other signedness than `index` are just bytes."""
    return Table("direct", index, values.astype(np.uint8).tobytes())


def _look_up(function: Function, source: int) -> Primitive:
    root = function.root._replace(zero_point=0)
    ofm = function.ofm._replace(dtype=root.dtype, zero_point=0)
    return Primitive(
        Op.SUM_POOL, ofm, root, table=_table(root.dtype, function.values), source=source
    )


def _offset_of(function: Function, low: int, high: int) -> tuple[int, int, int] | None:
    """Return the offset and the clamp that a function is from `low` to `high`, if it is so."""
    first = function.root.dtype.minimum
    values = function.values[low - first : high - first + 1]
    least, most = int(values[0]), int(values[-1])
    rise = int(values.searchsorted(least, "right")) - 1
    top = rise + most - least  # Where it would reach `most`. That rules out nearly every curve.
    if not rise <= top < len(values) or values[top] != most:
        return None
    offset = least - low - rise
    wanted = np.minimum(np.maximum(np.arange(low + offset, high + offset + 1), least), most)
    return (offset, least, most) if (values == wanted).all() else None


def _sole_writers(uses: Uses, position: int, ifm: View, ofm: View) -> dict[int, Primitive]:
    """Return the steps that could write a step's result in place of its operand; none, or all."""
    if not (
        uses.readers[ifm.buffer] == {position}
        and uses.is_private(ifm.buffer)
        and uses.is_settled(ofm.buffer)
        and same_elements(ifm, ofm)
        and covers(ifm, uses.buffers[ifm.buffer])
        and covers(ofm, uses.buffers[ofm.buffer])
    ):
        return {}
    writers = {}
    for at in uses.writers[ifm.buffer]:
        step = uses.steps[at]
        if not isinstance(step, Primitive) or step.chain or step.op in _WITHOUT_OUTPUT_STAGE:
            return {}
        if step.ofm.dtype is not ifm.dtype:
            return {}
        writers[at] = step
    return writers


def _hand_over(uses: Uses, position: int, writers: dict[int, Primitive], old: int) -> None:
    """Replace the writers of a buffer, and drop the step that was its one reader."""
    uses.remove(position)
    for at, step in writers.items():
        uses.replace(at, step)
    new = step.ofm.buffer
    uses.buffers[new] = uses.buffers[new]._replace(shape=uses.buffers[old].shape)


def _merge_into_writers(uses: Uses, position: int, function: Function) -> bool:
    merged = {}
    stages: dict[object, OutputStage | None] = {}  # Many writers of one buffer tend to end alike.
    for at, step in _sole_writers(uses, position, function.root, function.ofm).items():
        key = step.ofm.zero_point, step.clamp, step.table, _rescales(step)
        if key not in stages:
            stages[key] = _stage_with(step, function)
        if (stage := stages[key]) is None:
            return False
        dtype, zero_point, clamp, table = stage
        ofm = step.ofm._replace(buffer=function.ofm.buffer, dtype=dtype, zero_point=zero_point)
        merged[at] = step._replace(ofm=ofm, clamp=clamp, table=table)
    if merged:
        _hand_over(uses, position, merged, function.root.buffer)
    return bool(merged)


def _stage_with(step: Primitive, function: Function) -> OutputStage | None:
    """Return a step's output stage with a function after it, unless that is not worth a table."""
    dtype = function.ofm.dtype
    if step.table is None and (linear := _offset_of(function, *_clamp(step))):
        offset, least, most = linear
        is_free = _rescales(step) or (offset == 0 and dtype is step.ofm.dtype)
        if is_free and dtype.minimum <= step.ofm.zero_point + offset <= dtype.maximum:
            return OutputStage(dtype, step.ofm.zero_point + offset, (least, most), None)
    if step.table is None and not function.is_worth_a_table:
        return None
    index = step.table.index_type if step.table else step.ofm.dtype
    if index is DType.UINT8 and not (step.op.is_elementwise or _rescales(step)):
        return None  # A table is indexed as int8, and a pool must keep its type.
    values = function.values
    if step.table:
        stored = _after_table(step, np.arange(index.minimum, index.maximum + 1))
        values = values[stored - step.ofm.dtype.minimum]
    return OutputStage(index, step.ofm.zero_point, step.clamp, _table(index, values))


def _rescales(step: Primitive) -> bool:
    """Return whether a step's result is free to have another type and zero point."""
    return step.op in _RESCALING and (step.op is not Op.SUM_POOL or step.kernel == _POINT)


def _merge_into_readers(uses: Uses, position: int, function: Function) -> None:
    """Let convolutions read past a mere change of zero point, as from uint8 to int8."""
    root, ofm = function.root, function.ofm
    readers = []
    for at in uses.readers[ofm.buffer]:
        step = uses.steps[at]
        if not isinstance(step, Primitive) or step.op not in _CONVOLUTIONS:
            return
        if not isinstance(step.ifm, View) or step.ifm.dtype is not ofm.dtype:
            return
        readers.append((at, step, step.ifm))
    if not (
        uses.is_private(ofm.buffer)
        and same_elements(root, ofm)
        and covers(ofm, uses.buffers[ofm.buffer])
        and function.values[-1] - function.values[0] == 255
        and _offset_of(function, root.dtype.minimum, root.dtype.maximum)
    ):
        return
    offset = int(function.values[0]) - root.dtype.minimum
    uses.remove(position)
    for at, step, ifm in readers:
        ifm = ifm._replace(buffer=root.buffer, dtype=root.dtype, zero_point=ifm.zero_point - offset)
        uses.replace(at, step._replace(ifm=ifm))


def _merge_output_stage(uses: Uses, position: int, step: Primitive) -> None:
    """Merge an int16 copy that only clamps and looks up into the steps that write its operand."""
    ifm, ofm = step.ifm, step.ofm
    if step.scale != UNIT_SCALE or step.op is not Op.SUM_POOL or not isinstance(ifm, View):
        return
    if not ifm.dtype is ofm.dtype is DType.INT16 or ifm.zero_point != ofm.zero_point:
        return
    writers = _sole_writers(uses, position, ifm, ofm)
    if (step.table and step.table.kind != "interpolated") or any(w.table for w in writers.values()):
        return
    low, high = _clamp(step)
    for at, writer in writers.items():
        least, most = (min(max(limit, low), high) for limit in _clamp(writer))
        target = writer.ofm._replace(buffer=ofm.buffer)
        writers[at] = writer._replace(ofm=target, clamp=(least, most), table=step.table)
    if writers:
        _hand_over(uses, position, writers, ifm.buffer)
