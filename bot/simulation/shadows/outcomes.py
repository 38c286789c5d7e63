"""What the symbols that were researched on one day went on to do, bought or not."""

from collections.abc import Collection
from datetime import date
from statistics import fmean

from bot.analytics.shadow_record import ForwardReturn
from bot.core.actions import total_returns
from bot.core.ports import Feed
from bot.simulation.shadows.signals import AgentsDay


def forward_returns(feed: Feed, universe: Collection[str], then: AgentsDay, until: date) -> list[ForwardReturn]:
    if not then.researched:
        return []
    returns = total_returns(feed, {*universe, *then.researched}, then.day, until)
    mean = fmean([float(returns[symbol]) for symbol in universe if symbol in returns] or [0])
    own = {symbol: float(returns[symbol]) for symbol in sorted(then.researched) if symbol in returns}
    return [ForwardReturn(then.day, s, round(100 * own[s], 2), round(100 * (own[s] - mean), 2)) for s in own]
