"""Terminal views that several commands share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bot.cli.output import Block, Heading, Line, Table
from bot.reports.markdown import escape, markdown_table
from bot.reports.timeline import Item

if TYPE_CHECKING:
    from bot.core.evidence import Study, Turn
    from bot.core.facts import Violation

_ITEM_STYLES = {
    "alert": "bold yellow",
    "bought": "bold green",
    "sold": "bold red",
    "refused": "bold magenta",
    "rebalance": "bold",
}
_STANCE_STYLES = {"bullish": "green", "bearish": "red", "failed": "yellow", "unavailable": "dim"}


def item_blocks(item: Item) -> list[Block]:
    details = [Line(text, indent=4, label=f"{label}:") for label, text in item.brief_details]
    return [Line(item.title, _ITEM_STYLES.get(item.kind, ""), indent=2), *details]


def turn_blocks(turns: Iterable[Turn]) -> list[Block]:
    blocks: list[Block] = []
    for turn in turns:
        blocks.append(Line(turn.summary, _STANCE_STYLES.get(turn.stance, ""), 2, f"{turn.speaker}:"))
        blocks += [Line(f"· {claim.text}", indent=4) for claim in turn.claims]
    return blocks


def study_blocks(study: Study, title: str = "") -> list[Block]:
    return [Heading(f"{title}{study.symbol}: {study.verdict}"), *turn_blocks(study.turns)]


def blocked_blocks(order: str, violations: Iterable[Violation]) -> list[Block]:
    rows = [(each.code, each.observed, each.limit) for each in violations]
    return [Line(order, "red", label="Blocked:"), Table(("Rule", "Observed", "Needs"), rows)]


def as_markdown(blocks: Iterable[Block]) -> str:
    """Renders blocks as Markdown, for the summary of a GitHub Actions job."""
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {escape(block.text)}"
    if isinstance(block, Line):
        return (f"**{escape(block.label.strip())}** " if block.label.strip() else "") + escape(block.text)
    return markdown_table(block) if isinstance(block, Table) else escape(block)
