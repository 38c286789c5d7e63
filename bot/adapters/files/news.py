"""A data folder's headlines: one JSON object a line."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from bot.adapters.files.listings import FOREIGN_TICKER, read_symbol, symbol_or_none
from bot.adapters.files.text import MEGABYTE, read_lines
from bot.core.dates import Dates
from bot.core.errors import BadInput, Problem
from bot.core.market import Headline
from bot.core.text import Unreadable, one_line

MAX_BYTES = 50 * MEGABYTE
MAX_LINES = 200_000


class _Item(msgspec.Struct, gc=False):
    symbol: str
    headline: str | None
    date: Any = None
    source: str | None = None
    url: str | None = None


_DECODER = msgspec.json.Decoder(_Item)
_NAN = re.compile(r'(\w": ?)NaN\b')  # Python's json module writes a missing number as NaN, which is not valid JSON.


def read_headlines(path: Path, symbols: Collection[str], notes: list[str]) -> dict[str, list[Headline]]:
    items = _items(path)
    by_spelling: dict[str, list[int]] = defaultdict(list)
    for line, item in items.items():
        by_spelling[item.symbol].append(line)
    dates, undated = Dates(str(item.date) for item in items.values()), []

    @cache
    def read_day(cell: str) -> date | None:
        with suppress(Unreadable):
            return dates.day(cell)
        return None

    headlines: dict[str, list[Headline]] = defaultdict(list)
    try:
        for spelling, lines in by_spelling.items():
            line = lines[0]
            symbol = symbol_or_none(spelling) if FOREIGN_TICKER.fullmatch(spelling) else read_symbol(spelling)
            for line in lines if symbol in symbols else ():
                if symbol and (text := one_line((item := items[line]).headline or "")):
                    if day := read_day(str(item.date)):
                        headlines[symbol].append(Headline(day, text, item.source or "", item.url or ""))
                    else:
                        undated.append(line)
    except Unreadable as error:
        raise BadInput(Problem(str(path), line, error.cause, error.remedy)) from None
    if undated:
        notes.append(
            f"{path.name}: rows with no usable date were left out: {len(undated)}, the first on line {min(undated)}."
        )
    return {symbol: sorted(found, key=attrgetter("day")) for symbol, found in headlines.items()}


def _items(path: Path) -> dict[int, _Item]:
    items = {}
    for number, line in enumerate(read_lines(path, str(path), MAX_BYTES, MAX_LINES), 1):
        if line and not line.isspace() and line[0] != "#":
            try:
                items[number] = _DECODER.decode(_NAN.sub(r"\1null", line) if "NaN" in line else line)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                remedy = 'Write one object a line: {"symbol": "AAPL", "date": "2027-01-31", "headline": "…"}.'
                raise BadInput(Problem(str(path), number, f"this is not a headline ({error})", remedy)) from None
    return items
