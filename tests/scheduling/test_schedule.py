"""Whole models through the scheduler. `assert_exact` also checks what each read sees."""

import itertools
import re

import numpy as np
import pytest

import ethosuc
from ethosuc.errors import UsageError
from ethosuc.frontends.read import read_model
from ethosuc.npu.commands import FAST_REGION, Operation, Transfer
from ethosuc.outputs.tflite import write_model
from ethosuc.scheduling.commands.build import build_commands
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.networks import NETWORKS, inverted_residuals, recurrent, separable_stack

U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"


def through(middle):
    """A wide layer between narrow ones: only a cascade through `middle` can avoid keeping it."""
    b = ModelBuilder(seed=2)
    wide = b.conv2d(b.input((1, 61, 24, 4)), 64, kernel=3)
    return b.build(b.conv2d(middle(b, wide), 4, kernel=3, stride=2))


def compile_for(model, accelerator=U55, memory_mode=None, **options):
    target = ethosuc.resolve_target(accelerator, memory_mode=memory_mode)
    return ethosuc.compile_model(model, target, ethosuc.Options(emit=(), **options)).compiled


def least_bytes(model, option="max_sram", **options):
    with pytest.raises(ethosuc.EthosucError) as refusal:
        compile_for(model, **{option: 1}, **options)
    return int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])


def commands(compiled, kind):
    return [
        command for job in compiled.jobs for command in job.commands if isinstance(command, kind)
    ]


@pytest.mark.parametrize("accelerator", [U55, U85])
@pytest.mark.parametrize(
    "middle",
    [
        lambda b, x: b.depthwise_conv2d(x, kernel=5, dilation=2),
        lambda b, x: b.add(x, b.depthwise_conv2d(x, kernel=3)),
        lambda b, x: b.max_pool(b.pad(x, ((0, 0), (2, 1), (1, 1), (0, 0))), 3, 1),
        lambda b, x: b.concatenation([x, b.max_pool(x, 3, 1, "SAME")]),
        lambda b, x: b.average_pool(x, 3, 1, "SAME"),
    ],
    ids=["dilation", "residual", "pad", "concatenation", "padded average"],
)
def test_a_cascade_never_holds_the_wide_layer(middle, accelerator):
    wide_bytes = 61 * 24 * 64
    assert_exact(through(middle), accelerator, optimise="Size", max_sram=wide_bytes // 2)


def test_projections_wait_until_their_step_needs_them():
    b = ModelBuilder(seed=4)
    steps, units = 20, 256
    projections = [b.fully_connected(x, units) for x in b.split(b.input((steps, 8)), steps, axis=0)]
    state, *later = projections
    for projection in later:
        state = b.add(b.fully_connected(state, units), projection)
    assert assert_exact(b.build(state), optimise="Size").compiled.arena_bytes < 5 * units


def test_a_cascade_runs_through_a_resize():
    model = through(lambda b, x: b.resize_nearest(x, (122, 48)))
    assert_exact(model, U55, optimise="Size", max_sram=61 * 24 * 64 // 2)


def test_outputs_overwrite_dead_input_rows_in_both_directions():
    b = ModelBuilder(seed=3)
    x = b.input((1, 64, 16, 32))
    for _ in range(6):
        x = b.depthwise_conv2d(x, kernel=3)
    compiled = assert_exact(b.build(x), optimise="Size").compiled
    assert compiled.arena_bytes < 1.15 * 64 * 16 * 32
    operations = commands(compiled, Operation)
    steps = {
        later.writes.origin_bytes > earlier.writes.origin_bytes
        for earlier, later in itertools.pairwise(operations)
        if earlier.primitive is later.primitive
    }
    assert steps == {True, False}


def test_an_elementwise_operator_works_in_place():
    b = ModelBuilder(seed=4)
    x, y = b.input((1, 1, 500, 32)), b.input((1, 1, 500, 32))
    assert assert_exact(b.build(b.add(x, y))).compiled.arena_bytes == 2 * 500 * 32


def test_a_branch_that_frees_memory_runs_early():
    b = ModelBuilder(seed=5)
    stem = b.input((1, 1, 100, 4))
    wides = [b.conv2d(stem, 64, kernel=1) for _ in range(4)]
    compiled = assert_exact(b.build(*(b.conv2d(x, 4, kernel=1) for x in wides)), optimise="Size")
    assert compiled.compiled.arena_bytes < 2 * 100 * 64


def test_size_is_smaller_and_performance_is_faster():
    model = inverted_residuals()
    fast, small = (assert_exact(model, optimise=mode).compiled for mode in ("Performance", "Size"))
    assert small.sram_bytes < fast.sram_bytes
    assert fast.cycles < small.cycles
    assert commands(fast, Transfer)
    for compiled in fast, small:
        assert compiled.arena_bytes <= 1.02 * max(s.live_bytes for s in compiled.occupancy) + 32
        assert sum(point.chosen for point in compiled.tradeoffs) == 1


def test_size_gives_up_a_large_buffer_of_weights_even_if_that_doubles_the_cycles():
    b = ModelBuilder()
    x = b.input((1, 4, 82, 16), "int16")
    y = b.conv2d(x, 32, kernel=4, stride=(1, 2), padding="VALID")
    model, edges_bytes = b.build(y), 2 * (4 * 82 * 16 + 40 * 32)
    fast, small = (compile_for(model, optimise=mode) for mode in ("Performance", "Size"))
    assert small.sram_bytes <= edges_bytes and small.cycles > 2 * fast.cycles


@pytest.mark.parametrize("network", NETWORKS)
def test_size_is_never_larger_than_performance_and_both_meet_the_same_limits(network):
    model = network()
    fast, small = (compile_for(model, optimise=mode).sram_bytes for mode in ("Performance", "Size"))
    assert small <= fast
    assert compile_for(model, max_sram=small).sram_bytes <= small
    assert least_bytes(model) == least_bytes(model, optimise="Size")


@pytest.mark.parametrize("network", [separable_stack, recurrent])
@pytest.mark.parametrize(("accelerator", "mode"), [(U55, None), (U65, "Dedicated_Sram")])
def test_speed_turns_the_limit_into_fewer_cycles(network, accelerator, mode):
    options = {"max_sram": 100_000, "memory_mode": mode}
    usual = compile_for(network(), accelerator, **options)
    fast = assert_exact(network(), accelerator, optimise="Speed", **options).compiled
    assert fast.sram_bytes <= 100_000
    assert fast.cycles < usual.cycles * (0.9 if accelerator == U55 else 1.001)


def test_speed_loads_an_rnns_weights_once_even_where_its_steps_have_their_own_scales():
    b = ModelBuilder(seed=5)
    x, weights = b.input((1, 96)), b.random_constant((96, 96), zero_point=0, scale=0.002)
    for _ in range(8):
        x = b.fully_connected(x, 96, weights=weights)
    compiled = assert_exact(b.build(x), optimise="Speed", max_sram=12_000).compiled
    assert 6000 < sum(each.size_bytes for each in commands(compiled, Transfer)) < 96 * 96
    assert compiled.cycles < 3 * 96 * 96


def test_speed_needs_a_limit():
    with pytest.raises(UsageError, match="Add --max-sram"):
        compile_for(recurrent(), optimise="Speed")


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_float_edges_are_converted_in_place(dtype):
    b = ModelBuilder(seed=6)
    x = b.quantize(b.input((1, 16, 16, 5), "float32"), dtype)
    model = b.build(b.dequantize(b.max_pool(x, 3, 1, "SAME")), b.dequantize(b.max_pool(x)))
    assert assert_exact(model, wholly_on_npu=False).compiled.arena_bytes <= 5 * 16 * 16 * 5


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_tflite_micro_itself_converts_in_place(dtype):
    runtime = pytest.importorskip("tflite_micro").runtime
    b = ModelBuilder(seed=7)
    source = b.build((b.dequantize if dtype == "int8" else b.quantize)(b.input((1, 999), dtype)))
    options = ethosuc.Options(cpu_ops="all", force_cpu=("QUANTIZE", "DEQUANTIZE"))
    result, outputs = ethosuc.compile_model(source, U55, options), []
    assert result.compiled.arena_bytes < 4100
    for model in source, result.files["model.tflite"]:
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=20_000)
        interpreter.set_input(np.linspace(-3, 3, 999).astype(dtype)[None], 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0))
    np.testing.assert_array_equal(*outputs)


def test_a_few_channels_past_a_slice_are_not_taken_to_be_cheap():
    b = ModelBuilder(seed=8)
    model = b.build(b.conv2d(b.conv2d(b.conv2d(b.input((1, 64, 64, 2)), 17), 17), 1))
    slow_flash = ethosuc.resolve_target("ethos-u55-64", system_config="Ethos_U55_Deep_Embedded")
    compiled = ethosuc.compile_model(model, slow_flash).compiled
    assert compiled.arena_bytes < 64 * 64 * 17 / 2
    (estimate,) = (point.cycles for point in compiled.tradeoffs if point.chosen)
    assert estimate == pytest.approx(compiled.cycles, 0.05)


@pytest.mark.parametrize("accelerator", [U55, U85])
def test_a_limit_holds_and_a_larger_one_is_never_slower(accelerator):
    model = inverted_residuals()
    least = least_bytes(model, accelerator=accelerator)
    limits = [int(least * 1.12**step) for step in range(14)]
    results = [compile_for(model, accelerator, max_sram=limit) for limit in limits]
    assert all(
        compiled.sram_bytes <= limit for compiled, limit in zip(results, limits, strict=True)
    )
    cycles = [compiled.cycles for compiled in results]
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[0] > cycles[-1]
    assert_exact(model, accelerator, max_sram=least)


def test_a_refusal_names_the_least_size_and_the_layers_at_the_peak():
    b = ModelBuilder(seed=6)
    wide = b.conv2d(b.input((1, 8, 8, 4)), 256, kernel=1, name="the widest")
    model = b.build(wide)
    least = least_bytes(model)
    with pytest.raises(ethosuc.EthosucError, match=rf"(?s){least} bytes of SRAM.*'the widest'"):
        compile_for(model, max_sram=least - 1)
    assert compile_for(model, max_sram=least).sram_bytes == least


def test_a_flash_limit_takes_fewer_stripes_or_is_refused():
    model = inverted_residuals()
    least = least_bytes(model, "max_flash", optimise="Size")
    assert least < compile_for(model, optimise="Size").flash_bytes
    assert assert_exact(model, optimise="Size", max_flash=least).compiled.flash_bytes == least


def test_a_flash_limit_counts_the_constants_of_cpu_operators():
    b = ModelBuilder()
    model = b.build(b.fully_connected(b.input((1, 200)), 100))
    options = {"force_cpu": ("FULLY_CONNECTED",), "cpu_ops": "all"}
    assert least_bytes(model, "max_flash", **options) == 200 * 100 + 4 * 100


def test_without_fast_memory_the_arena_cache_size_limits_the_arena():
    model = inverted_residuals()
    least = least_bytes(model, "arena_cache_size")
    assert compile_for(model, arena_cache_size=least).arena_bytes <= least


def test_sram_only_counts_the_constants_and_copies_none():
    compiled = assert_exact(inverted_residuals(), memory_mode="Sram_Only").compiled
    assert compiled.sram_bytes == compiled.arena_bytes + compiled.flash_bytes
    assert not commands(compiled, Transfer)


def test_sram_only_does_not_compile_stripes_whose_commands_dwarf_the_limit(monkeypatch):
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 4000, 2, 1)), 2, kernel=3)
    model = b.build(b.conv2d(b.max_pool(x, 3, 1, "SAME"), 1, kernel=3))
    counts = []

    def counting(*arguments):
        made = build_commands(*arguments)
        counts.append(sum(len(job.commands) for jobs in made.jobs.values() for job in jobs))
        return made

    monkeypatch.setattr("ethosuc.scheduling.schedule.build_commands", counting)
    with pytest.raises(ethosuc.EthosucError, match="needs at least") as refusal:
        compile_for(model, memory_mode="Sram_Only", max_sram=8500)
    assert max(counts) < 1000
    least = int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])
    assert compile_for(model, memory_mode="Sram_Only", max_sram=least).sram_bytes <= least


@pytest.mark.parametrize("accelerator", [U55, U65, U85])
@pytest.mark.parametrize("optimise", ["Performance", "Size"])
def test_layers_of_one_pattern_keep_their_own_weights_scales_and_tables(accelerator, optimise):
    b = ModelBuilder(seed=3)
    x = b.input((1, 12, 10, 32))
    for activation in "NONE", "RELU", "RELU6", "NONE":
        y = b.conv2d(x, 32, kernel=3, activation=activation)
        x = b.add(x, b.mul(b.unary("LOGISTIC", y), b.unary("TANH", y)), activation=activation)
    assert_exact(b.build(x), accelerator, optimise=optimise)


def test_any_size_of_fast_memory_serves_and_more_is_never_slower():
    model = inverted_residuals()
    sizes = [0, 48, 2000, 8000, 16_000, 32_000, 64_000, 400_000]
    results = [assert_exact(model, U65, arena_cache_size=size).compiled for size in sizes]
    assert all(compiled.fast_bytes <= size for compiled, size in zip(results, sizes, strict=True))
    cycles = [compiled.cycles for compiled in results]
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[-1] < cycles[0] / 2
    assert any(each.writes.region == FAST_REGION for each in commands(results[-1], Operation))


def test_identical_constants_are_stored_once():
    def repeated(times):
        b = ModelBuilder(seed=7)
        inputs = [b.input((1, 300)) for _ in range(times)]
        offsets = b.random_constant((1, 300))
        return b.build(*(b.add(x, offsets) for x in inputs))

    assert len(compile_for(repeated(4)).constants) == len(compile_for(repeated(1)).constants) > 0


@pytest.mark.parametrize("accelerator", [U55, "ethos-u65-512", U85])
@pytest.mark.parametrize("width", [1, 5])
def test_a_depthwise_layer_uses_up_a_convolution_slice_by_slice(accelerator, width):
    b = ModelBuilder(seed=8)
    wide = b.conv2d(b.input((1, 7, width, 64)), 400, kernel=1)
    model = b.build(b.depthwise_conv2d(wide, kernel=(7, width), padding="VALID"))
    limit_bytes = 7 * width * 400 // 2
    compilation = assert_exact(model, accelerator, memory_mode="Shared_Sram", max_sram=limit_bytes)
    assert all(each.writes.shape.depth < 400 for each in commands(compilation.compiled, Operation))


def test_an_arena_that_no_plan_can_address_is_refused():
    b = ModelBuilder(seed=9)
    x = b.input((1, 32768, 32768, 1))
    with pytest.raises(ethosuc.EthosucError, match=r"needs an arena of \d+ bytes"):
        compile_for(b.build(b.add(x, x), b.mul(x, x), b.sub(x, x)))


@pytest.mark.parametrize("accelerator", ["ethos-u55-32", U55, "ethos-u55-256", U85])
def test_a_sequence_of_one_row_is_striped_by_columns(accelerator):
    b = ModelBuilder(seed=10)
    x = b.conv2d(b.input((1, 1, 1001, 3)), 32, kernel=(1, 7))
    x = b.max_pool(x, (1, 3), (1, 3))
    x = b.add(x, b.conv2d(x, 32, kernel=(1, 5), dilation=(1, 2)))
    x = b.average_pool(b.depthwise_conv2d(x, kernel=(1, 3)), (1, 3), (1, 2), "SAME")
    assert_exact(b.build(x), accelerator, optimise="Size", max_sram=1001 * 32 * 3 // 4)


@pytest.mark.parametrize("accelerator", [U55, U65, U85])
def test_a_graph_with_no_tensors_has_no_jobs(accelerator):
    model = read_model(inverted_residuals())
    empty = model.graphs[0]._replace(tensors=(), operators=(), inputs=(), outputs=())
    source = write_model(model._replace(graphs=(empty,)))
    options = {"cpu_ops": "all", "optimise": "Size", "arena_cache_size": 4096}
    assert not compile_for(source, accelerator, **options).jobs
