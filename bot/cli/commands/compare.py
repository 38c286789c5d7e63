"""The `bullpen compare` command."""

import csv
from pathlib import Path
from typing import Any

import click

from bot.app import comparisons
from bot.cli import options
from bot.cli.commands.backtest import confirm_cost, cost_result, scope_options, spent_line
from bot.cli.output import Line, Result, progress
from bot.reports.comparison import comparison_blocks


def _varied(text: str) -> tuple[str, list[str]]:
    key, _, listed = text.partition("=")
    values = [value.strip() for value in next(csv.reader([listed.replace("\n", " ")], skipinitialspace=True), [])]
    if not (key.strip() and values and all(values)):
        raise ValueError(f"{text!r} is not KEY=A,B,C, as in limits.trailing_stop_pct=8,10,12")
    return key.strip(), values


@options.command
@scope_options
@click.option("--out", type=options.NEW_FOLDER, help="Gets a page of charts, and two CSV files.")
@click.option("--vary", type=_varied, multiple=True, required=True, metavar="KEY=A,B,C", help="Give it for each key.")
@click.option("--cores", type=click.IntRange(1), metavar="N", help="Default: all.")
def compare(
    root: Path,
    out: Path | None,
    vary: list[tuple[str, list[str]]],
    with_model: bool,
    estimate: bool,
    cores: int | None,
    **given: Any,
) -> Result:
    """Backtest every combination of some settings, and say whether the best one's lead is more than luck.

    A key is any of a profile's limits or agents' settings, such as limits.trailing_stop_pct, agents.strategy or
    agents.prompts.bull, one of the strategy's PARAMS as params.days, or `model`. Put a value that has a comma in
    double quotes. The value `default` is the profile's own.
    """
    if len(dict(vary)) < len(vary):
        raise click.UsageError("A key is given to --vary twice. List all its values at once.")
    given |= {"desk": None if root == Path() else root, "vary": dict(vary)}
    if estimate:
        return cost_result(comparisons.estimate_cost(**given))
    given |= {"confirm": confirm_cost, "progress": progress}
    result = comparisons.compare(**given, out=out, with_model=with_model, cores=cores)
    page = (
        Line((out / "index.html").resolve().as_uri(), "bold", label="The charts:")
        if out
        else "--out DIR draws charts, and lists every variant."
    )
    return Result(result.summary, [*comparison_blocks(result.comparison), *spent_line(result.summary), "", page])
