"""The calmest daily returns over a year first, each month (Blitz and van Vliet, 2007)."""

import numpy as np

from bot.research.strategies.views import MarketView

REBALANCE = "monthly"
HISTORY = 253


def scores(market: MarketView) -> dict[str, float]:
    if len(market.dates) < HISTORY:
        return {}
    returns = np.diff(np.log(market.total_return), axis=0)
    # A stock may have missed a day, but it must have traded a year ago and at the last close.
    columns = np.isfinite(returns[0] + returns[-1]).nonzero()[0]
    volatility = np.nanstd(returns[:, columns], axis=0)
    return {market.symbols[column]: -each for column, each in zip(columns, volatility.tolist(), strict=True)}
