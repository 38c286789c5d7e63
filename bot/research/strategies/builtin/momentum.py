"""The return over twelve months, less the last one (Jegadeesh and Titman, 1993)."""

from bot.research.strategies.views import MarketView

HISTORY = 253
YEAR, MONTH = 252, 21


def scores(market: MarketView) -> dict[str, float]:
    if len(market.dates) <= YEAR:
        return {}
    gain = market.close[-1 - MONTH] / market.close[-1 - YEAR] - 1
    return dict(zip(market.symbols, gain.tolist(), strict=True))
