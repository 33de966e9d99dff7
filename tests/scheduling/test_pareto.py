"""The frontier against a search of every path."""

import random
from itertools import pairwise

import numpy as np
import pytest

from ethosuc.scheduling.groups.group import Group, Groups
from ethosuc.scheduling.search.pareto import ParetoFrontier


def random_endings(rng, positions):
    """Most positions have one group, so that stretches without a choice lie between the others."""

    def group(first, last, early_bytes=0):
        sizes = rng.randrange(16, 4000), rng.randrange(500, 900) * (last - first + 1), 0
        idle_cycles, early_cycles = rng.randrange(300), early_bytes and rng.randrange(1, 400)
        return Group(first, last, *sizes, idle_cycles, early_bytes, early_cycles)

    endings = [[Group(0, 0, 0, 0, 0)]]
    for last in range(1, positions):
        ending = [group(last, last)]
        if rng.random() < 0.3:
            ending.append(group(last, last, rng.randrange(1, 500)))
        if rng.random() < 0.3:
            ending.append(group(rng.randint(1, last), last))
        endings.append(ending)
    return [*endings, [Group(positions, positions, 0, 0, 0)]]


def paths(endings):
    if not endings:
        return [[]]
    return [[*path, group] for group in endings[-1] for path in paths(endings[: group.first])]


def least_cycles(path):
    hidden = sum(min(a.idle_cycles, b.early_cycles) for a, b in pairwise(path))
    return sum(group.cycles for group in path) - hidden


@pytest.mark.parametrize("seed", range(40))
def test_it_spans_the_smallest_path_to_the_fastest(seed):
    rng = random.Random(seed)
    endings = random_endings(rng, rng.randint(1, 12))
    groups = Groups(*np.transpose([group for ending in endings for group in ending]))
    frontier, every = ParetoFrontier(groups, 0), paths(endings)
    smallest, fastest = frontier.points[0], frontier.points[-1]
    assert smallest.memory_bytes == min(max(g.memory_bytes for g in path) for path in every)
    # Crowded groups pay a surcharge of up to 3%.
    assert 1 <= max(fastest.cycles, 1) / max(min(map(least_cycles, every)), 1) <= 1.04
    for point in frontier.points:
        path = frontier.path(point.column)
        assert [g.first for g in path] == [0, *(g.last + 1 for g in path[:-1])]
        assert path[-1].last == len(endings) - 1
        assert sum(g.cycles for g in path) == point.cycles
        crowded = [a.memory_bytes + b.early_bytes for a, b in pairwise(path)]
        assert max(crowded) == point.memory_bytes
