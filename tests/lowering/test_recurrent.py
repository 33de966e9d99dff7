"""LSTM and SVDF equal the reference, and carry their state from one inference to the next."""

import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.one_operator import check_operator


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1, 17, 9), {}),
        ((2, 3, 5), {"cell_clip": 0.4}),
        ((3, 2, 5), {"time_major": True, "cell_scale": 2**-15}),
        ((1, 1, 20), {"cell_scale": 2**-9}),
    ],
)
def test_lstm(shape, settings, dtype):
    spec = {"shape": shape, "dtype": dtype}
    check_operator(lambda b, x: b.lstm(x, 11, **settings), spec, inferences=4)


@pytest.mark.parametrize("units", [4, 40])
def test_lstm_with_memory_to_spare_for_several_steps(units):
    def make(b, x):
        return b.lstm(b.slice(x, (0, 0, 0), (1, 7, 6)), units)

    check_operator(make, (1, 7, 200))


@pytest.mark.parametrize(("depth", "units"), [(28, 20), (12, 16)])
def test_lstm_writes_over_its_inputs_to_make_room_for_several_steps(depth, units):
    def make(b, x):
        return b.fully_connected(b.reshape(b.lstm(x, units), (1, 24 * units)), 4)

    compilation, _ = check_operator(make, (1, 24, depth), inferences=3)
    assert compilation.compiled.arena_bytes < 24 * (depth + units) + 384
    # Each step needs nine operations, and one more whenever the inputs' terms have run out.
    assert compilation.compiled.layers[0].operations < 24 * 9.6


def test_lstm_leaves_an_input_that_is_needed_again():
    check_operator(lambda b, x: b.add(x, b.lstm(x, 12)), (1, 20, 12), inferences=3)


@pytest.mark.parametrize(
    ("batch", "settings"),
    [
        (1, {"memory": 8}),
        (1, {"memory": 8, "state_dtype": "int8"}),
        (2, {"rank": 2, "memory": 3}),
        (2, {"rank": 2, "memory": 3, "state_dtype": "int8"}),
        (2, {"memory": 40, "overflows": True, "scale": 0.001}),
        (1, {"memory": 1, "bias": False}),
    ],
)
def test_svdf(batch, settings):
    def make(b, x):
        return b.svdf(x, 7, **settings)

    check_operator(make, (batch, 12), inferences=max(10, settings["memory"]))


@pytest.mark.parametrize("seed", range(3))
def test_svdf_has_every_bit_of_its_factor(seed):
    """A factor in float32 would move about one value in 5,000 of a 16-bit state."""
    b = ModelBuilder(seed=seed)
    assert_exact(b.build(b.svdf(b.input((1000, 40)), 64, memory=1)), inferences=1)


@pytest.mark.parametrize("zero_point", [-50, 0, 100])
def test_svdf_with_an_8_bit_state(zero_point):
    def make(b, x):
        return b.svdf(x, 7, state_dtype="int8", state_zero_point=zero_point)

    check_operator(make, (2, 12), inferences=10)
