import shutil

import pytest

from bot.adapters.files.policy import TEMPLATE


@pytest.fixture
def root(tmp_path):
    """A desk with the shipped files."""
    for name in ("policy", "memory"):
        shutil.copytree(TEMPLATE / name, tmp_path / name)
    return tmp_path
