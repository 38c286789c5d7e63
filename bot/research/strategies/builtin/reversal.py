"""Last week's losers first (Lehmann, 1990)."""

from bot.research.strategies.views import MarketView

HISTORY = 6
WEEK = 5


def scores(market: MarketView) -> dict[str, float]:
    if len(market.dates) <= WEEK:
        return {}
    loss = 1 - market.close[-1] / market.close[-1 - WEEK]
    return dict(zip(market.symbols, loss.tolist(), strict=True))
