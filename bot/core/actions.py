"""Corporate actions as arithmetic: the order in which they apply, and what a share returned across them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

from bot.core.calendar import DAY
from bot.core.market import Bars, CorporateAction, Dividend, Reorganization, Split
from bot.core.money import ONE, ZERO, exact
from bot.core.ports import Feed

Moment = Literal["open", "close"]
_SAME_DAY_ORDER: dict[type, int] = {Split: 0, Dividend: 1, Reorganization: 2}


def in_order(actions: Iterable[CorporateAction]) -> list[CorporateAction]:
    return sorted(actions, key=lambda action: (action.ex_date, _SAME_DAY_ORDER[type(action)], action.symbol))


def successors(actions: Iterable[CorporateAction]) -> set[str]:
    """The symbols in which these actions pay."""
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


def total_returns(
    feed: Feed, symbols: Collection[str], first: date, last: date, *, start: Moment = "close", end: Moment = "close"
) -> dict[str, Decimal]:
    """What a share bought on `first` had returned by `last`, as a fraction. Both sessions must have closed.

    The share is followed through splits, renames, mergers and spin-offs, and the cash that it pays is kept as cash.
    A share that has stopped trading counts at its last close. A symbol is left out if it has no price on `first`, or
    if its return cannot be known: it met an action of unknown kind, or paid in shares that never had a price.
    """
    costs = {symbol: getattr(bar, start) for symbol, bar in feed.day_bars(sorted(symbols), first).items()}
    actions = actions_with_successors(feed, costs, first + DAY, last) if first < last else []
    affected = {action.symbol for action in actions}
    prices = _prices(feed, costs.keys() | successors(actions), actions, last, end)
    returns = {}
    for symbol, cost in costs.items():
        worth = _worth(symbol, actions, prices) if symbol in affected else prices.get(symbol)
        if worth is not None:
            returns[symbol] = worth / cost - 1
    return returns


def _worth(symbol: str, actions: Sequence[CorporateAction], prices: dict[str, Decimal]) -> Decimal | None:
    if (held := share_after(symbol, actions)) is None or not held[0].keys() <= prices.keys():
        return None
    return sum((qty * prices[each] for each, qty in held[0].items()), held[1])


def share_after(symbol: str, actions: Iterable[CorporateAction]) -> tuple[dict[str, Decimal], Decimal] | None:
    """The shares and the cash that one share has become. None if it met an action of unknown kind."""
    shares, cash = defaultdict(Decimal, {symbol: ONE}), ZERO
    for action in actions:
        if action.symbol not in shares:
            continue
        if isinstance(action, Split):
            shares[action.symbol] *= action.ratio
        elif isinstance(action, Dividend):
            cash += shares[action.symbol] * action.amount
        elif action.kind == "unknown":
            return None
        else:
            qty = shares.pop(action.symbol)
            cash += qty * action.cash
            for successor, ratio in action.into:
                shares[successor] += qty * ratio
    return shares, cash


def halted_price(symbol: str, bars: Bars, actions: Iterable[CorporateAction], day: date) -> Decimal | None:
    """For a day with no trade: the last close, restated for the splits and dividends since. None before any close."""
    if not (count := bars.days.searchsorted(day.toordinal())):
        return None
    price, traded = exact(bars.close.item(count - 1)), date.fromordinal(bars.days.item(count - 1))
    for action in actions:
        if action.symbol == symbol and traded < action.ex_date <= day:
            if isinstance(action, Split):
                price /= action.ratio
            elif isinstance(action, Dividend):
                price -= action.amount
    return price


def _prices(
    feed: Feed, symbols: set[str], actions: Sequence[CorporateAction], day: date, moment: Moment
) -> dict[str, Decimal]:
    prices = {symbol: getattr(bar, moment) for symbol, bar in feed.day_bars(sorted(symbols), day).items()}
    if halted := symbols - prices.keys():
        for symbol, bars in feed.bars(sorted(halted)).items():
            if (price := halted_price(symbol, bars, actions, day)) is not None:
                prices[symbol] = price
    return prices
