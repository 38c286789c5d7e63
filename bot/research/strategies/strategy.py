"""Finds a strategy by its name and asks it for a day's decision. Finding one never runs it."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, cached_property, partial
from hashlib import sha256
from importlib import import_module
from types import CodeType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import msgspec

from bot.core.errors import Problem, StrategyFailed
from bot.core.policy import DEFAULT_STRATEGY
from bot.core.ports import CallIsolated, VetImport
from bot.research.strategies.declared import Declared, declared_by, declared_in

if TYPE_CHECKING:
    from bot.research.strategies.calls import Calls
    from bot.research.strategies.views import BookView, MarketView

FOLDER = "policy/strategies"
BUILT_IN = ("trend", "momentum", "reversal", "rotation", "value", "low_volatility")
PARAMETERS = {"scores": ("market",), "figures": ("market", "symbol"), "weights": ("market", "book")}
TIME_LIMIT_S = 20.0
MAX_BYTES = 200_000
_NO_FUNCTION = "it defines neither scores(market) nor weights(market, book)"


@dataclass(frozen=True)
class StrategyAnswer:
    """A day's scores or weights. Weights of None ask for no change."""

    answer: dict[str, float] | None
    figures: Callable[[str], dict[str, float]] = lambda _: {}
    state: str = ""  # `market.state` as the strategy left it, in JSON. Empty if it holds nothing.

    @cached_property
    def ranked(self) -> list[str]:
        """The symbols, best first."""
        scores = self.answer or {}
        return sorted(scores, key=scores.__getitem__, reverse=True)


@dataclass(frozen=True)
class Strategy:
    name: str
    file: str
    source: bytes
    functions: frozenset[str]
    isolate: CallIsolated | None = None  # None to run in this process.
    is_built_in: bool = False
    given: object = None  # The object that a program passed in place of a file.
    declared: Declared = field(default_factory=Declared)
    changed_params: str = ""  # The PARAMS in force, where a profile has changed them.
    vet_import: VetImport | None = None  # For a file that runs in this process, which may have more packages.

    @cached_property
    def sha256(self) -> str:
        """Line endings do not change it, and neither does a built-in's HISTORY, which earlier releases lacked."""
        source = self.source.replace(b"\r\n", b"\n")
        if self.is_built_in:
            source = re.sub(rb"(?m)^HISTORY = .*\n(\n(?=\n))?", b"", source)
        return sha256(source + self.changed_params.encode()).hexdigest()

    @cached_property
    def label(self) -> str:
        return f"{self.name} {self.sha256[:12]}"

    @property
    def is_default(self) -> bool:
        return self.is_built_in and self.name == DEFAULT_STRATEGY

    @property
    def sets_weights(self) -> bool:
        return "weights" in self.functions

    @cached_property
    def may_keep_state(self) -> bool:
        return bool(re.search(rb"[.']state\b", self.source))  # An object's source quotes the names in its code.

    @property
    def is_slow(self) -> bool:
        """Whether it may hang or wait for a feed, so that it must not be asked under an account's lease."""
        return bool(self.isolate) or (self.is_built_in and self.name == "value")

    @property
    def depends_only_on_prices(self) -> bool:
        """Then a day's scores can be reused. The owner's code may keep state between days."""
        return self.is_built_in and self.functions == {"scores"}

    def with_params(self, changes: Mapping[str, Any]) -> Self:
        """Raises StrategyFailed."""
        declared = self.declared.with_params(changes, self.file)
        return (
            self
            if declared == self.declared
            else replace(self, declared=declared, changed_params=repr(declared.params))
        )

    def symbols_among(self, approved: Collection[str]) -> tuple[str, ...]:
        """What it sees and may trade, in the order of SYMBOLS. Raises StrategyFailed."""
        if lacking := [symbol for symbol in self.declared.symbols or () if symbol not in approved]:
            cause = f"SYMBOLS has {', '.join(lacking)}, which this desk may not trade"
            remedy = "Add each to policy/instruments.csv, or for the league to policy/league.csv."
            raise StrategyFailed(Problem(self.file, 0, cause, remedy))
        watched = self.declared.watch
        return self.declared.symbols or tuple(sorted([symbol for symbol in approved if symbol not in watched]))

    def is_due(self, decided_on: date | None, day: date) -> bool:
        """Whether a portfolio that last decided on `decided_on` must ask it on `day`."""
        return self.declared.is_due(decided_on, day)

    def portfolio(self, market: MarketView, book: BookView, holdings: int, state: str = "") -> StrategyAnswer:
        """Its weights, or else equal parts of its best scores. Raises StrategyFailed."""
        if self.sets_weights:
            return self.decide(market, book, (), state)
        scored = self.decide(market, None, (), state)
        best = scored.ranked[:holdings]
        return StrategyAnswer({symbol: 1 / len(best) for symbol in best}, state=scored.state)

    def scores(self, market: MarketView, state: str = "") -> StrategyAnswer:
        """Without figures. Raises StrategyFailed."""
        if "scores" not in self.functions:
            raise StrategyFailed(Problem(self.file, 0, "it does not define scores(market)"))
        return self._decide(market, None, None, state)

    def decide(
        self, market: MarketView, book: BookView | None, held: Collection[str] = (), state: str = ""
    ) -> StrategyAnswer:
        """The weights if given a book, and otherwise the scores. Raises StrategyFailed, as its `figures` may."""
        return self._decide(market, book, tuple(held) if "figures" in self.functions and not book else None, state)

    def _decide(
        self, market: MarketView, book: BookView | None, figures_for: tuple[str, ...] | None, state: str
    ) -> StrategyAnswer:
        if not len(market.dates):
            return StrategyAnswer(None, state=state)
        if self.declared.params:
            market = msgspec.structs.replace(market, params=self.declared.params)
        if not self.isolate:
            answer, state, market = self._calls.decide(market, book, state)
            if figures_for is None:
                return StrategyAnswer(answer, state=state)
            return StrategyAnswer(answer, partial(self._calls.figures, market), state)
        from bot.research.strategies.isolated import ChildRequest, ask

        request = ChildRequest(
            self.file, self.source, self.declared.days, TIME_LIMIT_S, market, book, state, figures_for
        )
        reply = ask(request, self.isolate)

        def figures(symbol: str) -> dict[str, float]:
            if symbol in reply.failures:
                raise StrategyFailed(reply.failures[symbol])
            return reply.figures.get(symbol, {})

        return StrategyAnswer(reply.answer, figures, reply.state)

    @cached_property
    def _calls(self) -> Calls:
        from bot.research.strategies.calls import Calls
        from bot.research.strategies.file_calls import CheckedFileCalls

        if self.is_built_in:
            return Calls(self.file, import_module(f"{__package__}.builtin.{self.name}"), self.declared.days, None)
        if self.given is not None:
            return Calls(self.file, self.given, self.declared.days, TIME_LIMIT_S)
        return CheckedFileCalls(self.file, self.source, self.declared.days, TIME_LIMIT_S, self.vet_import)


def file_of(name: str) -> str:
    return f"{FOLDER}/{name}.py"


def load_strategy(
    name: str, source: bytes | None = None, isolate: CallIsolated | None = None, file: str = ""
) -> Strategy:
    """From the desk's file of that name, or the built-in if it has none. Raises StrategyFailed."""
    if source is None:
        return replace(_built_in(name))  # A copy, so that no caller finds what another has left in it.
    tree = _parse(source, file := file or file_of(name))
    return Strategy(name, file, source, _functions_in(tree, file), isolate, declared=declared_in(tree, file))


@cache
def _built_in(name: str) -> Strategy:
    if name not in BUILT_IN:
        remedy = f"Add it, or set `strategy` to one that is built in: {', '.join(BUILT_IN)}."
        raise StrategyFailed(Problem(file_of(name), 0, "the file is missing", remedy))
    from importlib.resources import files

    path = files(f"{__package__}.builtin") / f"{name}.py"
    return replace(load_strategy(name, path.read_bytes(), file=str(path)), is_built_in=True)


def _parse(source: bytes, file: str) -> ast.Module:
    if len(source) > MAX_BYTES:
        raise StrategyFailed(Problem(file, 0, f"the file is over {MAX_BYTES:,} bytes", "Remove what is not needed."))
    try:
        tree = ast.parse(source, file)
        compile(tree, file, "exec", dont_inherit=True)  # Some mistakes, such as a stray `return`, show only here.
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        remedy = "Save it as UTF-8 text." if b"\0" in source or "utf-8" in cause.lower() else ""
        raise StrategyFailed(Problem(file, getattr(error, "lineno", 0) or 0, cause, remedy)) from None
    return tree


def _functions_in(tree: ast.Module, file: str) -> frozenset[str]:
    """Which of the three functions a file defines, from its text alone."""
    found = set()
    for node in tree.body:
        if isinstance(node, ast.ImportFrom):
            found |= {alias.asname or alias.name for alias in node.names} & PARAMETERS.keys()
        elif isinstance(node, ast.FunctionDef) and (wanted := PARAMETERS.get(node.name)):
            most = len(node.args.posonlyargs) + len(node.args.args)
            if most - len(node.args.defaults) > len(wanted) or (most < len(wanted) and not node.args.vararg):
                remedy = f"Write def {node.name}({', '.join(wanted)}):"
                raise StrategyFailed(Problem(file, node.lineno, f"{node.name}() has the wrong parameters", remedy))
            found.add(node.name)
    if not found - {"figures"}:
        raise StrategyFailed(Problem(file, 0, _NO_FUNCTION, "Write it with `def`, as docs/strategies.md shows."))
    return frozenset(found)


def strategy_of(given: object) -> Strategy:
    """From a module, class or object that has the functions, or from one of them. It runs in this process."""
    if inspect.isfunction(given):  # A lambda, or a function of another name, is told by its parameters.
        wanted = "weights" if "book" in inspect.signature(given).parameters else "scores"
        given = SimpleNamespace(**{given.__name__ if given.__name__ in PARAMETERS else wanted: given})
    functions = {name: function for name in PARAMETERS if callable(function := getattr(given, name, None))}
    name = getattr(given, "__name__", "object" if type(given) is SimpleNamespace else type(given).__name__)
    if not functions.keys() - {"figures"}:
        raise StrategyFailed(Problem(name, 0, _NO_FUNCTION, "Pass an object that has one of them."))
    codes = [function.__code__ for function in functions.values() if hasattr(function, "__code__")]
    # Code typed into a notebook has no file, so its byte code and the plain values that it uses stand for its source.
    values = [getattr(given, attribute, None) for attribute in dir(given) if not attribute.startswith("__")]
    for function in filter(inspect.isroutine, functions.values()):
        used = inspect.getclosurevars(function)
        values += [*used.nonlocals.values(), *used.globals.values()]
    plain = [value for value in values if isinstance(value, str | int | float | tuple | list | dict)]
    source = repr([*plain, *(part for code in codes for part in _parts(code))]).encode()
    file = codes[0].co_filename if codes else name
    return Strategy(name, file, source, frozenset(functions), given=given, declared=declared_by(given, file))


def _parts(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield from _parts(constant) if isinstance(constant, CodeType) else [constant]
