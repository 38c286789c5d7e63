from datetime import date
from pathlib import Path

import click

from bot.adapters.files.prices import read_prices
from bot.cli import options
from bot.cli.output import Result, Table

FIELDS = ("date", "open", "high", "low", "close", "volume")
ROWS_AT_EACH_END = 5


@click.group()
def data() -> None:
    """Read or fetch price files."""


@data.command()
@click.argument("file", type=options.FILE)
@options.desk_command
def show(root: Path, file: Path) -> Result:
    """Show how a price file is read. With --json, every bar, oldest first."""
    prices = read_prices(file)
    bars = prices.bars
    days = [date.fromordinal(day).isoformat() for day in bars.days.tolist()]
    volumes = [int(volume) if volume.is_integer() else volume for volume in bars.volume.tolist()]
    rows = list(
        zip(days, bars.open.tolist(), bars.high.tolist(), bars.low.tolist(), bars.close.tolist(), volumes, strict=True)
    )
    short = len(rows) <= 2 * ROWS_AT_EACH_END
    shown = rows if short else [*rows[:ROWS_AT_EACH_END], ("…",), *rows[-ROWS_AT_EACH_END:]]
    table = Table(("Date", ">Open", ">High", ">Low", ">Close", ">Volume"), shown)
    return Result(
        {"bars": [dict(zip(FIELDS, row, strict=True)) for row in rows]},
        [f"{len(rows):,} bars, from {days[0]} to {days[-1]}.", table],
        errors=prices.notes,
    )
