"""A failed run stands until a later one gets further. One that keeps failing is not tried all night."""

from datetime import date

from msgspec.structs import replace

from bot.publish.outbox import FailedRun
from bot.publish.post import Post

MOST_TRIES = 2  # A day, outside market hours.


def untold_causes(post: Post) -> list[str]:
    """Without those that an alert has told already."""
    told = {alert.text for alert in post.desk.ledger.book.alerts.values()} if post.desk else set()
    return [cause for cause in post.causes if not any(cause in text for text in told)]


def failure_now(post: Post) -> FailedRun | None:
    """An idle wake-up proves nothing, so a failure stands until a run without one has added to the ledger."""
    desk, last = post.desk, post.outbox.failure
    seq = desk.ledger.seq if desk else 0
    if not (causes := untold_causes(post)):
        return replace(last, tries=0) if last and 0 < last.seq >= seq else None
    tries = last.tries if last and (last.day, last.seq) == (post.today(), seq) else 0
    if not (desk and desk.calendar.open_session(desk.clock.now())):
        tries = min(tries + 1, MOST_TRIES)
    return FailedRun(causes, last.run_url if last and last.causes == causes else post.run_url, seq, post.today(), tries)


def is_stuck(failure: FailedRun | None, today: date, seq: int) -> bool:
    return failure is not None and (failure.day, failure.seq, failure.tries) == (today, seq, MOST_TRIES)
