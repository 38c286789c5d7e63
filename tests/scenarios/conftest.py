import pytest

from tests.support.live_desk import LiveDesk


@pytest.fixture
def make_desk(tmp_path, proxy):
    """A desk on the stand-in that is a plain folder, for scenarios in which git plays no part."""
    return lambda **how: LiveDesk(tmp_path, proxy, **{"remote": False} | how)


@pytest.fixture
def desk(make_desk):
    return make_desk()


@pytest.fixture
def holding(desk):
    """It bought 24 AAPL at $200 on Monday, and it is Tuesday morning, with nothing to research."""
    desk.run("09:35").ok()
    assert desk.books.positions == {"AAPL": 24}
    return desk.at("Tue 10:00")
