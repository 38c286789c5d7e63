"""The `bullpen data` commands, which show and download price files."""

from datetime import date
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from bot.adapters.files.prices import read_prices
from bot.cli import options
from bot.cli.output import Result, Table, progress
from bot.core.market import Bars
from bot.core.text import counted

FIELDS = ("date", "open", "high", "low", "close", "volume")
ROWS_AT_EACH_END = 5


@click.group(cls=options.DeskGroup)
def data() -> None:
    """Read or fetch price files."""


@data.command()
@click.argument("file", type=options.FILE)
def show(root: Path, file: Path) -> Result:
    """Show how a price file is read. With --json, every bar, oldest first."""
    notes: list[str] = []
    found = read_prices(file, notes=notes)
    rows = {prices.symbol: _rows(prices.bars) for prices in found}
    bars = {symbol: [dict(zip(FIELDS, row, strict=True)) for row in own] for symbol, own in rows.items()}
    if found[0].among_others:
        spans = [
            [str(symbol), f"{len(own):,}", own[0][0], own[-1][0], f"{own[-1][4]:.2f}"] for symbol, own in rows.items()
        ]
        notes += [f"{prices.symbol}: {note}" for prices in found for note in prices.notes]
        return Result({"symbols": bars}, [Table(("Symbol", ">Bars", "From", "To", ">Last close"), spans)], errors=notes)
    own = rows[found[0].symbol]
    span = f"{counted(len(own), 'bar')}, from {own[0][0]} to {own[-1][0]}."
    return Result({"bars": bars[found[0].symbol]}, [span, _ends(own)], errors=found[0].notes)


def _rows(bars: Bars) -> list[tuple[Any, ...]]:
    days = [date.fromordinal(day).isoformat() for day in bars.days.tolist()]
    volumes = [int(volume) if volume.is_integer() else volume for volume in bars.volume.tolist()]
    return list(
        zip(days, *(each.tolist() for each in (bars.open, bars.high, bars.low, bars.close)), volumes, strict=True)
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
@click.option(
    "--data",
    "source",
    type=click.Choice(["alpaca", "yahoo"], case_sensitive=False),
    default="alpaca",
    help="Default: alpaca.",
)
@click.option("--from", "first", type=options.day, metavar="DATE", help="Default: 2016, or at Yahoo 2000.")
@click.option("--to", "last", type=options.day, metavar="DATE", help="Default: the last close.")
@click.option("--symbols", type=options.symbols, metavar="A,B", help="Default: policy/instruments.csv.")
@click.option("--news", is_flag=True, help="Headlines too, which takes a request for every 50.")
@click.option(
    "--insider-forms",
    type=click.IntRange(0, 10_000),
    default=100,
    metavar="N",
    show_default=True,
    help="How many of each company's newest Form 4s to read, at a request each.",
)
@click.option("--profile", default="cautious", metavar="NAME", show_default=True, help="Whose Alpaca keys to use.")
def fetch(
    root: Path, out: Path, first: date | None, last: date | None, symbols: list[str] | None, profile: str, **parts: Any
) -> Result:
    """Write a data folder for backtests: prices, Treasury yields and, with SEC_USER_AGENT, filings and earnings."""
    from bot.app.data import fetch_data

    got = fetch_data(root, profile, out, symbols, first, last or date.max, **parts, progress=progress)
    prices, companies = got.prices, got.companies
    counts = {"bar": sum(prices.bars.values()), "split": prices.splits, "dividend": prices.dividends}
    counts |= {"headline": prices.headlines, "earnings date": companies.earnings_dates, "daily yield": got.yields}
    counts["company file"] = companies.companies
    held = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    lines = [
        f"{out} holds {counted(len(prices.bars), 'symbol')}: {held}.",
        f"The prices are {parts['source'].title()}'s: do not publish them.",
        f"Next: bullpen backtest --data {out} --profile {profile} --out DIR",
    ]
    summary = {"out": str(out), **asdict(prices), **asdict(companies), "yields": got.yields}
    return Result(summary, lines, errors=got.warnings)
