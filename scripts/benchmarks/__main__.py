"""Prints the speed table of docs/benchmarks.md."""

import tempfile
from pathlib import Path

import click

from scripts.benchmarks import backtests

PARTS = {"backtest": backtests.small, "large": backtests.large}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--data",
    envvar="BULLPEN_MARKET",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Real prices for the 20 stocks. Default: $BULLPEN_MARKET, or else synthetic ones.",
)
@click.option("--repeats", default=5, show_default=True, type=click.IntRange(1))
def bench(parts: tuple[str, ...], data: Path | None, repeats: int) -> None:
    """Time the named parts, or all of them, on an otherwise idle machine."""
    click.echo("| Work | Bullpen | Reference | Goal | Met |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in parts or PARTS:
            for row in PARTS[part](data, Path(scratch), repeats):
                click.echo(f"| {row.work} | {row.ours} | {row.reference} | {row.goal} | {'yes' if row.met else 'no'} |")


bench(prog_name="scripts/bench")
