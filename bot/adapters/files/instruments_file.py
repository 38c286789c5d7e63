"""Adds a row to the owner's list of instruments, which keeps its columns, comments and separator."""

from pathlib import Path

from bot.adapters.files.listings import instruments_table
from bot.adapters.files.policy import INSTRUMENTS
from bot.core.market import Instrument


def with_instrument(root: Path, new: Instrument) -> str:
    table = instruments_table(root / INSTRUMENTS, INSTRUMENTS)
    row = table.row_text({"symbol": new.symbol, "name": new.name, "sector": new.sector or "", "kind": new.kind})
    return "\n".join(["\n".join(table.lines).rstrip("\n"), row, ""])
