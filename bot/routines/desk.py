"""`Desk` bundles one profile with its store, clock and services, and `Desk.gateway` takes the account's lease."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from typing import TYPE_CHECKING

from bot.analytics.ownership import with_own_trades
from bot.core.calendar import Calendar
from bot.core.errors import LeaseLost, NotStored, Problem, StrategyFailed
from bot.core.events import Entry, RoutineDone
from bot.core.ids import account_lease
from bot.core.policy import PLACE_SETTINGS, Profile, Universe
from bot.core.ports import Broker, Clock, EarningsFeed, Feed, SharedStore, Store
from bot.core.tools import AskServer
from bot.gateway.context import Gateway
from bot.gateway.opening import open_account
from bot.gateway.rewind import check_length
from bot.gateway.stops import note_stops
from bot.ledger.ledger import Ledger
from bot.reports.journal import write_journal
from bot.research.strategies.strategy import Strategy, load_strategy
from bot.routines.archive import switch_account
from bot.routines.plan_store import PlanStore
from bot.routines.timetable import Timetable, Window

if TYPE_CHECKING:
    from bot.core.briefing import Briefing, Dossier
    from bot.research.engine import Engine
    from bot.research.pipeline import WorkerResults
    from bot.research.screen import Screen
    from bot.research.strategies.viewer import Viewer


@dataclass(frozen=True)
class Scoring:
    """What the weekly review needs from outside the routines."""

    # Computes the shadow books up to the ledger's last close, and returns the function that saves them.
    work_out: Callable[[Desk, list[Entry]], Callable[[], None]]
    profiles: int
    league_news: Callable[[str], str]  # Given a profile, returns its review's note on the league, or "".


class Mode(Enum):
    LIVE = "live"
    REPLAY = "replay"  # Trades on a data folder's recorded prices.
    DRILL = "drill"  # Acts as if live, against a simulated exchange that injects faults.


def default_screen(desk: Desk, more: Collection[str]) -> Screen:
    from bot.research.screen import Screen

    symbols = {*desk.universe.instruments, *desk.ledger.book.holdings, *more}
    return Screen(desk.feed, symbols, desk.calendar, desk.today())


@dataclass(frozen=True)
class Services:
    """A desk's outside services. The first five are made on first use, since each step has the keys for only some."""

    broker: Callable[[Desk], Broker]
    feed: Callable[[Desk], Feed]
    engine: Callable[[Desk], Engine]
    # Its second argument is any symbols needed beyond the universe.
    screen: Callable[[Desk, Collection[str]], Screen] = default_screen
    strategy: Callable[[Desk], Strategy] = lambda desk: load_strategy(desk.profile.agents.strategy)
    scoring: Callable[[], Scoring] | None = None  # None in a backtest, which is scored once, at its end.
    earnings: EarningsFeed | None = None
    # Returns the universe with any trusted earnings dates from a feed added.
    universe: Callable[[Desk], Universe] = lambda desk: desk.universe
    mcp: AskServer | None = None
    # Runs the research on remote workers. None runs it in threads.
    workers: Callable[[Engine, Profile, Briefing, Sequence[Dossier]], WorkerResults] | None = None


@dataclass(frozen=True)
class Desk:
    mode: Mode
    profile: Profile
    universe: Universe
    store: Store
    clock: Clock
    calendar: Calendar
    services: Services
    label: str = ""  # What the ledger and the reports call prices that are not live: `backtest` or `synthetic`.
    problems: tuple[Problem, ...] = ()  # Mistakes in files that stop buying but must not stop exits.
    shared_store: SharedStore | None = None  # The research that profiles share. None in a backtest and in a dry run.
    drafts: Store | None = None  # An uncommitted store, where the propose step leaves its result for the store step.
    reads_prose: bool = True  # False where it is certain that no model will read the evidence.

    @property
    def on_recorded_prices(self) -> bool:
        return self.mode is Mode.REPLAY

    @cached_property
    def broker(self) -> Broker:
        return self.services.broker(self)

    @cached_property
    def feed(self) -> Feed:
        return self.services.feed(self)

    @cached_property
    def engine(self) -> Engine:
        return self.services.engine(self)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.store, self.profile.name, self.clock, self.calendar)

    @cached_property
    def plan_store(self) -> PlanStore:
        return PlanStore(self.store, self.profile.name)

    @cached_property
    def timetable(self) -> Timetable:
        return Timetable(self.calendar, self.profile.file.delay_min)

    @cached_property
    def policy_sha256(self) -> str:
        """Changes when anything that steers this profile's trading does."""
        agents, limits = self.profile.agents, self.profile.limits
        added = {"holdings", "language"}
        method = agents.model_dump_json(exclude={*PLACE_SETTINGS, "strategy", *added})  # The strategy is hashed apart.
        settings: list[object] = [limits, method, sorted(self.universe.instruments)]
        # Settings that an earlier release lacked count only when changed, so that an upgrade is no change of policy.
        later = limits.model_dump(include={"price_floor", "drift_pct"}, exclude_defaults=True)
        later |= agents.model_dump(include=added, exclude_defaults=True)
        return sha256(repr((*settings, *later.items())).encode()).hexdigest()[:16]

    @cached_property
    def strategy(self) -> Strategy:
        """The profile's strategy, with its parameters applied. Raises StrategyFailed."""
        return self.services.strategy(self).with_params(self.profile.file.params)

    @cached_property
    def is_portfolio(self) -> bool:
        """Whether the strategy's answer is held as it is, with no role asked. Only committed policy decides that."""
        try:
            return self.profile.agents.provider == "none" or self.strategy.sets_weights
        except StrategyFailed:
            return self.ledger.book.is_portfolio

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        """The symbols that the strategy sees and may buy. Raises StrategyFailed."""
        return self.strategy.symbols_among(self.universe.instruments)

    @cached_property
    def sectors(self) -> dict[str, str]:
        return self.universe.sectors()

    @cached_property
    def screen(self) -> Screen:
        return self.services.screen(self, ())

    @cached_property
    def viewer(self) -> Viewer:
        """Builds the `market` argument that the strategy is given. Raises StrategyFailed."""
        return self.screen.viewer(self.universe, self.symbols, self.strategy.declared)

    def today(self) -> date:
        return self.calendar.day_of(self.clock.now())

    def mark_done(self, window: Window) -> None:
        if self.ledger.book.settled.get(window.routine) != window.session.day:
            self.ledger.record(RoutineDone(window.routine, window.session.day))

    @contextmanager
    def gateway(self, message: str, *, dry_run: bool = False) -> Iterator[Gateway]:
        """Holds the account's lease. What happened is saved on the way out, even after a failure."""
        account, profile = self.broker.identity(), self.profile
        with self.store.lease(account_lease(account)):
            ledger = self.ledger
            ledger.catch_up()
            change = None if self.on_recorded_prices else switch_account(account, profile.name, self.store, ledger)
            ports = (self.broker, self.feed, self.store, ledger, self.clock, self.calendar)
            gateway = Gateway(profile.name, account, profile.limits, self.services.universe(self), *ports, dry_run)
            start = ledger.seq
            try:
                open_account(gateway, self.label)
                check_length(gateway, start)
                if not dry_run:
                    note_stops(gateway)
                if change:
                    ledger.clear("ACCOUNT_CHANGED")
                    ledger.alert("ACCOUNT_CHANGED", "", f"{change} {self.broker.venue.resets}".rstrip())
                yield gateway
            except LeaseLost:
                raise
            except Exception:
                with suppress(NotStored, LeaseLost):  # The first failure is the one to report.
                    self._save(f"{message} (failed)", start)
                raise
            self._save(message, start)

    def _save(self, message: str, start: int) -> None:
        ledger = self.ledger
        if ledger.seq != start and self.mode in (Mode.LIVE, Mode.REPLAY):
            self.store.check_lease()
            entries = with_own_trades(ledger, ledger.loaded())
            by_month = groupby(entries, lambda entry: self.calendar.day_of(entry.at).isoformat()[:7])
            months = {month: list(its_entries) for month, its_entries in by_month}
            write_journal(self.store, self.profile.name, ledger.book, months, self.calendar)
        ledger.commit(f"{self.profile.name}: {message}", release=True)
