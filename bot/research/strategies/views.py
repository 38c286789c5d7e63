"""The `market` and the `book` that a strategy is given."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.core.actions import spin_off_falls
from bot.core.calendar import DAY
from bot.core.market import Bars, Split

Matrix = NDArray[np.float64]
# Prices are stored by symbol and shown by date. Turning this many days at a time keeps the work in the CPU's cache.
BLOCK_DAYS = 256


class MarketView(Struct, frozen=True):
    """The arrays are read-only, by [date, symbol] and in the shares of `day`. They end at the last close before it."""

    day: date
    symbols: tuple[str, ...]
    funds: tuple[str, ...]
    dates: NDArray[Any]  # Of `datetime.date`.
    open: Matrix
    high: Matrix
    low: Matrix
    close: Matrix
    volume: Matrix
    params: dict[str, Any] = {}


class BookView(Struct, frozen=True):
    equity: float
    cash: float
    weights: dict[str, float]  # Each holding's share of equity.
    shares: dict[str, float]
    rebalanced: date | None = None  # When this strategy last returned weights.


class PriceHistory:
    """Makes each day's view. Going forward costs only the new rows, and a view is good until the next is made.

    A view is a slice of a matrix that is filled in as the days pass, so not even an array's `base` holds a later price.
    """

    def __init__(
        self, bars: Mapping[str, Bars], actions: Sequence[object], symbols: Iterable[str], funds: Iterable[str] = ()
    ) -> None:
        self._symbols, self._funds = tuple(symbols), tuple(sorted(funds))
        columns = {symbol: column for column, symbol in enumerate(self._symbols)}
        self._bars = {column: bars[symbol] for symbol, column in columns.items() if symbol in bars}
        self._ordinals = _all_days(bars.values())
        self._days = [date.fromordinal(day) for day in self._ordinals.tolist()]
        self._block = np.empty((5, len(columns), BLOCK_DAYS))
        splits = [each for each in actions if isinstance(each, Split) and each.symbol in columns]
        # Each comes with the first day on which it is known: a spin-off's size is not known until it has traded.
        known = [(split.ex_date, split) for split in splits]
        known += [(fall.ex_date + DAY, fall) for fall in spin_off_falls(actions, bars) if fall.symbol in columns]
        self._splits = sorted((day, each.ex_date, columns[each.symbol], float(each.ratio)) for day, each in known)
        self._rewind()

    def _rewind(self) -> None:
        self._known = np.zeros((5, len(self._days), len(self._symbols)))
        self._dates = np.full(len(self._days), None)
        self._day, self._rows, self._splits_passed = date.min, 0, 0
        self._shown = [array.view() for array in (self._dates, *self._known)]
        for array in self._shown:
            array.flags.writeable = False

    def _load_block(self) -> None:
        days = self._ordinals[self._rows : self._rows + BLOCK_DAYS]
        self._block.fill(np.nan)
        for column, own in self._bars.items():
            first, end = own.days.searchsorted((days[0], days[-1] + 1)).tolist()
            rows = slice(len(days)) if end - first == len(days) else days.searchsorted(own.days[first:end])
            for field, values in enumerate((own.open, own.high, own.low, own.close, own.volume)):
                self._block[field, column, rows] = values[first:end]

    def market(self, day: date) -> MarketView:
        if day < self._day:
            self._rewind()
        self._day, rows = day, bisect_left(self._days, day)
        while self._rows < rows:
            if not (offset := self._rows % BLOCK_DAYS):
                self._load_block()
            new = slice(self._rows, min(rows, self._rows - offset + BLOCK_DAYS))
            self._known[:, new] = self._block[:, :, offset : offset + new.stop - new.start].transpose(0, 2, 1)
            self._dates[new], self._rows = self._days[new], new.stop
        while self._splits_passed < len(self._splits) and self._splits[self._splits_passed][0] <= day:
            _, ex_date, column, ratio = self._splits[self._splits_passed]
            before = bisect_left(self._days, ex_date)
            self._known[:4, :before, column] /= ratio
            self._known[4, :before, column] *= ratio
            self._splits_passed += 1
        dates, opens, highs, lows, closes, volumes = [array[:rows] for array in self._shown]
        return MarketView(day, self._symbols, self._funds, dates, opens, highs, lows, closes, volumes)


def _all_days(bars: Iterable[Bars]) -> NDArray[np.int64]:
    days = np.empty(0, dtype=np.int64)
    for own in bars:
        if not np.array_equal(own.days, days):  # Most symbols have the same days.
            days = np.union1d(days, own.days) if len(days) else own.days
    return days
