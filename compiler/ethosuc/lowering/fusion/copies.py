"""Does away with a copy of a whole buffer, by keeping that buffer where the copy would put it."""

from collections.abc import Sequence
from typing import Any

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import JobStep
from ethosuc.lowering.fusion.uses import Uses
from ethosuc.lowering.tiling import JointAxis, joint_axes
from ethosuc.lowering.view import Move, covers, feature_map, strided_view
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import TRANSFER_OPS, Op, Primitive, View

# A part that others read as well is copied into a whole from this size on. Otherwise all of the
# whole would have to stay in memory for as long as they need the part.
_LARGE_BYTES = 4096
_TRANSPOSING = (Op.CONV, Op.DEPTHWISE, Op.MATMUL, Op.MAX_POOL, Op.SUM_POOL, Op.ADD, Op.SUB, Op.MUL)


def elide_copies(uses: Uses, features: Features) -> None:
    # From the end, so that a part of a part goes straight to its last place.
    for position in reversed(uses.positions()):
        move = uses.steps[position]
        if isinstance(move, Move) and _may_relocate(uses, position, move):
            _relocate(uses, position, move, features.reorders)


def _may_relocate(uses: Uses, position: int, move: Move) -> bool:
    old, new = move.origin.buffer, move.target.buffer
    if not uses.is_private(old) or not covers(move.origin, uses.buffers[old]):
        return False
    if move.origin.is_broadcast or max(uses.writers[old]) > position:
        return False
    writers, readers = uses.writers[old], uses.readers[old] - {position}
    if writers & uses.readers[new] or readers & uses.writers[new]:
        return False
    whole = uses.buffers[new]
    if readers and whole.size_bytes >= _LARGE_BYTES and not covers(move.target, whole):
        return False
    if uses.is_settled(new):
        return True
    first, last = min(writers), max(position, *readers, 0)
    return not any(first <= at < position for at in uses.readers[new]) and not any(
        first <= at <= last and at != position for at in uses.writers[new]
    )


def _relocate(uses: Uses, position: int, move: Move, reorders: bool) -> None:
    """Point every use of the origin at the target, if all can be addressed there."""
    origin, target = move.origin, move.target
    for axis, stride in enumerate(origin.strides):
        if stride < 0:
            origin, target = origin.reverse(axis), target.reverse(axis)
    place = _Place(origin, target, reorders)
    changed = {}
    for at in (uses.writers[origin.buffer] | uses.readers[origin.buffer]) - {position}:
        step = place.step(uses.steps[at])
        if step is None:
            return
        changed[at] = step
    uses.remove(position)
    for at, step in changed.items():
        uses.replace(at, step)
    old, new = uses.buffers[origin.buffer], uses.buffers[target.buffer]
    if covers(target, new) and len(place.axes) == 1:
        uses.buffers[target.buffer] = new._replace(shape=old.shape)


class _Place:
    """A place maps each byte of a buffer to where a copy of the whole buffer puts it."""

    def __init__(self, origin: StridedView, target: StridedView, reorders: bool) -> None:
        self.reorders = reorders
        self.old, self.new, self.offset = origin.buffer, target.buffer, target.offset
        # An element's bytes are the last axis, so that views of any type can be mapped.
        size = origin.dtype.size_bytes
        bytewise = [a.restride((*a.shape, size), (*a.strides, 1)) for a in (origin, target)]
        self.axes: Sequence[JointAxis] = joint_axes(bytewise)

    def step(self, step: JobStep) -> JobStep | None:
        if isinstance(step, Move):
            target, origin = self._array(step.target), self._array(step.origin)
            return None if target is None or origin is None else Move(target, origin, step.source)
        if step.chain or (step.op in TRANSFER_OPS and len(self.axes) > 1):
            return None
        changes: dict[str, Any] = {}
        for name, view in (("ofm", step.ofm), ("ifm", step.ifm), ("ifm2", step.ifm2)):
            if isinstance(view, View) and view.buffer == self.old:
                array = self._array(strided_view(view))
                if array and name == "ofm" and not array.is_addressable and self._transposes(step):
                    array, changes["reorder"] = array.transpose((0, 2, 1)), "HCW"
                if array is None or not array.is_addressable:
                    return None
                changes[name] = feature_map(array)
        return step._replace(**changes)

    def _transposes(self, step: Primitive) -> bool:
        """Return whether a step could store its columns as channels."""
        is_plain = step.reorder == "HWC" and step.ofm.dtype.size_bytes <= 4
        return self.reorders and is_plain and step.ofm.shape.width > 1 and step.op in _TRANSPOSING

    def _array(self, array: StridedView) -> StridedView | None:
        """Return a view as it lies in the new place, or None if no strides can express that."""
        if array.buffer != self.old:
            return array
        lowest = self._digits(array.offset)
        highest = lowest.copy()
        offset = self.offset + self._distance(lowest)
        strides = []
        walks = zip((*array.shape, array.dtype.size_bytes), (*array.strides, 1), strict=True)
        for size, stride in walks:
            digits = self._digits(abs(stride)) if size > 1 else [0] * len(self.axes)
            strides.append(self._distance(digits) * (1 if stride > 0 else -1))
            for at, digit in enumerate(digits):
                if stride > 0:
                    highest[at] += (size - 1) * digit
                else:
                    lowest[at] -= (size - 1) * digit
        if strides[-1] != (array.dtype.size_bytes > 1) or min(lowest, default=0) < 0:
            return None
        if any(digit >= axis.size for digit, axis in zip(highest, self.axes, strict=True)):
            return None
        return array._replace(buffer=self.new, strides=tuple(strides[:-1]), offset=offset)

    def _digits(self, distance: int) -> list[int]:
        digits = []
        for axis in self.axes:
            digit, distance = divmod(distance, axis.strides[0])
            digits.append(digit)
        return digits

    def _distance(self, digits: list[int]) -> int:
        return sum(digit * axis.strides[1] for digit, axis in zip(digits, self.axes, strict=True))
