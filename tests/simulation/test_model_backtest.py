import json

import pytest

from tests.support.cli import bullpen, events, new_desk
from tests.support.markets import flat, rising, scaled, trading_days, write_folder
from tests.support.models_desk import set_agents

FIRST, CUT, LAST = "2025-03-03", "2025-03-06", "2025-03-12"


def headline(day, text):
    return json.dumps(
        {"symbol": "AAA", "date": day, "headline": text, "source": "wire", "url": "https://news.example/"}
    )


@pytest.fixture
def backtest(tmp_path, models):
    """Each run has a desk, and so a cache, of its own unless it names one."""
    prices = {"AAA": rising(), "BBB": rising(daily_pct=0.08), "SPY": flat()}
    plain = write_folder(tmp_path / "data", prices, news=[headline("2025-03-02", "It opens a plant")])

    def run(name, *more, data=plain, desk=None, settings=(), span=(FIRST, LAST)):
        desk = tmp_path / f"desk-{desk or name}"
        set_agents(desk if desk.exists() else new_desk(desk), "rounds = 1", "shortlist = 1", *settings)
        where = ("--desk", desk, "--data", data, "--out", tmp_path / name, "--from", span[0], "--to", span[1])
        return bullpen("backtest", "--profile", "cautious", *where, *more)

    run.prices = prices
    return run


def test_neither_a_key_nor_the_desks_provider_makes_a_backtest_spend(backtest, models, proxy, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "a-key-in-the-shell")
    named = ('provider = "groq"', f'base_url = "{models.url}"')
    assert backtest("auto", "--json").ok().json["engine"] == "heuristic"
    assert backtest("named", "--json", settings=named).ok().json["engine"] == "heuristic"
    assert (models.calls, proxy.refused) == ([], [])
    assert backtest("asked", "--with-model", "--json", settings=named).ok().json["engine"].startswith("groq")


def test_the_estimate_comes_first_costs_nothing_and_is_not_passed(backtest, models, tmp_path):
    estimate = backtest("out", *models.flags, "--estimate", "--json").ok().json
    assert (models.calls, (tmp_path / "out").exists()) == ([], False)
    ran = backtest("out", *models.flags, "--json").ok()
    assert ran.err.startswith("Estimate")
    assert all(0 < float(ran.json["spent"][name]) <= float(estimate[name]) for name in ("calls", "tokens", "cost_usd"))


def test_the_same_inputs_give_the_same_ledger_and_are_free_the_second_time(backtest, models):
    first, again, fresh = (backtest(n, *models.flags, "--json", desk=d).ok().json for n, d in ("aa", "ba", "cc"))
    assert first["fills"] == 2
    assert first["ledger_sha256"] == again["ledger_sha256"] == fresh["ledger_sha256"]
    assert (again["spent"]["calls"], fresh["spent"]["calls"] * 2) == (0, len(models.calls))


def test_a_backtest_stops_when_the_budget_does_and_resumes_from_its_answers(backtest, models, tmp_path):
    ran = backtest("out", *models.flags, settings=("[budget]", "day_tokens = 22000"))
    assert (ran.code, "Stopped on 2025-03-04" in ran.err, (tmp_path / "out").exists()) == (1, True, False)
    backtest("out", *models.flags).ok()
    assert len({call.text for call in models.calls}) == len(models.calls)


def test_altering_the_future_changes_no_prompt_plan_or_fill_before_it(backtest, models, tmp_path):
    later = trading_days(CUT, LAST)[1]
    news = [headline("2025-03-02", "It opens a plant"), headline(later, "It closes the plant")]
    prices = {symbol: scaled(bars, later, 1.02) for symbol, bars in backtest.prices.items()}
    altered = write_folder(tmp_path / "altered-data", prices, news=news, dividends=[f"AAA,{later},3"])
    models.on("risk_manager", buy_only_on(CUT))
    runs = {}
    for name, more, last in (("short", {}, CUT), ("plain", {}, LAST), ("altered", {"data": altered}, LAST)):
        models.calls.clear()
        backtest(name, *models.flags, settings=("cooldown_days = 0",), span=(FIRST, last), **more).ok()
        runs[name] = [call.text for call in models.calls]
    known = len(runs["short"])
    assert sorted(runs["short"]) == sorted(runs["plain"][:known]) == sorted(runs["altered"][:known])
    assert sorted(runs["plain"][known:]) != sorted(runs["altered"][known:])
    short = events(tmp_path / "short")
    assert {"PlanAdopted", "Filled"} <= {event["type"] for event in short}
    assert events(tmp_path / "altered")[: len(short)] == short


def buy_only_on(day):
    """Every other day's idea is vetoed, so that there is research on each."""
    return lambda call: call.good_answer() | ({} if f"The book on {day}" in call.prompt else {"calls": []})


@pytest.mark.parametrize(
    ("facts", "says"),
    [((), "is unknown"), (("cutoff = 2025-03-03",), "up to 2025-03-03"), (("cutoff = 2025-03-02",), None)],
)
def test_days_that_the_model_may_have_read_about_are_called_contaminated(backtest, models, tmp_path, facts, says):
    ran = backtest("out", *models.flags, "--model", "m", "--json", settings=("[models.m]", *facts), span=(FIRST, FIRST))
    journal = (tmp_path / "out/memory/cautious/journal/2025-03.md").read_text()
    assert ran.ok().json["contaminated"] == ("Contaminated" in journal) == bool(says)
    assert (says or "Estimate") in " ".join(ran.err.split())


def test_prompts_do_not_grow_with_the_journal(backtest, models, tmp_path):
    """Each position is sold at its review, so that lessons pile up."""

    def churn(call):
        held = [
            s
            for s in call.schema["properties"]["ideas"]["items"]["properties"]["symbol"]["enum"]
            if f"Held: {s}," in call.prompt
        ]
        answer = call.good_answer()
        return answer | {
            "ideas": answer["ideas"]
            + [{"symbol": s, "reason": "Enough.", "action": "exit", "size": "full"} for s in held]
        }

    models.on("trader", churn)
    models.change("research_manager", horizon_days="5")
    backtest("out", *models.flags, settings=("cooldown_days = 0",), span=("2025-01-02", "2025-04-30")).ok()
    assert len(events(tmp_path / "out", kind="PositionClosed")) >= 20
    sizes = [len(call.text) for call in models.asked("trader")]
    assert "Lesson: " in models.asked("trader")[-1].prompt
    assert max(sizes[len(sizes) // 2 :]) <= max(sizes[: len(sizes) // 2]) + 100
