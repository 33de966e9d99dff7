"""Conformance cases from the generator in `tosa-tools`, and what becomes of each."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support.check import check

# The generator also offers operators of later versions, whichever version it is asked for.
TOSA_1_0 = "(?!.*(_shape|_adaptive|_scaled|row_|matmul_t|dim))"


def generate(folder, *arguments, operators=TOSA_1_0):
    """Write cases of the integer profile under `folder`, and return their folders."""
    import tosa_tools
    from tosa_tools.generator import tosa_verif_build_tests

    (library,) = Path(tosa_tools.__path__[0]).glob("*/libtosa_reference_generate_lib.*")
    fixed = "--tosa-version 1.0.2 --profile tosa-pro-int --test-selection-criteria default"
    extensions = "--extension tosa-ext-int16 tosa-ext-int4 tosa-ext-doubleround"
    paths = ["-o", str(folder), "--generate-lib-path", str(library), "--filter", operators]
    with contextlib.redirect_stdout(io.StringIO()):
        status = tosa_verif_build_tests.main(
            [*fixed.split(), *extensions.split(), *paths, *map(str, arguments)]
        )
    assert status == 0
    return sorted(path.parent for path in Path(folder).rglob("desc.json"))


def refusal(case, accelerator):
    """Return why a case is refused, or None once it has proved exact. Anything else fails."""
    description = json.loads((case / "desc.json").read_text())
    source = (case / description["tosa_file"]).read_bytes()
    try:
        compilation = compile_model(source, resolve_target(accelerator), Options(emit=("tflite",)))
    except EthosucError as error:
        return str(error)
    files = dict(zip(description["ifm_name"], description["ifm_file"], strict=True))
    (graph,) = read_model(source).graphs
    tensors = [graph.tensors[index] for index in graph.inputs]
    inputs = [np.load(case / files[each.name]).astype(each.dtype.value) for each in tensors]
    result = check(source, compilation, inputs=[inputs])
    assert result.exact, f"{case.name} on {accelerator}: {result.outputs}"
    assert not result.assumptions, f"{case.name} on {accelerator}: {result.assumptions}"
    return None
