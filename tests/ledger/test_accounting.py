from datetime import date
from decimal import Decimal as D

import pytest

from bot.core import events as e
from bot.core.errors import BadInput
from tests.ledger.books import Books, moment
from tests.risk.cases import GOOD


@pytest.fixture
def books():
    return Books(cash=10_000)


def test_cost_is_the_weighted_average_and_a_sale_leaves_it_alone(books):
    books.buy(10, "AAA", 100)
    books.buy(30, "AAA", 120)
    books.sell(20, "AAA", 130)
    assert books.holding("AAA") == (20, 115)
    assert (books.book.realised, books.book.cash) == (300, 8000)


def test_fees_come_out_of_the_profit(books):
    books.buy(10, "AAA", 100, fee=2)
    books.sell(10, "AAA", 110, fee=3)
    assert (books.book.realised, books.book.cash, books.book.holdings) == (95, 10_095, {})
    assert (books.book.just_closed.invested, books.book.just_closed.profit) == (1002, 95)


def test_a_cost_that_does_not_divide_loses_no_cent(books):
    books.buy(3, "AAA", "33.33", fee="0.01")
    for _ in range(3):
        books.sell(1, "AAA", 40)
    assert books.book.realised == books.book.cash - 10_000 == 20


def test_a_symbol_bought_again_starts_from_a_new_cost(books):
    books.buy(10, "AAA", 100)
    books.sell(10, "AAA", 50)
    books.buy(10, "AAA", 60)
    assert books.holding("AAA") == (10, 60)


def test_a_sale_by_hand_through_zero_books_a_short(books):
    books.buy(10, "AAA", 100)
    books.sell(15, "AAA", 110)
    assert (books.holding("AAA"), books.book.realised) == ((-5, 110), 100)
    books.buy(5, "AAA", 120)
    assert (books.book.holdings, books.book.realised) == ({}, 50)


@pytest.mark.parametrize(("added", "qty", "scale"), [(30, 40, D("0.25")), (-8, 2, 5)])
def test_a_split_changes_shares_and_every_level_but_no_money(books, added, qty, scale):
    thesis = e.Thesis("2025-03-03-1", "why", "why not", "when", 0.7, D(90), D(120), date(2025, 4, 1))
    books.record(e.BuyJudged(books.today, GOOD, (), thesis))
    books.buy(10, "AAA", 100)
    books.close(10_040, AAA=104)
    books.on("2025-03-04").split("AAA", added)
    levels = books.book.holdings["AAA"].thesis
    assert books.holding("AAA") == (qty, 100 * scale)
    assert (levels.exit_level, levels.target) == (90 * scale, 120 * scale)
    assert books.book.last_close.prices == {"AAA": 104 * scale}
    assert (books.book.cash, books.book.realised) == (9000, 0)


def test_a_dividend_is_income_and_not_a_lower_cost(books):
    books.buy(10, "AAA", 100)
    books.cash("dividend", "2.50", "AAA")
    assert (books.holding("AAA"), books.book.dividends, books.book.cash) == ((10, 100), D("2.50"), D("9002.50"))


def test_money_taken_out_is_no_drawdown(books):
    books.cash("transfer", -4000)
    assert books.book.high_water(books.today, None) == books.book.cash == 6000


def test_the_high_water_mark_lasts_a_year_or_until_it_is_reset(books):
    books.on("2025-03-04").close(12_000)
    books.on("2025-06-02").close(11_000)
    assert books.book.high_water(date(2026, 3, 4), None) == 12_000
    assert books.book.high_water(date(2026, 3, 5), None) == 11_000
    assert books.book.high_water(date(2025, 6, 3), date(2025, 3, 5)) == 11_000


def test_a_correction_is_a_new_event_and_the_past_stays_as_it_was(books):
    books.buy(10, "AAA", 100)
    books.on("2025-03-05").record(e.Corrected("POSITION_MISMATCH-AAA-2", "AAA", D(12), D(99)))
    books.record(e.Corrected("CASH_MISMATCH-3", cash_change=D(-188)))
    assert (books.holding("AAA"), books.book.cash) == ((12, 99), 8812)
    before = books.history.as_of(moment("2025-03-04"))
    assert (before.qty("AAA"), before.cash) == (10, 9000)


def test_a_past_book_counts_a_fill_from_when_it_happened_however_late_it_was_imported(books):
    books.buy(10, "AAA", 100)
    books.on("2025-04-07").sell(10, "AAA", 90, executed="2025-03-20")
    assert [books.history.as_of(moment(day)).qty("AAA") for day in ("2025-03-19", "2025-03-20")] == [10, 0]
    assert books.book.at_close_of(date(2025, 3, 19)) == (9000, {"AAA": 10})


def test_a_balance_that_the_events_do_not_add_up_to_is_named_by_its_line(books):
    books.book.cash += 1
    books.record(e.BalanceAsserted(D(10_001), {}))
    with pytest.raises(BadInput, match=r"2025-03.jsonl:2: the broker had 10001 in cash"):
        books.history.whole()
