"""The tables of instruments and earnings dates, for a desk and for a data folder."""

import re
import unicodedata
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from bot.adapters.files.table import CsvTable, Layout, Row
from bot.core.currencies import is_foreign
from bot.core.dates import Dates
from bot.core.market import Earnings, Instrument, canonical_symbol
from bot.core.text import Unreadable, close_match, one_line, squash, suggest

Kind = Literal["stock", "fund", "crypto"]
SYMBOL_NAMES = ["symbol", "ticker", "tickersymbol", "stock", "code"]
# Matches symbols such as ^GSPC, which are no typing mistake but cannot be traded here.
FOREIGN_TICKER = re.compile(r"[A-Za-z0-9.^=/:+-]{1,20}")
# The exchange prefix or suffix that TradingView, Stooq, Reuters and Bloomberg add to a ticker.
_EXCHANGE = re.compile(r"^(\$|(nasdaq|nyse|nysearca|amex): ?)|(\.(us|oq?|n)| u[a-z] equity)$", re.IGNORECASE)
# Index funds' lists of holdings write these share classes without the dot, as in BRKB.
_JOINED_CLASSES = {name.replace(".", ""): name for name in ("BRK.A", "BRK.B", "BF.A", "BF.B", "HEI.A", "LEN.B")}
_NOT_FOREIGN = "Remove the row. A backtest and the watch list can take it."
UNCLASSIFIED = "Unclassified"
SECTORS = {  # The GICS sectors, each with what Yahoo, Nasdaq and others call it.
    "Communication Services": ["Communication", "Communications", "Telecommunications", "Telecommunication Services"],
    "Consumer Discretionary": ["Consumer Cyclical"],
    "Consumer Staples": ["Consumer Defensive"],
    "Energy": [],
    "Financials": ["Financial", "Financial Services", "Finance"],
    "Health Care": [],
    "Industrials": ["Industrial"],
    "Information Technology": ["Technology", "Tech", "IT"],
    "Materials": ["Basic Materials"],
    "Real Estate": [],
    "Utilities": [],
}
_SECTOR_BY_NAME = {squash(name): sector for sector, others in SECTORS.items() for name in (sector, *others)}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("stock", "stocks", "equity", "share", "commonstock"), "stock"),
    **dict.fromkeys(("fund", "funds", "etf"), "fund"),
    **dict.fromkeys(("crypto", "cryptocurrency", "coin"), "crypto"),
}
_INSTRUMENT_COLUMNS = {
    "symbol": SYMBOL_NAMES,
    "name": ["name", "company", "companyname", "security", "securityname", "description"],
    "sector": ["sector", "gicssector", "icbindustry"],
    "kind": ["kind", "type", "assettype", "assetclass"],
}
_EARNINGS_COLUMNS = {
    "symbol": SYMBOL_NAMES,
    "date": ["date", "earningsdate", "reportdate", "reporteddate", "day"],
    "source": ["source", "sourceurl", "url", "link"],
    "verified_at": ["verifiedat", "verified", "verifiedon", "checkedat", "checked"],
}


def instruments_table(path: Path, label: str) -> CsvTable:
    return CsvTable.read(path, label, Layout(_INSTRUMENT_COLUMNS, ("symbol", "sector")))


def read_instruments(path: Path, label: str) -> dict[str, Instrument]:
    """Reads a desk's approved instruments. With no `kind` column, each is a stock unless it ends in -USD."""
    table = instruments_table(path, label)
    found: dict[str, tuple[Instrument, int]] = {}
    for row in _members(table):
        symbol = table.value(row, "symbol", read_symbol)
        kind = table.value(row, "kind", _kind) if "kind" in table.columns else implied_kind(symbol or "")
        sector = table.value(row, "sector", _gics_sector if kind == "stock" else _any_sector)
        if symbol and kind == "crypto" and implied_kind(symbol) != "crypto":
            coin = symbol.partition("-")[0].removesuffix("USDT").removesuffix("USD")
            table.report(row.line, f"{symbol} is not a coin priced in dollars", f"Write it as {coin}-USD.")
        elif symbol and is_foreign(symbol):
            table.report(row.line, f"{symbol} is a foreign listing, and a desk trades only in the US", _NOT_FOREIGN)
        elif symbol and kind and sector:
            _add(table, row, Instrument(symbol, _name(row, symbol), sector, kind), found)
    table.finish()
    return _with_one_spelling_a_sector(found)


def read_stocks(path: Path, label: str) -> dict[str, Instrument]:
    """The league's list, which needs only a symbol and a sector for each."""
    table = instruments_table(path, label)
    found: dict[str, tuple[Instrument, int]] = {}
    for row in _members(table):
        symbol, sector = table.value(row, "symbol", read_symbol), table.value(row, "sector", _any_sector)
        if symbol and implied_kind(symbol) == "crypto":
            table.report(row.line, f"{symbol} is a coin, and the league is for stocks", "Remove the row.")
        elif symbol and is_foreign(symbol):
            table.report(row.line, f"{symbol} is a foreign listing, and the league is for US stocks", _NOT_FOREIGN)
        elif symbol and sector:
            _add(table, row, Instrument(symbol, _name(row, symbol), sector, "stock"), found)
    table.finish()
    return _with_one_spelling_a_sector(found)


def read_sectors(path: Path, symbols: Collection[str]) -> dict[str, Instrument]:
    """A data folder's sectors, which may follow another scheme than GICS."""
    table = instruments_table(path, str(path))
    found: dict[str, tuple[Instrument, int]] = {}
    for symbol, row in rows_for(table, symbols):
        kind = table.value(row, "kind", _kind) if row.cells["kind"] else "stock"
        sector = table.value(row, "sector", _any_sector) if row.cells["sector"] else UNCLASSIFIED
        if kind and sector and (row.cells["sector"] or kind == "fund"):
            _add(table, row, Instrument(symbol, _name(row, symbol), sector, kind), found)
    table.finish()
    return _with_one_spelling_a_sector(found)


def read_funds(path: Path, label: str) -> frozenset[str]:
    """The symbols that the desk's instruments.csv calls funds. Mistakes elsewhere in that file are ignored."""
    rows = (row for row in instruments_table(path, label).rows if _KINDS.get(squash(row.cells["kind"])) == "fund")
    return frozenset(symbol for row in rows if (symbol := symbol_or_none(row.cells["symbol"])))


def earnings_table(path: Path, label: str) -> CsvTable:
    return CsvTable.read(path, label, Layout(_EARNINGS_COLUMNS, tuple(_EARNINGS_COLUMNS)))


def read_verified_earnings(path: Path, label: str) -> dict[str, list[Earnings]]:
    """Reads a desk's earnings dates. Of two rows for one symbol and day, the one verified later counts."""
    table = earnings_table(path, label)
    dates = Dates(table.cells("date", "verified_at"))
    records: list[tuple[datetime, Earnings]] = []
    for row in table.rows:
        symbol, day = table.value(row, "symbol", read_symbol), table.value(row, "date", dates.day)
        source, verified_at = table.value(row, "source", _https), table.value(row, "verified_at", dates.moment)
        if symbol and day and source and verified_at:
            records.append((verified_at, Earnings(symbol, day, source, verified_at.astimezone(UTC))))
    table.finish()
    return _by_symbol([record for _, record in sorted(records, key=lambda pair: pair[0])])


def read_earnings(path: Path, symbols: Collection[str]) -> dict[str, list[Earnings]]:
    """A data folder's earnings dates."""
    table = CsvTable.read(path, str(path), Layout(_EARNINGS_COLUMNS, ("symbol", "date")))
    dates = Dates(table.cells("date"))
    records = [
        Earnings(symbol, day, path.name, None)
        for symbol, row in rows_for(table, symbols)
        if (day := table.value(row, "date", dates.day))
    ]
    table.finish()
    return _by_symbol(records)


def rows_for(table: CsvTable, symbols: Collection[str]) -> list[tuple[str, Row]]:
    """The table's rows for these symbols. Other symbols' rows are not parsed, so their mistakes stop nothing."""
    ours = {cell: symbol_or_none(cell) for cell in set(table.cells("symbol"))}
    for row in table.rows:
        if not ours[row.cells["symbol"]] and not FOREIGN_TICKER.fullmatch(row.cells["symbol"]):
            table.value(row, "symbol", read_symbol)
    return [(symbol, row) for row in table.rows if (symbol := ours[row.cells["symbol"]]) and symbol in symbols]


def read_symbol(cell: str) -> str:
    try:
        symbol = canonical_symbol(_EXCHANGE.sub("", unicodedata.normalize("NFKC", cell[:60]).strip().rstrip(".")))
    except ValueError:
        raise Unreadable(cell, "is not a ticker", "Write it as in AAPL or BRK.B.") from None
    return _JOINED_CLASSES.get(symbol, symbol)


def symbol_or_none(cell: str) -> str | None:
    try:
        return read_symbol(cell)
    except Unreadable:
        return None


def implied_kind(symbol: str) -> Kind:
    return "crypto" if symbol.endswith("-USD") else "stock"


def _members(table: CsvTable) -> list[Row]:
    """The table's rows, without the cash and futures that an index fund's list of holdings includes."""
    return [row for row in table.rows if squash(row.cells["sector"]) != "cashandorderivatives"]


def _add(table: CsvTable, row: Row, instrument: Instrument, found: dict[str, tuple[Instrument, int]]) -> None:
    first, line = found.setdefault(instrument.symbol, (instrument, row.line))
    if (squash(first.sector or ""), first.kind) != (squash(instrument.sector or ""), instrument.kind):
        cause = f"{instrument.symbol} is also on line {line}, with another sector or kind"
        table.report(row.line, cause, "Keep one of the two rows.")


def _with_one_spelling_a_sector(found: dict[str, tuple[Instrument, int]]) -> dict[str, Instrument]:
    """Gives each sector a single spelling, since two spellings would each get the whole sector limit."""
    spellings: dict[str, str | None] = {}
    return {
        symbol: Instrument(symbol, item.name, spellings.setdefault(squash(item.sector or ""), item.sector), item.kind)
        for symbol, (item, _) in found.items()
    }


def _by_symbol(records: list[Earnings]) -> dict[str, list[Earnings]]:
    by_symbol: dict[str, list[Earnings]] = {}
    for (symbol, _), record in sorted({(record.symbol, record.day): record for record in records}.items()):
        by_symbol.setdefault(symbol, []).append(record)
    return by_symbol


def _name(row: Row, symbol: str) -> str:
    return one_line(row.cells["name"]) or symbol


def _kind(cell: str) -> Kind:
    if kind := _KINDS.get(squash(cell)):
        return kind
    raise Unreadable(cell, "is unknown", suggest(cell, _KINDS.values()))


def sector_named(text: str) -> str | None:
    return _SECTOR_BY_NAME.get(squash(text))


def _gics_sector(cell: str) -> str:
    if sector := sector_named(cell):
        return sector
    raise Unreadable(cell, "is unknown", suggest(cell, SECTORS))


def _any_sector(cell: str) -> str:
    """Accepts any group name, such as Bonds, but refuses what looks like a misspelled GICS sector."""
    if squash(cell) in _SECTOR_BY_NAME or close_match(cell, SECTORS, 0.85):
        return _gics_sector(cell)
    return one_line(cell)


def _https(cell: str) -> str:
    if not re.fullmatch(r"(?i)https://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?", cell) or not cell.isprintable():
        raise Unreadable(cell, "is not an HTTPS link", "Paste the https:// address of the page that gives the date.")
    return "https" + cell[5:]
