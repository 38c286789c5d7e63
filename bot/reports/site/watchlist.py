"""The watch list's pages: the latest report, and for each symbol its calls with their debates."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from bot.reports.watchlist import symbol_lines
from bot.watchlist.record import WatchRecord
from bot.watchlist.score import HORIZON_DAYS, SIDES


def watchlist_pages(record: WatchRecord | None, fault: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each page's path, its template and the template's context."""
    shared = {"tab": "watchlist", "watched": record, "page_of": _page_of, "horizon": HORIZON_DAYS, "sides": SIDES}
    if not record or not record.report:
        yield from [("watchlist.html", "watchlist.html", shared)] if fault else []
        return
    latest, symbol_of = record.latest_calls(), attrgetter("symbol")
    cards = [(row, latest.get(row.symbol), symbol_lines(row, latest.get(row.symbol))) for row in record.report.symbols]
    dropped = sorted(latest.keys() - {row.symbol for row in record.report.symbols})
    yield "watchlist.html", "watchlist.html", shared | {"cards": cards, "dropped": dropped}
    for symbol, calls in groupby(sorted(record.calls, key=symbol_of), symbol_of):
        yield _page_of(symbol), "watched.html", shared | {"symbol": symbol, "calls": list(calls)[::-1]}


def _page_of(symbol: str) -> str:
    return f"watched-{symbol}.html"
