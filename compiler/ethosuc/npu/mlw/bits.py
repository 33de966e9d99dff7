"""Helpers for groups of small numbers, and for fields of bits in 64-bit words.

NumPy defines a shift by the whole width or more to give 0, and this package relies on it.
"""

import numpy as np

from ethosuc.npu.arrays import Array

OCTET = 8  # As bytes, this many values fill a word, and are worked on together.


def filling(counts: Array) -> Array:
    """Return how many more values would make each count whole octets."""
    missing: Array = -counts & OCTET - 1
    return missing


def bit_lengths(values: Array) -> Array:
    """Return `int.bit_length` of each value."""
    lengths: Array = np.frexp(values)[1]
    return lengths


def look_up(table: Array, keys: Array) -> Array:
    """Return `table[keys]` for a flat table. Wrapping round is quicker than checking the bounds."""
    return table.take(keys, mode="wrap")


def spaced(values: Array, sizes: Array, gaps: Array | int) -> Array:
    """Return consecutive groups of values, each followed by its gap of zeros."""
    lengths = np.empty(2 * len(sizes), np.intp)
    lengths[::2], lengths[1::2] = sizes, gaps
    is_value = (np.arange(len(lengths)) & 1 == 0).repeat(lengths)
    result = np.zeros(len(is_value), values.dtype)
    result[is_value] = values
    return result


def spaced_starts(sizes: Array, firsts: Array, gaps: Array) -> Array:
    """Return where each item starts, if the group from each of `firsts` is followed by its gap."""
    places = np.empty(len(sizes), np.int64)
    places[:1], places[1:] = 0, sizes[:-1]
    places[firsts[1:]] += gaps[:-1]
    return places.cumsum(out=places)


def blank_words(bits: int) -> Array:
    """Return room for this many bits, and for fields that reach past them with zeros."""
    return np.zeros(bits // 64 + 3, "<u8")


def put(words: Array, places: Array, values: Array) -> None:
    """Write all 64 bits of each value at its own bit of `words`. Places are int64."""
    places, values = places.view(np.uint64), values.astype(np.uint64, copy=False)
    numbers, offsets = (places >> 6).view(np.int64), places & 63
    moved = values << offsets
    np.add.at(words, numbers, moved)
    np.subtract(np.uint64(64), offsets, out=offsets)
    np.add.at(words[1:], numbers, np.right_shift(values, offsets, out=moved))


def squeeze(values: Array, widths: Array, counts: Array) -> Array:
    """Close the gaps between the values in each word, in place, and return the words.

    The values are in groups of whole words, each with its count and its width in bits.
    """
    while (half_bits := 8 * values.itemsize) < 64:
        # Neighbours join in pairs: the upper one moves down to where the lower one ends.
        values, counts = values.view(f"<u{2 * values.itemsize}"), counts >> 1
        upper = values >> half_bits
        upper *= ((1 << half_bits) - (1 << widths)).astype(values.dtype).repeat(counts)
        values -= upper
        widths = 2 * widths
    return values
