"""The `market` and the `book` that a strategy is given."""

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Fact = tuple[str, str]  # A fact's kind and name, such as ("series", "vix"). Most kinds need no name.
MOST_FACTS = 40  # The most facts in one decision. On a schedule, each restarts the strategy's process.


class NotGathered(BaseException):
    """Raised for a fact that has yet to be fetched. It is no Exception, so that a strategy cannot swallow it."""


class Facts:
    """What a market holds beyond its prices. Each fact is worked out or fetched only when a strategy asks for it.

    A strategy's own process has no key to fetch with, so a copy that is sent there holds only what is `known`. It
    notes the first fact that it lacked, and the sender gathers that and asks again.
    """

    def __init__(self, find: Callable[[str, str], Any] | None = None, known: dict[Fact, Any] | None = None) -> None:
        self._find, self.known = find, known or {}
        self.lacked: Fact | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Facts, (None, self.known)

    def gather(self, fact: Fact) -> None:
        """Fetches a fact, or raises Unavailable. A mistake in the request is raised later, in the strategy."""
        if len(self.known) >= MOST_FACTS:
            raise ValueError(f"a decision may use {MOST_FACTS} series and fundamentals at most")
        if self._find is None:
            self.lacked = self.lacked or fact
            raise NotGathered
        try:
            self.known[fact] = self._find(*fact)
        except ValueError as error:
            self.known[fact] = str(error)

    def get(self, kind: str, name: str = "") -> NDArray[Any]:
        if (fact := (kind, str(name))) not in self.known:
            self.gather(fact)
        if isinstance(found := self.known[fact], str):
            raise ValueError(found)
        array: NDArray[Any] = found
        array.flags.writeable = False
        return array


class MarketView(Struct, frozen=True):
    """What a strategy sees: read-only arrays by [date, symbol], adjusted for splits, up to the close before `day`."""

    day: date
    symbols: tuple[str, ...]
    funds: tuple[str, ...]
    dates: NDArray[Any]  # The `datetime.date` of each row.
    open: Matrix
    high: Matrix
    low: Matrix
    close: Matrix
    volume: Matrix
    facts: Facts = field(default_factory=Facts)
    params: dict[str, Any] = {}
    state: dict[str, Any] = {}  # What the strategy left here at its last decision.

    @property
    def total_return(self) -> Matrix:
        """Like `close`, with dividends reinvested. Its last row is that of `close`."""
        return self.facts.get("total_return")

    @property
    def sectors(self) -> NDArray[Any]:
        """Each symbol's sector, or None."""
        return self.facts.get("sectors")

    @property
    def next_earnings(self) -> NDArray[Any]:
        """Each symbol's report from `day` on, if it is at most 21 days away, or None."""
        return self.facts.get("next_earnings")

    @property
    def last_earnings(self) -> NDArray[Any]:
        """Each symbol's latest report in the 120 days before `day`, or None."""
        return self.facts.get("last_earnings")

    def fundamental(self, name: str) -> Matrix:
        """For each symbol, a figure such as `price_to_earnings_x` from what was filed before `day`, or NaN."""
        return self.facts.get("fundamental", name)

    def series(self, name: str) -> Matrix:
        """A WATCH symbol's closes or the owner's file, by date, or by [date, symbol] if the file names symbols."""
        return self.facts.get("series", name)


class BookView(Struct, frozen=True):
    equity: float
    cash: float
    weights: dict[str, float]  # Each holding's share of equity.
    shares: dict[str, float]
    rebalanced: date | None = None  # When this strategy last returned weights.
