"""The journal: one Markdown file a month, newest day first, always rendered afresh from the ledger."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date

from bot.analytics.ownership import divide
from bot.core.calendar import Calendar
from bot.core.errors import BadInput
from bot.core.events import Entry, Filled
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.ledger.book import Book
from bot.ledger.history import History
from bot.reports.markdown import render_day
from bot.reports.timeline import timeline

LABELS = {
    "backtest": "A backtest: simulated trades on recorded prices.",
    "synthetic": "Synthetic prices: these companies and their prices are made up, and any edge in them was planted.",
}


def write_journal(
    store: Store, profile: str, book: Book, months: Mapping[str, Sequence[Entry]], calendar: Calendar
) -> None:
    label = LABELS.get(book.opening.label) if book.opening else None
    for month, entries in months.items():
        if _sold_beside_the_owner(book, entries):
            with suppress(BadInput):  # Damage to an earlier month must not keep this run from being saved.
                known = History(store, profile).whole().months | dict(months)
                whole = divide([entry for found in known.values() for entry in found]).account
                entries = [entry for entry in whole if entries[0].seq <= entry.seq <= entries[-1].seq]
        parts = [f"# {profile}: {date.fromisoformat(f'{month}-01'):%B %Y}\n", *([f"> {label}\n"] if label else [])]
        parts += [render_day(day) for day in reversed(timeline(entries, calendar, profile))]
        store.write(f"{profile_path(profile, 'journal')}/{month}.md", "\n".join(parts).encode())


def _sold_beside_the_owner(book: Book, entries: Sequence[Entry]) -> bool:
    """The ledger's own result for such a sale blends in the owner's shares, and the desk's takes a whole replay."""
    fills = [entry.event for entry in entries if type(entry.event) is Filled]
    shared = {fill.symbol for fill in fills if fill.by_owner or book.owners_qty(fill.symbol)}
    return any(fill.side == "sell" and fill.symbol in shared for fill in fills)
