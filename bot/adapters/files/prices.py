"""Daily price files from any source.

numpy converts a plainly written file in bulk; any other goes cell by cell. Both meet the same checks.
"""

import re
from collections.abc import Callable
from datetime import date
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.adapters.files.dates import Dates
from bot.adapters.files.numbers import Numbers
from bot.adapters.files.table import HEADER_WITHIN, MAX_BYTES, Layout, Row, Table
from bot.adapters.files.text import read_lines, shown, squash
from bot.core.errors import BadInput, Problem
from bot.core.market import Bars

MAX_LINES = 50_000
NOISE = 1e-6  # Single-precision vendors and adjusted prices stray from the day's range by less than this share.
PRICES = ("open", "high", "low", "close")
_OTHER_FIGURES = ("volume", "dividend", "split")
_NO_VALUE = {"", "-", "--", "—", "null", "n/a", "na", "#n/a"}


def _names(price: str, *others: str) -> list[str]:
    traded = [f"unadjusted{price}", f"raw{price}", price, f"{price}price", *others, price[0]]
    return [*traded, f"adj{price}", f"adjusted{price}"]


LAYOUT = Layout(
    {
        "date": ["date", "tradedate", "tradingdate", "day", "datetime", "timestamp", "time", "opentime", "t", "index"],
        "open": _names("open", "openingprice", "opening"),
        "high": _names("high", "dayhigh", "highest"),
        "low": _names("low", "daylow", "lowest"),
        "close": _names("close", "closelast", "closingprice", "closing", "last", "lastprice", "price"),
        "volume": _names("volume", "vol", "totalvolume", "sharestraded"),
        "adjusted close": ["adjclose", "adjustedclose", "closeadj", "adjusted"],
        "dividend": ["dividends", "dividend", "divcash", "dividendamount", "exdividend"],
        "split": ["stocksplits", "splitfactor", "splitcoefficient", "splitratio", "splits", "split"],
        "symbol": ["symbol", "ticker"],
    },
    required=("date", *PRICES),
)

Columns = dict[str, NDArray[np.float64]]  # The figures by meaning, with each row's "day" and "line".


class PriceFile(Struct, frozen=True):
    label: str
    bars: Bars
    symbol: str | None  # As the file itself spells it, if it does.
    holds_dividends: bool | None  # Whether the prices are adjusted for dividends. None when the columns do not say.
    dividends: list[tuple[date, float, int]]  # Ex-date, amount, line.
    splits: list[tuple[date, float, int]]  # Ex-date, ratio, line.
    notes: list[str]


def read_bars(path: Path) -> Bars:
    return read_prices(path).bars


def read_prices(path: Path) -> PriceFile:
    lines = read_lines(path, str(path), MAX_BYTES, MAX_LINES)
    stacked_symbol = _flatten_header(lines)
    table = Table(str(path), lines, LAYOUT)
    figures = [meaning for meaning in (*PRICES, *_OTHER_FIGURES) if meaning in table.columns]
    notes = [] if "volume" in figures else ["there is no volume column, so volume counts as zero"]
    columns = _in_bulk(table, figures) or _cell_by_cell(table, figures, notes)
    columns.setdefault("volume", np.zeros_like(columns["close"]))
    _check_rows(table, columns)
    columns = _one_row_a_day(table, columns)
    return PriceFile(
        table.label,
        Bars(columns["day"].astype(np.int64), *(columns[meaning] for meaning in (*PRICES, "volume"))),
        stacked_symbol or _own_symbol(table),
        _holds_dividends(table, stacked=stacked_symbol is not None),
        _events(columns, "dividend", nothing=0),
        _events(columns, "split", nothing=1),
        notes,
    )


def _flatten_header(lines: list[str]) -> str | None:
    """Make one header of the Price, Ticker and Date rows that pandas stacks, and return the ticker."""
    starts = {
        squash(re.split(r"[,;\t|]", line[:20])[0]): n
        for n, line in enumerate(lines[:HEADER_WITHIN])
        if line[:2].lstrip('"')[:1].isalpha()
    }
    if not {"price", "ticker", "date"} <= starts.keys() or squash(lines[starts["date"]]) != "date":
        return None
    ticker = re.findall(r'[^,;\t|"\s]+', lines[starts["ticker"]])[-1]
    lines[starts["price"]] = re.sub("(?i)price", "Date", lines[starts["price"]], count=1)
    lines[starts["ticker"]] = lines[starts["date"]] = ""
    return str(ticker)


def _in_bulk(table: Table, figures: list[str]) -> Columns | None:
    """None unless every line is a row of plain numbers."""
    body = table.lines[table.header_line : -1 if not table.lines[-1] else None]
    if not body or not body[0] or "symbol" in table.columns:
        return None
    kinds = {table.columns[meaning]: (meaning, "f8") for meaning in figures} | {table.columns["date"]: ("date", "S32")}
    dtype = [kinds.get(index, (f"unused {index}", "S1")) for index in range(len(table.header))]
    try:
        rows = np.loadtxt(body, dtype, comments=None, delimiter=table.separator, ndmin=1)
        days = _days(rows["date"].tobytes())
    except ValueError:
        return None
    if len(rows) != len(body):  # numpy passed over an empty line, which would shift the line numbers.
        return None
    lines = np.arange(len(rows), dtype=np.float64) + table.header_line + 1
    return {meaning: rows[meaning].copy() for meaning in figures} | {"day": days, "line": lines}


@lru_cache(maxsize=8)  # The files of a folder mostly share one column of dates.
def _days(column: bytes) -> NDArray[np.float64]:
    raw = np.frombuffer(column, "S32").tolist()
    if max(map(len, raw)) == 32:
        raise ValueError("a date may have been cut short")
    cells = [cell.decode("ascii") for cell in raw]
    dates = Dates(cells)
    return np.array([dates.day(cell).toordinal() for cell in cells], np.float64)


def _cell_by_cell(table: Table, figures: list[str], notes: list[str]) -> Columns:
    dates, numbers = Dates(table.cells("date")), Numbers(table.cells(*figures))
    values, blank = [], []
    for row in table.rows:
        day = table.value(row, "date", dates.day)
        if _is_cut_off(table, row):
            table.report(row.line, "the row is cut off before its volume", "Complete the row, or remove it.")
        elif all(row.cells[meaning].lower() in _NO_VALUE for meaning in PRICES):
            blank.append(row.line)
        else:
            cells = [_figure(table, row, meaning, numbers.read) for meaning in figures]
            if day and None not in cells:
                values.append([day.toordinal(), row.line, *cells])
    if blank:
        notes.append(f"rows with a date but no prices were left out: {len(blank)}, the first on line {blank[0]}")
    if not values:
        table.finish()
        raise BadInput(Problem(table.label, table.header_line, "no prices follow the header", "Fetch the file again."))
    if len(symbols := sorted({cell.upper() for cell in table.cells("symbol") if cell})) > 1:
        cause = f"the file holds several symbols, such as {shown(symbols[0])} and {shown(symbols[1])}"
        raise BadInput(Problem(table.label, 0, cause, "Save one file for each symbol."))
    return dict(zip(["day", "line", *figures], np.array(values, np.float64).T.copy(), strict=True))


def _is_cut_off(table: Table, row: Row) -> bool:
    if "volume" not in table.columns or row.cells["volume"]:
        return False
    return row.line == len(table.lines) or table.lines[row.line - 1].count(table.separator) < table.columns["volume"]


def _figure(table: Table, row: Row, meaning: str, read: Callable[[str], object]) -> object:
    if meaning not in PRICES and row.cells[meaning].lower() in _NO_VALUE:
        return 0
    return table.value(row, meaning, read)


def _check_rows(table: Table, columns: Columns) -> None:
    high, low = columns["high"], columns["low"]
    sound = np.ones(len(high), bool)

    def require(holds: NDArray[np.bool_], cause: str) -> None:
        if not holds.all():
            for index in np.flatnonzero(sound & ~holds):
                row = {meaning: f"{values[index]:.10g}" for meaning, values in columns.items()}
                table.report(int(row["line"]), cause.format_map(row), "Correct the row, or remove it.")
            sound[~holds] = False

    for price in PRICES:
        require((columns[price] > 1e-12) & (columns[price] < 1e12), f"{price} {{{price}}} is not a possible price")
    for figure in _OTHER_FIGURES:
        if figure in columns:
            require((columns[figure] >= 0) & (columns[figure] < 1e18), f"{figure} {{{figure}}} is not possible")
    floor = low * (1 - NOISE)
    require(high >= floor, "high {high} is below low {low}")
    for price in ("open", "close"):
        inside = (columns[price] >= floor) & (columns[price] * (1 - NOISE) <= high)
        require(inside, f"{price} {{{price}}} is outside the day's range, {{low}} to {{high}}")
    table.finish()


def _one_row_a_day(table: Table, columns: Columns) -> Columns:
    gaps = np.diff(columns["day"])
    if (gaps <= 0).any():
        order = np.argsort(columns["day"], kind="stable")
        columns = {meaning: values[order] for meaning, values in columns.items()}
        repeated = np.diff(columns["day"]) == 0
        differs = np.any([np.diff(values) != 0 for meaning, values in columns.items() if meaning != "line"], axis=0)
        for index in np.flatnonzero(repeated & differs):
            earlier, later = map(int, columns["line"][index : index + 2])
            cause = f"{date.fromordinal(int(columns['day'][index]))} is also on line {earlier}, with other figures"
            table.report(later, cause, "Keep one row a day: these must be daily prices.")
        table.finish()
        columns = {meaning: values[np.append(True, ~repeated)] for meaning, values in columns.items()}
        gaps = np.diff(columns["day"])
    if len(gaps) >= 5 and np.count_nonzero(gaps >= 5) > 0.8 * len(gaps):
        cause = "the rows are a week or more apart, so these are not daily prices"
        raise BadInput(Problem(table.label, 0, cause, "Fetch the file again with a daily interval."))
    return columns


def _own_symbol(table: Table) -> str | None:
    return next(filter(None, table.cells("symbol")), None) if "symbol" in table.columns else None


def _holds_dividends(table: Table, stacked: bool) -> bool | None:
    if "adjusted close" in table.columns:
        return table.columns["adjusted close"] == table.columns["close"]
    # yfinance drops its adjusted close exactly when it has adjusted every price.
    return True if stacked or "stocksplits" in map(squash, table.header) else None


def _events(columns: Columns, meaning: str, nothing: float) -> list[tuple[date, float, int]]:
    if meaning not in columns:
        return []
    values = columns[meaning]
    return [
        (date.fromordinal(int(columns["day"][index])), float(values[index]), int(columns["line"][index]))
        for index in np.flatnonzero((values != 0) & (values != nothing))
    ]
