"""What the tests of the command line and the build tools share."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.builder import ModelBuilder

ROOT = Path(__file__).resolve().parents[2]

BOARD_INI = """\
[System_Config.My_Board]
inherit=System_Config.Ethos_U55_High_End_Embedded
core_clock=400e6
"""

# Files' stems that take each path through the rule for C names.
STEMS = ["kws-v2", "3d", "math", "aux", "modèle", "cafe\u0301", "Straße", "唤醒", "检测", "检测_v2"]


def small_model(seed=1, *, custom=False):
    """A classifier that runs wholly on the NPU, unless it ends in a custom operator."""
    b = ModelBuilder(seed=seed)
    x = b.conv2d(b.input((1, 12, 12, 3)), 8, kernel=3, activation="RELU")
    y = b.fully_connected(b.mean(b.conv2d(x, 8, kernel=3, stride=2)), 4)
    return b.build(b.custom("Decide", y) if custom else y)


def small_tosa_model():
    from tests.support.tosa_builder import TosaBuilder

    b = TosaBuilder(seed=1)
    return b.build(b.rescale(b.conv2d(b.input((1, 8, 8, 4)), 8), 2**-9, "int8"))


def copy_checkout(destination):
    """Copy what a user of the rules would have, so that a test may change it."""
    ignored = shutil.ignore_patterns(
        ".git", ".venv", ".*_cache", "__pycache__", "bazel-*", "build", "dist", "output", "tests"
    )
    return shutil.copytree(ROOT, destination, ignore=ignored)


def run(*command, status=0, cwd=None, env=None):
    """Run a program with this Python's `ethosuc` on PATH. Return all that it printed."""
    environment = os.environ | (env or {})
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), environment["PATH"]])
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=900,
    )
    assert result.returncode == status, result.stdout[-6000:]
    return result.stdout


def files_in(folder):
    """Bazel leaves an action's arguments beside its outputs, and those do not count."""
    return {p.name: p.read_bytes() for p in Path(folder).iterdir() if p.suffix != ".params"}


def follow_manual(page, folder, env=None):
    """Do as a page says: write each block that follows "`FILE`:", and run each block of shell.

    "Add to `FILE`:" appends. Every block of build code must be one or the other.
    """
    text = (ROOT / "docs" / page).read_text().partition("<!-- generated")[0]
    blocks = re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", text, re.DOTALL)
    assert len(blocks) == text.count("```") // 2
    for lead, language, code in blocks:
        if language == "sh":
            run("sh", "-ec", code, cwd=folder, env=env)
        elif language != "text" or lead.endswith("`:"):
            adds, name = re.search(r"(dd to )?`([^`]+)`:$", lead).groups()
            with open(folder / name, "a" if adds else "w") as file:
                file.write(code)
