"""Price history behind views that are bound to a day, so that neither a strategy nor an indicator can look ahead."""

from collections.abc import Collection, Mapping
from datetime import date
from functools import lru_cache

import numpy as np

from bot.core.actions import spin_off_falls
from bot.core.calendar import Calendar
from bot.core.market import Split, split_ratio
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.research.indicators import IN_DOLLARS, indicators
from bot.research.strategies.views import MarketView, Matrix, PriceHistory


class Screen:
    def __init__(self, feed: Feed, symbols: Collection[str], calendar: Calendar, today: date) -> None:
        self._calendar, wanted = calendar, sorted({*symbols, calendar.market.benchmark})
        self._bars = {symbol: bars for symbol, bars in feed.bars(wanted).items() if len(bars.days)}
        ends = [int(bars.days[end]) for bars in self._bars.values() for end in (0, -1)]
        ends += [today.toordinal(), calendar.shift(today, 1).day.toordinal()]
        self._splits: dict[str, list[Split]] = {symbol: [] for symbol in self._bars}
        self._actions = feed.actions(self._bars, date.fromordinal(min(ends)), date.fromordinal(max(ends)))
        for action in self._actions:
            if isinstance(action, Split):
                self._splits[action.symbol].append(action)
        self._tables: dict[str, tuple[list[str], Matrix]] = {}
        self._histories: dict[tuple[str, ...], PriceHistory] = {}
        # The shortlist, the evidence and each variant of a comparison ask for the same ones.
        self._values, self.figures = lru_cache(32)(self._read), lru_cache(32)(self._figures)

    def market(self, universe: Universe, today: date, symbols: tuple[str, ...] = ()) -> MarketView | None:
        """What a strategy sees of `symbols`, or else of the universe. None if nothing has a bar for the last close."""
        if symbols not in self._histories:
            shown = symbols or sorted(universe.instruments)
            funds = [symbol for symbol in shown if universe.instruments[symbol].kind == "fund"]
            self._histories[symbols] = PriceHistory(self._bars, self._actions, shown, funds)
        market = self._histories[symbols].market(today)
        return market if len(market.dates) and market.dates[-1] >= self._calendar.shift(today, -1).day else None

    def _figures(self, symbol: str, today: date) -> tuple[date, Mapping[str, float]]:
        """As of the last close before today, in today's shares. Empty when that day has no bar."""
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
        if symbol not in self._tables:  # Most of a large universe is never researched.
            jumps = [*self._splits[symbol], *spin_off_falls(self._actions, {symbol: bars})]
            found = indicators(bars, jumps, self._calendar.market.days_a_year)
            columns = [values.round(4 if name in IN_DOLLARS else 2) for name, values in found.items()]
            self._tables[symbol] = list(found), np.column_stack(columns)
        names, table = self._tables[symbol]
        return {
            name: value for name, value in zip(names, table[row].tolist(), strict=True) if value == value
        }  # No NaN.
