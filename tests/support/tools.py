"""Programs that some tests need. `.ci/run` installs them all."""

import shutil

import pytest


def require(program):
    """Return the program's path, or skip the test."""
    return shutil.which(program) or pytest.skip(f"needs {program}")
