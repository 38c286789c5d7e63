"""A data folder's headlines: one JSON object a line."""

from collections.abc import Collection
from operator import attrgetter
from pathlib import Path

import msgspec

from bot.adapters.files.dates import Dates
from bot.adapters.files.listings import symbol_or_none
from bot.adapters.files.text import MEGABYTE, read_lines
from bot.core.errors import BadInput, Problem
from bot.core.market import Headline

MAX_BYTES = 100 * MEGABYTE
MAX_LINES = 500_000


class _Item(msgspec.Struct, gc=False):
    symbol: str
    date: str
    headline: str
    source: str | None = None
    url: str | None = None


_DECODER = msgspec.json.Decoder(_Item)


def read_headlines(path: Path, symbols: Collection[str]) -> dict[str, list[Headline]]:
    items = _items(path)
    ours = {text: symbol_or_none(text) for text in {item.symbol for item in items.values()}}
    dates = Dates(item.date for item in items.values())
    days = {}
    headlines: dict[str, list[Headline]] = {}
    for line, item in items.items():
        if (symbol := ours[item.symbol]) and symbol in symbols:
            if item.date not in days:
                try:
                    days[item.date] = dates.day(item.date)
                except ValueError as error:
                    raise BadInput(Problem(str(path), line, f"date: {error}")) from None
            headline = Headline(days[item.date], item.headline, item.source or "", item.url or "")
            headlines.setdefault(symbol, []).append(headline)
    return {symbol: sorted(dict.fromkeys(found), key=attrgetter("day")) for symbol, found in headlines.items()}


def _items(path: Path) -> dict[int, _Item]:
    items = {}
    for number, line in enumerate(read_lines(path, str(path), MAX_BYTES, MAX_LINES), 1):
        if line and not line.isspace():
            try:
                items[number] = _DECODER.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                remedy = 'Write one object a line: {"symbol": "AAPL", "date": "2027-01-31", "headline": "…"}.'
                raise BadInput(Problem(str(path), number, f"this is not a headline ({error})", remedy)) from None
    return items
