"""Adds a row to the owner's list of instruments, which keeps its columns, comments and separator."""

from pathlib import Path

from bot.adapters.files.listings import implied_kind, instruments_table
from bot.adapters.files.policy import INSTRUMENTS
from bot.core.errors import BadInput, Problem
from bot.core.market import Instrument


def with_instrument(root: Path, new: Instrument) -> str:
    table = instruments_table(root / INSTRUMENTS, INSTRUMENTS)
    if "kind" not in table.columns and new.kind != implied_kind(new.symbol):
        cause = f"no column is named kind, so {new.symbol} would count as a stock"
        raise BadInput(Problem(INSTRUMENTS, table.header_line, cause, "Add it, with `stock` in the other rows."))
    values = {"symbol": new.symbol, "name": new.name, "sector": new.sector or "", "kind": new.kind}
    row = table.row_text({meaning: value for meaning, value in values.items() if meaning in table.columns})
    return "\n".join(["\n".join(table.lines).rstrip("\n"), row, ""])
