"""A command's screen as Markdown, for a reply or a job summary."""

from collections.abc import Iterable

from bot.cli.output import Block, Heading, Line, Table
from bot.reports.markdown import escape


def as_markdown(blocks: Iterable[Block]) -> str:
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
