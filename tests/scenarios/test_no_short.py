"""A sale or a stop that arrives after its shares have gone, through `bullpen run` against the stand-in Alpaca."""

import math

import pytest

from tests.support.alpaca_market import Refusal
from tests.support.proxy import HangUp


def hold_up(desk, kind):
    """Orders of this type time out, and are kept so that the test can deliver one later."""
    held_up = []

    def keep(request):
        held_up.append(request.json())
        raise HangUp

    desk.alpaca.on("POST /v2/orders", keep, times=math.inf, when=lambda request: request.json()["type"] == kind)
    return held_up


def stall_a_loss_cut_until_the_stop_has_fired(holding):
    holding.set_price("AAPL", 185)
    held_up = hold_up(holding, "market")
    holding.run()
    holding.alpaca.heal()
    holding.at("10:30").set_price("AAPL", 170)
    return held_up[0]


def test_shorting_is_turned_off_before_the_first_order_and_again_if_the_owner_turns_it_on(holding):
    writes = [request.method for request in holding.alpaca.requests if request.method != "GET"]
    assert (writes, holding.books.no_shorting) == (["PATCH", "POST", "POST"], True)
    assert "Turned shorting off" in holding.journal()
    holding.books.no_shorting = False
    holding.set_price("AAPL", 185)
    holding.run().ok()
    assert holding.books.no_shorting
    assert [order.position_intent for order in holding.orders()] == [None, "sell_to_close", "sell_to_close"]


def test_while_shorting_cannot_be_turned_off_nothing_is_bought_but_losses_are_cut(desk):
    desk.books.hold("KO", 10, 220)
    desk.hand_over()
    desk.alpaca.fail("PATCH /v2/account/*", times=math.inf)
    ran = desk.run("09:35")
    assert (ran.code, desk.books.positions, desk.alerts()) == (1, {}, ["SHORTING_ON"])
    desk.alpaca.heal()
    assert desk.run("09:50").ok().json["alerts"] == []
    assert desk.books.positions == {"AAPL": 24}


def test_the_broker_refuses_a_sale_that_arrives_after_the_stop_has_fired(holding):
    late = stall_a_loss_cut_until_the_stop_has_fired(holding)
    with pytest.raises(Refusal):
        holding.books.submit(late)
    assert holding.run().ok().json["alerts"] == []
    assert not holding.books.positions


def test_a_short_that_the_broker_let_through_is_bought_back_by_the_next_run(holding):
    late = stall_a_loss_cut_until_the_stop_has_fired(holding)
    holding.books.no_shorting = False
    holding.books.submit(late | {"position_intent": None})
    assert holding.at("10:31").books.positions == {"AAPL": -24}
    assert holding.run().ok().json["alerts"] == []
    assert not holding.books.positions
    holding.assert_books_agree()


def test_a_short_is_bought_back_without_a_ledger_and_is_not_called_a_sale(holding, caplog):
    late = stall_a_loss_cut_until_the_stop_has_fired(holding)
    holding.books.no_shorting = False
    holding.books.submit(late | {"position_intent": None})
    ledger = "memory/cautious/ledger/2026-03.jsonl"
    holding.edit({ledger: holding.read(ledger) + "<<<<<<< HEAD\n"})
    assert holding.run("10:31").code == 2 and not holding.books.positions
    assert "It sent an order to buy 24 AAPL to contain a risk." in caplog.text


@pytest.mark.parametrize("owners", [24, 50])
def test_the_owners_shares_that_a_late_sale_took_are_bought_back(holding, owners):
    holding.books.hold("AAPL", owners, 200)
    holding.books.submit(stall_a_loss_cut_until_the_stop_has_fired(holding))
    for when in ("10:31", "11:30"):
        holding.run(when).ok()
        assert (holding.books.positions, holding.books.open_orders()) == ({"AAPL": owners}, [])


def test_a_stop_that_arrives_late_and_rests_on_the_owners_shares_is_cancelled(desk):
    held_up = hold_up(desk, "trailing_stop")
    desk.run("09:35")
    desk.alpaca.heal()
    desk.books.hold("AAPL", 30, 200)
    desk.set_price("AAPL", 185)
    desk.run("10:00").ok()
    late = desk.books.submit(held_up[0])
    desk.run("16:30").ok()
    assert (late.status, desk.books.positions) == ("canceled", {"AAPL": 30})


def test_one_failure_to_turn_shorting_off_is_mended_before_the_runs_next_order(holding):
    holding.books.no_shorting = False
    holding.alpaca.fail("PATCH /v2/account/*")
    holding.plan_sales({"action": "trim", "symbol": "AAPL", "qty": 10})
    holding.run().ok()
    assert holding.books.no_shorting
