"""`data`."""

from datetime import date
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from bot.adapters.files.prices import read_prices
from bot.cli import options
from bot.cli.output import Result, Table
from bot.core.text import counted

FIELDS = ("date", "open", "high", "low", "close", "volume")
ROWS_AT_EACH_END = 5
ALPACAS_FIRST_DAY = "2016-01-01"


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
    return Result(
        {"bars": [dict(zip(FIELDS, row, strict=True)) for row in rows]},
        [f"{counted(len(rows), 'bar')}, from {days[0]} to {days[-1]}.", _ends(rows)],
        errors=prices.notes,
    )


def _ends(rows: list[tuple[Any, ...]]) -> Table:
    short = len(rows) <= 2 * ROWS_AT_EACH_END
    shown = rows if short else [*rows[:ROWS_AT_EACH_END], *rows[-ROWS_AT_EACH_END:]]
    places = 2 if all(price == round(price, 2) for row in shown for price in row[1:5]) else 4
    lines = [[row[0], *(f"{price:.{places}f}" for price in row[1:5]), f"{row[5]:,.0f}"] for row in shown]
    if not short:
        lines.insert(ROWS_AT_EACH_END, ["…"])
    return Table(("Date", ">Open", ">High", ">Low", ">Close", ">Volume"), lines)


@data.command()
@click.option("--out", type=options.NEW_FOLDER, required=True, help="A new or empty folder.")
@click.option("--from", "first", type=options.day, default=ALPACAS_FIRST_DAY, metavar="DATE", show_default=True)
@click.option("--to", "last", type=options.day, metavar="DATE", help="Default: the last close.")
@click.option("--symbols", type=options.symbols, metavar="A,B", help="Default: policy/instruments.csv.")
@click.option("--news", is_flag=True, help="Headlines too, which takes a request for every 50.")
@click.option("--profile", default="cautious", metavar="NAME", show_default=True, help="Whose Alpaca keys to use.")
@options.desk_command
def fetch(
    root: Path, out: Path, first: date, last: date | None, symbols: list[str] | None, news: bool, profile: str
) -> Result:
    """Write a data folder for backtests from Alpaca: prices as they traded, with splits and dividends."""
    from bot.app.venues import fetch_prices

    got = fetch_prices(root, profile, out, symbols, first, last or date.max, news=news)
    counts = [(sum(got.bars.values()), "bar"), (got.splits, "split"), (got.dividends, "dividend")]
    held = ", ".join(counted(*each) for each in [*counts, *([(got.headlines, "headline")] if news else [])])
    lines = [
        f"{out} holds {counted(len(got.bars), 'symbol')}: {held}.",
        "It has no earnings dates, so that rule is off in a backtest. The prices are Alpaca's: do not publish them.",
        f"Next: bullpen backtest --data {out} --profile {profile} --out DIR",
    ]
    missing = [f"Alpaca has no prices for {', '.join(got.without_prices)}."] if got.without_prices else []
    return Result({"out": str(out), **asdict(got)}, lines, errors=missing)
