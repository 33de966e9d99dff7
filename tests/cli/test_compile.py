"""`ethosuc compile` and `bundle`: what they write, print and refuse."""

import errno
import io
import json
import os
import random
import sys
from pathlib import Path

import pytest

from ethosuc import Options, compile_model, resolve_target
from ethosuc.cli import lean, worker
from ethosuc.cli.commands.compile import command
from ethosuc.cli.group import COMMANDS
from ethosuc.cli.parameters import COMPILE, OPTIONS
from ethosuc.target.types import ACCELERATORS
from tests.support.cli import ethosuc
from tests.support.projects import BOARD_INI, files_in, run, small_model

NPU = ("--accelerator-config", "ethos-u55-128")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kws.tflite").write_bytes(small_model())
    return Path("kws.tflite")


def compile_kws(*words):
    return ethosuc("compile", "kws.tflite", *NPU, *words)


def test_it_writes_what_the_python_api_returns(model):
    status, stdout, stderr = compile_kws()
    expected = compile_model(model.read_bytes(), resolve_target(NPU[1]), Options(name="kws"))
    assert (status, stderr) == (0, "")
    assert files_in("output") == expected.files
    assert sorted(expected.files) == ["kws.c", "kws.h", "kws.json", "kws.tflite"]
    assert f"{expected.compiled.sram_bytes:,} bytes" in stdout
    assert len(stdout.splitlines()) <= 10


def test_options_reach_the_compiler(model):
    words = "--optimise size --max-sram=64K --emit json,html --name net --cpu-ops none --quiet"
    assert compile_kws(*words.split(), "--output-dir", "a/b") == (0, "", "")
    options = Options("net", "Size", max_sram=65536, cpu_ops=(), emit=("json", "html"))
    assert (
        files_in("a/b") == compile_model(model.read_bytes(), resolve_target(NPU[1]), options).files
    )


def test_every_field_of_options_has_a_flag():
    assert sorted(Options._fields) == sorted(["name", *(parameter.name for parameter in OPTIONS)])


@pytest.mark.parametrize("name", ["KWS.TFLITE", "3 mod\u00e8le.v2.tflite", "no_extension"])
def test_the_files_name_does_not_reach_the_output(model, name):
    compile_kws()
    Path("other").mkdir()
    Path("other", name).write_bytes(model.read_bytes())
    assert ethosuc("compile", f"other/{name}", *NPU, "--name=kws", "--output-dir=b").status == 0
    assert files_in("b") == files_in("output")
    assert ethosuc("compile", f"other/{name}", *NPU, "--output-dir=c").status == 0
    assert all(path.stem.isidentifier() and path.stem.isascii() for path in Path("c").iterdir())


def test_names_in_another_script_do_not_overwrite_each_other(model):
    for seed, name in enumerate(("唤醒.tflite", "检测.tflite")):
        Path(name).write_bytes(small_model(seed))
        assert ethosuc("compile", name, *NPU, "--emit=json").status == 0
    assert len(set(files_in("output").values())) == 2
    assert ethosuc("bundle", "唤醒.tflite", "检测.tflite", *NPU, "--name=both").status == 0


@pytest.mark.parametrize(
    ("flag", "first", "second"),
    [("--force-cpu", "MEAN", "add"), ("--cpu-ops", "MEAN", "ADD"), ("--emit", "html", "c")],
)
def test_a_repeated_list_option_adds_to_the_list(flag, first, second):
    def values(*words):
        words = ["m.tflite", *NPU, *words]
        parsed = command.make_context("compile", list(words)).params
        assert parsed == {"model": "m.tflite"} | lean.parse(words, COMPILE)[1]
        return parsed

    assert values(flag, first, f"{flag}={second}") == values(flag, f"{first},{second}")
    assert values(flag, first, flag, second) != values(flag, second)


def test_an_ini_path_is_relative_to_the_working_folder_but_arms_is_built_in():
    Path("boards").mkdir()
    Path("boards/my.ini").write_text(BOARD_INI)
    words = ["--config", "Arm/vela.ini", "--config", "boards/my.ini", "--system-config", "My_Board"]
    assert "400 MHz" in compile_kws(*words).stdout
    status, _, stderr = compile_kws("--config", "boards/other.ini")
    assert status == 1
    assert "boards/other.ini" in stderr


@pytest.mark.parametrize("words", [[], ["--accelerator-config", "ethos-u55"]])
def test_there_is_no_default_npu(words):
    status, _, stderr = ethosuc("compile", "kws.tflite", *words)
    assert status == 2
    assert all(name in stderr for name in ACCELERATORS)


@pytest.mark.parametrize(
    "words",
    [
        *("--max-sram 96,000", "--emit pdf", "--name a/b", "--optimize Size", "x"),
        *("--cpu-ops all,ADD", "--cpu-ops none --cpu-ops ADD"),
    ],
)
def test_wrong_usage_exits_with_2(words):
    assert compile_kws(*words.split()).status == 2
    assert not Path("output").exists()


def test_the_lean_parser_agrees_with_click():
    pieces = [
        *("m.tflite", "--exact", "--exact=1", "--name a", "--name=b", "--name", "--name --exact"),
        *("--config x", "--config=y=z", "--emit c,JSON", "--emit=", "--max-sram 1K", "--", "-"),
        *("--max-sram -1", "--cpu-ops none", "--cpu-ops B,A", "-h", "--output-dir=", "--no-cache"),
        *("--optimise size", "--optim Size", "--force-cpu add"),
    ]
    rng, accepted = random.Random(1), 0
    for _ in range(500):
        groups = [*rng.choices(pieces, k=rng.randrange(4)), "m.tflite", " ".join(NPU)]
        words = " ".join(rng.sample(groups, len(groups))).split()
        if (parsed := lean.parse(words, COMPILE)) and len(parsed[0]) == 1:
            accepted += 1
            assert (
                command.make_context("compile", words).params == {"model": parsed[0][0]} | parsed[1]
            )
    assert accepted > 100


def test_a_refusal_leaves_earlier_outputs_alone(model):
    compile_kws()
    before = files_in("output")
    model.write_bytes(small_model(2))
    status, stdout, stderr = compile_kws("--max-sram", "16")
    assert (status, stdout) == (1, "")
    assert stderr.startswith("error: ")
    assert files_in("output") == before


@pytest.mark.parametrize("failing", ["os.replace", "ethosuc.cli.output._write"])
def test_a_failure_in_mid_write_leaves_earlier_outputs_alone(model, monkeypatch, failing):
    compile_kws("--emit=c")
    before = files_in("output")
    model.write_bytes(small_model(2))
    module, _, name = failing.rpartition(".")
    real, calls = getattr(sys.modules[module], name), []

    def third_fails(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(*arguments)

    monkeypatch.setattr(failing, third_fails)
    status, _, stderr = compile_kws("--no-cache")
    assert status == 1
    assert "No space left" in stderr
    assert files_in("output") == before


def test_a_folder_in_an_outputs_place_stops_all_of_them():
    Path("output/kws.json").mkdir(parents=True)
    assert "kws.json" in compile_kws().stderr
    assert os.listdir("output") == ["kws.json"]


def test_it_never_overwrites_its_source(model):
    Path("link").symlink_to(".")
    for folder in (".", "link"):
        status, _, stderr = compile_kws("--output-dir", folder)
        assert status == 1
        assert "its own source" in stderr
    assert sorted(os.listdir()) == ["kws.tflite", "link"]
    assert model.read_bytes() == small_model()


def test_unchanged_outputs_keep_their_dates():
    compile_kws()
    os.utime("output/kws.c", (1, 1))
    compile_kws("--no-cache")
    assert os.path.getmtime("output/kws.c") == 1


def test_a_file_over_the_limit_is_refused_unread(model):
    os.truncate(model, 1 << 40)
    assert "over the limit of 1024 MiB" in compile_kws().stderr


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_closed_stream_does_not_fail_a_build(closing):
    run("sh", "-c", f"ethosuc compile kws.tflite {' '.join(NPU)} {closing}")
    assert Path("output/kws.c").exists()


def test_check_takes_a_folder_in_a_files_place_as_missing():
    Path("output/kws.h").mkdir(parents=True)
    assert "kws.h is missing" in compile_kws("--check").stderr


def test_check_fails_on_stale_outputs_and_writes_nothing(model):
    assert "kws.c is missing" in compile_kws("--check").stderr
    assert not Path("output").exists()
    compile_kws()
    header = Path("output/kws.h")
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    assert compile_kws("--check").status == 0
    before = files_in("output")
    model.write_bytes(small_model(2))
    status, _, stderr = compile_kws("--check")
    assert status == 1
    assert "kws.c is stale" in stderr
    assert files_in("output") == before


def test_a_bundle_names_members_after_their_files_or_as_told():
    members = ["kws.tflite", *(f"copy{index}=kws.tflite" for index in range(11))]
    status, stdout, _ = ethosuc("bundle", *members, *NPU, "--name", "all", "--emit", "c")
    assert status == 0
    assert len(stdout.splitlines()) <= 10
    assert {"all.h", "all.c", "kws.c", "copy10.h"} <= set(os.listdir("output"))
    assert (
        "used twice" in ethosuc("bundle", "kws.tflite", "KWS=kws.tflite", *NPU, "--name=b").stderr
    )
    assert ethosuc("bundle", "kws.tflite", *NPU).status == 2


def test_the_worker_answers_each_request_and_survives_failures():
    requests = [["compile", "none", *NPU], ["--wrong"], ["compile", "kws.tflite", *NPU, "--quiet"]]
    lines = [json.dumps({"arguments": a, "requestId": i}).encode() for i, a in enumerate(requests)]
    responses = io.StringIO()
    worker.serve(lines, responses)
    answers = [json.loads(line) for line in responses.getvalue().splitlines()]
    assert [(a["requestId"], a["exitCode"]) for a in answers] == [(0, 1), (1, 2), (2, 0)]
    assert "cannot read the model none" in answers[0]["output"]
    assert Path("output/kws.c").exists()


def test_a_cache_hit_loads_nothing_heavy_and_a_compile_no_click():
    def imports():
        log = run(sys.executable, "-Ximporttime", "-m", "ethosuc", "compile", "kws.tflite", *NPU,
                  "--cache-dir=cache")  # fmt: skip
        assert "Written in output" in log
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    cold, warm = imports(), imports()
    assert "numpy" in cold
    assert not cold & {"click", "ethosuc.simulator", "ethosuc.verify"}
    assert not warm & {"click", "numpy", "flatbuffers", "ethosuc.pipeline"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert f"  {name} " in ethosuc("--help").stdout
    assert ethosuc(name, "--help").stdout.startswith(f"Usage: ethosuc {name}")
