"""A dedicated SRAM whose size nobody gave."""

import pytest

from ethosuc import Options, compile_model, resolve_target
from ethosuc.frontends.precompiled import is_npu_operator, offline_plan
from ethosuc.frontends.read import read_model
from tests.support.builder import ModelBuilder

NPU = "ethos-u65-256"


def source():
    b = ModelBuilder()
    return b.build(b.conv2d(b.conv2d(b.conv2d(b.input((1, 48, 48, 3)), 64), 64), 3))


def test_it_is_taken_to_be_that_of_arms_systems():
    files, warnings, assumed = compile_model(source(), NPU)
    same, none, _ = compile_model(source(), NPU, Options(arena_cache_size=384 * 1024))
    assert files["model.c"] == same["model.c"]
    assert assumed.fast_bytes > 0
    assert not none
    assert f"384 KiB, of which the model uses {assumed.fast_bytes:,} bytes" in warnings[0]


def test_a_board_gives_it():
    _, warnings, compiled = compile_model(source(), resolve_target(board="nxp-imx93"))
    assert compiled.fast_bytes > 0
    assert not warnings


@pytest.mark.parametrize("options", [Options(), Options(runtime="tflm", arena_cache_size=65536)])
def test_a_driver_without_fast_memory_overwrites_nothing(options):
    """Such a driver leaves the fast scratch where the plan has it."""
    files, _, compiled = compile_model(source(), NPU, options)
    model = read_model(files["model.tflite"])
    (graph,), (plan,) = model.graphs, offline_plan(model)
    (fast,) = {operator.inputs[3] for operator in graph.operators if is_npu_operator(operator)}
    ends = [
        plan[i] + t.size_bytes for i, t in enumerate(graph.tensors) if i != fast and plan[i] >= 0
    ]
    assert plan[fast] >= max(ends)
    again = compile_model(files["model.tflite"], NPU).compiled
    assert (again.arena_bytes, again.fast_bytes) == (compiled.arena_bytes, compiled.fast_bytes)
