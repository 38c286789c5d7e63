from datetime import UTC, datetime, time
from decimal import Decimal as D

import pytest

from bot.adapters.brokers.local import LocalBroker
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed, universe_of
from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.adapters.stores.memory import MemoryStore
from bot.core.calendar import shared_calendar
from bot.core.market import Split
from bot.core.orders import OrderRequest
from bot.routines.desk import Desk, Mode, Services
from bot.routines.wake import wake
from tests.simulation.audit import Audit, rows
from tests.support.cli import bullpen
from tests.support.markets import flat, rising, scaled, write_folder


def test_a_holding_passes_through_each_of_nine_real_splits_with_its_value_and_its_stop(market):
    dataset, profile = load_dataset(market / "raw"), load_profiles(TEMPLATE)["cautious"]
    splits = [action for action in dataset.actions if isinstance(action, Split)]
    assert len(splits) == 9
    for split in splits:
        calendar, clock, store = shared_calendar("stocks"), SimulatedClock(datetime.now(UTC)), MemoryStore()
        clock.moment = calendar.at(calendar.shift(split.ex_date, -1).day, time(15, 59))
        feed = RecordedFeed(dataset, clock, calendar)
        broker = LocalBroker(profile.name, feed, clock, calendar)
        services = Services(lambda _, broker=broker: broker, lambda _, feed=feed: feed, engine=None)
        desk = Desk(Mode.REPLAY, profile, universe_of(dataset, calendar), store, clock, calendar, services, "raw")
        store.write("memory/control.md", b"STATUS: ACTIVE\nMANAGE: cautious ALL\n")
        broker.submit(OrderRequest("by-hand", split.symbol, "buy", "market", D(7)))
        for moment in (clock.moment, *(calendar.at(split.ex_date, at) for at in (time(9, 35), time(16, 20)))):
            clock.moment = moment
            result = wake(desk, only="close")
            assert (result.failures, result.issues) == ([], [])
        book, shares = desk.ledger.book, 7 * split.ratio
        close = desk.feed.day_bars([split.symbol], split.ex_date)[split.symbol].close
        assert book.qty(split.symbol) == shares == sum(order.qty for order in broker.open_orders())
        assert book.last_close.equity == book.cash + shares * close
        assert 0.9 < close / book.holdings[split.symbol].average_cost < 1.15


@pytest.mark.parametrize("ratio", ["4", "1.5", "0.125", "0.01"])
def test_a_split_changes_a_backtests_equity_by_no_more_than_the_cost_of_selling_a_fraction(tmp_path, ratio):
    def run(name, bars, **tables):
        data, out = write_folder(tmp_path / name, {"AAA": bars, "SPY": flat()}, **tables), tmp_path / f"{name}-out"
        days = ("--from", "2025-03-03", "--to", "2025-03-07")
        bullpen("backtest", "--data", data, "--profile", "cautious", "--out", out, "--cash", 102_000, *days).ok()
        books = Audit(data, out, "cautious", cash=102_000)
        assert books.run() == []
        return books

    whole = run("whole", rising())
    split = run("split", scaled(rising(), "2025-03-05", 1 / float(ratio)), splits=[f"AAA,2025-03-05,{ratio}"])
    assert split.held_through == [("AAA", "2025-03-05")]
    assert [fill["reason"] for fill in split.fills] == ["entry", *(["split"] if ratio != "4" else [])]
    assert abs(dict(split.closes)["2025-03-05"] - dict(whole.closes)["2025-03-05"]) < 2


def test_a_split_on_a_day_with_no_bar_is_no_gain(tmp_path):
    bars = scaled(rising(), "2025-03-05", 1 / 4)
    del bars["2025-03-05"]
    data = write_folder(tmp_path / "data", {"AAA": bars, "SPY": flat()}, splits=["AAA,2025-03-05,4"])
    bullpen("backtest", "--data", data, "--profile", "cautious", "--out", tmp_path / "out", "--from", "2025-03-03").ok()
    days = {row["date"]: row for row in rows(tmp_path / "out" / "equity.csv")}
    assert days["2025-03-05"]["equity"] == days["2025-03-04"]["equity"] != days["2025-03-04"]["cash"]
