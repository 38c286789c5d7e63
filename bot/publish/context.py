"""The state that the parts of the publish step share, and its record of a failed run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property

from msgspec.structs import replace

from bot.core.errors import Rejected
from bot.core.events import Entry
from bot.core.market import Earnings
from bot.core.notify import GitHub, Messenger, PullRequest
from bot.core.ports import Clock, Store
from bot.core.text import gist
from bot.publish.outbox import FailedRun, Outbox, fingerprint
from bot.reports.failed_runs import why_unresearched
from bot.reports.telegram import render_notice
from bot.routines.desk import Desk

Records = Mapping[str, Sequence[Earnings]]  # Earnings dates by symbol.
RECENT = timedelta(days=5)  # Plans older than this are not posted or offered. They appear only in the journal.
PULLS_SETTING = "Under Settings, Actions, General, tick 'Allow GitHub Actions to create and approve pull requests'."
MOST_TRIES = 2  # The most tries that a failing profile gets in a day, outside market hours.


@dataclass(frozen=True)
class ReportNews:
    committed_at: datetime
    lines: Sequence[str | tuple[str, str]]


@dataclass
class Publisher:
    profile: str
    desk: Desk | None  # None if the profile's files cannot be read, which must still be reported to the owner.
    make_store: Callable[[], Store]  # Opens a store that may write only the outbox's folder.
    with_dates: Callable[[Records], str]  # Returns the text of earnings.csv with the given records put in.
    clock: Clock
    causes: Sequence[str] = ()  # Why this run's earlier steps failed, if they did.
    run_url: str = ""
    reached_broker: bool = False  # Whether an earlier step of this run reached the broker.
    channels: Sequence[Messenger] = ()
    github: GitHub | None = None
    # The daily report to send. It is set only for the watch list, whose `desk` is None.
    report: ReportNews | None = None
    outbox: Outbox = field(default_factory=lambda: Outbox(3))
    said: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Temporary problems, which the next run retries.
    failures: list[str] = field(default_factory=list)  # Problems that only the owner can fix.

    @cached_property
    def store(self) -> Store:
        return self.make_store()

    @cached_property
    def entries(self) -> list[Entry]:
        """Every entry of the ledger. Reading them is slow, so use this only when there is something to publish."""
        return list(self.desk.ledger.history.whole().entries()) if self.desk else []

    def today(self) -> date:
        return self.desk.today() if self.desk else self.clock.now().date()

    def is_recent(self, plan_id: str) -> bool:
        return plan_id >= str(self.today() - RECENT)

    def notify(self, title: str, texts: Sequence[str] = (), url: str = "") -> None:
        if self.channels:
            self.outbox.enqueue(render_notice(f"{self.profile} · {title}", texts, url))

    def has_complained(self, causes: Sequence[str]) -> bool:
        return self.outbox.said_on.get(_trouble_key(causes)) == self.today()

    def complain(self, title: str, causes: Sequence[str]) -> None:
        """Queues a warning for the owner, at most once a day for the same causes."""
        if self.channels and not self.has_complained(causes):
            todays = {key: day for key, day in self.outbox.said_on.items() if day == self.today()}
            self.outbox.said_on = todays | {_trouble_key(causes): self.today()}
            self.notify(f"⚠️ {title}", causes, self.run_url)


def _trouble_key(causes: Sequence[str]) -> str:
    return fingerprint(gist(" ".join(causes)))


def open_pull(github: GitHub, branch: str, title: str, body: str) -> PullRequest:
    try:
        return github.open_pull(branch, title, body)
    except Rejected as error:
        # Another profile's run opened the same pull request first.
        if (rival := github.pull_from(branch)) and rival.open:
            return rival
        raise Rejected(f"{str(error).rstrip('.')}. {PULLS_SETTING}") from None


def untold_causes(publisher: Publisher) -> list[str]:
    """The causes of this run's failure that no alert in the ledger already reports."""
    told = {alert.text for alert in publisher.desk.ledger.book.alerts.values()} if publisher.desk else set()
    return [cause for cause in publisher.causes if not any(cause in text for text in told)]


def unlogged_research_failure(publisher: Publisher) -> str:
    """The text of the alert that stopped this run's research, or "" if there is none or today's is logged already."""
    if not (desk := publisher.desk) or not publisher.causes:
        return ""
    alert = desk.ledger.book.alert("STRATEGY_FAILED") or desk.ledger.book.alert("PLAN_INVALID")
    return alert.text if alert and not why_unresearched(publisher.store, publisher.profile, desk.today()) else ""


def failure_now(publisher: Publisher) -> FailedRun | None:
    """The failure to keep on record. An old one clears once a good run reaches the broker or adds to the ledger."""
    desk, last = publisher.desk, publisher.outbox.failure
    seq = desk.ledger.seq if desk else 0
    if not (causes := untold_causes(publisher)):
        return replace(last, tries=0) if last and 0 < last.seq >= seq and not publisher.reached_broker else None
    tries = last.tries if last and (last.day, last.seq) == (publisher.today(), seq) else 0
    if not (desk and desk.calendar.open_session(desk.clock.now())):
        tries = min(tries + 1, MOST_TRIES)
    return FailedRun(
        causes, last.run_url if last and last.causes == causes else publisher.run_url, seq, publisher.today(), tries
    )


def is_stuck(failure: FailedRun | None, today: date, seq: int) -> bool:
    return failure is not None and (failure.day, failure.seq, failure.tries) == (today, seq, MOST_TRIES)
