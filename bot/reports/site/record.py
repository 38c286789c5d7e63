"""What the dashboard is given: each profile's replayed ledger, its scoreboard and its policy."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from bot.core.calendar import Calendar
from bot.core.control import Control
from bot.core.events import Entry, Researched
from bot.core.policy import Profile, Universe
from bot.ledger.book import Book
from bot.reports.incidents import incidents
from bot.reports.scoreboard import Scoreboard, Trade
from bot.reports.timeline import Day, timeline

# GitHub's cron is often hours late, and a warning that shows every evening would be ignored.
GRACE = timedelta(hours=12)


@dataclass
class Record:
    profile: Profile
    board: Scoreboard
    book: Book
    entries: list[Entry]
    sectors: dict[str, str]
    read_packet: Callable[[str], bytes | None]
    close_due: datetime | None  # Of the first close that the ledger lacks. None where no run is expected.

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def stale_at(self) -> datetime | None:
        return self.close_due and self.close_due + GRACE

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.profile.market)

    @cached_property
    def story(self) -> list[Day]:
        return timeline(self.entries, self.calendar, self.name)

    @cached_property
    def troubles(self) -> list[str]:
        return [each.title for each in incidents(self.name, self.book, self.entries, self.calendar).values()]

    @cached_property
    def contamination(self) -> str:
        """A backtest's warning that its model may have known how the days ended."""
        notes = (note for entry in self.entries if type(entry.event) is Researched for note in entry.event.notes)
        return next((note for note in notes if note.startswith("Contaminated:")), "") if self.board.label else ""

    @property
    def today(self) -> date:
        """The ledger's last day, which is the present as far as a page can know."""
        return self.calendar.day_of(self.entries[-1].at)

    def is_distorted(self, trade: Trade) -> bool:
        return self.book.missed_a_split(trade.symbol, trade.opened, trade.closed)


@dataclass
class Site:
    records: list[Record]
    control: Control
    universe: Universe
    built_at: datetime
