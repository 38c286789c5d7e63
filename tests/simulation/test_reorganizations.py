"""Every kind of corporate action, from Alpaca's answer through `data fetch` to a backtest and a total return."""

import csv
import json
from datetime import date
from decimal import Decimal as D

import pytest

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed
from bot.adapters.files.folder import load_dataset
from bot.core.actions import Returns
from bot.core.calendar import Calendar
from bot.core.market import STOCKS
from bot.research.strategies.history import PriceHistory
from tests.support.cli import bullpen, events
from tests.support.live_desk import LiveDesk
from tests.support.markets import flat, rising, scaled, write_folder

EX_DATE = date(2026, 3, 4)
MERGED = {"acquiree_symbol": "AAPL", "acquiree_rate": 1, "acquirer_symbol": "NEW"}
HALF = {"symbol": "NEW", "cusip": "0", "new_rate": 1, "source_rate": 2}
UNITS = {"old_symbol": "AAPL", "old_rate": 1, "new_symbol": "NEW", "new_rate": 1, "alternate_symbol": "ALT"}
PARENT = {"source_symbol": "AAPL", "new_symbol": "NEW"}
# Alpaca's kind, its terms, and the prices afterwards. What one share at $200 becomes is worth $204, or else nothing.
KINDS = {
    "name_change": ({"old_symbol": "AAPL", "new_symbol": "NEW"}, {"NEW": 204}),
    "spin_off": (PARENT | {"source_rate": 5, "new_rate": 1}, {"AAPL": 154, "NEW": 250}),
    "rights_distribution": (PARENT | {"rate": 2}, {"AAPL": 184, "NEW": 10}),
    "cash_merger": ({"acquiree_symbol": "AAPL", "rate": 204}, {}),
    "redemption": ({"symbol": "AAPL", "rate": 204}, {}),
    "stock_merger": (MERGED | {"acquirer_rate": 0.4}, {"NEW": 510}),
    "stock_and_cash_merger": (MERGED | {"acquirer_rate": 0.5, "cash_rate": 54}, {"NEW": 300}),
    "reorganization": ({"symbol": "AAPL", "cash_rate": 4, "stock_movements": [HALF]}, {"NEW": 400}),
    "unit_split": (UNITS | {"alternate_rate": 0.5}, {"NEW": 194, "ALT": 20}),
    "reverse_split": (
        {"symbol": "AAPL", "new_symbol": "NEW", "old_cusip": "0", "old_rate": 2, "new_rate": 1},
        {"NEW": 408},
    ),
    "stock_dividend": ({"symbol": "AAPL", "rate": 1.5}, {"AAPL": 136}),
    "capital_gains_distribution": ({"symbol": "AAPL", "long_term_rate": 3, "short_term_rate": 1}, {"AAPL": 200}),
    "worthless_removal": ({"symbol": "AAPL"}, {}),
    "partial_call": ({"symbol": "AAPL"}, {"AAPL": 260}),
}
GAINS = {"worthless_removal": -200, "partial_call": 0}


@pytest.mark.parametrize("kind", KINDS)
def test_a_backtest_on_fetched_prices_earns_what_a_holder_did(tmp_path, proxy, kind):
    (terms, prices), gain = KINDS[kind], GAINS.get(kind, 4)
    desk, data, out = LiveDesk(tmp_path, proxy, falling=("KO", "PG"), remote=False), tmp_path / "data", tmp_path / "out"
    desk.at("Wed 06:00").market.add_action(kind, EX_DATE, **terms)
    del desk.market.prices["AAPL"]
    desk.market.prices |= {symbol: D(price) for symbol, price in prices.items()}
    desk.at("Fri 08:00").bullpen("data", "fetch", "--out", data, "--from", "2025-09-01").ok()
    where = ("--data", data, "--out", out, "--from", "2026-03-02", "--shadows", 2, "--json")
    result = desk.bullpen("backtest", "--profile", "cautious", *where, keys=False).ok().json
    entry, *others = csv.DictReader((out / "fills.csv").read_text().splitlines())
    assert (entry["symbol"], entry["qty"]) == ("AAPL", "24")
    assert {fill["reason"] for fill in others} <= {"split"}
    assert result["final_equity"] == pytest.approx(100_000 + 24 * (200 + gain - float(entry["price"])), abs=0.2)
    assert {each["code"] for each in events(out, "cautious", "AlertRaised")} <= {"SHOCK_BREAKER"}
    bullpen("ledger", "verify", "--profile", "cautious", "--desk", out).ok()
    calendar = Calendar(STOCKS)
    feed = RecordedFeed(load_dataset(data), SimulatedClock(desk.now()), calendar)
    symbols, span = ["AAPL", "KO"], (date(2026, 3, 2), date(2026, 3, 5))
    [returns] = Returns(feed, symbols, span).over(symbols, [span], "open", "open").tolist()
    assert returns == pytest.approx([float("nan") if kind == "partial_call" else gain / 200, 0], nan_ok=True)
    if kind == "spin_off":  # The parent's fall is no loss to a strategy either, once it has been seen.
        history = PriceHistory(feed.bars(["AAPL"]), feed.actions(["AAPL"], EX_DATE, EX_DATE), ["AAPL"])
        assert history.market(EX_DATE).close[-1, 0] == 200
        assert history.market(date(2026, 3, 5)).close[-2:, 0] == pytest.approx([154, 154])
    books = json.loads((out / "memory/cautious/shadows/books.json").read_text())
    assert float(books["replay"][1]) == pytest.approx(result["final_equity"], abs=0.2)


def test_a_fetch_keeps_the_dividends_that_were_paid_under_an_earlier_ticker(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.market.add_dividend("OLD", date(2026, 1, 6), 1)
    desk.market.add_action("name_change", date(2026, 2, 3), old_symbol="OLD", new_symbol="AAPL")
    desk.bullpen("data", "fetch", "--out", tmp_path / "data", "--from", "2025-09-01").ok()
    assert (tmp_path / "data/dividends.csv").read_text().splitlines()[1:] == ["AAPL,2026-01-06,1"]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("AAA,2025-03-05,takeover,BBB,1,", "is not a kind of action"),
        ("AAA,2025-03-05,Spin-off,BBB,,", "this spin_off has no ratio"),
        ("AAA,2025-03-05,merger,,,", "this merger has no new_symbol and no cash"),
        ("AAA,2025-03-05,rename,BBB,,", "the prices run on through the rename of 2025-03-05, so it is not applied"),
    ],
)
def test_a_row_that_cannot_be_applied_says_why(tmp_path, row, said):
    data = write_folder(tmp_path / "data", {"AAA": rising(), "SPY": flat()})
    (data / "reorganizations.csv").write_text(f"symbol,ex_date,kind,new_symbol,ratio,cash\n{row}\n")
    days = ("--from", "2025-03-03", "--to", "2025-03-07", "--json")
    ran = bullpen("backtest", "--data", data, "--profile", "cautious", "--out", tmp_path / "out", *days)
    assert said in ran.out + ran.err


def test_a_second_spin_off_in_a_backtest_is_valued_from_its_own_eve(tmp_path):
    parent = scaled(scaled(rising(), "2025-03-05", 0.8), "2025-03-12", 0.8)
    prices = {"AAA": parent, "ONE": flat("2025-03-05", price=22), "TWO": flat("2025-03-12", price=18), "SPY": flat()}
    data, out = write_folder(tmp_path / "data", prices), tmp_path / "out"
    rows = "AAA,2025-03-05,spin_off,ONE,1,\nAAA,2025-03-12,spin_off,TWO,1,\n"
    (data / "reorganizations.csv").write_text(f"symbol,ex_date,kind,new_symbol,ratio,cash\n{rows}")
    days = ("--from", "2025-03-03", "--to", "2025-03-14")
    bullpen("backtest", "--data", data, "--profile", "cautious", "--out", out, *days).ok()
    valued = [float(each["prices"]["AAA"]) for each in events(out, "cautious", "Reorganized")]
    assert valued == pytest.approx([parent[day][0] for day in ("2025-03-05", "2025-03-12")], rel=0.01)
