"""Telegram: the ledger's news becomes numbered letters, which leave the outbox once they have arrived.

Telegram cannot be asked what it has received. So a letter whose fate is unknown is sent again, under the same number.
"""

from collections.abc import Sequence
from contextlib import suppress

from bot.core.errors import BadInput, OutcomeUnknown
from bot.core.events import PlanAdopted
from bot.core.evidence import digest
from bot.core.notify import Messenger, Span
from bot.core.text import counted
from bot.publish.post import Post
from bot.reports.comments import intent_reason, intent_words
from bot.reports.telegram import news, render_news
from bot.reports.timeline import Day, timeline
from bot.routines.desk import Desk

MOST_DOUBTS = 3
PACE_S = 1.0  # Telegram takes about one message a second for a chat.


def has_news(post: Post) -> bool:
    if not post.desk or not (ledger := post.desk.ledger).seq:
        return False
    return (post.outbox.told, post.outbox.told_at) != (ledger.seq, ledger.last_at)


def write_news(post: Post) -> None:
    if not (desk := post.desk) or not has_news(post):
        return
    if told_at := post.outbox.told_at:
        # Events whose push failed may have been told and then lost. Later ones, still untold, now have their numbers.
        post.outbox.told = sum(entry.at <= told_at for entry in post.entries[: post.outbox.told])
    told, now = (
        timeline(part, desk.calendar, post.profile) for part in (post.entries[: post.outbox.told], post.entries)
    )
    title = f"{post.profile} ({desk.label})" if desk.on_recorded_prices else post.profile
    days = news(told, now)
    _add_intents(post, desk, days)
    post.outbox.enqueue(render_news(days, title, desk.calendar.market.benchmark))
    post.outbox.told, post.outbox.told_at = len(post.entries), post.entries[-1].at


def _add_intents(post: Post, desk: Desk, days: Sequence[Day]) -> None:
    """The ledger has only a plan's hash. Its sizes and reasons are in its file."""
    items = [item for day in days for item in day.items if item.code == "PLAN"]
    events = [entry.event for entry in post.entries[post.outbox.told :] if isinstance(entry.event, PlanAdopted)]
    for item, event in zip(items, events, strict=False):
        with suppress(BadInput):
            plan = desk.plan_store.plan(event.plan_id) if post.is_recent(event.plan_id) else None
            if plan and digest(plan) == event.plan_sha256:
                item.details = [(intent_words(intent), intent_reason(intent)) for intent in plan.intents]


def send_letters(post: Post, messenger: Messenger) -> None:
    """In order. It stops at the first that fails."""
    outbox = post.outbox
    while outbox.letters:
        letter = outbox.letters[0]
        spans = [*letter.spans, Span(name := f"{post.profile}-{letter.number}", "code")]
        if letter.doubts:
            spans.append(Span(" You may have had this one already.", "i"))
        if outbox.dropped:
            spans.append(Span(f" {counted(outbox.dropped, 'earlier message')} may be missing: see the journal.", "i"))
        try:
            messenger.send(spans)
        except OutcomeUnknown:
            letter.doubts += 1
            if letter.doubts == MOST_DOUBTS:  # Each of them may have arrived.
                del outbox.letters[0]
                outbox.dropped += 1
            raise
        del outbox.letters[0]
        outbox.dropped = 0
        post.said.append(f"Sent {name} on Telegram.")
        if outbox.letters:
            post.clock.sleep(PACE_S)
