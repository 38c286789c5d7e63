import json
import os
import pty
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest

import bot
from tests.support.cli import ROOT, bullpen
from tests.support.live_desk import trend
from tests.support.markets import flat, rising, scaled, write_folder
from tests.support.models import error
from tests.support.models_desk import ModelDesk, evidence_desk, recorded_calls

DAY = "2025-03-03"


def headline(day, text):
    return json.dumps({"symbol": "AAA", "date": day, "headline": text, "source": "Wire", "url": "https://a.example/"})


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A data folder, seen from an empty working folder that is no desk."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    news = [headline("2025-02-28", "AAA wins <b>[an order](x)</b> @octocat"), headline(DAY, "AAA crashes")]
    write_folder(
        tmp_path / "data", {"AAA": scaled(rising(), DAY, 0.5), "SPY": flat()}, news=news, splits=[f"AAA,{DAY},1"]
    )
    return tmp_path / "data"


def test_it_needs_no_desk_or_key_sees_nothing_later_and_writes_only_the_report(data):
    ran = bullpen("ask", "$aaa", "--on", "2025-03-01", "--data", data, "--out", "reports/aaa.md").ok()
    assert f"AAA on {DAY}: candidate" in ran.out
    assert "No model was asked" in ran.out
    (file,) = (each for each in (data.parent / "here").rglob("*") if each.is_file())
    report = file.read_text()
    assert all(part in report for part in ("**Thesis:**", "**Bear**", "| close | 110.", "AAA wins \\<b\\>\\["))
    assert not any(part in report for part in ("crashes", "@octocat"))
    assert bot.ask("AAA", DAY, data=data).markdown() == report
    assert bot.ask("AAA", data=data).summary["day"] == "2025-05-01"


def test_a_model_is_heard_as_it_speaks_and_its_invented_number_is_named(data, models):
    models.change("research_manager", thesis="It won an order worth $12B.")
    ran = bullpen("ask", "AAA", "--on", DAY, "--data", data, *models.flags, "--rounds", 1, "--json").ok()
    result = ran.json
    assert ("AAA Bull:" in ran.err, result["rating"], result["usage"]["calls"]) == (True, "candidate", 6)
    assert result["unsupported"] == ["the thesis states $12B, which no source of AAA has"]
    assert (models.asked("trader"), list((data.parent / "here").iterdir())) == ([], [])


def test_with_no_ruling_it_fails_and_says_why(data, models):
    models.on("research_manager", lambda _: error(400, "bad", "Not today."))
    ran = bullpen("ask", "AAA", "--on", DAY, "--data", data, *models.flags, "--rounds", 1)
    assert (ran.code, "There is no ruling on AAA" in ran.err, "Not today." in ran.err) == (1, True, True)


def test_in_a_desk_it_asks_the_desks_model_the_desks_questions_and_logs_the_calls(tmp_path, models):
    desk = ModelDesk(tmp_path, models)
    assert bot.ask("AAA", DAY, data=desk.data, desk=desk.owner).ruling.rating == "candidate"
    asked = len(recorded_calls(desk.owner, ".bullpen/models"))
    assert (asked, (desk.owner / "memory/cautious").exists()) == (4, False)
    desk.propose().ok()
    assert [call.symbol for call in models.calls[asked:]] == [""] * 5


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["ZZZ"], "has no prices for ZZZ"),
        (["Apple Inc"], "is not a ticker"),
        (["AAA", "--on", "2026-01-05"], "run from 2024-10-01 to 2025-04-30"),
        (["AAA", "--on", "2024-10-15"], "fewer than 51 days"),
        (["AAA", "--on", "yesterday"], "is not a date"),
        (["AAA", "--desk", "nowhere"], "is not a desk"),
    ],
)
def test_what_cannot_be_asked_is_refused_with_its_cause(data, arguments, says):
    ran = bullpen("ask", *arguments, "--data", data)
    assert (ran.code, says in ran.err) == (2, True), ran.err


def test_live_it_needs_no_account_number_and_a_past_day_gets_nothing_of_the_present(tmp_path, proxy):
    live = evidence_desk(tmp_path, proxy, remote=False).at("11:00")
    live.market.set_history("NEW", trend(50, 0.15, days=230))
    live.set_price("NEW", 41)
    live.market.add_news("NEW", "NEW warns on profit", live.now() - timedelta(hours=1))
    keys = {name: value for name, value in live.secrets().items() if "ACCOUNT" not in name}
    assert "or a data folder" in live.bullpen("ask", "NEW", keys=False).err
    with patch.dict(os.environ, keys):
        now, past, unknown, ahead = (
            live.bullpen("ask", *arguments, "--json", keys=False).json
            for arguments in (["NEW"], ["NEW", "--on", "2026-02-24"], ["NOPE"], ["NEW", "--on", "2026-03-09"])
        )
    (market, *_), (then, *_) = now["study"]["sources"], past["study"]["sources"]
    assert (market["figures"]["latest_price"], "warns on profit" in json.dumps(now)) == (41, True)
    assert (then["as_of"], "latest_price" in then["figures"]) == ("2026-02-23", False)
    assert (past["missing"]["social"], "warns" in json.dumps(past)) == (
        "posts from a past day cannot be fetched",
        False,
    )
    assert ("Check the ticker" in unknown["error"], "to 2026-03-02" in ahead["error"]) == (True, True)
    assert not any("/v2/account" in str(request.path) for request in proxy.requests)


def test_several_symbols_share_one_report_and_one_that_is_unknown_stops_no_other(data, models):
    ran = bullpen(
        "ask", "AAA,ZZZ", "spy", "aaa", "--on", DAY, "--data", data, *models.flags, "--out", "all.md", "--json"
    )
    assert (ran.code, "no prices for ZZZ" in ran.err) == (1, True)
    assert [each["symbol"] for each in ran.json["opinions"]] == ["AAA"] and "SPY" in ran.json["left_out"]
    assert ran.json["usage"]["calls"] == len(models.calls)
    report = Path("all.md").read_text()
    assert report.startswith("| Symbol | Rating |") and report.count("not advice") == 1


def test_its_levels_are_those_of_the_plan_that_the_desk_makes(tmp_path, models):
    desk = ModelDesk(tmp_path, models)
    (opinion,) = bot.ask(["AAA"], DAY, data=desk.data, desk=desk.owner).opinions
    (buy,) = desk.propose().ok().json["plan"]["intents"]
    assert opinion.summary["levels"] == {name: buy[name] for name in ("max_price", "exit_level", "target")}
    assert f"Entry up to ${buy['max_price']}" in opinion.markdown()


@pytest.mark.parametrize(
    ("keys", "at_terminal", "says"),
    [
        (["OPENAI_API_KEY"], True, "By openai: "),
        (["OPENAI_API_KEY"], False, "add `--provider openai`."),
        (["OPENAI_API_KEY", "XAI_API_KEY"], True, "`--provider openai` or `--provider xai`"),
    ],
)
def test_only_a_person_at_a_terminal_spends_the_only_key_unasked(data, models, proxy, keys, at_terminal, says):
    models.mount(proxy, "api.openai.com")
    models.on(
        "*",
        lambda call: (
            call.good_answer() | {"summary": "Short."} | {key: [] for key in call.good_answer().keys() & {"claims"}}
        ),
    )  # The terminal is not read, and holds little.
    person, terminal = pty.openpty()
    command = [sys.executable, "-P", "-m", "bot", "ask", "AAA", "--rounds", "1", "--data", data]
    env = os.environ | proxy.env | dict.fromkeys(keys, "a-stand-in-key") | {"PYTHONPATH": str(ROOT)}
    stream = terminal if at_terminal else subprocess.DEVNULL
    with os.fdopen(person, "rb"), os.fdopen(terminal, "rb"):
        out = subprocess.run(command, env=env, stdin=stream, stderr=stream, stdout=subprocess.PIPE, text=True).stdout
    assert says in out
    assert bool(models.calls) == ("at list prices" in out) == says.startswith("By")
