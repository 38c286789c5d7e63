"""US Treasury yields. A day's are published after its close, so they are known from the next day."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date, timedelta
from operator import attrgetter

from msgspec import Struct

from bot.core.errors import Unavailable
from bot.core.market import Reading

CHANGE_OVER = timedelta(days=28)
STALE_AFTER = timedelta(days=7)
_LOWEST_PCT, _HIGHEST_PCT = -2, 25  # Neither yield has ever been outside this range.
_DAY = attrgetter("day")


class Yields(Struct, frozen=True):
    day: date
    three_months_pct: float
    ten_years_pct: float


def yields_known_on(history: Sequence[Yields], day: date, origin: str) -> Reading:
    """Returns the latest yields that were published before `day`. `history` must be oldest first."""
    if not (last := _last_before(history, day)):
        raise Unavailable(f"there are none for the week before {day}")
    figures = {"yield_3m_pct": last.three_months_pct, "yield_10y_pct": last.ten_years_pct}
    if earlier := _last_before(history, day - CHANGE_OVER):
        figures["yield_10y_change_4w_bps"] = round(100 * (last.ten_years_pct - earlier.ten_years_pct))
    return Reading(origin, last.day, figures)


def _last_before(history: Sequence[Yields], day: date) -> Yields | None:
    count = bisect_left(history, day, key=_DAY)
    recent = history[bisect_left(history, day - STALE_AFTER, key=_DAY) : count]
    return next(filter(_is_plausible, reversed(recent)), None)


def _is_plausible(yields: Yields) -> bool:
    return all(_LOWEST_PCT <= each <= _HIGHEST_PCT for each in (yields.three_months_pct, yields.ten_years_pct))
