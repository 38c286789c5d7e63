"""Price history behind a view bound to a day. Nothing else in research touches a bar, so nothing can look ahead."""

from collections.abc import Collection, Iterator
from datetime import date
from math import prod

import numpy as np

from bot.core.calendar import Calendar
from bot.core.market import Split
from bot.core.ports import Feed
from bot.research.indicators import IN_DOLLARS, indicators


class Screen:
    def __init__(self, feed: Feed, symbols: Collection[str], calendar: Calendar, today: date) -> None:
        self._calendar, market = calendar, calendar.market
        history = {s: bars for s, bars in feed.bars(sorted({*symbols, market.benchmark})).items() if len(bars.days)}
        days = np.unique(np.concatenate([[today.toordinal()], *(bars.days for bars in history.values())]))
        self._rows = {day: row for row, day in enumerate(days.tolist())}
        self._splits: dict[str, list[Split]] = {symbol: [] for symbol in history}
        for action in feed.actions(history, date.fromordinal(days[0]), date.fromordinal(days[-1])):
            if isinstance(action, Split):
                self._splits[action.symbol].append(action)
        self._symbols = [symbol for symbol in history if symbol in symbols]
        self._names: list[str] = []
        self._tables = {}
        strength = np.full((len(days), len(self._symbols)), -np.inf)
        columns = {symbol: column for column, symbol in enumerate(self._symbols)}
        for symbol, bars in history.items():
            found, rows = indicators(bars, self._splits[symbol], market.days_a_year), np.searchsorted(days, bars.days)
            self._names = list(found)
            table = self._tables[symbol] = np.full((len(days), len(found)), np.nan)
            table[rows] = np.column_stack([values.round(4 if n in IN_DOLLARS else 2) for n, values in found.items()])
            if symbol in columns:
                close, volatility = found["close"], found["volatility_20d_pct"]
                rising = (close > found["sma_50"]) & ~(close <= found["sma_200"]) & (found["return_20d_pct"] > 0)
                rising &= (found["return_50d_pct"] > 0) & (close >= float(market.min_price)) & (volatility > 0)
                strength[rows[rising], columns[symbol]] = found["return_50d_pct"][rising] / volatility[rising]
        self._ranks = np.argsort(-strength, axis=1, kind="stable")
        self._rising = np.isfinite(strength).sum(axis=1)

    def _row(self, today: date) -> tuple[date, int | None]:
        last = self._calendar.shift(today, -1).day
        return last, self._rows.get(last.toordinal())

    def rising(self, today: date) -> Iterator[str]:
        """The screen: symbols in an uptrend at the last close, best 50-day return for their volatility first."""
        _, row = self._row(today)
        ranks = [] if row is None else self._ranks[row, : self._rising[row]].tolist()
        return map(self._symbols.__getitem__, ranks)

    def figures(self, symbol: str, today: date) -> tuple[date, dict[str, float]]:
        """As of the last close before today, in today's shares. Empty when that day has no bar."""
        last, row = self._row(today)
        if row is None or symbol not in self._tables:
            return last, {}
        figures = self._values(symbol, row)
        ratio = prod(float(split.ratio) for split in self._splits[symbol] if last < split.ex_date <= today)
        if ratio != 1:
            figures.update({name: round(figures[name] / ratio, 4) for name in IN_DOLLARS if name in figures})
        benchmark = self._calendar.market.benchmark
        if symbol != benchmark and benchmark in self._tables and "return_50d_pct" in figures:
            theirs = self._values(benchmark, row).get("return_50d_pct")
            if theirs is not None:
                figures["vs_benchmark_50d_pct"] = round(figures["return_50d_pct"] - theirs, 2)
        return last, figures

    def _values(self, symbol: str, row: int) -> dict[str, float]:
        values = self._tables[symbol][row].tolist()
        return {name: value for name, value in zip(self._names, values, strict=True) if value == value}  # Not NaN.
