"""One profile and its ports. A scheduled run, a command and a backtest differ only in what they plug in here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING

from bot.core.calendar import Calendar
from bot.core.errors import LeaseLost, NotStored, Problem
from bot.core.events import Entry, RoutineDone
from bot.core.ids import account_lease
from bot.core.policy import PLACE_SETTINGS, Profile, Universe
from bot.core.ports import Broker, Clock, EarningsFeed, Feed, SharedStore, Store
from bot.core.tools import AskServer, Evidence, Wanted
from bot.gateway.context import Gateway
from bot.gateway.opening import open_account
from bot.ledger.ledger import Ledger
from bot.reports.journal import write_journal
from bot.routines.archive import switch_account
from bot.routines.earnings import trust_feed
from bot.routines.plan_store import PlanStore
from bot.routines.timetable import Timetable, Window

if TYPE_CHECKING:
    from bot.research.engine import Engine
    from bot.research.pipeline import Workers
    from bot.research.screen import Screen


@dataclass(frozen=True)
class Scoring:
    """What the weekly review needs from outside the routines."""

    advance: Callable[[Desk, list[Entry]], None]  # Brings the shadow books up to the whole ledger's last close.
    profiles: int


@dataclass
class Desk:
    """The broker, the feed and the engine are made on first use, since each step has the keys for only some."""

    profile: Profile
    universe: Universe
    store: Store
    clock: Clock
    calendar: Calendar
    make_broker: Callable[[], Broker]
    make_feed: Callable[[], Feed]
    make_engine: Callable[[], Engine]
    label: str = ""  # `backtest` or `synthetic` when the prices are not live.
    journal_each_run: bool = True
    problems: tuple[Problem, ...] = ()  # Mistakes in files that stop buying but must not stop exits.
    make_scoring: Callable[[], Scoring] | None = None  # None in a backtest, which is scored once, at its end.
    shared_store: SharedStore | None = None  # memory/shared/ and its lease. None in a backtest and in a dry run.
    drafts: Store | None = None  # Never committed: where the propose step leaves its result for the store step.
    earnings_feed: EarningsFeed | None = None
    ask_mcp: AskServer | None = None  # None in a backtest, whose clock no server follows.
    served: tuple[dict[Wanted, Evidence], str] | None = None  # Its reply, while a briefing is made from it.
    workers: Workers | None = None  # None for threads.

    @property
    def shared(self) -> Store:
        """Reads and writes `memory/shared/...`. Only write: the store step commits, even after a failure.

        A write can raise NotStored or LeaseLost, which a cache should treat as a warning.
        """
        return self.shared_store or self.store

    @cached_property
    def broker(self) -> Broker:
        return self.make_broker()

    @cached_property
    def feed(self) -> Feed:
        return self.make_feed()

    @cached_property
    def engine(self) -> Engine:
        return self.make_engine()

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
        agents = self.profile.agents.model_dump_json(exclude=PLACE_SETTINGS)
        steering = (self.profile.limits, agents, sorted(self.universe.instruments))
        return sha256(repr(steering).encode()).hexdigest()[:16]

    @cached_property
    def screen(self) -> Screen:
        return self.screen_of([])

    def screen_of(self, more: list[str]) -> Screen:
        """For the universe, the holdings and any more symbols."""
        from bot.research.screen import Screen

        symbols = {*self.universe.instruments, *self.ledger.book.holdings, *more}
        return Screen(self.feed, symbols, self.calendar, self.today())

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
            change = None if self.label else switch_account(account, profile.name, self.store, ledger)
            trust_feed(self)
            ports = (self.broker, self.feed, self.store, ledger, self.clock, self.calendar)
            gateway, start = Gateway(profile.name, account, profile.limits, self.universe, *ports, dry_run), ledger.seq
            try:
                open_account(gateway, self.label)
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
        if self.journal_each_run and ledger.seq != start:
            self.store.check_lease()
            write_journal(self.store, self.profile.name, ledger.book, ledger.months, self.calendar)
        ledger.commit(f"{self.profile.name}: {message}")
