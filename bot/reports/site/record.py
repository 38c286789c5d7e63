"""What the dashboard is given: each profile's replayed ledger, its scoreboard and its policy."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property

from msgspec import Struct

from bot.analytics.curve import benchmark_symbol
from bot.analytics.performance import UNCLASSIFIED
from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.control import Control, Switch
from bot.core.errors import Problem
from bot.core.events import CashMoved, Entry, Researched
from bot.core.money import ZERO, exact
from bot.core.plan import Plan
from bot.core.policy import Profile, Universe
from bot.league.picks import EntrantWeek
from bot.league.table import LeagueTable
from bot.ledger.book import Book
from bot.reports.failed_runs import Outage
from bot.reports.incidents import Episode, episodes
from bot.reports.rebalances import latest_weights, strategy_held
from bot.reports.scoreboard import Scoreboard
from bot.reports.timeline import Day, Item, missed_words, timeline
from bot.reports.trades import TradeBook, Valuation
from bot.watchlist.record import WatchRecord

# A page warns that it is stale only this long after a close was due, since GitHub's cron is often hours late.
GRACE = timedelta(hours=12)


@dataclass(eq=False)
class Record:
    profile: Profile
    switch: Switch
    board: Scoreboard
    book: Book
    entries: list[Entry]
    for_review: tuple[Plan, datetime] | None  # A plan that waits for the owner, and its deadline.
    outages: list[Outage]
    read_packet: Callable[[str], bytes | None]
    close_due: datetime | None  # When the next close routine is due. None where no run is expected.

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def benchmark(self) -> str:
        return (self.book.opening and benchmark_symbol(self.book.opening)) or "Benchmark"

    @cached_property
    def strategy(self) -> str:
        """The name of the strategy that a portfolio holds. It is empty for a profile that trades on research."""
        return strategy_held(self.book)

    @property
    def has_ideas(self) -> bool:
        """False for a profile that has only ever been a portfolio, and so has no funnel."""
        return not self.strategy or bool(self.board.ideas)

    @cached_property
    def wanted(self) -> dict[str, float]:
        """A portfolio's latest weights, as its strategy gave them."""
        decided = latest_weights(self.entries, self.book)
        return decided.weights or {} if decided else {}

    @property
    def stale_at(self) -> datetime | None:
        return self.close_due and self.close_due + GRACE

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.profile.market)

    @cached_property
    def days(self) -> list[Day]:
        return timeline(self.trade_book.divided.account, self.calendar, self.name)

    @cached_property
    def trade_book(self) -> TradeBook:
        return TradeBook(self.entries, self.calendar, self.profile.limits, self.switch)

    @cached_property
    def desk_trades(self) -> TradeBook:
        """The desk's trades alone, without the owner's shares."""
        divided = self.trade_book.divided
        if divided.desk is None and not self.book.missed_splits:
            return self.trade_book
        return TradeBook(divided.desk or divided.account, self.calendar, self.profile.limits)

    @cached_property
    def closed(self) -> list[e.PositionClosed]:
        return [each.event for each in self.trade_book.divided.account if type(each.event) is e.PositionClosed]

    @cached_property
    def valuation(self) -> Valuation:
        return self.trade_book.valuation()

    @cached_property
    def gain(self) -> Decimal:
        """The desk's profit in dollars at the newest prices, without deposits and without the owner's shares."""
        closed = self.board.performance.profit if self.board.performance else 0
        return exact(closed) + self.desk_trades.valuation().since_close

    @cached_property
    def owners_gain(self) -> Decimal | None:
        """The profit on the owner's own shares. None if the owner has never held any."""
        if self.trade_book.divided.desk is None:
            return None
        closed = self.board.performance.owners_profit if self.board.performance else 0
        return exact(closed) + self.valuation.since_close - self.desk_trades.valuation().since_close

    @cached_property
    def deposits(self) -> Decimal:
        """The sum of the deposits, less the withdrawals."""
        moved = (each.event for each in self.trade_book.cash_lines if type(each.event) is CashMoved)
        return sum((each.amount for each in moved if each.kind == "transfer"), ZERO)

    @property
    def corrections(self) -> Decimal:
        """The change in equity that profit, deposits and missed splits do not explain, such as an accepted mismatch."""
        assert self.book.opening
        explained = (
            self.gain
            + (self.owners_gain or ZERO)
            + self.deposits
            + sum(each.paid_in for each in self.book.missed_splits)
        )
        return self.valuation.equity - self.book.opening.equity - explained

    @cached_property
    def episodes(self) -> list[Episode]:
        return episodes(self.entries, self.outages, self.calendar)

    @cached_property
    def troubles(self) -> list[Episode]:
        """The incidents that are still open, newest first."""
        return [each for each in reversed(self.episodes) if not each.ended]

    @cached_property
    def contamination(self) -> str:
        """A backtest's warning that its model may have known how the days ended."""
        notes = (note for entry in self.entries if type(entry.event) is Researched for note in entry.event.notes)
        return next((note for note in notes if note.startswith("Contaminated:")), "") if self.board.label else ""

    @property
    def today(self) -> date:
        """The ledger's last day, which is the present as far as a page can know."""
        return self.calendar.day_of(self.entries[-1].at if self.entries else self.outages[-1].began)

    def missed_splits(self, symbol: str, opened: date, ended: date | None) -> list[e.SplitMissed]:
        """The splits that the broker did not apply during one of the desk's trades."""
        missed = self.desk_trades.book.missed_splits
        return [each for each in missed if each.symbol == symbol and opened < each.ex_date <= (ended or date.max)]

    def sector(self, symbol: str) -> str:
        return self.board.sectors.get(symbol, UNCLASSIFIED)


@dataclass
class Site:
    records: list[Record]
    control: Control
    universe: Universe
    problems: list[Problem]  # The mistakes in the policy's files. The pages are built from what can still be read.
    built_at: datetime
    damaged: dict[str, str]  # The error of each profile whose records cannot be read, and which has no pages.
    has_league: bool  # Whether policy/league.toml exists.
    league: LeagueTable | None  # None if the league has no round, or cannot be read.
    league_weeks: dict[str, list[EntrantWeek]]  # Each entrant's weeks, under its name.
    league_fault: str  # Why the league cannot be read.
    league_wait: str  # Why the league's next round or result is late.
    watchlist: WatchRecord | None  # None when the record of calls cannot be read.
    watchlist_fault: str  # Why the watch list's record cannot be read.

    def company(self, symbol: str) -> str:
        instrument = self.universe.instruments.get(symbol)
        return instrument.name if instrument and instrument.name != symbol else ""


class Runs(Struct, frozen=True):
    """Whether the desk ran when it should have. Each list is newest first."""

    days: list[tuple[date, dict[str, datetime | e.RoutineMissed]]]  # When each routine was done, or its miss.
    done: int
    missed: int
    notices: list[tuple[date, Item]]


def runs_of(record: Record) -> Runs:
    days: dict[date, dict[str, datetime | e.RoutineMissed]] = {}
    for entry in record.entries:
        event = entry.event
        if type(event) is e.RoutineDone or type(event) is e.RoutineMissed:
            days.setdefault(event.day, {})[event.routine] = event if type(event) is e.RoutineMissed else entry.at
    is_done = [type(each) is datetime for routines in days.values() for each in routines.values()]
    notices = [(day.day, item) for day in record.days for item in day.items if _is_notice(item)]
    for day, routines in days.items():
        if failed := [each for each in routines.values() if isinstance(each, e.RoutineMissed) and each.cause]:
            notices.append((day, Item("alert", missed_words(failed))))
    notices.sort(key=lambda notice: notice[0])
    return Runs(sorted(days.items())[::-1], is_done.count(True), is_done.count(False), notices[::-1])


def _is_notice(item: Item) -> bool:
    """Whether the Runs page lists the item. Notes with no code are private, such as the owner's questions."""
    return item.code in ("SPLIT_MISSED", "UNKNOWN") or (
        item.kind == "note" and bool(item.code) and not item.code.endswith("_REVIEW")
    )
