"""What the symbols that were researched on one day went on to do, bought or not."""

from collections.abc import Collection, Sequence
from datetime import date
from math import isnan
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from bot.analytics.shadow_record import ForwardReturn
from bot.core.actions import total_returns
from bot.core.market import Bars, Dividend
from bot.core.ports import Feed
from bot.simulation.shadows.signals import AgentsDay


def forward_returns(feed: Feed, universe: Collection[str], then: AgentsDay, until: date) -> list[ForwardReturn]:
    if not then.researched:
        return []
    returns = total_returns(feed, {*universe, *then.researched}, then.day, until)
    mean = fmean([float(returns[symbol]) for symbol in universe if symbol in returns] or [0])
    return _against(mean, then, {s: float(returns[s]) for s in sorted(then.researched) if s in returns})


def all_forward_returns(
    feed: Feed, universe: Collection[str], spans: Sequence[tuple[AgentsDay, date]]
) -> list[ForwardReturn]:
    """`forward_returns` for every day of a backtest at once, from a feed that has all their bars."""
    if not (spans := [(then, until) for then, until in spans if then.researched]):
        return []
    firsts, lasts = np.array([(then.day.toordinal(), until.toordinal()) for then, until in spans]).T
    bars = feed.bars({*universe, *(symbol for then, _ in spans for symbol in then.researched)})
    returns = {symbol: _returns(feed, symbol, own, firsts, lasts) for symbol, own in bars.items()}
    listed = np.array([returns[symbol] for symbol in universe if symbol in returns])
    means = np.nansum(listed, axis=0) / np.maximum(np.isfinite(listed).sum(axis=0), 1)
    found = []
    for at, (then, _) in enumerate(spans):
        own = {symbol: returns[symbol].item(at) for symbol in sorted(then.researched) if symbol in returns}
        found += _against(means.item(at), then, {symbol: value for symbol, value in own.items() if not isnan(value)})
    return found


def _returns(
    feed: Feed, symbol: str, bars: Bars, firsts: NDArray[np.int64], lasts: NDArray[np.int64]
) -> NDArray[np.float64]:
    """NaN where it is unknown. A span with any action but a dividend is left to `total_returns`."""
    paid, eventful = np.zeros(len(firsts)), np.zeros(len(firsts), dtype=bool)
    for action in feed.actions((symbol,), date.fromordinal(firsts[0]), date.fromordinal(lasts[-1])):
        day = action.ex_date.toordinal()
        within = slice(lasts.searchsorted(day), firsts.searchsorted(day))
        if isinstance(action, Dividend):
            paid[within] += float(action.amount)
        else:
            eventful[within] = True
    bought, sold = (bars.days.searchsorted(days, side="right") - 1 for days in (firsts, lasts))
    returns = np.where(bars.days[bought] == firsts, (bars.close[sold] + paid) / bars.close[bought] - 1, np.nan)
    for at in eventful.nonzero()[0]:
        first, last = date.fromordinal(firsts[at]), date.fromordinal(lasts[at])
        returns[at] = total_returns(feed, (symbol,), first, last).get(symbol, np.nan)
    return returns


def _against(mean: float, then: AgentsDay, own: dict[str, float]) -> list[ForwardReturn]:
    return [ForwardReturn(then.day, s, round(100 * own[s], 2), round(100 * (own[s] - mean), 2)) for s in own]
