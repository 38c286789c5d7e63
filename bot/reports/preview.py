"""What a change of the policy or the switch would do, as Markdown."""

from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from bot.core.money import plain
from bot.reports.markdown import escape

Direction = Literal["loosens", "tightens", "other"]
LOOK_BACK_DAYS = 90
MAX_ROWS = 60
_HEADINGS: dict[Direction, str] = {"loosens": "🔓 Loosens", "tightens": "🔒 Tightens", "other": "Also changes"}


class Change(Struct, frozen=True):
    direction: Direction
    text: str


class Flip(Struct, frozen=True):
    """A past buy that the changed policy would have judged the other way."""

    profile: str
    day: date
    symbol: str
    qty: Decimal
    now_approved: bool
    rules: tuple[str, ...]  # The violations that go away, or that are new.


class Preview(Struct, frozen=True):
    changes: list[Change]
    verdicts: int
    flips: list[Flip]


def render_preview(preview: Preview) -> str:
    if not preview.changes:
        return "No limit, setting or control line changes."
    parts = []
    for direction, heading in _HEADINGS.items():
        if texts := [f"- {escape(change.text)}" for change in preview.changes if change.direction == direction]:
            parts += [f"### {heading}", _at_most(texts)]
    return "\n\n".join([*parts, f"### The last {LOOK_BACK_DAYS} days, judged again", *_verdicts(preview)])


def _verdicts(preview: Preview) -> list[str]:
    if not preview.verdicts:
        return ["There is no stored verdict on a buy yet."]
    if not preview.flips:
        return [f"Of {preview.verdicts} stored verdicts on buys, none would have gone the other way."]
    rows = [
        f"| {flip.day} | {escape(flip.profile)} | {plain(flip.qty)} {escape(flip.symbol)} "
        f"| {'refused → **approved**' if flip.now_approved else 'approved → **refused**'} "
        f"| {escape('; '.join(flip.rules))} |"
        for flip in preview.flips
    ]
    return [
        f"Of {preview.verdicts} stored verdicts on buys, **{len(rows)}** would have gone the other way.",
        "| Day | Profile | Buy | Verdict | Rule |\n|---|---|---|---|---|\n" + _at_most(rows),
        "Each is judged alone, on the facts that it saw: the same size, book, switch, sectors and earnings dates. "
        "Under the new limits the desk might have sized it differently.",
    ]


def _at_most(lines: list[str]) -> str:
    more = f"\n\n…and {len(lines) - MAX_ROWS} more." if len(lines) > MAX_ROWS else ""
    return "\n".join(lines[:MAX_ROWS]) + more
