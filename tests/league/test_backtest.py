"""`league backtest`, and the returns that score a round."""

import json
import re
import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from scipy.stats import spearmanr

import bot
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed
from bot.adapters.files.dataset import Dataset
from bot.core.actions import Returns, in_order
from bot.core.market import Bars, Dividend, Reorganization, Split
from bot.league.schedule import CALENDAR
from bot.simulation.synthetic import write_market
from tests.support import cli
from tests.support.league import ROUNDS
from tests.support.models import Models, error
from tests.support.workers import Redis, Worker

SPAN = ("--from", "2024-05-01", "--to", "2024-06-05")


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    write_market(folder := tmp_path_factory.mktemp("prices"), date(2024, 1, 1), date(2024, 6, 28), 12, seed=3)
    (folder / "dividends.csv").unlink()
    news = ({"symbol": "SYN01", "date": f"2024-05-{day}", "headline": f"SYN01 wins order {day}"} for day in (10, 24))
    (folder / "news.jsonl").write_text("".join(json.dumps(each) + "\n" for each in news))
    return folder


def backtest(data, out, *more):
    return cli.bullpen("league", "backtest", "--data", data, "--out", out, "--json", *more)


def desk_with(folder, entrants):
    desk = cli.new_desk(folder / "desk")
    (desk / "policy/league.toml").write_text(f"version = 1\n{entrants}")
    return "--desk", desk


def stored(out):
    return {path.stem: json.loads(path.read_text()) for path in sorted((out / ROUNDS).glob("*.json"))}


def test_rank_correlations_are_scipys_on_the_files_own_opens(prices, tmp_path):
    table = backtest(prices, tmp_path).ok().json
    rounds, opens = stored(tmp_path), {}
    for path in (prices / "daily").iterdir():
        opens[path.stem] = {row[:10]: float(row.split(",")[1]) for row in path.read_text().splitlines()[1:]}
    assert "2024-05-28" in rounds  # Monday was a holiday.
    for row in table["entrants"]:
        weekly = []
        for day, end in zip(rounds, list(rounds)[1:], strict=False):
            (scores,) = (each["scores"] for each in rounds[day]["forecasts"] if each["name"] == row["name"])
            both = zip(rounds[day]["symbols"], scores, strict=True)
            pairs = [(-1e9 if score is None else score, opens[s][end] / opens[s][day]) for s, score in both]
            weekly += [spearmanr(pairs).statistic] if any(scores) else []
        assert (row["rounds"], row["rank_ic"]) == (len(weekly), pytest.approx(np.mean(weekly)) if weekly else None)
    assert {row["name"]: row["rounds"] > 5 for row in table["entrants"]} == {
        "trend": True,
        "reversal": True,
        "momentum": False,
    }
    assert cli.bullpen("league", "--desk", tmp_path, "--json").ok().json["entrants"] == table["entrants"]
    table = bot.open_desk(tmp_path).league()
    assert table.labels == ["synthetic"] and "SYNTHETIC" in repr(table) and len(repr(table)) < 1500
    assert all(f"<td>{row.name}</td>" in table._repr_html_() for row in table.entrants)


def test_without_a_first_day_the_rounds_start_once_every_strategy_has_its_history(prices, tmp_path):
    desk = desk_with(tmp_path, '[entrants.long]\nstrategy = "long"\n[entrants.short]\nstrategy = "reversal"\n')
    (desk[1] / "policy/strategies").mkdir()
    code = "HISTORY = 60\ndef scores(market):\n    return dict(zip(market.symbols, market.close[-60]))\n"
    (desk[1] / "policy/strategies/long.py").write_text(code)
    table = backtest(prices, tmp_path / "out", *desk).ok().json
    assert min(stored(tmp_path / "out")) == "2024-04-01"  # The 61st trading day of 2024 was 28 March.
    assert [row["rounds"] for row in table["entrants"]] == [12, 12]
    assert "once long has its history of 60 trading days" in " ".join(table["notes"])


def test_a_backtest_replaces_an_earlier_one_but_never_a_round_that_was_made_live(prices, tmp_path):
    assert backtest(prices, tmp_path, *SPAN).ok().json == backtest(prices, tmp_path, *SPAN).ok().json
    day, last = stored(tmp_path).popitem()
    (tmp_path / ROUNDS / f"{day}.json").write_text(json.dumps(last | {"label": ""}))
    before, refused = stored(tmp_path), backtest(prices, tmp_path, *SPAN)
    assert (refused.code, "holds a real league" in refused.err, stored(tmp_path)) == (2, True, before)


def test_later_prices_and_news_change_nothing_in_a_round(prices, tmp_path):
    changed = shutil.copytree(prices, tmp_path / "changed")
    (changed / "news.jsonl").write_text((prices / "news.jsonl").read_text().replace("wins order 24", "is bankrupt"))
    for number, path in enumerate(sorted((changed / "daily").glob("SYN*"))):
        header, *rows = path.read_text().splitlines()
        later = [f"{row[:10]},{f'{100 + at % 7},' * 4}1e9" for at, row in enumerate(rows) if row[:10] >= "2024-05-20"]
        path.write_text("\n".join([header, *(row for row in rows if row < "2024-05-20"), *later * (number != 4), ""]))
    with Models() as models:
        kinds = f'[entrants.m]\nmodel = "m"\nbase_url = "{models.url}"\n[entrants.roles]\ndebate = true\n'
        for data in (prices, changed):
            desk = desk_with(tmp_path / data.name, kinds + '[entrants.r]\nstrategy = "reversal"\n')
            backtest(data, tmp_path / f"out-{data.name}", *desk, *SPAN, "--show-names").ok()
    first, second = (stored(tmp_path / f"out-{data.name}") for data in (prices, changed))
    assert [first[day] == second[day] for day in first] == [True, True, True, False, False]
    assert len(second["2024-05-28"]["symbols"]) == 11 and "wins order 10" in models.calls[1].prompt
    assert all(None not in each["scores"] for each in first["2024-05-13"]["forecasts"])


def test_models_are_shown_nothing_to_remember_and_their_cost_comes_first(prices, tmp_path):
    with Models() as models:
        server = f'model = "m"\nbase_url = "{models.url}"\n'
        desk = desk_with(tmp_path, f"[entrants.m]\n{server}[entrants.roles]\ndebate = true\n{server}")
        (desk[1] / "policy/agents.toml").write_text("version = 1\nrounds = 1\n")
        week = ("--from", "2024-05-13", "--to", "2024-05-17")
        models.on("league", lambda _: error(401, "invalid_api_key", "Bad key"), times=1)
        assert "the same command goes on" in backtest(prices, tmp_path / "out", *desk, *week, "--entrant", "m").err
        ran = backtest(prices, tmp_path / "out", *desk, *week).ok()
    assert "Estimate for m" in ran.err and ran.json["labels"] == ["contaminated"]
    assert [row["coverage_pct"] for row in ran.json["entrants"]] == [100, 100]
    assert {"league", "bull", "research_manager"} <= {call.role for call in models.calls}
    for call in models.calls:
        assert not re.search(r"SYN|Synthetic|wins order|\b2024\b|\b(close|sma_50|sma_200|atr_14)[=|]", call.text), (
            call.text
        )


def test_a_portfolios_weights_are_its_scores(prices, tmp_path):
    desk = desk_with(tmp_path, '[entrants.held]\nstrategy = "held"\n')
    (desk[1] / "policy/strategies").mkdir()
    code = 'def weights(market, book):\n    return None if book.weights else {"SYN02": 0.5}\n'
    (desk[1] / "policy/strategies/held.py").write_text(code)
    backtest(prices, tmp_path / "out", *desk, *SPAN).ok()
    assert {tuple(each["forecasts"][0]["scores"][:3]) for each in stored(tmp_path / "out").values()} == {
        (None, 0.5, None)
    }


def test_picks_say_when_scores_tie_or_stocks_are_left_out(prices, tmp_path):
    desk = desk_with(tmp_path, '[entrants.flat]\nstrategy = "flat"\n[entrants.one]\nstrategy = "one"\n')
    (folder := desk[1] / "policy/strategies").mkdir()
    (folder / "flat.py").write_text("def scores(market):\n    return dict.fromkeys(market.symbols, 1)\n")
    (folder / "one.py").write_text("def scores(market):\n    return {'SYN02': 1}\n")
    backtest(prices, tmp_path / "out", *desk, *SPAN).ok()
    flat, one, unknown = (
        cli.bullpen("league", "show", name, "--desk", tmp_path / "out", "--json") for name in ("flat", "one", "flta")
    )
    assert {(week["best"]["more_tied"], len(week["worst"]["stocks"])) for week in flat.json["weeks"]} == {(7, 0)}
    assert {(week["best"]["stocks"][0]["symbol"], week["left_out"]) for week in one.json["weeks"]} == {("SYN02", 11)}
    assert unknown.code == 2 and "Did you mean `flat`" in unknown.err


def test_a_key_that_happens_to_be_set_is_spent_only_on_request(prices, tmp_path, proxy, monkeypatch):
    week = ("league", "backtest", "--data", prices, "--out", tmp_path, "--from", "2024-05-13", "--to", "2024-05-17")
    with Models() as models:
        models.mount(proxy)
        monkeypatch.setenv("GROQ_API_KEY", models.env["GROQ_API_KEY"])
        ran = cli.bullpen(*week, "--json").ok()
        assert not models.calls and "only on request" in ran.json["notes"][0]
        cli.bullpen(*week, "--entrant", "big_model").ok()
    assert len(models.calls) == 1


def test_a_model_that_omits_or_invents_a_stock_keeps_its_other_answers(prices, tmp_path):
    with Models() as models:
        desk = desk_with(tmp_path, f'[entrants.m]\nmodel = "m"\nbase_url = "{models.url}"\n')
        odd = {"S1": None, "TSLA": "to the moon"}
        models.on("league", lambda call: {s: p for s, p in call.good_answer().items() if s != "S2"} | odd)
        ran = backtest(prices, tmp_path / "out", *desk, "--from", "2024-05-13", "--to", "2024-05-20").ok()
    (row,) = ran.json["entrants"]
    assert row["coverage_pct"] == pytest.approx(100 * 10 / 12) and "left stocks out" in row["error"]
    assert len(models.calls) == 4 and "S1, S2" in models.calls[1].prompt
    assert "Calibration of m" in cli.bullpen("league", "--desk", tmp_path / "out").ok().out


def test_flat_scores_a_passing_error_and_too_few_stocks_are_said_plainly(prices, tmp_path):
    desk = desk_with(tmp_path, '[entrants.flat]\nstrategy = "flat"\n[entrants.moody]\nstrategy = "moody"\n')
    (folder := desk[1] / "policy/strategies").mkdir()
    (folder / "flat.py").write_text("def scores(market):\n    return dict.fromkeys(market.symbols, 1)\n")
    code = "def scores(market):\n    return {s: int(s[3:]) // (market.day.day - 13) for s in market.symbols}\n"
    (folder / "moody.py").write_text(code)
    table = backtest(prices, tmp_path / "out", *desk).ok().json
    rows = {row["name"]: row for row in table["entrants"]}
    assert "same score" in rows["flat"]["verdict"] and "cannot be compared" in table["pairs"][0]["verdict"]
    assert "too few stocks" in rows["moody"]["formulas_verdict"]
    assert re.match("moody had an error in 1 of .* 2024-05-13: .*ZeroDivisionError", table["notes"][-1])


def test_a_share_is_followed_through_whatever_happens_to_it():
    days = [session.day for session in CALENDAR.sessions(date(2024, 6, 3), date(2024, 6, 11))]
    _ = None
    opens = {
        "PLAIN": [10, 11, 12, 13, 14, 15, 99],
        "SPLIT": [40, 40, 11, 11, 10, 12, 99],
        "HALT": [40, 40, _, _, 21, 22, 99],
        "STILL": [40, 44, _, _, _, _, 99],
        "TINY": [1, 1, _, _, _, _, _],
        "GROWN": [_, _, 10, 10, 10, 11, 99],
        "OLD": [10, 10, _, _, _, _, _],
        "NEW": [_, _, 11, 12, 6, 7, 99],
        "CASH": [10, 11, _, _, _, _, _],
        "BUST": [10, 4, _, _, _, _, _],
        "GONE": [10, 8, _, _, _, _, 99],
        "PARENT": [30, 30, 20, 20, 20, 20, 99],
        "CHILD": [_, _, 5, 5, 5, 8, 99],
    }
    bars = {}
    for symbol, values in opens.items():
        traded = np.array([(day.toordinal(), value) for day, value in zip(days, values, strict=True) if value])
        bars[symbol] = Bars(traded[:, 0], *[traded[:, 1].astype(float)] * 5)
    one, two = Decimal(1), Decimal(2)
    actions = [
        Split("SPLIT", days[2], Decimal(4)),
        Dividend("SPLIT", days[4], one),
        Split("HALT", days[2], two),
        Split("STILL", days[2], Decimal(3)),
        Dividend("STILL", days[3], one),
        Split("TINY", days[2], Decimal("0.1")),
        Reorganization("TINY", days[2], "rename", (("GROWN", one),)),
        Reorganization("OLD", days[2], "rename", (("NEW", one),)),
        Split("NEW", days[4], two),
        Reorganization("CASH", days[2], "merger", (), Decimal(12)),
        Reorganization("BUST", days[2], "worthless"),
        Reorganization("PARENT", days[2], "spin_off", (("PARENT", one), ("CHILD", two))),
    ]
    feed = RecordedFeed(
        Dataset(bars, actions=tuple(in_order(actions))), SimulatedClock(CALENDAR.at(days[-1])), CALENDAR
    )
    wanted = {"PLAIN": 0.5, "SPLIT": 0.3, "HALT": 0.1, "OLD": 0.4, "CASH": 0.2, "BUST": -1, "GONE": -0.2, "PARENT": 0.2}
    wanted |= {"STILL": 0.1, "TINY": 0.1}
    dated, daily = Returns(feed, [*wanted, "CHILD"], days).daily([*wanted, "CHILD"], days[0], days[5])
    assert dated == days[1:6] and np.isnan(daily[:, -1]).all() and np.nanmax(np.abs(daily[:, 2])) < 0.06
    assert dict(zip(wanted, np.nanprod(1 + daily, axis=0) - 1, strict=False)) == pytest.approx(wanted)
    [whole] = Returns(feed, wanted, days).over([*wanted], [(days[0], days[5])], "open", "open")
    assert dict(zip(wanted, whole, strict=True)) == pytest.approx(wanted)


@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not on the PATH")
def test_the_debate_goes_through_the_workers_where_they_are_set_up(prices, tmp_path):
    with Models() as models, Redis(tmp_path) as redis:
        desk = desk_with(tmp_path, f'[entrants.roles]\ndebate = true\nmodel = "m"\nbase_url = "{models.url}"\n')
        (desk[1] / "policy/agents.toml").write_text(f'version = 1\nrounds = 1\n[workers]\nurl = "{redis.url}"\n')
        with Worker(desk[1], 2, {"MODEL_API_KEY": "the-workers-own-key"}):
            ran = backtest(prices, tmp_path / "out", *desk, "--from", "2024-05-13", "--to", "2024-05-17").ok()
    assert {call.request.headers["Authorization"] for call in models.calls} == {"Bearer the-workers-own-key"}
    (row,) = ran.json["entrants"]
    assert (row["coverage_pct"], row["tokens"]) == (100, sum(call.tokens for call in models.calls))
