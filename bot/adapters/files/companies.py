"""A data folder's evidence from the SEC and the Treasury: `companies/SYMBOL.json` and `yields.csv`."""

from collections.abc import Collection
from pathlib import Path

from bot.adapters.files.numbers import Numbers
from bot.adapters.files.table import CsvTable, Layout
from bot.adapters.files.text import MEGABYTE, read_bytes
from bot.core.company import Company
from bot.core.dates import Dates
from bot.core.errors import BadInput, Problem
from bot.core.stored import read_stored
from bot.core.yields import Yields

VERSION = 1
COMPANIES, YIELDS = "companies", "yields.csv"
YIELDS_HEADER = "date,3 Mo,10 Yr"
MAX_BYTES = 20 * MEGABYTE
_YIELD_COLUMNS = {"date": ["date"], "3 Mo": ["3mo"], "10 Yr": ["10yr"]}


def read_companies(folder: Path, symbols: Collection[str]) -> dict[str, Company]:
    return {path.stem: _company(path) for path in sorted(folder.glob("*.json")) if path.stem in symbols}


def _company(path: Path) -> Company:
    content = read_bytes(path, str(path), MAX_BYTES)
    try:
        return read_stored(Company, VERSION, content, str(path))
    except BadInput as error:
        raise BadInput(Problem(str(path), 0, error.problems[0].cause, "Delete it, or fetch the data again.")) from None


def read_yields(path: Path) -> list[Yields]:
    """Reads yields.csv, or the Treasury's own download, oldest first."""
    table = CsvTable.read(path, str(path), Layout(_YIELD_COLUMNS, tuple(_YIELD_COLUMNS)))
    dates, numbers, found = Dates(table.cells("date")), Numbers(table.cells("3 Mo", "10 Yr")), {}
    for row in table.rows:
        if not {row.cells["3 Mo"], row.cells["10 Yr"]} & {"", "N/A"}:
            day = table.value(row, "date", dates.day)
            short, long = (table.value(row, name, numbers.read) for name in ("3 Mo", "10 Yr"))
            if day and short is not None and long is not None:
                found[day] = Yields(day, float(short), float(long))
    table.finish()
    return [found[day] for day in sorted(found)]
