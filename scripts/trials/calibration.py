"""Runs the product's verdict and intervals on returns whose truth is known, and prints Markdown tables."""

import os
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import bot
from bot.analytics.selection import judge_lead
from bot.analytics.significance import FALSE_ALARM_RATE, standings
from bot.league.table import league_table
from bot.simulation.synthetic import write_market
from tests.support import league_worlds as entrants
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
NO_SKILL = {
    "fresh noise": [entrants.noise] * 5,
    "the same ranks for six months": [entrants.sticky] * 5,
    "only some stocks": [entrants.partial] * 5,
    "a favourite sector": [entrants.sector_fan] * 5,
    "a mix": [entrants.noise, entrants.noise, entrants.sticky, entrants.partial, entrants.sector_fan],
}
MONTHS_TO_FIND = {0.05: 14, 0.10: 7}
GRID = {"limits.trailing_stop_pct": [4, 6, 8, 10, 15, 20], "agents.target_move": [1, 2], "agents.shortlist": [1, 4]}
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


def calibrate_desk(series, seed):
    """Prints the tables of a profile's verdict, and returns the worlds that missed a target."""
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
    return missed


def calibrate_league(leagues, seed):
    """Likewise for the league, with five entrants on real prices."""
    if not (market := os.environ.get("BULLPEN_MARKET")):
        print("BULLPEN_MARKET names no folder of real prices, so the league is left out.", file=sys.stderr)
        return []
    rng, missed = np.random.default_rng(seed), []
    world = entrants.real_world(Path(market) / "broad")

    def play(makers, weeks):
        for first in rng.integers(len(world.weeks) - weeks, size=leagues):
            yield first, {f"entrant{at}": make(rng, world) for at, make in enumerate(makers)}

    columns = ("No skill", "Anyone ahead", "Anyone beyond the formulas", "Any pair decided", "Any interval without 0")
    table(f"Share of {leagues:,} two-year leagues of five that ever got a verdict, read daily, seed {seed}", columns)
    for name, makers in NO_SKILL.items():
        tables = [world.table(field, first, 104) for first, field in play(makers, 104)]
        ahead = np.mean([any(each.first_ahead for each in found.entrants) for found in tables])
        adds = np.mean([any(each.first_beyond_formulas for each in found.entrants) for found in tables])
        decided = np.mean([any(pair.first_decided for pair in found.pairs) for found in tables])
        wrong = np.mean([any(each.rank_ic_low * each.rank_ic_high > 0 for each in found.entrants) for found in tables])
        row(name, ahead, adds, decided, wrong)
        missed += [name] * bool(max(ahead, adds, decided) > FALSE_ALARM_RATE)

    columns = ("Planted", "Measured", "League: median months", "within 2 y", "Desk: median months", "within 2 y")
    table("One entrant with a weekly rank correlation, among four with none, for three years", columns)
    for rank_ic, target in MONTHS_TO_FIND.items():
        measured, league, desk = [], [], []
        for first, field in play([entrants.noise] * 4, 156):
            rounds, results = world.play({"skilled": entrants.planted(rng, rank_ic), **field}, first, 156)
            found = next(each for each in league_table(rounds, results).entrants if each.name == "skilled")
            measured.append(found.rank_ic)
            league.append(months(rounds[0].day, found.first_ahead))
            desk.append(months(rounds[0].day, three_picks_ahead(world.weeks[first:], rounds)))
        cells = [cell for waits in (league, desk) for cell in (median_months(waits), np.mean(np.array(waits) <= 24))]
        row(f"{rank_ic:.2f}", f"{np.mean(measured):.3f}", *cells)
        missed += [f"rank correlation {rank_ic}"] * bool(np.median(league) > target)

    table("Five entrants that are momentum in disguise, for two years", ("Prices", "Anyone ahead", "Said to add"))
    for name in ("real", "made up, with strong momentum"):
        ahead, adds = [], []
        for first in rng.integers(len(world.weeks) - 104, size=leagues // 2):
            prices = world if name == "real" else entrants.made_up_world(rng, 100, momentum=0.002)
            field = {f"blur {blur}": entrants.disguised_momentum(rng, blur) for blur in (0, 0.1, 0.3, 1, 2)}
            found = prices.table(field, first if name == "real" else 0, 104).entrants
            ahead.append(any(each.first_ahead for each in found))
            adds.append(any(each.first_beyond_formulas for each in found))
        row(name, np.mean(ahead), np.mean(adds))
        missed += [f"disguised momentum, {name}"] * bool(np.mean(adds) > FALSE_ALARM_RATE)
    return missed


def calibrate_compare(series, comparisons, seed):
    """Likewise for `compare`: its test on made-up returns, and then the whole command on made-up prices."""
    rng, missed = np.random.default_rng(seed), []

    def share_named(world, days, edge=0.0):
        named = []
        for returns in worlds.variants_of(world, rng, series, days):
            returns[0] += edge / YEAR**0.5 * returns[0].std()
            lead = judge_lead(returns)
            named.append(lead.is_real and (lead.best == 0 or not edge))
        return np.mean(named)

    columns = ("World", "No edge: 1 y", "5 y", "One Sharpe ratio higher by 1: found in 5 y")
    table(f"Share of {series:,} comparisons of 24 correlated variants that name a winner, seed {seed}", columns)
    for name in ("t(4), GARCH", "t(3), near-integrated GARCH", "skew -2, GARCH", "stop-loss"):
        false_alarms = [share_named(ORDINARY[name], years * YEAR) for years in (1, 5)]
        row(name, *false_alarms, share_named(ORDINARY[name], 5 * YEAR, edge=1))
        missed += [f"compare, {name}"] * bool(max(false_alarms) > FALSE_ALARM_RATE)

    table("24 real variants, for a year on 12 made-up stocks with no edge", ("Comparisons", "Named a winner"))
    winners = []
    for market_seed in rng.integers(2**31, size=comparisons):
        with TemporaryDirectory() as folder:
            write_market(Path(folder), date(2024, 3, 1), date(2025, 12, 31), 12, int(market_seed))
            winners.append(bot.compare(folder, vary=GRID, start="2025-01-01").summary["winner"] is not None)
    row(str(comparisons), np.mean(winners))
    return missed + ["compare, real variants"] * bool(np.mean(winners) > FALSE_ALARM_RATE)


def three_picks_ahead(weeks, rounds):
    """When a profile's verdict would first be "ahead", had it held the first entrant's three best stocks each week."""
    days, leads = [], []
    for week, scored in zip(weeks, rounds, strict=False):
        days += week.days
        leads += list(week.daily[:, np.argsort(scored.forecasts[0].scores)[-3:]].mean(axis=1) - week.daily.mean(axis=1))
    history = standings(leads, profiles=2, days_a_year=YEAR)
    return days[history.index("ahead")] if "ahead" in history else None


def months(start, end):
    return (end - start).days / 30.44 if end else np.inf


def median_months(waits):
    return f"{np.median(waits):.1f}" if np.median(waits) < np.inf else "over 36"


@click.command(help=f"{__doc__} Exits with 1 if an ordinary world misses a target.")
@click.option("--only", type=click.Choice(["desk", "league", "compare"]))
@click.option("--series", default=1000, type=click.IntRange(10, 10_000), show_default=True, help="Series a cell.")
@click.option("--leagues", default=200, type=click.IntRange(10, 10_000), show_default=True, help="Leagues a cell.")
@click.option("--comparisons", default=100, type=click.IntRange(1), show_default=True, help="With real variants.")
@click.option("--seed", default=2027, type=click.IntRange(0), show_default=True)
def main(only, series, leagues, comparisons, seed):
    missed = calibrate_desk(series, seed) if only in (None, "desk") else []
    missed += calibrate_league(leagues, seed) if only in (None, "league") else []
    missed += calibrate_compare(series, comparisons, seed) if only in (None, "compare") else []
    if missed:
        sys.exit(f"Too many false alarms, or too little power: {'; '.join(missed)}")


if __name__ == "__main__":
    main(prog_name="scripts/calibrate")
