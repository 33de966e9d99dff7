"""Matrix products equal the reference, whichever operand is known."""

import pytest

from tests.support.one_operator import GENERATIONS, check_operator


def flipped(shape, adjoint):
    return (*shape[:-2], shape[-1], shape[-2]) if adjoint else shape


@pytest.mark.parametrize("adjoints", [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 3, 9, 16), (1, 3, 16, 7)),
        ((5, 33), (33, 40)),
        ((2, 1, 4, 6), (3, 6, 5)),
        ((2, 1, 8), (8, 1)),
    ],
)
def test_two_variables(left, right, adjoints):
    shapes = map(flipped, (left, right), adjoints)
    check_operator(lambda b, x, y: b.batch_matmul(x, y, *adjoints), *shapes)


def test_products_that_need_32_bits():
    specs = ({"shape": (2, 10, 10), "zero_point": zero} for zero in (-128, 90))
    check_operator(lambda b, x, y: b.batch_matmul(x, y), *specs, inferences=3)


@pytest.mark.parametrize("optimise", ["Performance", "Size"])
@pytest.mark.parametrize(("left", "right"), [((2, 30, 40), (2, 40, 50)), ((50, 70), (70, 33))])
def test_large_products_are_never_stored_whole(left, right, optimise):
    (compilation,) = check_operator(
        lambda b, x, y: b.batch_matmul(x, y), left, right, on=GENERATIONS[:1], optimise=optimise
    )
    assert compilation.compiled.arena_bytes < 25_000


@pytest.mark.parametrize("zero_point", [-128, 0, 127])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 32, 32), (2, 32, 64)),
        ((40, 5), (5, 49)),  # One tap, and cores with unequal shares.
        ((9, 98), (98, 101)),  # In several pieces.
        ((8, 200), (200, 17)),  # Too deep for taps.
    ],
)
def test_computed_weights_keep_the_macs_busy(left, right, zero_point):
    npus = [f"ethos-{name}" for name in ("u55-32", "u55-128", "u55-256", "u65-512")]
    specs = {"shape": left, "zero_point": 11}, {"shape": right, "zero_point": zero_point}
    for each in check_operator(lambda b, x, y: b.batch_matmul(x, y), *specs, on=npus, inferences=3):
        commands = each.compiled.jobs[0].commands
        assert any(getattr(c, "primitive", None) and c.primitive.coded_weights for c in commands)


def test_int16():
    specs = ({"shape": shape, "dtype": "int16"} for shape in ((2, 5, 40), (2, 40, 6)))
    check_operator(lambda b, x, y: b.batch_matmul(x, y), *specs, on=GENERATIONS[1:])


@pytest.mark.parametrize("shape", [(8, 8), (3, 8, 8)])
@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("constant_first", [False, True])
def test_one_constant(shape, adjoint, constant_first):
    def make(b, x):
        operands = [x, b.random_constant(shape, low=-1, high=2)]
        return b.batch_matmul(*operands[:: -1 if constant_first else 1], adjoint, adjoint)

    check_operator(make, (2, 3, 8, 8))


@pytest.mark.parametrize("rows", [6, 60])
@pytest.mark.parametrize("bias", [False, True])
def test_fully_connected_with_computed_weights(bias, rows):
    def make(b, x, weights):
        return b.fully_connected(x, 9, "RELU", weights=weights, bias=bias)

    check_operator(make, (rows, 20), {"shape": (9, 20), "zero_point": 0 if bias else 7})
