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
TextLine = str | tuple[str, str]  # A line of plain text, or a (label, text) pair.


class RatingCall(Struct, frozen=True):
    """A call: the rating that one debate gave a symbol, recorded so that it can be scored later."""

    symbol: str
    day: date  # The date of the report in which the call was made.
    counts_from: date  # The call is scored from this day's open, the first after it was committed.
    benchmark: str  # The symbol that the call is scored against, or empty if its currency has no benchmark.
    currency: str
    engine: str
    rating: Rating
    best_for: str
    best_against: str
    unsupported: list[str]  # Complaints about numbers in the debate that the evidence does not contain.
    close: float  # The last closing price that the debate saw.
    close_day: date
    levels: BuyLevels
    study_json: msgspec.Raw  # The whole debate, left unparsed because it is large and seldom needed.

    @property
    def study(self) -> Study:
        return Study.model_validate_json(bytes(self.study_json))


class CallOutcome(Struct, frozen=True):
    symbol: str
    day: date  # The day of the call that this is the outcome of.
    lead_pct: float | None  # The symbol's total return less the benchmark's. None without the prices of both.
    days: list[date] = []  # The date of each daily return below, which runs from the previous open to that day's open.
    leads: list[float] = []
    market: list[float] = []  # The benchmark's daily returns.


class Morning(Struct, frozen=True):
    v: int
    committed_at: datetime
    calls: list[RatingCall]
    outcomes: list[CallOutcome]  # The outcomes of earlier calls that became known this morning.
    previous_sha256: str


class WatchedSymbol(Struct, omit_defaults=True):
    """One symbol's row in a report. It has no daily price, so that git's history is no copy of the vendor's prices."""

    symbol: str
    rated_at: float | None = None  # The close at the symbol's latest rating, restated for any split since.
    move_pct: float = 0  # The price's change since the latest rating. It is rounded to a whole number when committed.
    change_pct: float = 0  # The largest move in one session since the latest rating. It is never committed.
    passed: Literal["", "exit", "target"] = ""  # Whether the latest close is under the exit level or over the target.
    earnings: date | None = None  # The next earnings date.
    reported: date | None = None  # The last earnings date that passed while the symbol was watched.
    levels: BuyLevels | None = None  # The latest rating's entry, exit and target, restated for any split since.
    due: str = ""  # Why the symbol needs a new debate, or empty if it does not.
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
    closing: list[TextLine]  # The report's last lines: how past calls have scored, and any warnings.
    record_sha256: str = ""


def read_report(store: Store) -> DailyReport | None:
    return read_stored(DailyReport, VERSION, content, REPORT_PATH) if (content := store.read(REPORT_PATH)) else None


class WatchRecord:
    """All calls and outcomes, read and checked against their hash chain. A writer must hold the lease, and commit."""

    def __init__(self, store: Store) -> None:
        self._store, self._last_hash = store, ""
        self.report = read_report(store)
        self.calls: list[RatingCall] = []  # Every call ever made, oldest first.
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
        """Writes the day's calls and outcomes. `add_report` must follow in the same commit, to store the new hash."""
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
