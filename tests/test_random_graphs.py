"""Random graphs are exact, free of hazards and within their limits, on every NPU."""

import pytest

from ethosuc.frontends.read import read_model
from ethosuc.operators.registry import FAMILY_OF
from ethosuc.target.types import ACCELERATORS
from tests.support.random_graphs import check_case, random_case

SEEDS = range(500)
# Operators that passes make out of others, and that no file holds.
MADE_BY_PASSES = {"TABLE", "READ_STATE", "WRITE_STATE"}


@pytest.mark.parametrize("seed", SEEDS)
def test_graph(seed):
    """To see a graph that fails: python -m tests.support.random_graphs SEED."""
    check_case(random_case(seed))


def test_the_seeds_cover_every_operator_and_npu():
    cases = list(map(random_case, SEEDS))
    graphs = [graph for case in cases for graph in read_model(case.model).graphs]
    kinds = {operator.kind for graph in graphs for operator in graph.operators}
    supported = {kind for kind in FAMILY_OF if not kind.startswith("tosa.")}
    assert supported - kinds == MADE_BY_PASSES
    assert {case.accelerator for case in cases} == set(ACCELERATORS)
