"""Risk and return statistics of daily returns, each with a 95% interval.

Intervals come from a jackknife over a few long blocks. Textbook formulas assume normal, independent days and are too
narrow for markets; a bootstrap would need random numbers, and these figures must recompute exactly. None means "too
early": too few days, or a series that leaves the figure undefined. The risk-free rate is zero, as paper cash earns.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.analytics.returns import Floats, Series, aligned, as_floats

MIN_DAYS = 60  # A statistic needs this many days with a non-zero return. Days spent in cash are no evidence.
STILL = 1e-6  # A smaller return than this is only rounding to the cent, and counts as zero.
BLOCKS = 8
STUDENT_T = 2.3646  # The 97.5th percentile of Student's t with BLOCKS - 1 degrees of freedom.


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float

    def through(self, rising: Callable[[float], float]) -> "Estimate":
        return Estimate(rising(self.value), rising(self.low), rising(self.high))


def volatility_pct(returns: Series, days_a_year: int) -> Estimate | None:
    """The annualized volatility. It is estimated in logarithms, which keeps its interval above zero."""
    daily = _jackknife(lambda own: math.log(_deviation(own)), as_floats(returns))
    return daily.through(lambda log: math.exp(log) * math.sqrt(days_a_year) * 100) if daily else None


def sharpe(returns: Series, days_a_year: int) -> Estimate | None:
    return _jackknife(lambda own: own.mean() / _deviation(own) * math.sqrt(days_a_year), as_floats(returns))


def sortino(returns: Series, days_a_year: int) -> Estimate | None:
    return _jackknife(lambda own: own.mean() / _downside(own) * math.sqrt(days_a_year), as_floats(returns))


def beta(returns: Series, benchmark: Series) -> Estimate | None:
    return _jackknife(_slope, *aligned(returns, benchmark))


def alpha_pct(returns: Series, benchmark: Series, days_a_year: int) -> Estimate | None:
    """The mean daily return that beta does not explain, compounded over a year."""
    daily = _jackknife(lambda own, other: own.mean() - _slope(own, other) * other.mean(), *aligned(returns, benchmark))
    return daily.through(lambda mean: (max(1 + mean, 0) ** days_a_year - 1) * 100) if daily else None


def information_ratio(returns: Series, benchmark: Series, days_a_year: int) -> Estimate | None:
    """None for a desk that stayed in cash, whose ratio would only be minus the benchmark's Sharpe ratio."""
    own, other = aligned(returns, benchmark)
    return sharpe(own - other, days_a_year) if moved(own).sum() >= MIN_DAYS else None


def moved(returns: Floats) -> NDArray[np.bool_]:
    return np.abs(returns) >= STILL


def _jackknife(statistic: Callable[..., float], returns: Floats, *others: Floats) -> Estimate | None:
    if moved(returns).sum() < MIN_DAYS:
        return None
    series = (returns, *others)
    block = np.arange(len(returns)) * BLOCKS // len(returns)
    value = float(statistic(*series))
    without_each = [statistic(*(days[block != left_out] for days in series)) for left_out in range(BLOCKS)]
    margin = STUDENT_T * math.sqrt((BLOCKS - 1) * np.var(without_each))
    return None if math.isnan(value + margin) else Estimate(value, value - margin, value + margin)


def _deviation(returns: Floats) -> float:
    return _as_divisor(returns.std(ddof=1))


def _downside(returns: Floats) -> float:
    return _as_divisor(math.sqrt(np.mean(np.minimum(returns, 0) ** 2)))


def _slope(returns: Floats, benchmark: Floats) -> float:
    covariance = ((benchmark - benchmark.mean()) * returns).sum() / (len(returns) - 1)
    return float(covariance) / _deviation(benchmark) ** 2


def _as_divisor(spread: float) -> float:
    """Returns NaN for a spread that is only rounding noise, since dividing by it would give a huge, false ratio."""
    return float(spread) if spread >= STILL else math.nan
