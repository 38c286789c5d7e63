"""What the daily report stores: each morning's calls and outcomes, which never change, and the latest report.

Each morning's file holds the hash of the one before, and the report holds the hash of the last. So a call that went
badly cannot be changed or dropped unnoticed.
"""

from datetime import date, datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bot.core.evidence import Rating, Study
from bot.core.market import USD
from bot.core.paths import WATCHLIST, profile_path
from bot.core.plan import BuyLevels
from bot.core.ports import Store
from bot.core.stored import content_hash, damaged, indented, read_stored

VERSION = 1
CALLS_FOLDER = f"{profile_path(WATCHLIST)}/calls"
REPORT_PATH = f"{profile_path(WATCHLIST)}/report.json"
TextLine = str | tuple[str, str]  # Plain text, with or without a label.


class RatingCall(Struct, frozen=True):
    """The ruling of one debate."""

    symbol: str
    day: date  # Of the report that gave it.
    counts_from: date  # The first open after its commit.
    benchmark: str  # Empty if its currency has none.
    currency: str
    engine: str
    rating: Rating
    best_for: str
    best_against: str
    unsupported: list[str]  # What the grounding check objects to.
    close: float  # The last that the debate saw.
    close_day: date
    levels: BuyLevels
    study_json: msgspec.Raw  # It is most of the record, and few readers need it.

    @property
    def study(self) -> Study:
        return Study.model_validate_json(bytes(self.study_json))


class CallOutcome(Struct, frozen=True):
    symbol: str
    day: date  # The call's.
    lead_pct: float | None  # The symbol's total return less the benchmark's. None without the prices of both.
    days: list[date] = []  # Each daily return runs from one open to the next, and is dated by the later.
    leads: list[float] = []
    market: list[float] = []  # The benchmark's daily returns.


class Morning(Struct, frozen=True):
    v: int
    committed_at: datetime
    calls: list[RatingCall]
    outcomes: list[CallOutcome]  # Of earlier mornings' calls.
    previous_sha256: str


class WatchedSymbol(Struct, omit_defaults=True):
    """One symbol as a report shows it. It holds no daily price, or the reports in git would make a price history."""

    symbol: str
    rated_at: float | None = None  # The close that its call saw, restated for any split since.
    move_pct: float = 0  # From that close to the latest. It is committed as a whole number.
    change_pct: float = 0  # The last session's move, if its call has not seen that session. It is never committed.
    passed: Literal["", "exit", "target"] = ""  # The level that the latest close is beyond.
    earnings: date | None = None  # The next.
    reported: date | None = None  # The last earnings date that has passed while it was watched.
    levels: BuyLevels | None = None  # Its call's, restated for any split since.
    due: str = ""  # Why it is to be debated.
    problem: str = ""
    currency: str = USD

    @property
    def largest_move_pct(self) -> float:
        return max(self.move_pct, self.change_pct, key=abs)


class DailyReport(Struct, frozen=True):
    v: int
    day: date
    committed_at: datetime
    changes: list[TextLine]
    symbols: list[WatchedSymbol]
    closing: list[TextLine]  # The score, and what went wrong.
    record_sha256: str = ""


def read_report(store: Store) -> DailyReport | None:
    return read_stored(DailyReport, VERSION, content, REPORT_PATH) if (content := store.read(REPORT_PATH)) else None


class WatchRecord:
    """Reads and checks the whole record when it is made. The caller holds the lease, and commits."""

    def __init__(self, store: Store) -> None:
        self._store, self._last_hash = store, ""
        self.report = read_report(store)
        self.calls: list[RatingCall] = []  # Oldest first.
        self.outcomes: dict[tuple[str, date], CallOutcome] = {}
        for path in (f"{CALLS_FOLDER}/{name}" for name in store.names(CALLS_FOLDER)):
            content = store.read(path) or b""
            morning = read_stored(Morning, VERSION, content, path)
            if morning.previous_sha256 != self._last_hash:
                raise damaged(path, "the file before it was changed or removed")
            self._keep(morning, content)
        if self._last_hash != (self.report.record_sha256 if self.report else ""):
            raise damaged(REPORT_PATH, f"it or the last file in {CALLS_FOLDER} was changed or removed")

    def latest_calls(self) -> dict[str, RatingCall]:
        return {call.symbol: call for call in self.calls}

    def last_rows(self) -> dict[str, WatchedSymbol]:
        return {row.symbol: row for row in self.report.symbols} if self.report else {}

    def outcome(self, call: RatingCall) -> CallOutcome | None:
        return self.outcomes.get((call.symbol, call.day))

    def add_morning(self, day: date, now: datetime, calls: list[RatingCall], outcomes: list[CallOutcome]) -> None:
        """`add_report` must follow in the same commit."""
        if calls or outcomes:
            morning = Morning(VERSION, now, calls, outcomes, self._last_hash)
            self._store.write(f"{CALLS_FOLDER}/{day}.json", content := msgspec.json.encode(morning) + b"\n")
            self._keep(morning, content)

    def add_report(self, report: DailyReport) -> None:
        rows = [replace(row, move_pct=round(row.move_pct), change_pct=0) for row in report.symbols]
        self.report = replace(report, symbols=rows, record_sha256=self._last_hash)
        self._store.write(REPORT_PATH, indented(self.report))

    def _keep(self, morning: Morning, content: bytes) -> None:
        self.calls += morning.calls
        self.outcomes |= {(each.symbol, each.day): each for each in morning.outcomes}
        self._last_hash = content_hash(content)
