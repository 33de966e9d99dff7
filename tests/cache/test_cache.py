"""The cache saves time, and never changes a result or fails a build."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ethosuc import pipeline
from ethosuc.cache.key import folder_digest
from ethosuc.cache.store import Cache, Entry
from tests.support.cli import ethosuc
from tests.support.projects import BOARD_INI, copy_checkout, files_in, run, small_model

WORDS = ["compile", "kws.tflite", "--accelerator-config=ethos-u55-128", "--config=board.ini"]
KEYS = [character * 64 for character in "abcd"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ETHOSUC_CACHE_DIR", str(tmp_path / "cache"))
    Path("kws.tflite").write_bytes(small_model(custom=True))
    Path("board.ini").write_text(BOARD_INI)


@pytest.fixture
def compiles(monkeypatch):
    """Runs the command line, and says whether that took a compilation."""
    real, calls = pipeline.compile_model, []
    monkeypatch.setattr(pipeline, "compile_model", lambda *a: calls.append(a) or real(*a))

    def function(*words):
        calls.clear()
        assert ethosuc(*WORDS, *words).status == 0
        return bool(calls)

    return function


def test_a_hit_repeats_the_files_warnings_and_summary(compiles):
    first, files = ethosuc(*WORDS), files_in("output")
    assert "warning: " in first.stderr
    assert not compiles("--output-dir=again")
    assert files_in("again") == files
    assert ethosuc(*WORDS) == first


@pytest.mark.parametrize(
    "option",
    [
        "--accelerator-config=ethos-u55-64",
        "--system-config=Ethos_U55_Deep_Embedded",
        "--memory-mode=Sram_Only",
        "--optimise=Size",
        "--max-sram=1M",
        "--max-flash=1M",
        "--arena-cache-size=1M",
        "--cpu-ops=all",
        "--force-cpu=ADD",
        "--exact",
        "--integer-io",
        "--runtime=tflm",
        "--emit=json",
        "--name=other",
    ],
)
def test_every_option_is_part_of_the_key(compiles, option):
    assert [compiles(), compiles(option), compiles(option), compiles()] == [
        True,
        True,
        False,
        False,
    ]


def test_content_counts_and_dates_do_not(compiles):
    compiles()
    os.utime("kws.tflite", (1, 1))
    Path("board.ini").write_text(BOARD_INI.lower() + "; the same board")
    assert not compiles("--system-config=My_Board", "--emit=json,c,tflite")
    Path("board.ini").write_text(BOARD_INI.replace("400", "300"))
    assert compiles()
    Path("kws.tflite").write_bytes(small_model(2, custom=True))
    os.utime("kws.tflite", (1, 1))
    assert compiles()


def test_the_compilers_own_code_is_part_of_the_key(tmp_path):
    source = copy_checkout(tmp_path / "checkout") / "compiler"
    ethosuc(*WORDS)
    run(sys.executable, "-m", "ethosuc", *WORDS, env={"PYTHONPATH": str(source)})
    assert len(os.listdir("cache")) == 1
    with open(source / "ethosuc/errors.py", "a") as file:
        file.write("# changed\n")
    run(sys.executable, "-m", "ethosuc", *WORDS, env={"PYTHONPATH": str(source)})
    assert len(os.listdir("cache")) == 2


def test_the_digest_tells_files_apart_by_name_and_ignores_bytecode():
    Path("code/__pycache__").mkdir(parents=True)
    Path("code/a.py").write_text("x")
    first = folder_digest("code")
    Path("code/__pycache__/a.pyc").write_text("y")
    assert folder_digest("code") == first
    os.rename("code/a.py", "code/b.py")
    assert folder_digest("code") != first


def test_no_cache_neither_reads_nor_writes(compiles):
    assert compiles("--no-cache")
    assert not Path("cache").exists()
    assert compiles() and compiles("--no-cache")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: bytes(len(data)),
        lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:],
    ],
)
def test_a_damaged_entry_is_compiled_again_and_mended(compiles, damage):
    compiles()
    (entry,) = Path("cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compiles("--output-dir=again")
    assert files_in("again") == files_in("output")
    assert not compiles()


def test_an_entry_under_another_key_is_damaged():
    cache = Cache("cache", 1000)
    cache.store(KEYS[0], Entry({}, (), ""))
    os.rename(f"cache/{KEYS[0]}.ethosuc", f"cache/{KEYS[1]}.ethosuc")
    assert cache.load(KEYS[1]) is None


def test_sixteen_compiles_race_on_one_cache_and_one_folder():
    command = [sys.executable, "-m", "ethosuc", *WORDS, "--quiet"]
    racers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(16)]
    assert [racer.wait(120) for racer in racers] == [0] * 16
    assert len(os.listdir("cache")) == 1
    ethosuc(*WORDS, "--output-dir=hit")
    ethosuc(*WORDS, "--output-dir=fresh", "--no-cache")
    assert files_in("output") == files_in("hit") == files_in("fresh")


@pytest.mark.parametrize("words", [[], ["--no-cache"]], ids=["cache", "outputs"])
def test_a_kill_in_mid_write_leaves_nothing_half_written(compiles, words):
    # The kernel kills the process on the write that takes a file past this size.
    program = (
        "import resource, signal; from ethosuc.cli.main import main; "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); main()"
    )
    ethosuc(*WORDS, "--no-cache")
    before = files_in("output")
    Path("kws.tflite").write_bytes(small_model(2))
    run(sys.executable, "-Bc", program, *WORDS, *words, status=-signal.SIGXFSZ)
    assert 1000 in [path.stat().st_size for path in Path().glob("*/*")]
    assert files_in("output").items() >= before.items()
    assert compiles()
    assert ethosuc(*WORDS, "--check", "--no-cache").status == 0
    ethosuc("cache", "clear")
    assert os.listdir("cache") == []


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_cache_never_fails_a_build(compiles, monkeypatch, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    compiles()
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(
        "ethosuc.cache.store.open",
        lambda path, mode, **rest: open(path, mode, **rest) if mode == "rb" else refuse(),  # noqa: SIM115
        raising=False,
    )
    assert not compiles()
    assert compiles("--exact") and compiles("--exact")
    assert compiles("--cache-dir=kws.tflite/cache")


def test_the_least_recently_used_entries_make_room():
    cache, entry = Cache("cache", 3500), Entry({"a": bytes(1000)}, ("warning",), "summary")
    for age, key in enumerate(KEYS[:3]):
        cache.store(key, entry)
        os.utime(f"cache/{key}.ethosuc", (age, age))
    assert cache.load(KEYS[0]) == entry
    cache.store(KEYS[3], entry)
    cache.store("e" * 64, Entry({"too large": bytes(4000)}, (), ""))
    assert sorted(name[0] for name in os.listdir("cache")) == ["a", "c", "d"]


def test_info_and_clear_touch_only_the_caches_own_files(monkeypatch):
    monkeypatch.setenv("ETHOSUC_CACHE_SIZE", "1M")
    ethosuc(*WORDS, "--cache-dir=.")
    info = ethosuc("cache", "info", "--cache-dir=.").stdout
    assert "1 entry" in info and "1,048,576" in info
    assert "removed 1 entry" in ethosuc("cache", "clear", "--cache-dir=.").stdout
    assert sorted(os.listdir()) == ["board.ini", "kws.tflite", "output"]
