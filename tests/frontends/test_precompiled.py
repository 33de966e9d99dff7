"""Models that are compiled already pass through."""

import json
import struct

import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import PLAN_METADATA, is_npu_operator, offline_plan
from ethosuc.frontends.read import read_model
from ethosuc.npu.payload import parse_payload
from ethosuc.options import Options
from ethosuc.outputs.tflite import write_model
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from ethosuc.verify.compare import verify
from tests.support import rich_models
from tests.support.vela import vela

U55 = resolve_target("ethos-u55-128")


def compiled(data, target=U55, **options):
    return compile_model(data, target, Options(**options))


def essence(data):
    """Return all of a compiled file that running it depends on."""
    model = read_model(data)
    return offline_plan(model), [
        (graph.operators, graph.inputs, graph.outputs,
         [(*t[:4], t.state, None if t.data is None else t.data.tobytes()) for t in graph.tensors])
        for graph in model.graphs
    ]  # fmt: skip


def payloads(data):
    graphs = read_model(data).graphs
    operators = [(g, op) for g in graphs for op in g.operators if is_npu_operator(op)]
    return [graph.tensors[operator.inputs[0]].data.tobytes() for graph, operator in operators]


def check_passes_through(data, target):
    result = compiled(data, target)
    assert essence(result.files["model.tflite"]) == essence(data)
    assert [job.payload for job in result.compiled.jobs] == payloads(data)
    assert b"model_command_stream" in result.files["model.c"]
    return result


@pytest.fixture(scope="module")
def ours():
    return compiled(rich_models.classifier()).files["model.tflite"]


@pytest.mark.parametrize(
    "source",
    [
        rich_models.classifier,
        rich_models.float_loop,
        lambda: rich_models.streaming(2, tail=lambda b, x: b.log_softmax(x)),
    ],
)
@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u65-512", "ethos-u85-256"])
def test_our_own_output_comes_out_as_it_went_in(source, accelerator):
    target = resolve_target(accelerator)
    first = compiled(source(), target, arena_cache_size=4096)
    second = check_passes_through(first.files["model.tflite"], target)
    assert second.files["model.tflite"] == first.files["model.tflite"]
    before, after = (json.loads(each.files["model.json"]) for each in (first, second))
    for key in ("arena_bytes", "state_bytes", "flash_bytes", "npu_jobs", "inputs", "outputs"):
        assert before[key] == after[key]


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
def test_velas_variables_become_state_for_the_c(accelerator):
    source = rich_models.streaming(0, tail=lambda b, x: b.fully_connected(x, 3))
    result = check_passes_through(vela(source, accelerator), resolve_target(accelerator))
    assert len(result.compiled.state) >= 24
    assert verify(source, result.files["model.tflite"]).exact


def test_another_npu_is_refused_by_name(ours):
    with pytest.raises(EthosucError, match=r"for ethos-u55-128.*on ethos-u55-256"):
        compiled(ours, resolve_target("ethos-u55-256"))


def test_fast_memory_needs_a_mode_that_has_it():
    dedicated = compiled(rich_models.classifier(), resolve_target("ethos-u65-256"), max_sram=4096)
    assert dedicated.compiled.fast_bytes
    with pytest.raises(EthosucError, match="--memory-mode Dedicated_Sram"):
        compiled(
            dedicated.files["model.tflite"],
            resolve_target("ethos-u65-256", memory_mode="Shared_Sram"),
        )


def test_limits_still_hold(ours):
    with pytest.raises(EthosucError, match="--max-sram allows 16"):
        compiled(ours, max_sram=16)
    with pytest.raises(EthosucError, match="--cpu-ops keeps them off"):
        compiled(compiled(rich_models.float_loop()).files["model.tflite"], cpu_ops=())


@pytest.mark.parametrize("kept", [(0, 1), (0, 1, 4), (0, 1, 4, 4)])
def test_an_operator_without_scratch_is_refused(ours, kept):
    model = read_model(ours)
    (graph,), (operator,) = model.graphs, model.graphs[0].operators
    operator = operator._replace(inputs=tuple(operator.inputs[position] for position in kept))
    with pytest.raises(EthosucError, match="scratch tensor not found") as caught:
        compiled(write_model(model._replace(graphs=(graph._replace(operators=(operator,)),))))
    assert "operator 0 (ethos-u)" in str(caught.value)
    assert all(
        repr(graph.tensors[i].name) in str(caught.value) for i in operator.inputs + operator.outputs
    )


def test_a_lost_plan_is_refused(ours):
    with pytest.raises(EthosucError, match="no OfflineMemoryAllocation"):
        compiled(write_model(read_model(ours)._replace(metadata=())))


def test_vendors_files_pass_through(corpus):
    paths = sorted(corpus.glob("precompiled/*.tflite"))
    assert paths
    for path in paths:
        data = path.read_bytes()
        check_passes_through(
            data, resolve_target(parse_payload(payloads(data)[0]).accelerator.name)
        )


def test_a_plan_that_reaches_past_the_largest_arena_is_refused(ours):
    model = read_model(ours)
    (plan,) = [bytearray(data) for name, data in model.metadata if name == PLAN_METADATA]
    struct.pack_into("<i", plan, 4 * (3 + model.graphs[0].outputs[0]), 2**31 - 16)
    damaged = write_model(model._replace(metadata=((PLAN_METADATA, bytes(plan)),)))
    with pytest.raises(EthosucError, match=r"needs an arena of \d+ bytes.*Compile its source"):
        compiled(damaged, self_test=True)
