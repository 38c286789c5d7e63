"""Each month, equal parts of the third of the funds that rose most in a year. A part that would have lost is cash."""

from bisect import bisect_left
from math import ceil

from bot.research.strategies.views import BookView, MarketView

# These count as funds even in a data folder that does not say which symbols are.
WELL_KNOWN = ("SPY", "QQQ", "IWM", "EFA", "EEM", "VNQ", "AGG", "IEF", "TLT", "GLD", "DBC")
HISTORY = 283  # A year to the last month's end, and the days of this month.
YEAR = 252


def weights(market: MarketView, book: BookView) -> dict[str, float] | None:
    funds = [symbol for symbol in market.symbols if symbol in market.funds or symbol in WELL_KNOWN]
    if not funds:
        raise ValueError("the universe has no fund. Add some to policy/instruments.csv, with the kind `fund`")
    month = market.day.replace(day=1)
    month_end = bisect_left(market.dates, month) - 1
    if month_end < YEAR or (book.rebalanced and book.rebalanced >= month):
        return None
    gains = dict(
        zip(market.symbols, (market.close[month_end] / market.close[month_end - YEAR] - 1).tolist(), strict=True)
    )
    parts = ceil(len(funds) / 3)
    best = sorted((fund for fund in funds if gains[fund] > 0), key=lambda fund: -gains[fund])[:parts]
    return dict.fromkeys(best, 1 / parts)
