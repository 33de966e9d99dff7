"""What today's exporters make compiles to C, and is exact."""

import re

import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.options import Options
from ethosuc.passes.simplify import simplify
from ethosuc.pipeline import compile_model
from tests.support.check import assert_exact
from tests.support.delegates import assert_delegate_is_exact, delegate_of
from tests.support.firmware import assert_c_is_exact, inputs_for
from tests.support.lowered import placed

NPUS = {"u55": "ethos-u55-128", "u85": "ethos-u85-256"}
NOT_QUANTISED = "keras_cnn_dynrange.tflite", "lt_mlp_dynamic.tflite"


def quantised(corpus):
    return [path for path in sorted(corpus.glob("exports/*")) if path.name not in NOT_QUANTISED]


def pytest_generate_tests(metafunc):
    """A file that names an NPU runs on that, and any other on both."""
    if "export" in metafunc.fixturenames:
        corpus = metafunc.config.getoption("--corpus")
        cases = [
            pytest.param((path.name, NPUS[npu]), id=f"{path.name}-{npu}")
            for path in (quantised(corpus) if corpus else ())
            for npu in re.findall("_(u55|u85)", path.name) or NPUS
        ]
        metafunc.parametrize("export", cases or [None])


def test_an_export_is_exact(corpus, export, tmp_path):
    name, accelerator = export
    source, is_tosa = (corpus / "exports" / name).read_bytes(), name.endswith(".tosa")
    emit = ("tflite", "c", *["raw"] * is_tosa)
    files, _, compiled = assert_exact(source, accelerator, wholly_on_npu=False, emit=emit)
    if compiled.cpu_operators:  # Otherwise the C only starts the job that was just checked.
        assert_c_is_exact(tmp_path, source, accelerator, rounds=1)
    if is_tosa and len(compiled.graphs) > 1:
        assert_delegate_is_exact(delegate_of(files["model.npz"]), source, inputs_for(source, 8))


@pytest.mark.parametrize("name", NOT_QUANTISED)
def test_an_export_that_computes_in_float_is_refused(corpus, name):
    with pytest.raises(EthosucError, match="the model is not quantised"):
        compile_model((corpus / "exports" / name).read_bytes(), NPUS["u55"])


@pytest.mark.parametrize("accelerator", NPUS.values())
def test_the_cpu_keeps_only_floats_and_a_u55s_lookups(corpus, accelerator):
    for path in quantised(corpus):
        if path.suffix == ".tflite":
            model = simplify(read_model(path.read_bytes()), Options())
            for verdict in placed(model, accelerator).cpu_operators:
                is_lookup = accelerator == NPUS["u55"] and verdict.operator in ("GATHER", "LESS")
                assert is_lookup or "floating point" in verdict.constraint, (path.name, verdict)
