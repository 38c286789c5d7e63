import pytest

from tests.support.feeds import Finnhub
from tests.support.github import GitHub
from tests.support.live_desk import LiveDesk
from tests.support.telegram import Telegram


@pytest.fixture
def folder_desk(tmp_path, proxy):
    """With no remote, which is several times quicker."""
    return LiveDesk(tmp_path, proxy, remote=False)


@pytest.fixture
def telegram(proxy, monkeypatch):
    return _switched_on(Telegram(proxy), monkeypatch)


@pytest.fixture
def github(proxy, live, monkeypatch):
    return _switched_on(GitHub(proxy, live.hub, live.now), monkeypatch)


@pytest.fixture
def issues(proxy, folder_desk, monkeypatch):
    """GitHub for `folder_desk`: issues and comments, but no branches."""
    return _switched_on(GitHub(proxy, None, folder_desk.now), monkeypatch)


@pytest.fixture
def finnhub(proxy, monkeypatch):
    return _switched_on(Finnhub(proxy), monkeypatch)


def _switched_on(stand_in, monkeypatch):
    for name, value in stand_in.env.items():
        monkeypatch.setenv(name, value)
    return stand_in
