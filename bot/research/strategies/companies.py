"""What a strategy may ask about its stocks on a day: their earnings dates, and the figures that the roles see."""

from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.core.company import Accounts
from bot.core.errors import NotFiled, Unavailable
from bot.core.market import Split
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.core.text import shorten, shown, suggest
from bot.research.company_figures import PLAUSIBLE, all_figures, plausible, valuation
from bot.research.strategies.history import PriceHistory
from bot.research.strategies.views import Matrix

FUNDAMENTALS = tuple(PLAUSIBLE)
# A strategy sees an earnings date only this far ahead, which is about when companies announce it. A scheduled run may
# know it sooner, but keeps to the same rule so that it sees what a backtest does.
EARNINGS_NOTICE = timedelta(days=21)


class Companies:
    """A failed feed raises Unavailable and never gives "unknown", on which a strategy might sell its holdings."""

    def __init__(self, prices: PriceHistory, universe: Universe, feed: Feed) -> None:
        self._prices, self._universe, self._feed = prices, universe, feed
        self._stocks = [symbol for symbol in prices.symbols if universe.instruments[symbol].kind == "stock"]
        self._unvalued = ", ".join(each for each in self._stocks if universe.adjusted_for.get(each, ()) is None)
        self._table = lru_cache(1024)(self._figures)  # Each variant of a comparison asks for the same days.
        self.gaps: dict[str, str] = {}

    def next_earnings(self, day: date) -> NDArray[Any]:
        coming = {symbol: found for symbol in self._stocks if (found := self._next_report(symbol, day))}
        if not coming:
            remedy = "Dates come from earnings.csv, or on a schedule also from Finnhub if FINNHUB_API_KEY is set."
            self.gaps.setdefault("next", f"On {day}, no stock had a coming earnings date. {remedy}")
        return self._by_symbol({symbol: found for symbol, found in coming.items() if found <= day + EARNINGS_NOTICE})

    def _next_report(self, symbol: str, day: date) -> date | None:
        record = self._universe.next_earnings(symbol, day)
        if record and record.day >= day and not record.is_estimate:
            return record.day
        found = self._feed.earnings_date(symbol)
        return found if found and found >= day else None

    def last_earnings(self, day: date) -> NDArray[Any]:
        past = {symbol: max(found) for symbol in self._stocks if (found := self._past_reports(symbol, day))}
        if not past:
            self.gaps.setdefault("last", f"On {day}, no stock had a past earnings date in earnings.csv or a filing.")
        return self._by_symbol(past)

    def _past_reports(self, symbol: str, day: date) -> list[date]:
        listed = self._universe.recent_earnings(symbol, day)
        with suppress(Unavailable if listed else NotFiled):
            listed += self._feed.results_days(symbol, day)
        return listed

    def _by_symbol(self, days: dict[str, date]) -> NDArray[Any]:
        return np.array([days.get(symbol) for symbol in self._prices.symbols], dtype=object)

    def fundamental(self, day: date, name: str) -> Matrix:
        if name not in FUNDAMENTALS:
            raise ValueError(f"there is no fundamental named {shown(name)}. {suggest(name, FUNDAMENTALS)}")
        table = self._table(day)
        if self._unvalued and name.startswith(("price_to_", "market_value")) and np.isfinite(table).any():
            cause = f"{shorten(self._unvalued, 60)}: the prices may be adjusted for later events, so {name} is NaN."
            self.gaps.setdefault("value", f"{cause} It needs splits.csv, and prices that hold no dividends.")
        return table[FUNDAMENTALS.index(name), :]

    def _figures(self, day: date) -> Matrix:
        """Returns the day's fundamentals, with a row for each name and a column for each symbol."""
        filed: dict[str, Accounts] = {}
        for symbol in self._stocks:
            with suppress(NotFiled):
                filed[symbol] = self._feed.fundamentals(symbol, day)
        if not filed:
            remedy = "In a data folder they are companies/, which `bullpen data fetch` writes."
            self.gaps.setdefault("figures", f"On {day}, no stock had filings to take fundamentals from. {remedy}")
        counted_on = [accounts.shares_day for accounts in filed.values() if accounts.shares]
        actions = self._feed.actions(filed, min(counted_on), day) if counted_on else ()
        splits = [each for each in actions if isinstance(each, Split)]
        table, closes = np.full((len(FUNDAMENTALS), len(self._prices.symbols)), np.nan), self._prices.close(day, 1)
        for column, (symbol, close) in enumerate(zip(self._prices.symbols, closes[-1].tolist(), strict=True)):
            if accounts := filed.get(symbol):
                own_splits = (each for each in splits if each.symbol == symbol)
                value = valuation(symbol, accounts, close, day, own_splits, self._universe) if close > 0 else {}
                figures = plausible(all_figures(accounts, value))
                table[:, column] = [figures.get(name, np.nan) for name in FUNDAMENTALS]
        return table
