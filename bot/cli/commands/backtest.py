"""The `bullpen backtest` command."""

from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any

import click

from bot.app import backtests
from bot.app.ideas import PORTFOLIO
from bot.cli import options
from bot.cli.output import Line, Result, command_line, go_on_after, progress
from bot.core.text import counted
from bot.simulation.report import summary_blocks


def scope_options(action: options.Action) -> options.Action:
    """Adds the options that `backtest` and `compare` share."""
    added = (
        click.argument("strategy", required=False, metavar="[STRATEGY.py]"),
        click.option("--data", type=options.PRICES, required=True, help="yahoo, a folder of price files, or one file."),
        click.option("--profile", metavar="NAME", help="Default: portfolio for a strategy's file, and else cautious."),
        click.option(
            "--from", "start", type=options.day, metavar="DATE", help="Default: once the strategy has its HISTORY."
        ),
        click.option("--to", "end", type=options.day, metavar="DATE", help="The last day traded."),
        click.option(
            "--symbols", type=options.symbols, metavar="A,B", help="Default: all in the folder, or the approved."
        ),
        click.option(
            "--cash", type=options.amount, metavar="N", help="Default: 100,000, and more of a currency such as yen."
        ),
        click.option("--benchmark", metavar="SYMBOL", help="Default: SPY, or a broad fund in the symbols' currency."),
        options.overrides,
        click.option("--with-model", is_flag=True, help="Research with the desk's model, at a cost."),
        click.option("--estimate", is_flag=True, help="Say what the model could cost, and stop."),
        options.model_options,
    )
    return reduce(lambda wrapped, add: add(wrapped), reversed(added), action)


@options.command
@scope_options
@click.option(
    "--out", type=options.NEW_FOLDER, help="Becomes a desk, with fills.csv and equity.csv. Default: write nothing."
)
@options.shadows(0)
def backtest(root: Path, out: Path | None, shadows: int, with_model: bool, estimate: bool, **given: Any) -> Result:
    """Trade a strategy on recorded prices, by the same rules as on a schedule. It needs no desk."""
    given["desk"] = None if root == Path() else root
    if estimate:
        return cost_result(backtests.estimate_cost(**given))
    given |= {"confirm": confirm_cost, "progress": progress, "only_summary": True}
    result = backtests.backtest(**given, out=out, shadows=shadows, with_model=with_model)
    blocks = summary_blocks([result.figures])
    if result.summary["profile_by_default"]:
        is_unlimited = result.figures.profile == PORTFOLIO and not result.figures.as_written
        text = f"{result.figures.profile}{', which has its limits off' * is_unlimited}. --profile names another."
        blocks.insert(2, Line(text, label="Profile, by default:"))
    if result.scoreboard:
        from bot.cli.commands.score import verdict_blocks

        blocks += verdict_blocks([result.scoreboard])
    blocks += [*spent_line(result.summary), *(Line(warning, "bold yellow") for warning in result.warnings)]
    return Result(result.summary, [*blocks, "", *_saved_files_note(out)])


def _saved_files_note(out: Path | None) -> list[str]:
    if not out:
        return ["--out DIR saves the trades, and what the pages are made from."]
    return [
        f"The journal, the ledger, fills.csv and equity.csv are in {out}.",
        f"For the charts, monthly returns and drawdowns: {command_line('site', '--desk', out, '--out', out / 'site')}",
    ]


def spent_line(summary: dict[str, Any]) -> list[Line]:
    if not (spent := summary.get("spent")):
        return []
    text = f"{counted(spent['calls'], 'call')}, {spent['tokens']:,} tokens, ${Decimal(spent['cost_usd']):.2f}."
    return [Line(text, label="Spent now:")]


def cost_result(cost: backtests.CostEstimate) -> Result:
    figures = {"calls": cost.calls, "tokens": cost.tokens, "cost_usd": cost.cost_usd}
    return Result(figures, [Line(note, "yellow") for note in cost.notes])


def confirm_cost(cost: backtests.CostEstimate) -> None:
    go_on_after(cost.notes)
