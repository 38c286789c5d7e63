"""Runs the publish step, and passes it the errors of the run's earlier steps."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from bot.adapters import heartbeat, telegram
from bot.adapters.actions import add_to_summary
from bot.adapters.broker_clock import BrokerClock
from bot.adapters.channels import channels_from
from bot.adapters.files.edits import with_dates
from bot.adapters.github import github_from
from bot.adapters.secrets import NOTIFY_URLS, BadSecrets, redact, require, secret
from bot.adapters.stores.folder import read_file, replace_file
from bot.adapters.stores.git import open_store
from bot.analytics.ownership import with_own_trades
from bot.app.desks import open_profile
from bot.app.profiles import require_desk
from bot.core.errors import BadInput, BullpenError, NotStored, Unavailable
from bot.core.notify import GitHub, PullRequest
from bot.core.paths import WATCHLIST, profile_path
from bot.core.ports import Store
from bot.core.text import one_line, without_controls
from bot.publish.calendar import offer_calendar, proposal
from bot.publish.context import Publisher, ReportNews
from bot.publish.step import publish
from bot.reports.markdown import escape, render_day
from bot.reports.timeline import timeline
from bot.routines.desk import Desk
from bot.routines.earnings import ask, stocks
from bot.routines.timetable import next_routine

log = logging.getLogger(__name__)

Opener = Callable[[], Desk]
MOST_CAUSES, LONGEST_CAUSE = 8, 600


@contextmanager
def noting_failure(
    root: Path, profile: str, step: str | None, opener: Opener, *, is_live: bool = True
) -> Iterator[None]:
    """Notes a step's exception for the publish step. With no `step`, it publishes the failure at once."""
    if step in (None, "guard"):
        take_causes(root, profile)  # Discards any failure note that an earlier run left.
    try:
        yield
    except Exception as error:
        expected = isinstance(error, BullpenError | OSError)
        remember_failure(root, profile, [str(error) if expected else f"Bullpen crashed: {type(error).__name__}."])
        if step is None:
            with suppress(BullpenError):  # An error in publishing must not hide the original failure.
                publisher = publish_step(root, profile, opener, is_live=is_live)
                for line in (*publisher.warnings, *publisher.failures):
                    log.warning("%s", line)
        raise


def publish_step(
    root: Path,
    profile: str,
    opener: Opener,
    *,
    is_live: bool = True,
    shares_job: bool = False,
    store: Store | None = None,
) -> Publisher:
    """Publishes one profile's news and failures. In a job that profiles share, only its own failure counts."""
    require_desk(root)
    reached_broker = bool((note := note_file(root, profile)) and note.exists())
    name, causes, desk = profile.lower(), take_causes(root, profile), None
    unreadable: list[str] = []
    try:
        opened = opener()
        opened.ledger  # noqa: B018 (a damaged ledger must show now)
        desk = opened
    except BullpenError as error:
        if not note_file(root, name):
            raise
        unreadable = [str(error)] if not causes else []
        causes = causes or as_causes(unreadable)
    if not causes and not (shares_job and reached_broker):
        causes = _job_failure()
    clock = desk.clock if desk else BrokerClock(root)
    publisher = Publisher(
        name,
        desk,
        lambda: store or open_store(root, BrokerClock(root), [f"{profile_path(name, 'outbox')}/"]),
        partial(with_dates, root),
        clock,
        causes,
        _run_url(),
        reached_broker,
    )
    _connect(publisher)
    # A live desk publishes even with no channel, to log failures for the dashboard. A trial with no account does not.
    if is_live or publisher.channels or publisher.github or (desk and desk.ledger.book.opening):
        publish(publisher)
    # A failed run sends no heartbeat, so the monitor warns the owner even when no message can be sent.
    if desk and desk.ledger.book.opening and not causes and not publisher.failures:
        try:
            publisher.said += ["Sent the heartbeat."] if heartbeat.beat(clock) else []
        except Unavailable as error:
            publisher.warnings.append(f"{error}.")
    _write_summary(publisher)
    publisher.failures += unreadable
    return publisher


def publish_report(root: Path, report: ReportNews | None) -> Publisher:
    """Sends the watch list's report, or the reason that there is none, to the chat channels. It opens no issue."""
    clock = BrokerClock(root)
    store = partial(open_store, root, clock, [profile_path(WATCHLIST, "outbox")])
    causes = take_causes(root, WATCHLIST) or _job_failure()
    publisher = Publisher(WATCHLIST, None, store, partial(with_dates, root), clock, causes, _run_url(), report=report)
    _connect(publisher)
    publisher.github = None
    publish(publisher)
    return publisher


def _job_failure() -> list[str]:
    """A cause to report if the workflow's job failed or was cancelled without any step noting why."""
    status = secret("BULLPEN_JOB_STATUS") or "success"
    cause = "The job was cancelled or ran out of time." if status == "cancelled" else "See the job's log."
    return [] if status == "success" else [cause]


def open_first_calendar(root: Path, github: GitHub, profile: str) -> PullRequest | None:
    """Fetches earnings dates during set-up, and proposes them in a pull request. None if no date is needed."""
    desk = open_profile(root, profile, read_only=True)
    if desk.problems:
        raise BadInput(desk.problems)
    require(["FINNHUB_API_KEY"])
    assert desk.services.earnings
    if not (answers := ask(desk, desk.services.earnings, stocks(desk))) and stocks(desk):
        raise Unavailable("Finnhub gave no earnings dates. Check FINNHUB_API_KEY.")
    return offer_calendar(github, proposal(desk, answers, partial(with_dates, root)))[0]


def _connect(publisher: Publisher) -> None:
    publisher.channels = channels_from()
    try:
        if chat := telegram.telegram_from(publisher.clock):
            publisher.channels = [chat, *publisher.channels]
        # Workflows define Telegram's variables even when empty, so this warns only there. A shell shows the failure
        # anyway.
        if publisher.causes and not publisher.channels and any(name in os.environ for name in telegram.NAMES):
            off = " and ".join(telegram.NAMES)
            publisher.warnings.append(f"Nobody was told of the failure. Set {NOTIFY_URLS}, or {off}.")
    except BadSecrets as error:
        publisher.failures.append(str(error))
    try:
        publisher.github = github_from()
    except BadSecrets as error:
        publisher.failures.append(str(error))


def _run_url() -> str:
    server, repository, run = map(secret, ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"))
    return f"{server}/{repository}/actions/runs/{run}" if server and repository and run else ""


def _write_summary(publisher: Publisher) -> None:
    if not secret("GITHUB_STEP_SUMMARY"):
        return
    troubles = [*publisher.causes, *publisher.failures, *publisher.warnings]
    parts = [f"# {publisher.profile}", "\n".join(f"- ❌ {escape(trouble)}" for trouble in troubles)]
    if (desk := publisher.desk) and (book := desk.ledger.book).opening:
        entries = with_own_trades(desk.ledger, desk.ledger.loaded())
        parts += [
            "\n".join(f"- ⚠️ **{escape(alert.code)}:** {escape(alert.text)}" for alert in book.alerts.values()),
            *map(render_day, timeline(entries, desk.calendar, publisher.profile)[-1:]),
            next_routine(desk.timetable.next_due(book, desk.clock.now()), desk.calendar),
        ]
    parts.append("\n".join(f"- {without_controls(redact(line))}" for line in publisher.said))
    add_to_summary("\n\n".join(filter(None, parts)))


def note_file(root: Path, profile: str) -> Path | None:
    """The path of the profile's failure note. None for an unknown profile, since a mistyped name is no failed run."""
    known = any(file.name.lower() == f"{profile.lower()}.toml" for file in (root / "policy" / "profiles").glob("*"))
    return root / ".bullpen" / "failures" / f"{profile.lower()}.txt" if known or profile == WATCHLIST else None


def remember_failure(root: Path, profile: str, errors: Sequence[str], *, reached_broker: bool = False) -> None:
    """Writes the errors to an uncommitted note, from which the later publish step, a separate process, reads them.

    An empty note means that a step reached the broker and nothing failed.
    """
    if (errors or reached_broker) and (note := note_file(root, profile)):
        lines = as_causes(errors)
        with suppress(NotStored):  # If the note cannot be written, the job's status still shows that something failed.
            replace_file(note, (read_file(note) or b"") + "".join(f"{line}\n" for line in lines).encode())


def as_causes(errors: Sequence[str]) -> list[str]:
    """The errors' first lines, shortened and without secrets, for a commit or a message."""
    return [one_line(line)[:LONGEST_CAUSE] for error in errors for line in redact(error).splitlines()][:MOST_CAUSES]


def take_causes(root: Path, profile: str) -> list[str]:
    if not (note := note_file(root, profile)) or (content := read_file(note)) is None:
        return []
    note.unlink(missing_ok=True)
    return list(dict.fromkeys(filter(None, content.decode(errors="replace").splitlines())))[:MOST_CAUSES]
