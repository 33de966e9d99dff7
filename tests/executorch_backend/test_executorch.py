"""The real ExecuTorch exports through us, and its delegates equal TOSA's reference."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from ethosuc import executorch
from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from tests.support.delegates import assert_delegate_is_exact, delegates_in
from tests.support.firmware import inputs_for
from tests.support.projects import ROOT, small_tosa_model
from tests.support.tools import require

SCRIPT = Path(__file__).with_name("export.py")


def run(command, folder, **settings):
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, **settings)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


@pytest.fixture(
    scope="module",
    params=[pytest.param(each, marks=pytest.mark.xdist_group(each)) for each in ("1.4", "1.6")],
)
def exports(request, tmp_path_factory):
    """The script does not mention ethosuc."""
    python, folder = require(f"python-executorch-{request.param}"), tmp_path_factory.mktemp("pte")
    run([python, "-m", "ethosuc.executorch", SCRIPT, folder], folder)
    return folder


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("cnn", {"tosa.CONV2D", "tosa.DEPTHWISE_CONV2D"}),
        ("attention", {"tosa.MATMUL", "tosa.TABLE"}),
        ("decoder", {"tosa.MATMUL", "tosa.SCATTER"}),
    ],
)
def test_a_programs_delegate_equals_the_reference(exports, name, kinds):
    (delegate,) = delegates_in((exports / f"{name}.pte").read_bytes())
    source = (exports / name / "out.tosa").read_bytes()
    assert kinds <= {operator.kind for operator in read_model(source).graphs[0].operators}
    assert_delegate_is_exact(delegate, source, inputs_for(source, 4))


@pytest.mark.parametrize(
    "exports", [pytest.param("1.6", marks=pytest.mark.xdist_group("1.6"))], indirect=True
)
def test_a_delegate_can_own_a_buffer(exports):
    (delegate,) = delegates_in((exports / "stateful.pte").read_bytes())
    source = (exports / "stateful/out.tosa").read_bytes()
    assert delegate.variables and len(delegate.inputs) == 1
    assert_delegate_is_exact(delegate, source, inputs_for(source, 6))


def test_a_refused_export_raises_and_leaves_no_earlier_program(exports):
    assert re.match(r"EthosucError: .*--max-sram", (exports / "twice.txt").read_text(), re.DOTALL)
    assert not [*exports.glob("twice.pte"), *exports.glob("twice/**/*.npz")]


def test_the_manual_works_as_written(tmp_path):
    """Each block that starts by naming a file is saved as that, and then the commands are run."""
    python = Path(require("python-executorch-1.4"))
    require("cc")
    page = (ROOT / "docs/pytorch.md").read_text().partition("\n## Options")[0]
    for block, name in re.findall(
        r"```(?:python|c)\n((?:#|/\*) (\w+\.\w+).*?)```", page, re.DOTALL
    ):
        (tmp_path / name).write_text(block)
    install, *blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    assert set(re.findall(r"\S+==\S+", install)) <= set(
        re.findall(r"[\w-]+==[\d.]+", (ROOT / ".ci/install").read_text())
    )
    tools = f'python() {{ "{python}" "$@"; }}; ethosuc() {{ "{python}" -m ethosuc "$@"; }}\n'
    output = run(["bash", "-ec", tools + "".join(blocks)], tmp_path)
    (delegate,) = delegates_in((tmp_path / "net.pte").read_bytes())
    source = (tmp_path / "build/out.tosa").read_bytes()
    assert_delegate_is_exact(delegate, source, inputs_for(source, 2))
    in_pytorch, in_c = (re.search(rf"{who}: (.*)", output)[1].split() for who in ("PyTorch", "NPU"))
    assert list(map(float, in_c)) == pytest.approx(list(map(float, in_pytorch)), abs=0.01)


def partition(folder, *flags):
    (folder / "out.tosa").write_bytes(small_tosa_model())
    words = "--accelerator-config=ethos-u55-128", "--output-format=raw", f"--output-dir={folder}"
    return executorch.main([*flags, *words, str(folder / "out.tosa")])


def test_our_options_pass_through_the_compile_spec(tmp_path):
    assert partition(tmp_path, "--emit", "html", "--cautious", "", "--max-flash=1M") == 0
    assert {path.name for path in tmp_path.glob("out_*")} == {"out_vela.npz", "out_vela.html"}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--max-flash=1", "--max-flash allows 1"),
        ("--max-sram=lots", "'lots' is not a size"),
        ("--max-sram", "extra_flags"),
        ("--separate-io", "compile the .tosa file to C"),
        ("--no-such-flag", "extra_flags"),
    ],
)
def test_every_refusal_is_an_exception_with_our_message(tmp_path, flag, cause):
    with pytest.raises(EthosucError, match=cause):
        partition(tmp_path, flag)


def test_without_executorch_install_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "executorch", None)
    with pytest.raises(EthosucError, match="pip install executorch"):
        executorch.install()
