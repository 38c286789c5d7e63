import pytest

from tests.support.watchlist import Watcher


@pytest.fixture
def watcher(tmp_path, proxy):
    return Watcher(tmp_path, proxy, ["AAA", "BBB"])
