"""Decides which of a symbol's splits and dividends to apply, because its prices are not already adjusted for them."""

import math
from datetime import date
from decimal import Decimal
from fractions import Fraction

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.adapters.files.basis import Payer, some, weigh
from bot.adapters.files.listings import implied_kind
from bot.adapters.files.prices import PriceFile
from bot.core.actions import trades_on_after
from bot.core.errors import BadInput, Problem
from bot.core.market import Bars, Dividend, Reorganization, Split
from bot.core.money import exact, plain
from bot.core.splits import SPLIT_SIZED, explains, looks_like_news, nearest_ratio

VISIBLE_SPIN_OFF = 0.05  # A spin-off worth more than this share of the price must show as an overnight drop.
NEARBY_BARS = 30  # How many bars away to look for a misdated split, such as one given by its record date.


class Listed(Struct, frozen=True):
    """A split's ratio or a dividend's amount, with the file and line that it was read from."""

    day: date
    size: Decimal
    file: str
    line: int


class Payments(Struct, frozen=True):
    """A symbol's dividends within the span of its prices, each with the index of the bar before its ex-date."""

    prices: PriceFile
    paid: list[tuple[Listed, int]]
    falls: NDArray[np.float64]  # Each overnight drop as a logarithm, with splits and reorganizations removed.

    def payer(self, symbol: str) -> Payer:
        nights, amounts = [night for _, night in self.paid], [float(dividend.size) for dividend, _ in self.paid]
        return Payer(symbol, self.prices.label, self.prices.form, weigh(self.prices.bars, self.falls, nights, amounts))


class Splits(Struct, frozen=True):
    """A symbol's splits, sorted by whether its prices are already adjusted for them."""

    applied: list[Split]
    held: list[Split]  # The prices are already adjusted for these.
    may_hold_later: bool  # A split is listed after the last bar, and nothing shows that the prices are unadjusted.
    suspected: list[Problem]  # The jumps that look like splits, and that no file explains.


def splits_and_payments(
    symbol: str,
    prices: PriceFile,
    splits: list[Listed],
    dividends: list[Listed],
    reorganizations: list[Reorganization],
    notes: list[str],
) -> tuple[Splits, Payments]:
    """The symbol's splits, and the dividends that must be paid unless the prices are adjusted for them."""
    bars = prices.bars
    # falls[i] is the overnight fall into bar i + 1, as a logarithm: ln 4 at a 4-for-1 split.
    falls = np.log(bars.close[:-1] / bars.open[1:])
    applied, held, real_moves = [], [], set()
    # The nights whose drop is too large to be a dividend.
    explained = set(np.flatnonzero(np.abs(falls) >= SPLIT_SIZED).tolist())
    for split, night in _within(bars, _merged(splits, prices.splits, prices.label)):
        if split.size == 1:
            real_moves.add(night)
        elif _shows(split, night, falls, bars):
            applied.append(Split(symbol, split.day, split.size))
            falls[night] -= math.log(split.size)
            explained.add(night)
            if split.file == prices.label:
                notes.append(f"{symbol}: the split of {split.day} in the price file is applied.")
        else:
            held.append(Split(symbol, split.day, split.size))
            notes.append(f"{symbol}: the prices already hold the split of {split.day}, so it is not applied again.")
    for each in reorganizations:
        if each.symbol == symbol and 0 < (after := _first_bar(bars, each.ex_date)) < len(bars.days):
            falls[after - 1] = 0  # The reorganization accounts for that night's drop.
            explained.add(after - 1)
    jumps = [night for night in np.flatnonzero(np.abs(falls) >= SPLIT_SIZED).tolist() if night not in real_moves]
    if jumps:
        notes.append(_unexplained(symbol, bars, jumps))
    suspected = [
        _split_question(symbol, prices, night, ratio)
        for night in jumps
        if implied_kind(symbol) != "crypto" and (ratio := _likely_split(prices, night))
    ]
    may_hold_later = not applied and any(split.day.toordinal() > bars.days[-1] for split in splits)
    paid = _within(bars, _merged(dividends, prices.dividends, prices.label))
    if not paid and prices.holds_dividends is False:
        implied = _within(bars, _merged([], prices.implied, prices.label))
        paid = [(dividend, night) for dividend, night in implied if night not in explained]
    for dividend, night in paid:
        if float(dividend.size) >= bars.close[night] and not prices.holds_dividends:
            cause = f"a dividend of {plain(dividend.size)} is more than {symbol}'s price of {bars.close[night]:g}"
            raise BadInput(Problem(dividend.file, dividend.line, cause, "Give dollars for each share."))
    return Splits(applied, held, may_hold_later, suspected), Payments(prices, paid, falls)


def dividends_to_pay(due: dict[str, Payments], judged: dict[str, bool], notes: list[str]) -> list[Dividend]:
    """`judged` says whether prices are dividend-adjusted, for each symbol whose files do not state it."""
    held = {symbol for symbol, each in due.items() if judged.get(symbol, each.prices.holds_dividends)}
    if stated := sorted(held - judged.keys()):
        notes.append(f"{some(stated)}: the prices are already adjusted for dividends, so none is paid on top.")
    if found := sorted(held & judged.keys()):
        notes.append(f"{some(found)}: the prices show that they are already adjusted for dividends, so none is paid.")
    if traded := sorted(judged.keys() - held):
        notes.append(f"{some(traded)}: the prices look as traded, so dividends are paid on top of them.")
    paying = {symbol: each for symbol, each in due.items() if symbol not in held}
    if own := [symbol for symbol, each in paying.items() if any(d.file == each.prices.label for d, _ in each.paid)]:
        notes.append(f"{some(own)}: the dividends that the price file shows are paid.")
    return [Dividend(symbol, listed.day, listed.size) for symbol, each in paying.items() for listed, _ in each.paid]


def reorganizations_to_apply(
    listed: list[Reorganization], prices: dict[str, PriceFile], notes: list[str]
) -> list[Reorganization]:
    applied = []
    for action in listed:
        bars, what = prices[action.symbol].bars, f"the {action.kind.replace('_', '-')} of {action.ex_date}"
        if not (after := _first_bar(bars, action.ex_date)):
            continue
        if action.kind == "unknown":
            said = f"the action of {action.ex_date} is of unknown kind, so a holding is paid its last close"
        elif _prices_ignore(action, after, prices):
            notes.append(f"{action.symbol}: the prices run on through {what}, so it is not applied.")
            continue
        elif unpriced := [symbol for symbol, _ in action.into if symbol not in prices]:
            said = f"{what} is applied, with cash in place of {' and '.join(unpriced)}, which has no prices"
        else:
            said = f"{what} is applied"
        notes.append(f"{action.symbol}: {said}.")
        applied.append(action)
    return applied


def _prices_ignore(action: Reorganization, after: int, prices: dict[str, PriceFile]) -> bool:
    """Whether the prices were adjusted for the action, or are those of another company that took over the ticker."""
    bars = prices[action.symbol].bars
    if action.symbol not in dict(action.into):
        return trades_on_after(bars, action)
    if action.kind != "spin_off" or after == len(bars.days):
        return False
    spun_off = 0.0
    for symbol, ratio in action.into[1:]:
        if (file := prices.get(symbol)) and (first := _first_bar(file.bars, action.ex_date)) < len(file.bars.days):
            spun_off += float(ratio) * file.bars.open[first]
    before = bars.close[after - 1]
    return bool(spun_off > VISIBLE_SPIN_OFF * before and before - bars.open[after] < spun_off / 4)


def _first_bar(bars: Bars, day: date) -> int:
    """The index of the first bar on or after the day."""
    return int(bars.days.searchsorted(day.toordinal()))


def _merged(from_side_file: list[Listed], from_prices: list[tuple[date, float, int]], label: str) -> list[Listed]:
    """Merges a side file's actions with a price file's, by date. Within a week of each other, the side file's wins."""
    taken = {listed.day.toordinal() + shift for listed in from_side_file for shift in range(-6, 7) if from_prices}
    own = [Listed(day, exact(size), label, line) for day, size, line in from_prices if day.toordinal() not in taken]
    return sorted(own + from_side_file, key=lambda listed: listed.day)


def _within(bars: Bars, actions: list[Listed]) -> list[tuple[Listed, int]]:
    """The actions that fall between two bars, each with the index of the bar before it."""
    after = np.searchsorted(bars.days, [listed.day.toordinal() for listed in actions]).tolist()
    return [(listed, index - 1) for listed, index in zip(actions, after, strict=True) if 0 < index < len(bars.days)]


def _shows(split: Listed, night: int, falls: NDArray[np.float64], bars: Bars) -> bool:
    """Whether the price jumps by this split on its ex-date. A jump that contradicts the row is refused."""
    size, fall = math.log(split.size), falls[night]
    if min(abs(fall - size), abs(fall)) >= SPLIT_SIZED:
        cause = f"the ratio is {plain(split.size)}, but the prices show {math.exp(fall):.3g} on {split.day}"
        raise BadInput(Problem(split.file, split.line, cause, "Give new shares for each old one: 4 for a 4-for-1."))
    if explains(size, fall):
        return True
    for other in range(max(night - NEARBY_BARS, 0), min(night + NEARBY_BARS, len(falls))):
        if abs(falls[other]) >= SPLIT_SIZED and abs(falls[other] - size) < 0.1:
            cause = f"the prices show this split on {date.fromordinal(int(bars.days[other + 1]))}, not on {split.day}"
            raise BadInput(Problem(split.file, split.line, cause, "Give the first day at the new price."))
    return False


def _likely_split(prices: PriceFile, night: int) -> Fraction | None:
    """The ratio of the split that this night's jump looks like, or None if it looks like a real move."""
    bars, adjusted = prices.bars, prices.split_adjusted_close
    if prices.holds_dividends or not (ratio := nearest_ratio(bars.close.item(night), bars.open.item(night + 1))):
        return None
    if adjusted is not None and adjusted[night] > 0 and adjusted[night + 1] > 0:
        # An adjusted close follows a real move, and runs smoothly through a split.
        step = bars.close[night] / adjusted[night] / (bars.close[night + 1] / adjusted[night + 1])
        is_split = abs(math.log(step)) > abs(math.log(ratio)) / 2
    else:
        is_split = not prices.has_split_column and not looks_like_news(bars, night, ratio)
    return ratio if is_split else None


def _split_question(symbol: str, prices: PriceFile, night: int, ratio: Fraction) -> Problem:
    day, new, old = date.fromordinal(int(prices.bars.days[night + 1])), ratio.numerator, ratio.denominator
    cause = f"{symbol} {_move(prices.bars, night)}, which looks like a {new}-for-{old} split"
    remedy = (
        f"If it was one, add the row `{symbol},{day},{new}:{old}` to the data folder's splits.csv, under the header "
        f"`symbol,ex_date,ratio`. If the move was real, add `{symbol},{day},1`."
    )
    return Problem(prices.label, 0, cause, remedy)


def _move(bars: Bars, night: int) -> str:
    day = date.fromordinal(int(bars.days[night + 1]))
    return f"goes from {bars.close[night]:g} to {bars.open[night + 1]:g} overnight on {day}"


def _unexplained(symbol: str, bars: Bars, jumps: list[int]) -> str:
    others = f" (and jumps on {len(jumps) - 1} more days)" if len(jumps) > 1 else ""
    return (
        f"{symbol}: the price {_move(bars, jumps[0])}{others}, and no split explains it. "
        "It counts as a real move; if it was a split, add it to splits.csv."
    )
