"""Terminal views that several commands share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bot.cli.output import Block, Heading, Line, Result, Table
from bot.core.money import plain
from bot.core.text import priced
from bot.reports.markdown import closing_line, escape
from bot.reports.timeline import Item, timeline

if TYPE_CHECKING:
    from bot.core.evidence import Packet, Study, Turn
    from bot.core.facts import Violation
    from bot.core.plan import Plan
    from bot.ledger.book import Book
    from bot.routines.desk import Desk
    from bot.routines.guard import RunResult

_ITEM_STYLES = {"alert": "bold yellow", "bought": "bold green", "sold": "bold red", "refused": "bold magenta"}
_STANCE_STYLES = {"bullish": "green", "bearish": "red", "failed": "yellow", "unavailable": "dim"}
# Issues that leave money at risk, so that the run must not look green.
_DANGEROUS = frozenset({"UNCOVERED", "OVER_COVERED", "SHORT_POSITION"})


def item_blocks(item: Item) -> list[Block]:
    details = [Line(text, indent=4, label=f"{label}:") for label, text in item.details]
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


def holdings_table(book: Book) -> list[Block]:
    prices = book.last_close.prices if book.last_close else {}
    rows = [
        (
            symbol,
            plain(holding.qty),
            priced(holding.average_cost),
            priced(prices[symbol]) if symbol in prices else "",
            f"{prices[symbol] / holding.average_cost - 1:+.1%}" if symbol in prices and holding.cost else "",
            holding.opened,
            holding.review_date,
        )
        for symbol, holding in sorted(book.holdings.items())
    ]
    columns = ("Symbol", ">Quantity", ">Average cost", ">Last close", ">Gain", "Opened", "Review")
    return [Table(columns, rows)] if rows else []


def run_result(desk: Desk, result: RunResult, *, blocking: bool) -> Result:
    """What this process recorded. A refusal blocks a trade that was asked for, but is routine in a scheduled run."""
    recorded, name = desk.ledger.recorded, desk.profile.name
    days = timeline(recorded, desk.calendar, name)
    blocks: list[Block] = []
    for day in days:
        blocks += [Heading(f"{name}, {day.day}"), *(block for item in day.items for block in item_blocks(item))]
        blocks += [Line(closing_line(day), indent=2)] if day.close else []
    violations = [violation for outcome in result.outcomes for violation in outcome.violations]
    failures = [*result.failures, *(issue.text for issue in result.issues if issue.code in _DANGEROUS)]
    status = (
        "bad_input" if result.problems else "failed" if failures else "blocked" if blocking and violations else "ok"
    )
    data = {
        "profile": name,
        "orders": result.outcomes,
        "violations": violations,
        "issues": result.issues,
        "alerts": list(desk.ledger.book.alerts.values()),
        "failures": failures,
        "problems": result.problems,
        "report": [item for day in days for item in day.items],
    }
    return Result(data, blocks, status, [*map(str, result.problems), *failures])


def plan_blocks(packet: Packet, plan: Plan | None) -> list[Block]:
    heading = Heading(f"Plan {packet.id}, by {packet.engine}")
    if not plan:
        return [heading, "No trade.", *packet.notes]
    rows = [
        (i.action, i.symbol, plain(i.qty), i.max_price, i.exit_level, i.target, i.review_date)
        if i.action == "buy"
        else (i.action, i.symbol, "all" if i.action == "exit" else plain(i.qty))
        for i in plan.intents
    ]
    columns = ("Action", "Symbol", ">Quantity", ">At most", ">Exit level", ">Target", "Review")
    return [heading, Table(columns, rows), *packet.notes]


def as_markdown(blocks: Iterable[Block]) -> str:
    """For a reply or a job summary."""
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {escape(block.text)}"
    if isinstance(block, Line):
        return (f"**{escape(block.label.strip())}** " if block.label.strip() else "") + escape(block.text)
    if isinstance(block, Table):
        rule = "|" + "|".join("--:" if name[:1] == ">" else "---" for name in block.columns) + "|"
        return "\n".join([_row(name.lstrip(">") for name in block.columns), rule, *map(_row, block.rows)])
    return escape(block)


def _row(cells: Iterable[object]) -> str:
    return "| " + " | ".join("" if cell is None else escape(str(cell)) for cell in cells) + " |"
