"""Decides whether prices are as traded, so that dividends are paid on top, or are already adjusted for dividends.

A `# prices:` line in the file decides first, and then its columns and basis.txt, which must agree. Remaining files are
judged from their prices, pooling those with the same header. If that is not decisive the owner is asked, since either
mistake changes every result.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.adapters.files.text import read_lines
from bot.core.errors import BadInput, Problem
from bot.core.market import Bars
from bot.core.text import shown, squash

BASIS_FILE = "basis.txt"
AS_TRADED, ADJUSTED = "prices: as traded", "prices: adjusted for dividends"
# The log odds needed for a verdict, high enough that few files in hundreds reach it by luck.
DECISIVE = math.log(10_000)
MAX_NIGHT_LOG_ODDS = 2  # The most log odds that one ex-date may add, since news can move a price on any night.
RECENT_BARS = 500  # Only this many bars are tested for round prices, since later splits blur older ones.
LOWEST_PRICE = 5  # Cheaper stocks skip the test for round prices, since they can stay on one for weeks.
PRECISION = 1e-5  # The relative error of a price that a vendor stores in single precision.
_LINE = re.compile(r"\W*prices\W*[:=](.*)", re.IGNORECASE)
_STATEMENTS = dict.fromkeys(("astraded", "traded", "unadjusted", "notadjustedfordividends"), False)
_STATEMENTS["adjustedfordividends"] = True


class BasisSigns(Struct, frozen=True):
    """Two independent statistics that are positive for as-traded prices and negative for dividend-adjusted ones."""

    falls: float = 0  # The log odds of as-traded prices, from the size of the overnight drops on ex-dates.
    rounder: float = 0  # How many more prices are round numbers as given than with a dividend adjustment undone.
    variance: float = 0  # The variance that `rounder` would have by chance alone.

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        return cls(*(sum(getattr(part, name) for part in parts) for name in cls.__struct_fields__))

    @property
    def holds_dividends(self) -> bool | None:
        log_odds = self.falls + self.rounder * abs(self.rounder) / (2 * self.variance or 1)
        return log_odds < 0 if abs(log_odds) >= DECISIVE else None


class Payer(Struct, frozen=True):
    """A symbol that pays dividends, and whose files do not say whether its prices are adjusted for them."""

    symbol: str
    file: str
    form: str
    evidence: BasisSigns


def stated_in(lines: Iterable[str]) -> bool | None:
    """Whether a `prices:` line says that the prices are dividend-adjusted. None if no line says either way."""
    said = {_STATEMENTS.get(squash(found[1])) for line in lines if (found := _LINE.match(line[:200]))} - {None}
    return said.pop() if len(said) == 1 else None


def read_basis(path: Path) -> bool:
    lines = read_lines(path, str(path), 10_000, 100)
    if (stated := stated_in(lines)) is None:
        cause = f"{shown(' '.join(lines).strip())} does not say what the prices are"
        raise BadInput(Problem(str(path), 0, cause, f"Write one line: `{AS_TRADED}` or `{ADJUSTED}`."))
    return stated


def differs_from_close(close: NDArray[np.float64], adjusted: NDArray[np.float64]) -> bool:
    """Whether the adjusted close ever differs from the close by more than rounding. Zero means a missing value."""
    return bool(((adjusted != 0) & (np.abs(adjusted - close) > 0.011 + PRECISION * close)).any())


def implied_dividends(close: NDArray[np.float64], adjusted: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each day's dividend, inferred from changes in the ratio of adjusted close to close. Splits show up here too."""
    amounts, known = np.zeros_like(close), np.flatnonzero(adjusted > 0)
    eves, days = known[:-1], known[1:]
    if differs_from_close(close[eves], adjusted[eves]):
        steps = close[eves] * adjusted[days] / close[days] - adjusted[eves]
        # At least nine nights in ten have no dividend, so the 90th percentile of the steps measures rounding noise.
        rounding = np.sort(np.abs(steps[adjusted[eves] != close[eves]]))
        is_real = steps > np.maximum(3 * rounding[len(rounding) * 9 // 10], PRECISION * adjusted[eves])
        amounts[days] = np.where(is_real, steps * close[days] / adjusted[days], 0)
    return amounts.round(4)


def weigh(bars: Bars, falls: NDArray[np.float64], nights: list[int], amounts: list[float]) -> BasisSigns:
    """Measures the signs of as-traded prices. `falls` are log overnight drops; `nights` index each ex-date's eve."""
    yields = np.array(amounts) / bars.close[nights]
    # A traded price falls by about the dividend overnight, and an adjusted one does not.
    # The median, taken by hand since numpy's `median` is slow to import.
    middle = np.sort(np.abs(falls))[len(falls) // 2]
    noise = max(1.48 * float(middle), 0.001)
    by_night = np.clip(yields * (falls[nights] - yields / 2) / noise**2, -MAX_NIGHT_LOG_ODDS, MAX_NIGHT_LOG_ODDS)
    # Real prices cluster on multiples of 5 and 10 cents. A dividend adjustment scatters them; undoing it restores them.
    recent = slice(max(nights[-1] + 1 - RECENT_BARS, 0), nights[-1] + 1)
    undone = 1 + np.bincount(nights, yields)[::-1].cumsum()[::-1][recent]
    prices = np.array([bars.open[recent], bars.high[recent], bars.low[recent], bars.close[recent]])
    given, restored = _roundness(prices), _roundness(prices * undone)
    # Days with four round prices are skipped, since a reverse split can put all prices on a grid of about five cents.
    telling = (bars.low[recent] >= LOWEST_PRICE) & ~given.all(axis=0) & ~restored.all(axis=0)
    by_day = (given - restored).sum(axis=0)[telling]
    return BasisSigns(float(by_night.sum()), float(by_day.sum()), float((by_day**2).sum()))


def _roundness(prices: NDArray[np.float64]) -> NDArray[np.int64]:
    last_digit = np.rint(prices * 100).astype(np.int64) % 10
    return np.array([2, 0, 0, 0, 0, 1, 0, 0, 0, 0])[last_digit]


def judge(payers: list[Payer], whole_folder: Callable[[], list[Payer]], folder: Path | None) -> dict[str, bool]:
    """Whether each symbol's prices are dividend-adjusted. The rest of the folder is read only in case of doubt."""
    verdicts: dict[str, bool] = {}
    for form in dict.fromkeys(payer.form for payer in payers):
        alike = [payer for payer in payers if payer.form == form]
        if (verdict := _verdict(alike)) is None:
            verdict = _verdict([payer for payer in whole_folder() if payer.form == form])
        if verdict is None:
            raise BadInput(_question(alike, folder))
        verdicts |= {payer.symbol: verdict for payer in alike}
    return verdicts


def check_presumed(payers: list[Payer]) -> None:
    """Raises BadInput if files that were presumed adjusted, from their layout alone, have as-traded prices."""
    if payers and BasisSigns.pooled([payer.evidence for payer in payers]).holds_dividends is False:
        raise conflict(payers[0].file, "its layout is that of adjusted prices, but the prices look as traded")


def conflict(file: str, cause: str) -> BadInput:
    return BadInput(Problem(file, 0, cause, f"Start the file with the line `# {AS_TRADED}` or `# {ADJUSTED}`."))


def _verdict(alike: list[Payer]) -> bool | None:
    together = BasisSigns.pooled([payer.evidence for payer in alike]).holds_dividends
    return None if any(payer.evidence.holds_dividends is (not together) for payer in alike) else together


def _question(alike: list[Payer], folder: Path | None) -> Problem:
    by_verdict = {payer.evidence.holds_dividends: payer for payer in alike}
    if True in by_verdict and False in by_verdict:
        adjusted, traded = by_verdict[True], by_verdict[False]
        cause = f"the prices of {adjusted.symbol} look adjusted for dividends, but those of {traded.symbol} as traded"
        remedy = f"Take all from one source, or start each file with the line `# {AS_TRADED}` or `# {ADJUSTED}`."
        return Problem(adjusted.file, 0, cause, remedy)
    cause = f"the prices of {some(payer.symbol for payer in alike)} do not show whether they are adjusted for dividends"
    place, mark = (f"Put one line in {folder / BASIS_FILE}", "") if folder else ("Start the file with one line", "# ")
    remedy = f"{place}: `{mark}{AS_TRADED}` to have dividends paid, or `{mark}{ADJUSTED}` if the prices hold them."
    return Problem(str(folder or alike[0].file), 0, cause, remedy)


def some(symbols: Iterable[str]) -> str:
    names = list(symbols)
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
