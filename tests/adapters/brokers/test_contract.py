"""What the gateway relies on from every broker.

A rig has `broker`, `clock` (simulated, six hours before a close), `set_price(symbol, price)`, a `symbol` of its
`market_name`, `has_day_orders`, and an account with $100,000 and no position.
Fills may cost a little in spread and fees, so prices are compared loosely and cash exactly.
"""

from contextlib import suppress
from decimal import Decimal

import pytest

from bot.adapters.brokers.local import LocalBroker
from bot.adapters.stores.memory import MemoryStore
from bot.core.calendar import Calendar
from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.market import STOCKS
from bot.core.money import cents
from bot.core.orders import Execution
from tests.support.alpaca_rig import DAY_S, HOUR_S, AlpacaRig, request
from tests.support.binance_rig import BinanceRig


def local_on_live_feeds(proxy):
    rig = AlpacaRig(proxy)
    rig.broker = LocalBroker("cautious", rig.feed(), rig.clock, Calendar(STOCKS), MemoryStore())
    return rig


RIGS = {"alpaca": AlpacaRig, "local": local_on_live_feeds, "binance": BinanceRig}


@pytest.fixture(params=RIGS)
def rig(request, proxy):
    rig = RIGS[request.param](proxy)
    rig.set_price(rig.symbol, 200)
    return rig


def send(rig, client_id, side, qty, type="market", **prices):
    rig.broker.submit(request(client_id, side, qty, type, rig.symbol, **prices))
    return read(rig, client_id)


def read(rig, client_id):
    rig.clock.sleep(rig.broker.venue.read_lag_s + 1)
    return rig.broker.order(rig.symbol, client_id)


def move(rig, *prices):
    for price in prices:
        rig.clock.sleep(60)
        rig.set_price(rig.symbol, price)
    rig.clock.sleep(60)


def held(rig):
    return {symbol: position.qty for symbol, position in rig.broker.positions().items()}


def near(price):
    return pytest.approx(Decimal(price), rel=Decimal("0.002"))


def test_a_new_account_is_empty_and_keeps_its_identity(rig):
    broker = rig.broker
    assert (broker.account().cash, broker.account().equity, broker.account().blocked) == (100_000, 100_000, False)
    assert (held(rig), list(broker.open_orders()), list(broker.activities(broker.history().cursor))) == ({}, [], [])
    assert broker.identity() == broker.identity()
    assert broker.order(rig.symbol, "never-sent") is None


def test_it_knows_its_assets_and_its_hours(rig):
    assert (rig.broker.asset(rig.symbol).tradable, rig.broker.asset("NONE")) == (True, None)
    assert rig.broker.seconds_to_close() == 6 * HOUR_S
    rig.clock.sleep(6 * HOUR_S + 1)
    assert rig.broker.seconds_to_close() == {"stocks": None, "crypto": DAY_S - 1}[rig.market_name]


def test_a_marketable_limit_fills_within_its_limit_and_is_found_by_either_id(rig):
    order = send(rig, "buy", "buy", 10, "limit", limit_price="200.60")
    assert (order.status, order.filled_qty, order.symbol, order.client_id) == ("filled", 10, rig.symbol, "buy")
    assert rig.broker.order_by_id(rig.symbol, order.id) == order
    position = rig.broker.positions()[rig.symbol]
    assert (position.qty, position.price, position.market) == (10, 200, rig.market_name)
    assert 200 <= position.average_cost <= Decimal("200.60")


def test_a_low_limit_rests_until_it_is_cancelled_and_then_never_fills(rig):
    order = send(rig, "buy", "buy", 10, "limit", limit_price=190)
    assert (order.status, list(rig.broker.open_orders())) == ("working", [order])
    rig.broker.cancel(order)
    assert read(rig, "buy").status == "cancelled"
    move(rig, 180)
    assert (held(rig), list(rig.broker.open_orders())) == ({}, [])


def test_a_limit_lasts_for_the_day_where_the_venue_has_such_orders_and_a_stop_outlasts_it(rig):
    send(rig, "buy", "buy", 10)
    send(rig, "stop", "sell", 10, "trailing_stop", trail_pct=10)
    send(rig, "low", "buy", 1, "limit", limit_price=150)
    rig.clock.sleep(DAY_S)
    assert (read(rig, "low").status, read(rig, "stop").status) == (
        "cancelled" if rig.has_day_orders else "working",
        "working",
    )


def test_the_id_of_an_open_order_cannot_be_used_twice(rig):
    send(rig, "buy", "buy", 10, "limit", limit_price=190)
    with pytest.raises(OutcomeUnknown):
        send(rig, "buy", "buy", 10, "limit", limit_price=190)
    assert len(rig.broker.open_orders()) == 1


def test_cancelling_a_filled_order_changes_nothing(rig):
    order = send(rig, "buy", "buy", 10)
    with suppress(Rejected):
        rig.broker.cancel(order)
    assert (read(rig, "buy").status, held(rig)) == ("filled", {rig.symbol: 10})


def test_a_trailing_stop_rises_never_falls_and_fires(rig):
    send(rig, "buy", "buy", 10)
    stop = send(rig, "stop", "sell", 10, "trailing_stop", trail_pct=10)
    assert (stop.is_stop, stop.trail_pct, stop.stop_price) == (True, 10, 180)
    move(rig, 220, 205)
    assert (read(rig, "stop").stop_price, held(rig)) == (198, {rig.symbol: 10})
    move(rig, 197)
    assert (read(rig, "stop").status, held(rig)) == ("filled", {})


def test_a_gap_passes_through_a_fixed_stop(rig):
    send(rig, "buy", "buy", 10)
    send(rig, "stop", "sell", 10, "stop", stop_price=180)
    cursor = rig.broker.history().cursor
    move(rig, 150)
    assert [(fill.side, fill.price) for fill in rig.broker.activities(cursor)] == [("sell", near(150))]


def test_shares_under_a_stop_can_be_sold_only_once_it_is_cancelled(rig):
    send(rig, "buy", "buy", 10)
    stop = send(rig, "stop", "sell", 10, "trailing_stop", trail_pct=10)
    with pytest.raises(Rejected):
        send(rig, "early", "sell", 4)
    assert read(rig, "early") is None
    rig.broker.cancel(stop)
    assert (read(rig, "stop").status, read(rig, "stop").stop_price) == ("cancelled", 180)
    assert (send(rig, "sell", "sell", 4).status, held(rig)) == ("filled", {rig.symbol: 6})


def test_an_order_that_cannot_be_paid_for_is_rejected(rig):
    with pytest.raises(Rejected):
        send(rig, "buy", "buy", 1_000_000, "limit", limit_price=201)
    assert (read(rig, "buy"), held(rig)) == (None, {})


def test_activities_leave_out_the_past_keep_their_ids_and_explain_the_cash(rig):
    send(rig, "before", "buy", 3)
    cursor, cash = rig.broker.history().cursor, rig.broker.account().cash
    bought = send(rig, "buy", "buy", 10)
    move(rig, "207.13")
    sold = send(rig, "sell", "sell", 13)
    buy, sale = rig.broker.activities(cursor)
    assert isinstance(buy, Execution)
    assert [(fill.order_id, fill.qty) for fill in (buy, sale)] == [(bought.id, 10), (sold.id, 13)]
    assert list(rig.broker.activities(buy.id)) in ([sale], [buy, sale])
    change = cents(sale.qty * sale.price) - cents(buy.qty * buy.price) - buy.fee - sale.fee
    assert rig.broker.account().cash == cash + change
