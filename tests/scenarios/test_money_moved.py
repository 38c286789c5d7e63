"""Deposits, withdrawals and stray cents of fees neither stop a sound buy nor let a forbidden one through."""

from decimal import Decimal as D

import pytest

from tests.support.alpaca_market import DAY, new_york
from tests.support.live_desk import MONDAY, LiveDesk, trend


@pytest.fixture
def desk(tmp_path, proxy):
    """Paused, with 200 JNJ of the owner's at $200."""
    desk = LiveDesk(tmp_path, proxy, remote=False, switch="PAUSED")
    desk.market.set_history("JNJ", trend(200, 0.15))
    desk.books.hold("JNJ", 200, 200)
    return desk


def breakers(ran):
    return {alert["code"] for alert in ran.json["alerts"] if "BREAKER" in alert["code"]}


@pytest.mark.parametrize(
    "steps",
    [("16:32", "22:00"), ("16:32", "Tue 09:45"), ("16:10", "16:32"), ("Tue 07:00",)],
    ids=["at night", "in the session", "before adoption in the evening", "before adoption in the morning"],
)
@pytest.mark.parametrize(("amount", "price", "tripped"), [(-50_000, 190, set()), (100_000, 175, {"SHOCK_BREAKER"})])
def test_the_shock_breaker_sees_only_the_days_loss(desk, steps, amount, price, tripped):
    """Of $100,000, a fall to $190 loses 2% and one to $175 loses 5%. The breaker is at 4%."""
    for when in steps:
        if when == "16:32":
            desk.run(when).ok()
        else:
            desk.at(when).books.post("CSD" if amount > 0 else "CSW", amount)
    desk.at("09:46" if desk.today() > MONDAY else "Tue 09:46")
    desk.set_price("JNJ", price)
    assert breakers(desk.run("09:47").ok()) == tripped


def test_a_withdrawal_that_is_not_yet_listed_trips_nothing(desk):
    desk.run("16:32").ok()
    desk.at("Tue 09:45").books.cash -= 30_000
    assert breakers(desk.run("09:47")) == set()


@pytest.mark.parametrize("adopted", ["before", "after"])
@pytest.mark.parametrize(("amount", "price", "tripped"), [(-55_000, 170, set()), (200_000, 120, {"DRAWDOWN_BREAKER"})])
def test_the_drawdown_is_the_same_share_whatever_money_moves(desk, adopted, amount, price, tripped):
    """Of $100,000, a fall to $170 loses 6% and one to $120 loses 16%. The breaker is at 10%."""
    if adopted == "before":
        desk.run("16:32").ok()
    desk.at("Tue 10:00").set_price("JNJ", price)
    desk.at("Wed 10:00").books.post("CSD" if amount > 0 else "CSW", amount)
    # Adopted before, the desk then takes Tuesday's snapshot late, with Wednesday's transfer already in its ledger.
    assert breakers(desk.run("10:30" if adopted == "before" else "Thu 10:30").ok()) == tripped
    assert breakers(desk.run("16:32").ok()) == breakers(desk.run("Fri 10:00").ok()) == tripped
    performance = desk.bullpen("score", "--json").ok().json["profiles"]["cautious"]["performance"]
    lost = 200 * (price - 200) if adopted == "before" else 0
    assert performance["owners_profit"] == sum(D(close["change"]) for close in desk.events("DayClosed")) == lost
    assert (performance["profit"], performance["return_pct"]) == (0, 0)


def test_cents_of_fees_that_are_not_yet_listed_block_no_buy_but_a_dollar_does(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.run("08:00").ok()
    desk.books.cash -= D("0.04")
    desk.run("09:35").ok()
    assert desk.books.positions == {"AAPL": 24}
    desk.run("16:32").ok()
    desk.books.cash -= D("0.04")
    desk.run("Tue 16:32").ok()
    desk.books.cash += D("0.08")
    desk.at("Wed 03:00").books.post("FEE", "-0.08")
    desk.run("16:32").ok()
    desk.assert_books_agree()
    assert desk.alerts() == []
    desk.books.cash -= 1
    desk.run("Thu 09:35")
    assert desk.alerts() == ["CASH_MISMATCH"]


def test_an_account_made_at_the_weekend_trades_on_monday(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.books.created_at = new_york(MONDAY - 2 * DAY, 12)
    desk.books.activities, desk.books.daily_equity = [], {}
    desk.run("09:35").ok()
    assert (desk.books.positions, desk.alpaca.asked("GET /v2/account/portfolio/history")) == ({"AAPL": 24}, [])


def test_a_withdrawal_on_the_day_of_a_real_fall_does_not_hide_it(desk):
    desk.run("16:32").ok()
    desk.at("Tue 09:45").books.post("CSW", -50_000)
    desk.set_price("JNJ", 175)
    assert breakers(desk.run("09:47").ok()) == {"SHOCK_BREAKER"}


def test_no_shock_is_measured_from_an_opening_that_is_days_old(desk):
    desk.books.account_fields["last_equity"] = "0"
    desk.run("10:00").ok()
    desk.at("Tue 10:00").set_price("JNJ", 175)
    assert breakers(desk.run("Thu 10:00")) == set()
