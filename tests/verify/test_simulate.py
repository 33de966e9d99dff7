"""`ethosuc.simulate`, and the batches and floats that it shares with `ethosuc run`."""

import io

import numpy as np
import pytest

from ethosuc import EthosucError, Options, compile_model, simulate
from ethosuc.cli import progress
from ethosuc.frontends.read import read_model
from ethosuc.verify.run import Runner
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc

IMAGES = np.random.default_rng(0).integers(-128, 128, (6, 5, 5, 1), dtype=np.int8)


def compiled(source, **options):
    return compile_model(source, "ethos-u55-128", Options(**options)).files["model.tflite"]


def classifier(batch=1):
    b = ModelBuilder(seed=1)
    x = b.input((batch, 5, 5, 1), scale=0.02, zero_point=3)
    flat = b.reshape(b.conv2d(x, 2), (batch, 50))
    return b.build(b.fully_connected(flat, 4, scale=0.05, zero_point=-9))


def reference(source, inferences):
    runner = Runner(read_model(source))
    return np.concatenate([runner.invoke([each])[0] for each in inferences])


@pytest.fixture(scope="module")
def model():
    return compiled(classifier())


@pytest.fixture(scope="module")
def scores():
    return reference(classifier(), IMAGES[:, np.newaxis])


def test_outputs_have_the_form_of_the_inputs(model, scores):
    for given, expected in (
        (IMAGES, scores),
        ([IMAGES], scores),
        ({"t0": IMAGES}, scores),
        (IMAGES[..., 0], scores),
        (IMAGES[:, np.newaxis], scores[:, np.newaxis]),
        (IMAGES[:1], scores[:1]),
        (IMAGES[0], scores[:1]),
    ):
        (result,) = simulate(model, given)
        np.testing.assert_array_equal(result, expected, strict=True)


def test_a_model_with_a_batch_of_its_own_takes_multiples_of_it():
    model = compiled(classifier(batch=3))
    expected = reference(classifier(batch=3), [IMAGES[:3], IMAGES[3:]])
    np.testing.assert_array_equal(simulate(model, IMAGES)[0], expected, strict=True)
    with pytest.raises(EthosucError, match="takes 3 at a time"):
        simulate(model, IMAGES[:4])


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8"])
def test_floats_are_quantised_as_the_models_own_quantize_would(dtype):
    b = ModelBuilder(seed=1)
    source = b.build(b.conv2d(b.quantize(b.input((1, 5, 5, 1), "float32")), 2))
    scale = read_model(source).graphs[0].tensors[1].scale
    reals = (IMAGES * 1.5 * scale).astype(dtype)  # Many are ties, and some are out of range.
    reals[0, 0, :2, 0] = 60000, -60000
    expected = reference(source, reals[:, np.newaxis].astype(np.float32))
    for integer_io in False, True:
        (result,) = simulate(compiled(source, integer_io=integer_io), reals)
        np.testing.assert_array_equal(result, expected, strict=True)


def test_run_writes_float_outputs_for_a_batch_of_floats(model, scores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.tflite").write_bytes(model)
    np.save("x.npy", (IMAGES - 3.0) * 0.02)
    assert ethosuc("run", "net.tflite", "--input", "x.npy", "--float-outputs").status == 0
    np.testing.assert_allclose(np.load("output/output0.npy"), (scores + 9.0) * 0.05, rtol=1e-6)


def test_state_carries_over_from_one_sample_to_the_next():
    source, frames = rich_models.streaming(3), IMAGES.ravel()[:40].reshape(5, 1, 8)
    expected = reference(source, frames[:, np.newaxis])
    for _ in range(2):
        np.testing.assert_array_equal(simulate(compiled(source), frames)[0], expected)


def test_plain_integers_may_be_of_any_type_that_they_fit():
    b = ModelBuilder()
    x = b.input((1, 2), "int32")
    model = compiled(b.build(b.add(x, x)))
    assert simulate(model, np.array([[1, 2], [3, 4]]))[0].tolist() == [[2, 4], [6, 8]]
    with pytest.raises(EthosucError, match="do not fit"):
        simulate(model, np.array([[1, 2**31]]))
    with pytest.raises(EthosucError, match="no float outputs"):
        simulate(model, np.array([[1, 2]]), float_outputs=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (IMAGES.astype(np.uint8), "Convert it, or give the real values as floats"),
        (IMAGES * np.nan, "Replace its NaNs"),
        (IMAGES[:, :4], r"has the shape \[6, 4, 5, 1\]"),
        (IMAGES[:0], r"has the shape \[0, 5, 5, 1\]"),
        (list(IMAGES), "must be 1, not 6"),
        ({"image": IMAGES}, "The model's are: 't0'"),
        ([[[1], [2, 3]]], "is no array"),
        ("x.npy", "Convert it"),
    ],
)
def test_unsuitable_inputs_are_refused_with_the_fix(model, inputs, message):
    with pytest.raises(EthosucError, match=message):
        simulate(model, inputs)


def test_only_a_compiled_files_bytes_are_taken():
    for wrong, message in ("net.tflite", "Give a file's bytes"), (classifier(), "is not compiled"):
        with pytest.raises(EthosucError, match=message):
            simulate(wrong, IMAGES)


def test_a_long_run_shows_its_progress_even_in_a_log(model, monkeypatch):
    shares = []
    simulate(model, IMAGES, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1 and len(set(shares)) > len(IMAGES)
    log, clock = io.StringIO(), iter(range(0, 10**6, 10))
    monkeypatch.setattr("sys.stderr", log)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    simulate(model, IMAGES, progress=False)
    assert not log.getvalue()
    simulate(model, IMAGES)
    assert 1 < log.getvalue().count("Simulating") == log.getvalue().count("%\n") < len(shares)
