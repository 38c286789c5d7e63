import pytest

from tests.support.live_desk import LiveDesk
from tests.support.models import Models


@pytest.fixture
def models(proxy):
    with Models() as models:
        models.mount(proxy)
        yield models


@pytest.fixture
def folder_desk(tmp_path, proxy):
    return LiveDesk(tmp_path, proxy, remote=False, switch="PAUSED")
