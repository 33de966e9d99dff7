"""Runs a TOSA model in Arm's reference model, which the `tosa-tools` package holds."""

import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.frontends.tosa.reader import variable_tensors
from ethosuc.simulator.layout import Array
from ethosuc.verify.interpreter import InterpreterError
from ethosuc.verify.source_file import tosa_with_outputs, tosa_with_plain_variables

_MOST_LINES = 3


def run_tosa_reference(
    source: bytes, inferences: Sequence[Sequence[Array]], tensors: Sequence[int] | None = None
) -> list[list[Array]]:
    """Return, for each inference, the values of some tensors; by default, the outputs.

    Variables last from one to the next. Raise `InterpreterError` if TOSA defines no result.
    """
    graph, variables = read_model(source).graphs[0], variable_tensors(source)
    tensors = graph.outputs if tensors is None else tensors
    outputs = dict.fromkeys(tensors)
    names = [graph.tensors[index].name for index in outputs]
    description = {
        "tosa_file": "model.tosa",
        "ifm_name": [graph.tensors[index].name for index in graph.inputs],
        "ifm_file": [f"input{index}.npy" for index in graph.inputs],
        "ofm_name": names,
        "ofm_file": [f"output{index}.npy" for index in outputs],
    }
    if variables:
        source = tosa_with_plain_variables(source)
        description["variable_name"] = variables
        description["variable_file"] = [f"variable{index}.npy" for index in range(len(variables))]
    results: list[list[Array]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.tosa").write_bytes(tosa_with_outputs(source, names))
        (folder / "test.json").write_text(json.dumps(description))
        for inputs in inferences:
            for index, values in zip(graph.inputs, inputs, strict=True):
                np.save(folder / f"input{index}.npy", np.array(values, order="C"))
            _run(folder / "test.json", resumes=bool(variables and results))
            results.append(
                [
                    np.load(folder / f"output{index}.npy").astype(graph.tensors[index].dtype.value)
                    for index in tensors
                ]
            )
    return results


def _run(description: Path, resumes: bool) -> None:
    """Run one inference. One that `resumes` starts from the variables that the last one left."""
    command = [_program(), "--test_desc", str(description), "--tosa_level", "NONE"]
    command += ["--initialize_variable_tensor_from_numpy", "1"] * resumes
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode:
        reason = " ".join((run.stderr + run.stdout).splitlines()[:_MOST_LINES])
        raise InterpreterError(f"the TOSA reference model gives no result: {reason}")


def _program() -> str:
    # Found through the package, since a build system puts no scripts on the PATH.
    name = "tosa_reference_model.exe" if sys.platform == "win32" else "tosa_reference_model"
    for package in importlib.metadata.distributions(name="tosa_tools"):
        for folder in ("tosa_tools/bin", "bin"):  # Release 2026.5 has the second.
            if os.path.exists(program := str(package.locate_file(f"{folder}/{name}"))):
                return program
    raise EthosucError(
        "verifying a TOSA model needs the TOSA reference model. "
        "In ethosuc's checkout, run: pip install '.[verify]'"
    )
