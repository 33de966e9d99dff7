"""The output does not depend on the Python, the NumPy, the hash seed, the locale or the CPU."""

import sys

from tests.support.projects import ROOT, run, small_model
from tests.support.tools import require

LIST_SIMD = "from numpy._core._multiarray_umath import __cpu_dispatch__ as d; print(*d, end='')"


def assert_reproducible(models, tmp_path):
    def digests(python, **variables):
        environment = {"PYTHONPATH": str(ROOT / "compiler"), "PYTHONPYCACHEPREFIX": str(tmp_path)}
        return run(
            python, ROOT / "tools/digests.py", *models, env=environment | variables
        ).splitlines()

    oldest, newest = require("python-oldest"), require("python-newest")
    # Turkish has a decimal comma, and its own idea of what a capital i is.
    run(require("localedef"), "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr_TR")
    expected = digests(sys.executable, PYTHONHASHSEED="1")
    assert sum("refused" not in line for line in expected) >= 0.9 * len(models)
    assert digests(oldest, PYTHONHASHSEED="2", LC_ALL="tr_TR", LOCPATH=str(tmp_path)) == expected
    simd = run(newest, "-c", LIST_SIMD)
    assert (
        digests(newest, PYTHONHASHSEED="3", LC_ALL="C", NPY_DISABLE_CPU_FEATURES=simd) == expected
    )


def test_built_models(tmp_path):
    models = [tmp_path / f"{seed}.tflite" for seed in range(6)]
    for seed, path in enumerate(models):
        path.write_bytes(small_model(seed, custom=seed % 2))
    assert_reproducible([*models, *sorted(ROOT.glob("examples/model/*.tflite"))], tmp_path)


def test_the_corpus(corpus, tmp_path):
    models = sorted(
        [*corpus.glob("networks/*"), *corpus.glob("operators/*"), *corpus.glob("tosa/*")]
    )
    assert_reproducible(models, tmp_path)
