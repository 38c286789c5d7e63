import os
import shutil
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SECRET_ENDINGS = (
    "_API_KEY",
    "_API_KEY_ID",
    "_SECRET_KEY",
    "_ACCOUNT_ID",
    "_TOKEN",
    "_CHAT_ID",
    "HEARTBEAT_URL",
    "NOTIFY_URLS",
)


@pytest.fixture(autouse=True, scope="session")
def no_real_secrets():
    """A developer's own keys must never let a test reach a real service."""
    for name in list(os.environ):
        if name.endswith(SECRET_ENDINGS) or name.startswith("GITHUB_"):
            del os.environ[name]


@pytest.fixture(autouse=True, scope="session")
def shipped_desk_as_working_folder(tmp_path_factory):
    """A command without --desk reads the working folder. In an owner's copy, the repository's desk is the owner's."""
    from bot.adapters.files.policy import TEMPLATE

    with chdir(shutil.copytree(TEMPLATE, tmp_path_factory.mktemp("working") / "desk")):
        yield


def _folder(variable, holds):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a folder of {holds}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def market():
    return _folder("BULLPEN_MARKET", "real prices")


@pytest.fixture(scope="session")
def specs():
    return _folder("BULLPEN_SPECS", "official API specs")


@pytest.fixture
def proxy(monkeypatch):
    """This process's HTTPS, and its children's, reaches only the stand-ins that are mounted here."""
    from tests.support.proxy import Proxy

    with Proxy() as running:
        running.route(monkeypatch)
        yield running


@pytest.fixture
def live(tmp_path, proxy):
    """An ACTIVE desk with a remote, on the stand-in Alpaca, at 07:00 on a Monday."""
    from tests.support.live_desk import LiveDesk

    return LiveDesk(tmp_path, proxy)


@pytest.fixture
def models():
    """The stand-in model provider, on a loopback port."""
    from tests.support.models import Models

    with Models() as running:
        yield running


@pytest.fixture
def yahoo(proxy, tmp_path, monkeypatch):
    """The stand-in Yahoo with an empty cache, on a Saturday. This process goes by its `moment`, which waits move."""
    from tests.support.yahoo import Yahoo, forget_session

    found = Yahoo(proxy, lambda: found.moment)
    found.moment = datetime(2026, 3, 7, 15, tzinfo=UTC)

    def sleep(_, seconds):
        found.moment += timedelta(seconds=seconds)

    monkeypatch.setattr("bot.adapters.clocks.SystemClock.now", lambda _: found.moment)
    monkeypatch.setattr("bot.adapters.clocks.SystemClock.sleep", sleep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget_session()
    return found
