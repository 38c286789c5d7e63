"""Returns and drawdowns of a value curve.

These are measures, not money, so they are floats; Decimals are accepted. A return is a fraction unless its name ends
in `_pct`. A curve's first point is the starting value, so that the first day's result counts.
"""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Series = Sequence[float] | Sequence[Decimal] | Floats


def as_floats(values: Series | Sequence[Series]) -> Floats:
    """A NaN compares false with everything, so one let in would read as "no drawdown" or "no evidence"."""
    floats = np.asarray(values, dtype=np.float64)
    if not np.isfinite(floats).all():
        raise ValueError("a series holds a value that is not a finite number")
    return floats


def aligned(first: Series, second: Series) -> tuple[Floats, Floats]:
    """Two series of the same days. Left alone, numpy would stretch a single value over the other series."""
    if len(first) != len(second):
        raise ValueError(f"two series must cover the same days, but have {len(first)} and {len(second)} values")
    return as_floats(first), as_floats(second)


def daily_returns(equity: Series, flows: Series | None = None) -> Floats:
    """Time-weighted returns, one fewer than `equity`. `flows[i]` is the net deposit that `equity[i]` first includes.

    Money counts as arriving before the open and leaving after the close. It is then always part of the capital that
    could have earned the day's profit, and funding or emptying an account cannot produce a huge return.
    """
    values, moved = aligned(equity, np.zeros(len(equity)) if flows is None else flows)
    start = values[:-1] + np.maximum(moved[1:], 0)
    end = values[1:] - np.minimum(moved[1:], 0)
    return _ratio(end, start) - 1


def growth_curve(returns: Series) -> Floats:
    """What 1 grows to. With `daily_returns`, it gives an account's curve without its deposits."""
    return np.concatenate(([1.0], np.cumprod(1 + as_floats(returns))))


def total_return_pct(curve: Series) -> float:
    values = as_floats(curve)
    return float(values[-1] / values[0] - 1) * 100 if len(values) and values[0] > 0 else 0.0


def drawdowns(curve: Series) -> Floats:
    """Each point's fall from the highest point so far, as a fraction: zero or negative."""
    values = as_floats(curve)
    return _ratio(values, np.maximum.accumulate(values)) - 1


def max_drawdown_pct(curve: Series) -> float:
    """The deepest fall from a peak: zero or negative."""
    return float(drawdowns(curve).min(initial=0)) * 100


def equal_weight_curve(prices: Sequence[Series] | Floats) -> Floats:
    """What 1 grows to, split equally on the first day and never rebalanced. A row is a day, a column a symbol."""
    table = as_floats(prices)
    if table.ndim != 2 or not table.size or (table[0] <= 0).any():
        raise ValueError("prices must have a row a day and a column a symbol, each with a first price above zero")
    curve: Floats = (table / table[0]).mean(axis=1)
    return curve


def _ratio(value: Floats, base: Floats) -> Floats:
    """An account with nothing in it neither gains nor loses."""
    ratio: Floats = np.divide(value, base, out=np.ones_like(value), where=base > 0)
    return ratio
