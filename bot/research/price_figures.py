"""Figures from prices beyond the screen's indicators, for the few symbols that a model reads about."""

from collections.abc import Collection
from datetime import date

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from bot.core.market import Bars, Reorganization, Split
from bot.core.ports import Feed
from bot.research.indicators import Series
from bot.research.strategies.history import PriceHistory

PATH_WEEKS = 12
USUAL_VOLUME_DAYS = 50
_BARS_KEPT = 400


class Closes(Struct, frozen=True):
    """One symbol's closes before a day, oldest first, adjusted for splits up to that day."""

    days: NDArray[np.int64]
    close: Series
    volume: Series
    splits: list[date]
    spin_offs: list[date]

    def restated_after(self, day: date) -> bool:
        """Whether a split or the like has come since `day`, so that its prices cannot be compared with today's."""
        return any(ex_date > day for ex_date in (*self.splits, *self.spin_offs))

    def on(self, day: date) -> float | None:
        """The close of the day, or else of the last session before it."""
        count = int(self.days.searchsorted(day.toordinal(), "right"))
        return self.close.item(count - 1) if count else None

    def since(self, day: date) -> Series:
        return self.close[self.days.searchsorted(day.toordinal()) :]

    def return_pct(self, days: int) -> float | None:
        return change_pct(self.close[-1], self.close[-1 - days]) if len(self.close) > days else None


def closes_before(feed: Feed, symbols: Collection[str], today: date) -> dict[str, Closes]:
    """Returns each symbol's recent closes before today. A symbol with none is left out."""
    found = {}
    for symbol, bars in feed.bars(symbols).items():
        if end := int(bars.days.searchsorted(today.toordinal())):
            rows = slice(max(end - _BARS_KEPT, 0), end)
            known = Bars(*(column[rows] for column in astuple(bars)))
            actions = feed.actions([symbol], date.fromordinal(known.days[0]), today)
            splits = [each.ex_date for each in actions if isinstance(each, Split)]
            spin_offs = [a.ex_date for a in actions if isinstance(a, Reorganization) and a.kind == "spin_off"]
            view = PriceHistory({symbol: known}, actions, [symbol]).market(today, _BARS_KEPT)
            found[symbol] = Closes(known.days, view.close[:, 0], view.volume[:, 0], splits, spin_offs)
    return found


def recent_figures(closes: Closes) -> dict[str, float]:
    figures = {"return_1d_pct": closes.return_pct(1), "return_5d_pct": closes.return_pct(5)}
    before = closes.volume[-1 - USUAL_VOLUME_DAYS : -1]
    if len(before) == USUAL_VOLUME_DAYS and (usual := before.mean()) > 0:
        figures["volume_vs_usual_x"] = round(float(closes.volume[-1] / usual), 2)
    return present(figures)


def weekly_path(closes: Closes) -> list[float]:
    """The closes at steps of a week back from the last, oldest first, with the first as 100."""
    last = int(closes.days[-1])
    steps = (closes.on(date.fromordinal(last - 7 * week)) for week in range(PATH_WEEKS, -1, -1))
    prices = [price for price in steps if price]
    return [round(100 * price / prices[0]) for price in prices]


def reaction_figures(closes: Closes, day: date) -> dict[str, float]:
    """The move over the day and the next session, since results may come before the open or after the close.

    The figure's name counts the sessions, of which there is one if the market was shut on the day.
    """
    before, after = (int(closes.days.searchsorted(day.toordinal() + each)) for each in (0, 1))
    if not before or after == len(closes.days):
        return {}
    return {f"earnings_reaction_{after - before + 1}d_pct": change_pct(closes.close[after], closes.close[before - 1])}


def change_pct(now: float, before: float) -> float:
    return round(float(100 * (now / before - 1)), 2)


def present(figures: dict[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if value is not None}
