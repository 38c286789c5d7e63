"""What really happened in the account: whose each share is, and what was earned. The ledger must agree with this.

Profit is added up from price moves and fees alone, so no deposit or corporate action can get into it.
"""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from math import prod

from msgspec import Struct

from bot.core.money import ONE, ZERO

# The margin on the range of equity. A day's return is earned on the morning's equity plus that day's deposits, a sum
# that the account may never have shown.
LEEWAY = Decimal("1.05")


class Stake(Struct):
    """One symbol's shares by who owns them, and what the desk may do with its part."""

    ours: Decimal = ZERO  # Negative after a sale of the desk's that went beyond its shares.
    owners: Decimal = ZERO
    cheapest: Decimal = ZERO  # The average cost lies between these two, however it is reckoned.
    dearest: Decimal = ZERO
    floor: Decimal = ZERO  # The highest price of a cancelled stop, below which no new stop may start.
    began: int = 0  # The number of orders at the time when the desk last held no shares. Earlier stops set no floor.
    may_cut: bool = False  # Whether the price has ever reached the loss cut, which justifies that sale.
    may_contain: bool = False  # Whether a stop was ever impossible to place, which justifies a sale.

    def paid(self, price: Decimal) -> None:
        is_first = self.ours + self.owners <= 0
        self.cheapest = price if is_first else min(self.cheapest, price)
        self.dearest = price if is_first else max(self.dearest, price)

    def repriced(self, factor: Decimal, ours: Decimal, owners: Decimal) -> "Stake":
        prices = (self.cheapest * factor, self.dearest * factor, self.floor * factor)
        return Stake(ours, owners, *prices, self.began, self.may_cut, self.may_contain)


class ProfitMark(Struct, frozen=True):
    at: datetime
    profit: Decimal  # The cumulative profit since the seed began.
    is_close: bool = False


class Truth:
    def __init__(self, now: datetime, equity: Decimal) -> None:
        self.stakes: dict[str, Stake] = defaultdict(Stake)
        self.handed_over: set[str] = set()
        self.marks = [ProfitMark(now, ZERO, is_close=True)]
        self.least_equity = self.most_equity = equity

    def hand_over(self, symbol: str) -> None:
        self.handed_over.add(symbol)
        if (stake := self.stakes[symbol]).owners:
            # The desk may or may not apply the old floor to these shares, so either is allowed.
            stake.may_contain |= stake.floor > 0
            stake.ours, stake.owners, stake.floor = stake.ours + stake.owners, ZERO, ZERO

    def traded(self, symbol: str, qty: Decimal, price: Decimal, *, by_owner: bool) -> None:
        """The owner's sale takes the owner's shares first, and the owner's buy first covers a short of the desk's."""
        stake = self.stakes[symbol]
        if qty > 0:
            stake.paid(price)
        if not by_owner:
            stake.ours += qty
            return
        ours = min(qty, max(-stake.ours, ZERO)) if qty > 0 else min(qty + stake.owners, ZERO)
        stake.ours, stake.owners = stake.ours + ours, stake.owners + qty - ours
        if symbol in self.handed_over:
            self.hand_over(symbol)

    def mark(self, now: datetime, earned: Decimal, equity: Decimal, *, is_close: bool = False) -> None:
        self.marks.append(ProfitMark(now, self.marks[-1].profit + earned, is_close))
        self.least_equity = min(self.least_equity, equity / LEEWAY)
        self.most_equity = max(self.most_equity, equity * LEEWAY)

    def last_close(self, before: datetime) -> int:
        return max((index for index, mark in enumerate(self.marks) if mark.is_close and mark.at <= before), default=0)

    def return_pct(self, first: int, last: int = -1) -> tuple[Decimal, Decimal]:
        """Returns bounds on the return between two marks, whatever the time of day of any deposit or withdrawal."""
        marks = self.marks[first : last % len(self.marks) + 1]
        ends = [marks[0], *(mark for mark in marks if mark.is_close), marks[-1]]
        days = [
            sorted(1 + (after.profit - before.profit) / equity for equity in (self.least_equity, self.most_equity))
            for before, after in pairwise(ends)
        ]
        least, most = (prod((day[side] for day in days), start=ONE) for side in (0, 1))
        return (least - 1) * 100, (most - 1) * 100
