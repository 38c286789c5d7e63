"""Leagues whose truth is known: made-up entrants on given prices, scored by the product's own rounds and table."""

import csv
from datetime import UTC, date, datetime
from functools import cached_property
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
        self._moves = world.moves[first - 253 : first - 1]

    @cached_property
    def risks(self):
        """Figures that order the stocks by last year's beta and volatility, which is longer than the league looks."""
        return {"beta": self._moves.mean(axis=1) @ self._moves, "volatility": (self._moves**2).sum(axis=0)}


class World:
    """Its weeks start once there is a year of prices."""

    def __init__(self, days, symbols, sectors, opens, closes):
        self.days, self.symbols, self.sectors, self.open, self.close = days, symbols, sectors, opens, closes
        self.moves = np.diff(np.log(closes), axis=0)
        by_week = groupby(range(len(days)), key=lambda at: days[at].isocalendar()[:2])
        starts = [first for _, rows in by_week if (first := next(rows)) > 253]
        self.weeks = [Week(self, first, end) for first, end in pairwise(starts)]

    def play(self, entrants, first=0, weeks=None, version=VERSION):
        """`entrants` maps each name to a function from a Week to scores. Returns the rounds and their results."""
        rounds, results = [], {}
        for week in self.weeks[first:][:weeks]:
            forecasts = [
                Forecast(name, getattr(score, "kind", "strategy"), "", score(week).tolist())
                for name, score in entrants.items()
            ]
            at = datetime.combine(week.day, datetime.min.time(), UTC)
            rounds.append(Round(version, week.day, at, week.day, self.symbols, self.sectors, week.factors, forecasts))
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


def world_without_alpha(rng, drift, stocks=100, years=2):
    """A stock's expected return is its beta times the market's `drift` a year, and nothing else.

    Sectors differ in beta and move together, stocks of high beta are more volatile, the market has stormy spells,
    and a stock's own moves have fat tails and a quarterly jump.
    """
    days = np.busday_offset("2021-01-04", np.arange(260 * (years + 1) + 5)).astype(date).tolist()
    shape, sectors = (len(days), stocks), rng.integers(11, size=stocks)
    betas = np.linspace(0.6, 1.5, 11)[sectors] + rng.uniform(-0.3, 0.3, stocks)
    storms = np.repeat(rng.choice([0.8, 1.8], len(days) // 21 + 1, p=[0.84, 0.16]), 21)[: len(days), None]
    market = drift / 252 + storms * rng.normal(0, 0.15 / 252**0.5, (len(days), 1))
    own = rng.standard_t(5, shape) * 0.6**0.5 * np.where(rng.random(shape) < 1 / 63, 3, 1)
    own *= (0.006 + 0.007 * betas) * rng.lognormal(0, 0.25, stocks)
    moves = market * betas + rng.normal(0, 0.006, (len(days), 11))[:, sectors] + own
    prices = 100 * np.cumprod(1 + moves.clip(-0.8, 0.8), axis=0)
    return World(days, [f"S{at}" for at in range(stocks)], [f"Sector {at}" for at in sectors], prices, prices)


def noise(rng, world):
    return lambda week: rng.standard_normal(len(world.symbols))


def sticky(rng, world):
    """Keeps its ranks for half a year."""
    kept = rng.standard_normal((len(world.days) // 126 + 1, len(world.symbols)))
    return lambda week: kept[week.first // 126]


def partial(rng, world):
    """A person who answers from a twentieth to a half of the stocks, mostly the same ones."""
    liked = rng.random(len(world.symbols))

    def score(week):
        return np.where(liked < rng.uniform(0.05, 0.5), rng.standard_normal(len(liked)), np.nan)

    score.kind = "outside"
    return score


def by_lot(count, weeks):
    """A strategy that names so many stocks by lot, keeps them for so many weeks, and leaves out the rest."""

    def make(rng, world):
        lots = rng.random((len(world.days) // (5 * weeks) + 1, len(world.symbols))).argsort(axis=1)
        return lambda week: np.where(lots[week.first // (5 * weeks)] < count, 1.0, np.nan)

    return make


def leaning(risk, sign=1, named=None):
    """Ranks by beta or volatility as measured over a year. With `named`, it leaves out all but so many."""

    def score(week):
        values = sign * week.risks[risk]
        return values if named is None else np.where(values >= np.sort(values)[-named], values, np.nan)

    return lambda rng, world: score


def one_sector(rng, world):
    """Names the stocks of one sector, and leaves out the rest."""
    scores = np.where(np.array(world.sectors) == rng.choice(world.sectors), 1.0, np.nan)
    return lambda week: scores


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
