"""policy/requirements.txt: in `check`, a preview, a backtest and a workflow's run."""

import os
import subprocess
from importlib.metadata import version

import pytest

import bot
from bot.adapters import packages
from bot.adapters.files.policy import TEMPLATE
from bot.adapters.packages import REQUIREMENTS
from tests.support import cli
from tests.support.git import write_files
from tests.support.live_desk import LiveDesk
from tests.support.strategies import LEARNER, LEARNERS_PINS, files

USES = "import {}\ndef scores(market):\n    return {{'AAPL': 1}}\n"


def check(desk):
    return cli.bullpen("check", "--json", "--desk", desk)


@pytest.mark.parametrize(
    "line",
    ["a", "a>=1", "a==1.*", "a[b]==1", "-e .", "-i https://a.example", "a @ https://a.example/a.whl", "a==1 --pre"],
)
def test_only_pins_are_read(tmp_path, line):
    write_files(desk := cli.new_desk(tmp_path), {REQUIREMENTS: f"# Mine.\n{line}\n"})
    assert f"{REQUIREMENTS}:2: " in check(desk).json["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_check_says_what_is_unpinned_or_missing_and_an_upgrade_keeps_the_file(tmp_path, encoding):
    cli.bullpen("init", desk := tmp_path).ok()
    write_files(desk, files(USES.format("yaml")))
    assert (
        f"mine.py:1: it imports yaml, which a scheduled run would not have. Add pyyaml=={version('pyyaml')}"
        in (check(desk).json["error"])
    )
    pins = f"PyYAML == {version('pyyaml')}  # Mine.\r\n\r\nscipy==0.1\r\nMy_Model==2\r\n".encode(encoding)
    (desk / REQUIREMENTS).write_bytes(pins)
    cli.bullpen("init", desk, "--upgrade").ok()
    [said] = check(desk).ok().json["to_install"]
    assert f"here: scipy==0.1 (this Python has {version('scipy')}), my-model==2. Install it with: " in said


def test_the_launcher_says_what_is_missing(tmp_path):
    write_files(tmp_path, {REQUIREMENTS: "my-model==2\n"})
    script = (cli.ROOT / "scripts/bullpen").read_text().replace("provide requirements.txt", "")  # It would use pip.
    done = subprocess.run(
        ["bash", "-c", script, cli.ROOT / "scripts/bullpen", "--version"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "not installed here: my-model==2" in done.stderr and bot.__version__ in done.stdout


def test_any_change_of_a_pin_loosens(live):
    live.edit({REQUIREMENTS: "a==1\nb==1\nc==1\n"})
    write_files(desk := live.fresh_clone(), {REQUIREMENTS: "# Mine.\na==2\nc==1\nd==1\n"})
    [change] = cli.bullpen("preview", "--json", "--desk", desk).ok().json["changes"]
    assert change["direction"] == "loosens" and "a 1 → 2, b 1 → none, d none → 1." in change["text"]


def test_the_manuals_learner_needs_its_pin_in_a_desk_and_is_told_of_it_without_one(tmp_path, market, caplog):
    write_files(desk := cli.new_desk(tmp_path), files(LEARNER) | {REQUIREMENTS: "scikit-learn==0.1\n"})
    how = {"strategy": desk / "policy/strategies/mine.py", "start": "2024-03-01", "end": "2024-03-15"}
    with pytest.raises(bot.BadInput, match=r"mine\.py:2: .*scikit-learn==0\.1 \(this Python has"):
        bot.backtest(market, desk=desk, **how)
    write_files(desk, {REQUIREMENTS: LEARNERS_PINS})
    assert bot.backtest(market, desk=desk, **how).fills == bot.backtest(market, desk=TEMPLATE, **how).fills != []
    assert LEARNERS_PINS.strip() in caplog.text


@pytest.mark.parametrize(
    ("then", "said"),
    [("touch my_model.py", ""), ("echo No wheel. >&2; exit 1", "No wheel."), ("exec sleep 9", "took over 1 s")],
)
def test_a_workflow_installs_after_the_exits_with_no_secret(tmp_path, proxy, monkeypatch, then, said):
    live = LiveDesk(tmp_path, proxy, remote=False)
    write_files(tmp_path, {"bin/uv": f'#!/bin/sh\n(echo "$@"; env) > {tmp_path}/asked\n{then}\n'})
    (tmp_path / "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv(packages.FOLDER_VARIABLE, str(tmp_path / "packages"))
    monkeypatch.setattr(packages, "INSTALL_LIMIT_S", 1 if "sleep" in then else 20)
    live.edit(files("def scores(market):\n    return {'KO': 1}\n") | {REQUIREMENTS: "my-model==2\n"})
    live.run("09:35").ok()
    assert list(live.books.positions) == ["KO"] and not (tmp_path / "asked").exists()

    install, held_then = packages.install, []
    monkeypatch.setattr(packages, "install", lambda root: held_then.append([*live.books.positions]) or install(root))
    live.edit(files(USES.format("my_model")))
    live.at("Tue 09:34").set_price("KO", 185)
    ran, asked = live.run("09:35"), (tmp_path / "asked").read_text()
    assert held_then == [[]] and "--only-binary :all:" in asked and "my-model==2" in asked
    assert not any(secret in asked for secret in live.secrets().values())
    assert list(live.books.positions) == ([] if said else ["AAPL"]) and said in ran.out
    assert ("STRATEGY_FAILED" in live.alerts()) == bool(said)
