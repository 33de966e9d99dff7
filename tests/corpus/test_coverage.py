"""Every corpus model compiles, is exact, and leaves the CPU no more to do than Vela does.

Large networks take turns on the main NPUs, and small ones run on each. `--thorough` runs every
network on every NPU named here, which takes a few minutes.
"""

import csv
import functools

import pytest

from ethosuc.frontends.precompiled import is_npu_operator
from ethosuc.frontends.read import read_model
from ethosuc.options import Options
from ethosuc.outputs.tflite.deployable import deployable_model
from ethosuc.passes.simplify import simplify
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support.check import check
from tests.support.lowered import placed

MAIN_NPUS = ("ethos-u55-128", "ethos-u65-512", "ethos-u85-256")
OTHER_U85S = tuple(f"ethos-u85-{macs}" for macs in (128, 512, 1024, 2048))
VELA_SETTINGS = {"ethos-u55-128": "a", "ethos-u65-512": "c", "ethos-u85-256": "d"}
SMALL_CYCLES = 300_000
STATEFUL = ("ASSIGN_VARIABLE", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM")


@functools.cache
def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def models(corpus):
    rows = table(corpus / "manifest.tsv")
    return [row for row in rows if row["file"].startswith(("networks/", "operators/"))]


def vela_rows(corpus, accelerator):
    rows = table(corpus / "vela-5.2.0.tsv")
    setting = VELA_SETTINGS.get(accelerator)
    return {row["file"]: row for row in rows if (row["setting"], row["status"]) == (setting, "ok")}


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    corpus, cases = metafunc.config.getoption("--corpus"), []
    vela = vela_rows(corpus, MAIN_NPUS[0]) if corpus else {}
    for number, row in enumerate(models(corpus) if corpus else ()):
        npus = MAIN_NPUS
        if row["file"].startswith("networks/"):
            if metafunc.config.getoption("--thorough"):
                npus += OTHER_U85S
            elif float(vela.get(row["file"], {}).get("est_total_cycles", 0)) < SMALL_CYCLES:
                npus += (OTHER_U85S[number % 4],)
            else:
                npus = (MAIN_NPUS[number % 3],)
        cases += [pytest.param((row, npu), id=f"{row['file']}-{npu}") for npu in npus]
    metafunc.parametrize("case", cases or [None])


def test_compiles_exactly(corpus, case):
    row, accelerator = case
    source = (corpus / row["file"]).read_bytes()
    options = Options(cpu_ops="all", emit=("tflite", "json"))
    compilation = compile_model(source, resolve_target(accelerator), options)
    # The default file adds operators that only carry state round. This form has just the work.
    written = deployable_model(compilation.compiled, "", "tflm")
    on_cpu = [o for graph in written.graphs for o in graph.operators if not is_npu_operator(o)]
    if vela := vela_rows(corpus, accelerator).get(row["file"]):
        assert len(on_cpu) <= int(vela["cpu_ops"])
    # Where neither interpreter takes the whole source, it is run an operator at a time.
    if "custom op" not in row["litert_ref"] or row["tflite_micro"] == "yes":
        is_stateful = any(kind in row["operators"] for kind in STATEFUL)
        is_long = is_stateful and accelerator in MAIN_NPUS
        result = check(source, compilation, inferences=50 if is_long else 1)
        assert result.exact, result.outputs
        assert not result.assumptions


@pytest.fixture(scope="module")
def cpu_counts(corpus):
    """For each NPU and file, how many operators placement leaves on the CPU."""
    counts = {accelerator: {} for accelerator in MAIN_NPUS}
    for row in models(corpus):
        model = simplify(read_model((corpus / row["file"]).read_bytes()), Options())
        for accelerator in MAIN_NPUS:
            counts[accelerator][row["file"]] = len(placed(model, accelerator).cpu_operators)
    return counts


@pytest.mark.parametrize("accelerator", MAIN_NPUS)
def test_the_cpu_has_less_to_do_than_with_vela(corpus, cpu_counts, accelerator):
    counts, on_u55 = cpu_counts[accelerator], cpu_counts[MAIN_NPUS[0]]
    vela = {file: int(row["cpu_ops"]) for file, row in vela_rows(corpus, accelerator).items()}
    assert not {file for file, count in counts.items() if count > vela.get(file, count)}
    assert not {file for file, count in counts.items() if count > on_u55[file]}
    assert sum(count for file, count in counts.items() if file.startswith("networks/")) <= 110
    for name in ("mww_alexa_v1", "mww_okay_nabu", "shufflenet_v2_det"):
        assert counts[f"networks/{name}.tflite"] == 0
