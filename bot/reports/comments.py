"""A plan, its verdicts and its debate as Markdown for GitHub. Text from a model or a headline stays text."""

from collections.abc import Mapping, Sequence

from bot.core.evidence import Packet, Study, digest
from bot.core.money import plain
from bot.core.notify import MAX_BODY
from bot.core.plan import Buy, Intent, Plan, Trim, Weight
from bot.core.text import priced
from bot.reports.exits import SaleLevel, exit_words
from bot.reports.markdown import escape, render_item, turn_lines
from bot.reports.timeline import Item

ROOM = MAX_BODY - 500  # The rest is for the hidden marker and the notice of what was left out.


def intent_words(intent: Intent) -> str:
    if isinstance(intent, Buy):
        return f"Buy {plain(intent.qty)} {intent.symbol} at up to {priced(intent.max_price)}"
    if isinstance(intent, Weight):
        return f"Hold {intent.weight:.1%} in {intent.symbol}" if intent.weight else f"Sell all {intent.symbol}"
    return f"Sell {plain(intent.qty) if isinstance(intent, Trim) else 'all'} {intent.symbol}"


def intent_reason(intent: Intent) -> str:
    if isinstance(intent, Weight):
        return "The strategy's weight, within the limits."
    return intent.thesis if isinstance(intent, Buy) else intent.reason


def plan_comment(plan: Plan, packet: Packet | None, sales: Mapping[str, SaleLevel], verdicts: Sequence[Item]) -> str:
    sections = [_heading(plan), _intents(plan, sales), verdict_comment(verdicts), *_debates(plan, packet)]
    return _within_limit(sections, plan)


def verdict_comment(verdicts: Sequence[Item]) -> str:
    lines = [line for item in verdicts for line in render_item(item)]
    return "### The gateway\n\n" + ("\n".join(lines) or "No verdict yet. It judges each order in market hours.")


def review_body(plan: Plan, packet: Packet, sales: Mapping[str, SaleLevel], deadline: str) -> str:
    rules = (
        f"> [!IMPORTANT]\n> **Deadline: {deadline}.** Merge to approve, or close to veto. The gateway then judges each "
        "order afresh, and the buys must be placed by the deadline too. Stops and loss cuts never wait for this."
    )
    return _within_limit([rules, _heading(plan), _intents(plan, sales), *_debates(plan, packet)], plan)


def _heading(plan: Plan) -> str:
    hashes = f"Plan `{digest(plan)[:12]}`, packet `{plan.packet_sha256[:12]}`"
    note = f"By {escape(plan.engine)}. {hashes}. Only the committed files count, never this text."
    return f"## {escape(plan.profile)}: plan {plan.id}\n\n{note}"


def _intents(plan: Plan, sales: Mapping[str, SaleLevel]) -> str:
    lines = []
    for intent in plan.intents:
        lines += [f"- **{intent_words(intent)}**", f"  - *Why:* {escape(intent_reason(intent))}"]
        if isinstance(intent, Buy):
            lines += [
                f"  - *Wrong if:* {escape(intent.invalidation)}",
                f"  - *At that price, will be sold:* {exit_words(sales[intent.symbol], intent.target)}",
                f"  - *Plan:* Review on {intent.review_date}. Confidence {intent.confidence:.2f}.",
            ]
    return "\n".join(lines)


def _debates(plan: Plan, packet: Packet | None) -> list[str]:
    """In the order in which they matter, since the last may not fit."""
    if packet is None:
        return []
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
    """Whole sections are left out, so that no cut leaves markup open."""
    kept, free = [], ROOM
    for section in sections:
        if len(section) + 2 <= free:
            kept.append(section)
            free -= len(section) + 2
    if left_out := len(sections) - len(kept):
        kept.append(f"*{left_out} of the sections did not fit. All is in the plan and the packet {plan.id}.*")
    return "\n\n".join(kept)
