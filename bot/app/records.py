"""Reads what a desk has on file. It needs no key and no network, and changes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import load_profiles, load_universe
from bot.adapters.stores.folder import FolderStore
from bot.analytics.ownership import divide
from bot.app.profiles import count_profiles, find_profile, require_desk
from bot.app.workers import queues
from bot.core.calendar import Calendar
from bot.core.control import Control
from bot.core.errors import BadInput
from bot.core.market import USD
from bot.core.money import cents
from bot.core.paths import profile_path
from bot.core.policy import Profile
from bot.core.switch import control_in_force
from bot.core.text import dollars, in_currency
from bot.ledger.book import Book
from bot.ledger.history import History, Replayed, collector_paused
from bot.reports.blocks import Block, Heading, Table
from bot.reports.failed_runs import Outage, read_outages
from bot.reports.notebook import Displayed, Plot
from bot.reports.trades import TradeBook
from bot.routines.archive import archived, archived_accounts
from bot.routines.timetable import Timetable, Window

if TYPE_CHECKING:
    from bot.league.table import LeagueTable
    from bot.reports.scoreboard import Scoreboard, Scoreboards
    from bot.reports.tables import Tables


def saved_currency(folder: Path, leaving_out: str = "") -> str | None:
    """The currency of the backtests saved in this folder, which all share one. None if it holds no backtest."""
    for name in {path.parent.name for path in folder.glob(profile_path("*", "backtest.json"))} - {leaving_out}:
        with suppress(BadInput):  # A damaged ledger is reported by the command that reads it next.
            if opening := History(FolderStore(folder), name).recent().book.opening:
                return opening.currency
    return None


def in_desks_currency(folder: Path) -> AbstractContextManager[None]:
    return in_currency(saved_currency(folder) or USD)


@dataclass(frozen=True)
class ProfileStatus:
    profile: Profile
    book: Book
    next_due: Window | None  # The next routine. None until the profile's first run.
    trade_book: TradeBook | None  # The prices and stops of the present holdings. None while nothing is held.
    outage: Outage | None  # The runs that have failed since the last good one.

    @property
    def equity(self) -> Decimal:
        return cents(self.trade_book.valuation().equity if self.trade_book else self.book.cash)

    @property
    def summary(self) -> dict[str, Any]:
        book, close = self.book, self.book.last_close
        if not (book.opening and self.next_due):
            return {"broker": None, "holdings": {}, "alerts": [], "failing": self.outage}
        return {
            "broker": book.opening.venue,
            "label": book.opening.label,
            "cash": book.cash,
            "equity": self.equity,
            "last_close": close.day if close else None,
            "strategy": book.setup.get("strategy"),
            "weights_to_reach": book.weights,
            "holdings": {symbol: holding.qty for symbol, holding in book.holdings.items()},
            "sold_at": {symbol: self.trade_book.sale(symbol) for symbol in book.holdings if self.trade_book},
            "alerts": list(book.alerts.values()),
            "failing": self.outage,
            "next": {"routine": self.next_due.routine, "due": self.next_due.due},
        }


@dataclass(frozen=True, repr=False)
class DeskStatus(Displayed):
    records: DeskRecords
    control: Control
    profiles: dict[str, ProfileStatus]
    queues: list[dict[str, Any]]

    @property
    def summary(self) -> dict[str, Any]:
        profiles = {name: each.summary for name, each in self.profiles.items()}
        data = {"switch": self.control.switch, "profiles": profiles, "problems": self.control.problems}
        return data | ({"queues": self.queues} if self.queues else {})

    def _blocks(self) -> Iterator[Block]:
        opened = {name: each for name, each in self.profiles.items() if each.book.opening}
        with in_desks_currency(self.records.root):
            rows = [
                (name, dollars(each.equity), dollars(each.book.cash), ", ".join(sorted(each.book.holdings)))
                for name, each in opened.items()
            ]
        yield Heading(f"Switch: {self.control.switch}")
        yield from map(str, self.control.problems)
        yield Table(("Profile", ">Equity", ">Cash", "Holdings"), rows) if rows else "No profile has run yet."
        for name, each in self.profiles.items():
            yield from (f"{name}: {alert.text}" for alert in each.book.alerts.values())
            yield from (f"The last run of {name} failed: {cause}" for cause in getattr(each.outage, "causes", ()))

    def _plot(self) -> Plot:
        return Plot("Equity", {name: self.records.results(name).line("equity") for name in self.profiles})


@dataclass(frozen=True)
class DeskRecords:
    root: Path

    def profiles(self, only: str | None = None) -> list[Profile]:
        return [find_profile(self.root, only)] if only else list(load_profiles(self.root).values())

    def status(self, profile: str | None = None) -> DeskStatus:
        """The trading switch, and each profile's cash, holdings, alerts and next routine."""
        profiles, found = self.profiles(profile), {}
        control = control_in_force(FolderStore(self.root), *(each.name for each in profiles))
        for each in profiles:
            history, calendar = self.history(each.name), Calendar(each.market)
            book, timetable = history.recent().book, Timetable(calendar, each.file.delay_min)
            with collector_paused():
                terms = (history, book, calendar, each.limits, control.switch)
                trade_book = TradeBook.of_holdings(*terms) if book.holdings else None
            due = timetable.next_due(book, SystemClock().now()) if book.opening else None
            outage = next((last for last in read_outages(history.store, each.name) if not last.ended), None)
            found[each.name] = ProfileStatus(each, book, due, trade_book, outage)
        return DeskStatus(self, control, found, queues(profiles))

    def results(self, profile: str) -> Tables:
        """The profile's equity, fills, trades and decisions, in the same tables that a backtest returns."""
        from bot.reports.tables import Tables

        found = find_profile(self.root, profile)
        replayed = self.history(found.name).whole()
        book, close = replayed.book, replayed.book.last_close
        summary: dict[str, Any] = {"profile": found.name, "label": book.opening and book.opening.label}
        summary |= {
            "cash": float(book.cash),
            "last_close": close and close.day,
            "equity": close and float(close.equity),
        }
        return Tables.of(summary, divide(list(replayed.entries())).account, Calendar(found.market).zone)

    def score(self, profile: str | None = None) -> Scoreboards:
        """Scores `profile`, or all that have a ledger. Raises BadInput if score.json does not match the ledger."""
        from bot.analytics.audit import audit
        from bot.reports.scoreboard import Scoreboards

        boards = Scoreboards()
        for name in (each.name for each in self.profiles(profile)):
            replayed = self.history(name).whole()
            if problems := audit(FolderStore(self.root), name, replayed):
                raise BadInput(problems)
            if profile or replayed.head.seq:
                boards[name] = read_scoreboard(self.root, name, replayed)
        return boards

    def league(self) -> LeagueTable:
        """The table that `bullpen league` shows. Raises BadInput if a stored round was changed."""
        from bot.app.league.table import read_league
        from bot.reports.displayed_league import DisplayedLeague

        return DisplayedLeague(**asdict(read_league(self.root)))

    def history(self, profile: str, archive: str | None = None) -> History:
        """The profile's ledger, or that of one of its earlier accounts."""
        store = FolderStore(self.root)
        if archive is not None and archive not in (known := archived_accounts(store, profile)):
            raise BadInput(f"{profile} has no archive {archive!r}. It has: {', '.join(known) or 'none'}.")
        return History(store, archived(profile, archive) if archive else profile)


def open_desk(folder: str | Path = ".") -> DeskRecords:
    """Opens a desk, or a backtest's `out` folder, for reading."""
    require_desk(root := Path(folder).expanduser())
    return DeskRecords(root)


def read_scoreboard(root: Path, profile: str, replayed: Replayed) -> Scoreboard:
    from bot.reports.scoreboard import build_scoreboard

    return build_scoreboard(FolderStore(root), profile, replayed, load_universe(root).sectors(), count_profiles(root))
