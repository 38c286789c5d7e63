"""Prints the speed tables of docs/benchmarks.md."""

import compileall
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import click

# Each part's module and function, which takes the real prices, a scratch folder and the number of repeats.
PARTS = {
    "backtest": ("backtests", "small"),
    "compare": ("backtests", "variants"),
    "large": ("backtests", "large"),
    "desk": ("old_desk", "measure"),
    "install": ("install", "measure"),
    "portfolio": ("backtests", "portfolio"),
    "ideas": ("backtests", "ideas"),
    "commands": ("commands", "measure"),
    "live": ("live", "measure"),
    "models": ("debate", "measure"),
    "league": ("league", "measure"),
    "mcp": ("tools", "measure"),
    "workers": ("workers", "measure"),
}
USUAL = ("backtest", "compare", "large", "desk", "install")
MET = {True: "yes", False: "no", None: ""}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)), metavar="[PART]...")
@click.option(
    "--data",
    envvar="BULLPEN_MARKET",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Real prices for the 20 stocks. Default: $BULLPEN_MARKET, or else synthetic ones.",
)
@click.option("--repeats", default=5, show_default=True, type=click.IntRange(1))
def bench(parts: tuple[str, ...], data: Path | None, repeats: int) -> None:
    """Time the named parts, or else the first five, on an otherwise idle machine. A missed goal exits with 1.

    \b
    backtest  20 stocks for ten years, beside backtrader
    compare   24 variants of that, beside backtrader's optstrategy
    large     500 symbols for ten years, beside backtrader
    desk      the light commands and the daily routines, on a ten-year desk and a new one
    install   the size of the default install
    portfolio a strategy's file on 100 stocks, and 24 and 240 variants of it, beside bt and vectorbt
    ideas     that file daily, with stops, with fundamentals, and on ten times the symbols
    commands  the other commands, on a small input and on ten times as much
    live      midday, and the time from a fill to its stop, with latency at the broker
    models    the debate's calls, prompts, time and memory
    league    five strategies on 500 symbols for ten years, beside alphalens-reloaded
    mcp       each MCP tool
    workers   threads, one worker and two
    """
    os.environ.pop("BULLPEN_SPECS", None)  # The stand-ins would check each answer against the specs, on the clock.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    compileall.compile_dir(Path(__file__).parents[2] / "bot", quiet=1)  # As an install does.
    click.echo("| Work | Bullpen | Reference | Goal | Met |\n|---|---|---|---|---|")
    missed = False
    for module, function in (PARTS[part] for part in parts or USUAL):
        with tempfile.TemporaryDirectory() as scratch:
            for row in getattr(import_module(f"{__package__}.{module}"), function)(data, Path(scratch), repeats):
                click.echo(f"| {row.work} | {row.ours} | {row.reference} | {row.goal} | {MET[row.met]} |")
                missed |= row.met is False
    sys.exit(missed)


bench(prog_name="scripts/bench")
