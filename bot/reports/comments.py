"""A plan, its verdicts and its debate as Markdown for GitHub. Text from a model or a headline stays text."""

from collections.abc import Mapping, Sequence
from datetime import date

from msgspec.structs import replace

from bot.core.evidence import Packet, Study, digest
from bot.core.grounding import readable, readable_intent
from bot.core.money import plain
from bot.core.notify import MAX_BODY
from bot.core.plan import Buy, Intent, Plan, Trim, Weight
from bot.core.text import priced
from bot.ledger.book import Book
from bot.reports.blocks import Table
from bot.reports.exits import SaleLevel, exit_words
from bot.reports.markdown import escape, markdown_table, render_item, turn_lines
from bot.reports.rebalances import cut_words, strategy_held, weight_changes
from bot.reports.timeline import Item

ROOM = MAX_BODY - 500  # This leaves room for the hidden marker and the notice of what was left out.
_ONLY_FILES = "Only the committed files count, never this text."


def intent_words(intent: Intent) -> str:
    if isinstance(intent, Buy):
        return f"Buy {plain(intent.qty)} {intent.symbol} at up to {priced(intent.max_price)}"
    if isinstance(intent, Weight):
        return f"Hold {intent.weight:.1%} in {intent.symbol}" if intent.weight else f"Sell all {intent.symbol}"
    return f"Sell {plain(intent.qty) if isinstance(intent, Trim) else 'all'} {intent.symbol}"


def intent_reason(intent: Intent) -> str:
    if isinstance(intent, Weight):
        return "That is the strategy's weight."
    return intent.thesis if isinstance(intent, Buy) else intent.reason


def plan_comment(plan: Plan, packet: Packet | None, sales: Mapping[str, SaleLevel], verdicts: Sequence[Item]) -> str:
    sections = [_heading(plan), _intents(plan, packet, sales), verdict_comment(verdicts), *_debates(plan, packet)]
    return _within_limit(sections, plan)


def verdict_comment(verdicts: Sequence[Item]) -> str:
    lines = [line for item in verdicts for line in render_item(item)]
    return "### The gateway\n\n" + ("\n".join(lines) or "No verdict yet. It judges each order in market hours.")


def rebalance_comment(profile: str, day: date, item: Item) -> str:
    lines = render_item(item)
    if sum(len(line) + 1 for line in lines) > ROOM:
        lines = render_item(replace(item, details=item.brief_details, more=[]))
    return "\n".join([f"## {escape(profile)}: {day}", "", *lines])


def plan_lines(plan: Plan, book: Book) -> list[str]:
    """What a plan would do, in plain text. A rebalance gives its largest changes first."""
    if weights := _weights(plan):
        return [f"{symbol}: {now} → {wanted}" for symbol, now, wanted in weight_changes(weights, book)]
    return [f"{intent_words(intent)}. {intent_reason(intent)}" for intent in plan.intents]


def _weights(plan: Plan) -> dict[str, float]:
    return {intent.symbol: intent.weight for intent in plan.intents if isinstance(intent, Weight)}


def rebalance_review_body(plan: Plan, packet: Packet, book: Book, deadline: str) -> str:
    rules = (
        f"> [!IMPORTANT]\n> **Deadline: {deadline}.** Merge to approve, or close to keep the holdings as they are. "
        "Each order is sized and judged when it is sent, with the sales first."
    )
    name = escape(strategy_held(book) or "the strategy")
    heading = (
        f"## {escape(plan.profile)}: a rebalance of {name}\n\nPlan {plan.id}, `{digest(plan)[:12]}`. {_ONLY_FILES}"
    )
    if weights := _weights(plan):
        changes = markdown_table(Table(("Symbol", ">Now", ">Wanted, within the limits"), weight_changes(weights, book)))
    else:  # A portfolio's plan of version 1 holds orders instead of weights.
        changes = "\n".join(f"- {escape(line)}" for line in plan_lines(plan, book))
    cuts = "\n".join(f"- {escape(cut_words(note))}" for note in packet.notes)
    return _within_limit([rules, heading, *filter(None, [cuts]), changes], plan)


def review_body(plan: Plan, packet: Packet, sales: Mapping[str, SaleLevel], deadline: str) -> str:
    rules = (
        f"> [!IMPORTANT]\n> **Deadline: {deadline}.** Merge to approve, or close to veto. The gateway then judges each "
        "order afresh, and the buys must be placed by the deadline too. Stops and loss cuts never wait for this."
    )
    return _within_limit([rules, _heading(plan), _intents(plan, packet, sales), *_debates(plan, packet)], plan)


def _heading(plan: Plan) -> str:
    hashes = f"Plan `{digest(plan)[:12]}`, packet `{plan.packet_sha256[:12]}`"
    note = f"By {escape(plan.engine)}. {hashes}. {_ONLY_FILES}"
    return f"## {escape(plan.profile)}: plan {plan.id}\n\n{note}"


def _intents(plan: Plan, packet: Packet | None, sales: Mapping[str, SaleLevel]) -> str:
    lines = []
    for intent in (readable_intent(each, packet) for each in plan.intents):
        lines += [f"- **{intent_words(intent)}**", f"  - *Why:* {escape(intent_reason(intent))}"]
        if isinstance(intent, Buy):
            lines += [
                f"  - *Wrong if:* {escape(intent.invalidation)}",
                f"  - *At that price, will be sold:* {exit_words(sales[intent.symbol], intent.target)}",
                f"  - *Plan:* Review on {intent.review_date}. Confidence {intent.confidence:.2f}.",
            ]
    return "\n".join(lines)


def _debates(plan: Plan, packet: Packet | None) -> list[str]:
    """The debates on planned symbols come first, since the last sections may not fit in a comment."""
    if packet is None:
        return []
    packet = readable(packet)
    planned = [_study(study) for study in packet.studies if plan.intent(study.symbol)]
    risk = [_folded("Trading and the risk debate", turn_lines(packet.turns))] if packet.turns else []
    return [*planned, *risk, *(_study(study) for study in packet.studies if not plan.intent(study.symbol))]


def _study(study: Study) -> str:
    lines = turn_lines(study.turns)
    if view := study.assessment:
        lines.append(f"- **Strongest case against:** {escape(view.counterargument)}")
        lines += [f"- **Unknown:** {escape(unknown)}" for unknown in view.unknowns]
    return _folded(f"{study.symbol}: {study.verdict}", lines)


def _folded(summary: str, lines: Sequence[str]) -> str:
    return "\n".join([f"<details><summary>{summary}</summary>", "", *lines, "", "</details>"])


def _within_limit(sections: Sequence[str], plan: Plan) -> str:
    """Joins the sections that fit GitHub's size limit. A section is dropped whole, so that no markup is left open."""
    kept, free = [], ROOM
    for section in sections:
        if len(section) + 2 <= free:
            kept.append(section)
            free -= len(section) + 2
    if left_out := len(sections) - len(kept):
        kept.append(f"*{left_out} of the sections did not fit. All is in the plan and the packet {plan.id}.*")
    return "\n\n".join(kept)
