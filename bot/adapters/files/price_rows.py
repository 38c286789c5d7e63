"""Reads a price table's rows into arrays: quickly with numpy where the table is regular, and otherwise cell by cell."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from bot.adapters.files.numbers import NO_VALUE, Numbers
from bot.adapters.files.table import CsvTable, Row
from bot.core.dates import Dates
from bot.core.text import Unreadable

PRICES = ("open", "high", "low", "close")
OTHER_FIGURES = ("volume", "dividend", "split")
ADJUSTED_CLOSE = "adjusted close"
_WIDEST_DATE, _WIDEST_TEXT = 32, 24
_DATES_ON_THEIR_OWN, _NUMBERS_ON_THEIR_OWN = Dates(()), Numbers(())
_DOLLAR_SIGN = re.compile(r'\$(?<=[,;\t|"]\$)(?=\d)')  # Matches a dollar sign at the start of a cell.

Columns = dict[str, NDArray[Any]]  # One array for each column by its meaning, plus each row's "day" and "line".


def read_rows(table: CsvTable, texts: list[str]) -> Columns:
    """The table as arrays. A missing price is NaN, any other missing figure is zero, and `texts` columns are bytes."""
    figures = [meaning for meaning in (*PRICES, *OTHER_FIGURES) if meaning in table.columns]
    if table.columns.get(ADJUSTED_CLOSE) not in (None, table.columns["close"]):
        figures.append(ADJUSTED_CLOSE)
    return _in_bulk(table, figures, texts) or _cell_by_cell(table, figures, texts)


def _in_bulk(table: CsvTable, figures: list[str], texts: list[str]) -> Columns | None:
    """Parses with numpy. None if a row is incomplete, or a price has a decimal comma or a thousands separator."""
    body, lines = _body(table)
    if not body or body[-1].count('"') % 2 or table.lines[-1].rstrip().endswith(table.separator):
        return None
    if "$" in body[0]:
        body = _DOLLAR_SIGN.sub("", "\n".join(body)).split("\n")
    kinds = dict.fromkeys(figures, "f8") | dict.fromkeys(texts, f"S{_WIDEST_TEXT}") | {"date": f"S{_WIDEST_DATE}"}
    fields = {index: (meaning, kinds[meaning]) for meaning, index in table.columns.items() if meaning in kinds}
    dtype = [fields.get(index, (f"unused {index}", "S1")) for index in range(len(table.header))]
    load: Callable[..., Any] = partial(
        np.loadtxt, body, dtype, comments=None, delimiter=table.separator, quotechar='"', ndmin=1
    )
    loosely = {table.columns[name]: _price if name in PRICES else _other_figure for name in figures}
    try:
        try:
            rows = load()
        except ValueError:
            rows = load(converters=loosely)
        days = _days(rows["date"].tolist())
    except ValueError:
        return None
    if len(rows) != len(body):  # A quoted cell runs over two lines, which would shift the line numbers.
        return None
    return {meaning: rows[meaning].copy() for meaning in (*figures, *texts)} | {"day": np.array(days), "line": lines}


def _body(table: CsvTable) -> tuple[list[str], NDArray[np.int64]]:
    """The rows and their line numbers, without the empty lines and repeated headers of files joined end to end."""
    body, header = table.lines[table.header_line :], table.lines[table.header_line - 1]
    while body and not body[-1].strip():
        body.pop()
    lines = np.arange(len(body)) + table.header_line + 1
    if "" in body or header in body:
        kept = [index for index, line in enumerate(body) if line and line != header]
        return [body[index] for index in kept], lines[kept]
    return body, lines


def _price(cell: str) -> float:
    return math.nan if cell.lower() in NO_VALUE else float(cell)


def _other_figure(cell: str) -> float:
    """Parses a volume such as 39.48M. An ambiguous one such as 1,234 raises, which leads to the slower reader."""
    with suppress(ValueError):
        return 0 if cell.lower() in NO_VALUE else float(cell)
    return float(_NUMBERS_ON_THEIR_OWN.read(cell))


def _days(cells: list[bytes]) -> list[int]:
    try:
        return list(map(_day, cells))
    except Unreadable:
        return list(map(_days_together(frozenset(cells)).__getitem__, cells))


@lru_cache(maxsize=50_000)  # Cached, since the files of a folder mostly have the same dates.
def _day(cell: bytes) -> int:
    return _DATES_ON_THEIR_OWN.day(_whole(cell)).toordinal()


@lru_cache(maxsize=8)
def _days_together(cells: frozenset[bytes]) -> dict[bytes, int]:
    """Parses a file's dates together, since only the others show whether 03/04/2025 is in March or April."""
    dates = Dates(map(_whole, cells))
    return {cell: dates.day(_whole(cell)).toordinal() for cell in cells}


def _whole(cell: bytes) -> str:
    if len(cell) == _WIDEST_DATE:
        raise ValueError("numpy may have cut the date short")
    return cell.decode("ascii")


def _cell_by_cell(table: CsvTable, figures: list[str], texts: list[str]) -> Columns:
    read_day, read_number = cache(Dates(table.cells("date")).day), cache(Numbers(table.cells(*figures)).read)

    def figure(row: Row, meaning: str) -> object:
        if row.cells[meaning].lower() in NO_VALUE:
            return math.nan if meaning in PRICES else 0
        return table.value(row, meaning, read_number)

    values, kept = [], []
    for row in table.rows:
        day = table.value(row, "date", read_day)
        if row.line == len(table.lines) and not row.cells["volume"] and _others_have_volume(table, row):
            table.report(row.line, "the row is cut off before its volume", "Complete the row, or remove it.")
        elif None not in (cells := [figure(row, meaning) for meaning in figures]) and day:
            values.append([day.toordinal(), row.line, *cells])
            kept.append(row)
    days, lines, *arrays = np.array(values, np.float64).reshape(-1, 2 + len(figures)).T.copy()
    columns = dict(zip(figures, arrays, strict=True)) | {"day": days.astype(np.int64), "line": lines.astype(np.int64)}
    for meaning in texts:
        columns[meaning] = np.array(
            [normalize("NFKC", row.cells[meaning]).encode("latin-1", "replace") for row in kept], f"S{_WIDEST_TEXT}"
        )
    return columns


def _others_have_volume(table: CsvTable, row: Row) -> bool:
    return any(row.cells[price] for price in PRICES) and any(table.cells("volume"))
