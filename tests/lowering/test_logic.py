"""Comparisons, logic and SELECT equal the reference."""

import numpy as np
import pytest

from tests.support.one_operator import GENERATIONS, check_operator, every_value

COMPARISONS = "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"
MASK = {"shape": (4, 1, 6), "dtype": "bool"}


@pytest.mark.parametrize("kind", COMPARISONS)
@pytest.mark.parametrize("scales", [(0.02, 0.02), (0.001, 0.001), (0.9, 0.013)])
def test_every_pair(kind, scales):
    row = every_value("int8")
    check_operator(
        lambda b, x, y: b.compare(kind, x, y),
        {"shape": row.shape, "scale": scales[0], "zero_point": 3},
        {"shape": row.T.shape, "scale": scales[1], "zero_point": 3},
        inputs=[[row, row.T.copy()]],
    )


@pytest.mark.parametrize("kind", COMPARISONS)
def test_int16_neighbours(kind):
    row = np.int16([[*range(-40, 40), -32768, 32767]])
    specs = [
        {"shape": shape, "dtype": "int16", "scale": 3e-4} for shape in (row.shape, row.T.shape)
    ]
    check_operator(lambda b, x, y: b.compare(kind, x, y), *specs, inputs=[[row, row.T.copy()]])


@pytest.mark.parametrize("kind", COMPARISONS)
def test_int32(kind):
    spec = {"shape": (5, 9), "dtype": "int32"}
    check_operator(
        lambda b, x, y: b.compare(kind, x, y), spec, spec, on=GENERATIONS[1:], inferences=4
    )


@pytest.mark.parametrize("kind", ["LOGICAL_AND", "LOGICAL_OR"])
def test_logic(kind):
    def make(b, x, y):
        return b.compare(kind, b.compare("LOGICAL_NOT", x), y)

    check_operator(make, MASK, {"shape": (4, 5, 6), "dtype": "bool"})


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_select(dtype):
    specs = [{"shape": shape, "dtype": dtype, "scale": 0} for shape in ((4, 5, 6), (5, 1))]
    check_operator(lambda b, *values: b.select(*values), MASK, *specs)


def test_select_of_whole_rows():
    mask, spec = {"shape": (4,), "dtype": "bool"}, {"shape": (4, 5, 4), "scale": 0}
    check_operator(lambda b, *values: b.select(*values, "SELECT"), mask, spec, spec)
