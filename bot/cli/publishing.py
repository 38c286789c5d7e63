"""Wires the publish step, and runs it after a whole run."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from bot.adapters import heartbeat, telegram
from bot.adapters.actions import add_to_summary
from bot.adapters.broker_clock import BrokerClock
from bot.adapters.files.earnings_file import with_dates
from bot.adapters.github import github_from
from bot.adapters.secrets import BadSecrets, require, secret
from bot.adapters.stores.git import open_store
from bot.cli.desks import require_desk
from bot.cli.failure_notes import as_causes, note_file, remember_failure, take_causes
from bot.cli.output import EXIT_CODES, Result, printable
from bot.cli.screens import next_routine
from bot.cli.wiring import open_desk
from bot.core.errors import BadInput, BullpenError, Unavailable
from bot.core.notify import Forge, PullRequest
from bot.publish.calendar import offer_calendar, proposal
from bot.publish.post import Post
from bot.publish.step import publish
from bot.reports.markdown import escape, render_day
from bot.reports.timeline import timeline
from bot.routines.approval import outbox_folder
from bot.routines.desk import Desk
from bot.routines.earnings import ask, stocks

log = logging.getLogger(__name__)

Opener = Callable[[], Desk]


def with_publishing(root: Path, profile: str, step: str | None, opener: Opener, work: Callable[[], Result]) -> Result:
    """Does a step's work and notes its failure. A whole run goes on to publish, whatever became of the work."""
    if step in (None, "guard"):
        take_causes(root, profile)  # An earlier run's.
    try:
        result = work()
    except Exception as error:
        expected = isinstance(error, BullpenError | OSError)
        remember_failure(root, profile, [str(error) if expected else f"Bullpen crashed: {type(error).__name__}."])
        if step is None:
            with suppress(BullpenError):  # The first failure is the one to report.
                for line in publish_step(root, profile, opener).errors:
                    log.warning("%s", line)
        raise
    remember_failure(root, profile, result.errors if result.status in EXIT_CODES else ())
    if step is None:
        published = publish_step(root, profile, opener)
        result.data["publish"] = published.data
        result.blocks, result.errors = [*result.blocks, *published.blocks], [*result.errors, *published.errors]
        if result.status not in EXIT_CODES and published.status in EXIT_CODES:
            result.status = published.status
    return result


def publish_step(root: Path, profile: str, opener: Opener) -> Result:
    require_desk(root)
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
    status = secret("BULLPEN_JOB_STATUS") or "success"
    if status != "success" and not causes:
        causes = ["The job was cancelled or ran out of time." if status == "cancelled" else "See the job's log."]
    clock = desk.clock if desk else BrokerClock(root)
    post = Post(
        name,
        desk,
        lambda: open_store(root, BrokerClock(root), [f"{outbox_folder(name)}/"]),
        partial(with_dates, root),
        clock,
        causes,
        _run_url(),
    )
    _connect(post)
    publish(post)
    # A run that failed stays silent, so the monitor also fires for a desk that can do nothing else to say so.
    if desk and desk.ledger.book.opening and not causes and not post.failures:
        try:
            post.said += ["Sent the heartbeat."] if heartbeat.beat(clock) else []
        except Unavailable as error:
            post.warnings.append(f"{error}.")
    _write_summary(post)
    data = {"profile": name, "published": post.said, "warnings": post.warnings, "failures": post.failures}
    errors = [*post.warnings, *post.failures, *unreadable]
    return Result(data, post.said, "failed" if post.failures or unreadable else "ok", errors)


def open_first_calendar(root: Path, forge: Forge, profile: str) -> PullRequest | None:
    """For set-up: asks the feed now, and opens or updates the pull request. None when no date is needed."""
    desk = open_desk(root, profile, read_only=True)
    if desk.problems:
        raise BadInput(desk.problems)
    require(["FINNHUB_API_KEY"])
    assert desk.earnings_feed
    if not (answers := ask(desk, desk.earnings_feed, stocks(desk))) and stocks(desk):
        raise Unavailable("Finnhub gave no earnings dates. Check FINNHUB_API_KEY.")
    return offer_calendar(forge, proposal(desk, answers, partial(with_dates, root)))[0]


def _connect(post: Post) -> None:
    try:
        post.messenger = telegram.telegram_from(post.clock)
        # A workflow passes them even when they do not exist. In a shell without them, the owner is watching.
        if post.causes and not post.messenger and any(name in os.environ for name in telegram.NAMES):
            off = " and ".join(telegram.NAMES)
            post.warnings.append(f"Nobody was told of the failure on Telegram: {off} are missing or empty.")
    except BadSecrets as error:
        post.failures.append(str(error))
    try:
        post.forge = github_from()
    except BadSecrets as error:
        post.failures.append(str(error))


def _run_url() -> str:
    server, repository, run = map(secret, ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"))
    return f"{server}/{repository}/actions/runs/{run}" if server and repository and run else ""


def _write_summary(post: Post) -> None:
    if not secret("GITHUB_STEP_SUMMARY"):
        return
    troubles = [*post.causes, *post.failures, *post.warnings]
    parts = [f"# {post.profile}", "\n".join(f"- ❌ {escape(trouble)}" for trouble in troubles)]
    if (desk := post.desk) and (book := desk.ledger.book).opening:
        entries = [entry for month in desk.ledger.months.values() for entry in month]
        parts += [
            "\n".join(f"- ⚠️ **{escape(alert.code)}:** {escape(alert.text)}" for alert in book.alerts.values()),
            *map(render_day, timeline(entries, desk.calendar, post.profile)[-1:]),
            next_routine(desk.timetable.next_due(book, desk.clock.now()), desk.calendar),
        ]
    parts.append("\n".join(f"- {printable(line)}" for line in post.said))
    add_to_summary("\n\n".join(filter(None, parts)))
