"""Simulated daily returns with no skill in them, for calibrating the verdict and the intervals.

A world takes a generator and a shape (series, days), and gives returns with a true mean of 0 and deviation of DAILY.
"""

import numpy as np

from bot.analytics import statistics
from bot.analytics.significance import standings

YEAR = 252
DAILY = 0.005
BURN_IN = 250


def student(rng, shape, degrees):
    return rng.standard_t(degrees, shape) * np.sqrt((degrees - 2) / degrees)


def garch(draw, shape, reaction=0.08, memory=0.90):
    """GARCH(1,1) on shocks of variance 1: the shocks, and each day's true deviation."""
    shocks = draw((shape[1] + BURN_IN, shape[0]))
    variance = np.ones_like(shocks)
    for day in range(1, len(shocks)):
        variance[day] = 1 - reaction - memory + (reaction * shocks[day - 1] ** 2 + memory) * variance[day - 1]
    return shocks[BURN_IN:].T, np.sqrt(variance[BURN_IN:].T) * DAILY


def clustered(draw, shape, **persistence):
    return np.multiply(*garch(draw, shape, **persistence))


def fat_and_clustered(rng, shape):
    return clustered(lambda size: student(rng, size, 4), shape)


def normal(rng, shape):
    return rng.normal(0, DAILY, shape)


def very_fat(rng, shape):
    return clustered(lambda size: student(rng, size, 3), shape, reaction=0.12, memory=0.87)


def calm_and_storm(rng, shape):
    """Spells of some 100 days, four times as wild in a storm."""
    storm = (np.cumsum(rng.random(shape) < 0.01, axis=1) + rng.integers(2, size=(shape[0], 1))) % 2
    return student(rng, shape, 5) * (1 + 3 * storm) / np.sqrt(8.5) * DAILY


def losses_cut(rng, shape):
    """Skew +2: many small losses and a few large gains, as stops give."""
    return clustered(lambda size: rng.exponential(size=size) - 1, shape)


def gains_cut(rng, shape):
    """Skew -2: many small gains and a few large losses, as profit targets give."""
    return -losses_cut(rng, shape)


def stopped_out(rng, shape):
    """A holding that is sold once it is two daily deviations down, and bought again every 20 days."""
    moves = fat_and_clustered(rng, shape)
    for start in range(0, shape[1], 20):
        spell = moves[:, start : start + 20]
        spell[:, 1:] *= np.minimum.accumulate(spell.cumsum(axis=1), axis=1)[:, :-1] > -2 * DAILY
    return moves * DAILY / moves.std()


def slow_start(rng, shape):
    """A desk that trades at a tenth of its size for three months."""
    size = np.where(np.arange(shape[1]) < 63, 0.1, 1)
    return fat_and_clustered(rng, shape) * size / np.sqrt(np.mean(size**2))


def with_crashes(rng, shape, every, depth):
    crashes = ((rng.random(shape) < 1 / every) - 1 / every) * depth
    return (rng.normal(size=shape) - crashes) / np.sqrt(1 + depth**2 / every * (1 - 1 / every)) * DAILY


def earnings_gaps(rng, shape):
    """A loss of six ordinary deviations about once a quarter, paid for by the other days."""
    return with_crashes(rng, shape, every=63, depth=6)


def hidden_crash(rng, shape):
    """A loss of 50 ordinary deviations about once in two years. Until it comes, this is the same as skill."""
    return with_crashes(rng, shape, every=500, depth=50)


def trending(rng, shape):
    """Each day is correlated 0.2 with the day before, as stale prices would make it."""
    moves = fat_and_clustered(rng, (shape[0], shape[1] + 1))
    return (moves[:, 1:] + 0.21 * moves[:, :-1]) / np.hypot(1, 0.21)


def with_skill(series, information_ratio):
    """The edge is scaled to each series' own deviation. Under fat tails most series are calmer than DAILY, so an edge
    scaled to that would be easier to find than its ratio says."""
    return series + information_ratio / np.sqrt(YEAR) * series.std(axis=-1, keepdims=True)


def weekly_standings(active):
    """What a reader of one of two profiles is told, week by week."""
    return standings(active, profiles=2, days_a_year=YEAR)[4::5]


def share_ever(standing, series):
    return np.mean([standing in weekly_standings(active) for active in series])


def picking(rng, stock_returns, foresight=False):
    """Five stocks a week, less all of them in equal weight: picked at random, or by looking at the week's prices."""
    weeks = stock_returns[: len(stock_returns) // 5 * 5].reshape(-1, 5, stock_returns.shape[1])
    scores = weeks.sum(axis=1, keepdims=True) if foresight else rng.random((len(weeks), 1, weeks.shape[2]))
    picked = np.take_along_axis(weeks, np.argsort(scores)[:, :, -5:], axis=2)
    return (picked.mean(axis=2) - weeks.mean(axis=2)).ravel()


def interval_coverage(rng, shape):
    """How often each interval holds the truth, for a book with a beta of 0.6 in a fat-tailed, clustered market."""
    market_shocks, deviation = garch(lambda size: student(rng, size, 4), shape)
    # Both parts share their storms, which is what makes a textbook interval for beta too narrow.
    noise = (0.6 * market_shocks + 0.8 * student(rng, shape, 4)) * deviation
    drift, root_year = DAILY / np.sqrt(YEAR), np.sqrt(YEAR)
    books, markets = noise + drift, market_shocks * deviation
    downside = np.sqrt(np.mean(np.minimum(books, 0) ** 2))
    held = []
    for book, market, deviations in zip(books, markets, deviation, strict=True):
        volatility = statistics.volatility_pct(book, YEAR)
        checks = {
            "volatility of the period": (volatility, np.sqrt(np.mean(deviations**2)) * root_year * 100),
            "long-run volatility": (volatility, DAILY * root_year * 100),
            "Sharpe": (statistics.sharpe(book, YEAR), 1),
            "Sortino": (statistics.sortino(book, YEAR), drift / downside * root_year),
            "beta": (statistics.beta(book, market), 0.6),
            "alpha": (statistics.alpha_pct(book, market, YEAR), ((1 + drift) ** YEAR - 1) * 100),
            "information ratio": (statistics.information_ratio(book, market, YEAR), 1 / np.hypot(0.4, 0.8)),
        }
        held.append([estimate.low <= truth <= estimate.high for estimate, truth in checks.values()])
    return dict(zip(checks, np.mean(held, axis=0), strict=True))


def variants_of(world, rng, trials, days):
    """Each trial's 24 variants of equal merit, by [variant, day]: one market, four families of twins, unequal sizes."""
    for done in range(0, trials, 50):
        for drawn in world(rng, (min(50, trials - done) * 29, days)).reshape(-1, 29, days):
            market, families, own = drawn[0], drawn[1:5], drawn[5:]
            likeness = rng.uniform(0.1, 0.6, (24, 1))
            yield rng.uniform(0.3, 1.5, (24, 1)) * (market + 0.5 * families[np.arange(24) % 4] + likeness * own)


LOOKBACKS, TOPS = range(10, 250, 10), range(1, 11)


def momentum_search(rng, days, drift, stocks=30):
    """The returns of 240 monthly momentum rules, by [variant, day]. No stock's past foretells it."""
    moves = student(rng, (YEAR + days, stocks + 1), 4) / np.sqrt(YEAR)
    market = drift / YEAR + 0.16 * moves[:, 0]
    daily = np.maximum(market[:, None] + rng.uniform(0.15, 0.35, stocks) * moves[:, 1:], -0.9)
    prices, months = np.cumprod(1 + daily, axis=0), np.arange(YEAR, YEAR + days, 21)
    order = np.argsort([prices[months - 1 - back] / prices[months - 1] for back in LOOKBACKS])[:, :, : max(TOPS)]
    held = daily[np.arange(YEAR, YEAR + days)[:, None], order[:, np.arange(days) // 21]]
    return (held.cumsum(axis=2) / TOPS).transpose(0, 2, 1).reshape(-1, days)
