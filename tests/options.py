"""The suite's command-line options.

They are a plugin because pytest would look for conftest.py in the folder that follows --corpus.
"""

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
