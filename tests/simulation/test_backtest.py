import json
import shutil
from datetime import date
from random import Random

import pytest

from bot.simulation.synthetic import write_market
from tests.simulation.audit import Audit, rows
from tests.support.cli import bullpen, events, new_desk, process
from tests.support.markets import flat, one_stock, rising, trading_days, write_folder

FIRST, T, LAST = "2025-01-02", "2025-03-14", "2025-04-30"


def backtest(data, out, *more, profile="cautious"):
    return bullpen("backtest", "--data", data, "--profile", profile, "--out", out, *more)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    write_market(folder, date(2024, 1, 1), date.fromisoformat(LAST), symbols=10, seed=3)
    days = trading_days(FIRST, LAST)
    news = [{"symbol": f"SYN{n:02}", "date": day, "headline": f"News of {day}"} for day in days for n in range(1, 11)]
    return write_folder(folder, {}, news=list(map(json.dumps, news)))


def edit_rows(path, edit):
    header, *lines = path.read_text().splitlines()
    edited = filter(None, (edit(line.split(",")) for line in lines))
    path.write_text("\n".join([header, *map(",".join, edited)]) + "\n")


def another_future(data, folder, cut):
    """From `cut` on all is changed, but for that day's open, which the morning's trades are made at."""
    shutil.copytree(data, folder)
    random = Random(0)

    def price_row(row):
        if row[0] < cut:
            return row
        opening = float(row[1]) * (1 if row[0] == cut else random.uniform(0.85, 1.15))
        close = opening * random.uniform(0.9, 1.1)
        bar = (opening, max(opening, close) * 1.02, min(opening, close) * 0.98, close)
        return [row[0], *(f"{price:.2f}" for price in bar), "1"]

    for path in (folder / "daily").iterdir():
        edit_rows(path, price_row)
    edit_rows(folder / "dividends.csv", lambda row: [*row[:2], "1.11"] if row[1] > cut else row)
    news = [json.loads(line) for line in (folder / "news.jsonl").read_text().splitlines()]
    news = [item | {"headline": "Changed"} if item["date"] >= cut else item for item in news]
    return write_folder(folder, {}, news=list(map(json.dumps, news)))


def decided(out, profile, until):
    """Every packet, plan, fill and ledger line up to that day's early afternoon."""
    home = out / "memory" / profile
    papers = {f"{p.parent.name}/{p.name}": p.read_text() for p in home.glob("p*/*.json") if p.name[:10] <= until}
    lines = [line for path in sorted(home.glob("ledger/*.jsonl")) for line in path.read_text().splitlines()]
    fills = [fill for fill in rows(out / "fills.csv") if fill["time"] < f"{until}T14"]
    return papers, fills, [line for line in lines if json.loads(line)["at"] < f"{until}T18"]


@pytest.mark.parametrize("profile", ["cautious", "aggro"])
def test_altering_the_future_changes_no_packet_plan_or_fill_before_it(data, tmp_path, profile):
    backtest(data, tmp_path / "real", "--from", FIRST, profile=profile).ok()
    buys = [fill["time"][:10] for fill in rows(tmp_path / "real" / "fills.csv") if fill["side"] == "buy"]
    cut = max(day for day in buys if day <= T)  # A day with a decision, where a peek at its close would show.
    backtest(another_future(data, tmp_path / "data", cut), tmp_path / "other", "--from", FIRST, profile=profile).ok()
    papers, fills, _ = before = decided(tmp_path / "real", profile, cut)
    assert before == decided(tmp_path / "other", profile, cut)
    assert len(fills) > 5
    assert "News of" in papers[f"packets/{cut}-1.json"]
    assert decided(tmp_path / "real", profile, LAST)[1] != decided(tmp_path / "other", profile, LAST)[1]


def test_the_same_inputs_give_the_same_ledger_in_another_process(data, tmp_path):
    def run(seed, zone):
        arguments = ("--data", data, "--profile", "aggro", "--from", "2024-01-02", "--out", tmp_path / seed, "--json")
        return process("backtest", *arguments, env={"PYTHONHASHSEED": seed, "TZ": zone}).ok().json

    one, other = run("1", "UTC"), run("2", "Asia/Tokyo")
    verified = bullpen("ledger", "verify", "--profile", "aggro", "--desk", tmp_path / "1", "--json").ok().json
    assert one["ledger_sha256"] == other["ledger_sha256"] == verified["ledger_sha256"]
    assert one["fills"] > 20


def test_a_friday_dividend_is_paid_once_and_to_the_benchmark_too(tmp_path):
    data = one_stock(tmp_path / "data", dividends=["AAA,2025-03-07,0.50", "SPY,2025-03-07,5"])
    backtest(data, tmp_path / "out", "--from", "2025-03-05", "--to", "2025-03-11").ok()
    (bought,), days = rows(tmp_path / "out" / "fills.csv"), rows(tmp_path / "out" / "equity.csv")
    paid = int(bought["qty"]) * 0.5
    assert [float(day["cash"]) - float(days[0]["cash"]) for day in days] == pytest.approx([0, 0, paid, paid, paid])
    assert [day["benchmark"] for day in days] == ["100000.00"] * 2 + ["101000.00"] * 3


def test_a_market_with_days_missing_still_adds_up(data, tmp_path):
    gappy, random = shutil.copytree(data, tmp_path / "data"), Random(1)
    for path in (gappy / "daily").glob("SYN*"):
        edit_rows(path, lambda row: row if random.random() > 0.2 else None)
    backtest(gappy, tmp_path / "out", "--from", "2024-01-02").ok()
    books = Audit(gappy, tmp_path / "out", "cautious")
    assert books.run() == []
    assert len(books.fills) > 20


@pytest.mark.parametrize(
    ("prices", "more", "said"),
    [
        ({"AAA": rising("2025-04-28")}, (), "Nothing was bought. No symbol became a candidate"),
        ({"AAA": rising()}, (), "no prices for SPY"),
        ({"AAA": rising()}, ("--cash", 100), "Nothing was bought. RISK_AT_STOP would have refused even one share"),
        ({"AAA": rising(), "SPY": flat("2025-02-03")}, (), "SPY has prices only from 2025-02-03 to 2025-04-30"),
        ({"AAA": rising(last="2025-04-25"), "SPY": flat()}, (), "AAA was held when its prices ended on 2025-04-25"),
        ({"AAA": rising(last="2025-03-10"), "SPY": flat()}, (), "Optimistic: after 10 trading days with no price"),
        ({"AAA": rising(last="2025-01-31") | rising("2025-02-05")}, (), "no prices at all for 2 trading days"),
        ({"AAA": rising()}, (), "Rule off: SECTOR"),
    ],
)
def test_the_summary_says_where_the_prices_fall_short(tmp_path, prices, more, said):
    assert said in backtest(write_folder(tmp_path / "data", prices), tmp_path / "out", *more).ok().out


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (("--from", "2025-04-01", "--to", "2025-03-01"), "is after the last"),
        (("--from", "2030-01-01"), "which run from 2024-10-01 to 2025-04-30"),
        (("--from", "1/3/2025"), "not a date such as"),
        (("--symbols", "AAA,ZZZ"), "no prices for ZZZ"),
        (("--cash", "10k"), "not a number"),
        (("--cash", "0"), "not above 0"),
    ],
)
def test_an_impossible_request_is_refused_before_anything_is_written(tmp_path, more, said):
    ran = backtest(one_stock(tmp_path / "data"), tmp_path / "out", *more)
    assert (ran.code, said in ran.err, (tmp_path / "out").exists()) == (2, True, False)


def test_results_replace_earlier_results_and_nothing_else(tmp_path):
    data, out, desk = one_stock(tmp_path / "data"), tmp_path / "out", new_desk(tmp_path / "desk", "PAUSED")
    backtest(data, out).ok()
    (out / "notes.txt").write_text("mine")
    again = backtest(data, out, "--from", "2025-04-01", "--json").ok().json
    assert len(events(out, kind="DayClosed")) == again["trading_days"] == 21
    assert (out / "notes.txt").read_text() == "mine"
    assert [backtest(data, taken).code for taken in (desk, data)] == [2, 2]
    assert "PAUSED" in (desk / "memory" / "control.md").read_text()


def test_a_desks_own_policy_is_used_whatever_its_switch(tmp_path):
    desk = new_desk(tmp_path / "desk", "PAUSED")
    profile = desk / "policy" / "profiles" / "cautious.toml"
    profile.write_text(profile.read_text().replace("order_pct = 15", "order_pct = 2"))
    backtest(one_stock(tmp_path / "data"), tmp_path / "out", "--desk", desk).ok()
    (fill,) = rows(tmp_path / "out" / "fills.csv")
    assert 1800 < int(fill["qty"]) * float(fill["price"]) <= 2000


@pytest.mark.parametrize("strategy", ["trend", "momentum"])
def test_a_recorder_on_another_core_writes_the_very_same_desk(data, tmp_path, monkeypatch, strategy):
    more = ("--set", "limits.shock_breaker_pct=0.5%", "--set", f"agents.strategy={strategy}")
    written = []
    for forks in (False, True, True):  # The last replaces earlier results.
        monkeypatch.setattr("bot.app.backtests.can_fork", lambda forks=forks: forks)
        summary = backtest(data, out := tmp_path / str(forks), *more, "--json").ok().json
        files = {path.relative_to(out): path.is_file() and path.read_bytes() for path in out.rglob("*")}
        written.append((summary | {"out": ""}, files))
    assert written[0] == written[1] == written[2]
    assert events(out, kind="AlertRaised") and events(out, kind="Reviewed")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["False", "True"]
