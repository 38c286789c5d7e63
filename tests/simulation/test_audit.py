"""Whole backtests, checked by an auditor that shares no code with the product."""

import ast
import json
import os
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.simulation import audit
from tests.simulation.audit import Audit
from tests.support.live_desk import trend

ALL_DAYS = ("--from", "2015-01-01")
PROFILES = ("cautious", "aggro")


def bullpen(*arguments):
    command = [sys.executable, "-P", "-m", "bot", *map(str, arguments), "--json"]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("audit") / "demo"
    bullpen("demo", "--out", out)
    return lambda profile="cautious": Audit(out / "data", out, profile, tables=out / profile)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("prices", [".", "raw"], ids=["adjusted", "raw"])
def test_eleven_real_years_add_up_to_the_cent_and_no_buy_broke_a_limit(market, tmp_path, prices, profile):
    summary = bullpen("backtest", "--data", market / prices, "--profile", profile, *ALL_DAYS, "--out", tmp_path)
    books = Audit(market / prices, tmp_path, profile)
    assert books.run() == []
    assert summary["fills"] == len(books.fills) >= 100
    assert summary["trading_days"] == len(books.reported) == len(books.days)
    assert summary["return_pct"] == pytest.approx(float(books.closes[-1][1]) / 1000 - 100, abs=0.005)
    assert bool(books.held_through) == (prices == "raw")


@pytest.mark.parametrize("profile", PROFILES)
def test_the_demos_year_adds_up_to_the_cent_and_no_buy_broke_a_limit(demo, profile):
    books = demo(profile)
    assert books.run() == []
    assert len(books.fills) >= 50


def test_eleven_real_years_of_crypto_add_up_to_the_cent_and_no_buy_broke_a_limit(market, tmp_path):
    summary = bullpen("backtest", "--data", market / "crypto", "--profile", "crypto", *ALL_DAYS, "--out", tmp_path)
    books = Audit(market / "crypto", tmp_path, "crypto")
    assert books.run() == []
    assert summary["fills"] == len(books.fills) >= 100
    assert summary["trading_days"] == len(books.reported) == len(books.days) == 4167
    assert summary["return_pct"] == pytest.approx(float(books.closes[-1][1]) / 1000 - 100, abs=0.005)
    books.fills[0]["fee"] = "0"
    assert any("fee on buying" in finding for finding in books.run())


def test_a_crypto_backtest_trades_nothing_after_its_last_day(tmp_path):
    """Its last snapshot is taken at 00:20 on the day after, which here opens far below the stop."""
    closes = [*trend(2000, 0.15), 2000, 1000]
    rows = [f"{date(2025, 1, 1) + timedelta(n)},{c},{c},{c},{c},1000\n" for n, c in enumerate(closes)]
    (tmp_path / "daily").mkdir()
    (tmp_path / "daily/BTC-USD.csv").write_text("date,open,high,low,close,volume\n" + "".join(rows))
    day, out = rows[-2][:10], tmp_path / "out"
    bullpen("backtest", "--data", tmp_path, "--profile", "crypto", "--out", out, "--from", day, "--to", day)
    books = Audit(tmp_path, out, "crypto")
    assert (books.run(), [fill["side"] for fill in books.fills]) == ([], ["buy"])


def test_the_auditor_imports_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(audit.__file__).read_text())))
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert names <= sys.stdlib_module_names


@pytest.mark.parametrize("column", ["cash", "equity", "benchmark"])
def test_the_auditor_finds_one_wrong_cent(demo, column):
    books = demo()
    row = books.reported[100]
    row[column] = f"{float(row[column]) + 0.01:.2f}"
    assert [finding.split(" is ")[0] for finding in books.run()] == [f"{row['date']}: {column}"]


def test_the_auditor_finds_a_lost_fill_and_an_invented_dividend(demo):
    lost, invented = demo(), demo()
    lost.fills.pop()
    invented.dividends.clear()
    assert any("cash is" in finding for finding in lost.run())
    assert any("cash is" in finding for finding in invented.run())


@pytest.mark.parametrize(
    ("limit", "tighter"),
    [
        ("position_pct", 4),
        ("order_pct", 4),
        ("risk_at_stop_pct", 0.4),
        ("cash_floor_pct", 80),
        ("daily_deployment_pct", 6),
        ("new_positions_a_week", 2),
        ("sector_pct", 6),
        ("shock_breaker_pct", 0),
        ("drawdown_breaker_pct", 1),
    ],
)
def test_the_auditor_finds_buys_that_a_tighter_limit_forbids(demo, limit, tighter):
    books = demo()
    books.limits[limit] = tighter
    assert {finding.split()[-1] for finding in books.run()} == {limit}


def test_the_auditor_finds_a_buy_just_before_earnings(demo):
    books = demo()
    buy = books.fills[0]
    books.earnings.add((buy["symbol"], books.days[books.days.index(buy["time"][:10]) + 2]))
    assert books.run() == [f"{buy['time'][:10]}: the buy of {buy['symbol']} broke earnings"]
