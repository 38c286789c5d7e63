from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from bot.adapters.brokers.local import STARTING_CASH
from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE
from bot.app.profiles import count_profiles, find_profile, require_desk
from bot.cli import options
from bot.cli.model_backtest import ModelBacktest
from bot.cli.model_options import ModelChoice, model_options
from bot.cli.output import Block, Heading, Line, Result, Table, progress
from bot.cli.scoreboards import verdict_blocks
from bot.core.errors import BadInput
from bot.core.market import CRYPTO
from bot.core.money import cents
from bot.core.text import counted
from bot.reports.journal import LABELS
from bot.reports.scoreboard import Scoreboard
from bot.simulation.backtest import Backtest, DateRange
from bot.simulation.results import Summary, check_out, save_desk, save_tables, summarise
from bot.simulation.shadows.advance import score_backtest


@click.command()
@click.option("--data", type=options.FOLDER, required=True, help="A folder of daily price files.")
@options.profile
@click.option("--out", type=options.NEW_FOLDER, required=True, help="Becomes a desk, with fills.csv and equity.csv.")
@click.option("--from", "first", type=options.day, metavar="DATE", help="Earlier bars only warm the indicators.")
@click.option("--to", "last", type=options.day, metavar="DATE", help="The last day traded.")
@click.option("--symbols", type=options.symbols, metavar="A,B", help="Default: all in the folder.")
@click.option("--cash", type=options.amount, default=str(STARTING_CASH), metavar="N", show_default=True)
@options.shadows(0)
@click.option("--with-model", is_flag=True, help="Research with the desk's model, at a cost. Default: the heuristic.")
@model_options
@click.option("--estimate", is_flag=True, help="Say what the model could cost, and stop.")
@options.desk_command
def backtest(
    root: Path,
    data: Path,
    profile: str,
    out: Path,
    first: date | None,
    last: date | None,
    symbols: list[str] | None,
    cash: Decimal,
    shadows: int,
    with_model: bool,
    estimate: bool,
    **model: Any,
) -> Result:
    """Run the real routines, gateway and ledger on recorded prices, under this desk's policy or the shipped one."""
    if root != Path():
        require_desk(root)
    home = root if (root / "policy").is_dir() else TEMPLATE
    choice = ModelChoice(**model)
    chosen = choice.over(find_profile(home, profile))
    check_out(out, [chosen.name])
    dataset = load_dataset(data, [*symbols, chosen.market.benchmark] if symbols else None)
    if missing := [symbol for symbol in symbols or () if symbol not in dataset.bars]:
        raise BadInput(f"{data} has no prices for {', '.join(missing)}.")
    if cash != cents(cash):
        raise BadInput(f"--cash {cash} is not a whole number of cents.")
    make = partial(Backtest, dataset, chosen, DateRange(first, last), symbols, cash)
    paid = ModelBacktest(root, chosen, make) if with_model or estimate or choice.names_a_model else None
    test = paid.test if paid else make()
    if paid and estimate:
        return Result(*paid.estimate())
    if paid:
        paid.announce()
    with progress(f"Trading {chosen.name}", len(test.sessions)) as advance:
        (paid or test).run(advance)
    boards = score_backtests([test], shadows, home)
    save_desk(test, out, home / "policy")
    save_tables(test, out)
    summary = summarise(test)
    spent, warnings = paid.outcome() if paid else ({}, [])
    blocks = [
        *summary_blocks([summary]),
        *verdict_blocks(boards),
        *warnings,
        f"\nThe journal, the ledger, fills.csv and equity.csv are in {out}.",
    ]
    verdict = boards[0].verdict if boards else None
    return Result({**msgspec.structs.asdict(summary), **spent, "verdict": verdict, "out": str(out)}, blocks)


def score_backtests(tests: list[Backtest], pickers: int, home: Path) -> list[Scoreboard]:
    """Runs the shadow books, if any were asked for. `home` holds the policy."""
    if not pickers:
        return []
    with progress("Running the shadow books", sum(len(test.sessions) for test in tests)) as advance:
        return [score_backtest(test, pickers, count_profiles(home), advance) for test in tests]


def summary_blocks(summaries: list[Summary]) -> list[Block]:
    """Backtests of the same prices and days, beside their benchmark."""
    first = summaries[0]
    rows: list[tuple[object, ...]] = [
        (s.profile, f"{s.return_pct:+z.1f}%", f"{s.max_drawdown_pct:z.1f}%", f"{s.mean_exposure_pct:.0f}%", s.fills)
        for s in summaries
    ]
    if first.benchmark_return_pct is not None:
        figures = (f"{first.benchmark_return_pct:+z.1f}%", f"{first.benchmark_max_drawdown_pct:z.1f}%")
        held = "held" if first.benchmark == CRYPTO.benchmark else "dividends reinvested"
        rows.append((f"{first.benchmark}, {held}", *figures, "100%", ""))
    size = f"{counted(first.trading_days, 'trading day')}, {counted(first.symbols, 'symbol')}"
    blocks: list[Block] = [
        Heading(f"{first.first_day} to {first.last_day}: {size}"),
        Line(f"{LABELS[first.label]} Engine: {first.engine}.", "yellow"),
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
