"""Shows a result in a notebook as a short report and a chart, and at Python's prompt as text.

JupyterLab strips styles and inline SVG from a notebook that is not trusted, so the chart is an image. It also typesets
whatever stands between two dollar signs, unless they are in different elements.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from html import escape
from typing import NamedTuple

from bot.core.text import shorten
from bot.reports.blocks import Block, Heading, Line, Table

WIDTH, HEIGHT, LEFT, LINE_HEIGHT, MOST_POINTS, MOST_LINES = 400, 180, 76, 18, 500, 8
COLOURS = ("#2f81f7", "#d4880f", "#a371f7", "#1fa396", "#db61a2", "#e5534b", "#57ab5a", "#8b949e")


class Plot(NamedTuple):
    title: str
    lines: Mapping[str, Sequence[tuple[date, float]]]
    form: str = "{:,.0f}"  # The format of a value. It has no currency sign, as a backtest can be in any currency.


class Displayed:
    __slots__ = ()

    def _blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def _plot(self) -> Plot:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(map(_text, self._blocks()))

    def _repr_html_(self) -> str:
        return f"<div>{_image(self._plot())}{''.join(map(_html, self._blocks()))}</div>"


class DisplayedAsMarkdown:
    __slots__ = ()

    def markdown(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        """Wraps each dollar sign and backslash in a span, so that JupyterLab does not typeset them as mathematics."""

        def inert(found: re.Match[str]) -> str:
            return f"<span>&#{ord(found[0][-1])};</span>" if found[0][-1] in "$\\" else found[0]

        return re.sub(r"\\.|\$", inert, self.markdown())


def _cells(table: Table) -> list[list[str]]:
    rows = [["" if cell is None else str(cell) for cell in row] for row in table.rows]
    return [[name.lstrip(">") for name in table.columns], *rows]


def _text(block: Block) -> str:
    if isinstance(block, Table):
        rows = _cells(block)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = [f"{'>' if name[:1] == '>' else '<'}{width}" for name, width in zip(block.columns, widths, strict=True)]
        return "\n".join("  ".join(map(format, row, forms)).rstrip() for row in rows)
    if isinstance(block, Line):
        return f"{block.label} {block.text}".strip()
    return block if isinstance(block, str) else block.text


def _html(block: Block) -> str:
    if isinstance(block, Table):
        head, *rows = _cells(block)
        body = "".join(f"<tr>{''.join(_element('td', cell) for cell in row)}</tr>" for row in rows)
        header = "".join(_element("th", name) for name in head)
        return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    return _element("h4" if isinstance(block, Heading) else "p", _text(block))


def _element(tag: str, text: str) -> str:
    inert = re.sub(r"[$\\]", r"<span>\g<0></span>", escape(text))
    return f"<{tag}>{inert}</{tag}>"


def _image(plot: Plot) -> str:
    """Draws up to MOST_LINES lines as an SVG image, in colours that suit both a light and a dark theme."""
    lines = [(name, line) for name, line in plot.lines.items() if len(line) > 1][:MOST_LINES]
    if not lines:
        return ""
    first, last = min(line[0][0] for _, line in lines), max(line[-1][0] for _, line in lines)
    values = [value for _, line in lines for _, value in line]
    low, high = min(values), max(values)
    parts = [
        f'<text y="-12" font-weight="bold">{escape(plot.title)}</text>',
        f'<path d="M0,0V{HEIGHT}H{WIDTH}" fill="none" stroke="#8b949e"/>',
        f'<text x="-6" y="8" text-anchor="end">{plot.form.format(high)}</text>',
        f'<text x="-6" y="{HEIGHT}" text-anchor="end">{plot.form.format(low)}</text>',
        f'<text y="{HEIGHT + LINE_HEIGHT}">{first}</text>',
        f'<text x="{WIDTH}" y="{HEIGHT + LINE_HEIGHT}" text-anchor="end">{last}</text>',
    ]
    for row, ((name, line), colour) in enumerate(zip(lines, COLOURS, strict=False), 2):
        extremes = (min(line, key=lambda point: point[1]), max(line, key=lambda point: point[1]), line[-1])
        points = " ".join(
            f"{WIDTH * (day - first) / (last - first):.1f},{HEIGHT * (high - value) / (high - low or 1):.1f}"
            for day, value in sorted({*line[:: len(line) // MOST_POINTS + 1], *extremes})
        )
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
        label = escape(f"— {shorten(name, 40)}: {plot.form.format(line[-1][1])}")
        parts.append(f'<text y="{HEIGHT + row * LINE_HEIGHT + 4}" fill="{colour}">{label}</text>')
    width, height = LEFT + WIDTH + 10, HEIGHT + (len(lines) + 4) * LINE_HEIGHT
    frame = f'viewBox="-{LEFT} -30 {width} {height}" width="{width}" font-family="sans-serif" font-size="13"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} fill="#768390">{"".join(parts)}</svg>'
    return f'<img alt="{escape(plot.title)}" src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"/>'
