"""What goes wrong with orders and books, each through `bullpen run` against the stand-in Alpaca."""

import json
import math
from decimal import Decimal

import pytest

from tests.support.alpaca_market import DAY
from tests.support.feeds import Edgar, company_facts


def refusals(ran):
    return [violation["code"] for violation in ran.json["violations"]]


def test_an_order_accepted_and_answered_with_504_exists_once_after_a_rerun(live):
    live.run("08:00").ok()
    live.alpaca.fail("POST /v2/orders", 504, done=True)
    # The look-up that would settle it fails too, so the job ends without knowing.
    live.alpaca.fail("GET /v2/orders:*", times=math.inf, when=lambda _: live.orders())
    assert live.run("09:35").code == 1
    live.alpaca.heal()
    live.run("09:37").ok()
    assert len(live.orders("buy")) == 1
    live.assert_books_agree()


def test_two_runs_that_overlap_send_one_order(live):
    live.run("08:00").ok()
    live.at("09:35").books.fill_in_pieces("AAPL", (1, 24))
    clones = live.fresh_clone(), live.fresh_clone()
    with live.real_time():
        runs = [live.start(clone=clone) for clone in clones]
        said = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0], said
    assert len(live.orders("buy")) == 1
    live.assert_books_agree()


@pytest.mark.parametrize("edit", [{"qty": "48"}, {"thesis": "In other words."}])
def test_a_plan_edited_after_its_buy_filled_buys_nothing_more(desk, edit):
    desk.run("09:35").ok()
    path, plan = desk.plan()
    plan["intents"][0] |= edit
    desk.edit({path: json.dumps(plan)})
    desk.run("12:30").ok()
    assert len(desk.events("PlanAdopted")) == 2
    assert len(desk.orders("buy")) == 1


def test_a_death_between_the_fill_and_the_stop_is_mended_by_the_next_run(live):
    live.run("08:00").ok()
    live.kill_at("POST /v2/orders", "09:35", done=True)
    assert (live.books.positions, live.books.covered("AAPL")) == ({"AAPL": 24}, 0)
    live.run("09:41").ok()
    assert len(live.orders("buy")) == 1
    live.assert_books_agree()


def test_a_death_between_cancelling_the_stop_and_selling_is_finished_by_the_next_run(live):
    live.run("09:35").ok()
    live.at("10:00").set_price("AAPL", 185)
    live.kill_at("DELETE /v2/orders/*", done=True)
    assert (live.books.positions, live.books.covered("AAPL")) == ({"AAPL": 24}, 0)
    live.at("10:06").set_price("AAPL", 195)  # An exit that was begun is finished, though its cause has passed.
    live.run().ok()
    assert not live.books.positions
    live.assert_books_agree()


def test_an_order_that_fills_in_pieces_over_eight_minutes_is_covered_when_the_run_ends(desk):
    desk.at("09:00").plan_buy("AAPL", 30, 201)
    desk.books.fill_in_pieces("AAPL", (5, 4), (25, 6), (45, 5), (200, 5), (480, 10))
    desk.books.cancel_delay_s = 17
    desk.alpaca.on(
        "POST /v2/orders",
        lambda _: desk.books.fill_in_pieces("AAPL", (10, 3), (430, 12)),
        when=lambda request: request.json()["side"] == "buy" and desk.orders(),
    )
    desk.run("09:35").ok()
    desk.at("09:45")
    assert [(order.qty, order.filled_qty) for order in desk.orders("buy")] == [(30, 15), (15, 3)]
    assert desk.books.covered("AAPL") == 18
    desk.assert_books_agree()


def test_the_second_attempt_orders_only_the_rest(desk):
    desk.books.fill_in_pieces("AAPL", (1, 12))
    desk.run("09:35").ok()
    assert [(order.qty, order.status) for order in desk.orders("buy")] == [(24, "canceled"), (12, "filled")]
    desk.assert_books_agree()


def test_a_symbol_gets_a_third_stop_and_a_second_sale_in_one_day(holding):
    for _ in range(2):
        holding.books.cancel(holding.books.open_orders()[0])
        holding.run().ok()
    holding.plan_sales({"action": "trim", "symbol": "AAPL", "qty": 4})
    holding.run("11:00").ok()
    assert len(holding.orders("sell")) == 5
    holding.set_price("AAPL", 185)
    holding.run("12:00").ok()
    assert [order.filled_qty for order in holding.orders("sell", "market")] == [4, 20]
    holding.assert_books_agree()


def test_a_stop_that_fills_while_it_is_cancelled_leaves_no_sale_stop_or_short(holding):
    holding.set_price("AAPL", 185)
    holding.books.fills_on_cancel.add("AAPL")
    holding.books.lag_reads(3)
    holding.run("10:01").ok()
    assert [(order.type, order.status) for order in holding.orders("sell")] == [("trailing_stop", "filled")]
    assert not holding.books.positions
    holding.assert_books_agree()


def test_a_cancel_stuck_overnight_gets_one_alert_and_no_replacement_while_others_exit(make_desk):
    desk = make_desk(rising=("AAPL", "JNJ"))
    desk.run("09:35").ok()
    desk.books.stuck_cancels.add("AAPL")
    for symbol in ("AAPL", "JNJ"):
        desk.set_price(symbol, 185)
    for when in ("12:30", "16:20", "Tue 08:00", "09:35"):
        desk.run(when)
    assert desk.books.positions == {"AAPL": 24}
    assert [order.status for order in desk.orders("sell", symbol="AAPL")] == ["pending_cancel"]
    assert desk.alerts() == ["CANCEL_STUCK"]
    desk.books.stuck_cancels.clear()
    assert desk.run("10:00").ok().json["alerts"] == []
    assert not desk.books.positions


def test_an_orphan_stop_and_a_manual_order_elsewhere_do_not_hold_up_the_loss_cut(make_desk):
    desk = make_desk(rising=("AAPL", "JNJ"))
    desk.run("09:35").ok()
    desk.books.hold("JNJ", -24, 200)
    desk.books.manual("buy", "KO", 5, "limit", limit_price=150)
    desk.set_price("AAPL", 185)
    desk.run("12:30").ok()
    assert not desk.books.positions
    assert {order.symbol for order in desk.books.open_orders()} == {"KO"}
    assert desk.alerts() == ["FOREIGN_ORDER"]


def test_a_gap_above_the_plans_maximum_buys_nothing(desk):
    desk.run("08:00").ok()
    desk.at("09:30").set_price("AAPL", 210)
    assert refusals(desk.run("09:35").ok()) == ["MAX_PRICE"]
    assert not desk.orders()


def test_a_wide_spread_is_refused_and_later_bought_and_values_nothing(desk):
    desk.books.hold("KO", 400, 200)
    desk.market.set_history("KO", [200, 201] * 30 + [200] * 3)
    desk.at("09:00").plan_buy("AAPL", 24, 210)
    for symbol in ("AAPL", "KO"):
        desk.market.set_quote(symbol, 180, 189)
        desk.market.spreads[symbol] = 9
    assert refusals(desk.run("09:35").ok()) == ["SPREAD"]
    assert Decimal(desk.events("BuyJudged")[0]["facts"]["exposure"]["equity"]) == 100_000
    desk.at("10:00").set_price("AAPL", 200)
    desk.run().ok()
    assert desk.books.positions == {"KO": 400, "AAPL": 24}
    assert desk.alerts() == []


def test_a_top_up_refused_as_a_wash_trade_leaves_the_old_shares_protected(holding):
    holding.books.trailing_stops_wash = True
    holding.plan_buy("AAPL", 10, 201)
    holding.run().ok()
    assert "wash trade" in holding.journal()
    assert not holding.alpaca.asked("DELETE *")
    assert holding.books.positions == {"AAPL": 24}
    holding.assert_books_agree()


def test_a_holding_is_sold_the_day_before_a_split(holding):
    holding.market.add_split("AAPL", holding.today() + 2 * DAY, 2)
    holding.run().ok()
    assert holding.books.positions
    holding.run("Wed 09:35").ok()
    assert not holding.books.positions
    assert "it splits on 2026-03-05" in holding.journal().lower()


def test_an_unannounced_split_causes_no_loss_cut_and_labels_the_result(holding):
    holding.at("Wed 09:00").set_price("AAPL", 100)
    holding.market.add_split("AAPL", holding.today(), 2)
    holding.run("09:35").ok()
    assert [fill["reason"] for fill in holding.events("Filled")] == ["entry", "stop"]
    assert "not a real gain or loss" in holding.journal()


def test_shares_that_outlive_an_unannounced_split_are_not_cut(holding):
    holding.at("Wed 09:00").books.cancel(holding.books.open_orders()[0])
    holding.set_price("AAPL", 100)
    holding.market.add_split("AAPL", holding.today(), 2)
    holding.control("STATUS: RISK_OFF")
    holding.run("09:35").ok()
    assert holding.books.positions == {"AAPL": 24}
    holding.assert_books_agree()


@pytest.mark.parametrize("cause", ["day 85", "trim"])
def test_a_new_stop_after_a_decline_keeps_the_floor(holding, cause):
    holding.set_price("AAPL", 220)
    holding.set_price("AAPL", 205)
    (old,) = holding.books.open_orders()
    if cause == "trim":
        holding.plan_sales({"action": "trim", "symbol": "AAPL", "qty": 12})
    else:
        holding.at("2026-05-26 10:00")
    holding.run().ok()
    (new,) = holding.books.open_orders()
    assert new is not old
    assert new.stop_price >= old.stop_price == 198
    holding.assert_books_agree()


def test_the_report_warns_of_a_holdings_earnings_tomorrow(holding):
    holding.edit(holding.earnings_file({"AAPL": holding.today() + DAY}))
    holding.run("16:20").ok()
    assert "AAPL reports earnings on 2026-03-04" in holding.journal()


def test_an_account_body_that_gains_and_loses_fields_does_not_stop_the_run(desk):
    desk.books.account_fields = {"status": "PAPER_ONLY", "crypto_status": "SOMETHING_NEW", "novel": {"a": [1]}}
    desk.books.account_fields |= dict.fromkeys(("multiplier", "buying_power", "shorting_enabled"))
    desk.run("09:35").ok()
    assert desk.books.positions == {"AAPL": 24}


@pytest.mark.parametrize("status", [500, 200, None])
def test_a_failed_positions_call_is_never_an_empty_book(holding, status):
    before = len(holding.events())
    holding.alpaca.fail("GET /v2/positions", status, times=math.inf)
    ran = holding.run()
    assert ran.code == 1
    assert "positions" in ran.err
    assert len(holding.events()) == before
    holding.assert_books_agree()


def test_a_dotted_symbol_is_one_symbol_throughout(make_desk, proxy):
    desk, edgar = make_desk(rising=("BRK.B",)), Edgar(proxy)
    edgar.companies["BRK-B"] = company_facts(Revenues=[("2025-01-01", "2025-12-31", 1000, "2026-02-20")])
    desk.env = edgar.env
    desk.replace("policy/earnings.csv", "BRK.B", "BRK-B")
    desk.run("09:35").ok()
    desk.run("16:20").ok()
    assert desk.books.positions == {"BRK.B": 24}
    assert any("companyfacts" in request.path for request in proxy.requests)
    assert all("BRK_B" in order.client_order_id for order in desk.orders())
    assert "Bought 24 BRK.B" in desk.journal().replace("\\", "")
    assert list(desk.events("DayClosed")[0]["prices"]) == ["BRK.B"]
    desk.assert_books_agree()
