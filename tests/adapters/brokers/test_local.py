from datetime import datetime
from decimal import Decimal as D

import pytest

from bot.adapters.brokers.local import LocalBroker
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed
from bot.adapters.files.folder import load_dataset
from bot.adapters.stores.memory import MemoryStore
from bot.core.calendar import Calendar
from bot.core.errors import BadInput, Rejected
from bot.core.market import STOCKS
from bot.core.orders import OrderRequest
from tests.support.markets import flat, scaled, write_folder

CALENDAR = Calendar(STOCKS)
QUIET = flat("2025-03-03", "2025-03-14", 100)


class Floor:
    """A broker with $100,000 on Monday 3 March at 09:35. AAA stands at 100 unless a test says otherwise."""

    def __init__(self, folder, bars, **tables):
        self.clock, self.store, self.sent = SimulatedClock(None), MemoryStore(), 0
        self.feed = RecordedFeed(load_dataset(write_folder(folder, {"AAA": bars}, **tables)), self.clock, CALENDAR)
        self.at("03T09:35")

    def at(self, when):
        """Each moment gets a new broker, as each command does."""
        self.clock.moment = datetime.fromisoformat(f"2025-03-{when}").replace(tzinfo=CALENDAR.zone)
        self.broker = LocalBroker("p", self.feed, self.clock, CALENDAR, self.store)
        return self.broker

    def send(self, side, kind, qty, **prices):
        self.sent += 1
        prices = {name: D(value) for name, value in prices.items()}
        return self.broker.submit(OrderRequest(f"c{self.sent}", "AAA", side, kind, D(qty), **prices))

    def hold(self, qty):
        self.send("buy", "market", qty)
        return self.send("sell", "trailing_stop", qty, trail_pct=10)

    def sales(self):
        return [(a.qty, a.price) for a in self.broker.activities("a0") if getattr(a, "side", "") == "sell"]


def test_a_round_trip_pays_the_spread_the_slippage_and_the_fee(tmp_path):
    floor = Floor(tmp_path, QUIET)
    floor.send("buy", "limit", 100, limit_price="100.30")
    assert floor.broker.account().cash == 100_000 - 10_003
    floor.send("sell", "market", 100)
    assert floor.broker.account().cash == 100_000 - 10_003 + 9997 - D("0.30")


@pytest.mark.parametrize(("limit", "status"), [("100.01", "filled"), ("100.00", "working")])
def test_a_limit_order_fills_only_when_it_reaches_the_ask_and_never_above_its_limit(tmp_path, limit, status):
    floor = Floor(tmp_path, QUIET)
    assert floor.send("buy", "limit", 1, limit_price=limit).status == status
    assert floor.broker.account().cash == 100_000 - (D(limit) if status == "filled" else 0)


@pytest.mark.parametrize("looked_at", [None, "03T15:59", "03T16:20"])
def test_a_day_order_ends_at_the_close(tmp_path, looked_at):
    floor = Floor(tmp_path, scaled(QUIET, "2025-03-04", 0.9))
    order = floor.send("buy", "limit", 1, limit_price=95)
    if looked_at:
        floor.at(looked_at).history()
    assert floor.at("04T10:00").order_by_id("AAA", order.id).status == "cancelled"


def test_an_order_sent_after_the_close_waits_for_the_next_open(tmp_path):
    floor = Floor(tmp_path, QUIET)
    floor.at("07T17:00")
    order = floor.send("buy", "market", 1)
    assert floor.at("09T12:00").order_by_id("AAA", order.id).status == "working"
    assert floor.at("10T09:30").order_by_id("AAA", order.id).status == "filled"


@pytest.mark.parametrize(
    ("bar", "sales"),
    [
        ([100, 100, 90.01, 95], []),
        ([100, 100, 90, 95], [(10, D("89.97"))]),
        ([80, 99, 79, 95], [(10, D("79.97"))]),
        ([100, 120, 99, 108], [(10, D("107.96"))]),
        ([100, 120, 99, 108.01], []),
    ],
    ids=["just above", "touched", "gap", "closed at the raised stop", "the low may have come before the high"],
)
def test_a_stop_fills_at_its_level_or_at_a_gaps_open(tmp_path, bar, sales):
    floor = Floor(tmp_path, QUIET | {"2025-03-04": bar})
    floor.hold(10)
    floor.at("04T16:20")
    assert floor.sales() == sales


def test_a_stop_follows_the_high_and_never_comes_down(tmp_path):
    floor = Floor(tmp_path, QUIET | {"2025-03-04": [100, 110, 100, 105]})
    floor.hold(10)
    assert [order.stop_price for order in floor.at("14T16:20").open_orders()] == [99]


def test_a_stop_holds_its_shares_until_it_is_cancelled(tmp_path):
    floor = Floor(tmp_path, QUIET)
    stop = floor.hold(10)
    with pytest.raises(Rejected, match="only 0 of 10 AAA are free"):
        floor.send("sell", "market", 1)
    floor.broker.cancel(stop)
    assert floor.send("sell", "market", 10).status == "filled"


def test_it_lends_neither_cash_nor_shares(tmp_path):
    floor = Floor(tmp_path, QUIET)
    floor.send("buy", "limit", 1000, limit_price=99)
    for side in ("buy", "sell"):
        with pytest.raises(Rejected):
            floor.send(side, "market", 10)


@pytest.mark.parametrize(
    ("ratio", "factor", "qty", "shares", "fraction"),
    [
        ("4", 1 / 4, 10, 40, None),
        ("3:2", 2 / 3, 11, 16, "0.5"),
        ("1:3", 3, 30, 10, None),
        ("0.3333", 3, 300, 100, None),
        ("1:8", 8, 13, 1, "0.625"),
        ("1:1000", 1000, 4, 0, "0.004"),
    ],
)
def test_a_split_keeps_the_value_and_the_stop_and_pays_cash_for_a_fraction(
    tmp_path, ratio, factor, qty, shares, fraction
):
    floor = Floor(tmp_path, scaled(QUIET, "2025-03-05", factor), splits=[f"AAA,2025-03-05,{ratio}"])
    floor.hold(qty)
    before, broker = floor.broker.account().equity, floor.at("05T16:20")
    assert sum(position.qty for position in broker.positions().values()) == shares
    assert [sold for sold, _ in floor.sales()] == ([D(fraction)] if fraction else [])
    assert abs(broker.account().equity - before) < D("0.25")
    stops = [(order.qty, float(order.stop_price)) for order in broker.open_orders()]
    assert stops == ([(shares, pytest.approx(90 * factor, rel=1e-3))] if shares else [])


def test_a_dividend_goes_to_shares_held_before_its_ex_date(tmp_path):
    floor = Floor(tmp_path, QUIET, dividends=["AAA,2025-03-03,9", "AAA,2025-03-08,0.25"])
    floor.hold(10)
    cash = floor.broker.account().cash
    assert [floor.at(when).account().cash - cash for when in ("07T16:20", "10T09:30", "14T16:20")] == [0, 2.5, 2.5]


def test_no_price_is_seen_before_its_time(tmp_path):
    floor = Floor(tmp_path, QUIET | {"2025-03-04": [101, 109, 101, 105]})
    floor.hold(1)
    prices = [floor.at(when).positions()["AAA"].price for when in ("04T09:29", "04T09:30", "04T15:58", "04T15:59")]
    assert prices == [100, 101, 101, 105]


def test_damaged_books_are_named_and_never_replaced_by_a_new_account(tmp_path):
    floor = Floor(tmp_path, QUIET)
    floor.store.write("memory/p/broker.json", b'{"v": 1, "cash')
    with pytest.raises(BadInput, match=r"memory/p/broker\.json: .* damaged"):
        floor.broker.account()
