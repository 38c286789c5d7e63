"""The most profit for the price first, each month (Basu, 1977). A company with a loss is not wanted."""

from bot.research.strategies.views import MarketView

REBALANCE = "monthly"
HISTORY = 1


def scores(market: MarketView) -> dict[str, float]:
    earnings_yield = 1 / market.fundamental("price_to_earnings_x")
    return dict(zip(market.symbols, earnings_yield.tolist(), strict=True))
