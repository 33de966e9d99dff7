"""The corpus through its generated C, under the sanitizers and QEMU."""

import csv

import pytest

from ethosuc.frontends.read import read_model
from ethosuc.verify.run import Runner
from tests.support.firmware import assert_c_is_exact, assert_same, compile_c, inputs_for, run_model

STATEFUL = ("ASSIGN_VARIABLE", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM")
SMALL_BYTES = 500_000


def networks(corpus):
    """Return the networks that have no third-party operator."""
    with (corpus / "manifest.tsv").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [
        row
        for row in rows
        if row["file"].startswith("networks/")
        and "CUSTOM" not in row["operators"].replace("CUSTOM:TFLite_Detection", "")
    ]


def pytest_generate_tests(metafunc):
    if "network" in metafunc.fixturenames:
        corpus = metafunc.config.getoption("--corpus")
        rows = [pytest.param(row, id=row["file"]) for row in networks(corpus)] if corpus else [None]
        metafunc.parametrize("network", rows)


def test_networks_on_the_host(corpus, network, tmp_path):
    if any(kind in network["operators"] for kind in STATEFUL):
        runs = {"inferences": 50, "rounds": 2}
    else:
        runs = {"inferences": 2 if int(network["bytes"]) < SMALL_BYTES else 1, "rounds": 1}
    assert_c_is_exact(tmp_path, (corpus / network["file"]).read_bytes(), **runs)


def test_networks_by_rows(corpus, network, tmp_path):
    model = (corpus / network["file"]).read_bytes()
    inferences = 8 if any(kind in network["operators"] for kind in STATEFUL) else 1
    options = {"stream_input": True, "optimise": "Size"}
    assert_c_is_exact(tmp_path, model, inferences=inferences, rounds=1, **options)


@pytest.mark.parametrize(("name", "inferences"), [("kws_ds_cnn_l", 2), ("mww_okay_nabu", 50)])
def test_networks_under_qemu(corpus, name, inferences, tmp_path):
    model = (corpus / f"networks/{name}.tflite").read_bytes()
    assert_c_is_exact(tmp_path, model, inferences=inferences, machine="qemu")


def test_a_vendors_file_with_cpu_operators(corpus, tmp_path):
    model = (corpus / "precompiled/himax_kwt1_vela.tflite").read_bytes()
    (files, _, compiled), inputs = compile_c(model, "ethos-u55-64"), inputs_for(model, 1)
    ((scores,),) = run_model(tmp_path, files, compiled, inputs)
    assert_same(scores, Runner(read_model(model)).invoke(inputs[0])[0])
