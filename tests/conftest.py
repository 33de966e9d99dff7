"""Fixtures shared by all tests."""

import pytest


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
