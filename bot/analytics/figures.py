"""The usual figures of an equity curve, defined as empyrical and quantstats define them, with a risk-free rate of 0."""

from collections.abc import Sequence
from datetime import date
from math import sqrt
from typing import Any

import numpy as np
from msgspec import Struct

from bot.analytics.returns import Series, as_floats, drawdowns
from bot.analytics.statistics import MIN_DAYS, STILL
from bot.core.text import rounded_pct

SHORT_YEAR_DAYS = 4  # A record this many trading days short of a year still gets a CAGR, as holidays vary.


class Figures(Struct, kw_only=True):
    """A figure is None where it is unknown or undefined, such as the Sharpe ratio of an account that never moved."""

    return_pct: float
    cagr_pct: float | None
    volatility_pct: float | None
    sharpe: float | None
    max_drawdown_pct: float
    turnover_pct: float | None = None
    mean_exposure_pct: float | None = None
    fills: int | None = None

    def figures(self) -> dict[str, Any]:
        """Only the fields above, without those that a subclass adds."""
        return {name: getattr(self, name) for name in Figures.__struct_fields__}


class Drawdown(Struct, frozen=True):
    depth_pct: float
    peak: date
    trough: date
    recovered: date | None  # The first close at or above the peak. None if there has been none yet.


def figures_of(curve: Series, days_a_year: int, **more: Any) -> Figures:
    """`curve` starts with the opening value. `more` holds the figures that a curve cannot give."""
    values = as_floats(curve)
    returns = np.divide(np.diff(values), values[:-1], out=np.zeros(len(values) - 1), where=values[:-1] > 0)
    deviation = float(returns.std(ddof=1)) if len(returns) > 1 else None
    cagr = cagr_pct(float(values[-1] / values[0]), len(returns), days_a_year)
    sharpe = float(returns.mean()) / deviation * sqrt(days_a_year) if deviation and deviation >= STILL else None
    return Figures(
        return_pct=rounded_pct(100 * float(values[-1] / values[0] - 1)),
        cagr_pct=cagr and rounded_pct(cagr),
        volatility_pct=deviation and rounded_pct(100 * deviation * sqrt(days_a_year)),
        sharpe=sharpe and round(sharpe, 6),
        max_drawdown_pct=rounded_pct(100 * float((values / np.maximum.accumulate(values)).min() - 1)),
        **more,
    )


def benchmark_figures(curve: Series, days_a_year: int) -> Figures | None:
    """A benchmark is bought once and held in full. None if it has no price."""
    return figures_of(curve, days_a_year, turnover_pct=0.0, mean_exposure_pct=100.0) if len(curve) > 1 else None


def cagr_pct(growth: float, days: int, days_a_year: int) -> float | None:
    """The CAGR, or None for less than a year, since annualizing a few lucky weeks would mislead."""
    return float(max(growth, 0) ** (days_a_year / days) - 1) * 100 if days >= days_a_year - SHORT_YEAR_DAYS else None


def turnover_pct(traded: float, equities: Sequence[float], days_a_year: int) -> float | None:
    """Annualized turnover: half of the amount bought and sold, over the mean of the closing `equities`."""
    equity_days = sum(equities)
    return 100 * traded / 2 / equity_days * days_a_year if len(equities) >= MIN_DAYS and equity_days > 0 else None


def period_returns_pct(periods: Sequence[int], growth: Sequence[float]) -> dict[int, float]:
    """The return in each period. For each close, `periods` has its period, such as its year, and `growth` its value."""
    ends = dict(zip(periods, growth, strict=True))
    starts = zip(ends, [1.0, *ends.values()], strict=False)
    return {period: 100 * (ends[period] / start - 1) if start > 0 else 0.0 for period, start in starts}


def deepest_drawdowns(days: Sequence[date], growth: Sequence[float], count: int) -> list[Drawdown]:
    """The `count` deepest drawdowns, deepest first. Each runs from a peak to its recovery, so none overlap."""
    falls = np.array(drawdowns([1.0, *growth])[1:])
    edges = np.flatnonzero(np.diff(falls < 0, prepend=False, append=False)).tolist()
    found = []
    for first, end in zip(edges[::2], edges[1::2], strict=True):
        trough, recovered = first + int(falls[first:end].argmin()), days[end] if end < len(days) else None
        found.append(Drawdown(100 * float(falls[trough]), days[max(first - 1, 0)], days[trough], recovered))
    return sorted(found, key=lambda each: each.depth_pct)[:count]
