import os

import pytest

from bot.adapters.clocks import SimulatedClock
from tests.adapters.stores.desk import FILES, START
from tests.support.git import Hub, write_files


@pytest.fixture(autouse=True)
def no_git_identity(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def desk(tmp_path):
    write_files(tmp_path / "desk", FILES)
    return tmp_path / "desk"


@pytest.fixture
def hub(tmp_path, desk):
    return Hub(tmp_path, desk)


@pytest.fixture
def clock():
    return SimulatedClock(START)
