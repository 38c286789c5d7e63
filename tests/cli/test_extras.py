import json
import re
import shlex
import sys
from datetime import date

import pytest

from bot.adapters import extras
from tests.support.cli import ROOT, bullpen, start
from tests.support.desk_rig import RecordedDesk
from tests.support.markets import one_stock
from tests.support.models_desk import set_agents

OPTIONAL = ("mcp", "uvicorn", "celery", "kombu", "redis")


@pytest.fixture
def without_extras(monkeypatch):
    for name in OPTIONAL:
        monkeypatch.setitem(sys.modules, name, None)


def test_the_default_install_pins_neither_extra():
    pinned = re.findall(r"^([\w.-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    assert "pydantic" in pinned and not set(pinned) & set(OPTIONAL)


@pytest.mark.parametrize(("command", "extra"), [("mcp", "mcp"), ("worker", "workers")])
def test_a_command_says_how_to_install_its_extra_from_this_checkout(without_extras, command, extra):
    ran = bullpen(command)
    words = shlex.split(ran.err.partition("Install it with: ")[2])
    assert ran.code == 1 and sys.executable in words and words[-1] == f"{ROOT}[{extra}]"


def test_an_installation_from_git_is_told_its_own_url(without_extras, tmp_path, monkeypatch):
    (info := tmp_path / "bullpen_bot-0.1.0.dist-info").mkdir()
    origin = {"url": "https://example.com/me/bullpen.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    (info / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(extras, "_CHECKOUT", tmp_path)
    assert "'bullpen-bot[mcp] @ git+https://example.com/me/bullpen.git@abc123'" in bullpen("mcp").err


def test_a_setting_says_how_to_install_its_extra_and_the_run_goes_on(without_extras, tmp_path):
    desk = RecordedDesk(tmp_path, one_stock(tmp_path / "data"), date(2025, 3, 3))
    set_agents(desk.owner, "[mcp]", 'url = "http://127.0.0.1:8000/mcp"', "[workers]")
    desk.run("09:40").ok()
    assert list(desk.books()["positions"]) == ["AAA"]
    for text in (bullpen("check", "--desk", desk.owner).ok().out, desk.journal()):
        assert text.count("extra is not installed. Install it with:") == 2
    assert "Install it with:" in bullpen("status", "--desk", desk.owner).ok().out


def test_status_loads_no_extra_unless_workers_are_configured():
    with start("status", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"}) as status:
        out, imports = status.communicate()
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pydantic" in loaded and not loaded & set(OPTIONAL) and "queues" not in json.loads(out)
