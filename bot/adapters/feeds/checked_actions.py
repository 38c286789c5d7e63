"""Checks a feed's corporate actions against its prices, since Alpaca lists false ones and omits real ones."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal

from bot.core.actions import trades_on_after
from bot.core.market import Bars, CorporateAction, Dividend, Reorganization, Split
from bot.core.splits import SPLIT_SIZED, explains, looks_like_news, nearest_ratio

OVERNIGHT_NOISE = 0.04  # An ordinary overnight move can hide a split this small, so prices cannot disprove one.


def consistent_with_prices(
    actions: Sequence[CorporateAction], bars: Mapping[str, Bars], opens: Mapping[str, float]
) -> Iterator[CorporateAction]:
    """The actions that the prices do not contradict. `opens` has the first price after a symbol's last bar."""
    spin_offs = {(a.symbol, a.ex_date) for a in actions if isinstance(a, Reorganization) and a.kind == "spin_off"}
    explained: dict[tuple[str, int], float] = defaultdict(float)
    for action in actions:
        own = bars.get(action.symbol)
        if own is None or not (after := int(own.days.searchsorted(action.ex_date.toordinal()))):
            yield action
        elif isinstance(action, Dividend):
            if action.amount < own.close.item(after - 1):
                yield action
        elif isinstance(action, Reorganization):
            if action.kind == "unknown" or action.symbol in dict(action.into) or not trades_on_after(own, action):
                yield action
        elif not (first_price := own.open.item(after) if after < len(own.days) else opens.get(action.symbol)):
            yield action
        else:
            fall = math.log(own.close.item(after - 1) / first_price) - explained[action.symbol, after]
            if _is_real(action, fall, with_spin_off=(action.symbol, action.ex_date) in spin_offs):
                explained[action.symbol, after] += math.log(action.ratio)
                yield action


def _is_real(split: Split, fall: float, *, with_spin_off: bool) -> bool:
    size = math.log(split.ratio)
    if with_spin_off:
        # A small split listed on a spin-off's day only restates the spin-off's price drop. A reverse split is trusted.
        return size < 0 or (size >= SPLIT_SIZED and explains(size, fall))
    return explains(size, fall) or abs(fall - size) < OVERNIGHT_NOISE


def unlisted_splits(symbol: str, bars: Bars, listed: Sequence[CorporateAction]) -> Iterator[Split]:
    """The jumps that look like splits and not like news, and that the symbol's listed actions do not account for."""
    import numpy as np

    for night in np.flatnonzero(np.abs(np.log(bars.close[:-1] / bars.open[1:])) >= SPLIT_SIZED).tolist():
        ratio = nearest_ratio(bars.close.item(night), bars.open.item(night + 1))
        if ratio and not looks_like_news(bars, night, ratio) and not _is_explained(bars, night, listed):
            yield Split(symbol, date.fromordinal(bars.days[night + 1]), Decimal(ratio.numerator) / ratio.denominator)


def _is_explained(bars: Bars, night: int, actions: Sequence[CorporateAction]) -> bool:
    listed = [each for each in actions if bars.days[night] < each.ex_date.toordinal() <= bars.days[night + 1]]
    paid = sum(float(each.amount) for each in listed if isinstance(each, Dividend))
    fall = math.log(bars.close[night] / (bars.open[night + 1] + paid))
    return abs(fall) < SPLIT_SIZED or not all(isinstance(each, Dividend) for each in listed)
