"""Another compiler's file that breaks a rule: each command says so, and still does its work."""

import pytest

from ethosuc import Options, compile_model
from ethosuc.errors import EthosucError
from ethosuc.npu.registers import Action
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.outputs.c.trials import job_tests
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.saturated import damaged, saturated_network
from tests.support.streams import edit_commands
from tests.support.vela import vela

NPU = "ethos-u55-128"
EDITS = {
    "BLOCKDEP is 3": lambda commands: [
        (code, 3 if code == Register.BLOCKDEP else value) for code, value in commands
    ],
    "needs DMA_WAIT": lambda commands: [each for each in commands if each[0] != Action.DMA_WAIT],
}


@pytest.fixture(scope="module")
def sound():
    return vela(saturated_network(), NPU)


@pytest.mark.parametrize("hazard", EDITS)
def test_verify_tells_the_hazard_and_compares_too(sound, hazard, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vendor.tflite").write_bytes(edit_commands(sound, EDITS[hazard]))
    (tmp_path / "net.tflite").write_bytes(saturated_network())
    (tmp_path / "other.tflite").write_bytes(damaged(saturated_network(), 0, "negated"))
    status, stdout, stderr = ethosuc("verify", "net.tflite", "vendor.tflite", "--inferences", 2)
    assert status == 1 and hazard in stderr and "Bit-exact" not in stdout
    assert "it matches TFLite Micro" in stderr and "Compile the source model again" in stderr
    status, stdout, stderr = ethosuc("verify", "other.tflite", "vendor.tflite", "--inferences", 2)
    assert status == 1 and hazard in stderr and "first layer that differs" in stdout


@pytest.mark.parametrize("hazard", EDITS)
def test_compiling_warns_and_still_builds_the_self_test(sound, hazard):
    good, bad = (
        compile_model(file, NPU, Options(self_test=True))
        for file in (sound, edit_commands(sound, EDITS[hazard]))
    )
    (warning,) = bad.warnings
    assert not good.warnings and hazard in warning and "Compile its source" in warning
    assert job_tests(bad.compiled) == job_tests(good.compiled)


def test_a_stream_that_cannot_run_is_explained(sound):
    endless = edit_commands(sound, lambda commands: commands[:-1])
    assert "ends without STOP" in compile_model(endless, NPU).warnings[0]
    with pytest.raises(EthosucError, match=r"(?s)--self-test cannot .*without STOP.*its source"):
        compile_model(endless, NPU, Options(self_test=True))


def test_an_unknown_use_fails_our_own_stream_and_only_warns_of_anothers(tmp_path, monkeypatch):
    def without_format(commands):
        return [each for each in commands if each[0] != Register.ACC_FORMAT]

    monkeypatch.chdir(tmp_path)
    b = ModelBuilder()
    source = b.build(b.add(b.input((1, 4, 4, 8)), b.input((1, 4, 4, 8))))
    (tmp_path / "net.tflite").write_bytes(source)
    foreign = edit_commands(vela(source, NPU), without_format)
    adopted = compile_model(foreign, NPU).files["model.tflite"]
    ours = edit_commands(compile_model(source, NPU).files["model.tflite"], without_format)
    for compiled, expected in (foreign, 0), (adopted, 0), (ours, 1):
        (tmp_path / "compiled.tflite").write_bytes(compiled)
        status, _, stderr = ethosuc("verify", "net.tflite", "compiled.tflite", "--inferences", 2)
        assert status == expected and "no stream known to work confirms" in stderr
