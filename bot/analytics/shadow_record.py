"""The stored results of the shadow books: simulated accounts, such as random pickers, that a desk is compared to.

They hold derived values and returns, never a vendor's price history.
"""

from datetime import date
from typing import TypeVar

import msgspec
from msgspec import Struct

from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import Versioned, damaged, read_stored

VERSION = 3  # Version 2 stored one stop for each holding, and version 1 also lacked `Lead`.
TIMING_VERSION = 1
HORIZON_DAYS = 20  # Trading days over which an idea's outcome is measured.
PLACES = 8  # A stored return has this many decimal places.


class Lead(Struct, frozen=True, array_like=True):
    """One day's return over a baseline, summed over the shortlists that are being followed."""

    total: float = 0.0
    shortlists: int = 0


class ShadowDay(Struct, frozen=True, array_like=True):
    """One day of the shadow books. Returns and exposures are fractions, and `band` is cumulative growth from 1."""

    day: date
    replay_return: float
    replay_exposure: float
    pickers_return: float  # The mean over the pickers, as is their exposure.
    pickers_exposure: float
    heuristic_return: float
    equal_weight_return: float
    band: tuple[float, float, float]  # The pickers' 5th, 50th and 95th percentiles.
    strategy: Lead = Lead()  # The shortlists' return over the universe's.
    roles: Lead = Lead()  # The return of the roles' choices over their shortlists'.


class ForwardReturn(Struct, frozen=True, array_like=True):
    """What a researched symbol did, with dividends, from the close of its day to HORIZON_DAYS later."""

    day: date
    symbol: str
    return_pct: float
    excess_pct: float  # The return less the universe's mean return.


class Year(Versioned):
    days: list[ShadowDay]
    outcomes: list[tuple[date, ForwardReturn]]  # Each outcome is paired with the day on which it became known.


class BooksHead(Versioned):
    """The first fields of books.json. It is written last, so days after `day` in the yearly files are ignored."""

    first_day: date
    day: date
    picker_returns_pct: list[float]


class ShadowRecord(Struct):
    days: list[ShadowDay]
    outcomes: list[ForwardReturn]
    picker_returns_pct: list[float]


class TimingRecord(Versioned):
    """A portfolio's record, as stored in timing.json. `analytics.timing` defines the leads and the sums."""

    day: date  # The record covers the time up to this day's open.
    leads: list[float]
    sums: dict[str, list[float]]


File = TypeVar("File", bound=Versioned)


class ShadowFiles:
    def __init__(self, store: Store, profile: str) -> None:
        self._store, self._folder = store, profile_path(profile, "shadows")

    def read(self) -> ShadowRecord | None:
        if not (head := self.books(BooksHead)):
            return None
        record = ShadowRecord([], [], head.picker_returns_pct)
        for number in range(head.first_day.year, head.day.year + 1):
            year = self._year(number, head)
            record.days += year.days
            record.outcomes += [outcome for _, outcome in year.outcomes]
        if not record.days or record.days[-1].day != head.day:
            raise damaged(f"{self._folder}/{head.day.year}.json", f"it does not reach {head.day}")
        return record

    def books(self, shape: type[File]) -> File | None:
        return self._load("books.json", shape)

    def timing(self) -> TimingRecord | None:
        return self._load("timing.json", TimingRecord, TIMING_VERSION)

    def save_timing(self, record: TimingRecord) -> None:
        self._write("timing.json", record)

    def save(self, before: BooksHead | None, books: BooksHead, news: Year) -> None:
        for number in sorted({row.day.year for row in news.days}):
            year = self._year(number, before) if before and number <= before.day.year else Year(VERSION, [], [])
            year.days += [row for row in news.days if row.day.year == number]
            year.outcomes += [each for each in news.outcomes if each[0].year == number]
            self._write(f"{number}.json", year)
        self._write("books.json", books)

    def _year(self, number: int, head: BooksHead) -> Year:
        if not (year := self._load(f"{number}.json", Year)):
            raise damaged(f"{self._folder}/{number}.json", "it is missing")
        days = [row for row in year.days if row.day <= head.day]
        return Year(VERSION, days, [each for each in year.outcomes if each[0] <= head.day])

    def _write(self, name: str, content: Versioned) -> None:
        self._store.write(f"{self._folder}/{name}", msgspec.json.encode(content) + b"\n")

    def _load(self, name: str, shape: type[File], version: int = VERSION) -> File | None:
        content = self._store.read(path := f"{self._folder}/{name}")
        return None if content is None else read_stored(shape, version, content, path)
