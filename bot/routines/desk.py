"""One profile and its ports. A scheduled run, a command and a backtest differ only in what they plug in here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from typing import TYPE_CHECKING

from bot.analytics.ownership import with_own_trades
from bot.core.calendar import Calendar
from bot.core.errors import LeaseLost, NotStored, Problem
from bot.core.events import Entry, Routine, RoutineDone
from bot.core.ids import account_lease
from bot.core.policy import PLACE_SETTINGS, Profile, Universe
from bot.core.ports import Broker, Clock, EarningsFeed, Feed, SharedStore, Store
from bot.core.tools import AskServer
from bot.gateway.context import Gateway
from bot.gateway.opening import open_account
from bot.gateway.rewind import check_length
from bot.ledger.ledger import Ledger
from bot.reports.journal import write_journal
from bot.research.strategies.strategy import Strategy, load_strategy
from bot.routines.archive import switch_account
from bot.routines.plan_store import PlanStore
from bot.routines.timetable import DAILY, ONCE_A_DAY, ROUTINES, Timetable, Window

if TYPE_CHECKING:
    from bot.core.briefing import Briefing, Dossier
    from bot.research.engine import Engine
    from bot.research.pipeline import Harvest
    from bot.research.screen import Screen
    from bot.routines.memo import Memo


@dataclass(frozen=True)
class Scoring:
    """What the weekly review needs from outside the routines."""

    # Works out the shadow books up to the whole ledger's last close, and returns the function that saves them.
    work_out: Callable[[Desk, list[Entry]], Callable[[], None]]
    profiles: int
    league_news: Callable[[str], str]  # What this profile's review says of the league, if anything.


class Mode(Enum):
    LIVE = "live"
    REPLAY = "replay"  # One wake-up of a stored desk, on a data folder's prices.
    BACKTEST = "backtest"  # Every wake-up of a date range, in memory.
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
    screen: Callable[[Desk, Collection[str]], Screen] = default_screen  # Also given any symbols beyond the universe.
    strategy: Callable[[Desk], Strategy] = lambda desk: load_strategy(desk.profile.agents.strategy)
    scoring: Callable[[], Scoring] | None = None  # None in a backtest, which is scored once, at its end.
    earnings: EarningsFeed | None = None
    universe: Callable[[Desk], Universe] = lambda desk: desk.universe  # With every earnings date that is trusted.
    mcp: AskServer | None = None
    workers: Callable[[Engine, Profile, Briefing, Sequence[Dossier]], Harvest] | None = None  # None for threads.
    # The rest let a backtest leave out work that only matters between processes, or that another has done already.
    ledger: Callable[[Store, str, Clock, Calendar], Ledger] = Ledger
    plan_store: Callable[[Store, str], PlanStore] = PlanStore
    timetable: Callable[[Calendar, int, tuple[Routine, ...]], Timetable] = Timetable
    changes: Callable[[], Sequence[str]] | None = None  # See `Gateway.changes`.
    memo: Memo | None = None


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
    shared_store: SharedStore | None = None  # What the profiles share. None in a backtest and in a dry run.
    drafts: Store | None = None  # Never committed: where the propose step leaves its result for the store step.
    keeps_record: bool = True  # False for a compared variant, which needs no files and no hashes.
    writes_reviews: bool = True  # And lessons and warnings. False there too, and where a recorder listens.

    @cached_property
    def on_recorded_prices(self) -> bool:
        return self.mode in (Mode.REPLAY, Mode.BACKTEST)

    @cached_property
    def is_heuristic_backtest(self) -> bool:
        return self.mode is Mode.BACKTEST and self.engine.name == "heuristic"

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
        return self.services.ledger(self.store, self.profile.name, self.clock, self.calendar)

    @cached_property
    def plan_store(self) -> PlanStore:
        return self.services.plan_store(self.store, self.profile.name)

    @cached_property
    def timetable(self) -> Timetable:
        routines = ROUTINES if self.writes_reviews else DAILY if self.keeps_record else ONCE_A_DAY
        return self.services.timetable(self.calendar, self.profile.file.delay_min, routines)

    @cached_property
    def policy_sha256(self) -> str:
        """Changes when anything that steers this profile's trading does."""
        agents = self.profile.agents.model_dump_json(exclude={*PLACE_SETTINGS, "strategy"})  # That is hashed apart.
        settings = (self.profile.limits, agents, sorted(self.universe.instruments))
        return sha256(repr(settings).encode()).hexdigest()[:16]

    @cached_property
    def strategy(self) -> Strategy:
        """Raises StrategyFailed."""
        return self.services.strategy(self)

    @cached_property
    def screen(self) -> Screen:
        return self.services.screen(self, ())

    def today(self) -> date:
        return self.calendar.day_of(self.clock.now())

    def mark_done(self, window: Window) -> None:
        if self.ledger.book.settled.get(window.routine) != window.session.day:
            self.ledger.record(RoutineDone(window.routine, window.session.day))

    def gateway(self, message: str, *, dry_run: bool = False) -> AbstractContextManager[Gateway]:
        """Holds the account's lease. What happened is saved on the way out, even after a failure."""
        return self._backtest_gateway if self.mode is Mode.BACKTEST else self._leased_gateway(message, dry_run)

    @cached_property
    def _backtest_gateway(self) -> nullcontext[Gateway]:
        """Nobody else has the account, so one lease serves every wake-up."""
        with self._leased_gateway("backtest", False) as gateway:
            gateway.changes, gateway.checks_research = self.services.changes, not self.is_heuristic_backtest
            return nullcontext(gateway)

    @contextmanager
    def _leased_gateway(self, message: str, dry_run: bool) -> Iterator[Gateway]:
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
