"""Prices as matrices by date and symbol, cut off at a day and adjusted for the splits up to that day."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.core.actions import spin_off_falls
from bot.core.calendar import DAY
from bot.core.market import Bars, Dividend, Split, split_ratio
from bot.research.strategies.declared import DEFAULT_HISTORY
from bot.research.strategies.views import Facts, MarketView, Matrix

FIELDS = ("open", "high", "low", "close", "volume")
CLOSE, VOLUME = FIELDS.index("close"), FIELDS.index("volume")


class _Restatement(NamedTuple):
    known_on: date
    row: int  # The prices in the rows before this one are divided by the ratio.
    column: int
    ratio: float


class PriceHistory:
    """Makes each day's view. Going forward costs only the new rows, and a view is good until the next is made.

    A view is a slice of a matrix that is filled in as the days pass, so not even an array's `base` holds a later price.
    """

    def __init__(
        self,
        bars: Mapping[str, Bars],
        actions: Sequence[object],
        symbols: Iterable[str],
        funds: Iterable[str] = (),
        ordinals: NDArray[np.int64] | None = None,
    ) -> None:
        """The rows are the days in `ordinals`, or else those on which any of `bars` has a price."""
        self.symbols, self._funds = tuple(symbols), tuple(sorted(funds))
        self.ordinals = days_with_prices(bars.values()) if ordinals is None else ordinals
        self._days = [date.fromordinal(day) for day in self.ordinals.tolist()]
        self._columns = {symbol: column for column, symbol in enumerate(self.symbols) if symbol in bars}
        self._bars, self._actions = bars, actions
        self._traded = self._as_traded()
        splits = [each for each in actions if isinstance(each, Split)]
        # A spin-off's size is not known until it has traded.
        known = [(split.ex_date, split) for split in splits]
        known += [(fall.ex_date + DAY, fall) for fall in spin_off_falls(actions, bars)]
        self._splits = sorted(
            _Restatement(day, bisect_left(self._days, each.ex_date), self._columns[each.symbol], float(each.ratio))
            for day, each in known
            if each.symbol in self._columns
        )
        self._rewind()

    def _as_traded(self) -> Matrix:
        """Returns unadjusted prices by [field, date, symbol]. Filling by symbol and transposing is the quicker way."""
        rows = {symbol: self._rows_of(self._bars[symbol]) for symbol in self._columns}
        traded = np.empty((len(FIELDS), len(self._days), len(self.symbols)))
        by_symbol = np.full((len(self.symbols), len(self._days)), np.nan)
        for index, name in enumerate(FIELDS):
            for symbol, (ours, theirs) in rows.items():
                by_symbol[self._columns[symbol], ours] = getattr(self._bars[symbol], name)[theirs]
            traded[index] = by_symbol.T
        return traded

    def _rows_of(self, own: Bars) -> Sequence[slice | NDArray[np.intp]]:
        """Returns the indexes of the days that a symbol shares with the matrix: in the matrix, and in its own bars."""
        if np.array_equal(own.days, self.ordinals):
            return slice(None), slice(None)
        return np.intersect1d(self.ordinals, own.days, assume_unique=True, return_indices=True)[1:]

    def _rewind(self) -> None:
        self._known = np.zeros(self._traded.shape)
        self._dates = np.full(len(self._days), None)
        self._day, self._rows, self._splits_passed = date.min, 0, 0
        self._shown = [array.view() for array in (self._dates, *self._known)]
        for array in self._shown:
            array.flags.writeable = False

    def rows(self, day: date, history: int) -> slice:
        """Returns the rows of the last `history` days before `day`."""
        end = bisect_left(self._days, day)
        return slice(max(end - history, 0), end)

    def days_known(self, day: date) -> int:
        """The days before `day` since any of the symbols first had a price."""
        first = min((self._bars[symbol].days.item(0) for symbol in self._columns), default=day.toordinal())
        return max(bisect_left(self._days, day) - int(self.ordinals.searchsorted(first)), 0)

    def market(self, day: date, history: int = DEFAULT_HISTORY, facts: Facts | None = None) -> MarketView:
        if day < self._day:
            self._rewind()
        self._day, rows = day, self.rows(day, history)
        new, self._rows = slice(self._rows, rows.stop), rows.stop
        self._known[:, new], self._dates[new] = self._traded[:, new], self._days[new]
        while self._splits_passed < len(self._splits) and (split := self._splits[self._splits_passed]).known_on <= day:
            self._known[:VOLUME, : split.row, split.column] /= split.ratio
            self._known[VOLUME, : split.row, split.column] *= split.ratio
            self._splits_passed += 1
        dates, opens, highs, lows, closes, volumes = [array[rows] for array in self._shown]
        return MarketView(day, self.symbols, self._funds, dates, opens, highs, lows, closes, volumes, facts or Facts())

    def close(self, day: date, history: int) -> Matrix:
        """Returns a copy of the closes that `day`'s view has, whichever day's view was made last."""
        rows = self.rows(day, history)
        close = self._traded[CLOSE, rows].copy()
        for split in self._splits:
            if split.known_on <= day and split.row > rows.start:
                close[: split.row - rows.start, split.column] /= split.ratio
        return close

    def total_return(self, day: date, history: int) -> Matrix:
        """Returns closes with dividends reinvested. Only the days shown count, so longer data changes nothing."""
        rows, close = self.rows(day, history), self.close(day, history)
        close[:-1] *= self._kept_after_dividends[rows][:0:-1].cumprod(axis=0)[::-1]
        return close

    @cached_property
    def _kept_after_dividends(self) -> Matrix:
        """By ex-date, the fraction of the last close not paid out, by which vendors adjust earlier prices."""
        kept = np.ones(self._traded.shape[1:])
        for dividend, share in self._dividend_shares():
            if (row := bisect_left(self._days, dividend.ex_date)) < len(kept):
                kept[row, self._columns[dividend.symbol]] -= share
        return kept

    def _dividend_shares(self) -> Iterator[tuple[Dividend, float]]:
        splits = [each for each in self._actions if isinstance(each, Split)]
        for each in self._actions:
            if isinstance(each, Dividend) and each.symbol in self._columns:
                own = self._bars[each.symbol]
                if (eve := int(own.days.searchsorted(each.ex_date.toordinal())) - 1) >= 0:
                    own_splits = (split for split in splits if split.symbol == each.symbol)
                    ratio = split_ratio(own_splits, date.fromordinal(own.days.item(eve)), each.ex_date)
                    yield each, float(each.amount * ratio) / own.close.item(eve)


def days_with_prices(bars: Iterable[Bars]) -> NDArray[np.int64]:
    days = np.empty(0, dtype=np.int64)
    for own in bars:
        if not np.array_equal(own.days, days):  # Most symbols have the same days.
            days = np.union1d(days, own.days) if len(days) else own.days
    return days


def first_full_day(bars: Mapping[str, Bars], symbols: Iterable[str], benchmark: str, history: int) -> date:
    """The first day on which `days_known` reaches `history`, or date.max if it never does."""
    own = [bars[symbol] for symbol in symbols if symbol in bars]
    days = days_with_prices([*own, *([bars[benchmark]] if benchmark in bars else [])])
    days = days[days >= min((each.days.item(0) for each in own), default=0)]
    return date.fromordinal(days.item(history)) if history < len(days) else date.max
