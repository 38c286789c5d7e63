"""Runs a comparison's variants, and keeps of each only its figures and its equity curve."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bot.adapters.cores import Advance
from bot.analytics.returns import Floats
from bot.app.backtests import ModelBacktest
from bot.app.ideas import Idea
from bot.app.scope import Scope
from bot.core.policy import Profile
from bot.ledger.history import collector_paused
from bot.simulation.backtest import Backtest
from bot.simulation.market import SimulatedMarket
from bot.simulation.results import Summary, Tally, summarise
from bot.simulation.shared_work import SharedWork


class VariantRun(NamedTuple):
    summary: Summary
    days: list[date]
    equity: Floats
    benchmark: Floats


@dataclass
class Runner:
    """Runs variants in turn. Each process has its own runner, and its variants share one market and their research."""

    scope: Scope
    profile: Profile
    home: Path
    idea: Idea

    @cached_property
    def _market(self) -> SimulatedMarket:
        calendar = self.scope.dataset.calendar(self.profile.market)
        return SimulatedMarket(self.scope.dataset, calendar, self.scope.span, self.profile.costs)

    @cached_property
    def _shared(self) -> SharedWork:
        return SharedWork()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Runner, (self.scope, self.profile, self.home, self.idea)

    def _maker(self, profile: Profile) -> Callable[..., Backtest]:
        strategy = self._shared.strategy(self.idea.own_copy().strategy(profile, self.home))
        return partial(self.scope.backtest, profile, strategy, market=self._market)

    def __call__(self, profile: Profile, advance: Advance) -> VariantRun:
        gc.collect(0)  # Frees the variant before this one. After the last, the process may well end anyway.
        with collector_paused():
            (test := self._maker(profile)(studies=self._shared.studies(profile.agents))).trade()
            advance()
            run = _run_of(test)
            test.account.forget_history()  # Freed now, it need not be searched for cycles.
        # All variants have the same days and benchmark, and 5,000 copies of those would take a gigabyte.
        return run if profile == self.profile else run._replace(days=[], benchmark=np.empty(0))

    def with_model(self, desk: str | Path | None, profile: Profile) -> ModelBacktest:
        return ModelBacktest(desk, profile, self._maker(profile))

    def pay(self, desk: str | Path | None, profile: Profile, advance: Advance) -> tuple[VariantRun, Any]:
        paid = self.with_model(desk, profile)
        paid.test.run(partial(paid.end_day, advance))
        (outcome, warnings), run = paid.outcome(), _run_of(paid.test)
        run.summary.notes += warnings
        return run, outcome


def _run_of(test: Backtest) -> VariantRun:
    tally = Tally(test.account)
    days, benchmark = [close.day for close in tally.closes], tally.benchmark
    benchmark = benchmark if len(benchmark) == len(tally.equity) else []
    return VariantRun(summarise(test, tally, ""), days, np.array(tally.equity), np.array(benchmark))
