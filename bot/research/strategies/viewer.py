"""Makes a strategy's market for a day. A backtest, the league and a scheduled run all come through here."""

from datetime import date
from functools import partial
from typing import Any

from numpy.typing import NDArray

from bot.research.strategies.history import PriceHistory
from bot.research.strategies.views import Facts, MarketView


class Viewer:
    def __init__(self, prices: PriceHistory, days: int) -> None:
        self._prices, self._days = prices, days

    def market(self, day: date) -> MarketView:
        return self._prices.market(day, self._days, Facts(partial(self._find, day)))

    def _find(self, day: date, kind: str, name: str) -> NDArray[Any]:
        if kind == "total_return":
            return self._prices.total_return(day, self._days)
        raise ValueError(f"the market has no {kind}")
