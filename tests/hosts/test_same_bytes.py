"""Windows and Arm hosts compile to the same bytes as this one."""

import sys

import pytest

from tests.support.projects import ROOT, run
from tests.support.tools import require


# Emulating another CPU is some twenty times slower, so it gets a smaller sample.
@pytest.mark.parametrize(
    ("host", "stride", "most_bytes"), [("windows", 3, 4_000_000), ("aarch64", 7, 400_000)]
)
def test_a_sample_of_the_corpus(corpus, tmp_path, host, stride, most_bytes):
    models = [
        path
        for folder in ("networks", "operators", "tosa", "exports")
        for path in sorted(corpus.glob(f"{folder}/*"))[::stride]
        if path.stat().st_size <= most_bytes
    ]

    def digests(python):
        environment = {"PYTHONPATH": str(ROOT / "compiler")}
        return run(python, "-B", ROOT / "tools/digests.py", *models, env=environment).splitlines()

    other = require(f"python-{host}")
    expected = digests(sys.executable)
    assert sum("refused" not in line for line in expected) >= 20
    assert digests(other) == expected
