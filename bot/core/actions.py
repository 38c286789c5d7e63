"""Corporate actions as arithmetic: the order in which they apply, and what a share returned across them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bot.core.calendar import DAY
from bot.core.market import Bars, CorporateAction, Dividend, Reorganization, Split
from bot.core.money import ONE, ZERO, exact
from bot.core.ports import Feed

Moment = Literal["open", "close"]
_SAME_DAY_ORDER: dict[type, int] = {Split: 0, Dividend: 1, Reorganization: 2}
_ROUNDING = 1e-12


def in_order(actions: Iterable[CorporateAction]) -> list[CorporateAction]:
    return sorted(actions, key=lambda action: (action.ex_date, _SAME_DAY_ORDER[type(action)], action.symbol))


def successors(actions: Iterable[CorporateAction]) -> set[str]:
    """Returns the symbols whose shares these actions pay out, such as an acquirer's."""
    return {symbol for action in actions if isinstance(action, Reorganization) for symbol, _ in action.into}


def trades_on_after(bars: Bars, action: Reorganization) -> bool:
    """Whether the symbol has prices in the week after an action that should have ended it."""
    day = action.ex_date.toordinal()
    return bool(((bars.days > day) & (bars.days < day + 7)).any())


def spin_off_falls(actions: Iterable[object], bars: Mapping[str, Bars]) -> list[Split]:
    """Each spin-off as the split that explains its overnight fall, for adjusting the parent's earlier prices.

    The size comes from the ex-date's open, so it must not be shown to anything that decides before then.
    """
    falls = []
    for action in actions:
        if isinstance(action, Reorganization) and action.kind == "spin_off" and (own := bars.get(action.symbol)):
            after = own.days.searchsorted(action.ex_date.toordinal())
            if 0 < after < len(own.days) and (ratio := own.close.item(after - 1) / own.open.item(after)) > 1:
                falls.append(Split(action.symbol, date.fromordinal(own.days.item(after)), exact(ratio)))
    return falls


def actions_with_successors(feed: Feed, symbols: Collection[str], first: date, last: date) -> list[CorporateAction]:
    """The actions of these symbols and of every symbol that they turn into."""
    asked, found = set(symbols), list(feed.actions(symbols, first, last))
    while more := successors(found) - asked:
        asked |= more
        found += feed.actions(more, first, last)
    return in_order(found)


def per_share(action: Split | Dividend) -> tuple[Decimal, Decimal]:
    """Returns the shares and the cash that one share turns into at this split or dividend."""
    return (action.ratio, ZERO) if isinstance(action, Split) else (ONE, action.amount)


def share_after(symbol: str, actions: Iterable[CorporateAction]) -> tuple[dict[str, Decimal], Decimal] | None:
    """The shares and the cash that one share has become. None if it met an action of unknown kind."""
    shares, cash = defaultdict(Decimal, {symbol: ONE}), ZERO
    for action in actions:
        if action.symbol not in shares:
            continue
        if not isinstance(action, Reorganization):
            ratio, paid = per_share(action)
            cash += shares[action.symbol] * paid
            shares[action.symbol] *= ratio
        elif action.kind == "unknown":
            return None
        else:
            qty = shares.pop(action.symbol)
            cash += qty * action.cash
            for successor, ratio in action.into:
                shares[successor] += qty * ratio
    return shares, cash


class Returns:
    """What shares returned between any two of some days, each of whose sessions has closed.

    A share is followed through splits, renames, mergers and spin-offs, and the cash that it pays is kept as cash. On a
    day without a trade it counts at its last close, so no return depends on a later price. A return is NaN if the
    share had no price on the first day, met an action of unknown kind, or paid in shares that never had a price.
    """

    def __init__(self, feed: Feed, symbols: Collection[str], days: Iterable[date]) -> None:
        self._days = sorted(set(days))
        self._rows = {day: row for row, day in enumerate(self._days)}
        first, last = self._days[0], self._days[-1]
        self._actions = actions_with_successors(feed, symbols, first + DAY, last) if first < last else []
        self._ex_dates = [action.ex_date for action in self._actions]
        self._columns = {symbol: at for at, symbol in enumerate(sorted({*symbols, *successors(self._actions)}))}
        history = feed.bars(self._columns)
        self.last_traded = date.fromordinal(max((bars.days.item(-1) for bars in history.values()), default=1))
        self._read_prices(history)
        self._read_actions(history)

    def over(
        self, symbols: Sequence[str], spans: Sequence[tuple[date, date]], start: Moment = "close", end: Moment = "close"
    ) -> NDArray[np.float64]:
        """A row of fractions for each span's first and last day, with a column for each symbol."""
        cost, worth, _ = self._held(symbols, spans, start, end)
        return worth / cost - 1

    def daily(self, symbols: Sequence[str], first: date, last: date) -> tuple[list[date], NDArray[np.float64]]:
        """The days after `first`, and the return from open to open of a share held since. NaN while it is halted."""
        days = self._days[self._rows[first] : self._rows[last] + 1]
        _, worth, traded = self._held(symbols, [(first, day) for day in days], "open", "open")
        with np.errstate(divide="ignore", invalid="ignore"):
            daily = worth[1:] / worth[:-1] - 1
        daily[((np.abs(daily) < _ROUNDING) & ~traded[1:]) | ~traded[0]] = np.nan
        return days[1:], daily

    def _read_prices(self, history: Mapping[str, Bars]) -> None:
        ordinals, shape = np.array([day.toordinal() for day in self._days]), (len(self._days), len(self._columns))
        self._prices = {"open": np.full(shape, np.nan), "close": np.full(shape, np.nan)}
        self._traded = np.zeros(shape, dtype=bool)
        for symbol, bars in history.items():
            column, latest = self._columns[symbol], bars.days.searchsorted(ordinals, "right") - 1
            traded = self._traded[:, column] = bars.days[latest] == ordinals
            closes = self._prices["close"][:, column] = np.where(latest >= 0, bars.close[latest], np.nan)
            self._prices["open"][:, column] = np.where(traded, bars.open[latest], closes)

    def _read_actions(self, history: Mapping[str, Bars]) -> None:
        """Accumulates, for one share bought on the first day, its split ratio, cash and reorganizations by day."""
        self._shares = np.ones(self._traded.shape)
        paid, reorganized = np.zeros(self._traded.shape), np.zeros(self._traded.shape, dtype=np.int16)
        for action in self._actions:
            row, column = bisect_left(self._days, action.ex_date), self._columns[action.symbol]
            if isinstance(action, Reorganization):
                reorganized[row, column] += 1
                continue
            ratio, cash = map(float, per_share(action))
            paid[row, column] += self._shares[row, column] * cash
            if ratio != 1:
                self._shares[row:, column] *= ratio
            if not self._traded[row, column] and (bars := history.get(action.symbol)):
                # Until the stock trades again, its last close is adjusted for the action, so that the action is no
                # gain.
                resumed = bars.days[bars.days >= action.ex_date.toordinal()][:1]
                halted = slice(row, bisect_left(self._days, date.fromordinal(resumed[0])) if len(resumed) else None)
                for prices in self._prices.values():
                    prices[halted, column] = (prices[halted, column] - cash) / ratio
        self._paid, self._reorganized = paid.cumsum(axis=0), reorganized.cumsum(axis=0)

    def _held(
        self, symbols: Sequence[str], spans: Sequence[tuple[date, date]], start: Moment, end: Moment
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
        """For each span and symbol: a share's starting price, its value at the end, and whether it traded that day."""
        rows = np.array([(self._rows[first], self._rows[last]) for first, last in spans])
        columns = np.array([self._columns[symbol] for symbol in symbols], dtype=int)
        bought, sold = (rows[:, :1], columns), (rows[:, 1:], columns)
        shares, cash = self._shares[bought], self._paid[sold] - self._paid[bought]
        worth, traded = self._prices[end][sold] * (self._shares[sold] / shares) + cash / shares, self._traded[sold]
        for span, at in np.argwhere(self._reorganized[sold] != self._reorganized[bought]):
            worth[span, at], traded[span, at] = self._followed(symbols[at], spans[span], end)
        return np.where(self._traded[bought], self._prices[start][bought], np.nan), worth, traded

    def _followed(self, symbol: str, span: tuple[date, date], end: Moment) -> tuple[float, bool]:
        first, last = span
        actions = self._actions[bisect_right(self._ex_dates, first) : bisect_right(self._ex_dates, last)]
        if (held := share_after(symbol, actions)) is None:
            return np.nan, False
        cells = self._rows[last], [self._columns[each] for each in held[0]]
        values = [float(qty) * price for qty, price in zip(held[0].values(), self._prices[end][cells], strict=True)]
        return sum(values, float(held[1])), bool(self._traded[cells].any())
