"""Corporate actions with the faults that Alpaca's have, read live and fetched into a folder."""

import math
from datetime import date, timedelta
from decimal import Decimal

import pytest

from bot.adapters.feeds.live_folder import fetch_folder
from bot.adapters.feeds.past import PastFeed
from bot.adapters.files.folder import load_dataset
from bot.core.errors import BadInput
from bot.core.market import Dividend, Instrument, Reorganization, Split
from tests.support.alpaca_market import new_york
from tests.support.alpaca_rig import AlpacaRig
from tests.support.live_desk import LiveDesk

FIRST, FRIDAY, MONDAY, TODAY = date(2025, 9, 1), date(2026, 2, 27), date(2026, 3, 2), date(2026, 3, 3)
SPIN_OFF = {"source_symbol": "AAA", "source_rate": 4, "new_symbol": "NEW", "new_rate": 1}
SPUN_OFF = Reorganization("AAA", FRIDAY, "spin_off", (("AAA", 1), ("NEW", Decimal("0.25"))))


@pytest.fixture
def rig(proxy):
    rig = AlpacaRig(proxy)
    rig.market.set_history("SPY", [600] * 130)
    close_before_friday(rig, 200)
    return rig


def close_before_friday(rig, price):
    rig.market.set_history("AAA", [price] * 128 + [200, 200])


def fetched(rig, out):
    fetch_folder(rig.keys, rig.clock, out, {"AAA": Instrument("AAA", "AAA", None, "stock")}, FIRST, TODAY)
    return load_dataset(out)


@pytest.fixture(params=["live", "folder"])
def actions(request, rig, tmp_path):
    if request.param == "live":
        return lambda: rig.feed().actions(["AAA"], FIRST, TODAY)
    return lambda: list(fetched(rig, tmp_path).actions)


@pytest.mark.parametrize("rate", [0.0625, 1.0625])
def test_a_stock_dividend_counts_once_in_either_form_and_never_as_cash(rig, actions, rate):
    close_before_friday(rig, 212.5)
    rig.market.add_action("stock_dividend", FRIDAY, symbol="AAA", rate=rate)
    rig.market.add_dividend("AAA", FRIDAY, rate)
    rig.market.add_split("AAA", FRIDAY, 17, 16)
    assert actions() == [Split("AAA", FRIDAY, Decimal("1.0625"))]


def test_repeats_count_once_even_across_pages(rig, actions):
    rig.market.page_size = 1
    close_before_friday(rig, 220)
    rig.market.set_history("NEW", [80, 80])
    for _ in range(2):
        rig.market.add_dividend("AAA", MONDAY, 1)
        rig.market.add_action("spin_off", FRIDAY, **SPIN_OFF)
    rig.market.add_split("AAA", FRIDAY, 11, 10)  # This is the spin-off's fall again.
    assert actions() == [SPUN_OFF, Dividend("AAA", MONDAY, 1)]


def test_a_special_dividend_is_no_repeat_of_the_regular_one(rig, actions):
    rig.market.add_dividend("AAA", FRIDAY, 1)
    rig.market.add_dividend("AAA", FRIDAY, 1, special=True)
    assert actions() == [Dividend("AAA", FRIDAY, 2)]


@pytest.mark.parametrize(("new", "old"), [(2, 1), (1, 10), (1061, 1000), (1, 1)])
def test_a_split_that_the_prices_do_not_show_is_left_out(rig, actions, new, old):
    rig.market.add_split("AAA", FRIDAY, new, old)
    assert actions() == []


def test_a_split_that_is_listed_under_two_days_counts_where_the_prices_show_it(rig, actions):
    close_before_friday(rig, 400)
    for day in (FRIDAY, MONDAY):
        rig.market.add_split("AAA", day, 2)
    assert actions() == [Split("AAA", FRIDAY, 2)]


def test_a_merger_that_the_prices_run_through_and_impossible_dividends_are_left_out(rig, actions):
    rig.market.add_action("cash_merger", FRIDAY, acquiree_symbol="AAA", rate=50)
    for rate in (0, 260):
        rig.market.add_dividend("AAA", MONDAY, rate)
    assert actions() == []


def test_a_stock_dividend_too_small_to_see_is_believed(rig):
    rig.market.add_action("stock_dividend", FRIDAY, symbol="AAA", rate=1.02)
    assert rig.feed().actions(["AAA"], FIRST, TODAY) == [Split("AAA", FRIDAY, Decimal("1.02"))]


@pytest.mark.parametrize(("opens_at", "splits"), [(None, 1), (101, 1), (199, 0)])
def test_todays_split_is_held_to_the_open_once_there_is_one(rig, opens_at, splits):
    rig.market.add_split("AAA", TODAY, 2)
    if opens_at:
        rig.set_price("AAA", opens_at)
    assert len(rig.feed().actions(["AAA"], TODAY, TODAY)) == splits


def test_actions_stand_as_listed_while_prices_are_down(rig):
    rig.market.add_split("AAA", FRIDAY, 2)
    rig.alpaca.fail("GET */bars", times=math.inf)
    assert rig.feed().actions(["AAA"], FIRST, TODAY) == [Split("AAA", FRIDAY, 2)]


@pytest.mark.parametrize("came_by_rename", [True, False])
def test_the_actions_of_a_tickers_earlier_company_are_left_out(rig, actions, came_by_rename):
    fund, company = {"old_cusip": "FUND", "new_cusip": "FUND"}, {"old_cusip": "FIRM", "new_cusip": "FIRM"}
    paid = [Dividend("AAA", FRIDAY, 1)]
    rig.market.add_dividend("AAA", date(2025, 10, 1), 3, cusip="FUND")
    rig.market.add_action("name_change", date(2025, 10, 15), old_symbol="AAA", new_symbol="AAAV", **fund)
    if came_by_rename:
        rig.market.add_action("name_change", date(2025, 12, 1), old_symbol="OLD", new_symbol="AAA", **company)
    rig.market.add_dividend("AAA", FRIDAY, 1, cusip="FIRM")
    assert actions() == paid


def test_a_company_keeps_what_it_paid_under_a_ticker_that_another_now_has(rig, tmp_path):
    rig.market.add_dividend("OLD", date(2025, 10, 1), 1)
    rig.market.add_action("name_change", date(2025, 11, 3), old_symbol="OLD", new_symbol="AAA")
    rig.market.add_dividend("OLD", date(2026, 1, 5), 3, cusip="FUND")
    assert fetched(rig, tmp_path).actions == (Dividend("AAA", date(2025, 10, 1), 1),)


def test_a_holder_is_told_of_a_rename_though_another_company_takes_the_ticker_that_day(rig):
    rig.market.add_action("name_change", TODAY, old_symbol="AAA", new_symbol="BBB")
    rig.market.add_action("name_change", TODAY, old_symbol="OLD", new_symbol="AAA", old_cusip="1", new_cusip="2")
    assert rig.feed().actions(["AAA"], TODAY, TODAY) == [Reorganization("AAA", TODAY, "rename", (("BBB", 1),))]


def test_an_action_that_was_processed_years_late_is_found(rig):
    day = date(2022, 8, 22)
    rig.market.add_action("spin_off", day, process_date="2024-07-10", **SPIN_OFF)
    for feed in (rig.feed(), PastFeed(rig.keys, new_york(day + timedelta(days=2), 8))):
        assert [action.ex_date for action in feed.actions(["AAA"], day, day)] == [day]


def test_a_bar_with_no_price_is_left_out(rig):
    rig.market.daily["AAA"][new_york(FRIDAY)] = [Decimal(0)] * 4
    assert set(rig.feed().bars(["AAA"])["AAA"].close) == {200}


def test_a_split_that_is_not_listed_stops_a_backtest_on_the_fetched_folder(rig, tmp_path):
    close_before_friday(rig, 400)
    with pytest.raises(BadInput, match="looks like a 2-for-1 split"):
        fetched(rig, tmp_path)


@pytest.mark.parametrize(("volume", "move_pct"), [(10_000_000, 0), (90_000_000, -50)], ids=["split", "crash"])
def test_a_split_that_is_not_listed_is_never_shown_as_a_crash(tmp_path, proxy, caplog, volume, move_pct):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.market.set_history("AAPL", [400] * 100 + [200])
    desk.market.volumes["AAPL", FRIDAY] = volume
    ran = desk.at("09:00").bullpen("ask", "AAPL", "--json")
    assert ran.ok().json["study"]["sources"][0]["figures"]["return_1d_pct"] == move_pct
    assert caplog.text.count("AAPL seems to have split on 2026-02-27") == (0 if move_pct else 1)
