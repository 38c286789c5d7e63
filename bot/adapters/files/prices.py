"""Daily price files from any source, and what must be true of them however they were written."""

import re
from collections.abc import Callable
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.adapters.files.numbers import Numbers
from bot.adapters.files.table import MAX_BYTES, CsvTable, Layout, Row
from bot.adapters.files.text import read_lines
from bot.core.dates import Dates
from bot.core.errors import BadInput, Problem
from bot.core.market import Bars
from bot.core.text import Unreadable, shown, squash

MAX_LINES = 50_000
_STACKED_WITHIN = 8
_WIDEST_TEXT = 32
_DATES_ON_THEIR_OWN, _NUMBERS_ON_THEIR_OWN = Dates(()), Numbers(())
_DOLLAR_SIGN = re.compile(r'\$(?<=[,;\t|"]\$)(?=\d)')  # At the start of a cell.
_NO_VALUE = {"", "-", "--", "—", "null", "n/a", "na", "#n/a"}
NOISE = 1e-6  # Single-precision vendors and adjusted prices stray from the day's range by less than this share.
PRICES = ("open", "high", "low", "close")
OTHER_FIGURES = ("volume", "dividend", "split")
Columns = dict[str, NDArray[np.float64]]  # The figures by meaning, with each row's "day" and "line".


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


class PriceFile(Struct, frozen=True):
    label: str
    bars: Bars
    symbol: str | None  # As the file itself spells it, if it does.
    holds_dividends: bool | None  # Whether the prices are adjusted for dividends. None when the columns do not say.
    dividends: list[tuple[date, float, int]]  # Ex-date, amount, line.
    splits: list[tuple[date, float, int]]  # Ex-date, ratio, line.
    notes: list[str]


def read_prices(path: Path) -> PriceFile:
    lines = read_lines(path, str(path), MAX_BYTES, MAX_LINES)
    stacked_symbol = _flatten_header(lines)
    table = CsvTable(str(path), lines, LAYOUT)
    figures = [meaning for meaning in (*PRICES, *OTHER_FIGURES) if meaning in table.columns]
    _refuse_mixed_bases(table)
    notes: list[str] = []
    columns, symbols = _in_bulk(table, figures) or _cell_by_cell(table, figures, notes)
    if not columns.setdefault("volume", np.zeros_like(columns["close"])).any():
        notes.append("the file gives no volume, so it counts as zero")
    check_rows(table, columns)
    symbol = _only_symbol(table, symbols)
    columns = one_row_a_day(table, columns)
    return PriceFile(
        table.label,
        Bars(columns["day"].astype(np.int64), *(columns[meaning] for meaning in (*PRICES, "volume"))),
        stacked_symbol or symbol,
        _holds_dividends(table, stacked=stacked_symbol is not None),
        _events(columns, "dividend", nothing=0),
        _events(columns, "split", nothing=1),
        notes,
    )


def _flatten_header(lines: list[str]) -> str | None:
    """Make one header of the Price, Ticker and Date rows that pandas stacks, and return the ticker."""
    first_cells = (re.split(r"[,;\t|]", line[:20])[0] for line in lines[:_STACKED_WITHIN])
    starts = {squash(cell): index for index, cell in enumerate(first_cells)}
    if not {"price", "ticker", "date"} <= starts.keys() or squash(lines[starts["date"]]) != "date":
        return None
    ticker = re.findall(r'[^,;\t|"\s]+', lines[starts["ticker"]])[-1]
    lines[starts["price"]] = re.sub("(?i)price", "Date", lines[starts["price"]], count=1)
    lines[starts["ticker"]] = lines[starts["date"]] = ""
    return str(ticker)


def _refuse_mixed_bases(table: CsvTable) -> None:
    adjusted = [price for price in PRICES if squash(table.header[table.columns[price]]).startswith("adj")]
    if 0 < len(adjusted) < len(PRICES):
        cause = f"the only {adjusted[0]} is an adjusted one, while other prices are as traded"
        raise BadInput(Problem(table.label, table.header_line, cause, f"Add the plain {adjusted[0]} column."))


def _in_bulk(table: CsvTable, figures: list[str]) -> tuple[Columns, set[str]] | None:
    """None unless every line is a row whose prices have a decimal point and no grouping."""
    body = table.lines[table.header_line : -1 if not table.lines[-1] else None]
    if not body or not body[0].strip() or body[-1].count('"') % 2:
        return None
    if "$" in body[0]:
        body = _DOLLAR_SIGN.sub("", "\n".join(body)).split("\n")
    kinds = dict.fromkeys(figures, "f8") | {"date": f"S{_WIDEST_TEXT}", "symbol": f"U{_WIDEST_TEXT}"}
    fields = {index: (meaning, kinds[meaning]) for meaning, index in table.columns.items() if meaning in kinds}
    dtype = [fields.get(index, (f"unused {index}", "S1")) for index in range(len(table.header))]
    load: Callable[..., Any] = partial(
        np.loadtxt, body, dtype, comments=None, delimiter=table.separator, quotechar='"', ndmin=1
    )
    try:
        try:
            rows = load()
        except ValueError:
            rows = load(converters={index: _volume for index, (name, _) in fields.items() if name == "volume"})
        days = _days(rows["date"].tolist())
    except ValueError:
        return None
    if len(rows) != len(body):  # numpy passed over an empty line, which would shift the line numbers.
        return None
    lines = np.arange(len(rows), dtype=np.float64) + table.header_line + 1
    columns = {meaning: rows[meaning].copy() for meaning in figures} | {"day": np.array(days, float), "line": lines}
    return columns, set(rows["symbol"].tolist() if "symbol" in table.columns else ())


def _volume(cell: str) -> float:
    """Such as 39.48M. One like 1,234 is refused here, since only the file's other numbers can settle it."""
    return float(_NUMBERS_ON_THEIR_OWN.read(cell))


def _days(cells: list[bytes]) -> list[int]:
    try:
        return list(map(_day, cells))
    except Unreadable:
        return _days_together(tuple(cells))


@lru_cache(maxsize=MAX_LINES)  # The files of a folder share their dates.
def _day(cell: bytes) -> int:
    return _DATES_ON_THEIR_OWN.day(_whole(cell)).toordinal()


@lru_cache(maxsize=8)
def _days_together(cells: tuple[bytes, ...]) -> list[int]:
    """For dates such as 03/04/2025, which only the others can settle."""
    dates = Dates(texts := list(map(_whole, cells)))
    return [dates.day(text).toordinal() for text in texts]


def _whole(cell: bytes) -> str:
    if len(cell) == _WIDEST_TEXT:
        raise ValueError("numpy may have cut the date short")
    return cell.decode("ascii")


def _cell_by_cell(table: CsvTable, figures: list[str], notes: list[str]) -> tuple[Columns, set[str]]:
    dates, numbers = Dates(table.cells("date")), Numbers(table.cells(*figures))
    values, blank = [], []
    for row in table.rows:
        day = table.value(row, "date", dates.day)
        if row.line == len(table.lines) and not row.cells["volume"] and any(table.cells("volume")):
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
    columns = dict(zip(["day", "line", *figures], np.array(values, np.float64).T.copy(), strict=True))
    return columns, set(table.cells("symbol"))


def _figure(table: CsvTable, row: Row, meaning: str, read: Callable[[str], object]) -> object:
    if meaning not in PRICES and row.cells[meaning].lower() in _NO_VALUE:
        return 0
    return table.value(row, meaning, read)


def _only_symbol(table: CsvTable, cells: set[str]) -> str | None:
    symbols = sorted({cell.strip(' "').upper() for cell in cells} - {""})
    if len(symbols) > 1:
        cause = f"the file holds several symbols, such as {shown(symbols[0])} and {shown(symbols[1])}"
        raise BadInput(Problem(table.label, 0, cause, "Save one file for each symbol."))
    return symbols[0] if symbols else None


def _holds_dividends(table: CsvTable, stacked: bool) -> bool | None:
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


def check_rows(table: CsvTable, columns: Columns) -> None:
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
    for figure in OTHER_FIGURES:
        if figure in columns:
            require((columns[figure] >= 0) & (columns[figure] < 1e18), f"{figure} {{{figure}}} is not possible")
    floor = low * (1 - NOISE)
    require(high >= floor, "high {high} is below low {low}")
    for price in ("open", "close"):
        inside = (columns[price] >= floor) & (columns[price] * (1 - NOISE) <= high)
        require(inside, f"{price} {{{price}}} is outside the day's range, {{low}} to {{high}}")
    if _ends_inside_a_volume(table, columns["volume"]):
        remedy = "Complete the row, or end the file with a line break if that volume is right."
        table.report(len(table.lines), "the file seems cut off within its last volume", remedy)
    table.finish()


def _ends_inside_a_volume(table: CsvTable, volume: NDArray[np.float64]) -> bool:
    could_be = table.lines[-1] and table.columns.get("volume") == len(table.header) - 1 and len(volume) > 5
    return bool(could_be and 0 < volume[-1] < volume[-21:-1].min() / 20)


def one_row_a_day(table: CsvTable, columns: Columns) -> Columns:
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
