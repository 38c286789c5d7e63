"""Price history behind views that are bound to a day, so that neither a strategy nor an indicator can look ahead."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache

import numpy as np

from bot.core.actions import spin_off_falls
from bot.core.calendar import Calendar
from bot.core.market import Bars, CorporateAction, Split, split_ratio
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.research.indicators import IN_DOLLARS, indicators
from bot.research.strategies.declared import DEFAULT_HISTORY, Declared
from bot.research.strategies.history import PriceHistory
from bot.research.strategies.viewer import Viewer
from bot.research.strategies.views import MarketView, Matrix

SPARE_DAYS = 5  # These days are fetched beyond a strategy's history, in case the feed lacks some.


class Screen:
    def __init__(self, feed: Feed, symbols: Collection[str], calendar: Calendar, today: date) -> None:
        """The screen can serve any day from `today` on."""
        self._feed, self._calendar, self._first_day = feed, calendar, today
        self._bars, self._actions = self._fetch(symbols)
        self._splits: dict[str, list[Split]] = {symbol: [] for symbol in self._bars}
        for action in self._actions:
            if isinstance(action, Split):
                self._splits[action.symbol].append(action)
        self._tables: dict[str, tuple[list[str], Matrix]] = {}
        self._histories: dict[tuple[tuple[str, ...], int], PriceHistory] = {}
        self._viewers: dict[object, Viewer] = {}
        # These are cached since the shortlist, the evidence and each variant of a comparison ask for the same symbol
        # and day.
        self._values, self.figures = lru_cache(32)(self._read), lru_cache(32)(self._figures)

    def market(
        self, universe: Universe, today: date, symbols: tuple[str, ...], declared: Declared
    ) -> MarketView | None:
        """What a strategy sees of `symbols`. None if none of them has a bar for the last close."""
        market = self.viewer(universe, symbols, declared).market(today)
        is_fresh = len(market.dates) and market.dates[-1] >= self._calendar.shift(today, -1).day
        # The benchmark's bar alone makes a row of NaN, on which most strategies would sell everything.
        return market if is_fresh and not np.isnan(market.close[-1]).all() else None

    def viewer(self, universe: Universe, symbols: tuple[str, ...], declared: Declared) -> Viewer:
        if (key := (symbols, declared.history, declared.watch)) not in self._viewers:
            prices = self._history(universe, symbols, declared.days)
            self._viewers[key] = Viewer(prices, declared, universe, self._feed, self._fetch)
        return self._viewers[key]

    def split_ratio(self, symbol: str, after: date, until: date) -> Decimal:
        return split_ratio(self._splits.get(symbol, ()), after, until)

    def _history(self, universe: Universe, symbols: tuple[str, ...], days: int) -> PriceHistory:
        """Builds the price history, whose days are those of these symbols and the benchmark, and no others."""
        if (key := (symbols, max(days, DEFAULT_HISTORY))) not in self._histories:
            bars, actions = self._fetch(symbols, days) if days > DEFAULT_HISTORY else (self._bars, self._actions)
            own = {symbol: bars[symbol] for symbol in (*symbols, self._calendar.market.benchmark) if symbol in bars}
            funds = [symbol for symbol in symbols if universe.instruments[symbol].kind == "fund"]
            self._histories[key] = PriceHistory(own, actions, symbols, funds)
        return self._histories[key]

    def _fetch(self, symbols: Collection[str], days: int = 0) -> tuple[dict[str, Bars], Sequence[CorporateAction]]:
        """Fetches these symbols' bars and the benchmark's: the default history, or `days` if that is longer."""
        feed, calendar, today = self._feed, self._calendar, self._first_day
        wanted = sorted({*symbols, calendar.market.benchmark})
        found = (
            feed.bars(wanted, calendar.shift(today, -days - SPARE_DAYS).day)
            if days > DEFAULT_HISTORY
            else feed.bars(wanted)
        )
        bars = {symbol: own for symbol, own in found.items() if len(own.days)}
        ends = [int(own.days[end]) for own in bars.values() for end in (0, -1)]
        ends += [today.toordinal(), calendar.shift(today, 1).day.toordinal()]
        return bars, feed.actions(bars, date.fromordinal(min(ends)), date.fromordinal(max(ends)))

    def _figures(self, symbol: str, today: date) -> tuple[date, Mapping[str, float]]:
        """Returns a symbol's split-adjusted indicators at the last close before today, or {} with no bar then."""
        last = self._calendar.shift(today, -1).day
        if not (figures := dict(self._values(symbol, last))):
            return last, {}
        if splits := self._splits[symbol]:
            ratio = float(split_ratio(splits, last, today))
            figures.update({name: round(figures[name] / ratio, 4) for name in IN_DOLLARS if name in figures})
        benchmark = self._calendar.market.benchmark
        if symbol != benchmark and "return_50d_pct" in figures:
            theirs = self._values(benchmark, last).get("return_50d_pct")
            if theirs is not None:
                figures["vs_benchmark_50d_pct"] = round(figures["return_50d_pct"] - theirs, 2)
        return last, figures

    def _read(self, symbol: str, day: date) -> dict[str, float]:
        if (bars := self._bars.get(symbol)) is None:
            return {}
        row = bars.days.searchsorted(ordinal := day.toordinal())
        if row == len(bars.days) or bars.days.item(row) != ordinal:
            return {}
        if symbol not in self._tables:  # Indicators are computed on first use, since most symbols are never researched.
            jumps = [*self._splits[symbol], *spin_off_falls(self._actions, {symbol: bars})]
            found = indicators(bars, jumps, self._calendar.market.days_a_year)
            columns = [values.round(4 if name in IN_DOLLARS else 2) for name, values in found.items()]
            self._tables[symbol] = list(found), np.column_stack(columns)
        names, table = self._tables[symbol]
        return {
            name: value for name, value in zip(names, table[row].tolist(), strict=True) if value == value
        }  # NaN, which is not equal to itself, is left out.
