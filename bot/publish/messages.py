"""Turns new ledger events into numbered messages, which stay in the outbox until every channel has them.

No channel can be asked what it has received, so an unconfirmed message is sent again under the same number.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from bot.analytics.ownership import divide
from bot.core.errors import BadInput, OutcomeUnknown, Rejected, Unavailable
from bot.core.events import PlanAdopted
from bot.core.evidence import digest
from bot.core.grounding import readable_intent
from bot.core.notify import TELEGRAM, Messenger, Span
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.ports import Clock
from bot.core.text import counted, percent
from bot.publish.context import Publisher
from bot.publish.outbox import Outbox
from bot.reports.comments import intent_reason, intent_words
from bot.reports.movers import day_gains, movers_words
from bot.reports.phone import for_phone
from bot.reports.picture import LEGEND, Sketch, png
from bot.reports.telegram import MOST_DAYS, WHEN_HEARD, render_news, render_notice, render_reply
from bot.reports.timeline import Day, news, timeline
from bot.reports.trades import TradeBook
from bot.reports.why import short_day
from bot.routines.desk import Desk

MAX_UNCONFIRMED = 3
LONGEST_OUTAGE = timedelta(days=1)
CHART_SPAN = timedelta(days=183)
PACE_S = 1.0  # The pause between messages, since Telegram accepts about one a second in a chat.


def has_news(publisher: Publisher) -> bool:
    if report := publisher.report:
        return publisher.outbox.told_at != report.committed_at
    if not publisher.desk or not (ledger := publisher.desk.ledger).seq:
        return False
    return (publisher.outbox.told, publisher.outbox.told_at) != (ledger.seq, ledger.last_at)


def write_news(publisher: Publisher) -> None:
    if (report := publisher.report) and has_news(publisher):
        publisher.outbox.enqueue(render_reply(report.lines))
        publisher.outbox.told_at = report.committed_at
    if not (desk := publisher.desk) or not has_news(publisher):
        return
    if told_at := publisher.outbox.told_at:
        # A failed push can lose events that were reported, and newer ones then reuse their numbers. So recount by time.
        publisher.outbox.told = sum(entry.at <= told_at for entry in publisher.entries[: publisher.outbox.told])
    told, now = (
        for_phone(timeline(divide(part).account, desk.calendar, publisher.profile), publisher.profile)
        for part in (publisher.entries[: publisher.outbox.told], publisher.entries)
    )
    title = f"{publisher.profile} ({desk.label})" if desk.on_recorded_prices else publisher.profile
    days = news(told, now)
    _add_intents(publisher, desk, days)
    _add_movers(publisher, desk, days[-MOST_DAYS:], now)
    lines = render_news(days, title, desk.calendar.market.benchmark)
    is_first_on_telegram = TELEGRAM in publisher.outbox.deliveries and not publisher.outbox.numbered
    if lines and is_first_on_telegram and not desk.on_recorded_prices:
        lines += render_reply(["", f"Send `/help` for the commands. {WHEN_HEARD}"])
    publisher.outbox.enqueue(lines)
    if any(item.code == "WEEKLY_REVIEW" for day in days[-MOST_DAYS:] for item in day.items):
        _send_chart(publisher, desk, title)
    publisher.outbox.told, publisher.outbox.told_at = len(publisher.entries), publisher.entries[-1].at


def _add_intents(publisher: Publisher, desk: Desk, days: Sequence[Day]) -> None:
    """Adds each new plan's sizes and reasons to its message, from the plan's file. The ledger has only its hash."""
    items = [item for day in days for item in day.items if item.code == "PLAN"]
    events = [
        event
        for entry in publisher.entries[publisher.outbox.told :]
        if isinstance(event := entry.event, PlanAdopted) and event.engine != WEIGHTS_ENGINE
    ]
    for item, event in zip(items, events, strict=False):
        with suppress(BadInput):
            plan = desk.plan_store.plan(event.plan_id) if publisher.is_recent(event.plan_id) else None
            if plan and digest(plan) == event.plan_sha256:
                item.title = "The plan:"
                packet = desk.plan_store.packet(plan.id)
                intents = [readable_intent(intent, packet) for intent in plan.intents]
                item.details = [(intent_words(intent), intent_reason(intent)) for intent in intents]


def _add_movers(publisher: Publisher, desk: Desk, days: Sequence[Day], story: Sequence[Day]) -> None:
    if any(day.close for day in days):
        trades = TradeBook(publisher.entries, desk.calendar, desk.profile.limits)
        for day in days:
            if day.close:
                before = next((each.close for each in reversed(story) if each.close and each.day < day.day), None)
                day.movers = movers_words(day_gains(trades, before, day.close, desk.calendar))


def _send_chart(publisher: Publisher, desk: Desk, title: str) -> None:
    """Queues a chart of the last half year's return, net of deposits, beside the benchmark's."""
    from bot.analytics.curve import benchmark_name, curve_of
    from bot.analytics.returns import growth_curve

    opening = desk.ledger.book.opening
    assert opening
    curve = curve_of(opening, (entry.event for entry in publisher.entries), divide(publisher.entries).desk_events)
    if not (curve := curve.between(desk.today() - CHART_SPAN, desk.today())).closes:
        return
    series = {publisher.profile: curve.returns(), benchmark_name(opening): curve.benchmark_returns()}
    gains = {
        name: [round(100 * (value - 1), 2) for value in growth_curve(returns)]
        for name, returns in series.items()
        if returns is not None
    }
    legend = [
        f"{mark} {name} {percent(line[-1], 2)}" for mark, (name, line) in zip(LEGEND, gains.items(), strict=False)
    ]
    span = f"{short_day(curve.closes[0].day)} to {short_day(curve.closes[-1].day)}"
    publisher.outbox.enqueue(render_notice(f"{title} · {span}", legend), Sketch(list(gains.values())))


def send_messages(outbox: Outbox, channel: Messenger, sender: str, clock: Clock) -> Iterator[str]:
    """Sends a channel's waiting messages in order, yielding each id. Raises at the first failure."""
    delivery = outbox.deliveries[channel.name]
    for place, message in enumerate([each for each in outbox.messages if delivery.awaits(each)]):
        if place:
            clock.sleep(PACE_S)
        name = f"{sender}-{message.number}"
        spans = [*message.spans, Span(name, "code")] if sender else [*message.spans]
        if delivery.doubts:
            spans.append(Span(" You may have had this one already.", "i"))
        if missed := message.number - delivery.arrived - 1:
            spans.append(Span(f" {counted(missed, 'earlier message')} may be missing: see the journal.", "i"))
        try:
            channel.send(spans, png(message.chart) if message.chart else None)
            delivery.arrived, delivery.doubts, delivery.failing_since = message.number, 0, None
        except OutcomeUnknown:
            delivery.doubts += 1
            # Give up on this message, since one of the unanswered attempts probably arrived.
            if delivery.doubts == MAX_UNCONFIRMED:
                delivery.abandoned, delivery.doubts = message.number, 0
            raise
        except Unavailable:
            delivery.failing_since = delivery.failing_since or clock.now()
            # A deleted webhook looks like an outage, so a long one is reported as a failure.
            if clock.now() - delivery.failing_since > LONGEST_OUTAGE:
                raise Rejected(f"{channel.name} has taken no message for a day or more. Check its secret.") from None
            raise
        finally:
            outbox.forget_delivered()
        yield name
