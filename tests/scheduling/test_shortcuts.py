"""Each shortcut in the search against the long way round."""

import pytest

from ethosuc.npu.u55.backend import U55 as Backend
from ethosuc.scheduling import schedule
from ethosuc.scheduling.groups import cascade_search
from ethosuc.scheduling.search import policy
from tests.scheduling.test_schedule import (
    U55,
    U65,
    U85,
    compile_for,
    inverted_residuals,
    least_bytes,
)
from tests.support.builder import ModelBuilder


def spy(monkeypatch, owner, name):
    """Return a list that receives the arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def repeated_blocks():
    """The fourth block differs only in that its wide layer is needed again at the very end."""
    b = ModelBuilder(seed=3)
    x, wides = b.input((1, 24, 12, 8)), []
    for _ in range(7):
        wides.append(b.conv2d(x, 48, kernel=1))
        x = b.add(x, b.conv2d(b.depthwise_conv2d(wides[-1], kernel=3), 8, kernel=1))
    return b.build(b.add(x, b.conv2d(b.mul(wides[3], b.conv2d(x, 48, kernel=1)), 8, kernel=1)))


@pytest.mark.parametrize("accelerator", [U55, U85])
def test_repeated_layers_get_the_cascades_that_they_would_find_themselves(monkeypatch, accelerator):
    def found():
        calls = (
            spy(monkeypatch, cascade_search, "_grow"),
            spy(monkeypatch, schedule, "ParetoCurves"),
        )
        compile_for(repeated_blocks(), accelerator)
        growths = len(calls[0])
        stages, *others = schedule.ParetoCurves(*calls[1][0])._techniques._cascades
        return growths, [each.tolist() for each in (*stages, *others)]

    shared_growths, shared = found()
    monkeypatch.setattr(
        cascade_search, "_cache_keys", lambda timeline, *_: range(len(timeline.nodes))
    )
    growths, separate = found()
    assert shared == separate
    assert shared_growths < 0.8 * growths


@pytest.mark.parametrize("size", [12, 24, 48, 96])
def test_size_picks_what_it_would_from_every_way_to_spill(size):
    options = {"optimise": "Size", "arena_cache_size": 1 << 20}
    pruned = compile_for(inverted_residuals(size), U65, **options)
    # Any flash limit makes it work out every curve in full.
    full = compile_for(inverted_residuals(size), U65, max_flash=1 << 30, **options)
    assert len(pruned.tradeoffs) < len(full.tradeoffs)
    assert (pruned.sram_bytes, pruned.cycles) == (full.sram_bytes, full.cycles)


@pytest.mark.parametrize("limit_bytes", [4000, 16_000])
def test_under_a_tight_limit_size_falls_back_on_the_spills_that_it_passed_over(
    monkeypatch, limit_bytes
):
    options = {"optimise": "Size", "arena_cache_size": limit_bytes}
    full = compile_for(inverted_residuals(96), U65, max_flash=1 << 30, **options)
    monkeypatch.setattr(policy, "slowest_cycles", lambda points: 0)
    assert compile_for(inverted_residuals(96), U65, **options).cycles <= full.cycles


def test_attempts_share_the_weights_that_they_have_encoded(monkeypatch):
    model = inverted_residuals()
    limit_bytes = least_bytes(model) * 3 // 2
    attempts, batches = (
        spy(monkeypatch, schedule, "build_commands"),
        spy(monkeypatch, Backend, "encode_weights"),
    )
    compile_for(model, max_sram=limit_bytes)
    requests = [(id(each.primitive), *each[1:]) for _, batch in batches for each in batch]
    assert len(attempts) > 1
    assert len(set(requests)) == len(requests)
