"""The `bullpen drill` command."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

import click

from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table, progress
from bot.simulation.drill.invariants import VIOLATIONS
from bot.simulation.drill.scenario import Campaign, run_seeds
from bot.simulation.drill.venue_spec import VENUES

SEEDS = 300
MOST_SEEDS = 1_000_000


@options.command
@click.option("--seeds", type=click.IntRange(1, MOST_SEEDS), metavar="N", help=f"How many. Default: {SEEDS}.")
@click.option("--seed", type=click.IntRange(0), metavar="S", help="Replay this one, or with --seeds start from it.")
@click.option("--venue", type=click.Choice(list(VENUES)), default="alpaca", show_default=True, help="Whose traits.")
def drill(root: Path, seeds: int | None, seed: int | None, venue: str) -> Result:
    """Run the real routines and gateway under seeded crashes, races and broker faults.

    It needs no key and reads no desk. The first seed that fails is told step by step. A seed replays exactly under the
    same version of Bullpen.

    In each seed a random agent plans trades for two days with no regard for the limits. Every fourth seed is a
    portfolio of random weights, with limits on or off. Meanwhile runs die and overlap, the broker and git fail,
    companies split and merge, and the owner trades, moves money and edits the switch. The owner's trades, moved money,
    halts and corporate actions are drilled only with Alpaca's traits.
    """
    first, count = seed or 0, seeds or (SEEDS if seed is None else 1)
    with progress("Drilling", count) as advance:
        campaign = run_seeds(range(first, first + count), VENUES[venue], on_seed=advance)
    shown, failing = campaign.shown, campaign.failing_seeds
    assert shown
    told = shown.trace if failing or count == 1 else []
    trace = [f"{at:%Y-%m-%d %H:%M:%S} {text}" for at, text in told]
    data = {
        "seeds": campaign.seeds,
        "faults_injected": campaign.faults.total(),
        "violations": campaign.violations.total(),
        "faults": dict(sorted(campaign.faults.items())),
        "exercised": dict(sorted(campaign.exercised.items())),
        "refusals": dict(sorted(campaign.refusals.items())),
        "violations_by_code": dict(campaign.violations),
        "failing_seeds": failing,
        "trace": trace,
    }
    blocks: list[Block] = [Heading(f"Seed {shown.seed}, in UTC"), "\n".join(trace), ""] if trace else []
    return Result(data, [*blocks, _counts(campaign), "", *_verdict(campaign, venue)], "failed" if failing else "ok")


def _counts(campaign: Campaign) -> Table:
    def cells(counts: Counter[str]) -> list[tuple[str, str]]:
        return [(name, f"{count:,}") for name, count in counts.most_common() if count]

    columns = map(cells, (campaign.faults, campaign.exercised, campaign.refusals))
    rows = [(*a, *b, *c) for a, b, c in zip_longest(*columns, fillvalue=("", ""))]
    return Table(("Fault", ">Times", "Exercised", ">Times", "Buys refused by", ">Times"), rows)


def _verdict(campaign: Campaign, venue: str) -> list[Block]:
    totals = f"Seeds: {campaign.seeds:,}. Faults: {campaign.faults.total():,}."
    if not campaign.failing_seeds:
        return [Line(f"{totals} No violation.", "green")]
    replay = f"bullpen drill --seed {campaign.failing_seeds[0]}" + ("" if venue == "alpaca" else f" --venue {venue}")
    return [
        *(Line(VIOLATIONS[code], "red", label=f"{code} × {count:,}:") for code, count in campaign.violations.items()),
        Line(f"{totals} Failing seeds: {len(campaign.failing_seeds):,}. To replay the first: {replay}", "red"),
    ]
