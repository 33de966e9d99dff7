"""`typing.NamedTuple`, but several times quicker to define.

The standard one compiles a constructor and checks every annotation. Over the compiler's two hundred
types, that takes a sixth of a small model's compile time. Type checkers see the standard one.
"""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Iterable
from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

__all__ = ["NamedTuple"]


class _Record(tuple[Any, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]
    _places: dict[str, int]  # Of the fields.

    @classmethod
    def _make(cls, values: Iterable[Any]) -> Self:
        return cls(*values)

    def _replace(self, /, **changes: Any) -> Self:
        values, places = list(self), self._places
        for name in changes:
            if name not in places:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            values[places[name]] = changes[name]
        return tuple.__new__(type(self), values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({values})"


_NAMES = [f"field{index}" for index in range(24)]
_GETTERS = attrgetter(*_NAMES)(namedtuple("Widest", _NAMES))


@functools.cache
def _constructor(size: int) -> Any:
    """All records of a size share its code."""
    names = "".join(f"{name}, " for name in _NAMES[:size])
    return eval(f"lambda _cls, {names}: _new(_cls, ({names}))", {"_new": tuple.__new__})


class _RecordMaker(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        # From Python 3.14 on, only a class can tell its annotations.
        fields = tuple(body.get("__annotations__") or type(name, (), body).__annotations__)
        defaults = tuple([body[field] for field in fields if field in body])
        assert all(field in body for field in fields[len(fields) - len(defaults) :])
        shared = _constructor(len(fields))
        code = shared.__code__.replace(co_varnames=("_cls", *fields), co_qualname=name)
        body["__new__"] = FunctionType(code, shared.__globals__, name, defaults)
        body.update(zip(fields, _GETTERS[: len(fields)], strict=True))
        body["_places"] = {field: place for place, field in enumerate(fields)}
        body.update(__slots__=(), _fields=fields, __match_args__=fields)
        return type(name, (_Record,), body)


if TYPE_CHECKING:
    from typing import NamedTuple
else:

    class NamedTuple(metaclass=_RecordMaker):
        pass
