"""Runs the product's verdict and intervals on returns whose truth is known, and prints Markdown tables."""

import os
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from msgspec.structs import replace

import bot
from bot.analytics.selection import judge_lead, walk_forward
from bot.analytics.significance import FALSE_ALARM_RATE, standings
from bot.core.calendar import Calendar
from bot.core.market import STOCKS
from bot.core.text import counted
from bot.league.table import league_table
from bot.simulation.synthetic import write_market
from tests.support import league_worlds as entrants
from tests.support import luck_worlds as worlds
from tests.support import timing_worlds as timing
from tests.support.closes import stock_returns
from tests.support.luck_worlds import YEAR, share_ever, with_skill
from tests.support.strategies import STRONGEST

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
NO_ALPHA = {
    "high beta": entrants.leaning("beta"),
    "low beta": entrants.leaning("beta", sign=-1),
    "only the ten highest betas": entrants.leaning("beta", named=10),
    "high volatility": entrants.leaning("volatility"),
    "low volatility": entrants.leaning("volatility", sign=-1),
    "a favourite sector": entrants.sector_fan,
    "only one sector": entrants.one_sector,
    "three stocks by lot each week": entrants.by_lot(3, weeks=1),
    "five stocks by lot each year": entrants.by_lot(5, weeks=52),
}
DRIFTS = {"Rising": 0.25, "Flat": 0.0, "Falling": -0.25}  # The market's return in a year.
# By the prices, the number of stocks and the planted rank correlation. None is a row that has no target.
MONTHS_TO_FIND = {
    ("real", 100, 0.05): 15,
    ("real", 100, 0.10): 7,
    ("made up", 100, 0.05): 15,
    ("made up", 250, 0.05): None,
    ("made up", 500, 0.05): 5,
    ("made up", 500, 0.02): 20,
}
NO_TIMING = {
    "in or out, about weekly": timing.in_or_out(5),
    "in or out, about monthly": timing.in_or_out(21),
    "in or out, about twice a year": timing.in_or_out(126),
    "random weights, about monthly": timing.random_weights,
    "buys once": timing.buys_once,
    "swaps once": timing.swaps_once,
    "turns bold once": timing.turns_bold_once,
}
# On real prices these may truly have paid, so they have a target only in made-up markets.
CHART_RULES = {"buys last month's dips": timing.buys_dips, "buys last year's losers": timing.buys_losers}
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


def calibrate_timing(series, seed):
    """Likewise for a portfolio's verdict."""
    rng, missed = np.random.default_rng(seed), []
    markets = {f"Rising, {counted(count, 'symbol')}": timing.rising(count) for count in (1, 10, 50)}
    if market := os.environ.get("BULLPEN_MARKET"):
        markets["Real funds"] = timing.funds(Path(market) / "funds")
    else:
        print("BULLPEN_MARKET names no folder of real prices, so timing has only made-up ones.", file=sys.stderr)
    title = f"Share of {series:,} portfolios ever ahead in 2 years, and in 10: one profile, read daily, seed {seed}"
    table(title, ("Rule", *markets))
    rules = {**NO_TIMING, **CHART_RULES, "sees next week": timing.sees_next_week}
    shares = np.array(
        [
            [timing.shares_ever_ahead(rng, world, rules.values(), years * YEAR, series) for years in (2, 10)]
            for world in markets.values()
        ]
    )
    for name, cells in zip(rules, shares.transpose(2, 0, 1), strict=True):
        row(name, *("{:.1%}, {:.1%}".format(*cell) for cell in cells))
        for prices, cell in zip(markets, cells, strict=True):
            if rules[name] is timing.sees_next_week:
                is_met = cell.min() >= POWER_TARGET
            else:
                is_met = cell.max() <= FALSE_ALARM_RATE or (name in CHART_RULES and prices == "Real funds")
            missed += [] if is_met else [f"{name} ({prices})"]
    return missed


def calibrate_league(leagues, seed):
    """Likewise for the league. Each table has a random stream of its own."""
    if market := os.environ.get("BULLPEN_MARKET"):
        real = entrants.real_world(Path(market) / "broad")
    else:
        real = None
        print("BULLPEN_MARKET names no folder of real prices, so the league has only made-up ones.", file=sys.stderr)
    streams = np.random.default_rng(seed).spawn(3)
    print(f"\nThe league, seed {seed}")
    missed = league_power(streams[0], real, leagues) + lone_entrants(streams[1], real, leagues)
    return missed + (leagues_of_five(streams[2], real, leagues // 2) if real else [])


def lone_entrants(rng, real, leagues):
    """An entrant that is alone in its league has the lowest bar. The entrants share prices, which saves most work."""

    def verdicts(world, first=0):
        rounds, results = world.play({name: make(rng, world) for name, make in NO_ALPHA.items()}, first, 104)
        rows = (alone(at, rounds, results) for at in range(len(NO_ALPHA)))
        return [(bool(each.first_ahead), bool(each.first_beyond_formulas)) for each in rows]

    shares = {
        name: np.mean([verdicts(entrants.world_without_alpha(rng, drift)) for _ in range(leagues)], axis=0)
        for name, drift in DRIFTS.items()
    }
    if real:
        starts = rng.integers(len(real.weeks) - 104, size=leagues)
        shares["Real prices"] = np.mean([verdicts(real, first) for first in starts], axis=0)
    table(f"Share of {leagues:,} two-year leagues of one entrant: ever ahead, ever said to add", ("Entrant", *shares))
    for at, name in enumerate(NO_ALPHA):
        row(name, *("{:.1%}, {:.1%}".format(*each[at]) for each in shares.values()))
    # On real prices a sector or a style may truly have paid, so only the made-up markets have a target. Among so many
    # cells some would pass it by chance, so one misses only by more than two standard errors.
    most = FALSE_ALARM_RATE + 2 * (FALSE_ALARM_RATE * (1 - FALSE_ALARM_RATE) / leagues) ** 0.5
    return [
        f"{name}, {market.lower()} market"
        for market in DRIFTS
        for name, share in zip(NO_ALPHA, shares[market], strict=True)
        if share.max() > most or shares[market][:, 0].mean() > FALSE_ALARM_RATE
    ]


def alone(at, rounds, results):
    """The table's row for one of the entrants, had it been the only one."""
    own = {
        day: replace(each, books=[each.books[at]], neutral_books=[each.neutral_books[at]])
        for day, each in results.items()
    }
    return league_table([replace(each, forecasts=[each.forecasts[at]]) for each in rounds], own).entrants[0]


def league_power(rng, real, leagues):
    """The bar depends only on how many entrants there are, so all five have the edge and each is a trial."""
    columns = ("Prices", "Stocks", "Planted", "Measured", "Median months", "within 2 y", "Desk: months", "within 2 y")
    table(f"Time to find a weekly rank correlation, in {leagues // 4:,} leagues of five", columns)
    missed = []
    for (prices, stocks, rank_ic), target in MONTHS_TO_FIND.items():
        if prices == "real" and not real:
            continue
        measured, league, desk = [], [], []
        for _ in range(leagues // 4):
            world = real if prices == "real" else entrants.world_without_alpha(rng, 0.08, stocks)
            first = rng.integers(len(world.weeks) - 103)
            rounds, results = world.play({name: entrants.planted(rng, rank_ic) for name in "abcde"}, first, 104)
            for found in league_table(rounds, results).entrants:
                measured.append(found.rank_ic)
                league.append(months(rounds[0].day, found.first_ahead))
            desk.append(months(rounds[0].day, three_picks_ahead(world.weeks[first:], rounds)))
        cells = [cell for waits in (league, desk) for cell in (median_months(waits), np.mean(np.isfinite(waits)))]
        row(prices, str(stocks), f"{rank_ic:.2f}", f"{np.mean(measured):.3f}", *cells)
        missed += [f"{rank_ic} on {stocks} {prices} stocks"] * bool(target and np.median(league) > target)
    return missed


def leagues_of_five(rng, world, leagues):
    """False alarms among five entrants on real prices."""
    missed = []

    def play(makers, weeks):
        for first in rng.integers(len(world.weeks) - weeks, size=leagues):
            yield first, {f"entrant{at}": make(rng, world) for at, make in enumerate(makers)}

    columns = ("No skill", "Anyone ahead", "Anyone beyond the formulas", "Any pair decided", "Any interval without 0")
    table(f"Share of {leagues:,} two-year leagues of five that ever got a verdict, read daily", columns)
    for name, makers in NO_SKILL.items():
        tables = [world.table(field, first, 104) for first, field in play(makers, 104)]
        ahead = np.mean([any(each.first_ahead for each in found.entrants) for found in tables])
        adds = np.mean([any(each.first_beyond_formulas for each in found.entrants) for found in tables])
        decided = np.mean([any(pair.first_decided for pair in found.pairs) for found in tables])
        wrong = np.mean([any(each.rank_ic_low * each.rank_ic_high > 0 for each in found.entrants) for found in tables])
        row(name, ahead, adds, decided, wrong)
        missed += [name] * bool(max(ahead, adds, decided) > FALSE_ALARM_RATE)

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


def calibrate_search(series, comparisons, seed):
    """Likewise for a search of 240 momentum rules: quickly on returns alone, and then by the whole command."""
    rng = np.random.default_rng(seed)
    calendar = [session.day for session in Calendar(STOCKS).sessions(date(2016, 1, 1), date(2025, 12, 31))]

    def on_returns(years, drift):
        days = calendar[: years * YEAR]
        returns = worlds.momentum_search(rng, len(days), drift)
        lead, walk = judge_lead(returns), walk_forward(returns, days, YEAR)
        growths = np.prod(1 + returns[:, walk.years[0][0] :], axis=1)
        return lead.is_real, *(100 * (growth - growths.mean()) for growth in (walk.growth[-1], growths[lead.best]))

    def by_command():
        with TemporaryDirectory() as folder:
            write_market(
                prices := Path(folder, "prices"), date(2023, 1, 1), date(2025, 12, 31), 20, rng.integers(2**31)
            )
            (idea := Path(folder, "idea.py")).write_text(STRONGEST)
            vary = {"params.days": worlds.LOOKBACKS, "params.top": worlds.TOPS}
            found = bot.compare(prices, strategy=idea, vary=vary, start="2024-01-01").comparison
        walk = found.walk_forward
        return bool(found.winner), *(
            each.return_pct - walk.average.return_pct for each in (walk.chosen, walk.hindsight)
        )

    def is_met(name, trials):
        """Prints a row. A lead of under three standard errors is taken for none."""
        named, *leads = np.array(trials, float).T
        errors = [each.std(ddof=1) / len(each) ** 0.5 for each in leads]
        cells = (f"{each.mean():+.1f} ± {error:.1f}" for each, error in zip(leads, errors, strict=True))
        row(name, f"{len(trials):,}", named.mean(), *cells)
        return named.mean() <= FALSE_ALARM_RATE and leads[0].mean() <= 3 * errors[0]

    title = f"240 variants with no edge, seed {seed}. A lead is in points of return over the average variant"
    table(title, ("Prices", "Trials", "Named a winner", "The walk-forward's lead", "Hindsight's lead"))
    missed = []
    for years, drift in ((2, 0.0), (2, 0.08), (5, 0.0), (5, 0.08), (10, 0.0)):
        name = f"{years} years, rising {drift:.0%} a year"
        missed += [] if is_met(name, [on_returns(years, drift) for _ in range(series)]) else [f"search, {name}"]
    name = "2 years, by the whole command"
    return missed + ([] if is_met(name, [by_command() for _ in range(comparisons)]) else [f"search, {name}"])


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
    return f"{np.median(waits):.1f}" if np.median(waits) < np.inf else "over 24"


@click.command(help=f"{__doc__} Exits with 1 if an ordinary world misses a target.")
@click.option("--only", type=click.Choice(["desk", "timing", "league", "compare", "search"]))
@click.option("--series", default=1000, type=click.IntRange(10, 10_000), show_default=True, help="Series a cell.")
@click.option("--leagues", default=400, type=click.IntRange(10, 10_000), show_default=True, help="Leagues a cell.")
@click.option("--comparisons", default=100, type=click.IntRange(2), show_default=True, help="With real variants.")
@click.option("--seed", default=2027, type=click.IntRange(0), show_default=True)
def main(only, series, leagues, comparisons, seed):
    missed = calibrate_desk(series, seed) if only in (None, "desk") else []
    missed += calibrate_timing(series, seed) if only in (None, "timing") else []
    missed += calibrate_league(leagues, seed) if only in (None, "league") else []
    missed += calibrate_compare(series, comparisons, seed) if only in (None, "compare") else []
    missed += calibrate_search(series, comparisons, seed) if only in (None, "search") else []
    if missed:
        sys.exit(f"Too many false alarms, or too little power: {'; '.join(missed)}")


if __name__ == "__main__":
    main(prog_name="scripts/calibrate")
