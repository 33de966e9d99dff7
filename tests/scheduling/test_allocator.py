import itertools
import random

import pytest

from ethosuc.scheduling.groups.plan import Overlap
from ethosuc.scheduling.memory.allocator import Extent, allocate


def random_extents(rng, count):
    """A chain of results, each read by the next step, of which a few also skip ahead."""
    spans = [
        (step, step + (rng.randint(2, 6) if rng.random() < 0.2 else 1)) for step in range(count)
    ]
    return [Extent(16 * rng.randint(1, 400), *span) for span in spans]


def assert_disjoint(extents, packing):
    for (a, a_at), (b, b_at) in itertools.combinations(
        zip(extents, packing.addresses, strict=True), 2
    ):
        if a.first <= b.last and b.first <= a.last:
            assert a_at + a.size_bytes <= b_at or b_at + b.size_bytes <= a_at
    for extent, address in zip(extents, packing.addresses, strict=True):
        assert address % 16 == 0
        assert 0 <= address <= packing.size_bytes - extent.size_bytes


@pytest.mark.parametrize("seed", range(30))
def test_extents_that_are_alive_together_share_no_byte_and_waste_under_two_percent(seed):
    extents = random_extents(random.Random(seed), 60)
    packing = allocate(extents, (), 70)
    assert_disjoint(extents, packing)
    peak = max(sum(e.size_bytes for e in extents if e.first <= t <= e.last) for t in range(70))
    assert max(packing.live_bytes) == peak
    assert packing.size_bytes <= 1.02 * peak


def test_a_chain_of_overlaps_changes_direction_instead_of_drifting():
    extents = [Extent(1600, step, step + 1) for step in range(8)]
    overlaps = [Overlap(index, index + 1, 160, -160) for index in range(7)]
    packing = allocate(extents, overlaps, 9)
    assert packing.size_bytes == 1760
    assert all(abs(a - b) == 160 for a, b in itertools.pairwise(packing.addresses))


def test_an_overlap_that_cannot_run_upward_keeps_its_result_below_or_apart():
    extents = [Extent(1600, step, step + 1) for step in range(4)]
    overlaps = [Overlap(index, index + 1, 160, -1600) for index in range(3)]
    packing = allocate(extents, overlaps, 5)
    for source, result in itertools.pairwise(packing.addresses):
        assert source - result >= 160 or source - result <= -1600


def test_nothing_needs_no_memory():
    assert allocate([], (), 2).size_bytes == 0
