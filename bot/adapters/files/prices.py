"""Reads daily price files from any vendor, and checks that their rows are possible."""

from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from bot.adapters.files.basis import differs_from_close, implied_dividends, stated_in
from bot.adapters.files.listings import SYMBOL_NAMES, symbol_or_none
from bot.adapters.files.price_layouts import (
    DATE_NAMES,
    MAX_SYMBOLS,
    TICKER,
    drop_footer,
    find_wide,
    name_columns,
    narrow_tables,
)
from bot.adapters.files.price_rows import ADJUSTED_CLOSE, OTHER_FIGURES, PRICES, Columns, read_rows
from bot.adapters.files.table import HEADER_WITHIN, CsvTable, Layout, split_line
from bot.adapters.files.text import MEGABYTE, read_lines
from bot.core.errors import BadInput, Problem
from bot.core.market import Bars
from bot.core.text import counted, shown, squash

MAX_BYTES = 250 * MEGABYTE
MAX_LINES = 3_000_000
NOISE = 1e-6  # An open or close outside the day's range by less than this share is only rounding error.
MOST_OUTSIDE_RANGE = 0.02  # An open or close may lie this far outside the range, which can omit the auctions.
Sign = Literal["line", "columns", "layout"]


def _names(price: str, *others: str) -> list[str]:
    traded = [f"unadjusted{price}", f"raw{price}", price, f"{price}price", *others, price[0]]
    return [*traded, f"adj{price}", f"adjusted{price}"]


LAYOUT = Layout(
    {
        "date": DATE_NAMES,
        "open": _names("open", "openingprice", "opening"),
        "high": _names("high", "dayhigh", "highest"),
        "low": _names("low", "daylow", "lowest"),
        "close": _names("close", "closelast", "closingprice", "closing", "last", "latest", "lastprice", "price"),
        "volume": _names("volume", "vol", "totalvolume", "sharestraded"),
        ADJUSTED_CLOSE: ["adjclose", "adjustedclose", "closeadj", "adjusted"],
        "dividend": ["dividends", "dividend", "divcash", "dividendamount", "exdividend"],
        "split": ["stocksplits", "splitfactor", "splitcoefficient", "splitratio", "splits", "split"],
        "symbol": ["symbol", "ticker"],
    },
    required=("date", *PRICES),
    advice="Closes alone are not enough: orders fill at the open, and stops within the day's range.",
)


class PriceFile(Struct, frozen=True):
    label: str
    bars: Bars
    symbol: str | None  # The symbol as written inside the file, or None if the file does not name it.
    holds_dividends: bool | None  # Whether the prices are adjusted for dividends. None when the file does not say.
    told_by: Sign | None  # What `holds_dividends` was learned from.
    form: str  # The header's text, which groups the files that one program saved.
    dividends: list[tuple[date, float, int]]  # Each dividend's ex-date, amount and line number.
    splits: list[tuple[date, float, int]]  # Each split's ex-date, ratio and line number.
    implied: list[tuple[date, float, int]]  # The dividends that are inferred from the adjusted close.
    notes: list[str]
    has_split_column: bool
    # A close that is known to be adjusted for splits, if the file has one.
    split_adjusted_close: NDArray[np.float64] | None
    among_others: bool = False  # Whether the file holds other symbols too.


def read_prices(path: Path, wanted: Collection[str] | None = None, notes: list[str] | None = None) -> list[PriceFile]:
    """The prices of each symbol in the file. Of a file with several, only those `wanted` are checked and returned."""
    label, notes = str(path), [] if notes is None else notes
    lines = read_lines(path, label, MAX_BYTES, MAX_LINES)
    stated = stated_in(lines[:HEADER_WITHIN])
    drop_footer(lines)
    if wide := find_wide(lines, label):
        tables = dict(narrow_tables(lines, wide, label))
        several, chosen = len(tables) > 1, _chosen(tables, wanted, path, notes)
        parts = [(symbol, table := _table(label, tables.pop(symbol)), read_rows(table, [])) for symbol in chosen]
    else:
        name_columns(lines)
        table = _table(label, lines)
        by_symbol = dict(_by_symbol(table))
        several = len(by_symbol) > 1
        parts = [(symbol, table, by_symbol[symbol]) for symbol in _chosen(by_symbol, wanted, path, notes)]
    found = []
    for symbol, table, columns in parts:
        if prices := _checked(table, columns, symbol, stated, bool(wide and wide.by_yfinance)):
            found.append(replace(prices, among_others=several))
        elif several:
            notes.append(f"{shown(path.name)} has no prices in its rows for {symbol}.")
    for _, table, _ in parts:
        table.finish()
    if parts and not found:
        raise BadInput(Problem(label, parts[0][1].header_line, "no prices follow the header", "Fetch the file again."))
    return found


def may_hold_several(path: Path) -> bool:
    """Whether the file's first rows suggest that it may hold more symbols than the one in its name."""
    try:
        lines = read_lines(path, str(path), MAX_BYTES, MAX_LINES)[: 2 * HEADER_WITHIN]
        name_columns(lines)
        return bool(find_wide(lines, str(path)) or _ticker_columns(_table(str(path), lines)))
    except BadInput:
        return False


def _table(label: str, lines: list[str]) -> CsvTable:
    table = CsvTable(label, lines, LAYOUT)
    _refuse_mixed_bases(table)
    return table


def _chosen(spellings: Collection[str], wanted: Collection[str] | None, path: Path, notes: list[str]) -> list[str]:
    if len(spellings) == 1:
        return list(spellings)
    ours = {spelling: symbol_or_none(spelling) for spelling in spellings}
    if wanted is not None:
        return [spelling for spelling, symbol in ours.items() if (symbol or spelling.upper()) in wanted]
    if not any(symbol or spelling.startswith("^") for spelling, symbol in ours.items()):
        cause = f"{shown(next(iter(ours)))} is not a ticker"
        raise BadInput(Problem(str(path), 0, cause, "Write each symbol as in AAPL or BRK.B."))
    if foreign := [spelling for spelling, symbol in ours.items() if not symbol]:
        left_out = f"{counted(len(foreign), 'symbol')} that cannot be traded, such as {shown(foreign[0])}"
        notes.append(f"{shown(path.name)} is read without {left_out}.")
    return [spelling for spelling, symbol in ours.items() if symbol]


def _ticker_columns(table: CsvTable) -> list[str]:
    """The keys of the columns that may hold tickers. With no `symbol` column, any whose first cell looks like one."""
    if "symbol" in table.columns:
        return ["symbol"]
    found = {
        f"column {index + 1}": index
        for index, cell in enumerate(_first_row(table)[: len(table.header)])
        if index not in table.columns.values() and TICKER.fullmatch(cell.strip())
    }
    table.columns |= found
    return list(found)


def _first_row(table: CsvTable) -> list[str]:
    for line in range(table.header_line + 1, min(table.header_line + HEADER_WITHIN, len(table.lines)) + 1):
        if any(cells := split_line(table.lines[line - 1], table.separator)) and not cells[0].startswith("#"):
            return cells
    return []


def _by_symbol(table: CsvTable) -> Iterator[tuple[str, Columns]]:
    """Each symbol's rows. The symbol is empty if the table does not name it."""
    candidates = _ticker_columns(table)
    columns = read_rows(table, candidates)
    texts = {meaning: _numbered(columns.pop(meaning)) for meaning in candidates}
    meaning = "symbol" if "symbol" in texts else _best_ticker_column(table, texts, columns["day"])
    names, numbers = texts[meaning] if meaning else ([], None)
    if numbers is None or len(set(names) - {""}) <= 1:
        yield max(names, default=""), columns
        return
    if len(names) > MAX_SYMBOLS:
        raise BadInput(Problem(table.label, 0, f"the file holds over {MAX_SYMBOLS:,} symbols", "Remove some."))
    groups = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    for name, rows in zip(names, groups, strict=True):
        if TICKER.fullmatch(name) or name.isdigit():
            yield name, {meaning: values[rows] for meaning, values in columns.items()}
        else:
            cause = f"{shown(name)} is not a ticker" if name else "the ticker is empty"
            table.report(int(columns["line"][rows[0]]), cause, "Write it in every row, as in AAPL or BRK.B.")
    table.finish()


def _numbered(cells: NDArray[np.bytes_]) -> tuple[list[str], NDArray[np.intp]]:
    """The column's distinct values, with one spelling for each ticker, and each row's index among them."""
    listed, names, numbers = cells.tolist(), dict[str, int](), {}
    for cell in dict.fromkeys(listed):
        text = cell.decode("latin-1").strip(' "')
        numbers[cell] = names.setdefault(symbol_or_none(text) or text, len(names))
    return list(names), np.fromiter(map(numbers.__getitem__, listed), np.intp, len(listed))


def _best_ticker_column(
    table: CsvTable, texts: dict[str, tuple[list[str], NDArray[np.intp]]], days: NDArray[np.int64]
) -> str | None:
    """The text column that holds the tickers: the one that best separates rows with the same date, or None."""
    if not texts:
        return None

    def distinct(keys: NDArray[np.int64]) -> int:
        return int(np.count_nonzero(np.diff(np.sort(keys))))

    rows = {meaning: distinct(numbers * 10**6 + days) for meaning, (_, numbers) in texts.items()}
    if (most := max(rows.values())) == distinct(days):
        names = {meaning: _name_of(table, meaning) for meaning in texts}
        return next(
            (meaning for meaning in texts if names[meaning] in SYMBOL_NAMES and len(texts[meaning][0]) == 1), None
        )
    best = [meaning for meaning in texts if rows[meaning] == most]
    if len(best) > 1:  # Beside a company's name, the ticker is the one in capitals.
        best = [meaning for meaning in best if _first_row(table)[table.columns[meaning]].isupper()] or best
    if any(texts[meaning][0] != texts[best[0]][0] for meaning in best):
        cause = f"the tickers could be in {' or in '.join(best)}"
        raise BadInput(Problem(table.label, table.header_line, cause, "Name the right one `symbol`."))
    return best[0]


def _name_of(table: CsvTable, meaning: str) -> str:
    return squash(table.header[table.columns[meaning]])


def _checked(
    table: CsvTable, columns: Columns, symbol: str, stated: bool | None, by_yfinance: bool
) -> PriceFile | None:
    """One symbol's validated prices, or None if no row has any. Mistakes are reported to `table`."""
    notes = []
    if (blank := np.isnan([columns[price] for price in PRICES]).all(axis=0)).any():
        first = columns["line"][blank][0]
        notes.append(f"rows with a date but no prices were left out: {blank.sum()}, the first on line {first}")
        columns = {meaning: values[~blank] for meaning, values in columns.items()}
    if not len(columns["day"]):
        return None
    if not columns.setdefault("volume", np.zeros_like(columns["close"])).any():
        notes.append("the file gives no volume, so it counts as zero")
    _check_rows(table, columns)
    columns = _one_row_a_day(table, columns)
    _refuse_shifted_days(table, columns["day"])
    _widen_ranges(columns, notes)
    if ADJUSTED_CLOSE in columns:
        columns["implied"] = implied_dividends(columns["close"], columns[ADJUSTED_CLOSE])
    holds_dividends, told_by = _basis(table, columns, stated, by_yfinance)
    return PriceFile(
        table.label,
        Bars(*(columns[meaning] for meaning in ("day", *PRICES, "volume"))),
        symbol or None,
        holds_dividends,
        told_by,
        table.separator.join(table.header),
        _events(columns, "dividend", nothing=0),
        _events(columns, "split", nothing=1),
        _events(columns, "implied", nothing=0),
        notes,
        "split" in columns,
        columns.get(ADJUSTED_CLOSE, columns["close"] if _is_split_adjusted_download(table) else None),
    )


def _is_split_adjusted_download(table: CsvTable) -> bool:
    """Whether the header is Nasdaq's or Investing.com's, whose downloads are adjusted for splits."""
    names = set(map(squash, table.header))
    return "closelast" in names or {"price", "vol", "change"} <= names


def _widen_ranges(columns: Columns, notes: list[str]) -> None:
    """Widens each day's high and low to include its open and close, since orders fill at those prices."""
    high = np.maximum(columns["high"], np.maximum(columns["open"], columns["close"]))
    low = np.minimum(columns["low"], np.minimum(columns["open"], columns["close"]))
    if (outside := (high * (1 - NOISE) > columns["high"]) | (low < columns["low"] * (1 - NOISE))).any():
        columns["high"], columns["low"] = high, low
        count, first = outside.sum(), columns["line"][outside].min()
        notes.append(f"ranges were widened to hold an open or close just outside: {count}, the first on line {first}")


def _refuse_mixed_bases(table: CsvTable) -> None:
    adjusted = [price for price in PRICES if squash(table.header[table.columns[price]]).startswith("adj")]
    if 0 < len(adjusted) < len(PRICES):
        cause = f"the only {adjusted[0]} is an adjusted one, while other prices are as traded"
        raise BadInput(Problem(table.label, table.header_line, cause, f"Add the plain {adjusted[0]} column."))


def _basis(
    table: CsvTable, columns: Columns, stated: bool | None, by_yfinance: bool
) -> tuple[bool | None, Sign | None]:
    """Whether the prices are adjusted for dividends, and which part of the file shows it. None if nothing does."""
    if stated is not None:
        return stated, "line"
    if ADJUSTED_CLOSE in columns:  # An adjusted close that only copies the close says nothing about the prices.
        return (False, "columns") if differs_from_close(columns["close"], columns[ADJUSTED_CLOSE]) else (None, None)
    if ADJUSTED_CLOSE in table.columns:  # The adjusted close is the file's only close.
        return True, "columns"
    # A yfinance file with no adjusted close is presumed adjusted, though its user may just have dropped the column.
    return (True, "layout") if by_yfinance or "stocksplits" in map(squash, table.header) else (None, None)


def _refuse_shifted_days(table: CsvTable, days: NDArray[np.int64]) -> None:
    """Refuses dates that a time-zone conversion has shifted by a day, which shows as bars on Sundays or Saturdays."""
    sundays, mondays, *_, fridays, saturdays = np.bincount(days % 7, minlength=7)
    if sundays > 4 * fridays + 2 or saturdays > 4 * mondays + 2:
        cause = "the weeks run from " + ("Sunday to Thursday" if sundays > saturdays else "Tuesday to Saturday")
        remedy = "Save each bar under its trading day, without converting it to another time zone."
        raise BadInput(Problem(table.label, 0, f"{cause}, so the dates are a day out", remedy))


def _events(columns: Columns, meaning: str, nothing: float) -> list[tuple[date, float, int]]:
    if meaning not in columns:
        return []
    values = columns[meaning]
    return [
        (date.fromordinal(int(columns["day"][index])), float(values[index]), int(columns["line"][index]))
        for index in np.flatnonzero((values != 0) & (values != nothing))
    ]


def _check_rows(table: CsvTable, columns: Columns) -> None:
    high, low = columns["high"], columns["low"]
    sound = np.ones(len(high), bool)

    def require(holds: NDArray[np.bool_], cause: str) -> None:
        if not holds.all():
            for index in np.flatnonzero(sound & ~holds):
                row = {meaning: f"{values[index]:.10g}" for meaning, values in columns.items()}
                table.report(int(columns["line"][index]), cause.format_map(row), "Correct the row, or remove it.")
            sound[~holds] = False

    for price in PRICES:
        require(~np.isnan(columns[price]), f"{price} is empty or nan")
        require((columns[price] > 1e-12) & (columns[price] < 1e12), f"{price} {{{price}}} is not a possible price")
    for figure in OTHER_FIGURES:
        if figure in columns:
            require((columns[figure] >= 0) & (columns[figure] < 1e18), f"{figure} {{{figure}}} is not possible")
    require(high >= low * (1 - NOISE), "high {high} is below low {low}")
    floor, ceiling = low * (1 - MOST_OUTSIDE_RANGE), high * (1 + MOST_OUTSIDE_RANGE)
    for price in ("open", "close"):
        inside = (columns[price] >= floor) & (columns[price] <= ceiling)
        require(inside, f"{price} {{{price}}} is outside the day's range, {{low}} to {{high}}")
    if columns["line"][-1] == len(table.lines) and _ends_inside_a_volume(table, columns["volume"]):
        remedy = "Complete the row, or end the file with a line break if that volume is right."
        table.report(len(table.lines), "the file seems cut off within its last volume", remedy)


def _ends_inside_a_volume(table: CsvTable, volume: NDArray[np.float64]) -> bool:
    could_be = table.columns.get("volume") == len(table.header) - 1 and len(volume) > 5
    return bool(could_be and 0 < volume[-1] < volume[-21:-1].min() / 20)


def _one_row_a_day(table: CsvTable, columns: Columns) -> Columns:
    gaps = np.diff(columns["day"])
    if (gaps <= 0).any():
        order = np.argsort(columns["day"], kind="stable")
        columns = {meaning: values[order] for meaning, values in columns.items()}
        repeated = np.diff(columns["day"]) == 0
        # Duplicate rows may differ in their adjusted close, if a dividend was paid between the two downloads.
        compared = (values for meaning, values in columns.items() if meaning not in ("line", ADJUSTED_CLOSE))
        differs = np.any([values[1:] != values[:-1] for values in compared], axis=0)
        for index in np.flatnonzero(repeated & differs):
            earlier, later = map(int, columns["line"][index : index + 2])
            cause = f"{date.fromordinal(int(columns['day'][index]))} is also on line {earlier}, with other figures"
            table.report(later, cause, "Keep one row a day for each symbol, and its ticker in a column named `symbol`.")
        columns = {meaning: values[np.append(True, ~repeated)] for meaning, values in columns.items()}
        gaps = np.diff(columns["day"])
    if len(gaps) >= 5 and np.count_nonzero(gaps >= 5) > 0.8 * len(gaps):
        cause = "the rows are a week or more apart, so these are not daily prices"
        raise BadInput(Problem(table.label, 0, cause, "Fetch the file again with a daily interval."))
    return columns
