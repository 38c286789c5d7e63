"""Renders reports as Telegram messages. Text is split before markup is added, so no cut falls inside a tag."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bot.core.notify import MAX_MESSAGE, Span
from bot.reports.markdown import MARKS, closing_line, inert
from bot.reports.timeline import Day, Item

Line = Sequence[Span]

ROOM = MAX_MESSAGE - 200  # This leaves room for the message's id and its notices.
MOST_DAYS = 3
WHEN_HEARD = (
    "Telegram is read at each wake-up, before any order: about hourly on weekdays, every few hours at weekends, and "
    "later when GitHub is late. A comment on GitHub acts at once."
)
# Telegram makes a link of `control.md` or `evil.example`, and a button of `/word`, except in code.
_CODE = re.compile(r"`([^`]{1,80})`|((?<![\w./-])(?:[\w./-]*\w\.[^\W\d_]{2}|\d+(?:\.\d+){3}|/\w)(?:[\w./-]*\w)?)")


def units(text: str) -> int:
    """Telegram counts in UTF-16, where an emoji is two."""
    return len(text.encode("utf-16-le")) // 2


def render_news(days: Sequence[Day], title: str, benchmark: str) -> list[Line]:
    """Renders the last MOST_DAYS days. Earlier ones, as after an outage, get only a pointer to the journal."""
    lines: list[Line] = []
    if skipped := days[:-MOST_DAYS]:
        lines += [[Span(f"What happened from {skipped[0].day} to {skipped[-1].day} is in the journal.", "i")], []]
    for day in days[-MOST_DAYS:]:
        lines.append([Span(f"{title} · {day.day:%a} {day.day.day} {day.day:%b}", "b")])
        reviews = [item for item in day.items if item.code.endswith("_REVIEW")]
        lines += [line for item in day.items if item not in reviews for line in _item_lines(item)]
        if day.close:
            lines.append([Span(f"🔔 {closing_line(day, benchmark)}")])
            lines += [[Span("Movers", "i"), Span(": "), *_spans(day.movers)]] if day.movers else []
        for review in reviews:
            lines += [[], *_item_lines(review)]
        lines.append([])
    return lines[:-1]


def _item_lines(item: Item) -> list[Line]:
    style = "" if item.kind in ("note", "research") and not item.code.endswith("_REVIEW") else "b"
    details = ([*_spans(label, "i"), Span(": "), *_spans(text)] for label, text in item.brief_details)
    return [[Span(f"{MARKS[item.kind]} "), *_spans(item.title, style)], *details]


def render_notice(title: str, texts: Iterable[str], url: str = "") -> list[Line]:
    return [_spans(title, "b"), *map(_spans, texts), *([[Span(url)]] if url else [])]


def render_reply(lines: Iterable[str | tuple[str, str]], url: str = "") -> list[Line]:
    parts = [("", line) if isinstance(line, str) else line for line in lines]
    found = [[*_spans(label, "b"), Span(": " if label and text else ""), *_spans(text)] for label, text in parts]
    return [*found, *([[Span(url)]] if url else [])]


def _spans(text: str, style: str = "") -> list[Span]:
    """Splits a line into spans, with commands and domain-like words set as code, so that Telegram links none."""
    styles = (style, "code", "code")  # `split` yields plain text, then the pattern's two groups, in turn.
    return [Span(part, styles[number % 3]) for number, part in enumerate(_CODE.split(inert(text))) if part]


def split(lines: Iterable[Line]) -> list[list[Span]]:
    """Splits lines into messages that fit Telegram's limit. A line is cut only if it is too long by itself."""
    messages: list[list[Span]] = []
    free = 0
    for line in lines:
        if sum(units(span.text) for span in line) + 1 > free:
            free = 0
        for piece in [*(piece for span in line for piece in _pieces(span)), Span("\n")]:
            if units(piece.text) > free:
                if piece.text == "\n":
                    continue
                messages.append([])
                free = ROOM
            messages[-1].append(piece)
            free -= units(piece.text)
    return messages


def _pieces(span: Span) -> Iterator[Span]:
    """Cuts a span into pieces, at spaces if possible. Each fits in a quarter of a message even if it is all emoji."""
    text, most = span.text, ROOM // 8
    while text:
        end = len(text) if len(text) <= most else text.rfind(" ", 0, most) + 1 or most
        yield Span(text[:end], span.style)
        text = text[end:]
