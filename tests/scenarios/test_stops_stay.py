"""Whatever keeps a sale from going through, an order still rests under the shares."""

import math
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.support.live_desk import trend

RENEWAL_DAY = "2026-05-26 10:00"


@pytest.mark.parametrize(("last", "resting", "takes_market_orders"), [(185, "stop", False), (179, "limit", True)])
def test_an_order_rests_through_a_halt_and_fills_when_it_ends(holding, last, resting, takes_market_orders):
    books = holding.books
    if takes_market_orders:
        books._is_marketable = lambda order: False
    else:
        books.halted.add("AAPL")
    holding.set_price("AAPL", last)
    for when in ("10:00", "11:00"):
        holding.run(when)
        assert [(order.type, order.qty) for order in books.open_orders()] == [(resting, 24)]
    assert holding.alerts() == ["EXIT_UNFINISHED"]
    books.halted.clear()
    vars(books).pop("_is_marketable", None)
    holding.set_price("AAPL", 175)
    assert not books.positions
    assert holding.run("12:00").ok().json["alerts"] == []


@pytest.mark.parametrize("obstacle", ["untradable", "blocked"])
def test_no_stop_is_cancelled_for_a_sale_or_a_renewal_that_the_broker_would_refuse(holding, obstacle):
    settings = holding.market.assets["AAPL"] if obstacle == "untradable" else holding.books.account_fields
    settings |= {"tradable": False} if obstacle == "untradable" else {"trading_blocked": True}
    holding.run(RENEWAL_DAY)
    holding.set_price("AAPL", 185)
    holding.run("11:00")
    assert not holding.alpaca.asked("DELETE *")
    assert {"STOP_EXPIRING", "EXIT_UNFINISHED"} <= set(holding.alerts())
    settings.clear()
    holding.run("12:00").ok()
    assert not holding.books.positions


def test_429s_on_a_new_stop_sell_nothing(holding):
    holding.alpaca.fail("POST /v2/orders", 429, times=6)
    holding.run(RENEWAL_DAY).ok()
    assert holding.books.covered("AAPL") == 24
    assert all(request.json()["type"] != "market" for request in holding.alpaca.asked("POST /v2/orders"))


@pytest.mark.parametrize(("when", "price"), [(RENEWAL_DAY, 200), ("Tue 10:00", 185)])
def test_once_orders_stop_getting_through_no_further_stop_is_given_up(make_desk, when, price):
    desk = make_desk(rising=("AAPL", "JNJ"))
    desk.run("09:35").ok()
    desk.at(when).alpaca.fail("POST /v2/orders", 429, times=math.inf)
    for symbol in ("AAPL", "JNJ"):
        desk.set_price(symbol, price)
    assert desk.run().code == 1
    assert sorted(map(desk.books.covered, ("AAPL", "JNJ"))) == [0, 24]


def test_a_position_that_is_not_listed_keeps_its_stop_and_its_exit(holding):
    holding.set_price("AAPL", 185)
    holding.books.halted.add("AAPL")
    holding.run()
    holding.books.halted.clear()
    holding.books.unlisted_positions.add("AAPL")
    holding.run("11:00")
    assert (holding.books.covered("AAPL"), holding.events("ExitFinished")) == (24, [])
    assert "cancel" not in holding.journal().lower()
    holding.books.unlisted_positions.clear()
    holding.set_price("AAPL", 195)
    assert holding.run("12:00").ok().json["alerts"] == []
    assert not holding.books.positions


@pytest.mark.parametrize(("when", "price", "left"), [(RENEWAL_DAY, 200, 24), ("Tue 10:00", 185, 0)])
def test_a_position_that_leaves_the_list_just_after_its_stop_is_cancelled_still_gets_its_order(
    holding, when, price, left
):
    holding.at(when).set_price("AAPL", price)
    holding.alpaca.on("DELETE /v2/orders/*", lambda _: holding.books.unlisted_positions.add("AAPL"))
    holding.run()
    assert holding.books.positions.get("AAPL", 0) == holding.books.covered("AAPL") == left


def test_a_list_of_positions_that_stays_behind_does_not_make_a_trim_go_twice(holding):
    stale = []
    holding.alpaca.on("GET /v2/positions", lambda request: stale.append(holding.alpaca._answer(request)))
    holding.alpaca.on("GET /v2/positions", lambda _: stale[0], times=math.inf)
    holding.plan_sales({"action": "trim", "symbol": "AAPL", "qty": 10})
    for when in ("10:00", "11:00"):
        holding.run(when)
    assert holding.books.positions["AAPL"] == holding.books.covered("AAPL") == 14


def test_a_delisted_holding_is_accepted_once_and_then_counts_for_nothing(make_desk, tmp_path):
    desk = make_desk(rising=("GONE",))
    desk.replace("policy/instruments.csv", "Health Care", "Information Technology")
    for when in ("09:35", "16:20"):
        desk.run(when).ok()
    desk.at("Tue 07:00").books.open_orders()[0].status = "canceled"
    del desk.market.prices["GONE"]
    desk.market.assets["GONE"] = {"status": "inactive", "tradable": False}
    desk.market.set_history("KO", trend(200, 0.15))
    ran = desk.run("09:35")
    (alert,) = [alert for alert in ran.json["alerts"] if alert["symbol"] == "GONE"]
    assert (ran.code, alert["code"]) == (1, "NOT_TRADABLE")
    desk.control("STATUS: ACTIVE", f"ACK: cautious {alert['id']}")
    for when in ("12:30", "16:20", "Wed 09:35", "16:20"):
        desk.run(when).ok()
    assert len(desk.orders(symbol="GONE")) == 2
    assert "KO" in desk.books.positions
    assert Decimal(desk.events("DayClosed")[-1]["equity"]) == desk.books.equity()
    assert "cautious" not in desk.at("19:53").bullpen("workflow", "due", "--json").ok().out
    for command in (("status",), ("score", "--profile", "cautious"), ("site", "--out", tmp_path / "site")):
        desk.bullpen(*command).ok()


def test_a_fraction_of_a_share_keeps_no_job_awake_but_a_lost_stop_does(desk):
    desk.books.hold("AAPL", Decimal("10.5"), 200)
    desk.hand_over()
    for when in ("09:35", "12:42", "16:32"):
        desk.run(when).ok()
    assert desk.books.covered("AAPL") == 10
    assert "cautious" not in desk.at("18:53").bullpen("workflow", "due", "--json").ok().out
    desk.control("STATUS: PAUSED")
    desk.books.cancel(desk.books.open_orders()[0])
    desk.run("Tue 16:32")
    assert "cautious" in desk.at("18:53").bullpen("workflow", "due", "--json").ok().out


def test_after_hours_no_stop_is_renewed_while_the_owners_buy_bars_one_at_its_floor(holding):
    (stop,) = holding.books.open_orders()
    stop.expires_at = holding.now() + timedelta(days=3)
    holding.set_price("AAPL", 190)
    holding.books.manual("buy", "AAPL", 1, "limit", limit_price=150)
    holding.run("16:32")
    assert stop.is_open
