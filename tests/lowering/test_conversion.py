import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.lowered import GENERATIONS

pytestmark = pytest.mark.parametrize("accelerator", GENERATIONS)


@pytest.mark.parametrize(
    ("source", "zero_point", "results"),
    [
        ("int8", 5, [("int8", -9), ("uint8", 100), ("int16", 0), ("int16", -32768), ("int32", 7)]),
        ("uint8", 200, [("int8", 3), ("uint8", 0)]),
        ("int16", 0, [("int8", -128), ("int16", 0), ("int32", 0)]),
        ("int16", -32768, [("int8", -128), ("int16", 300), ("int32", -5)]),
        ("int32", 0, [("int8", 4), ("int16", 0)]),
    ],
)
def test_quantize(accelerator, source, zero_point, results):
    b = ModelBuilder(1)
    x = b.input((30, 40), source, scale=0.01, zero_point=zero_point)
    outputs = []
    for dtype, zero in results:
        bits = 8 * (x.dtype.size_bytes - min(2, b.tensor((), dtype).dtype.size_bytes))
        outputs.append(b.quantize(x, dtype, scale=0.0137 * 2.0**bits, zero_point=zero))
    assert_exact(b.build(*outputs), accelerator, inferences=3)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("kind", ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"])
def test_clamps(accelerator, kind, dtype):
    if dtype == "int16" and "TO" in kind:
        kind = "RELU"  # No reference has the others.
    b = ModelBuilder(2)
    x = b.input((40, 50), dtype, scale=0.1 if "8" in dtype else 3e-4)
    same = b.unary(kind, x, scale=x.scale, zero_point=x.zero_point)
    assert_exact(b.build(b.unary(kind, x), same), accelerator)


@pytest.mark.parametrize(
    "source", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
)
def test_cast(accelerator, source):
    b = ModelBuilder(3)
    x = b.input((5, 12), source, scale=0)
    results = ["int8", "uint8", "int16", "int32", "uint32", "int64"]
    results += ["bool"] * (source in ("int8", "uint8", "int16", "int32"))
    assert_exact(b.build(*(b.cast(x, dtype) for dtype in results)), accelerator, inferences=3)
