from pathlib import Path
from typing import Any

import click

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import load_profiles
from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import find_profile, require_desk
from bot.app.workers import queues
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result
from bot.cli.screens import holdings_table
from bot.core.calendar import Calendar
from bot.core.control import parse_control
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile
from bot.core.text import counted, dollars
from bot.ledger.history import History
from bot.reports.journal import LABELS
from bot.routines.timetable import Timetable, next_routine


@click.command()
@click.option("--profile", metavar="NAME", help="Default: all of them.")
@options.desk_command
def status(root: Path, profile: str | None) -> Result:
    """Show the switch, each book, its open alerts and what is due next, from the files here. Needs no key."""
    return desk_status(root, profile)


def desk_status(root: Path, profile: str | None) -> Result:
    require_desk(root)
    store = FolderStore(root)
    control = parse_control(store.read(CONTROL_PATH))
    blocks: list[Block] = [Line(control.switch, label="Switch:")]
    profiles = [find_profile(root, profile)] if profile else load_profiles(root).values()
    blocks += map(_queue, workers := queues(profiles))
    books = {each.name: _describe(each, store, blocks) for each in profiles}
    data: dict[str, Any] = {"switch": control.switch, "profiles": books, "problems": control.problems}
    data |= {"queues": workers} if workers else {}
    return Result(data, blocks, "bad_input" if control.problems else "ok", list(map(str, control.problems)))


def _describe(profile: Profile, store: FolderStore, blocks: list[Block]) -> dict[str, Any]:
    book, calendar = History(store, profile.name).recent().book, Calendar(profile.market)
    if not book.opening:
        blocks += [Heading(profile.name), "Has not run yet." if profile.file.enabled else "Is switched off."]
        return {"broker": None, "holdings": {}, "alerts": []}
    close, timetable, now = book.last_close, Timetable(calendar, profile.file.delay_min), SystemClock().now()
    window = timetable.next_due(book, now)
    equity = f"Equity {dollars(close.equity)} at the close of {close.day}. " if close else ""
    blocks += [
        Heading(f"{profile.name}, on the {book.opening.venue} paper broker"),
        f"{equity}Cash {dollars(book.cash)}.",
        LABELS.get(book.opening.label, next_routine(window, calendar)),
        *(Line(alert.text, "yellow", label=f"{alert.id}:") for alert in book.alerts.values()),
        *holdings_table(book),
    ]
    return {
        "broker": book.opening.venue,
        "label": book.opening.label,
        "cash": book.cash,
        "equity": close.equity if close else book.opening.equity,
        "last_close": close.day if close else None,
        "holdings": {symbol: holding.qty for symbol, holding in book.holdings.items()},
        "alerts": list(book.alerts.values()),
        "next": {"routine": window.routine, "due": window.due},
    }


def _queue(queue: dict[str, Any]) -> Line:
    if queue["error"]:
        return Line(f"none, so research runs in threads. {queue['error']}", "yellow", label="Workers:")
    text = f"{queue['workers']} running and {counted(queue['depth'], 'task')} waiting, on {queue['url']}."
    return Line(text, "" if queue["workers"] else "yellow", label="Workers:")
