"""`backtest`."""

from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any

import click

from bot.adapters.brokers.local import STARTING_CASH
from bot.app import backtests
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table, go_on_after, progress
from bot.core.market import CRYPTO
from bot.core.text import counted
from bot.reports.journal import LABELS
from bot.simulation.results import Summary


def scope_options(action: options.Action) -> options.Action:
    """The options that `compare` has too."""
    added = (
        click.option("--data", type=options.DATA, required=True, help="A folder of daily price files, or one file."),
        options.profile,
        click.option(
            "--from", "start", type=options.day, metavar="DATE", help="Earlier bars only warm the indicators."
        ),
        click.option("--to", "end", type=options.day, metavar="DATE", help="The last day traded."),
        click.option("--symbols", type=options.symbols, metavar="A,B", help="Default: all in the folder."),
        click.option("--cash", type=options.amount, default=str(STARTING_CASH), metavar="N", show_default=True),
        options.overrides,
        click.option("--with-model", is_flag=True, help="Research with the desk's model, at a cost."),
        click.option("--estimate", is_flag=True, help="Say what the model could cost, and stop."),
        options.model_options,
    )
    return reduce(lambda wrapped, add: add(wrapped), reversed(added), action)


@options.command
@scope_options
@click.option("--out", type=options.NEW_FOLDER, required=True, help="Becomes a desk, with fills.csv and equity.csv.")
@options.shadows(0)
def backtest(root: Path, out: Path, shadows: int, with_model: bool, estimate: bool, **given: Any) -> Result:
    """Run the real routines, gateway and ledger on recorded prices, under this desk's policy or the shipped one."""
    given["desk"] = None if root == Path() else root
    if estimate:
        return cost_result(backtests.estimate_cost(**given))
    given |= {"confirm": confirm_cost, "progress": progress, "frees_memory": False}
    result = backtests.backtest(**given, out=out, shadows=shadows, with_model=with_model)
    blocks = summary_blocks([result.figures])
    if result.scoreboard:
        from bot.cli.commands.score import verdict_blocks

        blocks += verdict_blocks([result.scoreboard])
    blocks += [*spent_line(result.summary), *(Line(warning, "bold yellow") for warning in result.warnings)]
    return Result(result.summary, [*blocks, f"\nThe journal, the ledger, fills.csv and equity.csv are in {out}."])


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


def summary_blocks(summaries: list[Summary]) -> list[Block]:
    """Backtests of the same prices and days, beside their benchmark."""
    first = summaries[0]
    rows: list[tuple[object, ...]] = [
        (s.profile, f"{s.return_pct:+z.1f}%", f"{s.max_drawdown_pct:z.1f}%", f"{s.mean_exposure_pct:.0f}%", s.fills)
        for s in summaries
    ]
    if first.benchmark_return_pct is not None:
        figures = (f"{first.benchmark_return_pct:+z.1f}%", f"{first.benchmark_max_drawdown_pct:z.1f}%")
        basis = "dividends reinvested" if first.benchmark_basis == "total_return" else "by price alone"
        held = "held" if first.benchmark == CRYPTO.benchmark else basis
        rows.append((f"{first.benchmark}, {held}", *figures, "100%", ""))
    size = f"{counted(first.trading_days, 'trading day')}, {counted(first.symbols, 'symbol')}"
    blocks: list[Block] = [
        Heading(f"{first.first_day} to {first.last_day}: {size}"),
        Line(f"{LABELS[first.label]} Engine: {first.engine}. Strategy: {first.strategy}.", "yellow"),
        Table(("", ">Return", ">Worst fall", ">Invested", ">Fills"), rows),
    ]
    for summary in summaries:
        name = f" ({summary.profile})" if summaries[1:] else ""
        for label, counts in (("Refused", summary.refusals), ("Days with no room", summary.held_back)):
            if counts:
                blocks.append(Line(", ".join(f"{code} {n}" for code, n in counts.items()), label=f"{label}{name}:"))
    blocks.append(Line(first.costs, label="Costs:"))
    if first.benchmark_return_pct is None:
        blocks.append(Line(f"none, as the folder has no prices for {first.benchmark}.", label="Benchmark:"))
    blocks += [Line(rule, label="Rule off:") for rule in first.rules_off]
    return blocks + [Line(note, label="Note:") for summary in summaries[:1] for note in summary.notes]
