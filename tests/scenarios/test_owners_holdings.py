"""What the account came with, or the owner buys by hand, is left alone until a MANAGE line hands it over."""

import math
from decimal import Decimal

import msgspec

from bot.core import events as e
from bot.ledger.chain import Head, seal
from tests.support.live_desk import trend


def stock_the_account(desk):
    for symbol, daily_pct in (("JNJ", 0.15), ("XOM", 0.15), ("MSFT", 0.15)):
        desk.market.set_history(symbol, trend(200, daily_pct))
    desk.books.hold("JNJ", 50, 220)  # Past the loss cut.
    desk.books.hold("XOM", 200, 100)  # Far over an ordinary position.
    desk.books.hold("MSFT", -5, 200)
    desk.books.hold("BTC/USD", 1, 5000)


def holdings_by_doctor(desk):
    found = desk.bullpen("doctor", "--json").json["profiles"]["cautious"]
    return {each["detail"].split()[1]: each["detail"] for each in found if each["check"] == "holdings"}


def test_the_owners_holdings_are_shown_and_never_touched_until_they_are_handed_over(desk):
    stock_the_account(desk)
    own_stop = desk.books.manual("sell", "XOM", 20, "stop", stop_price=100)
    before = dict(desk.books.positions)
    told = holdings_by_doctor(desk.at("09:00"))
    assert "sell them all, as $200.00 is 9.1% below" in told["JNJ"]
    assert "at least half" in told["XOM"]
    assert "buy them back" in told["MSFT"]
    assert "sell them all" in told["BTC-USD"]
    for when in ("09:35", "12:42", "16:32"):
        assert desk.run(when).ok().json["alerts"] == []
    assert desk.books.positions == before | {"AAPL": 29}
    assert [order.symbol for order in desk.books.open_orders()] == [own_stop.symbol, "AAPL"]
    assert "MANAGE: cautious JNJ" in desk.journal()
    assert "not managed" in desk.bullpen("status").out
    assert holdings_by_doctor(desk) == told
    assert "cautious" not in desk.at("19:53").bullpen("workflow", "due", "--json").ok().out

    desk.control("STATUS: PAUSED", "MANAGE: cautious ALL")
    desk.run("Tue 09:35").ok()
    desk.control("STATUS: RISK_OFF", "- **Manage:** Cautious jnj, btc/usd")
    desk.run("10:35").ok()
    assert desk.books.positions == {"XOM": 200, "MSFT": -5, "AAPL": 29}
    desk.control("STATUS: RISK_OFF", "MANAGE: cautious ALL")
    desk.run("11:35").ok()
    desk.control("STATUS: RISK_OFF")
    desk.run("12:35").ok()
    assert desk.books.positions == {"XOM": 200, "AAPL": 29}
    desk.assert_books_agree()


def test_the_owners_holding_is_not_topped_up_or_sold_by_a_plan_or_a_command_and_counts_towards_the_caps(make_desk):
    desk = make_desk(rising=("AAPL", "JNJ"), falling=())
    desk.replace("policy/instruments.csv", "Health Care", "Information Technology")
    desk.books.hold("AAPL", 480, 200)
    desk.at("09:00").plan_buy("AAPL", 1, 201)
    assert "OWNERS_HOLDING" in [each["code"] for each in desk.run("09:35").ok().json["violations"]]
    desk.at("Tue 09:00").plan_buy("JNJ", 24, 201)
    assert "SECTOR" in [each["code"] for each in desk.run("09:35").ok().json["violations"]]
    desk.plan_sales({"action": "exit", "symbol": "AAPL"})
    desk.run("10:35").ok()
    desk.control("STATUS: RISK_OFF")
    ran = desk.bullpen("trade", "sell", "--symbol", "AAPL", "--profile", "cautious")
    assert (ran.code, "OWNERS_HOLDING" in ran.out) == (3, True)
    assert not desk.alpaca.asked("POST /v2/orders")


def test_when_the_owner_adds_to_our_holding_only_our_shares_are_trimmed_and_cut_and_at_our_cost(holding):
    holding.books.hold("AAPL", 30, 250)  # The broker's average cost is now far past the loss cut.
    holding.run().ok()
    assert (holding.books.positions["AAPL"], holding.books.covered("AAPL")) == (54, 24)
    holding.plan_sales({"action": "trim", "symbol": "AAPL", "qty": 10})
    holding.run("11:00").ok()
    assert (holding.books.positions["AAPL"], holding.books.covered("AAPL")) == (44, 14)
    holding.set_price("AAPL", 187)
    holding.run("12:00").ok()
    assert holding.books.covered("AAPL") == 14
    holding.set_price("AAPL", 185)
    for when in ("13:00", "16:20", "Wed 09:35"):
        assert holding.run(when).ok().json["alerts"] == []
        assert (holding.books.positions, holding.books.open_orders()) == ({"AAPL": 30}, [])


def test_research_sizes_a_trim_on_the_desks_shares_alone(desk):
    desk.books.hold("AAPL", 120, 200)
    desk.hand_over()
    desk.run("07:00").ok()
    desk.control("STATUS: ACTIVE")
    desk.books.hold("AAPL", 40, 200)
    desk.run("09:35").ok()
    assert (desk.books.positions["AAPL"], desk.books.covered("AAPL")) == (100, 60)


def test_the_owners_sales_take_the_owners_shares_first_and_then_ours(holding):
    holding.books.hold("AAPL", 10, 200)
    holding.books.manual("sell", "AAPL", 6)
    holding.run().ok()
    assert (holding.books.positions["AAPL"], holding.books.covered("AAPL")) == (28, 24)
    holding.books.cancel(holding.books.open_orders()[0])
    holding.books.manual("sell", "AAPL", 9)
    holding.run("11:00").ok()
    assert holding.books.positions == {"AAPL": 19}
    holding.assert_books_agree()


def test_the_owners_buy_gets_no_stop_while_the_list_of_fills_is_down(holding):
    holding.alpaca.fail("GET /v2/account/activities", times=math.inf)
    holding.books.hold("AAPL", 10, 200)
    holding.books.hold("KO", 10, 220)
    holding.set_price("AAPL", 185)
    holding.run()
    assert (holding.books.positions, holding.books.open_orders()) == ({"AAPL": 10, "KO": 10}, [])


def test_shares_that_nothing_explains_are_the_owners_once_accepted(holding):
    holding.books.positions["KO"], holding.books.costs["KO"] = Decimal(10), Decimal(220)
    (alert,) = holding.run().ok().json["alerts"]
    holding.control("STATUS: RISK_OFF", f"ACK: cautious {alert['id']}")
    assert holding.run("11:00").ok().json["alerts"] == []
    assert holding.books.positions["KO"] == 10
    assert not holding.orders(symbol="KO")


def test_a_manage_line_with_a_remark_or_no_profile_is_a_mistake_and_hands_nothing_over(desk):
    desk.books.hold("KO", 10, 220)
    desk.control("STATUS: RISK_OFF", "MANAGE: KO", "MANAGE: cautious KO but not all", "MANAGE: aggro ALL")
    ran = desk.run("09:35")
    assert (ran.code, ran.err.count("MANAGE: cautious ALL")) == (2, 2)
    assert desk.books.positions == {"KO": 10}


def test_a_ledger_of_version_1_goes_on_managing_what_it_adopted_and_what_was_bought_by_hand(desk):
    desk.books.hold("KO", 10, 200)
    desk.books.hold("JNJ", 5, 200)
    desk.control("STATUS: PAUSED")
    desk.run("09:35").ok()
    (opened,) = (msgspec.convert(event, e.AccountOpened) for event in desk.events("AccountOpened"))
    adopted = msgspec.structs.replace(opened, positions=opened.positions[:1], cash=opened.cash + 1000)
    by_hand = e.Filled(opened.cursor, desk.now(), "o", "JNJ", "buy", Decimal(5), Decimal(200), Decimal(0), "manual")
    first, head = seal(e.Entry(1, 1, desk.now(), adopted), "")
    second, head = seal(e.Entry(1, 2, desk.now(), by_hand), head)
    desk.edit({"memory/cautious/ledger/2026-03.jsonl": (first + second).decode()})
    desk.edit({"memory/cautious/ledger/head.json": msgspec.json.encode(Head(1, 2, head)).decode()})
    desk.control("STATUS: RISK_OFF")
    desk.books.hold("XOM", 3, 200)
    desk.run("10:35").ok()
    assert {symbol: desk.books.covered(symbol) for symbol in desk.books.positions} == {"KO": 10, "JNJ": 5, "XOM": 0}


def test_a_position_that_one_answer_lacks_is_still_adopted(desk):
    desk.books.hold("KO", 10, 200)
    missing = desk.books.unlisted_positions
    desk.alpaca.on("GET /v2/account/activities", lambda _: missing.add("KO"))
    desk.alpaca.on("GET /v2/positions", lambda _: missing.clear(), done=True, when=lambda _: missing)
    assert desk.run("08:00").ok().json["alerts"] == []
    assert [symbol for symbol, *_ in desk.events("AccountOpened")[0]["positions"]] == ["KO"]


def test_a_delisted_holding_of_the_owners_leaves_the_equity_as_it_leaves_the_brokers(desk):
    desk.market.set_history("GONE", trend(200, 0))
    desk.books.hold("GONE", 10, 200)
    desk.run("16:20").ok()
    del desk.at("Tue 07:00").market.prices["GONE"]
    desk.run("16:20").ok()
    assert Decimal(desk.events("DayClosed")[-1]["equity"]) == desk.books.equity()


def test_handing_over_allstate_as_advised_hands_over_nothing_else(desk):
    for symbol in ("ALL", "KO", "JNJ"):
        desk.books.hold(symbol, 10, 200)
    assert "`MANAGE: cautious $ALL`" in holdings_by_doctor(desk)["ALL"]
    desk.control("STATUS: RISK_OFF", "MANAGE: cautious $ALL", "MANAGE: cautious JNJ, ALL,")
    desk.run("09:35").ok()
    assert {order.symbol for order in desk.books.open_orders()} == {"ALL", "JNJ"}
