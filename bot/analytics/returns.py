"""Returns and drawdowns of a value curve.

These are measures, not money, so they are floats; Decimals are accepted. A return is a fraction unless its name ends
in `_pct`. A curve's first point is the starting value, so that the first day's result counts.

Curves are plain lists: a review measures five days at a time, on which numpy's overhead is many times the work.
"""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate
from math import isfinite

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Series = Sequence[float] | Sequence[Decimal] | Floats
# NaN is refused because it compares false with everything, and would read as "no drawdown" or "no evidence".
_NOT_FINITE = "a series holds a value that is not a finite number"


def as_floats(values: Series) -> Floats:
    floats = np.asarray(values, dtype=np.float64)
    if not np.isfinite(floats).all():
        raise ValueError(_NOT_FINITE)
    return floats


def aligned(first: Series, second: Series) -> tuple[Floats, Floats]:
    """Converts two series to arrays. Unequal lengths are refused, since numpy would broadcast a single value."""
    _require_same_days(first, second)
    return as_floats(first), as_floats(second)


def daily_returns(equity: Series, flows: Series | None = None, left_out: Series | None = None) -> list[float]:
    """Time-weighted returns, one fewer than `equity`. `flows[i]` is the net deposit that `equity[i]` first includes.

    Money counts as arriving before the open and leaving after the close. It is then always part of the capital that
    could have earned the day's profit, and funding or emptying an account cannot produce a huge return.
    `left_out[i]` is a part of the day's profit that is not to be counted.
    """
    values, moved = _listed(equity), [0.0] * len(equity) if flows is None else _listed(flows)
    _require_same_days(values, moved)
    ends = values if left_out is None else [value - part for value, part in zip(values, _listed(left_out), strict=True)]
    return [
        _change(before + flow, after) if flow > 0 else _change(before, after - flow)
        for before, after, flow in zip(values, ends[1:], moved[1:], strict=False)
    ]


def growth_curve(returns: Series) -> list[float]:
    """Compounds the returns from a starting value of 1, which gives an equity curve that is free of deposits."""
    return list(accumulate(_listed(returns), lambda value, change: value * (1 + change), initial=1.0))


def total_return_pct(curve: Series) -> float:
    values = _listed(curve)
    return _change(values[0], values[-1]) * 100 if values else 0.0


def drawdowns(curve: Series) -> list[float]:
    """Each point's drawdown from the highest point so far, as a fraction: zero or negative."""
    values = _listed(curve)
    return list(map(_change, accumulate(values, max), values))


def max_drawdown_pct(curve: Series) -> float:
    """The largest drawdown, which is zero or negative."""
    return min(drawdowns(curve), default=0.0) * 100


def _change(before: float, after: float) -> float:
    """The fractional change, or 0 if the account started with nothing."""
    return after / before - 1 if before > 0 else 0.0


def _listed(values: Series) -> list[float]:
    floats = list(map(float, values))
    if not isfinite(sum(floats)):
        raise ValueError(_NOT_FINITE)
    return floats


def _require_same_days(first: Series, second: Series) -> None:
    if len(first) != len(second):
        raise ValueError(f"two series must cover the same days, but have {len(first)} and {len(second)} values")
