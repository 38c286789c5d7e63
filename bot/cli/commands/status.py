"""The `bullpen status` and `bullpen ledger` commands."""

from collections.abc import Sequence
from datetime import time
from pathlib import Path
from typing import Any

import click

from bot.analytics.ownership import divide
from bot.app import records
from bot.app.profiles import find_profile, parse_time
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table
from bot.core.calendar import Calendar
from bot.core.money import cents, plain
from bot.core.text import counted, dollars, in_currency, percent, priced
from bot.ledger.book import Book
from bot.reports.journal import LABELS
from bot.reports.rebalances import share, strategy_held, strategy_words
from bot.reports.timeline import STOPS_OFF
from bot.reports.trades import TradeBook
from bot.routines.timetable import next_routine

_archive = click.option(
    "--archive", metavar="ID", help="An earlier account's, by its folder in the profile's archive/."
)


@options.command
@click.option("--profile", metavar="NAME", help="Default: all of them.")
def status(root: Path, profile: str | None) -> Result:
    """Show the switch, each book, its open alerts and what is due next, from the files here. Needs no key."""
    found = records.open_desk(root).status(profile)
    blocks: list[Block] = [Line(found.control.switch, label="Switch:"), *map(_queue, found.queues)]
    with records.in_desks_currency(root):
        blocks += [block for each in found.profiles.values() for block in _describe(each)]
    problems = list(map(str, found.control.problems))
    return Result(found.summary, blocks, "bad_input" if problems else "ok", problems)


def _describe(found: records.ProfileStatus) -> list[Block]:
    profile, book, calendar = found.profile, found.book, Calendar(found.profile.market)
    failures: list[Block] = (
        [Line(cause, "red", label="The last run failed:") for cause in found.outage.causes] if found.outage else []
    )
    if not (book.opening and found.next_due):
        return [
            Heading(profile.name),
            *(failures or ["Has not run yet." if profile.file.enabled else "Is switched off."]),
        ]
    when = f" {found.trade_book.when_priced()}" if found.trade_book else ""
    return [
        Heading(f"{profile.name}, on the {book.opening.venue} paper broker"),
        f"Equity {dollars(found.equity)}{when}. Cash {dollars(book.cash)}.",
        LABELS.get(book.opening.label, next_routine(found.next_due, calendar)),
        *filter(None, [strategy_words(book), "" if book.has_stops else STOPS_OFF]),
        *failures,
        *(Line(alert.text, "yellow", label=f"{alert.id}:") for alert in book.alerts.values()),
        *([_exits_table(found.trade_book)] if found.trade_book else []),
    ]


def _exits_table(trade_book: TradeBook) -> Table:
    rows, is_portfolio, equity = [], strategy_held(trade_book.book), trade_book.valuation().equity
    for symbol, holding in sorted(trade_book.book.holdings.items()):
        for part in trade_book.parts(symbol):
            gain = "" if part.gain_pct is None else percent(part.gain_pct)
            sold = "yours, not managed" if part.is_owners else trade_book.sale_words(symbol)
            weight = share(float(part.qty * part.price / equity)) if is_portfolio and equity > 0 else None
            review = None if part.is_owners or is_portfolio else holding.review_date
            rows.append((symbol, plain(part.qty), priced(part.price), gain, weight, sold, review))
    return _filled_columns(("Symbol", ">Quantity", ">Price", ">Gain", ">Weight", "On a fall, sold at", "Review"), rows)


def _filled_columns(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    kept = [at for at in range(len(columns)) if any(row[at] for row in rows)]
    return Table([columns[at] for at in kept], [[row[at] for at in kept] for row in rows])


def _queue(queue: dict[str, Any]) -> Line:
    if queue["error"]:
        return Line(f"none, so research runs in threads. {queue['error']}", "yellow", label="Workers:")
    text = f"{queue['workers']} running and {counted(queue['depth'], 'task')} waiting, on {queue['url']}."
    return Line(text, "" if queue["workers"] else "yellow", label="Workers:")


@click.group(cls=options.DeskGroup)
def ledger() -> None:
    """Show or verify a profile's ledger. Needs no key."""


@ledger.command()
@options.profile
@click.option("--at", metavar="TIME", help="A past moment, or a date for the end of that day. Default: now.")
@_archive
def show(root: Path, profile: str, archive: str | None, at: str | None) -> Result:
    """Replay the ledger, and show cash, holdings and realised profit."""
    found = find_profile(root, profile)
    history = records.open_desk(root).history(found.name, archive)
    moment = parse_time(at, Calendar(found.market), time.max) if at else None
    book = history.as_of(moment) if moment else history.recent().book
    close = book.last_close
    data = {
        "profile": found.name,
        "at": moment,
        "cash": cents(book.cash),
        **_holdings_and_profit(book),
        "last_close": {"day": close.day, "equity": close.equity} if close else None,
    }
    if not book.opening:
        return Result(data, [f"The ledger of {found.name} {'had no events by then' if at else 'is empty'}."])
    with in_currency(book.opening.currency):
        lines = [
            f"Cash {dollars(book.cash)}." + ("" if book.ever_shared else f" {_profit_words(book)}"),
            *([f"Equity was {dollars(close.equity)} at the close of {close.day}."] if close else []),
        ]
        if not book.ever_shared:
            return Result(data, [*lines, *holdings_table(book)])
        divided = divide(history.until(moment) if moment else list(history.whole().entries()))
        blocks: list[Block] = [*lines]
        for whose, own in (("desk", divided.desks_book or book), ("owner", divided.owners_book or Book())):
            data[whose] = _holdings_and_profit(own)
            blocks += [Heading(f"The {whose}'s shares"), _profit_words(own), *holdings_table(own)]
    return Result(data, blocks)


def _holdings_and_profit(book: Book) -> dict[str, Any]:
    positions = [
        {"symbol": symbol, "qty": holding.qty, "average_cost": round(holding.average_cost, 4), "opened": holding.opened}
        for symbol, holding in sorted(book.holdings.items())
    ]
    return {"positions": positions, "realised": cents(book.realised), "dividends": cents(book.dividends)}


def _profit_words(book: Book) -> str:
    return f"Realised profit {dollars(book.realised)}. Dividends {dollars(book.dividends)}."


@ledger.command()
@options.profile
@_archive
def verify(root: Path, profile: str, archive: str | None) -> Result:
    """Check every line's hash and every balance that the broker asserted, from the first event on."""
    name = find_profile(root, profile).name
    head = records.open_desk(root).history(name, archive).whole().head
    message = f"The ledger of {name} is whole: {head.seq:,} events, ending in\n{head.hash}"
    return Result(
        {"profile": name, "events": head.seq, "ledger_sha256": head.hash},
        [message if head.seq else "The ledger is empty."],
    )


def holdings_table(book: Book) -> list[Block]:
    prices = book.last_close.prices if book.last_close else {}
    rows = [
        (
            symbol,
            plain(holding.qty),
            priced(holding.average_cost),
            priced(prices[symbol]) if symbol in prices else "",
            f"{prices[symbol] / holding.average_cost - 1:+.1%}" if symbol in prices and holding.cost else "",
            holding.opened,
            None if strategy_held(book) else holding.review_date,
        )
        for symbol, holding in sorted(book.holdings.items())
    ]
    columns = ("Symbol", ">Quantity", ">Average cost", ">Last close", ">Gain", "Opened", "Review")
    return [_filled_columns(columns, rows)] if rows else []
