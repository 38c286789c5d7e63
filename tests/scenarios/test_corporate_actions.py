"""Corporate actions on a live desk. Each starts from 24 AAPL bought at $200, with a stop at $180, on Tuesday 06:00."""

import json
import math
from decimal import Decimal as D

import pytest

from tests.support.alpaca_market import DAY
from tests.support.live_desk import LiveDesk


@pytest.fixture
def desk(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.books.off_spec = True
    desk.run("09:35").ok()
    desk.control("STATUS: RISK_OFF")
    desk.run("16:32").ok()
    assert (desk.books.positions, stops(desk)) == ({"AAPL": 24}, {"AAPL": 180})
    return desk.at("Tue 06:00")


def stops(desk):
    return {order.symbol: order.stop_price for order in desk.books.open_orders()}


def costs(desk):
    shown = desk.bullpen("ledger", "show", "--profile", "cautious", "--json").ok().json
    return {row["symbol"]: (D(row["qty"]), D(row["average_cost"])) for row in shown["positions"]}


def trades(desk):
    return [(each["symbol"], each["reason"], D(each["profit"])) for each in desk.events("PositionClosed")]


def profit(desk, *, all_ours=True):
    """Closes the day, and gives the reported profit. The books agree, and no breaker has ever fired."""
    assert desk.run("16:32").ok().json["alerts"] == []
    if all_ours:
        desk.assert_books_agree()
    assert not {"SHOCK_BREAKER", "DRAWDOWN_BREAKER"} & set(desk.alerts())
    return desk.bullpen("score", "--json").ok().json["profiles"]["cautious"]["performance"]["profit"]


def reprice(desk, **prices):
    for symbol, price in prices.items():
        if price is None:
            del desk.market.prices[symbol]
        else:
            desk.market.prices[symbol] = D(price)


@pytest.mark.parametrize("told_by", ["two lines", "one line", "the feed alone"])
def test_a_new_ticker_keeps_the_floor_the_plan_and_the_lesson(desk, told_by):
    thesis = desk.events("BuyJudged")[-1]["thesis"]
    reprice(desk, AAPL=None, APPL=195)
    desk.books.move_shares("NC" if told_by == "two lines" else None, "AAPL", -24)
    desk.books.move_shares(None if told_by == "the feed alone" else "NC", "APPL", 24)
    if told_by == "the feed alone":
        desk.market.add_action("name_change", desk.today(), old_symbol="AAPL", new_symbol="APPL")
    desk.run("09:47").ok()
    assert (stops(desk), costs(desk)) == ({"APPL": 180}, {"APPL": (24, 200)})
    if told_by == "the feed alone":  # The lines come after all, and change nothing.
        desk.books.post("NC", 0, symbol="AAPL", qty="-24")
        desk.books.post("NC", 0, symbol="APPL", qty="24")
    desk.at("11:00").set_price("APPL", 240)
    desk.run().ok()
    assert (trades(desk), profit(desk)) == ([("APPL", "take_profit", 960)], 960)
    lesson = json.loads(desk.read("memory/cautious/lessons/2026-03.jsonl"))
    assert (lesson["return_pct"], lesson["thesis"]) == (20, thesis["text"])


@pytest.mark.parametrize("cash_comes", ["with the shares", "a day later"])
def test_a_cash_merger_closes_the_trade_at_the_price_paid(desk, cash_comes):
    reprice(desk, AAPL=None)
    desk.books.move_shares("MA", "AAPL", -24, 24 * 210 if cash_comes == "with the shares" else 0)
    if cash_comes == "a day later":
        desk.run("16:32")
        assert D(desk.events("DayClosed")[-1]["equity"]) == 100_000
        desk.at("Wed 06:00").books.post("MA", 24 * 210, symbol="AAPL")
    assert (profit(desk), trades(desk)) == (240, [("AAPL", "merger", 240)])
    assert "AAPL had a merger: the account gave up 24 AAPL, and received $5,040.00." in desk.journal()
    desk.bullpen("site", "--out", desk.owner.parent / "site").ok()


@pytest.mark.parametrize(("shares", "cash", "cost"), [(12, 0, 400), (9, 1200, 400)])
def test_a_merger_for_stock_carries_the_floor_and_the_loss_cut_to_the_acquirer(desk, shares, cash, cost):
    reprice(desk, AAPL=None, BIG=400)
    desk.books.move_shares("MA", "BIG", shares, group_id="g")
    desk.books.move_shares("MA", "AAPL", -24, cash, group_id="g")
    desk.run("08:00").ok()
    assert (stops(desk), costs(desk)) == ({"BIG": 360}, {"BIG": (shares, cost)})
    desk.at("10:00").set_price("BIG", 370)
    desk.run().ok()
    assert (trades(desk), profit(desk)) == ([("BIG", "loss_cut", -30 * shares)], -30 * shares)


@pytest.mark.parametrize("old_stop", ["cancelled", "left"])
def test_a_spin_off_shares_out_the_cost_and_the_floor_even_before_the_open(desk, old_stop):
    terms = {"source_symbol": "AAPL", "source_rate": 2, "new_symbol": "NEWCO", "new_rate": 1}
    desk.market.add_action("spin_off", desk.today(), **terms)
    reprice(desk, NEWCO=100)
    if old_stop == "cancelled":
        desk.books.open_orders()[0].status = "canceled"
    desk.books.move_shares("SPIN", "NEWCO", 12)
    desk.run("08:00").ok()
    assert (stops(desk), costs(desk)) == ({"AAPL": 135, "NEWCO": 90}, {"AAPL": (24, 150), "NEWCO": (12, 100)})
    reprice(desk, AAPL=150)
    desk.run("09:47").ok()
    assert (trades(desk), profit(desk)) == ([], 0)


@pytest.mark.parametrize(
    ("lines", "ratio"),
    [
        ([("SPLIT", -24, {}), ("SPLIT", 48, {})], 2),
        ([("SSP", 24, {})], 2),  # The broker leaves the old stop in place.
        ([("SPLIT", -18, {})], D("0.25")),
        ([("DIV", 6, {"activity_sub_type": "SDIV"})], D("1.25")),
        ([(None, 24, {})], 2),
    ],
    ids=["two lines", "one line", "reverse", "stock dividend", "no line"],
)
def test_a_split_that_the_broker_applies_keeps_the_floor_and_the_loss_cut(desk, lines, ratio):
    desk.market.add_split("AAPL", desk.today(), int(4 * ratio), 4)
    for kind, qty, more in lines:
        desk.books.move_shares(kind, "AAPL", qty, **more)
    reprice(desk, AAPL=200 / D(ratio))
    desk.run("08:00").ok()
    assert (stops(desk), costs(desk)) == ({"AAPL": 180 / D(ratio)}, {"AAPL": (24 * ratio, 200 / D(ratio))})
    desk.at("10:00").set_price("AAPL", 184 / D(ratio))
    desk.run().ok()
    assert (trades(desk), profit(desk)) == ([("AAPL", "loss_cut", -384)], -384)


def test_a_split_that_the_broker_misses_is_no_loss_though_it_sets_off_the_stop(desk):
    desk.market.add_split("AAPL", desk.today(), 10)
    reprice(desk, AAPL=21)
    desk.run("09:47").ok()
    assert (trades(desk), profit(desk)) == ([("AAPL", "stop", 24)], 24)
    assert "$4,320.00, is not a real gain or loss" in desk.journal()
    assert not json.loads(desk.read("memory/cautious/lessons/2026-03.jsonl"))["split_distorted"]


def test_a_missed_reverse_split_is_no_gain_and_the_loss_cut_still_works(desk):
    desk.market.add_split("AAPL", desk.today(), 1, 2)
    reprice(desk, AAPL=400)
    desk.run("09:47").ok()
    assert (trades(desk), profit(desk)) == ([], 0)
    desk.at("Wed 10:00").set_price("AAPL", 370)
    desk.run().ok()
    assert (trades(desk), profit(desk)) == ([("AAPL", "loss_cut", -720)], -720)


@pytest.mark.parametrize("line", ["SPLIT", None])
def test_a_split_that_the_broker_applies_a_day_late_counts_once(desk, line):
    desk.market.add_split("AAPL", desk.today(), 1, 2)
    reprice(desk, AAPL=400)
    desk.at("10:00")
    assert profit(desk) == 0
    desk.at("Wed 06:00").books.move_shares(line, "AAPL", -12)
    desk.run("08:00").ok()
    assert (stops(desk), costs(desk), profit(desk)) == ({"AAPL": 360}, {"AAPL": (12, 400)}, 0)


def test_a_missed_spin_off_that_the_feed_lists_a_day_late_is_taken_out_of_that_day(desk):
    reprice(desk, AAPL=156, NEWCO=44)
    desk.at("10:00")
    desk.run("16:32").ok()
    terms = {"source_symbol": "AAPL", "source_rate": 1, "new_symbol": "NEWCO", "new_rate": 1}
    desk.market.add_action("spin_off", desk.today(), **terms)
    desk.at("Wed 09:00")
    assert profit(desk) == 0
    board = desk.bullpen("score", "--json").json["profiles"]["cautious"]
    assert board["performance"]["max_drawdown_pct"] == pytest.approx(0)
    assert "The trade's result was first recorded with it" in desk.journal()


def spin_off(desk):
    terms = {"source_symbol": "AAPL", "source_rate": 2, "new_symbol": "NEWCO", "new_rate": 1}
    desk.market.add_action("spin_off", desk.today(), **terms)
    reprice(desk, AAPL=150, NEWCO=100)
    desk.books.move_shares("SPIN", "NEWCO", 12)


def test_a_fall_after_a_spin_off_does_not_lower_the_floor(desk):
    desk.books.open_orders()[0].status = "canceled"
    spin_off(desk)
    reprice(desk, AAPL=143)
    desk.run("09:47").ok()
    assert stops(desk)["AAPL"] == 135


def test_a_parent_is_not_cut_while_its_spun_off_shares_have_no_price(desk):
    desk.books.open_orders()[0].status = "canceled"
    spin_off(desk)
    reprice(desk, NEWCO=None)
    desk.run("09:47")
    assert desk.books.positions["AAPL"] == 24
    reprice(desk, NEWCO=100)
    desk.run("10:47").ok()
    assert stops(desk) == {"AAPL": 135, "NEWCO": 90}


def test_runs_without_a_ledger_divide_the_floor_for_a_spin_off_only_once(desk):
    desk.edit({"memory/cautious/ledger/head.json": None})
    spin_off(desk)
    for when in ("08:00", "08:30"):
        assert desk.run(when).code == 2
        assert stops(desk) == {"AAPL": 135, "NEWCO": 90}


def test_a_stock_dividend_that_is_all_cash_is_no_profit(desk):
    desk.market.add_split("AAPL", desk.today(), 41, 40)
    reprice(desk, AAPL="195.12")
    desk.books.move_shares("SPLIT", "AAPL", 0, D("117.07"))
    desk.run("09:47").ok()
    assert profit(desk) == pytest.approx(0, abs=0.1)


def test_a_spin_off_that_is_all_cash_is_no_profit(desk):
    terms = {"source_symbol": "AAPL", "source_rate": 48, "new_symbol": "NEWCO", "new_rate": 1}
    desk.market.add_action("spin_off", desk.today(), **terms)
    reprice(desk, AAPL=195, NEWCO=240)
    desk.books.move_shares("SPIN", "AAPL", 0, 120)
    desk.run("09:47").ok()
    assert profit(desk) == pytest.approx(0, abs=0.1)


def test_a_split_that_shows_in_the_price_before_the_open_trips_no_breaker(desk):
    desk.replace("policy/profiles/cautious.toml", "drawdown_breaker_pct = 10", "drawdown_breaker_pct = 2")
    desk.market.add_split("AAPL", desk.today(), 4, 1)
    reprice(desk, AAPL=50)
    desk.run("08:00").ok()
    assert "DRAWDOWN_BREAKER" not in desk.alerts()


def test_a_spin_off_that_the_broker_misses_is_no_loss(desk):
    terms = {"source_symbol": "AAPL", "source_rate": 1, "new_symbol": "NEWCO", "new_rate": 1}
    desk.market.add_action("spin_off", desk.today(), **terms)
    reprice(desk, AAPL=155, NEWCO=44)
    desk.run("09:47").ok()
    assert (trades(desk), profit(desk)) == ([("AAPL", "stop", -24)], -24)


def test_a_holding_is_sold_on_the_eve_of_a_merger(desk):
    desk.market.add_action("cash_merger", desk.today() + DAY, acquiree_symbol="AAPL", rate=200)
    desk.run("09:47").ok()
    assert trades(desk) == [("AAPL", "containment", 0)]


def test_the_owners_shares_stay_the_owners_through_a_merger(desk):
    desk.at("10:00").books.hold("AAPL", 16, 200)
    desk.run("16:32").ok()
    reprice(desk.at("Wed 06:00"), AAPL=None, BIG=400)
    desk.books.move_shares("MA", "AAPL", -40)
    desk.books.move_shares("MA", "BIG", 20)
    desk.run("09:47").ok()
    assert (stops(desk), desk.books.covered("BIG")) == ({"BIG": 360}, 12)


def test_shares_that_are_transferred_in_are_the_owners_and_no_profit(desk):
    reprice(desk, GIFT=50)
    desk.books.move_shares("JNLS", "GIFT", 100)
    desk.run("16:32").ok()
    close = desk.events("DayClosed")[-1]
    assert (stops(desk), D(close["equity"]), D(close["change"])) == ({"AAPL": 180}, 105_000, 0)


def test_a_removal_as_worthless_is_a_whole_loss(desk):
    reprice(desk, AAPL=None)
    desk.books.move_shares("REORG", "AAPL", -24, activity_sub_type="WRM")
    desk.run("16:32").ok()
    desk.assert_books_agree()
    assert (trades(desk), desk.events("DayClosed")[-1]["change"]) == ([("AAPL", "worthless", -4800)], "-4800.00")


def test_what_is_of_an_unknown_kind_is_labelled_and_is_no_profit(desk):
    reprice(desk, ODD=50, AAPL=None)
    desk.books.move_shares("XYZ", "AAPL", -24, group_id="g")
    desk.books.move_shares("XYZ", "ODD", 200, group_id="g")
    desk.books.post("ABC", 700)
    desk.run("08:00").ok()
    assert (stops(desk), profit(desk)) == ({"ODD": 45}, 0)
    assert "AAPL had an action of unknown kind" in desk.journal()
    assert "Cash of an unknown kind, which is not counted as profit or loss: +$700.00" in desk.journal()


def test_a_cash_dividend_makes_up_for_the_fall_and_moves_no_stop(desk):
    desk.market.add_dividend("AAPL", desk.today(), 2)
    reprice(desk, AAPL=198)
    desk.books.post("DIV", 48, symbol="AAPL", qty="24")
    assert (profit(desk), stops(desk)) == (0, {"AAPL": 180})


@pytest.mark.parametrize(("lines", "covered"), [([], 12), (["MANAGE: cautious BIG"], 22)], ids=["owner's", "desk's"])
def test_a_merger_into_a_stock_already_held_keeps_each_share_whose_it_was(desk, lines, covered):
    desk.at("10:00").books.hold("BIG", 10, 400)
    desk.control("STATUS: RISK_OFF", *lines)
    desk.run("16:32").ok()
    reprice(desk.at("Wed 06:00"), AAPL=None)
    desk.books.move_shares("MA", "BIG", 12)
    desk.books.move_shares("MA", "AAPL", -24)
    assert (profit(desk, all_ours=False), stops(desk), desk.books.covered("BIG")) == (0, {"BIG": 360}, covered)


@pytest.mark.parametrize(("kind", "given_up", "prices"), [("NC", 10, (None, 200)), ("SPIN", 0, (150, 50))])
def test_the_owners_short_follows_an_action_and_is_left_alone(desk, kind, given_up, prices):
    desk.at("10:00").books.hold("MSFT", -10, 200)
    desk.run("16:32").ok()
    reprice(desk.at("Wed 06:00"), MSFT=prices[0], NEW=prices[1])
    if given_up:
        desk.books.move_shares(kind, "MSFT", given_up)
    else:
        terms = {"source_symbol": "MSFT", "source_rate": 1, "new_symbol": "NEW", "new_rate": 1}
        desk.market.add_action("spin_off", desk.today(), **terms)
    desk.books.move_shares(kind, "NEW", -10)
    desk.run("09:47").ok()
    assert (profit(desk, all_ours=False), costs(desk)["NEW"]) == (0, (-10, prices[1]))
    assert desk.books.positions["NEW"] == -10


def test_a_spin_off_and_a_reverse_split_on_one_day_both_count(desk):
    desk.market.add_split("AAPL", desk.today(), 1, 2)
    spin_off(desk)
    desk.books.move_shares("SPLIT", "AAPL", -12)
    reprice(desk, AAPL=300)
    assert (profit(desk), stops(desk)) == (0, {"AAPL": 270, "NEWCO": 90})


def test_a_spin_off_and_a_reverse_split_that_are_both_missed_sell_nothing(desk):
    desk.market.add_split("AAPL", desk.today(), 1, 2)
    terms = {"source_symbol": "AAPL", "source_rate": 2, "new_symbol": "NEWCO", "new_rate": 1}
    desk.market.add_action("spin_off", desk.today(), **terms)
    reprice(desk, AAPL=300, NEWCO=100)
    desk.run("09:47").ok()
    assert (costs(desk), profit(desk)) == ({"AAPL": (24, 300)}, 0)


def test_an_exit_that_is_under_way_is_finished_under_the_new_ticker(desk):
    desk.at("15:50").set_price("AAPL", 185)
    desk.alpaca.fail("POST /v2/orders", 429, times=math.inf, when=lambda request: b"market" in request.body)
    desk.run()
    desk.alpaca.heal()
    reprice(desk.at("Wed 06:00"), AAPL=None, APPL=195)
    desk.books.move_shares("NC", "AAPL", -24)
    desk.books.move_shares("NC", "APPL", 24)
    desk.run("09:47").ok()
    assert trades(desk) == [("APPL", "loss_cut", -120)]


def test_a_split_that_cannot_be_booked_for_want_of_history_sells_nothing(desk):
    desk.market.add_split("AAPL", desk.today(), 2)
    desk.books.open_orders()[0].status = "canceled"
    desk.books.move_shares("SPLIT", "AAPL", 24)
    reprice(desk, AAPL=100)
    desk.alpaca.fail("GET /v2/account/activities", times=math.inf)
    desk.run("09:47")
    assert desk.books.positions == {"AAPL": 48}


@pytest.mark.parametrize("line", ["SPLIT", None])
def test_a_run_without_a_ledger_cuts_a_loss_from_the_cost_after_a_split(desk, line):
    desk.edit({"memory/cautious/ledger/2026-03.jsonl": "<<<<<<< HEAD\n"})
    desk.market.add_split("AAPL", desk.today(), 2)
    desk.books.open_orders()[0].status = "canceled"
    desk.books.move_shares(line, "AAPL", 24)
    reprice(desk, AAPL=100)
    desk.run("09:47")
    assert desk.books.covered("AAPL") == 48
    desk.at("10:47").set_price("AAPL", 92)
    desk.run()
    assert desk.books.positions == {}


@pytest.mark.parametrize(("volume", "made"), [(10_000_000, 24), (90_000_000, -2376)], ids=["split", "crash"])
def test_a_split_that_the_feed_misses_too_is_no_loss_while_a_crash_is(desk, volume, made):
    desk.market.volumes["AAPL", desk.today()] = volume
    desk.at("09:30").set_price("AAPL", 101)
    desk.run("09:47").ok()
    desk.run("16:32").ok()
    board = desk.bullpen("score", "--json").ok().json["profiles"]["cautious"]
    assert [board["performance"]["profit"], D(board["trades"][0]["profit"])] == [made, made]
    lesson = json.loads(desk.read("memory/cautious/lessons/2026-03.jsonl"))
    assert lesson["return_pct"] == made / 48
