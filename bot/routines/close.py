"""The close routine: the day's snapshot, the benchmark, and the warnings for the report.

It works from the ledger and the day's bars, so it gives the same figures however late it runs.
"""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal

from bot.core import events as e
from bot.core.calendar import DAY
from bot.core.errors import Unavailable
from bot.core.market import Bar, Dividend, Split
from bot.core.money import ZERO, cents
from bot.core.text import counted
from bot.gateway.sync import AccountState
from bot.routines.desk import Desk, Mode
from bot.routines.earnings import trusted_universe
from bot.routines.lessons import record_outcomes
from bot.routines.prices_seen import record_stops

DROUGHT = timedelta(days=30)
UNITS = Decimal("1e-10")


def close_day(desk: Desk, day: date, found: AccountState) -> None:
    if not found.view.history_read:
        raise Unavailable("the broker's fills could not be read")
    ledger, book, benchmark = desk.ledger, desk.ledger.book, desk.calendar.market.benchmark
    cash, held = book.at_close_of(day)
    bars = desk.feed.day_bars([*held, benchmark], day)
    if not bars and not desk.feed.day_bars(desk.universe.instruments, day):
        ledger.record(e.Noted("NO_PRICES", f"Nothing traded on {day}, so it has no snapshot."))
        return
    prices = {symbol: bars[symbol].close if symbol in bars else _last_price(desk, symbol, found) for symbol in held}
    equity = cents(sum([qty * prices[symbol] for symbol, qty in held.items()], cash))
    if desk.keeps_record and not found.differences and not found.view.unimported:
        positions = {symbol: position.qty for symbol, position in found.view.positions.items()}
        accrued_fees = book.cash - found.account.cash if desk.broker.venue.accrues_fees else ZERO
        ledger.record(e.BalanceAsserted(found.account.cash, positions, accrued_fees or ZERO))
    if desk.writes_reviews:
        record_outcomes(desk, day)
    bar = bars.get(benchmark)
    units = _benchmark_units(desk, day, bars)
    # The last entry of `peaks` is always the equity at the last close, or at the opening.
    change = equity - book.peaks[-1][1] - book.paid_in(day)
    ledger.record(e.DayClosed(day, cash, equity, prices, bar.close if bar else None, units, change))
    if desk.mode is Mode.LIVE:
        record_stops(ledger, found.view.orders)
    if desk.writes_reviews:
        give_warnings(desk, day)
    if book.alerts and (alert := book.alert("ACCOUNT_CHANGED")) and desk.calendar.day_of(alert.since) < day:
        ledger.clear(alert.code)


def _last_price(desk: Desk, symbol: str, found: AccountState) -> Decimal:
    book, position = desk.ledger.book, found.view.positions.get(symbol)
    if book.written_off(symbol) and not (position and position.price):
        return ZERO
    if (close := book.last_close) and symbol in close.prices:
        # After a corporate action, that price may be for the shares as they were.
        later = (each for each in book.reorganized_lately if desk.calendar.day_of(each.executed_at) > close.day)
        if not (position and any(symbol in each.qty_changes for each in later)):
            return close.prices[symbol]
    return (position.price or position.average_cost) if position else ZERO


def _benchmark_units(desk: Desk, day: date, bars: Mapping[str, Bar]) -> Decimal | None:
    """The opening equity, put in at the first open. A dividend buys more at the open of its ex-date."""
    book, symbol = desk.ledger.book, desk.calendar.market.benchmark
    if symbol not in bars or not book.opening:
        return None
    if not book.last_benchmark:
        return (book.opening.equity / bars[symbol].open).quantize(UNITS)
    since, units = book.last_benchmark
    for action in desk.feed.actions((symbol,), since + DAY, day):
        if isinstance(action, Split):
            units = (units * action.ratio).quantize(UNITS)
        elif isinstance(action, Dividend):
            units = (units * (1 + action.amount / bars[symbol].open)).quantize(UNITS)
    return units


def give_warnings(desk: Desk, day: date) -> None:
    _warn_of_earnings(desk, day)
    _watch_for_drought(desk, day)


def _warn_of_earnings(desk: Desk, day: date) -> None:
    tomorrow, next_session = day + DAY, desk.calendar.shift(day, 1).day
    universe = trusted_universe(desk)
    for symbol in desk.ledger.book.holdings:
        record = universe.next_earnings(symbol, tomorrow)
        if record and day < record.day <= next_session:
            reports = "may report earnings as soon as" if record.is_estimate else "reports earnings on"
            text = f"{symbol} {reports} {record.day}. A gap would pass through its stop."
            desk.ledger.record(e.Noted("EARNINGS_SOON", text, symbol))


def _watch_for_drought(desk: Desk, day: date) -> None:
    book = desk.ledger.book
    assert book.opening
    since, refusals = book.last_bought_on or book.opening.day, book.refusals_since_buy
    # A desk that buys nothing because it is fully invested needs no warning.
    if day - since < DROUGHT or not refusals or (code := max(refusals, key=refusals.__getitem__)) == "CASH_FLOOR":
        desk.ledger.clear("DROUGHT")
    else:
        times = counted(refusals[code], "time")
        text = f"Nothing has been bought since {since}. {code} stood in the way most: {times}."
        desk.ledger.alert("DROUGHT", "", text)
