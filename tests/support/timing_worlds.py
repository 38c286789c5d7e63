"""Markets and rules whose timing skill is known. Returns and weights are by [day, symbol]."""

from datetime import date
from itertools import pairwise

import numpy as np

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed
from bot.adapters.files.folder import load_dataset
from bot.analytics.significance import standings
from bot.analytics.timing import SUMS, WARM_UP_DAYS, timing_leads
from bot.core.actions import Returns
from bot.core.calendar import shared_calendar
from tests.support.luck_worlds import YEAR, fat_and_clustered


def funds(folder):
    """A world of random stretches of these funds' real returns, from open to open."""
    dataset, calendar = load_dataset(folder), shared_calendar("stocks")
    first = max(bars.days[0] for bars in dataset.bars.values())
    days, symbols = [date.fromordinal(day) for day in dataset.bars["SPY"].days if day >= first], sorted(dataset.bars)
    feed = RecordedFeed(dataset, SimulatedClock(calendar.at(days[-1])), calendar)
    returns = Returns(feed, symbols, days).over(symbols, list(pairwise(days)), "open", "open")

    def world(rng, days):
        start = rng.integers(len(returns) - days + 1)
        return returns[start : start + days]

    return world


def rising(symbols, yearly=0.25):
    """Fat tails and storms, with betas from 0 to 2 on a market that gains so much a year. Nothing can be foreseen."""

    def world(rng, days):
        noise = fat_and_clustered(rng, (symbols + 1, days)).T
        noise /= noise.std()
        betas = np.linspace(0, 2, symbols) if symbols > 1 else 1
        return (yearly / YEAR + 0.01 * noise[:, :1]) * betas + 0.01 * noise[:, 1:]

    return world


def _held_for(days, rng, choices):
    """Moves on to another row of `choices` at random, about once in so many days."""
    return choices[np.cumsum(rng.random(len(choices)) < 1 / days) % len(choices)]


def in_or_out(days):
    def rule(rng, returns):
        choices = np.zeros(returns.shape)
        choices[rng.integers(2) :: 2, rng.integers(returns.shape[1])] = 1
        return _held_for(days, rng, choices)

    return rule


def random_weights(rng, returns):
    return _held_for(21, rng, rng.dirichlet(np.full(returns.shape[1] + 1, 0.3), len(returns))[:, 1:])


def _once(rng, returns, before, after):
    return np.where(np.arange(len(returns))[:, None] < rng.integers(WARM_UP_DAYS + 1, len(returns)), before, after)


def buys_once(rng, returns):
    return _once(rng, returns, 0, rng.permutation(np.eye(returns.shape[1])[0]))


def swaps_once(rng, returns):
    """From one symbol or cash, to another or cash."""
    return _once(rng, returns, *rng.permutation(np.eye(returns.shape[1] + 1))[:2, 1:])


def turns_bold_once(rng, returns):
    """From the calmer half of the symbols to the wilder half."""
    is_wild = returns.std(axis=0) >= np.median(returns.std(axis=0))
    return _once(rng, returns, ~is_wild / is_wild.sum(), is_wild / is_wild.sum())


def _past(returns, days):
    totals = np.vstack((np.zeros((days + 1, returns.shape[1])), returns.cumsum(axis=0)))
    return (totals[days:] - totals[:-days])[:-1]


def buys_dips(rng, returns):
    return (_past(returns, 21) < 0) / returns.shape[1]


def buys_losers(rng, returns):
    """The tenth of the symbols that did worst over the last year."""
    past = _past(returns, 250)
    chosen = past <= np.quantile(past, 0.1, axis=1, keepdims=True)
    return chosen / chosen.sum(axis=1, keepdims=True)


def sees_next_week(rng, returns):
    weeks = np.add.reduceat(returns, np.arange(0, len(returns), 5))
    return np.repeat(weeks > 0, 5, axis=0)[: len(returns)] / returns.shape[1]


def leads_of(weights, returns):
    """The first days only warm the averages up, as in the product."""
    judged = np.where(np.arange(len(returns))[:, None] < WARM_UP_DAYS, np.nan, weights)
    return timing_leads(judged, returns, np.zeros((SUMS, returns.shape[1])))[0][WARM_UP_DAYS:]


def shares_ever_ahead(rng, world, rules, days, trials):
    """For each rule. The verdict is read daily, and as that of a desk's only profile, which has the lowest bar."""

    def is_ever_ahead(rule, returns):
        return "ahead" in standings(leads_of(rule(rng, returns), returns), profiles=1, days_a_year=YEAR)

    markets = (world(rng, WARM_UP_DAYS + days) for _ in range(trials))
    return np.mean([[is_ever_ahead(rule, returns) for rule in rules] for returns in markets], axis=0)
