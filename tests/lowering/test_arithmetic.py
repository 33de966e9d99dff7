import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.lowered import GENERATIONS, primitives_of

pytestmark = pytest.mark.parametrize("accelerator", GENERATIONS)

KINDS = ("ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM")
SHAPES = [
    ((), ()),
    ((1, 5, 6, 9), (1, 5, 6, 9)),
    ((1, 5, 6, 9), (9,)),
    ((5, 1, 1), (2, 5, 6, 3)),
    ((1, 40, 1), (20,)),
    ((7, 1, 3), (1, 9, 3)),
    ((2, 1, 3, 1), (1, 4, 1, 5)),
    ((2, 3, 2, 3, 2), (2, 3, 2, 3, 2)),
    ((70001,), (1,)),
]


@pytest.mark.parametrize(("first", "second"), SHAPES)
def test_any_broadcast(accelerator, first, second):
    b = ModelBuilder(1)
    x, y = b.input(first), b.input(second)
    outputs = [b.sub(x, y), b.mul(y, x), b.binary("MAXIMUM", x, b.match(y, x))]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_every_type(accelerator, dtype):
    b = ModelBuilder(2)
    x, y = b.input((1, 16, 16, 16), dtype), b.input((1, 16, 16, 16), dtype)
    half = b.input(x.shape, dtype, scale=x.scale / 2, zero_point=x.zero_point)
    outputs = [b.binary(kind, x, y, "RELU_N1_TO_1") for kind in KINDS[:3]]
    outputs += [b.binary(kind, x, b.match(y, x)) for kind in KINDS]
    outputs += [b.sub(half, x), b.sub(b.random_constant((), dtype), x)]
    assert_exact(b.build(*outputs), accelerator, inferences=3)


def test_plain_integers(accelerator):
    b = ModelBuilder(3)
    x, y = b.input((3, 5), "int32"), b.input((5,), "int32")
    outputs = [b.binary(kind, x, other) for kind in KINDS for other in (y, b.constant(-70000))]
    outputs += [b.unary(kind, x) for kind in ("ABS", "NEG")]
    values = np.random.default_rng(0).integers(-9, 9, (4, 5), np.int32) ** 3
    assert_exact(b.build(*outputs), accelerator, inputs=[[values[:3], values[3]]])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("kind", ["ABS", "NEG"])
def test_unary(accelerator, kind, dtype):
    b = ModelBuilder(4)
    x = b.input((40, 50), dtype)
    same = b.unary(kind, x, scale=x.scale, zero_point=x.zero_point)
    assert_exact(b.build(b.unary(kind, x), same), accelerator, inferences=3)


@pytest.mark.parametrize("kind", ["ADD", "SUB"])
def test_the_fast_addition_is_exact_for_every_pair(accelerator, kind):
    b = ModelBuilder(5)
    scales = b.random.uniform(0.01, 0.1, (8, 2))
    scales[0], scales[1] = (0.02, 0.02), (0.02, 0.06)
    pairs = [
        [b.input((256, 256), scale=s, zero_point=b.random.integers(-128, 128)) for s in pair]
        for pair in scales
    ]
    outputs = [b.binary(kind, *pair) for pair in pairs]
    outputs.append(b.binary(kind, *pairs[0], scale=0.04))
    lifts = [p.operand_scales.lift_bits for p in primitives_of(b.model(*outputs), accelerator)]
    assert lifts.count(0) > len(lifts) / 2
    grid = list(np.mgrid[-128:128, -128:128].astype(np.int8))
    assert_exact(b.build(*outputs), accelerator, inputs=[grid * len(pairs)])
