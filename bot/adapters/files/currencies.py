"""The currency of each symbol in a data folder: what `currencies.csv` says, or else its exchange's usual one."""

import re
from pathlib import Path

from msgspec.structs import replace

from bot.adapters.files.basis import some
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.listings import SYMBOL_NAMES, rows_for
from bot.adapters.files.price_rows import PRICES
from bot.adapters.files.table import CsvTable, Layout
from bot.core.currencies import SUBUNITS, currency_of, usual_unit
from bot.core.market import Bars, CorporateAction, Dividend, Reorganization
from bot.core.text import Unreadable

CURRENCIES_FILE = "currencies.csv"
_COLUMNS = {"symbol": SYMBOL_NAMES, "currency": ["currency", "ccy", "unit"]}


def in_whole_units(dataset: Dataset, path: Path | None) -> Dataset:
    """The dataset with each symbol's currency set, and with prices in subunits such as pence converted to pounds."""
    stated = _read_units(path, dataset) if path else {}
    units = {symbol: stated.get(symbol) or usual_unit(symbol) for symbol in dataset.bars}
    divisors = {symbol: currency_of(unit)[1] for symbol, unit in units.items() if unit in SUBUNITS}
    presumed = sorted(divisors.keys() - stated.keys())
    notes = [
        f"{some(symbol for symbol in presumed if units[symbol] == unit)}: the prices and dividends are read in {unit}, "
        f"of which {SUBUNITS[unit][1]} make one {SUBUNITS[unit][0]}. If that is wrong, say so in {CURRENCIES_FILE}."
        for unit in sorted({units[symbol] for symbol in presumed})
    ]
    return replace(
        dataset,
        bars=dataset.bars | {symbol: _divided(dataset.bars[symbol], by) for symbol, by in divisors.items()},
        actions=tuple(_paid_in_whole_units(action, divisors.get(action.symbol)) for action in dataset.actions),
        currencies={symbol: currency_of(unit)[0] for symbol, unit in units.items()},
        notes=(*dataset.notes, *notes),
    )


def _read_units(path: Path, dataset: Dataset) -> dict[str, str]:
    table, found = CsvTable.read(path, str(path), Layout(_COLUMNS, tuple(_COLUMNS))), dict[str, str]()
    for symbol, row in rows_for(table, dataset.bars):
        if (unit := table.value(row, "currency", _unit)) and found.setdefault(symbol, unit) != unit:
            table.report(row.line, f"{symbol} is also listed in {found[symbol]}", "Keep one of the two rows.")
    table.finish()
    return found


def _unit(cell: str) -> str:
    """Parses a currency code. The case matters: `GBp` is pence, and `GBP` is pounds."""
    if not re.fullmatch("[A-Za-z]{3}", cell):
        raise Unreadable(cell, "is not a currency", "Write its code, as in EUR. Pounds are GBP, and pence are GBX.")
    return cell if cell in SUBUNITS else "ZAc" if cell.upper() == "ZAC" else cell.upper()


def _divided(bars: Bars, divisor: int) -> Bars:
    return replace(bars, **{name: (getattr(bars, name) / divisor).round(10) for name in PRICES})


def _paid_in_whole_units(action: CorporateAction, divisor: int | None) -> CorporateAction:
    if divisor and isinstance(action, Dividend):
        return replace(action, amount=action.amount / divisor)
    if divisor and isinstance(action, Reorganization):
        return replace(action, cash=action.cash / divisor)
    return action
