"""Holds a feed's corporate actions to its prices, since Alpaca lists some that never happened and misses others."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from bot.core.actions import trades_on_after
from bot.core.market import Bars, CorporateAction, Dividend, Reorganization, Split
from bot.core.splits import SPLIT_SIZED, dollar_volume_surges, explains, nearest_ratio

NIGHTS_NOISE = 0.04  # A night's own move can hide a split this small, so the prices cannot speak against one.


def borne_out(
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
        # A small split on that day is only the spin-off's fall, listed again. That fall can also hide a reverse split.
        return size < 0 or (size >= SPLIT_SIZED and explains(size, fall))
    return explains(size, fall) or abs(fall - size) < NIGHTS_NOISE


def split_like_nights(bars: Bars) -> list[int]:
    """The index of each bar after which the price jumps as in a split, and not as on news."""
    import numpy as np

    jumps = np.flatnonzero(np.abs(np.log(bars.close[:-1] / bars.open[1:])) >= SPLIT_SIZED).tolist()
    return [night for night in jumps if nearest_ratio(bars, night) and not dollar_volume_surges(bars, night)]


def is_explained(bars: Bars, night: int, actions: Sequence[CorporateAction]) -> bool:
    """Whether the symbol's listed actions account for the jump after this bar."""
    listed = [each for each in actions if bars.days[night] < each.ex_date.toordinal() <= bars.days[night + 1]]
    paid = sum(float(each.amount) for each in listed if isinstance(each, Dividend))
    ratio = math.prod(float(each.ratio) for each in listed if isinstance(each, Split))
    fall = math.log(bars.close[night] / (bars.open[night + 1] * ratio + paid))
    return abs(fall) < SPLIT_SIZED or any(isinstance(each, Reorganization) for each in listed)
