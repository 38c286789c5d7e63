"""Leagues whose truth is known: made-up entrants on given prices, scored by the product's own rounds and table."""

import csv
from datetime import UTC, date, datetime
from itertools import groupby, pairwise

import numpy as np

from bot.league.record import VERSION, Forecast, Round
from bot.league.scoring import factors, ranks, settle
from bot.league.table import league_table
from tests.support.closes import price_table


class Week:
    def __init__(self, world, first, end):
        self.first, self.day, self.days = first, world.days[first], world.days[first + 1 : end + 1]
        self.daily = world.open[first + 1 : end + 1] / world.open[first:end] - 1
        self.returns = world.open[end] / world.open[first] - 1
        self.close = world.close[:first]
        self.factors = factors(self.close)


class World:
    """Its weeks start once there is a year of prices."""

    def __init__(self, days, symbols, sectors, opens, closes):
        self.days, self.symbols, self.sectors, self.open, self.close = days, symbols, sectors, opens, closes
        by_week = groupby(range(len(days)), key=lambda at: days[at].isocalendar()[:2])
        starts = [first for _, rows in by_week if (first := next(rows)) > 253]
        self.weeks = [Week(self, first, end) for first, end in pairwise(starts)]

    def play(self, entrants, first=0, weeks=None):
        """`entrants` maps each name to a function from a Week to scores. Returns the rounds and their results."""
        rounds, results = [], {}
        for week in self.weeks[first:][:weeks]:
            forecasts = [Forecast(name, "strategy", "", score(week).tolist()) for name, score in entrants.items()]
            at = datetime.combine(week.day, datetime.min.time(), UTC)
            rounds.append(Round(VERSION, week.day, at, week.day, self.symbols, self.sectors, week.factors, forecasts))
            results[week.day] = settle(rounds[-1], week.days, week.daily)
        return rounds, results

    def table(self, entrants, first=0, weeks=None):
        return league_table(*self.play(entrants, first, weeks))


def real_world(folder):
    with (folder / "sectors.csv").open() as file:
        sectors = {row["symbol"]: row["sector"] for row in csv.DictReader(file) if row["symbol"] != "SPY"}
    with (folder / "daily" / "SPY.csv").open() as file:
        days = [date.fromisoformat(row["date"]) for row in csv.DictReader(file)]
    opens, closes = (price_table(folder, sectors, "1900", "9999", column) for column in ("open", "close"))
    return World(days, list(sectors), list(sectors.values()), opens, closes)


def made_up_world(rng, stocks=60, years=3, momentum=0.0):
    """With `momentum`, last year's winners drift up by that much a day, and its losers down."""
    days = np.busday_offset("2021-01-04", np.arange(252 * years)).astype(date).tolist()
    moves = rng.standard_normal((len(days), stocks)) * rng.uniform(0.01, 0.03, stocks)
    logs = np.cumsum(moves + rng.normal(0, 0.01, (len(days), 1)), axis=0)
    for at in range(253, len(days) if momentum else 0):
        logs[at:] += momentum * 2 * ranks(logs[at - 22] - logs[at - 253]) / stocks
    prices, symbols = 100 * np.exp(logs), [f"S{at}" for at in range(stocks)]
    return World(days, symbols, [f"Sector {at % 5}" for at in range(stocks)], prices, prices)


def noise(rng, world):
    return lambda week: rng.standard_normal(len(world.symbols))


def sticky(rng, world):
    """Keeps its ranks for half a year."""
    kept = rng.standard_normal((len(world.days) // 126 + 1, len(world.symbols)))
    return lambda week: kept[week.first // 126]


def partial(rng, world):
    """Answers from a twentieth to a half of the stocks, mostly the same ones."""
    liked = rng.random(len(world.symbols))
    return lambda week: np.where(liked < rng.uniform(0.05, 0.5), rng.standard_normal(len(liked)), np.nan)


def sector_fan(rng, world):
    favoured = np.array(world.sectors) == rng.choice(world.sectors)
    return lambda week: 3 * favoured + rng.standard_normal(len(favoured))


def planted(rng, rank_ic):
    """Sees the week's ranks through enough noise to leave this rank correlation."""

    def score(week):
        truth = ranks(week.returns)
        weight = rank_ic * np.sqrt(np.pi / 3)  # Ranking a nearly normal score loses that much correlation.
        return weight * truth / truth.std() + np.sqrt(1 - weight**2) * rng.standard_normal(len(truth))

    return score


def disguised_momentum(rng, blur):
    def score(week):
        truth = np.log(week.close[-22] / week.close[-253])
        return np.exp(truth / truth.std() + blur * rng.standard_normal(len(truth)))

    return score
