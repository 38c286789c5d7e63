"""reorganizations.csv: a data folder's renames, mergers, spin-offs and removals, a row for each thing received."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path

from bot.adapters.files.listings import SYMBOL_NAMES, read_symbol, rows_for
from bot.adapters.files.numbers import Numbers
from bot.adapters.files.table import CsvTable, Layout, Row
from bot.core.dates import Dates
from bot.core.market import Reorganization, ReorganizationKind
from bot.core.money import ONE, ZERO, plain
from bot.core.text import Unreadable, squash

HEADER = "symbol,ex_date,kind,new_symbol,ratio,cash"
_KINDS: dict[str, ReorganizationKind] = {
    "rename": "rename",
    "namechange": "rename",
    "merger": "merger",
    "spinoff": "spin_off",
    "worthless": "worthless",
    "unknown": "unknown",
}
_COLUMNS = {
    "symbol": SYMBOL_NAMES,
    "ex_date": ["exdate", "effectivedate", "date"],
    "kind": ["kind", "type"],
    "new_symbol": ["newsymbol", "newticker"],
    "ratio": ["ratio"],
    "cash": ["cash"],
}


def as_rows(actions: Iterable[Reorganization]) -> Iterator[tuple[object, ...]]:
    for action in actions:
        received = [(symbol, plain(ratio)) for symbol, ratio in action.into]
        cash = plain(action.cash) if action.cash else ""
        # In a spin-off the first leg is the parent's own shares, which the file leaves implicit.
        for leg in (received[1:] if action.kind == "spin_off" else received) or [("", "")]:
            yield action.symbol, action.ex_date, action.kind, *leg, cash
            cash = ""


def read_reorganizations(
    path: Path,
    symbols: Collection[str],
    read_ratio: Callable[[Numbers, str], Decimal],
    read_amount: Callable[[Numbers, str], Decimal],
) -> list[Reorganization]:
    table = CsvTable.read(path, str(path), Layout(_COLUMNS, tuple(_COLUMNS)))
    dates, numbers = Dates(table.cells("ex_date")), Numbers(table.cells("ratio", "cash"))

    def number(row: Row, column: str, read: Callable[[Numbers, str], Decimal]) -> Decimal | None:
        return table.value(row, column, lambda cell: read(numbers, cell)) if row.cells[column] else None

    found: dict[tuple[str, date, ReorganizationKind], tuple[dict[str, Decimal], Decimal]] = {}
    for symbol, row in rows_for(table, symbols):
        day, kind = table.value(row, "ex_date", dates.day), table.value(row, "kind", _kind)
        new_symbol = table.value(row, "new_symbol", read_symbol) if row.cells["new_symbol"] else None
        ratio, cash = number(row, "ratio", read_ratio), number(row, "cash", read_amount)
        if not day or not kind:
            continue
        if lacking := _lacking(kind, row):
            table.report(row.line, f"this {kind} has no {lacking}", "Write what one old share receives.")
        into, paid = found.get((symbol, day, kind), ({symbol: ONE} if kind == "spin_off" else {}, ZERO))
        found[symbol, day, kind] = (into | {new_symbol: ratio or ONE} if new_symbol else into), cash or paid
    table.finish()
    return [Reorganization(*key, tuple(into.items()), cash) for key, (into, cash) in found.items()]


def _lacking(kind: ReorganizationKind, row: Row) -> str | None:
    if kind in ("worthless", "unknown"):
        return None
    if not row.cells["new_symbol"]:
        return "new_symbol" if kind != "merger" else None if row.cells["cash"] else "new_symbol and no cash"
    return None if kind == "rename" or row.cells["ratio"] else "ratio"


def _kind(cell: str) -> ReorganizationKind:
    if (kind := _KINDS.get(squash(cell))) is None:
        raise Unreadable(cell, "is not a kind of action", "Write rename, merger, spin_off, worthless or unknown.")
    return kind
