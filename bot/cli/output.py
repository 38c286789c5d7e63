"""What a command returns, and the one place that prints it: as JSON or as text, and never with a secret in it."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import click
import msgspec

from bot.adapters.secrets import redact
from bot.core.errors import BadInput, BullpenError
from bot.core.text import without_controls
from bot.reports.blocks import Block as Block
from bot.reports.blocks import Heading as Heading
from bot.reports.blocks import Line as Line
from bot.reports.blocks import Table as Table

EXIT_CODES = {"failed": 1, "bad_input": 2, "blocked": 3}


@dataclass
class Result:
    data: dict[str, Any]
    blocks: Sequence[Block] = ()
    status: str = "ok"
    errors: Sequence[str] = ()  # These lines are printed on stderr.

    @staticmethod
    def of_error(error: BullpenError) -> Result:
        if isinstance(error, BadInput):
            return Result({"error": str(error), "problems": error.problems}, (), "bad_input", [str(error)])
        return Result({"error": str(error)}, (), "failed", [str(error)])


def finish(result: Result, as_json: bool) -> int:
    if as_json:
        document = msgspec.json.encode({"status": result.status, **result.data}, enc_hook=_as_json)
        click.echo(redact(msgspec.json.format(document).decode()))
    else:
        show(result.blocks)
    for error in result.errors:
        click.echo(printable(error), err=True)
    return EXIT_CODES.get(result.status, 0)


def _as_json(model: Any) -> Any:
    return model.model_dump(mode="json")


def command_line(*arguments: object) -> str:
    """Formats a command to suggest to the user, with the program name by which this process was started."""
    return shlex.join([os.environ.get("BULLPEN_COMMAND", "bullpen"), *map(str, arguments)])


def printable(text: object) -> str:
    """Removes secrets and control characters, so that text from a model or a file cannot control the terminal."""
    return without_controls(redact(str(text)))


def show(blocks: Iterable[Block], *, stderr: bool = False) -> None:
    blocks = list(blocks)
    if all(isinstance(block, str) for block in blocks):  # Plain lines are not worth loading rich for.
        for block in blocks:
            click.echo(printable(block), err=stderr)
        return
    from rich import box, table
    from rich.console import Console
    from rich.padding import Padding
    from rich.text import Text

    stream = sys.stderr if stderr else sys.stdout
    console = Console(file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 120)
    for block in blocks:
        if isinstance(block, Heading):
            console.print(Text(f"\n{printable(block.text)}", "bold cyan"))
        elif isinstance(block, Table):
            grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for name in block.columns:
                grid.add_column(Text(name.lstrip(">")), justify="right" if name[:1] == ">" else "left", overflow="fold")
            for row in block.rows:
                grid.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
            console.print(grid)
        elif isinstance(block, Line):
            label = (f"{printable(block.label)} ", f"bold {block.style}") if block.label else ""
            text = Text.assemble(label, (printable(block.text), "" if block.label else block.style))
            console.print(Padding(text, (0, 0, 0, block.indent), expand=False))
        else:
            console.print(printable(block), soft_wrap=True)


def is_at_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def go_on_after(warnings: Iterable[str]) -> None:
    """Prints the warnings, and on a terminal asks the user whether to go on."""
    show([Line(each, "yellow") for each in warnings], stderr=True)
    if is_at_terminal():
        click.confirm("Go on?", abort=True, err=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields the function that advances the bar. There is a bar only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)
