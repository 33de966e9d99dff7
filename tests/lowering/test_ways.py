"""Where a lowering has several ways, each is exact, and the choice suits the target."""

import pytest

from ethosuc import Options, compile_model, resolve_target
from ethosuc.lowering.builder import Builder
from ethosuc.scheduling.weights import slices
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact, check
from tests.support.lowered import primitives_of

U55, U85 = "ethos-u55-128", "ethos-u85-256"
SLOW_FLASH = resolve_target(board="himax-wiseeye2")

# An NPU, an input's shape, and a layer.
CHOICES = {
    "dilated row": (U55, (1, 1, 45, 5), lambda b, x: b.conv2d(x, 6, (1, 4), dilation=(1, 6))),
    "dilated column": (U85, (1, 29, 3, 4), lambda b, x: b.conv2d(x, 6, (3, 1), dilation=(5, 1))),
    "dilated image": (U55, (1, 13, 15, 4), lambda b, x: b.depthwise_conv2d(x, 3, dilation=(3, 4))),
    "strided convolution": (U85, (1, 14, 15, 5), lambda b, x: b.conv2d(x, 6, (5, 4), (4, 6))),
    "strided depthwise": (U55, (1, 21, 19, 5), lambda b, x: b.depthwise_conv2d(x, (6, 5), 4)),
    "strided row": (U55, (1, 1, 61, 5), lambda b, x: b.max_pool(x, (1, 11), (1, 5), "SAME")),
    "strided column": (U85, (1, 50, 1, 5), lambda b, x: b.average_pool(x, (7, 1), (6, 1))),
    "bilinear": (U55, (1, 5, 6, 3), lambda b, x: b.resize_bilinear(x, (20, 24))),
    "half pixels": (U55, (1, 4, 6, 3), lambda b, x: b.resize_bilinear(x, (8, 48), False, True)),
    "maximum": (U85, (1, 6, 8, 36), lambda b, x: b.reduce("REDUCE_MAX", x, 3)),
    "two classes": (U55, (1, 1000), lambda b, x: b.fully_connected(x, 2, "RELU", per_channel=True)),
    "three classes": (U85, (1, 600), lambda b, x: b.unary("TANH", b.fully_connected(x, 3))),
    "position": (U85, (1, 4, 6, 7), lambda b, x: b.arg_max(x, kind="ARG_MIN")),
}


def one_layer(shape, layer):
    b = ModelBuilder(1)
    return b.build(layer(b, b.input(shape)))


@pytest.mark.parametrize("case", CHOICES)
def test_every_way_is_exact(case, monkeypatch):
    accelerator, shape, layer = CHOICES[case]
    model, counts, turn = one_layer(shape, layer), [1], 0

    def in_turn(builder, ways, problem):
        counts.append(len(ways))
        ways[turn % len(ways)](builder)

    monkeypatch.setattr(Builder, "cheapest", in_turn)
    while turn < max(counts):
        assert_exact(model, accelerator, inferences=1)
        turn += 1
    assert turn > 1


@pytest.mark.parametrize(("length", "dilation"), [(256, 16), (250, 8), (49, 5)])
def test_a_dilated_sequence_reads_its_weights_once(length, dilation):
    model = one_layer(
        (1, 1, length, 32), lambda b, x: b.conv2d(x, 32, (1, 3), dilation=(1, dilation))
    )
    compiled = compile_model(model, SLOW_FLASH, Options(emit=())).compiled
    assert compiled.cycles < 2 * compiled.flash_bytes / SLOW_FLASH.constants.bytes_per_cycle


def test_a_causal_convolution_pads_for_itself():
    def causal(b, x):
        padded = b.expand_dims(b.pad(x, [(0, 0), (16, 0), (0, 0)]), 1)
        return b.conv2d(padded, 32, (1, 3), padding="VALID", dilation=(1, 8))

    model = one_layer((1, 128, 32), causal)
    assert len(primitives_of(assert_exact(model).compiled.model)) == 1


def test_a_pad_reaches_a_convolution_through_a_transposition():
    def layer(b, x):
        padded = b.pad(x, [(0, 0), (0, 0), (1, 2), (2, 1)])
        turned = b.transpose(padded, (0, 2, 3, 1))
        return b.add(b.conv2d(turned, 4, padding="VALID"), b.max_pool(turned, 3, 1))

    assert_exact(one_layer((1, 4, 6, 7), layer))


def test_a_pool_with_a_long_stride_copies_no_windows():
    model = one_layer((1, 64, 64, 16), lambda b, x: b.max_pool(x, 8, 4, "SAME"))
    compiled = assert_exact(model, inferences=1).compiled
    assert compiled.arena_bytes < 1.25 * 64 * 64 * 16


def test_a_long_prime_row_finds_its_maximum_in_full_lanes():
    model = one_layer((1, 96, 197), lambda b, x: b.reduce("REDUCE_MAX", x, 2))
    for accelerator in U55, U85:
        assert assert_exact(model, accelerator).compiled.cycles < 0.7 * 96 * 197


def test_a_long_vector_s_few_outputs_store_no_padding():
    model = one_layer((1, 4000), lambda b, x: b.fully_connected(x, 4))
    assert assert_exact(model).compiled.flash_bytes < 1.05 * 4 * 4000


@pytest.mark.parametrize("accelerator", ["ethos-u65-256", U85])
def test_phases_stay_out_of_an_arena_in_dram(accelerator):
    model = one_layer((1, 16, 16, 48), lambda b, x: b.transpose_conv(x, 16, 3, 2))
    settings = {"memory_mode": "Dedicated_Sram", "inferences": 1}
    in_dram = assert_exact(model, accelerator, arena_cache_size=0, **settings)
    staged = assert_exact(model, accelerator, arena_cache_size=65536, **settings)
    assert staged.compiled.cycles < 0.6 * in_dram.compiled.cycles


def test_a_job_ends_with_a_block_that_drains_soon(monkeypatch):
    model = one_layer(
        (1, 16, 16, 8), lambda b, x: b.dequantize(b.unary("TANH", b.conv2d(x, 60, 1)))
    )
    cycles = assert_exact(model, wholly_on_npu=False).compiled.cycles
    monkeypatch.setattr(slices, "_NOTABLE_SHARE", 1)
    assert cycles < compile_model(model, U55).compiled.cycles


@pytest.mark.parametrize("per_channel", [False, True])
def test_verify_sees_a_layer_that_is_made_in_parts(per_channel):
    model = one_layer((1, 4000), lambda b, x: b.fully_connected(x, 4, per_channel=per_channel))
    (layer,) = check(model, assert_exact(model), inferences=2).layers
    assert layer.values == 8
