"""Calls the functions of an owner's file as a scheduled run does: each decision runs the file from its top."""

import builtins
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from math import isclose
from types import ModuleType
from typing import Any

from bot.core.errors import Problem, StrategyFailed
from bot.core.ports import VetImport
from bot.research.strategies import guards
from bot.research.strategies.calls import Calls, Decision
from bot.research.strategies.views import BookView, MarketView


class FileCalls(Calls):
    def __init__(
        self, file: str, source: bytes, history: int, limit_s: float, vet: VetImport | None = None, afresh: bool = True
    ) -> None:
        super().__init__(file, None, history, limit_s)
        self._code = guards.compile_guarded(source, file, history)
        self._vet, self._afresh = vet, afresh
        self._imported: set[object] = set()
        self._builtins = vars(builtins) | {"__import__": self._import} if self._code.packages else vars(builtins)

    def decide(self, market: MarketView, book: BookView | None, state: str) -> Decision:
        may_draw = self._code.uses_random or self._code.packages
        with guards.seeded(market.day.toordinal()) if may_draw else nullcontext():
            window = partial(guards.Window, self._history, market.close.shape)
            if self._afresh or self._owner is None:
                self._load(window)
            vars(self._owner)["__window__"] = window
            return super().decide(market, book, state)

    def _load(self, window: Callable[[Any], guards.Window]) -> None:
        # The old module is cleared by hand, since it holds reference cycles and a backtest pauses the garbage
        # collector.
        if self._owner:
            vars(self._owner).clear()
        # The module is registered because `dataclasses` looks a class's module up there.
        module = self._owner = sys.modules["bullpen_strategy"] = ModuleType("bullpen_strategy")
        names = vars(module)
        names.update(__file__=self._file, __builtins__=self._builtins, __window__=window, __refuse__=guards.refuse)
        self._call(exec, self._code.code, names)

    def _call(self, function: Callable[..., Any], *args: object, **where: Any) -> Any:
        with guards.no_other_files(self._file):
            return super()._call(function, *args, **where)

    def _import(self, name: str, *args: Any, **named: Any) -> ModuleType:
        if (package := name.partition(".")[0]) not in self._code.packages:
            return __import__(name, *args, **named)
        # A first import may draw random numbers. Undoing that keeps a backtest, which imports once, equal to a
        # schedule.
        with guards.generators_restored():
            module = __import__(name, *args, **named)
        if self._vet and package not in self._imported and (fault := self._vet(package)):
            guards.refuse(*fault)
        self._imported.add(package)
        return module


class CheckedFileCalls(FileCalls):
    """For a backtest. It also asks a second copy of the file, and stops if that answers differently.

    If the file changes its globals, the copy keeps them and is asked each time, which shows whether the owner counted
    on their lasting. Otherwise it is asked at decisions 1, 2, 4, 8 and so on, which shows randomness that has no seed.
    """

    def __init__(self, file: str, source: bytes, history: int, limit_s: float, vet: VetImport | None) -> None:
        super().__init__(file, source, history, limit_s, vet)
        self._changed = self._code.changed_globals
        self._copy, self._count = FileCalls(file, source, history, limit_s, vet, afresh=not self._changed), 0

    def decide(self, market: MarketView, book: BookView | None, state: str) -> Decision:
        self._count += 1
        decision = super().decide(market, book, state)
        is_checked = self._changed or self._count.bit_count() == 1
        if not is_checked or _agree(decision.answer, self._copy.decide(market, book, state).answer):
            return decision
        if self._changed and self._count > 1:
            cause = f"its answer depends on what it left in {', '.join(self._changed)} at an earlier decision"
            remedy = "A scheduled run starts the file afresh, so keep that in market.state."
            raise StrategyFailed(Problem(self._file, min(self._changed.values()), cause, remedy))
        cause = "it gave two answers to the same market, so something in it is random"
        raise StrategyFailed(Problem(self._file, self._line_of("weights" if book else "scores"), cause, guards.SEED_IT))


def _agree(one: dict[str, float] | None, other: dict[str, float] | None) -> bool:
    """Whether two answers are equal but for their last digits, which differ if threads add in another order."""
    if one == other or not one or not other:
        return one == other
    return one.keys() == other.keys() and all(isclose(one[key], other[key], abs_tol=1e-9, rel_tol=1e-6) for key in one)
