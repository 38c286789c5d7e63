"""Runs the product's verdict and intervals on returns whose truth is known, and prints Markdown tables."""

import os
import sys
from pathlib import Path

import click
import numpy as np

from bot.analytics.significance import FALSE_ALARM_RATE
from tests.support import luck_worlds as worlds
from tests.support.closes import stock_returns
from tests.support.luck_worlds import YEAR, share_ever, with_skill

POWER_TARGET = 0.80
ORDINARY = {
    "t(4), GARCH": worlds.fat_and_clustered,
    "normal": worlds.normal,
    "t(3), near-integrated GARCH": worlds.very_fat,
    "calm and storm": worlds.calm_and_storm,
    "skew +2, GARCH": worlds.losses_cut,
    "skew -2, GARCH": worlds.gains_cut,
    "stop-loss": worlds.stopped_out,
    "slow start": worlds.slow_start,
    "quarterly gaps down": worlds.earnings_gaps,
}
OUTSIDE_THE_GUARANTEE = {"autocorrelation 0.2": worlds.trending, "hidden crash": worlds.hidden_crash}
COLUMNS = ("World", "No skill: ahead, 2 y", "behind, 2 y", "ahead, 10 y", "behind, 10 y", "IR 3: 2 y", "IR 1: 10 y")


def row(*cells):
    print("|", " | ".join(f"{cell:.1%}" if isinstance(cell, float) else cell for cell in cells), "|", flush=True)


def table(title, columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def measure(name, world, rng, series):
    """Prints a world's row, and says whether it met both two-year targets."""
    short, long = world(rng, (series, 2 * YEAR)), world(rng, (series, 10 * YEAR))
    false_alarms = [share_ever(standing, span) for span in (short, long) for standing in ("ahead", "behind")]
    power = share_ever("ahead", with_skill(short, 3))
    row(name, *false_alarms, power, share_ever("ahead", with_skill(long, 1)))
    return false_alarms[0] <= FALSE_ALARM_RATE and power >= POWER_TARGET


def random_pickers(stocks):
    def world(rng, shape):
        starts = rng.integers(max(len(stocks) - shape[1], 1), size=shape[0])
        return np.array([worlds.picking(rng, stocks[start : start + shape[1]]) for start in starts])

    return world


@click.command(help=f"{__doc__} Exits with 1 if an ordinary world misses a target.")
@click.option("--series", default=1000, type=click.IntRange(10, 10_000), show_default=True, help="Series a cell.")
@click.option("--seed", default=2027, type=click.IntRange(0), show_default=True)
def main(series, seed):
    rng = np.random.default_rng(seed)
    ordinary = dict(ORDINARY)
    if market := os.environ.get("BULLPEN_MARKET"):
        ordinary["random pickers, real prices"] = random_pickers(stock_returns(Path(market)))
    else:
        print("BULLPEN_MARKET names no folder of real prices, so that row is left out.", file=sys.stderr)

    table(f"Share of {series:,} series ever given a verdict: one of two profiles, read weekly, seed {seed}", COLUMNS)
    missed = [name for name, world in ordinary.items() if not measure(name, world, rng, series)]
    table("Outside the guarantee", COLUMNS)
    for name, world in OUTSIDE_THE_GUARANTEE.items():
        measure(name, world, rng, series)

    spans = {"3 months": YEAR // 4, "1 year": YEAR, "2 years": 2 * YEAR, "10 years": 10 * YEAR}
    coverage = [worlds.interval_coverage(rng, (series, days)) for days in spans.values()]
    table("Share of 95% intervals that hold the truth: t(4), GARCH", ("Figure", *spans))
    for figure in coverage[0]:
        row(figure, *(span[figure] for span in coverage))

    if missed:
        sys.exit(f"Over {FALSE_ALARM_RATE:.0%} false alarms or under {POWER_TARGET:.0%} power: {'; '.join(missed)}")


if __name__ == "__main__":
    main(prog_name="scripts/calibrate")
