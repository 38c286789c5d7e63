from datetime import time
from pathlib import Path

import click

from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import find_profile, parse_time
from bot.cli import options
from bot.cli.output import Result
from bot.cli.screens import holdings_table
from bot.core.calendar import Calendar
from bot.core.errors import BadInput
from bot.core.money import cents
from bot.core.text import dollars
from bot.ledger.history import History
from bot.routines.archive import archived, archived_accounts

_archive = click.option(
    "--archive", metavar="ID", help="An earlier account's, by its folder in the profile's archive/."
)


@click.group()
def ledger() -> None:
    """Show or verify a profile's ledger. Needs no key."""


@ledger.command()
@options.profile
@click.option("--at", metavar="TIME", help="A past moment, or a date for the end of that day. Default: now.")
@_archive
@options.desk_command
def show(root: Path, profile: str, archive: str | None, at: str | None) -> Result:
    """Replay the ledger, and show cash, holdings and realised profit."""
    found = find_profile(root, profile)
    history = _history(root, found.name, archive)
    moment = parse_time(at, Calendar(found.market), "--at", time.max) if at else None
    book = history.as_of(moment) if moment else history.recent().book
    close = book.last_close
    positions = [
        {"symbol": symbol, "qty": holding.qty, "average_cost": round(holding.average_cost, 4), "opened": holding.opened}
        for symbol, holding in sorted(book.holdings.items())
    ]
    data = {
        "profile": found.name,
        "at": moment,
        "cash": cents(book.cash),
        "positions": positions,
        "realised": cents(book.realised),
        "dividends": cents(book.dividends),
        "last_close": {"day": close.day, "equity": close.equity} if close else None,
    }
    if not book.opening:
        return Result(data, [f"The ledger of {found.name} {'had no events by then' if at else 'is empty'}."])
    lines = [
        f"Cash {dollars(book.cash)}. Realised profit {dollars(book.realised)}. Dividends {dollars(book.dividends)}.",
        *([f"Equity was {dollars(close.equity)} at the close of {close.day}."] if close else []),
    ]
    return Result(data, [*lines, *holdings_table(book)])


@ledger.command()
@options.profile
@_archive
@options.desk_command
def verify(root: Path, profile: str, archive: str | None) -> Result:
    """Check every line's hash and every balance that the broker asserted, from the first event on."""
    name = find_profile(root, profile).name
    head = _history(root, name, archive).whole().head
    message = f"The ledger of {name} is whole: {head.seq:,} events, ending in\n{head.hash}"
    return Result(
        {"profile": name, "events": head.seq, "ledger_sha256": head.hash},
        [message if head.seq else "The ledger is empty."],
    )


def _history(root: Path, profile: str, archive: str | None) -> History:
    store = FolderStore(root)
    if archive is not None and archive not in (known := archived_accounts(store, profile)):
        raise BadInput(f"{profile} has no archive {archive!r}. It has: {', '.join(known) or 'none'}.")
    return History(store, archived(profile, archive) if archive else profile)
