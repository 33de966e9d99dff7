"""Cascades run through transposes, resizes and ARG_MAX, so what lies between is never whole."""

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact

FAMILIES = pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])


def with_channels_first(shape, dtype="int8"):
    b = ModelBuilder(seed=1)
    x = b.transpose(b.input(shape, dtype), (0, 2, 3, 1))
    return b.build(b.conv2d(b.conv2d(x, 4, stride=2), 4, stride=2))


@FAMILIES
@pytest.mark.parametrize(("planes", "width"), [(3, 96), (2, 70), (4, 78)])
def test_an_input_with_channels_first_needs_no_second_copy(planes, width, accelerator):
    input_bytes = planes * 90 * width
    model = with_channels_first((1, planes, 90, width))
    assert_exact(model, accelerator, max_sram=int(1.25 * input_bytes))


@FAMILIES
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("planes", [2, 3, 4, 5])
def test_rows_with_channels_first_are_interleaved_as_they_come(planes, dtype, accelerator):
    model = with_channels_first((1, planes, 61, 50), dtype)
    compiled = assert_exact(model, accelerator, stream_input=True, optimise="Size").compiled
    assert len(compiled.jobs) > 1 or planes > 3


@FAMILIES
@pytest.mark.parametrize(
    ("size", "settings"),
    [(96, {"half_pixel_centers": True}), (89, {"align_corners": True}), (96, {})],
)
def test_a_segmenter_never_holds_its_enlarged_logits(size, settings, accelerator):
    b = ModelBuilder(seed=2)
    logits = b.resize_bilinear(b.input((1, 12, 12, 21)), (size, size), **settings)
    model, logits_bytes = b.build(b.arg_max(logits)), size * size * 21
    assert_exact(model, accelerator, max_sram=logits_bytes // 2)


@pytest.mark.parametrize("size", [(50, 40), (77, 23), (31, 64)])
@pytest.mark.parametrize("settings", [{}, {"half_pixel_centers": True}, {"align_corners": True}])
def test_the_u85s_resizer_makes_stripes_at_any_ratio(size, settings):
    b = ModelBuilder(seed=3)
    enlarged = b.resize_nearest(b.input((1, 9, 7, 32)), size, **settings)
    model = b.build(b.conv2d(enlarged, 1, kernel=3))
    assert_exact(model, "ethos-u85-256", max_sram=size[0] * size[1] * 32 * 3 // 4)


@FAMILIES
def test_an_image_that_is_only_averaged_is_never_whole(accelerator):
    b = ModelBuilder(seed=4)
    x = b.input((1, 64, 48, 16))
    assert_exact(b.build(b.mean(b.mul(x, x)), x), accelerator, max_sram=64 * 48 * 16 * 5 // 2)
    b = ModelBuilder(seed=5)
    x = b.input((1, 64, 48, 2))
    assert_exact(b.build(b.mean(b.conv2d(x, 16))), accelerator, max_sram=64 * 48 * 16 // 3)


@FAMILIES
@pytest.mark.parametrize("rows", [40, 37])
def test_a_large_state_slides_in_place(rows, accelerator):
    b = ModelBuilder(seed=6)
    x = b.input((1, 1, 1, 96))
    handle = b.variable("past", x, np.arange(rows * 96).reshape(1, rows, 1, 96) % 100)
    kept = b.slice(b.read_variable(handle, x, (1, rows, 1, 96)), (0, 1, 0, 0), (1, rows - 1, 1, 96))
    b.assign_variable(handle, window := b.concatenation([kept, x], 1))
    model = b.build(b.conv2d(window, 4, (rows, 1), padding="VALID"), b.mean(kept))
    assert_exact(model, accelerator, wholly_on_npu=False, inferences=4)
    model = b.build(b.conv2d(window, 4, (rows, 1), padding="VALID"))
    assert_exact(model, accelerator, wholly_on_npu=False, inferences=4, max_sram=rows * 96 * 5 // 4)


@FAMILIES
def test_stages_before_a_stride_take_several_turns_under_the_tightest_limit(accelerator):
    b = ModelBuilder(seed=7)
    x = b.conv2d(b.conv2d(b.input((1, 45, 40, 1)), 32), 32)
    model = b.build(b.conv2d(b.conv2d(b.conv2d(x, 8, stride=2), 8), 2, stride=2))
    # In whole rounds, the two wide rings alone would have six and five rows.
    assert_exact(model, accelerator, max_sram=11 * 40 * 32)
