"""The test for shared bytes that BLOCKDEP rests on, against sets of addresses."""

import itertools
import random

import numpy as np

from ethosuc.npu.emission.blockdep import share_bytes
from ethosuc.npu.emission.maps import REGION_SHIFT, Box, Lattice, Maps, bytes_of


def random_case(chance, strides):
    """Return the fields of a map, a box of it, and the addresses in each of its two tiles."""
    size_bytes, stride_y, stride_x, stride_brick = strides
    shape = 4, 3, 32 if stride_brick else 4
    sides = [sorted(chance.sample(range(size + 1), 2)) for size in shape]
    bases = [2000 + chance.randrange(300) for _ in range(2)]
    wrap_row = chance.randint(1, 4)
    tiles = set(), set()
    for y, x, c in itertools.product(*(range(*side) for side in sides)):
        wrapped = y >= wrap_row
        row = (1 << REGION_SHIFT) + bases[wrapped] + (y - wrap_row * wrapped) * stride_y
        if stride_brick:
            start, elements = row + c // 16 * stride_brick + x * 16 * size_bytes, 16
        else:
            start, elements = row + x * stride_x + c * size_bytes, 1
        tiles[wrapped].update(range(start, start + elements * size_bytes))
    fields = (1, bases[0], *shape, stride_y, stride_x, stride_brick, wrap_row, bases[1], size_bytes)
    return fields, list(itertools.chain(*sides)), tiles


def lattices(cases, tile):
    fields, sides, _ = zip(*cases, strict=True)
    lattice = bytes_of(Maps(*np.array(fields).T), Box(*np.array(sides).T))
    return Lattice(*(field[tile] if field.ndim > 1 else field for field in lattice))


def test_it_never_misses_and_is_exact_where_the_strides_agree():
    chance = random.Random(0)
    nested = [(1, 40, 12, 0), (2, 48, 16, 0), (1, -40, -12, 0), (1, 112, 0, 48)]
    every = [*nested, (1, 4, 16, 0), (1, 0, 4, 0), (1, 40, 4, 0)]
    strides = [(each, chance.choice([each, *every])) for each in every * 200]
    firsts, seconds = ([random_case(chance, pair[side]) for pair in strides] for side in (0, 1))
    exact = np.array([a == b and a in nested for a, b in strides])
    for a_tile, b_tile in itertools.product((0, 1), repeat=2):
        a, b = lattices(firsts, a_tile), lattices(seconds, b_tile)
        found = (a.start < b.stop) & (b.start < a.stop) & share_bytes(a, b)
        pairs = zip(firsts, seconds, strict=True)
        truth = np.array([bool(x[2][a_tile] & y[2][b_tile]) for x, y in pairs])
        assert truth.any() and (found >= truth).all()
        assert np.array_equal(found[exact], truth[exact])
