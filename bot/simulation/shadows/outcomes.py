"""The later returns of researched symbols, whether or not they were bought."""

from collections.abc import Collection, Sequence
from datetime import date
from math import isnan

import numpy as np

from bot.analytics.shadow_record import HORIZON_DAYS, ForwardReturn
from bot.core.actions import Returns
from bot.core.ports import Feed
from bot.simulation.shadows.signals import AgentsDay


def forward_returns(
    feed: Feed, universe: Collection[str], days: Sequence[AgentsDay]
) -> list[tuple[date, ForwardReturn]]:
    """Returns each researched symbol's return over HORIZON_DAYS, with the day on which that period ended."""
    followed = [(then, later.day) for then, later in zip(days, days[HORIZON_DAYS:], strict=False) if then.researched]
    if not followed:
        return []
    symbols = [*universe, *{symbol for then, _ in followed for symbol in then.researched}.difference(universe)]
    columns = {symbol: at for at, symbol in enumerate(symbols)}
    returns = Returns(feed, symbols, [each.day for each in days]).over(symbols, [(t.day, end) for t, end in followed])
    listed = returns[:, : len(universe)]
    means = np.nansum(listed, axis=1) / np.maximum(np.isfinite(listed).sum(axis=1), 1)
    return [
        (until, ForwardReturn(then.day, symbol, round(100 * own, 2), round(100 * (own - mean), 2)))
        for (then, until), row, mean in zip(followed, returns, means.tolist(), strict=True)
        for symbol in sorted(set(then.researched))
        if not isnan(own := row.item(columns[symbol]))
    ]
