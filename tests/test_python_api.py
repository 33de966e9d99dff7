"""The package's own names, as a script would use them."""

from pathlib import Path

import pytest

import ethosuc
from tests.support.projects import small_model

NPU = "ethos-u55-128"


@pytest.mark.parametrize("buffer", [bytes, bytearray, memoryview])
def test_any_buffer_and_an_npus_name_give_the_same_files(buffer):
    expected = ethosuc.compile_model(small_model(), ethosuc.resolve_target(NPU)).files
    assert ethosuc.compile_model(buffer(small_model()), NPU).files == expected
    options = ethosuc.Options(name="all")
    bundle = ethosuc.compile_bundle({"model": buffer(small_model())}, NPU, options)
    assert bundle.files["model.tflite"] == expected["model.tflite"]


@pytest.mark.parametrize(
    ("call", "fix"),
    [
        (lambda: ethosuc.compile_model("kws.tflite", NPU), "the file's bytes"),
        (lambda: ethosuc.compile_model(Path("kws.tflite"), NPU), "the file's bytes"),
        (lambda: ethosuc.compile_model(small_model(), None), "Choose one of: ethos-u55-32"),
        (lambda: ethosuc.compile_model(small_model(), NPU, {"name": "kws"}), "ethosuc.Options"),
        (lambda: ethosuc.resolve_target(NPU, ["board.ini"]), "pair for each ini file"),
        (lambda: ethosuc.resolve_target(NPU, [("board.ini", "text")]), "pair for each ini file"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_with_the_fix(call, fix):
    with pytest.raises(ethosuc.EthosucError, match=fix):
        call()
