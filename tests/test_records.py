"""Our named tuples behave as the standard ones do."""

import copy
import pickle

import pytest

from ethosuc.records import NamedTuple


class Span(NamedTuple):
    """Some bytes."""

    start: int
    size: int = 1

    @property
    def stop(self):
        return self.start + self.size


def test_fields_defaults_and_methods():
    span = Span(size=3, start=2)
    assert (span, span.start, span.stop, Span(5).size) == ((2, 3), 2, 5, 1)
    assert span._replace(size=4) == Span._make([2, 4]) and span._asdict() == {"start": 2, "size": 3}
    assert repr(span) == "Span(start=2, size=3)"
    match span:
        case Span(start, size):
            assert (start, size) == (2, 3)


def test_copies_keep_their_type():
    for other in copy.deepcopy(Span(2)), pickle.loads(pickle.dumps(Span(2))):
        assert type(other) is Span and other == (2, 1)


def test_mistakes_are_refused():
    with pytest.raises(TypeError, match="start"):
        Span()
    with pytest.raises(TypeError, match="stop"):
        Span(1)._replace(stop=2)
    for name in "start", "other":
        with pytest.raises(AttributeError):
            setattr(Span(1), name, 0)
