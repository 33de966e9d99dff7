"""Options and fixtures shared by all tests."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--corpus", type=Path, help="a folder of outside models, for the corpus tests")
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.addoption("--thorough", action="store_true", help="run every corpus model on every NPU")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips forbids.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def corpus(request):
    folder = request.config.getoption("--corpus")
    if folder is None:
        pytest.skip("needs --corpus")
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ETHOSUC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ETHOSUC_CACHE_SIZE", raising=False)
        yield
