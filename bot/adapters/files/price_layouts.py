"""The layouts that pandas and charting sites save, rewritten as ordinary tables with the same line numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from msgspec import Struct

from bot.adapters.files.numbers import NO_VALUE
from bot.adapters.files.table import HEADER_WITHIN, split_line
from bot.core.errors import BadInput, Problem
from bot.core.text import squash

MAX_SYMBOLS = 5_000
DATE_NAMES = ["date", "tradedate", "tradingdate", "day", "datetime", "timestamp", "time", "opentime", "t", "index"]
TICKER = re.compile(r"(?=.*[A-Za-z])[A-Za-z0-9.^=/:$+-]{1,20}|[A-Z]+ [A-Z]|[A-Z/]+ U[A-Z] Equity")
_FIELD = r"(?P<field>(?:adj[ ._]?)?(?:open|high|low|close|volume)|adjusted|dividends|stock[ _]splits)"
_SYMBOL = r"(?P<symbol>[a-z0-9.^=/-]+?)"
# Column names that join a field and a symbol: Close_AAPL, ('Close', 'AAPL'), AAPL Close and R's AAPL.Close.
_JOINED = [
    re.compile(rf"[(' ]*{first}[ _.|:,']+{second}[)' ]*", re.IGNORECASE)
    for first, second in ((_FIELD, _SYMBOL), (_SYMBOL, _FIELD))
]
_PRICES = {"open", "high", "low", "close"}
# Words beside a field's name that are no ticker, as in Close Price and Adj Close.
_NOT_SYMBOLS = {"price", "usd", "adj", "adjusted", "raw", "unadjusted", "day"}
_FOOTER = re.compile(r'"?Downloaded from ')
Fields = dict[str, dict[str, int]]  # For each symbol, the index of each of its columns by field name.


class Wide(Struct, frozen=True):
    """A header with a group of columns for each symbol."""

    symbols: Fields
    date: int
    width: int
    separator: str
    last_line: int
    by_yfinance: bool


def drop_footer(lines: list[str]) -> None:
    """Blanks the "Downloaded from" line with which Barchart ends its files."""
    for index in range(max(len(lines) - 3, 0), len(lines)):
        if _FOOTER.match(lines[index]):
            lines[index] = ""


def find_wide(lines: list[str], label: str) -> Wide | None:
    if not (found := _find_header(lines)):
        return None
    index, separator = found
    # The line numbers of the first non-empty rows. A wide header takes up to three such rows.
    filled = (number for number, line in enumerate(lines, 1) if line.strip(f'{separator}" '))
    numbers = [0, *islice(filled, HEADER_WITHIN + 2), 0, 0]
    near = numbers[(at := numbers.index(index + 1)) - 1 : at + 3]
    above, header, below, third = (_cells(lines, number - 1, separator) for number in near)
    if symbols := _stacked(header, below):
        rows, near = [header, below, third], near[1:]
    elif symbols := _stacked(header, above):
        rows = [above, header, below]
    elif symbols := _joined(header):
        rows, near = [header, below], near[1:]
    else:
        return None
    if len(symbols) > MAX_SYMBOLS:
        raise BadInput(Problem(label, index + 1, f"the file holds over {MAX_SYMBOLS:,} symbols", "Remove some."))
    taken = {column for fields in symbols.values() for column in fields.values()}
    # pandas may add a header row for the index's name. If the last candidate row has digits, it is data instead.
    if not rows[-1] or re.search(r"\d", "".join(rows[-1])):
        rows.pop()
    named = (column for row in rows for column, cell in enumerate(row[: len(header)]) if squash(cell) in DATE_NAMES)
    date = next((column for column in named if column not in taken), 0)
    by_yfinance = {"price", "ticker"} <= {squash(row[0]) for row in rows if row}
    return Wide(symbols, date, len(header), separator, near[len(rows) - 1], by_yfinance)


def narrow_tables(lines: list[str], wide: Wide, label: str) -> Iterator[tuple[str, list[str]]]:
    """Splits a wide table into one ordinary table for each symbol, and yields each symbol with its lines."""
    pickers = [itemgetter(wide.date, *fields.values()) for fields in wide.symbols.values()]
    tables = [[""] * (wide.last_line - 1) + ["\t".join(["date", *fields])] for fields in wide.symbols.values()]
    for index in range(wide.last_line, len(lines)):
        cells = _cells(lines, index, wide.separator)
        if not "".join(cells).strip() or cells[0].startswith("#"):
            cells = [""] * wide.width
        elif len(cells) < wide.width or any(cells[wide.width :]):
            cause = f"the row has {len(cells)} cells where the header has {wide.width}"
            raise BadInput(Problem(label, index + 1, cause, "Correct the row, or remove it."))
        for table, pick in zip(tables, pickers, strict=True):
            table.append("\t".join(pick(cells)) if cells[wide.date] or any(pick(cells)) else "")
    return zip(wide.symbols, tables, strict=True)


def name_columns(lines: list[str]) -> None:
    """Fixes a header in place, where pandas, R or Polygon leave a column unnamed or name two alike."""
    _name_the_index(lines)
    _name_the_ticker(lines)


def _name_the_index(lines: list[str]) -> None:
    """Names the column of dates, which pandas and R leave unnamed when it is the table's index."""
    if not (found := _find_header(lines)):
        return
    index, separator = found
    header, first = _cells(lines, index, separator), _cells(lines, index + 1, separator)
    if any(squash(cell) in DATE_NAMES for cell in header):
        return
    for column, (name, cell) in enumerate(zip(header, first, strict=False)):
        if re.fullmatch(r"(unnamed\d|level\d)?", squash(name)) and len(re.findall(r"\d", cell)) >= 4:
            lines[index] = separator.join(f'"{each}"' for each in [*header[:column], "date", *header[column + 1 :]])
            return


def _name_the_ticker(lines: list[str]) -> None:
    """Renames Polygon's ticker column `T`, which would otherwise clash with its time column `t`."""
    if lines and {"T", "t"} <= set(header := split_line(lines[0], ",")):
        lines[0] = ",".join("ticker" if name == "T" else name for name in header)


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The index of the first line that names all four prices, and its separator."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        if all(price in line.lower() for price in _PRICES) and not line.startswith("#"):
            return index, max(";\t|,", key=line.count)
    return None


def _cells(lines: list[str], index: int, separator: str) -> list[str]:
    return split_line(lines[index], separator) if 0 <= index < len(lines) else []


def _stacked(header: list[str], tickers: list[str]) -> Fields:
    """Each symbol's columns, where a row of tickers lies above or below the header. Empty if it is no such row."""
    symbols: Fields = defaultdict(dict)
    for column, (name, ticker) in enumerate(zip(header, tickers, strict=False)):
        is_ticker = TICKER.fullmatch(ticker := ticker.strip()) and ticker.lower() not in NO_VALUE
        if is_ticker and re.fullmatch(_FIELD, name.strip(), re.IGNORECASE):
            symbols[ticker].setdefault(squash(name), column)
    return _if_complete(symbols)


def _joined(header: list[str]) -> Fields:
    for pattern in _JOINED:
        symbols: Fields = defaultdict(dict)
        for column, name in enumerate(header):
            if (found := pattern.fullmatch(name[:60])) and found["symbol"].lower() not in _NOT_SYMBOLS:
                symbols[found["symbol"]].setdefault(squash(found["field"]), column)
        if not set(map(squash, header)) >= _PRICES and _if_complete(symbols):
            return symbols
    return {}


def _if_complete(symbols: Fields) -> Fields:
    return symbols if any(fields.keys() >= _PRICES for fields in symbols.values()) else {}
