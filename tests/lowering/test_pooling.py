import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.lowered import GENERATIONS

# Input shape, then size, stride and padding.
WINDOWS = {
    "plain": ((1, 8, 9, 5), 2, 2, "VALID"),
    "padded": ((2, 9, 8, 5), 3, (1, 2), "SAME"),
    "large and padded": ((1, 12, 5, 3), (11, 3), 1, "SAME"),
    "global": ((1, 25, 5, 16), (25, 5), (25, 5), "VALID"),
    "tall": ((1, 300, 2, 3), (290, 2), 2, "VALID"),
    "wide strides": ((1, 24, 30, 4), (4, 5), (4, 5), "VALID"),
    "wide strides, padded": ((1, 27, 29, 4), (6, 5), 4, "SAME"),
    "sequence": ((1, 64, 1, 8), (4, 1), (4, 1), "VALID"),
}


@pytest.mark.parametrize("accelerator", GENERATIONS)
@pytest.mark.parametrize("case", WINDOWS)
def test_any_window(accelerator, case):
    shape, size, stride, padding = WINDOWS[case]
    b = ModelBuilder(1)
    outputs = [
        pool(b.input(shape, dtype), size, stride, padding, activation)
        for pool in (b.max_pool, b.average_pool)
        for dtype, activation in (("int8", "NONE"), ("uint8", "RELU"), ("int16", "NONE"))
    ]
    assert_exact(b.build(*outputs), accelerator)
