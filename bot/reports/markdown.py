"""Renders a day's events as Markdown. Text from a model, a headline or a person is escaped."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from bot.core.text import counted, dollars, without_controls
from bot.reports.blocks import Table
from bot.reports.timeline import Day, Item

if TYPE_CHECKING:
    from bot.core.evidence import Turn

_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!]|(?<![^\W_])_|_(?![^\W_])|\$(?!\d)")
# GitHub turns these into mentions and links, unless a zero-width space follows them.
_LIVE = re.compile(r"(@|:(?=//)|www(?=\.)|#(?=\d))")
_SUSPECT = re.compile(r"[^A-Za-z0-9 .,:;%()+'−$-]|\$(?!\d)|www")
_CODE = re.compile(r"(`[^`]{1,80}`)")
MARKS = {"alert": "⚠️", "bought": "🟢", "sold": "🔴", "refused": "⛔", "research": "🔎", "rebalance": "⚖️", "note": "▫️"}


def single_spaced(text: str) -> str:
    return " ".join(without_controls(text).split())


def inert(text: str) -> str:
    """Puts the text on one line, and breaks up @mentions and URLs so that no app makes them live."""
    return _LIVE.sub("\\1\u200b", single_spaced(text))


def escape(text: str) -> str:
    if not _SUSPECT.search(text):
        return text
    return _MARKUP.sub(r"\\\g<0>", inert(text))


def markdown_table(table: Table) -> str:
    def row(cells: Iterable[object]) -> str:
        return "| " + " | ".join("" if cell is None else escape(str(cell)) for cell in cells) + " |"

    rule = "|" + "|".join("--:" if name[:1] == ">" else "---" for name in table.columns) + "|"
    return "\n".join([row(name.lstrip(">") for name in table.columns), rule, *map(row, table.rows)])


def reply_markdown(lines: Iterable[str | tuple[str, str]], url: str = "") -> str:
    """Renders a reply to a command as Markdown. Text in backticks stays code, which GitHub does not link."""
    found = []
    for label, text in (("", line) if isinstance(line, str) else line for line in lines):
        parts = _CODE.split(single_spaced(text))
        body = " ".join(part if number % 2 else escape(part).strip() for number, part in enumerate(parts) if part)
        found.append(
            (f"**{escape(label)}{':' if text else ''}** " if label else "") + re.sub(r"` ([.,])", r"`\1", body)
        )
    return "\n\n".join(filter(None, [*found, url]))


def closing_line(day: Day, benchmark_name: str = "the benchmark") -> str:
    if not (close := day.close):
        return ""
    change = "" if day.change is None else f" ({dollars(day.change, signed=True)})"
    holdings = counted(len(close.prices), "holding")
    line = f"Equity {dollars(close.equity)}{change}, cash {dollars(close.cash)}, {holdings}."
    if benchmark := close.benchmark_value:
        line += f" The same money in {benchmark_name}: {dollars(benchmark)}."
    return line


def turn_lines(turns: Iterable["Turn"]) -> list[str]:
    lines = []
    for turn in turns:
        lines.append(f"- **{turn.speaker}** ({turn.stance}): {escape(turn.summary)}")
        lines += [f"  - *{escape(claim.source)}:* {escape(claim.text)}" for claim in turn.claims]
    return lines


def render_item(item: Item) -> list[str]:
    title = escape(item.title)
    first = f"- {MARKS[item.kind]} " + (title if item.kind in ("note", "research") else f"**{title}**")
    lines = [first, *_detail_lines(item.details)]
    if item.more:
        summary = f"  <details><summary>{counted(len(item.more), 'smaller order')}</summary>"
        lines += ["", summary, "", *_detail_lines(item.more), "", "  </details>", ""]
    return lines


def _detail_lines(details: Iterable[tuple[str, str]]) -> list[str]:
    return [f"  - *{escape(label)}:* {escape(text)}" for label, text in details]


def render_day(day: Day) -> str:
    lines = [f"## {day.day:%A} {day.day.day} {day.day:%B %Y}", ""]
    for item in day.items:
        lines += render_item(item)
    if day.close:
        lines += ["", closing_line(day)] if day.items else [closing_line(day)]
    return "\n".join(lines) + "\n"
