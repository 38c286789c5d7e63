"""A portfolio in a backtest holds what its strategy says, and the report tells what limits cost it."""

import csv
from collections import defaultdict

import pytest

import bot
from tests.support.cli import bullpen, events, new_desk
from tests.support.markets import flat, rising, write_folder

STRONGEST = """
REBALANCE = "monthly"
PARAMS = {"days": 120, "top": 5}

def weights(market, book):
    gain = market.close[-1] / market.close[-1 - market.params["days"]]
    return {market.symbols[at]: 1 / market.params["top"] for at in (-gain).argsort()[: market.params["top"]]}
"""
HOLD = "SYMBOLS = ['SPY']\ndef weights(market, book):\n    return {'SPY': 1}\n"


def idea(folder, source, name="idea.py"):
    (folder / name).write_text(source)
    return folder / name


def by_hand(folder, first, days, top):
    """Fractions of shares, traded at the open for 3 bps, with dividends in cash. It shares no code with Bullpen."""
    files = [path for path in (folder / "daily").glob("*.csv") if path.stem != "SPY"]
    bars = {path.stem: {row["date"]: row for row in csv.DictReader(path.open())} for path in files}
    paid = {
        (row["symbol"], row["ex_date"]): float(row["amount"])
        for row in csv.DictReader((folder / "dividends.csv").open())
    }
    dates, cash, shares, equity = sorted(bars["AAPL"]), 1e9, defaultdict(float), []

    def price(symbol, at, column):
        return float(bars[symbol][dates[at]][column])

    for at, day in [(at, day) for at, day in enumerate(dates) if day >= first]:
        cash += sum(qty * paid.get((symbol, day), 0) for symbol, qty in shares.items())
        if not equity or day[:7] != dates[at - 1][:7]:
            best = sorted(bars, key=lambda s: price(s, at - 1 - days, "close") / price(s, at - 1, "close"))[:top]
            worth = cash + sum(qty * price(symbol, at, "open") for symbol, qty in shares.items())
            gaps = {s: (s in best) * worth / top - shares[s] * price(s, at, "open") for s in {*shares, *best}}
            for symbol, gap in sorted(gaps.items(), key=lambda pair: (pair[1] > 0, -pair[1])):
                spent = min(gap * 1.0003, cash) if gap > 0 else gap * (1 - 0.0003 - 0.00003)
                shares[symbol] += (spent / 1.0003 if gap > 0 else gap) / price(symbol, at, "open")
                cash -= spent
        equity.append(cash + sum(qty * price(symbol, at, "close") for symbol, qty in shares.items()))
    return equity


def test_a_portfolio_earns_what_a_separate_calculation_does(tmp_path, market):
    result = bot.backtest(market / "broad", strategy=idea(tmp_path, STRONGEST), start="2022-01-03", cash=10**9)
    expected = by_hand(market / "broad", "2022-01-03", 120, 5)
    # The two calculations take the costs out of different buys, so their weights differ by about a thousandth.
    assert [row["equity"] for row in result.equity] == pytest.approx(expected, rel=5e-4)
    assert not result.summary["refusals"] and not result.summary["held_back"] and result.summary["fills"] > 300


def test_a_file_needs_no_desk_and_without_out_nothing_is_written(tmp_path, monkeypatch):
    data, file = write_folder(tmp_path / "data", {"SPY": rising(), "AAA": flat()}), idea(tmp_path, HOLD, "my idea.py")
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    shown = bullpen("backtest", file.name, "--data", data).ok().out
    assert set(tmp_path.rglob("*")) == before
    assert "Profile, by default: portfolio" in shown and "my_idea" in shown and "as written" not in shown
    summary = bullpen("backtest", file, "--data", data, "--json").json
    assert summary["fills"] == 1 and summary["mean_exposure_pct"] > 99 and summary["rules_off"] == []
    assert summary["return_pct"] == pytest.approx(summary["benchmark_return_pct"], abs=0.6)


def test_a_built_in_is_named_like_a_file(tmp_path):
    data = write_folder(tmp_path, {"SPY": flat(), "AAA": rising()})
    summary = bullpen("backtest", "reversal", "--data", data, "--json").json
    assert (summary["profile"], summary["strategy"].split()[0]) == ("portfolio", "reversal")
    assert "nope.py: the file is missing" in bullpen("backtest", "nope.py", "--data", data).err


def test_the_saved_desk_holds_the_strategy_and_no_invented_debate(tmp_path):
    data, desk = write_folder(tmp_path / "data", {"SPY": rising()}), new_desk(tmp_path / "desk")
    (desk / "policy/profiles/portfolio.toml").unlink()
    first = bullpen(
        "backtest", idea(tmp_path, HOLD), "--data", data, "--desk", desk, "--out", tmp_path / "out", "--json"
    ).ok()
    kinds = {event["type"] for event in events(tmp_path / "out", "portfolio")}
    assert {"StrategyDecided", "Rebalanced"} <= kinds and not kinds & {"Researched", "Briefed", "PlanAdopted"}
    again = bullpen("backtest", "--profile", "portfolio", "--data", data, "--desk", tmp_path / "out", "--json").ok()
    assert again.json["final_equity"] == first.json["final_equity"]
    bullpen("ledger", "verify", "--profile", "portfolio", "--desk", tmp_path / "out").ok()


def test_under_limits_the_report_gives_both_results_and_names_the_limits(tmp_path):
    data, file = write_folder(tmp_path / "data", {"SPY": rising()}), idea(tmp_path, HOLD)
    limited, free = (bot.backtest(data, name, strategy=file).summary for name in ("cautious", "portfolio"))
    assert limited["as_written"]["return_pct"] == free["return_pct"] > 5 * limited["return_pct"] > 0
    assert list(limited["as_written"]["limits"]) == ["risk_at_stop_pct"] and free["as_written"] is None
    shown = bullpen("backtest", file, "--data", data, "--profile", "cautious").ok().out
    assert "idea as written" in shown and "idea under cautious" in shown and "risk_at_stop_pct on" in shown


def test_a_sector_rule_that_is_off_cuts_nothing(tmp_path):
    caps = ("position_pct", "order_pct", "risk_at_stop_pct", "daily_deployment_pct")
    source, settings = "def weights(market, book):\n    return {'AAA': 0.9}\n", {f"limits.{cap}": "off" for cap in caps}
    for tables, exposure in (({}, 90), ({"sectors": ["AAA,A,Energy"]}, 60)):
        data = write_folder(tmp_path / str(exposure), {"AAA": flat()}, **tables)
        summary = bot.backtest(data, "cautious", strategy=idea(tmp_path, source), settings=settings).summary
        assert summary["mean_exposure_pct"] == pytest.approx(exposure, abs=1.5)


def test_a_new_listing_is_bought_and_a_holding_whose_prices_stop_is_settled_after_ten_days(tmp_path):
    prices = {"AAA": flat(), "GONE": flat(last="2025-03-14", price=20), "NEW": rising("2025-02-27", start=2)}
    source = (
        "REBALANCE = 'monthly'\ndef weights(market, book):\n"
        "    priced = [s for s, close in zip(market.symbols, market.close[-1]) if close > 0]\n"
        "    return dict.fromkeys(priced, 1 / len(priced))\n"
    )
    result = bot.backtest(write_folder(tmp_path / "data", prices), strategy=idea(tmp_path, source), start="2025-02-03")
    march = [(fill["side"], fill["symbol"]) for fill in result.fills if str(fill["time"]).startswith("2025-03-03")]
    assert march[-1] == ("buy", "NEW") and [side for side, _ in march] == ["sell", "sell", "buy"]
    (settled,) = (trade for trade in result.trades if trade["symbol"] == "GONE")
    assert (str(settled["closed"]), settled["reason"]) == ("2025-03-28", "delisting") and -30 < settled["profit"] < 0
    assert any(note.startswith("Optimistic") and "GONE on 2025-03-28" in note for note in result.summary["notes"])
    assert result.equity[-1]["cash"] < 600


def test_scores_become_equal_parts_of_the_best_holdings(tmp_path):
    data = write_folder(tmp_path / "data", {symbol: flat(price=10) for symbol in "ABCD"})
    file = idea(tmp_path, "def scores(market):\n    return {'A': 1, 'B': 3, 'C': 2}\n")
    fills = bot.backtest(data, strategy=file, settings={"agents.holdings": 2}, end="2024-10-02").fills
    assert {fill["symbol"]: round(fill["qty"], -2) for fill in fills} == {"B": 5000, "C": 5000}


@pytest.mark.parametrize(("period", "asked"), [("daily", 61), ("weekly", 14), ("monthly", 3), ("quarterly", 1)])
def test_a_strategy_is_asked_once_a_period_with_its_parameters_and_its_symbols_in_order(tmp_path, period, asked):
    class Counting:
        SYMBOLS, REBALANCE, PARAMS = ("SPY", "brk-b"), period, {"days": 5, "kind": "a", "share": 0.5}

        def weights(self, market, book):
            seen.append((market.symbols, market.close[-1, 1], market.params))

    seen, data = [], write_folder(tmp_path, {"BRK.B": flat(price=7), "SPY": flat(), "ZZZ": flat()})
    settings = {"params.days": "9", "params.share": 1}
    bot.backtest(
        data,
        strategy=Counting(),
        start="2025-01-02",
        end="2025-04-01" if period == "daily" else "2025-03-31",
        settings=settings,
    )
    assert seen == [(("SPY", "BRK.B"), 7, {"days": 9, "kind": "a", "share": 1.0})] * asked


@pytest.mark.parametrize(
    ("constants", "options", "message"),
    [
        ("SYMBOLS = ['SPY'] + ['AAA']", (), "idea.py:1: SYMBOLS must be set once"),
        ("SYMBOLS = ['SPY']\nSYMBOLS += ['AAA']", (), "idea.py:2: SYMBOLS must be set once"),
        ("SYMBOLS = 'SPY'", (), "write a list of symbols"),
        ("SYMBOLS = ['QQQ']", (), "no prices for QQQ"),
        ("SYMBOLS = ['SPY']", ("--symbols", "AAA"), "names its own SYMBOLS"),
        ("REBALANCE = 'yearly'", (), '"quarterly"'),
        ("PARAMS = {'days': 5}", ("--set", "params.dayz=3"), "days"),
        ("PARAMS = {'days': 5}", ("--set", "params.days=many"), "days cannot be"),
        ("", ("--set", "limits.spread_bps=off"), "spread_bps"),
    ],
)
def test_a_mistake_in_what_a_strategy_declares_is_named(tmp_path, constants, options, message):
    data = write_folder(tmp_path / "data", {"SPY": flat(), "AAA": flat()})
    ran = bullpen(
        "backtest", idea(tmp_path, f"{constants}\ndef weights(market, book): ...\n"), "--data", data, *options
    )
    assert ran.code == 2 and message in ran.err


def test_a_weight_that_whole_shares_cannot_reach_is_not_called_unfilled(tmp_path):
    data = write_folder(tmp_path / "data", {"SPY": rising()})
    summary = bot.backtest(
        data, strategy=idea(tmp_path, "REBALANCE = 'quarterly'\n" + HOLD.replace(": 1", ": 0.5")), cash=950
    ).summary
    assert summary["fills"] and not summary["held_back"]


def test_the_report_says_when_the_cash_is_too_little_for_one_share(tmp_path):
    data = write_folder(tmp_path / "data", {"SPY": rising("2024-01-02", "2024-01-31")})
    result = bot.backtest(data, strategy=idea(tmp_path, HOLD), start="2024-01-25", cash=10)
    assert result.summary["fills"] == 0
    assert any("On 5 days, a weight came to less than the smallest order" in note for note in result.summary["notes"])


def test_a_day_with_no_price_for_any_symbol_delays_the_decision_and_sells_nothing(tmp_path):
    gapped = {day: bar for day, bar in rising().items() if day != "2025-02-28"}
    data = write_folder(tmp_path / "data", {"AAA": gapped, "SPY": flat()})
    source = "REBALANCE = 'monthly'\ndef scores(market):\n    return {'AAA': market.close[-1, 0]}\n"
    result = bot.backtest(
        data, strategy=idea(tmp_path, source), start="2025-02-03", end="2025-03-31", out=tmp_path / "out"
    )
    assert [fill["side"] for fill in result.fills] == ["buy"]
    assert [each["day"] for each in events(tmp_path / "out", "portfolio", kind="StrategyDecided")] == [
        "2025-02-03",
        "2025-03-04",
    ]
