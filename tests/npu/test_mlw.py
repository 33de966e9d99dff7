"""The compressed format, against Arm's decoder and the simulator's."""

import numpy as np
import pytest

from ethosuc.npu.mlw import encode, plain
from ethosuc.npu.mlw.encode import encode_streams
from ethosuc.npu.mlw.format import codes_of
from ethosuc.simulator.weights.mlw import decode_mlw
from tests.support.weights import random_stream


def bits_per_weight(weights):
    return 8 * len(encode_streams([weights])[0]) / len(weights)


def assert_read_back(streams):
    for stream, encoded in zip(streams, encode_streams(streams), strict=True):
        np.testing.assert_array_equal(decode_mlw(encoded), stream)


@pytest.mark.parametrize("seed", range(20))
def test_both_decoders_read_back_random_streams(seed):
    mlw_codec = pytest.importorskip("ethosu.mlw_codec")
    rng = np.random.default_rng(seed)
    streams = [random_stream(rng) for _ in range(rng.integers(1, 30))]
    for weights, encoded in zip(streams, encode_streams(streams), strict=True):
        # Ours goes first: it is stricter, and Arm's exits the process on a bad stream.
        np.testing.assert_array_equal(decode_mlw(encoded), weights)
        np.testing.assert_array_equal(mlw_codec.decode(bytearray(encoded)), weights)


@pytest.mark.parametrize("density", [0, 0.0001, 0.3, 1])
def test_a_stream_continues_across_sections_and_batches(density):
    rng = np.random.default_rng(0)
    size = 900_000
    weights = (rng.normal(0, 9, size) * (rng.random(size) < density)).astype(np.int16)
    assert_read_back([weights[:48], weights, weights[:16]])


@pytest.mark.parametrize("batch_weights", [1, 3000])
def test_a_batch_may_end_at_any_bit_or_with_a_stream(monkeypatch, batch_weights):
    monkeypatch.setattr(encode, "_SECTION_WEIGHTS", 256)
    monkeypatch.setattr(encode, "_BATCH_WEIGHTS", batch_weights)
    rng = np.random.default_rng(0)
    assert_read_back([random_stream(rng) for _ in range(12)] + [np.ones(512, int)])


@pytest.mark.parametrize("outliers", [1, 2, 5, 8])
def test_neighbouring_long_quotients_spill_over_several_words(outliers):
    weights = np.random.default_rng(0).normal(0, 4.5, 16384).round().astype(np.int16)
    weights[800 : 800 + outliers] = weights[-outliers:] = 63
    assert_read_back([weights])


@pytest.mark.parametrize("density", [0.05, 0.5, 1])
def test_indices_of_nine_bits(density):
    rng = np.random.default_rng(0)
    sizes = range(2048, 2304, 16)
    assert_read_back([rng.integers(-255, 256, n) * (rng.random(n) < density) for n in sizes])


def test_every_constant_stream_survives():
    assert_read_back([np.full(32, value) for value in range(-255, 256)])


@pytest.mark.parametrize("count", [16, 256, 32752])
def test_arms_decoder_reads_a_plain_stream(count):
    mlw_codec = pytest.importorskip("ethosu.mlw_codec")
    weights = np.arange(count) % 255 - plain.MAX_MAGNITUDE
    weights[0] = 0
    stream = plain.opening(count) + codes_of(weights[1:]).astype(np.uint8).tobytes() + plain.ENDING
    assert len(stream) == plain.stream_bytes(count)
    np.testing.assert_array_equal(decode_mlw(stream), weights)
    np.testing.assert_array_equal(mlw_codec.decode(bytearray(stream)), weights)


def test_no_streams():
    assert encode_streams([]) == []


@pytest.mark.parametrize(
    ("values", "limit_bits"),
    [
        ([0], 0.14),  # Runs with the largest divisor.
        ([-200, 77], 1.01),  # A palette with fixed-width indices.
        ([0, 0, -90, 90], 1.51),  # Truncated quotients.
        (range(-248, 248, 32), 4.02),
        (range(-127, 128), 8.01),
        (range(-255, 256), 9.01),
        (range(8, 24), 4.02),
    ],
)
def test_evenly_drawn_values_take_about_their_entropy(values, limit_bits):
    assert bits_per_weight(np.random.default_rng(0).choice(values, 16384)) < limit_bits


def test_slices_follow_the_weights_and_skip_padding():
    rng = np.random.default_rng(0)
    parts = [rng.normal(0, spread, 4096).astype(np.int16) for spread in (2, 40, 0, 8)]
    apart = np.mean([bits_per_weight(part) for part in parts])
    assert bits_per_weight(np.concatenate(parts)) < 1.03 * apart


def test_padding_is_skipped_wherever_it_falls_in_the_lanes():
    weights = np.random.default_rng(0).normal(0, 25, (20, 1280)).astype(np.int16)
    weights[:, 512:640] = 0
    sizes = [bits_per_weight(np.roll(weights.ravel(), 16 * cells)) for cells in range(8)]
    assert max(sizes) < 1.001 * min(sizes)


@pytest.mark.parametrize("cells", [1, 8, 9, 17])
def test_a_search_of_few_lanes(cells):
    assert_read_back([np.resize([0, 0, 0, 7, 0, -200, 0], 16 * cells)])


@pytest.mark.parametrize("spread", [1, 3, 10, 20, 45])
@pytest.mark.parametrize("density", [0.1, 0.5, 1])
def test_no_larger_than_arms_encoder(spread, density):
    mlw_codec = pytest.importorskip("ethosu.mlw_codec")
    rng = np.random.default_rng(0)
    weights = rng.normal(0, spread, 16384).round().clip(-127, 127) * (rng.random(16384) < density)
    weights = weights.astype(np.int16)
    assert len(encode_streams([weights])[0]) <= len(mlw_codec.encode(weights.tolist())) + 16


@pytest.mark.parametrize("seed", range(10))
def test_a_streams_bytes_do_not_depend_on_its_batch(seed):
    rng = np.random.default_rng(seed)
    streams = [random_stream(rng) for _ in range(20)]
    assert encode_streams(streams) == [encode_streams([each])[0] for each in streams]
