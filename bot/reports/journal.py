"""The journal: one Markdown file a month, newest day first, always rendered afresh from the ledger."""

from collections.abc import Mapping, Sequence
from datetime import date

from bot.core.calendar import Calendar
from bot.core.events import Entry
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.ledger.book import Book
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
        parts = [f"# {profile}: {date.fromisoformat(f'{month}-01'):%B %Y}\n", *([f"> {label}\n"] if label else [])]
        parts += [render_day(day) for day in reversed(timeline(entries, calendar, profile))]
        store.write(f"{profile_path(profile, 'journal')}/{month}.md", "\n".join(parts).encode())
