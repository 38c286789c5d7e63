"""Checks the desk's reports against the truth: its breakers after each run, and its books and return at the end."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from bot.analytics.performance import measure
from bot.core.calendar import Calendar
from bot.core.events import AlertRaised, DayClosed
from bot.core.money import ZERO
from bot.ledger.book import Book
from bot.ledger.ledger import Ledger
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.venue_spec import SECTORS

ROUNDING = Decimal(10)  # The tolerance in dollars, since a price is rounded to the cent after a corporate action.
ROUNDING_PCT = Decimal("0.02")
LONGEST_ADOPTION = timedelta(hours=1)  # A run can be suspended between reading the account and recording it.
BREAKERS = {"SHOCK_BREAKER": "shock_breaker_pct", "DRAWDOWN_BREAKER": "drawdown_breaker_pct"}
Violations = Iterator[tuple[str, str]]


def falls_pct(
    exchange: Exchange, calendar: Calendar, breaker: str, book: Book | None = None
) -> tuple[Decimal, Decimal]:
    """Returns the lower and upper bounds on the account's true fall, measured as this breaker measures it."""
    truth = exchange.truth
    if breaker == "SHOCK_BREAKER":
        worst, best = truth.return_pct(truth.last_close(calendar.at(calendar.day_of(exchange.now))))
        return -best - ROUNDING_PCT, -worst + ROUNDING_PCT
    returns = [(mark, truth.return_pct(index)) for index, mark in enumerate(truth.marks)]
    recorded = (best for mark, (_, best) in returns if mark.is_close and _was_recorded(mark.at, book, calendar))
    return -min(recorded, default=ZERO) - ROUNDING_PCT, -min(worst for _, (worst, _) in returns) + ROUNDING_PCT


def _was_recorded(close: datetime, book: Book | None, calendar: Calendar) -> bool:
    if not book or not book.opened_at or not book.last_close:
        return False
    return book.opened_at < close <= calendar.at(book.last_close.day + timedelta(days=1))


def false_alarms(exchange: Exchange, calendar: Calendar, ledger: Ledger) -> Violations:
    for entry in ledger.recorded:
        if isinstance(alert := entry.event, AlertRaised) and alert.code in BREAKERS:
            fall = falls_pct(exchange, calendar, alert.code)[1]
            if fall < exchange.spec.most(BREAKERS[alert.code]):
                yield "BREAKER_WRONG", f"{alert.code} tripped on a fall of at most {fall:.2f}%: {alert.text}"


def missed_alarms(exchange: Exchange, calendar: Calendar, ledger: Ledger) -> Violations:
    if any(isinstance(entry.event, DayClosed) for entry in ledger.recorded):
        return  # This run checked its breakers before it recorded that close, so they used an older baseline.
    book = ledger.book
    eve = calendar.shift(calendar.day_of(exchange.now), -1).day
    if not exchange.spec.keeps_last_equity and not (book.last_close and book.last_close.day == eve):
        return  # Without the previous close the breakers have no baseline, and the desk buys nothing.
    for code, limit in BREAKERS.items():
        if not book.alert(code) and (fall := falls_pct(exchange, calendar, code, book)[0]) > exchange.spec.most(limit):
            yield "BREAKER_WRONG", f"{code} did not trip on a fall of at least {fall:.2f}%"


def wrong_books(exchange: Exchange, book: Book) -> Violations:
    theirs, stakes = exchange.balances[-1], exchange.truth.stakes
    # Quantities are compared in whole steps, as a fee paid in coins leaves smaller remainders.
    step = exchange.spec.asset.qty_step
    if book.cash != theirs.cash:
        yield "BOOKS_DIFFER", f"the ledger has ${book.cash} and the broker ${theirs.cash}"
    for symbol in exchange.prices:
        # New shares with no price are booked only after three days, which the drill does not last. They need an alert.
        if symbol in exchange.delisted and symbol not in SECTORS and book.alert("POSITION_MISMATCH", symbol):
            continue
        if book.qty(symbol) // step != theirs.qty(symbol) // step:
            yield "BOOKS_DIFFER", f"the ledger has {book.qty(symbol)} {symbol} and the broker {theirs.qty(symbol)}"
        elif book.owners_qty(symbol) != (owners := stakes[symbol].owners):
            yield "BOOKS_DIFFER", f"{owners} {symbol} are the owner's, and the ledger says {book.owners_qty(symbol)}"


def wrong_return(exchange: Exchange, calendar: Calendar, ledger: Ledger) -> Violations:
    """Checks the reported profit and return. A delisted holding may keep its last price until the owner's ACK."""
    truth, opened = exchange.truth, ledger.book.opened_at
    reported = measure([entry.event for entry in ledger.history.whole().entries()], SECTORS)
    if not reported or not opened:
        return
    last = truth.last_close(calendar.at(reported.last_day + timedelta(days=1)))
    # The opening equity was read at an unknown moment of the first run, so each possible start is tried.
    marks = [index for index, mark in enumerate(truth.marks[: last + 1]) if mark.at <= opened]
    starts = [index for index in marks if index == marks[-1] or truth.marks[index + 1].at > opened - LONGEST_ADOPTION]
    held = exchange.balances[-1]
    unwritten = sum((held.qty(symbol) * exchange.prices[symbol] for symbol in exchange.delisted), ZERO)
    for start in starts:
        profit, (least, most) = truth.marks[last].profit - truth.marks[start].profit, truth.return_pct(start, last)
        excess = Decimal(reported.profit) - profit
        is_in_range = unwritten or least - ROUNDING_PCT <= reported.return_pct <= most + ROUNDING_PCT
        # A delisted holding gets twice its value as margin, since its last close may have been higher.
        if -ROUNDING <= excess <= ROUNDING + 2 * unwritten and is_in_range:
            return
    told = f"${reported.profit:,.2f} and {reported.return_pct:.2f}%"
    yield "RETURN_WRONG", f"the desk reports {told}, but made ${profit:,.2f}: {least:.2f}% to {most:.2f}%"
