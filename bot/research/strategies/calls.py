"""Calls a strategy's functions in this process, within a time limit, and checks what they return."""

import json
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from decimal import Decimal
from math import isfinite, isinf
from numbers import Real
from re import fullmatch
from reprlib import repr as brief_repr
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from bot.core.errors import Problem, StrategyFailed
from bot.core.text import counted
from bot.research.strategies.guards import Refused
from bot.research.strategies.views import BookView, MarketView

MAX_FIGURES = 12
MAX_STATE_BYTES = 100_000


class _OutOfTime(BaseException):
    """This is no Exception, so that a strategy's own `except Exception` cannot swallow it."""


class Decision(NamedTuple):
    answer: dict[str, float] | None
    state: str  # `market.state` as the strategy left it, in JSON. Empty if it holds nothing.
    market: MarketView  # The market with that state, which `figures` is called with.


class Calls:
    """Calls the functions of `owner`, raising StrategyFailed. A built-in has no time limit, and is not checked."""

    def __init__(self, file: str, owner: object, history: int, limit_s: float | None) -> None:
        self._file, self._owner, self._history, self._limit_s = file, owner, history, limit_s

    def decide(self, market: MarketView, book: BookView | None, state: str) -> Decision:
        """The weights if given a book, and otherwise the scores. The strategy may change only copies."""
        params = deepcopy(market.params) if market.params else {}
        market = replace(market, params=params, state=json.loads(state) if state else {})
        if book:
            answer = self._weights(market, replace(book, weights=dict(book.weights), shares=dict(book.shares)))
        else:
            answer = self._scores(market)
        try:
            return Decision(answer, _as_json(market.state) if market.state else "", market)
        except (TypeError, ValueError, RecursionError) as error:
            line = self._line_of("weights" if book else "scores")
            remedy = "Keep numbers, text, lists, and dicts with text keys. Write a date as str(day)."
            raise StrategyFailed(Problem(self._file, line, f"market.state cannot be kept: {error}", remedy)) from None

    def _scores(self, market: MarketView) -> dict[str, float]:
        """Calls `scores`. A score of NaN, which arithmetic on a missing bar gives, counts as leaving the symbol out."""
        given = self._numbers("scores", self._ask("scores", market), market)
        if isfinite(sum(given.values())):
            return given
        scores = {symbol: score for symbol, score in given.items() if score == score}
        if not scores and self._limit_s and all(_has_every_bar(market, symbol) for symbol in given):
            raise self._nonsense("scores", "NaN for every symbol", self._history_advice(market))
        return scores

    def _weights(self, market: MarketView, book: BookView) -> dict[str, float] | None:
        if (answer := self._ask("weights", market, book)) is None:
            return None
        weights = self._numbers("weights", answer, market)
        for symbol, weight in weights.items():
            if not weight >= 0:
                raise self._nonsense(
                    "weights", f"{weight:g} for {symbol}", "A weight is from 0 to 1: nothing is shorted."
                )
        if (total := sum(weights.values())) > 1.001:
            raise self._nonsense("weights", f"a total of {total:g}", "Weights add up to 1 at most: 0.25 is 25%.")
        return weights

    def figures(self, market: MarketView, symbol: str) -> dict[str, float]:
        figures = self._numbers("figures", self._ask("figures", market, symbol), None)
        if len(figures) > MAX_FIGURES:
            raise self._nonsense("figures", f"{len(figures)} figures", f"Return {MAX_FIGURES} at most.")
        for name in figures:
            if not fullmatch(r"\w[\w .%/-]{0,39}", name):
                raise self._nonsense("figures", f"the name {brief_repr(name)}", "Use a short one such as gap_pct.")
        return {name: float(f"{value:.6g}") for name, value in figures.items() if isfinite(value)}

    def _ask(self, name: str, market: MarketView, *more: object) -> Any:
        return self._call(lambda: getattr(self._owner, name)(market, *more), market=market, name=name)

    def _call(
        self, function: Callable[..., Any], *args: object, market: MarketView | None = None, name: str = ""
    ) -> Any:
        try:
            if self._limit_s is None:
                return function(*args)
            with _time_limit(self._limit_s), redirect_stdout(sys.stderr):  # A print must not spoil a command's JSON.
                return function(*args)
        except (Exception, SystemExit, _OutOfTime, Refused) as error:
            lines = [
                line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == self._file
            ]
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            remedy = self._history_advice(market) if market and isinstance(error, IndexError) else ""
            if isinstance(error, _OutOfTime):
                cause = f"it was still running after {self._limit_s:g} s"
            elif isinstance(error, Refused):
                cause, remedy = error.args
            elif isinstance(error, ModuleNotFoundError):
                remedy = "A strategy is one file. Pin each package in policy/requirements.txt, and run `bullpen check`."
            problem = Problem(
                self._file, lines[-1] if lines else self._line_of(name), " ".join(cause.split())[:300], remedy
            )
            raise StrategyFailed(problem) from error

    def _numbers(self, name: str, answer: Any, market: MarketView | None) -> dict[str, float]:
        """Checks that an answer is a dict of numbers. With a market, its keys must be symbols, and are sorted."""
        if self._limit_s is None:
            return dict(answer)
        if not callable(getattr(answer, "items", None)):  # A pandas Series will do.
            shape = "{symbol: number}" if market else "{name: number}"
            raise self._nonsense(name, brief_repr(answer), f"Return a dict of {shape}.")
        numbers, known = {}, set(market.symbols) if market else None
        for key, value in answer.items():
            if not isinstance(key, str) or (known is not None and key not in known):
                remedy = "Only market.symbols can be traded. To choose them, declare them, as in SYMBOLS = ['SPY']."
                raise self._nonsense(name, f"the key {brief_repr(key)}", remedy if market else "A name is text.")
            number = value if type(value) is float else self._as_float(name, key, value, bool(market))
            if market and isinf(number):
                raise self._nonsense(name, f"{brief_repr(value)} for {key}", "Return a finite number.")
            numbers[str(key)] = number
        return dict(sorted(numbers.items())) if market else numbers

    def _as_float(self, name: str, key: str, value: Any, is_for_symbol: bool) -> float:
        if isinstance(value, bool | np.bool_):
            if is_for_symbol:  # False would count as a score of 0, and so as wanted.
                raise self._nonsense(name, f"{value} for {key}", "Return a number, or leave the symbol out.")
        elif not isinstance(value, float | Real | Decimal):
            raise self._nonsense(name, f"{brief_repr(value)} for {key}", "Return a finite number.")
        return float(self._call(float, value, name=name) if isinstance(value, int) else value)

    def _history_advice(self, market: MarketView) -> str:
        """The remedy for a strategy that may have looked further back than its prices go."""
        if len(market.dates) >= self._history:
            return f"It sees {counted(self._history, 'day')} of prices: if it needs more, raise HISTORY."
        return f"By {market.day}, len(market.dates) was only {len(market.dates)}: check it first, or start later."

    def _nonsense(self, name: str, what: str, remedy: str) -> StrategyFailed:
        return StrategyFailed(Problem(self._file, self._line_of(name), f"{name}() returned {what}", remedy))

    def _line_of(self, name: str) -> int:
        code = getattr(getattr(self._owner, name, None), "__code__", None)
        return code.co_firstlineno if code and code.co_filename == self._file else 0


def _as_json(state: dict[str, Any]) -> str:
    """Encodes a strategy's state with Python's own `json`, since that keeps NaN and infinity."""
    text = json.dumps(state, default=_plain, separators=(",", ":"))
    if len(text) > MAX_STATE_BYTES:
        raise ValueError(f"it has {len(text):,} bytes of JSON, and {MAX_STATE_BYTES:,} is the most")
    parts: list[Any] = [state]
    for part in parts:
        if isinstance(part, dict) and (keys := [key for key in part if not isinstance(key, str)]):
            raise TypeError(f"the key {brief_repr(keys[0])} would come back as text")
        inner = part.values() if isinstance(part, dict) else part
        parts += [each for each in inner if isinstance(each, dict | list | tuple)]
    return text


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"JSON has no {type(value).__name__}")


def _has_every_bar(market: MarketView, symbol: str) -> bool:
    return isfinite(market.close[:, market.symbols.index(symbol)].sum())


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Only a main thread on Unix can be interrupted. Elsewhere the limit is left to the process's parent."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    handler, timer = signal.signal(signal.SIGALRM, interrupt), signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
