"""The simulator's weight decoder reads Arm's streams, and refuses broken ones."""

import contextlib

import numpy as np
import pytest

from ethosuc.npu.mlw.encode import encode_streams
from ethosuc.simulator.weights.fast import decode_fast
from ethosuc.simulator.weights.layout import WeightLayout, WeightStreamError
from ethosuc.simulator.weights.mlw import decode_mlw
from ethosuc.simulator.weights.read import read_weights
from ethosuc.target.types import ACCELERATORS
from tests.support.weights import random_stream


def stream(*fields, fill="1"):
    """Pack (value, bits) pairs, low bit first, and fill to 16 bytes."""
    bits = "".join(format(value, f"0{width}b")[::-1] for value, width in fields)
    bits += fill * (-len(bits) % 128)
    return int(bits[::-1], 2).to_bytes(len(bits) // 8, "little")


def header(count, index_field, run_field=6, new_book=1, offset=0):
    book = [(offset, 5), (0, 5), (7, 3)] if new_book else []
    return (run_field, 3), (count - 1, 15), (index_field, 3), (0, 1), (new_book, 1), *book


def test_the_simplest_stream():
    assert decode_mlw(stream(*header(3, 7), (510, 9), (3, 9), (0, 9))).tolist() == [255, -1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_arms_encoder_is_read_back(seed):
    mlw_codec = pytest.importorskip("ethosu.mlw_codec")
    rng = np.random.default_rng(seed)
    for weights in (random_stream(rng) for _ in range(10)):
        np.testing.assert_array_equal(
            decode_mlw(bytes(mlw_codec.encode(weights.tolist()))), weights
        )


TWELVE_TWOS = (0xFFF, 12), (0xFFF, 12)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff" * 15, "no multiple of 16"),
        (stream(*header(1, 7, new_book=0), (0, 9)), "without NEWPAL"),
        (stream(*header(1, 7), (0, 9), *header(1, 7, 0, new_book=0)), "without NEWPAL"),
        (stream(*header(1, 6)), "reserved"),
        (stream(*header(1, 7, run_field=4)), "reserved"),
        (stream(*header(99, 7)), "stops inside slice 0"),
        (stream(*header(10, 7), (0, 90), fill="0"), "stops inside a slice header"),
        (stream(*header(1, 0), *TWELVE_TWOS, (0xF, 12), (0xF, 4)), "quotient above 31"),
        (stream(*header(1, 5), (0xFF, 12), (0xFF, 8), (0, 5)), "above 511"),
        (stream(*header(1, 0), (0b10, 12), (0, 1)), "exhausted queue"),
    ],
)
def test_a_broken_stream_is_refused(data, cause):
    with pytest.raises(WeightStreamError, match=cause):
        decode_mlw(data)


def test_changed_bits_never_crash_the_decoder():
    rng = np.random.default_rng(0)
    for encoded in encode_streams([random_stream(rng)[:256] for _ in range(400)]):
        changed = bytearray(encoded)
        changed[rng.integers(min(len(changed), 24))] ^= 1 << rng.integers(8)
        with contextlib.suppress(WeightStreamError):
            assert decode_mlw(bytes(changed)).dtype == np.int16


@pytest.mark.parametrize(
    ("name", "values", "settings", "cause"),
    [
        ("u55-128", [1] * 512, {}, "holds 512 values, but the operation reads 256"),
        ("u55-128", [1] * 256, {"inputs": 31}, "padding"),
        ("u85-256", [1] * 1024, {"inputs": 128, "sparse": True}, "sparse"),
    ],
)
def test_a_stream_must_suit_its_operation(name, values, settings, cause):
    layout = WeightLayout(8, 1, 1, 32, depthwise=False, block_depth=8)._replace(**settings)
    with pytest.raises(WeightStreamError, match=cause):
        read_weights(ACCELERATORS[f"ethos-{name}"], encode_streams([np.array(values)]), layout)


@pytest.mark.parametrize(
    ("data", "sparse", "cause"),
    [
        (b"\x04" + bytes(63), False, "reserved"),
        (b"\x01" + bytes(63), False, "take 96"),
        (bytes(64), True, "8-bit"),
    ],
)
def test_a_broken_fast_stream_is_refused(data, sparse, cause):
    with pytest.raises(WeightStreamError, match=cause):
        decode_fast(data, 64, sparse)
