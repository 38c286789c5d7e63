"""Telegram: the ledger's news becomes numbered messages, which leave the outbox once they have arrived.

Telegram cannot be asked what it has received. So a message whose fate is unknown is sent again, under the same number.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from bot.core.errors import BadInput, OutcomeUnknown
from bot.core.events import PlanAdopted
from bot.core.evidence import digest
from bot.core.notify import Messenger, Span
from bot.core.ports import Clock
from bot.core.text import counted
from bot.publish.context import Publisher
from bot.publish.outbox import Outbox
from bot.reports.comments import intent_reason, intent_words
from bot.reports.telegram import news, render_news
from bot.reports.timeline import Day, timeline
from bot.routines.desk import Desk

MOST_DOUBTS = 3
PACE_S = 1.0  # Telegram takes about one message a second for a chat.


def has_news(publisher: Publisher) -> bool:
    if not publisher.desk or not (ledger := publisher.desk.ledger).seq:
        return False
    return (publisher.outbox.told, publisher.outbox.told_at) != (ledger.seq, ledger.last_at)


def write_news(publisher: Publisher) -> None:
    if not (desk := publisher.desk) or not has_news(publisher):
        return
    if told_at := publisher.outbox.told_at:
        # If reported events were lost in a failed push, newer ones have taken their numbers. So count again by time.
        publisher.outbox.told = sum(entry.at <= told_at for entry in publisher.entries[: publisher.outbox.told])
    told, now = (
        timeline(part, desk.calendar, publisher.profile)
        for part in (publisher.entries[: publisher.outbox.told], publisher.entries)
    )
    title = f"{publisher.profile} ({desk.label})" if desk.on_recorded_prices else publisher.profile
    days = news(told, now)
    _add_intents(publisher, desk, days)
    publisher.outbox.enqueue(render_news(days, title, desk.calendar.market.benchmark))
    publisher.outbox.told, publisher.outbox.told_at = len(publisher.entries), publisher.entries[-1].at


def _add_intents(publisher: Publisher, desk: Desk, days: Sequence[Day]) -> None:
    """The ledger has only a plan's hash. Its sizes and reasons are in its file."""
    items = [item for day in days for item in day.items if item.code == "PLAN"]
    events = [
        entry.event for entry in publisher.entries[publisher.outbox.told :] if isinstance(entry.event, PlanAdopted)
    ]
    for item, event in zip(items, events, strict=False):
        with suppress(BadInput):
            plan = desk.plan_store.plan(event.plan_id) if publisher.is_recent(event.plan_id) else None
            if plan and digest(plan) == event.plan_sha256:
                item.details = [(intent_words(intent), intent_reason(intent)) for intent in plan.intents]


def send_messages(outbox: Outbox, messenger: Messenger, sender: str, clock: Clock) -> Iterator[str]:
    """In order, yielding the id of each that has arrived. It stops at the first that fails."""
    while outbox.messages:
        message = outbox.messages[0]
        spans = [*message.spans, Span(name := f"{sender}-{message.number}", "code")]
        if message.doubts:
            spans.append(Span(" You may have had this one already.", "i"))
        if outbox.dropped:
            spans.append(Span(f" {counted(outbox.dropped, 'earlier message')} may be missing: see the journal.", "i"))
        try:
            messenger.send(spans)
        except OutcomeUnknown:
            message.doubts += 1
            if message.doubts == MOST_DOUBTS:  # Each of them may have arrived.
                del outbox.messages[0]
                outbox.dropped += 1
            raise
        del outbox.messages[0]
        outbox.dropped = 0
        yield name
        if outbox.messages:
            clock.sleep(PACE_S)
