"""The compressed format, against Arm's decoder and the simulator's."""

import numpy as np
import pytest

from ethosuc.npu.mlw import plain
from ethosuc.npu.mlw.encode import encode_streams
from ethosuc.npu.mlw.format import codes_of
from ethosuc.simulator.weights.mlw import decode_mlw
from tests.support.weights import random_stream


def bits_per_weight(weights):
    return 8 * len(encode_streams([weights])[0]) / len(weights)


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
    size = 700_000
    weights = (rng.normal(0, 9, size) * (rng.random(size) < density)).astype(np.int16)
    streams = [weights[:48], weights, weights[:16]]
    for stream, encoded in zip(streams, encode_streams(streams), strict=True):
        np.testing.assert_array_equal(decode_mlw(encoded), stream)


def test_every_constant_stream_survives():
    streams = [np.full(32, value) for value in range(-255, 256)]
    for stream, encoded in zip(streams, encode_streams(streams), strict=True):
        np.testing.assert_array_equal(decode_mlw(encoded), stream)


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


@pytest.mark.parametrize("spread", [1, 3, 10, 20, 45])
@pytest.mark.parametrize("density", [0.1, 0.5, 1])
def test_no_larger_than_arms_encoder(spread, density):
    mlw_codec = pytest.importorskip("ethosu.mlw_codec")
    rng = np.random.default_rng(0)
    weights = rng.normal(0, spread, 16384).round().clip(-127, 127) * (rng.random(16384) < density)
    weights = weights.astype(np.int16)
    assert len(encode_streams([weights])[0]) <= len(mlw_codec.encode(weights.tolist())) + 16
