"""The publish step. Whether there is anything to say is decided from the files alone.

Each part that fails leaves its work in the outbox for the next run, and the others go on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

from bot.core.errors import BadInput, BullpenError, LeaseBusy, NotStored, OutcomeUnknown, Rejected, Unavailable
from bot.core.notify import Forge
from bot.publish.approvals import tend_review, unsettled
from bot.publish.calendar import changed_proposal, tend_calendar_pull
from bot.publish.failures import failure_now, untold_causes
from bot.publish.issues import failure_changed, sync_incidents
from bot.publish.messages import has_news, send_letters, write_news
from bot.publish.outbox import Outbox, read_outbox, write_outbox
from bot.publish.plans import post_plans
from bot.publish.post import Post

FAILED_RUN = "A run failed"


def publish(post: Post) -> None:
    _warn_of_unoffered_plan(post)
    if not (post.messenger or post.forge):
        return
    post.outbox = read_outbox(post.store, post.profile)
    if not _has_work(post):
        return
    leased = False
    try:
        with post.store.lease(f"publish-{post.profile}"):
            leased = True
            _say_everything(post)
    except BullpenError as error:
        (post.warnings if isinstance(error, LeaseBusy) else post.failures).append(f"Publishing stopped short: {error}")
        if not leased and isinstance(error, NotStored) and post.messenger:
            # Nothing can be marked as said, so the news waits rather than be repeated at every wake-up.
            post.outbox = Outbox(1, numbered=-1)  # Number 0, since the count cannot be stored either.
            post.complain(FAILED_RUN, post.causes or [str(error)])
            with _noting_trouble(post):
                send_letters(post, post.messenger)


def _has_work(post: Post) -> bool:
    desk, outbox = post.desk, post.outbox
    if failure_now(post) != outbox.failure:
        return True
    causes = untold_causes(post)
    if post.messenger and (outbox.letters or has_news(post) or (causes and not post.has_complained(causes))):
        return True
    if not post.forge:
        return False
    if desk and (outbox.posted != desk.ledger.seq or unsettled(post, desk) or changed_proposal(post, desk)):
        return True
    return failure_changed(post)


def _say_everything(post: Post) -> None:
    """Under the lease, whose taking may have brought in another run's work."""
    post.outbox = read_outbox(post.store, post.profile)
    before = deepcopy(post.outbox)
    if post.desk:
        post.desk.ledger.catch_up()
    post.outbox.failure = failure_now(post)
    if post.messenger:
        with _noting_trouble(post):
            write_news(post)
    if causes := untold_causes(post):
        post.complain(FAILED_RUN, causes)
    if post.forge:
        _tend_forge(post, post.forge)
    if post.failures:
        post.complain("Something could not be published", post.failures)
    if post.messenger:
        with _noting_trouble(post):
            send_letters(post, post.messenger)
    if post.outbox != before:
        write_outbox(post.store, post.profile, post.outbox)
        post.store.commit(f"{post.profile}: publish")


def _tend_forge(post: Post, forge: Forge) -> None:
    """A refusal stops only its own part. An outage stops them all, so that Telegram does not wait on each."""
    parts: list[Callable[[], None]] = [partial(sync_incidents, post, forge)]
    if desk := post.desk:
        parts += [partial(tend_review, post, desk, forge, plan_id) for plan_id in unsettled(post, desk)]
        parts += [partial(post_plans, post, desk, forge), partial(tend_calendar_pull, post, desk, forge)]
    failures, warnings = len(post.failures), len(post.warnings)
    for part in parts:
        with _noting_trouble(post):
            part()
        if len(post.warnings) > warnings:
            return
    if desk and len(post.failures) == failures:
        post.outbox.posted = desk.ledger.seq


def _warn_of_unoffered_plan(post: Post) -> None:
    if (desk := post.desk) and not post.forge:
        for plan_id in unsettled(post, desk):
            if plan_id.startswith(str(desk.today())) and not desk.store.read(
                to := desk.plan_store.path("plans", plan_id)
            ):
                waits = f"{desk.plan_store.path('pending', plan_id)} waits for review, but there is no GITHUB_TOKEN"
                post.warnings.append(f"{waits} to open its pull request. To approve it, copy it to {to}.")


@contextmanager
def _noting_trouble(post: Post) -> Iterator[None]:
    try:
        yield
    except (Unavailable, OutcomeUnknown) as error:
        post.warnings.append(f"{str(error).rstrip('.')}. The next run tries again.")
    except (Rejected, BadInput) as error:
        post.failures.append(str(error))
