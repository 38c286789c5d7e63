"""What a strategy declares beside its functions: SYMBOLS, REBALANCE, PARAMS, HISTORY and WATCH."""

import ast
import json
import sys
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bot.core.errors import Problem, StrategyFailed
from bot.core.market import canonical_symbol, symbol_or_index
from bot.core.text import shown, suggest

DEFAULT_HISTORY, MOST_HISTORY = 315, 10_000  # In trading days.
# For each value of REBALANCE, a function that gives the same value for all the days of one period.
PERIODS: dict[str, Callable[[date], object]] = {
    "daily": lambda day: day,
    "weekly": lambda day: day.isocalendar()[:2],
    "monthly": lambda day: (day.year, day.month),
    "quarterly": lambda day: (day.year, (day.month - 1) // 3),
}


class Declared(Struct, frozen=True):
    symbols: tuple[str, ...] | None = None
    rebalance: str = "daily"
    params: dict[str, Any] = {}
    history: int | None = None
    watch: tuple[str, ...] = ()

    @property
    def days(self) -> int:
        """The number of trading days that the strategy sees, if the data has so many."""
        return self.history or DEFAULT_HISTORY

    def is_due(self, decided_on: date | None, day: date) -> bool:
        """Whether the period of `day` has no decision yet."""
        period = PERIODS[self.rebalance]
        return decided_on is None or (decided_on < day and period(decided_on) != period(day))

    def with_params(self, changes: Mapping[str, Any], file: str) -> "Declared":
        """Returns this with changed parameters, each converted to the type of its default. Raises StrategyFailed."""
        params = dict(self.params)
        for name, value in changes.items():
            if name not in params:
                remedy = suggest(name, list(params)) if params else "Declare it there, as in PARAMS = {'days': 200}."
                raise StrategyFailed(Problem(file, 0, f"PARAMS has no {shown(name)} to change", remedy))
            try:
                params[name] = _like(params[name], value)
            except ValueError:
                cause = f"the parameter {name} cannot be {shown(value)}"
                raise StrategyFailed(Problem(file, 0, cause, f"Give a value like {params[name]!r}.")) from None
        return replace(self, params=params)


def _like(default: object, value: Any) -> object:
    if isinstance(default, str):
        return str(value)
    if isinstance(value, str):  # A command line gives every value as text.
        value = json.loads(value.lower() if isinstance(default, bool) else value)
    value = json.loads(json.dumps(value, default=float, allow_nan=False))
    if type(value) in (int, float) and type(default) in (int, float):
        return int(value) if isinstance(default, int) and value == int(value) else float(value)
    if default is None or isinstance(value, list if isinstance(default, tuple) else type(default)):
        return value
    raise ValueError


def _symbols(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not value or not all(isinstance(each, str) for each in value):
        raise ValueError('write a list of symbols, as in SYMBOLS = ["SPY", "AGG"]')
    if len(set(symbols := tuple(map(canonical_symbol, value)))) < len(symbols):
        raise ValueError("it names a symbol twice")
    return symbols


def _rebalance(value: Any) -> str:
    if not isinstance(value, str) or value.lower() not in PERIODS:
        raise ValueError(f"write one of {', '.join(map(json.dumps, PERIODS))}")
    return value.lower()


def _params(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(name, str) and name.isidentifier() for name in value):
        raise ValueError('write a dict whose keys are plain names, as in PARAMS = {"days": 200}')
    return value


def _history(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= MOST_HISTORY:
        raise ValueError(f"write a whole number of trading days from 1 to {MOST_HISTORY:,}, as in HISTORY = 756")
    return value


def _watch(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise ValueError('write a list of symbols, as in WATCH = ["SPY", "^VIX"]')
    return tuple(dict.fromkeys(map(symbol_or_index, value)))


_READERS: dict[str, Callable[[Any], Any]] = {
    "SYMBOLS": _symbols,
    "REBALANCE": _rebalance,
    "PARAMS": _params,
    "HISTORY": _history,
    "WATCH": _watch,
}


def declared_in(tree: ast.Module, file: str) -> Declared:
    """Reads the declarations from a file's syntax tree, without running it. Raises StrategyFailed."""
    literals: dict[ast.expr, ast.expr | None] = {}
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            literals |= dict.fromkeys(names, statement.value)
    found: dict[str, Any] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in _READERS and isinstance(node.ctx, ast.Store):
            try:
                if node.id.lower() in found or not (literal := literals.get(node)):
                    raise ValueError
                value = ast.literal_eval(literal)
            except (ValueError, TypeError):
                cause = f"{node.id} must be set once, at the top of the file, to a plain literal"
                remedy = "Bullpen reads it without running the file. Rename it if you mean something else by it."
                raise StrategyFailed(Problem(file, node.lineno, cause, remedy)) from None
            found[node.id.lower()] = _read(node.id, value, file, node.lineno)
    return Declared(**found)


def imports_in(tree: ast.AST, *, standard: bool = False) -> dict[str, int]:
    """Maps the file's imported modules to their lines. Those that every run has are included only with `standard`."""
    found: dict[str, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]:
                found.setdefault((name or "").partition(".")[0], node.lineno)
    built_in = () if standard else {*sys.stdlib_module_names, "numpy", "bot", ""}
    return {name: line for name, line in found.items() if name not in built_in}


def declared_by(given: object, file: str) -> Declared:
    """Reads the declarations from the attributes of an object given to the Python API. Raises StrategyFailed."""
    names = [name for name in _READERS if hasattr(given, name)]
    return Declared(**{name.lower(): _read(name, getattr(given, name), file, 0) for name in names})


def _read(name: str, value: object, file: str, line: int) -> Any:
    try:
        return _READERS[name](value)
    except ValueError as error:
        raise StrategyFailed(Problem(file, line, f"{name} is not valid: {error}")) from None
