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
RECENT = timedelta(days=5)  # Older plans are left to the journal.
PULLS_SETTING = "Under Settings, Actions, General, tick 'Allow GitHub Actions to create and approve pull requests'."
MOST_TRIES = 2  # How often a failing profile is tried in a day, outside market hours.


@dataclass(frozen=True)
class ReportNews:
    committed_at: datetime
    lines: Sequence[str | tuple[str, str]]


@dataclass
class Publisher:
    profile: str
    desk: Desk | None  # None when its files cannot be read. The owner must hear of that too.
    make_store: Callable[[], Store]  # It may write only the outbox's folder.
    with_dates: Callable[[Records], str]  # The earnings calendar's text, with these records put in.
    clock: Clock
    causes: Sequence[str] = ()  # Why the earlier steps failed, if they did.
    run_url: str = ""
    reached_broker: bool = False  # Whether an earlier step of this run did.
    channels: Sequence[Messenger] = ()
    github: GitHub | None = None
    report: ReportNews | None = None  # Only the watch list has one, and it has no desk.
    outbox: Outbox = field(default_factory=lambda: Outbox(3))
    said: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Passing troubles, which the next run retries.
    failures: list[str] = field(default_factory=list)  # What only the owner can mend.

    @cached_property
    def store(self) -> Store:
        return self.make_store()

    @cached_property
    def entries(self) -> list[Entry]:
        """The whole ledger. Read it only when there is something new."""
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
        """Once a day for the same trouble, however many wake-ups meet it."""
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
        if (rival := github.pull_from(branch)) and rival.open:  # Another profile's run was quicker.
            return rival
        raise Rejected(f"{str(error).rstrip('.')}. {PULLS_SETTING}") from None


def untold_causes(publisher: Publisher) -> list[str]:
    """The causes of this run's failure that no alert has reported."""
    told = {alert.text for alert in publisher.desk.ledger.book.alerts.values()} if publisher.desk else set()
    return [cause for cause in publisher.causes if not any(cause in text for text in told)]


def unlogged_research_failure(publisher: Publisher) -> str:
    """The alert that kept this run from researching, unless the log has one for today already."""
    if not (desk := publisher.desk) or not publisher.causes:
        return ""
    alert = desk.ledger.book.alert("STRATEGY_FAILED") or desk.ledger.book.alert("PLAN_INVALID")
    return alert.text if alert and not why_unresearched(publisher.store, publisher.profile, desk.today()) else ""


def failure_now(publisher: Publisher) -> FailedRun | None:
    """A failure stands until a run without one has reached the broker or added to the ledger."""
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
