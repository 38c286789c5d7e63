"""The owner's own data for a strategy: `series/NAME.csv`, with a date, a value and perhaps a symbol."""

import math
import re
from datetime import date
from pathlib import Path

from msgspec import Struct

from bot.adapters.files.listings import SYMBOL_NAMES, read_symbol
from bot.adapters.files.numbers import NO_VALUE, Numbers
from bot.adapters.files.price_layouts import DATE_NAMES, drop_footer, find_wide, narrow_tables
from bot.adapters.files.table import MAX_BYTES, MAX_LINES, CsvTable, Layout
from bot.adapters.files.text import read_lines
from bot.core.dates import Dates
from bot.core.errors import BadInput, Problem, attempt
from bot.core.market import Bars
from bot.core.text import Unreadable, close_match, shown, squash

SERIES, DESKS_SERIES = "series", "policy/series"
_VALUE_NAMES = ["value", "close", "closelast", "last", "price", "adjclose"]


class SeriesFiles(Struct, frozen=True):
    """Reads a series by its name, ignoring case, from the first of these folders that has such a file."""

    folders: tuple[Path, ...]

    def __call__(self, name: str) -> dict[str, dict[date, float]]:
        paths = [path for folder in self.folders for path in _files_in(folder)]
        if found := next((path for path in paths if path.stem.lower() == name.lower()), None):
            return read_series(found)
        meant = close_match(name, [path.stem for path in paths], 0.7)
        remedy = f"Did you mean {meant}?" if meant else f"Save it in {DESKS_SERIES}/ or a data folder's {SERIES}/."
        raise BadInput(f"there is no series file {shown(name + '.csv')}, and WATCH does not name it. {remedy}")


def series_problems(root: Path) -> list[Problem]:
    """Every mistake in a desk's series."""
    problems: list[Problem] = []
    for path in _files_in(root / DESKS_SERIES):
        attempt(problems, read_series, path)
    return problems


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.~]*") if path.suffix.lower() in (".csv", ".tsv"))


def read_series(path: Path) -> dict[str, dict[date, float]]:
    """Each symbol's values in date order, all under "" if the file names no symbols. A row with no value is skipped."""
    table = _table(path)
    dates, numbers = Dates(table.cells("date")), Numbers(cell.rstrip("% ") for cell in table.cells("value"))
    found: dict[tuple[str, date], tuple[float, int]] = {}
    for row in table.rows:
        if row.cells["value"].lower() in NO_VALUE:
            continue
        symbol = table.value(row, "symbol", _symbol) if "symbol" in table.columns else ""
        day, value = table.value(row, "date", dates.day), table.value(row, "value", lambda cell: _number(numbers, cell))
        if symbol is not None and day and value is not None:
            first, line = found.setdefault((symbol, day), (value, row.line))
            if first != value:
                table.report(row.line, f"line {line} has another value for {day}", "Keep one row for the day.")
    table.finish()
    if not found:
        raise BadInput(
            Problem(table.label, table.header_line, "no values follow the header", "Add some, or remove it.")
        )
    by_symbol: dict[str, dict[date, float]] = {}
    for (name, day), (value, _) in sorted(found.items()):
        by_symbol.setdefault(name, {})[day] = value
    # A strategy's symbols never include an index, so a file for one index is treated as a series with no symbol.
    return {"": by_symbol[name]} if len(by_symbol) == 1 and name.startswith("^") else by_symbol


def read_closes(path: Path) -> Bars:
    """Reads an index's file as bars. Strategies see only the closes, so those fill the open, high and low too."""
    import numpy as np

    closes = next(iter(read_series(path).values()))
    close = np.array(list(closes.values()))
    return Bars(np.array([day.toordinal() for day in closes]), close, close, close, close, np.zeros(len(close)))


def _table(path: Path) -> CsvTable:
    """Opens a series file. Its values are in the column named `value`, the file's name or `close`, or the only one."""
    label = "/".join(path.parts[-3:])
    lines = read_lines(path, label, MAX_BYTES, MAX_LINES)
    drop_footer(lines)
    if (wide := find_wide(lines, label)) and len(wide.symbols) == 1:  # yfinance gives the ticker a row of the header.
        lines = next(narrow_tables(lines, wide, label))[1]
    # pandas leaves the column of dates unnamed when it is the table's index.
    if len(lines) > 1 and re.match(r"[,;\t]", lines[0]) and re.match(r"\d{4}-", lines[1]):
        lines[0] = f"date{lines[0]}"
    dates = ["published", "publishedat", "releasedate", *DATE_NAMES, "observationdate"]
    names = {"date": dates, "value": ["value", squash(path.stem), *_VALUE_NAMES], "symbol": SYMBOL_NAMES}
    table = CsvTable(label, lines, Layout(names, ("date",), "The values need a column too, as in date,value."))
    others = [index for index, cell in enumerate(table.header) if cell and index not in table.columns.values()]
    if "value" not in table.columns:
        if len(others) != 1:
            remedy = "Name one column `value`. For several symbols, use the columns date,symbol,value."
            raise BadInput(Problem(label, table.header_line, "the header does not tell which are the values", remedy))
        table.columns["value"] = others[0]
    return table


def _symbol(cell: str) -> str:
    return cell.upper() if cell.startswith("^") else read_symbol(cell)


def _number(numbers: Numbers, cell: str) -> float:
    """Parses a series value. A percent sign is dropped without scaling, so 4.5% is 4.5."""
    if not math.isfinite(value := float(numbers.read(cell.rstrip("% ")))):
        raise Unreadable(cell, "is too large", "Correct it.")
    return value
