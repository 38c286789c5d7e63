"""Whether prices are as traded, so that dividends are paid on top, or are already adjusted for dividends.

A file's own line settles it, and else its columns and the folder's line, which must agree. The files that remain are
judged by their prices, those of one form together. Where that is not decisive the owner is asked, since either mistake
changes every result.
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
DECISIVE = math.log(10_000)  # Log odds. A folder of a few hundred files should rarely hold one that reaches it by luck.
MOST_FOR_A_NIGHT = 2  # In log odds, since news can move a price far on any one night.
RECENT_BARS = 500  # Further back, later splits and rounding hide which prices were round.
LOWEST_PRICE = 5  # A lower price can stay within a few cents for weeks, and so be round by luck day after day.
PRECISION = 1e-5  # Of a price, in the single precision that some vendors use.
_LINE = re.compile(r"\W*prices\W*[:=](.*)", re.IGNORECASE)
_STATEMENTS = dict.fromkeys(("astraded", "traded", "unadjusted", "notadjustedfordividends"), False)
_STATEMENTS["adjustedfordividends"] = True


class BasisSigns(Struct, frozen=True):
    """Two independent signs of traded prices. Both are negative for adjusted ones, and both add up over files."""

    falls: float = 0  # The log odds from how far prices fall into their ex-dates.
    rounder: float = 0  # How many more prices are round as they stand than with an adjustment undone.
    variance: float = 0  # Of that count, were it luck.

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        return cls(*(sum(getattr(part, name) for part in parts) for name in cls.__struct_fields__))

    @property
    def holds_dividends(self) -> bool | None:
        log_odds = self.falls + self.rounder * abs(self.rounder) / (2 * self.variance or 1)
        return log_odds < 0 if abs(log_odds) >= DECISIVE else None


class Payer(Struct, frozen=True):
    """A symbol with dividends, whose basis nothing states."""

    symbol: str
    file: str
    form: str
    evidence: BasisSigns


def stated_in(lines: Iterable[str]) -> bool | None:
    """Whether one of these lines says that the prices hold dividends. None if none says either way."""
    said = {_STATEMENTS.get(squash(found[1])) for line in lines if (found := _LINE.match(line[:200]))} - {None}
    return said.pop() if len(said) == 1 else None


def read_basis(path: Path) -> bool:
    lines = read_lines(path, str(path), 10_000, 100)
    if (stated := stated_in(lines)) is None:
        cause = f"{shown(' '.join(lines).strip())} does not say what the prices are"
        raise BadInput(Problem(str(path), 0, cause, f"Write one line: `{AS_TRADED}` or `{ADJUSTED}`."))
    return stated


def differs_from_close(close: NDArray[np.float64], adjusted: NDArray[np.float64]) -> bool:
    """By more than rounding. A missing adjusted close is zero."""
    return bool(((adjusted != 0) & (np.abs(adjusted - close) > 0.011 + PRECISION * close)).any())


def implied_dividends(close: NDArray[np.float64], adjusted: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each day's dividend, from the step that the adjusted close takes towards the close. Splits make steps too."""
    amounts, known = np.zeros_like(close), np.flatnonzero(adjusted > 0)
    eves, days = known[:-1], known[1:]
    if differs_from_close(close[eves], adjusted[eves]):
        steps = close[eves] * adjusted[days] / close[days] - adjusted[eves]
        # Nine nights in ten have no dividend, and show how much of a step is rounding.
        rounding = np.sort(np.abs(steps[adjusted[eves] != close[eves]]))
        is_real = steps > np.maximum(3 * rounding[len(rounding) * 9 // 10], PRECISION * adjusted[eves])
        amounts[days] = np.where(is_real, steps * close[days] / adjusted[days], 0)
    return amounts.round(4)


def weigh(bars: Bars, falls: NDArray[np.float64], nights: list[int], amounts: list[float]) -> BasisSigns:
    """`falls` has each night's fall as a logarithm, and `nights` the index of the last bar before each ex-date."""
    yields = np.array(amounts) / bars.close[nights]
    # A traded price falls by about the dividend overnight, and an adjusted one does not.
    middle = np.sort(np.abs(falls))[len(falls) // 2]  # numpy's `median` would load its masked arrays.
    noise = max(1.48 * float(middle), 0.001)
    by_night = np.clip(yields * (falls[nights] - yields / 2) / noise**2, -MOST_FOR_A_NIGHT, MOST_FOR_A_NIGHT)
    # Trades favour whole nickels and dimes. Adjusting scatters those prices, and undoing it brings them back.
    recent = slice(max(nights[-1] + 1 - RECENT_BARS, 0), nights[-1] + 1)
    undone = 1 + np.bincount(nights, yields)[::-1].cumsum()[::-1][recent]
    prices = np.array([bars.open[recent], bars.high[recent], bars.low[recent], bars.close[recent]])
    given, restored = _roundness(prices), _roundness(prices * undone)
    # A day of four round prices is rarely the traders' doing: a reverse split can leave a grid of nearly five cents.
    telling = (bars.low[recent] >= LOWEST_PRICE) & ~given.all(axis=0) & ~restored.all(axis=0)
    by_day = (given - restored).sum(axis=0)[telling]
    return BasisSigns(float(by_night.sum()), float(by_day.sum()), float((by_day**2).sum()))


def _roundness(prices: NDArray[np.float64]) -> NDArray[np.int64]:
    last_digit = np.rint(prices * 100).astype(np.int64) % 10
    return np.array([2, 0, 0, 0, 0, 1, 0, 0, 0, 0])[last_digit]


def judge(payers: list[Payer], whole_folder: Callable[[], list[Payer]], folder: Path | None) -> dict[str, bool]:
    """Whether each payer's prices hold its dividends. The folder's other symbols are read only if these leave doubt."""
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
    """For files that only their layout calls adjusted."""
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
