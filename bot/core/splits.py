"""Recognises a split in unadjusted prices. Data folders and live feeds use the same tests."""

import math
from fractions import Fraction

from bot.core.market import Bars

SPLIT_SIZED = math.log(1.45)  # The smallest overnight jump that may be a split: just short of a 3-for-2.
NEAR_RATIO = 0.05  # A split's jump is rarely further than this from its ratio, even with the night's own move.
SURGE = 2.5  # News that halves a price multiplies the dollar volume by at least this. A split leaves it alone.
USUAL_BARS = 20  # The days before a jump that show the usual dollar volume.
WILD_RANGE = 1.15  # A day whose high is this many times its low suggests news, not a split.
PENNY_PRICE = 0.5  # Below this price, a few ticks can double or halve a stock without any split.


def explains(size: float, fall: float) -> bool:
    """Whether an overnight fall is nearer to this split's size than to no change. Both are given as logarithms."""
    return abs(fall - size) < abs(fall)


def nearest_ratio(before: float, after: float) -> Fraction | None:
    """The common split ratio that an overnight jump between these prices is close to, if there is one."""
    jump = max(before / after, after / before)
    # The 3-for-2 is the only common split whose ratio is not a whole number, and it is not done in reverse.
    ratio = Fraction(3, 2) if 1 < before / after < 1.75 else Fraction(round(jump))
    if abs(jump / ratio - 1) > NEAR_RATIO or max(before, after) < PENNY_PRICE:
        return None
    return ratio if before > after else 1 / ratio


def looks_like_news(bars: Bars, night: int, ratio: Fraction) -> bool:
    """Whether the day after the jump looks like news, with a surge in volume or a wide range, and not a split."""
    days = slice(max(night + 1 - USUAL_BARS, 0), night + 2)
    dollars = bars.close[days] * bars.volume[days]
    # In a market-wide panic the days before were busy too, so a crash of up to half may show only in its range.
    is_wild = 1 < ratio <= 2 and bars.high[night + 1] > WILD_RANGE * bars.low[night + 1]
    return bool(is_wild or dollars[-1] > SURGE * dollars[:-1].mean())
