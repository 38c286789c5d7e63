"""Runs a comparison's variants, and keeps of each only its figures and its equity curve."""

import gc
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from inspect import ismodule
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from bot.adapters.cores import Advance, dealt
from bot.app.backtests import ModelBacktest, Scope, choose_strategy
from bot.core.market import MARKETS
from bot.core.policy import Profile
from bot.ledger.history import collector_paused
from bot.simulation.backtest import Backtest, Groundwork, run_together
from bot.simulation.results import Summary, Tally, summarise

MOST_IN_STEP = 12  # Each takes memory, so a large grid runs in several batches.
STEPS = 100  # Of the progress bar, for each batch.


class VariantRun(NamedTuple):
    summary: Summary
    days: list[date]
    equity: list[float]
    benchmark: list[float]


def in_batches(profiles: list[Profile], cores: int, in_step: bool) -> list[list[Profile]]:
    """Of even size, and as many for each core. The owner's code may keep state, so it runs one variant at a time."""
    return dealt(profiles, cores * ceil(len(profiles) / cores / MOST_IN_STEP) if in_step else len(profiles))


def _in_steps(advance: Advance, days: int) -> Callable[[], None]:
    """The function to call after each day, which advances STEPS times in all."""
    done = iter(range(days))

    def on_day() -> None:
        day = next(done)
        for _ in range(STEPS * day // days, STEPS * (day + 1) // days):
            advance()

    return on_day


@dataclass
class Runner:
    """Runs batches of variants in turn. Each process has its own, and with it its own groundwork."""

    scope: Scope
    market: str
    home: Path
    strategy: object

    @cached_property
    def _groundwork(self) -> Groundwork:
        return Groundwork(self.scope.dataset, MARKETS[self.market], self.scope.span)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Runner, (self.scope, self.market, self.home, self.strategy)

    def _maker(self, profile: Profile) -> Callable[..., Backtest]:
        """The owner's code is loaded afresh or copied, so that no variant finds what another left in its variables."""
        strategy = choose_strategy(_own_copy(self.strategy), profile, self.home)
        return partial(self.scope.backtest, profile, strategy, shared=self._groundwork)

    def __call__(self, profiles: list[Profile], advance: Advance) -> list[VariantRun]:
        gc.collect(0)  # Frees the batch before this one. After the last, the process may well end anyway.
        with collector_paused():
            tests, tallies = [self._maker(profile)() for profile in profiles], [Tally() for _ in profiles]

            def step() -> None:
                for test, tally in zip(tests, tallies, strict=True):
                    tally.add(test.desk.ledger.recorded)
                    test.desk.ledger.recorded.clear()
                advance()

            run_together(tests, _in_steps(step, len(tests[0].sessions)))
            return list(map(_run_of, tests, tallies))

    def with_model(self, desk: str | Path | None, profile: Profile) -> ModelBacktest:
        return ModelBacktest(desk, profile, self._maker(profile))

    def pay(self, desk: str | Path | None, profile: Profile, advance: Advance) -> tuple[VariantRun, Any]:
        paid = self.with_model(desk, profile)
        count_day = _in_steps(advance, len(paid.test.sessions))

        def end_day() -> None:
            paid.end_day()
            count_day()

        paid.test.run(end_day)
        (outcome, warnings), run = paid.outcome(), _run_of(paid.test, Tally())
        run.summary.notes += warnings
        return run, outcome


def _run_of(test: Backtest, tally: Tally) -> VariantRun:
    ledger = test.desk.ledger
    assert ledger.book.opening
    start, tally = float(ledger.book.opening.equity), tally.add(ledger.recorded)
    benchmark = [start, *tally.benchmark.values()] if len(tally.benchmark) == len(tally.days) else []
    return VariantRun(summarise(test, tally), tally.days, [start, *tally.equity], benchmark)


def _own_copy(given: object) -> object:
    """Of a strategy object. An attribute that cannot be copied, such as a lock or an open file, is shared."""
    if ismodule(given):
        return given
    shared: dict[int, object] = {}
    for part in (*getattr(given, "__dict__", {}).values(), given):
        try:
            copied = deepcopy(part, shared.copy())
        except Exception:  # Each library refuses in a way of its own.
            copied = shared[id(part)] = part
    return copied
