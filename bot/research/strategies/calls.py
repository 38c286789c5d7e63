"""Calls a strategy's functions in this process, within a time limit, and checks what they return."""

import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from decimal import Decimal
from math import inf, isfinite
from numbers import Real
from re import fullmatch
from reprlib import repr as brief_repr
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from bot.core.errors import Problem, StrategyFailed
from bot.research.strategies.views import BookView, MarketView

MAX_FIGURES = 12
# With fewer days of prices than this, a look too far back is the likeliest cause of a failure.
SHORT_HISTORY = 300


class _OutOfTime(BaseException):
    """Not an Exception, so that a strategy's own `except Exception` cannot swallow it."""


class Calls:
    """`code` is a compiled file, or an object that has the functions. Every failure is a StrategyFailed."""

    def __init__(self, file: str, code: object, limit_s: float | None) -> None:
        self._file, self._limit_s, self._owner = file, limit_s, code
        if isinstance(code, CodeType):
            module = self._owner = ModuleType("bullpen_strategy")
            module.__file__, sys.modules[module.__name__] = file, module  # Dataclasses look their module up.
            self._call(exec, code, vars(module))

    def scores(self, market: MarketView) -> dict[str, float]:
        """NaN is what arithmetic on a missing bar gives, so it counts as left out."""
        given = self._numbers("scores", self._ask("scores", market), market)
        if isfinite(sum(given.values())):
            return given
        scores = {symbol: score for symbol, score in given.items() if score == score}
        if not scores and self._limit_s and all(_has_every_bar(market, symbol) for symbol in given):
            raise self._nonsense("scores", "NaN for every symbol", _history_advice(market))
        return scores

    def weights(self, market: MarketView, book: BookView) -> dict[str, float] | None:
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
        except (Exception, SystemExit, _OutOfTime) as error:
            lines = [
                line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == self._file
            ]
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            if isinstance(error, _OutOfTime):
                cause = f"it was still running after {self._limit_s:g} s"
            remedy = _history_advice(market) if market and isinstance(error, IndexError) else ""
            problem = Problem(
                self._file, lines[-1] if lines else self._line_of(name), " ".join(cause.split())[:300], remedy
            )
            raise StrategyFailed(problem) from error

    def _numbers(self, name: str, answer: Any, market: MarketView | None) -> dict[str, float]:
        """With a market, the keys must be its symbols, and come back in its order so that ties always fall alike."""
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
            if isinstance(value, bool | np.bool_):
                if market:  # False would count as a score of 0, and so as wanted.
                    raise self._nonsense(name, f"{value} for {key}", "Return a number, or leave the symbol out.")
            elif not (type(value) is float or isinstance(value, Real | Decimal)) or (market and abs(value) == inf):
                raise self._nonsense(name, f"{brief_repr(value)} for {key}", "Return a finite number.")
            numbers[str(key)] = self._call(float, value, name=name) if isinstance(value, int) else float(value)
        return dict(sorted(numbers.items())) if market else numbers

    def _nonsense(self, name: str, what: str, remedy: str) -> StrategyFailed:
        return StrategyFailed(Problem(self._file, self._line_of(name), f"{name}() returned {what}", remedy))

    def _line_of(self, name: str) -> int:
        code = getattr(getattr(self._owner, name, None), "__code__", None)
        return code.co_firstlineno if code and code.co_filename == self._file else 0


def _has_every_bar(market: MarketView, symbol: str) -> bool:
    return isfinite(market.close[-SHORT_HISTORY:, market.symbols.index(symbol)].sum())


def _history_advice(market: MarketView) -> str:
    if len(market.dates) >= SHORT_HISTORY:
        return ""
    return f"By {market.day}, len(market.dates) was only {len(market.dates)}: check it first, or start later."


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
