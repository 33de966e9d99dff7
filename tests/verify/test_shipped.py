"""`inspect`, `run`, `verify` and `diff` on raw files and ExecuTorch programs."""

import functools
import io
import json
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ethosuc import EthosucError, Options, compile_model, resolve_target, simulate
from ethosuc.cli.examined import examine
from ethosuc.frontends.read import read_model
from ethosuc.verify.run import Runner
from tests.fuzz.targets import damage
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.projects import run
from tests.support.pte import PteBuilder, delegate_blob

NPU = "ethos-u55-128"
SHAPE = (1, 6, 6, 3)
IMAGES = np.random.default_rng(0).integers(-128, 128, (3, *SHAPE[1:]), dtype=np.int8)
NO_MEMORY_SYSTEM = {"config": (), "system_config": None, "memory_mode": None, "board": None}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convolution(seed=0, shape=SHAPE, dtype="int8", zero_point=0):
    b = ModelBuilder(seed)
    x = b.input(shape, dtype, scale=0.02, zero_point=zero_point)
    return b.build(b.conv2d(b.conv2d(x, 8), 4, scale=0.03, zero_point=zero_point))


@functools.cache
def files(source, target=NPU, **options):
    return compile_model(source, target, Options(emit=("raw", "json", "tflite"), **options)).files


def raw(source, target=NPU, **options):
    return files(source, target, **options)["model.npz"]


def reference(source, samples):
    runner = Runner(read_model(source))
    return np.concatenate([runner.invoke([sample[np.newaxis]])[0] for sample in samples])


def saved(name, data):
    Path(name).write_bytes(data)
    return name


def with_entries(npz, **changes):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(npz)) as old, zipfile.ZipFile(file, "w") as new:
        entries = {name.removesuffix(".npy"): old.read(name) for name in old.namelist()}
        for name, data in (entries | changes).items():
            new.writestr(f"{name}.npy", data)
        new.comment = old.comment
    return file.getvalue()


def float_program(in_segments=True, npz=None, flags=""):
    """Return what ExecuTorch makes of a channels-last convolution: conversions and a delegate."""
    p, order = PteBuilder(in_segments), (0, 2, 3, 1)
    x, stored = (p.tensor((1, 3, 6, 6), dtype, order) for dtype in ("float32", "int8"))
    result, y = (p.tensor((1, 4, 6, 6), dtype, order) for dtype in ("int8", "float32"))
    p.quantize(x, 0.02, 0, stored)
    p.delegate(delegate_blob(npz or raw(convolution())), [stored], [result], flags)
    return p.build([x], [p.dequantize(result, 0.03, 0, y)])


def chain(*seeds, between=None):
    """Return a program of delegates, each of which takes the result of the one before."""
    p = PteBuilder()
    x = y = p.tensor(SHAPE, "int8")
    for number, seed in enumerate(seeds):
        source = convolution(seed, (1, 6, 6, 4) if number else SHAPE)
        given, y = y, p.tensor((1, 6, 6, 4), "int8")
        p.delegate(delegate_blob(raw(source)), [given], [y])
        if between and not number:
            y = p.kernel(between, y, p.tensor((1, 6, 6, 4), "int8"))
    return p.build([x], [y])


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        (convolution, NPU, {}),
        (lambda: convolution(dtype="uint8", zero_point=100), "ethos-u65-512", {}),
        (lambda: rich_models.streaming(-7), "ethos-u85-256", {}),
        (convolution, NPU, {"separate_io": True}),
    ],
)
def test_our_raw_file_verifies_and_agrees_with_its_report(source, target, options):
    made = files(source(), target, **options)
    names = saved("net.tflite", source()), saved("net.npz", made["model.npz"])
    status, stdout, stderr = ethosuc("verify", *names)
    assert (status, stderr) == (0, "") and stdout.startswith("Bit-exact")
    report = json.loads(made["model.json"])
    facts = json.loads(ethosuc("inspect", "net.npz", "--json").stdout)
    assert facts.pop("target").items() <= report["target"].items()
    assert facts == {key: report[key] for key in facts}
    rows = ethosuc("diff", saved("net.json", made["model.json"]), "net.npz").stdout.splitlines()
    assert all(row.endswith("none") for row in rows[1:])


def test_a_raw_file_of_another_model_differs():
    names = saved("other.tflite", convolution(seed=1)), saved("net.npz", raw(convolution()))
    status, stdout, stderr = ethosuc("verify", *names)
    assert status == 1 and "values differ" in stdout and "compiled from another file" in stderr


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 5), ("uint8", 5), ("uint8", 200)])
def test_velas_raw_file_gives_the_same_as_its_tflite(dtype, zero_point):
    pytest.importorskip("ethosu")
    saved("net.tflite", convolution(dtype=dtype, zero_point=zero_point))
    for form in "tflite", "raw":
        run("vela", "net.tflite", "--output-format", form)
    expected, got = (
        simulate(Path(f"output/net_vela.{suffix}").read_bytes(), IMAGES / 64)[0]
        for suffix in ("tflite", "npz")
    )
    np.testing.assert_array_equal(got, expected, strict=True)
    assert ethosuc("verify", "net.tflite", "output/net_vela.npz", "--tolerance", 2).status == 0


def test_the_scales_of_a_raw_file_are_read_without_running_its_pickle():
    class Creates:
        def __reduce__(self):
            return open, ("ran", "w")

    npz = with_entries(
        raw(convolution()), input_quantization=bytes(10) + b"\n" + pickle.dumps(Creates())
    )
    status, _, stderr = ethosuc("inspect", saved("net.npz", npz))
    assert status == 1 and "scales and zero points cannot be read" in stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize("in_segments", [True, False])
def test_a_program_runs_from_floats_to_floats_in_pytorchs_order(in_segments):
    np.save("x.npy", IMAGES.transpose(0, 3, 1, 2) * 0.02)
    assert (
        ethosuc("run", saved("net.pte", float_program(in_segments)), "--input", "x.npy").status == 0
    )
    expected = reference(convolution(), IMAGES).transpose(0, 3, 1, 2) * np.float32(0.03)
    np.testing.assert_array_equal(np.load("output/output0.npy"), expected, strict=True)


def test_a_program_is_inspected_for_the_memory_system_of_its_compile_spec():
    target = resolve_target("ethos-u85-128", memory_mode="Dedicated_Sram_384KB")
    made = files(convolution(), target)
    report = json.loads(made["model.json"])
    saved(
        "net.pte", float_program(npz=made["model.npz"], flags="--memory-mode=Dedicated_Sram_384KB")
    )
    facts = json.loads(ethosuc("inspect", "net.pte", "--json").stdout)
    assert facts["target"].items() <= report["target"].items()
    assert 0 <= report["fast_bytes"] - facts["fast_bytes"] < 32 < facts["fast_bytes"]
    for key in "arena_bytes", "flash_bytes", "estimated_cycles":
        assert facts[key] == report[key]
    assert facts["delegates"][0]["inputs"] == [{"type": "int8", "shape": list(SHAPE)}]
    assert facts["planned_bytes"] == 432 + 112 + 144 + 576
    assert [each["operator"].count("::") for each in facts["cpu_operators"]] == [1, 1]
    assert "int8[1, 6, 6, 3] -> int8[1, 6, 6, 4]" in ethosuc("inspect", "net.pte").stdout
    assert "CONV 6x6x8" in ethosuc("inspect", "net.pte", "--stream").stdout
    assert ethosuc("verify", saved("net.tflite", convolution()), "net.pte").status == 0


def test_verify_finds_the_delegate_that_a_source_fits_or_asks():
    saved("net.pte", chain(0, 1, 2))
    assert ethosuc("verify", saved("first.tflite", convolution()), "net.pte").status == 0
    last = "verify", saved("last.tflite", convolution(2, (1, 6, 6, 4))), "net.pte"
    assert "delegates 1, 2 all have" in ethosuc(*last).stderr
    assert [ethosuc(*last, "--delegate", number).status for number in (1, 2)] == [1, 0]
    assert "its last is 2" in ethosuc(*last, "--delegate", 3).stderr
    other = saved("other.tflite", convolution(shape=(1, 2, 2, 3)))
    assert "none of its 3 delegates" in ethosuc("verify", other, "net.pte").stderr
    rows = ethosuc("diff", saved("short.pte", chain(0)), "net.pte").stdout
    assert "NPU jobs                       1             3" in rows


def test_a_kernel_that_is_not_at_hand_is_named_and_its_delegates_run_alone():
    first = reference(convolution(), IMAGES)
    (result,) = simulate(chain(0, 1, between="aten::relu.out"), IMAGES)
    np.testing.assert_array_equal(result, reference(convolution(1, (1, 6, 6, 4)), first.clip(0)))
    program = chain(0, 1, between="mine::odd.out")
    with pytest.raises(EthosucError, match=r"needs mine::odd\.out.*--delegate"):
        simulate(program, IMAGES)
    np.testing.assert_array_equal(simulate(program, IMAGES, delegate=0)[0], first)


def test_views_constants_and_mutable_buffers_are_as_in_executorch():
    p = PteBuilder()
    x, y, total = (
        p.tensor(SHAPE, "int8"),
        p.tensor((1, 6, 6, 4), "int8"),
        p.tensor((1, 144), "int32"),
    )
    p.delegate(delegate_blob(raw(convolution())), [x], [y])
    flat, ramp = p.tensor((1, 144), "int8", view_of=y), p.tensor((144,), "int32", data=range(144))
    product = p.kernel("aten::mul.out", flat, ramp, p.tensor((1, 144), "int32"))
    more = p.kernel("aten::add.out", total, product, p.value(1), p.tensor((1, 144), "int32"))
    p.kernel("aten::copy.out", total, more, p.value(False), total)
    twice = p.kernel(
        "aten::cat.out", p.tensors([more, more]), p.value(1), p.tensor((1, 288), "int32")
    )
    expected = np.cumsum(reference(convolution(), IMAGES).reshape(3, -1) * np.arange(144), axis=0)
    np.testing.assert_array_equal(simulate(p.build([x], [twice]), IMAGES)[0], np.tile(expected, 2))


def test_a_program_with_integer_edges_takes_floats_if_it_records_their_scales():
    p = PteBuilder()
    x, y = p.tensor(SHAPE, "int8"), p.tensor((1, 6, 6, 4), "int8")
    p.delegate(delegate_blob(raw(convolution())), [x], [y])
    with pytest.raises(EthosucError, match="records no scale"):
        simulate(p.build([x], [y]), IMAGES * 0.02)
    p.constant_methods = {
        "input0_scale": 0.02,
        "input0_zp": 0,
        "output0_scale": 0.5,
        "output0_zp": 1,
    }
    (result,) = simulate(p.build([x], [y]), IMAGES * 0.02, float_outputs=True)
    np.testing.assert_array_equal(result, (reference(convolution(), IMAGES) - 1.0) / 2)


def test_state_in_a_delegates_scratch_is_lost_as_on_a_board():
    p = PteBuilder()
    (graph,) = read_model(files(rich_models.streaming(0))["model.tflite"]).graphs[:1]
    x, y = (
        p.tensor(graph.tensors[side[0]].shape, "int8") for side in (graph.inputs, graph.outputs)
    )
    p.delegate(delegate_blob(raw(rich_models.streaming(0))), [x], [y])
    with pytest.raises(EthosucError, match="never written"):
        simulate(p.build([x], [y]), np.zeros(graph.tensors[graph.inputs[0]].shape, np.int8))


def test_files_of_the_wrong_kind_are_named():
    np.savez("data.npz", x=IMAGES)
    p = PteBuilder()
    x = p.tensor(SHAPE, "int8")
    p.delegate(b"XN01", [x], [x], backend="XnnpackBackend")
    old = PteBuilder()
    old.delegate(delegate_blob(raw(convolution()), scratch_data=bytes(16)), [], [])
    for words, message in (
        (["data.npz"], "has no cmd_data"),
        ([saved("cpu.pte", p.build([x], [x]))], "has no Ethos-U delegate"),
        ([saved("old.pte", old.build([], []))], "before 1.0"),
        ([saved("new.pte", float_program().replace(b"ET12", b"ET13"))], "format ET13"),
        ([saved("net.npz", raw(convolution())), "--delegate", 0], "has no delegates"),
    ):
        status, _, stderr = ethosuc("inspect", *words)
        assert status == 1 and message in stderr
    assert "raw format" in ethosuc("compile", "net.npz", "--accelerator-config", NPU).stderr


def test_a_program_is_read_without_pytorch_or_a_reference():
    script = (
        "import sys, numpy, ethosuc; "
        "ethosuc.simulate(open('net.pte', 'rb').read(), numpy.zeros((2, 3, 6, 6))); "
        "assert not {'torch', 'executorch', 'ai_edge_litert', 'tflite_micro'} & sys.modules.keys()"
    )
    saved("net.pte", float_program())
    subprocess.run([sys.executable, "-c", script], check=True)


def is_accepted(data, inputs):
    try:
        examine(data, "file", NO_MEMORY_SYSTEM)
        simulate(data, inputs)
    except EthosucError:
        return False
    return True


@pytest.mark.filterwarnings("error")
def test_a_damaged_program_runs_or_is_refused():
    dice, inputs = random.Random(0), np.zeros((1, 3, 6, 6), np.float32)
    programs = float_program(), float_program(in_segments=False)
    # Most of a file is weights, so damage is also aimed at its tables and its blocks' headers.
    split = programs[0].index(b"vela_bin_stream") + 128
    damaged = [damage(dice.choice(programs), dice) for _ in range(100)]
    damaged += [damage(programs[0][:split], dice) + programs[0][split:] for _ in range(250)]
    damaged += [programs[0][:-224] + damage(programs[0][-224:], dice) for _ in range(50)]
    assert 40 < sum(is_accepted(each, inputs) for each in damaged) < 360
    assert not any(is_accepted(programs[0][:end], inputs) for end in range(0, len(programs[0]), 61))


@pytest.mark.filterwarnings("error")
def test_a_damaged_raw_file_runs_or_is_refused():
    dice, npz = random.Random(0), raw(rich_models.streaming(-7))
    inputs = np.zeros((1, 1, 8), np.int8)
    assert is_accepted(npz, inputs)
    damaged = [damage(npz, dice) for _ in range(100)]
    damaged += [npz[:-400] + damage(npz[-400:], dice) for _ in range(60)]
    # The archive's checksums catch most damage, so some is done before they are taken.
    with zipfile.ZipFile(io.BytesIO(npz)) as archive:
        for name in dice.choices(archive.namelist(), k=240):
            entry, start = archive.read(name), dice.choice((0, 128, 128))
            changed = entry[:start] + damage(entry[start:], dice)
            damaged.append(with_entries(npz, **{name.removesuffix(".npy"): changed}))
    assert 20 < sum(is_accepted(each, inputs) for each in damaged) < 300
    assert not any(is_accepted(npz[:end], inputs) for end in range(0, len(npz) - 400, 211))
