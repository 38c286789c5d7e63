"""Stocks in an uptrend, best 50-day return for their volatility first."""

from math import isnan

import numpy as np

from bot.research.strategies.views import MarketView, Matrix

HISTORY = 315  # Room for 200 closes of a stock that has missed some days.


def scores(market: MarketView) -> dict[str, float]:
    close = market.close
    if len(close) < 51:
        return {}
    last, total_200 = close[-1], close[-200:].sum(axis=0)
    if isnan(total_200.sum()):
        close = _without_gaps(close, np.isnan(total_200) & ~np.isnan(last))
        total_200 = close[-200:].sum(axis=0)
    floor = np.maximum(np.maximum(close[-21], close[-51]), close[-50:].sum(axis=0) / 50)
    rising = last > floor
    if len(close) >= 200:  # A stock with under 200 days of prices is judged without their average.
        rising &= ~(last <= total_200 / 200)
    columns = rising.nonzero()[0]
    month = close[-21:].take(columns, axis=1)
    moves = np.log(month[1:] / month[:-1])
    strength = (last / close[-51] - 1).take(columns) / np.sqrt((moves * moves).sum(axis=0) * (252 / 20))
    symbols = market.symbols
    return dict(zip([symbols[column] for column in columns.tolist()], strength.tolist(), strict=True))


def _without_gaps(close: Matrix, gapped: Matrix) -> Matrix:
    """The last 200 closes of each symbol, passing over the days on which it did not trade."""
    recent = close[-200:].copy() if gapped.any() else close
    for column in gapped.nonzero()[0]:
        traded = close[:, column][~np.isnan(close[:, column])][-200:]
        recent[:, column] = np.nan
        recent[-len(traded) :, column] = traded
    return recent
