"""Indicators for every day of one symbol at once. A day's values use that day's bar and earlier ones only."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from bot.core.market import Bars, Split

Series = NDArray[np.float64]
IN_DOLLARS = ("close", "sma_50", "sma_200", "atr_14")
_BLOCK = 1024


def indicators(bars: Bars, splits: Iterable[Split], days_a_year: int) -> dict[str, Series]:
    """Returns each indicator by day, NaN until there is enough history. Prices are not adjusted for later splits."""
    # After a split, later prices are scaled up rather than earlier ones down, so that no earlier value changes.
    shares = np.ones(len(bars.days))
    for split in splits:
        shares[np.searchsorted(bars.days, split.ex_date.toordinal()) :] *= float(split.ratio)
    high, low, close = bars.high * shares, bars.low * shares, bars.close * shares
    before = np.concatenate((close[:1], close[:-1]))
    change, log_return = close - before, np.log(close / before)
    true_range = np.maximum(high, before) - np.minimum(low, before)
    gain, movement = _wilder(np.maximum(change, 0), 14), _wilder(np.abs(change), 14)
    below_high = 100 * (1 - close / _highest(close, days_a_year))
    sessions = np.arange(1.0, len(close) + 1)
    has_a_year = sessions >= days_a_year
    return {
        "close": bars.close,
        "sma_50": _mean(close, 50) / shares,
        "sma_200": _mean(close, 200) / shares,
        "atr_14": _wilder(true_range, 14) / shares,
        "return_20d_pct": _return_pct(close, 20),
        "return_50d_pct": _return_pct(close, 50),
        "volatility_20d_pct": 100 * np.sqrt(_mean(log_return**2, 20) * days_a_year),
        "volatility_100d_pct": 100 * np.sqrt(_mean(log_return**2, 100) * days_a_year),
        "rsi_14": 100 * np.divide(gain, movement, out=np.full(len(close), 0.5), where=movement != 0),
        "below_year_high_pct": np.where(has_a_year, below_high, np.nan),
        # Under a year of prices cannot show the year's high, so that high gets another name, and the number of days is
        # given.
        "sessions_on_record": np.where(has_a_year, np.nan, sessions),
        "below_high_of_those_sessions_pct": np.where(has_a_year, np.nan, below_high),
    }


def _wilder(moves: Series, window: int) -> Series:
    """Wilder's smoothing: the mean of the first moves, which each later move pulls 1/window of the way to itself.

    The first bar has no close before it, so its move is not counted.
    """
    smooth = np.full(len(moves), np.nan)
    if len(moves) > window:
        smooth[window] = moves[1 : window + 1].mean()
    # The recurrence is solved by a cumulative sum, in blocks short enough that the weights cannot overflow.
    weights = (window / (window - 1)) ** np.arange(1, _BLOCK + 1)
    for start in range(window + 1, len(moves), _BLOCK):
        block = moves[start : start + _BLOCK]
        weight = weights[: len(block)]
        smooth[start : start + _BLOCK] = (smooth[start - 1] + np.cumsum(block * weight) / window) / weight
    return smooth


def _mean(values: Series, window: int) -> Series:
    totals = np.concatenate(([0.0], np.cumsum(values)))
    means = np.full(len(values), np.nan)
    means[window - 1 :] = np.maximum(totals[window:] - totals[:-window], 0) / window
    return means


def _return_pct(close: Series, days: int) -> Series:
    returns = np.full(len(close), np.nan)
    returns[days:] = 100 * (close[days:] / close[:-days] - 1)
    return returns


def _highest(values: Series, window: int) -> Series:
    """A rolling maximum, by doubling the span covered at each pass."""
    highest, span = values.copy(), 1
    while span < window:
        step = min(span, window - span)
        highest[step:] = np.maximum(highest[step:], highest[:-step])
        span += step
    return highest
