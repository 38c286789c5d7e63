"""What each role is told, read from the prompts that reach the model."""

import csv
import shutil

import pytest

from bot.research.model_prompts import ROWS, Instructions
from tests.support import cli
from tests.support.models_desk import evidence_desk, set_agents

ROLES = [role for role in ROWS if role not in ("answer", "lesson")]


def rows_of(market, symbol):
    with (market / "daily" / f"{symbol}.csv").open() as file:
        return list(csv.DictReader(file))


def change(market, symbol, first, last):
    closes = {row["date"]: float(row["close"]) for row in rows_of(market, symbol)}
    return f"{round(100 * (closes[last] / closes[first] - 1), 2):g}"


def propose(market, folder, symbol, day, *flags, sessions=300):
    """Researches the symbol before the day's open, from that many sessions of real prices."""
    (data := folder / "data" / "daily").mkdir(parents=True)
    for each in (symbol, "SPY"):
        header, *lines = (market / "daily" / f"{each}.csv").read_text().splitlines()
        start = sum(line < day for line in lines) - sessions
        (data / f"{each}.csv").write_text("\n".join([header, *lines[start : start + sessions + 5]]) + "\n")
    for name in ("news.jsonl", "earnings.csv"):
        shutil.copy(market / name, data.parent)
    where = ("--desk", cli.new_desk(folder / "desk", "ACTIVE"), "--data", data.parent, "--now", f"{day}T08:00")
    return cli.bullpen("propose", "--profile", "cautious", "--symbols", symbol, "--json", *where, *flags).ok().json


def test_every_role_sees_yesterdays_crash_and_the_news_analyst_sees_the_week(market, tmp_path, models):
    propose(market, tmp_path, "UNH", "2025-05-14", "--rounds", 1, *models.flags)
    assert len(models.calls) == 10
    assert all(" return_1d_pct=-17.79" in call.prompt for call in models.calls)
    news, trader = (models.asked(role)[0].prompt for role in ("news_analyst", "trader"))
    assert "last close 2025-05-13" in news and "days_since_earnings=27" in news
    assert f" return_5d_pct={change(market, 'UNH', '2025-05-06', '2025-05-13')} " in news
    the_market = f"benchmark_return_1d_pct={change(market, 'SPY', '2025-05-12', '2025-05-13')} "
    assert the_market in news and the_market in trader


@pytest.mark.parametrize(
    ("symbol", "day", "sessions", "first", "last"),
    [("UNH", "2025-05-14", 2, "2025-04-16", "2025-04-21"), ("WMT", "2018-04-10", 1, "2018-03-29", "2018-04-02")],
    ids=["on a trading day", "on Good Friday"],
)
def test_an_earnings_reaction_names_the_sessions_that_it_covers(
    market, tmp_path, models, symbol, day, sessions, first, last
):
    propose(market, tmp_path, symbol, day, "--rounds", 1, *models.flags)
    figure = f"earnings_reaction_{sessions}d_pct={change(market, symbol, first, last)}\n"
    assert figure in models.asked("research_manager")[0].prompt


@pytest.mark.parametrize("sessions", [60, 251, 252])
def test_only_a_year_of_prices_has_a_high_of_the_year(market, tmp_path, sessions):
    closes = [float(row["close"]) for row in rows_of(market, "MSFT") if row["date"] < "2025-05-14"][-sessions:]
    below = round(100 * (1 - closes[-1] / max(closes)), 2)
    (study,) = propose(market, tmp_path, "MSFT", "2025-05-14", sessions=sessions)["packet"]["studies"]
    (claim,) = (claim for turn in study["turns"] for claim in turn["claims"] if "highest close" in claim["text"])
    if sessions == 252:
        assert claim["figures"] == {"below_year_high_pct": below} and "of the year" in claim["text"]
    else:
        assert claim["figures"] == {"below_high_of_those_sessions_pct": below, "sessions_on_record": sessions}
        assert f"in the {sessions} sessions" in claim["text"]
        assert not any("year" in name for name in study["sources"][0]["figures"])


def test_the_owners_prompts_replace_each_brief_and_keep_what_the_answers_mean(tmp_path, proxy, models):
    desk = evidence_desk(tmp_path, proxy, remote=False).at("08:00")
    set_agents(desk.owner, "[prompts]", *(f'{role} = "Think like a value investor."' for role in ROLES))
    desk.bullpen("propose", "--profile", "cautious", "--symbols", "AAPL", "--rounds", 1, *models.flags).ok()
    told = {call.role: call.prompt.partition("Think like a value investor.")[2] for call in models.calls}
    meanings = {
        "research_manager": ["avoid (sell if held)", "0.5 is a coin toss", "horizon_days is the trading days"],
        "risk_manager": ["hold vetoes it", "Set halve", "0.5 is a coin toss"],
        "trader": ["Buy only a candidate.", "A buy's size is the whole position"],
        "market_analyst": ["volatility is for a year"],
        "fundamentals_analyst": ["over the last twelve months"],
    }
    assert [(role, each) for role in meanings for each in meanings[role] if each not in told[role]] == []
    assert not any(each in call.prompt for call in models.calls for each in ("You are the", "idle cash", "keep>"))


def test_the_shipped_instructions_keep_the_hash_by_which_the_league_knows_its_entrants():
    assert Instructions({}).sha256 == "b83b65b89cd6bdf8"
