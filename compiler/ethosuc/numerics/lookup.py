"""Functions of one byte, which can become tables since they have at most 256 values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

_Root = TypeVar("_Root")
_UNKNOWN = object()


class Lookup(Generic[_Root]):
    """A lookup is an array whose every element depends only on the same element of one `root`.

    The passes find lookups among a graph's operators, and fusion among a job's primitives.
    """

    def __init__(
        self, root: _Root, compute: Callable[..., Any], operands: "Sequence[Lookup[_Root]]" = ()
    ) -> None:
        """Make the lookup whose values `compute` returns, given those of the `operands`."""
        self.root, self._compute, self._operands = root, compute, operands
        # How many computations lie on the longest way from the root.
        self.steps: int = max([operand.steps + 1 for operand in operands], default=0)
        self._values: Any = _UNKNOWN

    @property
    def values(self) -> Any:
        """Return the result for each value of the root, in order. Most lookups never need them."""
        pending: list[Lookup[_Root]] = [self]
        while self._values is _UNKNOWN:  # A chain can be too long for recursion.
            last = pending[-1]
            if missing := [each for each in last._operands if each._values is _UNKNOWN]:
                pending.append(missing[0])
            else:
                pending.pop()._values = last._compute(*[each._values for each in last._operands])
        return self._values


def identity(root: _Root, least: int, greatest: int) -> Lookup[_Root]:
    """Return a root as a lookup of itself, over a range of integers."""
    return Lookup(root, functools.partial(np.arange, least, greatest + 1, dtype=np.int64))
