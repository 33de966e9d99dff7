"""STRIDED_SLICE's operands and masks as a NumPy index."""

from __future__ import annotations

from collections.abc import Sequence

from ethosuc.graph.attributes import SliceMasks

Index = tuple[slice | int | None, ...]


def strided_index(
    rank: int, begin: Sequence[int], end: Sequence[int], strides: Sequence[int], masks: SliceMasks
) -> Index:
    """Return the index that picks the same elements. It has no ellipsis; None adds an axis."""
    index: list[slice | int | None] = []
    skipped_at = None
    for position, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << position
        if masks.ellipsis & bit and skipped_at is None:
            skipped_at = position
        elif masks.new_axis & bit:
            index.append(None)
        elif masks.shrink_axis & bit:
            index.append((0 if step > 0 else -1) if masks.begin & bit else start)
        else:
            first = None if masks.begin & bit else start
            last = None if masks.end & bit else stop + start * masks.offset
            index.append(slice(first, last, step))
    at = len(index) if skipped_at is None else skipped_at
    index[at:at] = [slice(None)] * (rank - len(index) + index.count(None))
    return tuple(index)
