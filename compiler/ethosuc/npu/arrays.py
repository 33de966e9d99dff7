"""Helpers for working on many operations at once, with one array for each of their properties."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter, methodcaller
from typing import Any, TypeVar, cast

import numpy as np

Array = np.ndarray[Any, Any]
Arrays = TypeVar("Arrays", bound=tuple[Any, ...])
Item = TypeVar("Item")
Number = TypeVar("Number", int, Array)

_WORKING_BYTES = 30 << 20  # Enough for a batch of weights, and later for a few MB of them as C.


def prepare_heap() -> None:
    """Spare large temporaries their page faults, by allocating and freeing two untouched blocks.

    After the first, glibc keeps that much in its heap, rather than returning it to the system. So
    the second lies in the heap, for which NumPy then asks huge pages.
    """
    for _ in range(2):
        np.empty(_WORKING_BYTES, np.uint8)


def ceil_div(dividend: Number, divisor: int | Number) -> Number:
    quotient: Number = -(-dividend // divisor)
    return quotient


def round_up(value: Number, multiple: int | Number) -> Number:
    rounded: Number = -(-value // multiple) * multiple
    return rounded


def float_up(value: Array, multiple: Array | int) -> Array:
    """`round_up` in floats, which NumPy divides several times faster."""
    result: Array = np.ceil(value / multiple) * multiple
    return result


def truncated(dividend: Number, divisor: float) -> Number:
    """Return the whole part of a quotient."""
    quotient = dividend / divisor
    return cast(Number, quotient.astype(np.int64) if hasattr(quotient, "astype") else int(quotient))


def columns(rows: Iterable[Iterable[int]], width: int) -> Array:
    """Return an array whose element i is column i of `rows`."""
    return np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, width).T.copy()


def distinct(items: Iterable[Item]) -> tuple[list[Item], Array]:
    """Return the different items in order of appearance, and which of them each item is."""
    places: dict[Item, int] = {}
    which = [places.setdefault(item, len(places)) for item in items]
    return list(places), np.array(which, np.intp)


def take(arrays: Arrays, indices: Array | slice) -> Arrays:
    """Index the last axis of every array in a tuple, however deeply it is nested."""
    is_slice = isinstance(indices, slice)
    pick = itemgetter((..., indices)) if is_slice else methodcaller("take", indices, -1)
    items = [take(item, indices) if isinstance(item, tuple) else pick(item) for item in arrays]
    return tuple.__new__(type(arrays), items)


def starts(counts: Array) -> Array:
    """Return where each of some consecutive groups begins."""
    result: Array = counts.cumsum() - counts
    return result


def ragged(counts: Array) -> tuple[Array, Array]:
    """Return the group of each member of some consecutive groups, and its place in that group."""
    groups = np.arange(len(counts)).repeat(counts)
    return groups, np.arange(len(groups)) - starts(counts)[groups]


def sums_by(groups: Array, values: Array, count: int) -> Array:
    """Return the sum of the values in each of `count` groups."""
    sums = np.zeros(count, np.int64)
    np.add.at(sums, groups, values)
    return sums


def running_sums(values: Array, firsts: Array) -> Array:
    """Accumulate within consecutive groups. `firsts` has the start of each member's group."""
    sums = values.cumsum()
    result: Array = sums - (sums - values)[firsts]
    return result


def running_maxima(values: Array, firsts: Array) -> Array:
    """As `running_sums`, for values that are not negative."""
    lifts = firsts * values.max(initial=0)
    result: Array = np.maximum.accumulate(values + lifts) - lifts
    return result


def least_in_groups(values: Array, firsts: Array) -> Array:
    """Return the index of the first least value in each group. Groups begin at `firsts`."""
    counts = np.append(firsts[1:], len(values)) - firsts
    least = np.flatnonzero(values == np.minimum.reduceat(values, firsts).repeat(counts))
    result: Array = least[least.searchsorted(firsts)]
    return result
