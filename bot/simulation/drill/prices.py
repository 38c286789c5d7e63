"""The drill's feed: the exchange's own prices, after a made-up rise so that the strategy shortlists every symbol."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal

import numpy as np

from bot.core.market import Bar, Bars, CorporateAction, Headline, Quote
from bot.core.ports import Clock, Feed

FIRST_DAY, DAYS = date(2025, 1, 6), 90
WARM_UP = timedelta(days=60)


class DrillFeed(Feed):
    name = "drill"

    def __init__(self, prices: dict[str, Decimal], tick: Decimal, clock: Clock) -> None:
        self._prices, self._tick, self._clock = prices, tick, clock
        self.closes: dict[date, dict[str, Decimal]] = {}
        self.announced: list[CorporateAction] = []
        self.unquoted: set[str] = set()

    def bars(self, symbols: Collection[str], since: date = date.max) -> Mapping[str, Bars]:
        days = np.arange((FIRST_DAY - WARM_UP).toordinal(), FIRST_DAY.toordinal() + 2 * DAYS)
        close = np.linspace(50, 100, len(days)) + days % 2
        return dict.fromkeys(symbols, Bars(days, close, close + 1, close - 1, close, np.full(len(days), 1e6)))

    def day_bars(self, symbols: Collection[str], day: date) -> Mapping[str, Bar]:
        prices = self.closes.get(day, self._prices)
        return {symbol: Bar(price, price, price, price) for symbol, price in prices.items() if symbol in symbols}

    def quote(self, symbol: str) -> Quote | None:
        if symbol in self.unquoted or symbol not in self._prices:
            return None
        return Quote(self._prices[symbol] - self._tick, self._prices[symbol], self._clock.now())

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        return [action for action in self.announced if action.symbol in symbols and first <= action.ex_date <= last]

    def headlines(self, symbol: str) -> Sequence[Headline]:
        return ()
