"""The close routine: the day's snapshot, the benchmark, and the warnings for the report.

It works from the ledger and the day's bars, so it gives the same figures however late it runs.
"""

from datetime import date, timedelta
from decimal import Decimal

from bot.core import events as e
from bot.core.actions import per_share
from bot.core.calendar import DAY
from bot.core.errors import Unavailable
from bot.core.market import Bar, Reorganization
from bot.core.money import ZERO, cents
from bot.core.orders import Position, Venue
from bot.core.ports import Feed
from bot.core.text import counted
from bot.gateway.sync import AccountState
from bot.ledger.book import Book
from bot.ledger.ledger import Ledger
from bot.routines.desk import Desk, Mode
from bot.routines.earnings import trusted_universe
from bot.routines.lessons import record_outcomes
from bot.routines.prices_seen import record_stops

DROUGHT = timedelta(days=30)
UNITS = Decimal("1e-10")
Benchmark = tuple[Decimal, Decimal]  # The benchmark's closing price, and the units of it held.


def close_day(desk: Desk, day: date, found: AccountState) -> None:
    if not found.view.history_read:
        raise Unavailable("the broker's fills could not be read")
    ledger, book, benchmark = desk.ledger, desk.ledger.book, desk.calendar.market.benchmark
    held, positions = book.at_close_of(day)[1], found.view.positions
    bars = desk.feed.day_bars([*held, benchmark], day)
    if not bars and not desk.feed.day_bars(desk.universe.instruments, day):
        ledger.record(no_prices(day))
        return
    prices = {s: bars[s].close if s in bars else last_price(book, s, positions.get(s)) for s in held}
    if not found.differences and not found.view.unimported:
        assert_balance(ledger, found, desk.broker.venue)
    record_outcomes(desk, day)
    held_benchmark = benchmark_at_close(book, desk.feed, benchmark, day, bars.get(benchmark))
    ledger.record(snapshot(book, day, prices, held_benchmark))
    if desk.mode is Mode.LIVE:
        record_stops(ledger, found.view.orders)
    give_warnings(desk, day)
    if (alert := book.alert("ACCOUNT_CHANGED")) and desk.calendar.day_of(alert.since) < day:
        ledger.clear(alert.code)


def no_prices(day: date) -> e.Noted:
    return e.Noted("NO_PRICES", f"Nothing traded on {day}, so it has no snapshot.")


def assert_balance(ledger: Ledger, found: AccountState, venue: Venue) -> None:
    positions = {symbol: position.qty for symbol, position in found.view.positions.items()}
    accrued_fees = ledger.book.cash - found.account.cash if venue.accrues_fees else ZERO
    ledger.record(e.BalanceAsserted(found.account.cash, positions, accrued_fees or ZERO))


def snapshot(book: Book, day: date, prices: dict[str, Decimal], benchmark: Benchmark | None) -> e.DayClosed:
    cash, held = book.at_close_of(day)
    equity = cents(sum([qty * prices[symbol] for symbol, qty in held.items()], cash))
    # The last entry of `peaks` is always the equity at the last close, or at the opening.
    change = equity - book.peaks[-1][1] - book.paid_in(day)
    close, units = benchmark or (None, None)
    return e.DayClosed(day, cash, equity, prices, close, units, change)


def last_price(book: Book, symbol: str, position: Position | None) -> Decimal:
    """Returns the price for a holding with no bar today, usually its last close adjusted for corporate actions."""
    if book.written_off(symbol) and not (position and position.price):
        return ZERO
    if (close := book.last_close) and symbol in close.prices:
        return close.prices[symbol]
    return (position.price or position.average_cost) if position else ZERO


def benchmark_at_close(book: Book, feed: Feed, symbol: str, day: date, bar: Bar | None) -> Benchmark | None:
    """Tracks the opening equity as if invested in the benchmark at the first open, with dividends reinvested."""
    if not bar or not book.opening:
        return None
    if not book.last_benchmark:
        return bar.close, (book.opening.equity / bar.open).quantize(UNITS)
    since, units = book.last_benchmark
    for action in feed.actions((symbol,), since + DAY, day):
        if not isinstance(action, Reorganization):
            ratio, cash = per_share(action)
            units = (units * (ratio + cash / bar.open)).quantize(UNITS)
    return bar.close, units


def give_warnings(desk: Desk, day: date) -> None:
    if desk.profile.limits.earnings_trust_days:
        _warn_of_earnings(desk, day)
    _watch_for_drought(desk, day)


def _warn_of_earnings(desk: Desk, day: date) -> None:
    tomorrow, next_session = day + DAY, desk.calendar.shift(day, 1).day
    universe = trusted_universe(desk)
    for symbol in desk.ledger.book.holdings:
        record = universe.next_earnings(symbol, tomorrow)
        if record and day < record.day <= next_session and desk.ledger.book.has_stops:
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
