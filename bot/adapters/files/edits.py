"""Edits the owner's earnings.csv and instruments.csv, and keeps their columns, comments and separator."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bot.adapters.files.listings import earnings_table, implied_kind, instruments_table, read_symbol
from bot.adapters.files.policy import EARNINGS, INSTRUMENTS
from bot.adapters.files.table import CsvTable
from bot.adapters.http import rfc3339
from bot.core.errors import BadInput, Problem
from bot.core.market import Earnings, Instrument


def with_dates(root: Path, revised: Mapping[str, Sequence[Earnings]]) -> str:
    """The text of earnings.csv with these symbols' rows replaced or added. A replaced row keeps its extra cells."""
    table, waiting = earnings_table(root / EARNINGS, EARNINGS), dict(revised)
    replaced = {
        row.line: [_row(table, table.record_at(row.line)[0], record) for record in waiting.pop(symbol, ())]
        for row in reversed(table.rows)
        if (symbol := read_symbol(row.cells["symbol"])) in revised
    }
    return table.edited(replaced, [_row(table, [], record) for symbol in sorted(waiting) for record in waiting[symbol]])


def _row(table: CsvTable, old: list[str], record: Earnings) -> str:
    assert record.verified_at  # Only earnings dates from a data folder lack a time of verification.
    verified_at = rfc3339(record.verified_at)
    values = {"symbol": record.symbol, "date": str(record.day), "source": record.source, "verified_at": verified_at}
    return table.row_text(values, old)


def with_instrument(root: Path, new: Instrument) -> str:
    table = instruments_table(root / INSTRUMENTS, INSTRUMENTS)
    if "kind" not in table.columns and new.kind != implied_kind(new.symbol):
        cause = f"no column is named kind, so {new.symbol} would count as a stock"
        raise BadInput(Problem(INSTRUMENTS, table.header_line, cause, "Add it, with `stock` in the other rows."))
    values = {"symbol": new.symbol, "name": new.name, "sector": new.sector or "", "kind": new.kind}
    row = table.row_text({meaning: value for meaning, value in values.items() if meaning in table.columns})
    return table.edited({}, [row])
