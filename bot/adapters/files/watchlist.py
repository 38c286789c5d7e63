"""The watch list's two files under `policy/`. A desk may lack either."""

from pathlib import Path

from bot.adapters.files.contracts import fit
from bot.adapters.files.listings import SYMBOL_NAMES, read_symbol
from bot.adapters.files.table import MAX_BYTES, MAX_LINES, CsvTable, Layout
from bot.adapters.files.text import read_lines
from bot.adapters.files.toml import read_toml
from bot.core.errors import BadInput, Problem, attempt
from bot.core.paths import WATCHLIST_PATH
from bot.core.watchlist import MOST_WATCHED, WatchlistFile

WATCHLIST_SETTINGS = "policy/watchlist.toml"
_LAYOUT = Layout({"symbol": SYMBOL_NAMES}, ("symbol",), "Then write one symbol a line.")


def load_watchlist(root: Path) -> list[str]:
    """The watched symbols in the file's order, without repeats."""
    table = _table(root)
    symbols = [symbol for row in table.rows if (symbol := table.value(row, "symbol", read_symbol))]
    table.finish()
    if len(symbols := list(dict.fromkeys(symbols))) > MOST_WATCHED:
        raise BadInput(Problem(WATCHLIST_PATH, 0, f"it lists {len(symbols):,} symbols", f"Keep up to {MOST_WATCHED}."))
    return symbols


def load_watchlist_settings(root: Path) -> WatchlistFile:
    if not (root / WATCHLIST_SETTINGS).exists():
        return WatchlistFile(version=1)
    return fit(read_toml(root / WATCHLIST_SETTINGS, WATCHLIST_SETTINGS), WatchlistFile)


def watchlist_problems(root: Path) -> list[Problem]:
    problems: list[Problem] = []
    attempt(problems, load_watchlist, root)
    attempt(problems, load_watchlist_settings, root)
    return problems


def with_watched(root: Path, symbol: str) -> str:
    """The text of watchlist.csv with a row added for the symbol. Its columns, comments and separator are kept."""
    table = _table(root)
    return table.edited({}, [table.row_text({"symbol": symbol})])


def without_watched(root: Path, symbol: str) -> str:
    table = _table(root)
    return table.edited({row.line: [] for row in table.rows if read_symbol(row.cells["symbol"]) == symbol})


def _table(root: Path) -> CsvTable:
    """The watch list as a table. A missing or empty file gives a table with no rows."""
    file = root / WATCHLIST_PATH
    lines = read_lines(file, WATCHLIST_PATH, MAX_BYTES, MAX_LINES) if file.exists() else []
    return CsvTable(WATCHLIST_PATH, lines if "".join(lines).strip() else ["symbol", ""], _LAYOUT)
