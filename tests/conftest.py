"""Options shared by all tests."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--corpus", type=Path, help="a folder of outside models, for the corpus tests")


@pytest.fixture(scope="session")
def corpus(request):
    folder = request.config.getoption("--corpus")
    if folder is None:
        pytest.skip("needs --corpus")
    return folder.resolve()
