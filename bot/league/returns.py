"""Total returns from each open to the next, for many stocks at once. `core.actions` says what a share becomes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from bot.analytics.returns import Floats
from bot.core.actions import actions_with_successors, halted_price, share_after, successors
from bot.core.calendar import DAY
from bot.core.market import CorporateAction, Reorganization
from bot.core.ports import Feed

Flags = NDArray[np.bool_]
_Dated = tuple[int, CorporateAction]  # With the row at whose open it takes effect.
ROUNDING = 1e-12


class DailyReturns:
    """A share that does not trade on a day counts at its last close, so no return depends on a later price."""

    def __init__(self, feed: Feed, symbols: Collection[str], days: Sequence[date]) -> None:
        actions = actions_with_successors(feed, symbols, days[0] + DAY, days[-1])
        self._columns = {symbol: at for at, symbol in enumerate(sorted({*symbols, *successors(actions)}))}
        self._days, ordinals = list(days), np.array([day.toordinal() for day in days])
        self._prices = np.full((len(days), len(self._columns)), np.nan)
        self._traded = np.zeros(self._prices.shape, dtype=bool)
        self.last_traded = date.min
        history = feed.bars(self._columns)
        for symbol, bars in history.items():
            latest = bars.days.searchsorted(ordinals, "right") - 1
            traded = self._traded[:, self._columns[symbol]] = bars.days[latest] == ordinals
            prices = np.where(traded, bars.open[latest], bars.close[latest])
            self._prices[:, self._columns[symbol]] = np.where(latest >= 0, prices, np.nan)
            self.last_traded = max(self.last_traded, date.fromordinal(bars.days.item(-1)))
        self._actions = [(bisect_left(days, each.ex_date), each) for each in actions if each.symbol in self._columns]
        self._action_rows = [row for row, _ in self._actions]
        for row, action in self._actions:
            symbol, column = action.symbol, self._columns[action.symbol]
            if symbol in history and not self._traded[row, column]:
                price = halted_price(symbol, history[symbol], actions, days[row])
                halted = ~np.logical_or.accumulate(self._traded[row:, column])
                self._prices[row:, column][halted] = np.nan if price is None else float(price)

    def between(self, symbols: Sequence[str], first: date, last: date) -> tuple[list[date], Floats]:
        """The days after `first`, and a row of returns for each, of a share bought at the first open and held.

        A return is NaN if the share could not be bought, has stopped trading, or has become something unknown.
        """
        start, end = bisect_left(self._days, first), bisect_left(self._days, last) + 1
        columns = [self._columns[symbol] for symbol in symbols]
        worth, traded = self._prices[start:end, columns], self._traded[start:end, columns]
        within = self._actions[bisect_left(self._action_rows, start + 1) : bisect_left(self._action_rows, end)]
        own: dict[str, list[_Dated]] = defaultdict(list)
        for each in within:
            own[each[1].symbol].append(each)
        reorganized = {action.symbol for _, action in within if isinstance(action, Reorganization)}
        for at, symbol in enumerate(symbols):
            if symbol in own:
                actions = within if symbol in reorganized else own[symbol]
                for row in dict.fromkeys(row for row, _ in actions):
                    since = slice(row - start, None)
                    worth[since, at], traded[since, at] = self._held(symbol, actions, slice(row, end))
        with np.errstate(divide="ignore", invalid="ignore"):
            daily: Floats = worth[1:] / worth[:-1] - 1
        daily[((np.abs(daily) < ROUNDING) & ~traded[1:]) | ~traded[0]] = np.nan
        return self._days[start + 1 : end], daily

    def _held(self, symbol: str, actions: list[_Dated], rows: slice) -> tuple[Floats | float, Flags | bool]:
        """What a share has become by the first of the rows: its worth on each, and whether any of it trades."""
        if (held := share_after(symbol, [action for row, action in actions if row <= rows.start])) is None:
            return np.nan, False
        worth: Floats | float = float(held[1])
        traded: Flags | bool = False
        for each, qty in held[0].items():
            worth = worth + float(qty) * self._prices[rows, self._columns[each]]
            traded = traded | self._traded[rows, self._columns[each]]
        return worth, traded
