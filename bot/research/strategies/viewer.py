"""Makes a strategy's market for a day. A backtest, the league and a scheduled run all come through here."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.core.errors import BadInput, Unavailable
from bot.core.market import Bars, CorporateAction
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.research.strategies.companies import Companies
from bot.research.strategies.declared import Declared
from bot.research.strategies.history import PriceHistory
from bot.research.strategies.views import Facts, MarketView, Matrix

# Gives the bars and the corporate actions of some symbols, for at least a number of trading days.
Fetch = Callable[[Sequence[str], int], tuple[Mapping[str, Bars], Sequence[CorporateAction]]]


class Viewer:
    """Every fact is worked out from the day that is asked for, so no view can hold what became known later."""

    def __init__(self, prices: PriceHistory, declared: Declared, universe: Universe, feed: Feed, fetch: Fetch) -> None:
        self.prices, self._days, self._watch = prices, declared.days, declared.watch
        self._universe, self._feed, self._fetch = universe, feed, fetch
        self._companies = Companies(prices, universe, feed)
        self._series: dict[str, Matrix] = {}

    @property
    def gaps(self) -> list[str]:
        """A sentence for each kind of fact that was asked for, and was known for no stock at all."""
        return list(self._companies.gaps.values())

    def market(self, day: date) -> MarketView:
        return self.prices.market(day, self._days, Facts(partial(self._find, day)))

    def _find(self, day: date, kind: str, name: str) -> NDArray[Any]:
        """Works out a fact. Raises ValueError for a mistake in the request or a file, or else Unavailable."""
        try:
            return self._fact(day, kind, name)
        except Unavailable as error:
            raise Unavailable(f"market.{kind} could not be fetched: {error}") from None

    def _fact(self, day: date, kind: str, name: str) -> NDArray[Any]:
        match kind:
            case "total_return":
                return self.prices.total_return(day, self._days)
            case "sectors":
                return np.array([self._universe.instruments[each].sector for each in self.prices.symbols], dtype=object)
            case "next_earnings":
                return self._companies.next_earnings(day)
            case "last_earnings":
                return self._companies.last_earnings(day)
            case "fundamental":
                return self._companies.fundamental(day, name)
        if (symbol := name.upper()) in self._watch:
            return self._closes(symbol, day)
        if name not in self._series:
            self._series[name] = self._aligned(name)
        # This is copied, since a slice's `base` would reveal later values.
        return self._series[name][self.prices.rows(day, self._days)].copy()

    def _closes(self, symbol: str, day: date) -> Matrix:
        if not (watched := self._watched.get(symbol)):
            raise Unavailable(f"the {self._feed.name} feed has no prices for {symbol}, which WATCH names")
        return watched.close(day, self._days)[:, 0]

    @cached_property
    def _watched(self) -> dict[str, PriceHistory]:
        bars, actions = self._fetch(self._watch, self._days)
        priced = [symbol for symbol in self._watch if symbol in bars]
        return {symbol: PriceHistory(bars, actions, [symbol], ordinals=self.prices.ordinals) for symbol in priced}

    def _aligned(self, name: str) -> Matrix:
        """The owner's series on every day of the prices: the last value that is dated on that day or before it."""
        try:
            by_symbol = self._universe.series(name)
        except BadInput as error:
            raise ValueError(str(error.problems[0] if error.problems else error)) from None
        symbols = ("",) if "" in by_symbol else self.prices.symbols
        aligned = np.full((len(self.prices.ordinals), len(symbols)), np.nan)
        for column, symbol in enumerate(symbols):
            if values := by_symbol.get(symbol):
                published = np.array([day.toordinal() for day in values])
                known = published.searchsorted(self.prices.ordinals, "right")
                aligned[:, column] = np.array([np.nan, *values.values()])[known]
        return aligned[:, 0] if "" in by_symbol else aligned
