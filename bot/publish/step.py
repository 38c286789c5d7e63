"""The publish step. It decides from local files alone whether there is anything to publish.

Each part that fails leaves its work in the outbox for the next run, and the others go on.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

from bot.core.errors import BadInput, BullpenError, LeaseBusy, NotStored, OutcomeUnknown, Rejected, Unavailable
from bot.core.notify import GitHub, Messenger
from bot.publish.approvals import sync_review, unsettled
from bot.publish.calendar import changed_proposal, sync_calendar_pull
from bot.publish.context import Publisher, failure_now, unlogged_research_failure, untold_causes
from bot.publish.issues import failure_changed, sync_incidents
from bot.publish.messages import has_news, send_messages, write_news
from bot.publish.outbox import Outbox, read_outbox, write_outbox
from bot.publish.plans import post_plans
from bot.reports.failed_runs import log_failure, log_recovery, log_unresearched

FAILED_RUN = "A run failed"
UNPUBLISHED = "Something could not be published"


def publish(publisher: Publisher) -> None:
    _warn_of_unoffered_plan(publisher)
    publisher.outbox = read_outbox(publisher.store, publisher.profile)
    if not _has_work(publisher):
        return
    leased = False
    try:
        publisher.store.make_room()
        with publisher.store.lease(f"publish-{publisher.profile}"):
            leased = True
            _publish_all(publisher)
    except BullpenError as error:
        (publisher.warnings if isinstance(error, LeaseBusy) else publisher.failures).append(
            f"Publishing stopped short: {error}"
        )
        if not leased and isinstance(error, NotStored) and publisher.channels:
            # The outbox cannot be saved, so only the failure is sent. Any news would be repeated at every wake-up.
            publisher.outbox = Outbox(3, numbered=-1)  # The message is numbered 0, since the counter cannot be saved.
            publisher.outbox.deliver_to([channel.name for channel in publisher.channels])
            publisher.complain(FAILED_RUN, publisher.causes or [str(error)])
            _send(publisher, publisher.channels)


def _has_work(publisher: Publisher) -> bool:
    desk, outbox = publisher.desk, publisher.outbox
    if failure_now(publisher) != outbox.failure or unlogged_research_failure(publisher):
        return True
    causes = untold_causes(publisher)
    if publisher.channels and (
        outbox.messages or has_news(publisher) or (causes and not publisher.has_complained(causes))
    ):
        return True
    if not publisher.github:
        return False
    if desk and (outbox.posted != desk.ledger.seq or unsettled(publisher, desk) or changed_proposal(publisher, desk)):
        return True
    return failure_changed(publisher)


def _publish_all(publisher: Publisher) -> None:
    """Publishes all that waits. The outbox is read again, as taking the lease may have fetched a newer one."""
    publisher.outbox = read_outbox(publisher.store, publisher.profile)
    before = deepcopy(publisher.outbox)
    if publisher.desk:
        publisher.desk.ledger.catch_up()
    publisher.outbox.failure = failure_now(publisher)
    if publisher.channels:
        publisher.outbox.deliver_to([channel.name for channel in publisher.channels])
        with _recording_errors(publisher):
            write_news(publisher)
    if causes := untold_causes(publisher):
        publisher.complain(FAILED_RUN, causes)
    if publisher.github:
        _sync_github(publisher, publisher.github)
    if publisher.failures:
        publisher.complain(UNPUBLISHED, publisher.failures)
    known = len(publisher.failures)
    working = _send(publisher, publisher.channels)
    if working and publisher.failures[known:]:  # Report the channels that just failed through those that still work.
        publisher.complain(UNPUBLISHED, publisher.failures[known:])
        _send(publisher, working)
    if cause := unlogged_research_failure(publisher):
        log_unresearched(publisher.store, publisher.profile, publisher.today(), cause)
    if cause or publisher.outbox != before:
        _log_outage(publisher)
        write_outbox(publisher.store, publisher.profile, publisher.outbox)
        publisher.store.commit_and_release(f"{publisher.profile}: publish")


def _send(publisher: Publisher, channels: Sequence[Messenger]) -> list[Messenger]:
    """Sends the waiting messages, and returns the channels that accepted all of them."""
    working = []
    for channel in channels:
        with _recording_errors(publisher):
            for name in send_messages(publisher.outbox, channel, publisher.profile, publisher.clock):
                publisher.said.append(f"Sent {name} on {channel.name}.")
            working.append(channel)
    return working


def _log_outage(publisher: Publisher) -> None:
    store, profile, now = publisher.store, publisher.profile, publisher.clock.now()
    if failure := publisher.outbox.failure:
        log_failure(store, profile, now, failure.day, failure.causes, failure.run_url)
    else:
        log_recovery(store, profile, now)


def _sync_github(publisher: Publisher, github: GitHub) -> None:
    """Updates issues, comments and pull requests. A refusal skips one part; an outage skips the rest, to save time."""
    parts: list[Callable[[], None]] = [partial(sync_incidents, publisher, github)]
    if desk := publisher.desk:
        parts += [partial(sync_review, publisher, desk, github, plan_id) for plan_id in unsettled(publisher, desk)]
        parts += [partial(post_plans, publisher, desk, github), partial(sync_calendar_pull, publisher, desk, github)]
    failures, warnings = len(publisher.failures), len(publisher.warnings)
    for part in parts:
        with _recording_errors(publisher):
            part()
        if len(publisher.warnings) > warnings:
            return
    if desk and len(publisher.failures) == failures:
        publisher.outbox.posted = desk.ledger.seq


def _warn_of_unoffered_plan(publisher: Publisher) -> None:
    if (desk := publisher.desk) and not publisher.github:
        for plan_id in unsettled(publisher, desk):
            if plan_id.startswith(str(desk.today())) and not desk.store.read(
                to := desk.plan_store.path("plans", plan_id)
            ):
                waits = f"{desk.plan_store.path('pending', plan_id)} waits for review, but there is no GITHUB_TOKEN"
                publisher.warnings.append(f"{waits} to open its pull request. To approve it, copy it to {to}.")


@contextmanager
def _recording_errors(publisher: Publisher) -> Iterator[None]:
    try:
        yield
    except (Unavailable, OutcomeUnknown) as error:
        publisher.warnings.append(f"{str(error).rstrip('.')}. The next run tries again.")
    except (Rejected, BadInput) as error:
        publisher.failures.append(str(error))
