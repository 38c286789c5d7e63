"""Instruments, prices and corporate actions, and what differs between markets."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from math import prod
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from bot.core.errors import BadInput

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SYMBOL_PATTERN = r"^[A-Z0-9]{1,10}([.-][A-Z0-9]{1,5})?(\.[A-Z]{1,3})?$"
USD = "USD"
_SYMBOL = re.compile(SYMBOL_PATTERN)
_INDEX = re.compile(r"\^[A-Z0-9.-]{1,15}")
_SHARE_CLASS = re.compile(r"^([A-Z]+)[-/ ]([A-Z])$")


def canonical_symbol(text: str) -> str:
    """Our spelling of a ticker: `brk-b` and `BRK/B` are `BRK.B`, and `BTC/USD` is `BTC-USD`."""
    symbol = _SHARE_CLASS.sub(r"\1.\2", text.strip().upper()).replace("/", "-")
    if not _SYMBOL.fullmatch(symbol):
        raise ValueError(f"{text[:40]!r} is not a ticker symbol such as AAPL or BRK.B")
    return symbol


def symbol_or_index(text: str) -> str:
    """Reads a symbol, or an index, which starts with a caret as in ^VIX."""
    return index if _INDEX.fullmatch(index := text.strip().upper()) else canonical_symbol(text)


class Market(Struct, frozen=True):
    name: str
    zone: str
    benchmark: str
    trades_benchmark: bool
    has_earnings: bool
    min_price: Decimal
    qty_step: Decimal
    days_a_year: int
    # Minutes from the session's open at which premarket, open and midday fall due.
    routine_minutes: tuple[int, int, int]
    dust_value: int = 0  # A holding worth less than this is an unsellable remainder, not a position.
    currency: str = USD


STOCKS = Market("stocks", "America/New_York", "SPY", False, True, Decimal(5), Decimal(1), 252, (-90, 5, 180))
CRYPTO = Market("crypto", "UTC", "BTC-USD", True, False, Decimal("0.05"), Decimal("0.00001"), 365, (25, 30, 720), 10)
MARKETS = {market.name: market for market in (STOCKS, CRYPTO)}


class Instrument(Struct, frozen=True):
    symbol: str
    name: str
    sector: str | None  # None only under a data folder with no sectors.csv, where the sector rule is off.
    kind: Literal["stock", "fund", "crypto"]

    @property
    def market(self) -> Market:
        return CRYPTO if self.kind == "crypto" else STOCKS


# An earnings date whose source URL ends in this is only the earliest possible date.
NOT_BEFORE = "&estimate=not-before"


class Earnings(Struct, frozen=True):
    symbol: str
    day: date
    source: str
    verified_at: datetime | None  # None for a data folder's rows, which count as verified.

    @property
    def is_estimate(self) -> bool:
        return self.source.endswith(NOT_BEFORE)

    def verified_days_ago(self, now: datetime) -> float:
        return (now - self.verified_at).total_seconds() / 86_400 if self.verified_at else 0.0


class Quote(Struct, frozen=True):
    bid: Decimal
    ask: Decimal
    at: datetime
    real_price: Decimal | None = None  # The real market's last price, if the quote is from a test venue.
    consolidated: bool = False  # True if estimated for the whole market, not quoted by one venue.


class LatestTrade(Struct, frozen=True):
    price: Decimal
    at: datetime
    open: Decimal | None  # The open of the day's session, or None before it begins.


class Bar(Struct, frozen=True):
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal


class Bars(Struct, frozen=True):
    """One symbol's daily prices as they traded, oldest first. `days` holds `date.toordinal()` values."""

    days: NDArray[np.int64]
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    volume: NDArray[np.float64]


# Reads the owner's series of a given name: each symbol's values by date, all under "" if the file has no symbols.
ReadSeries = Callable[[str], Mapping[str, Mapping[date, float]]]


def no_series(name: str) -> Mapping[str, Mapping[date, float]]:
    raise BadInput(f"there is no series named {name[:40]!r}")


class Split(Struct, frozen=True):
    symbol: str
    ex_date: date
    ratio: Decimal  # New shares for each old one.


class Dividend(Struct, frozen=True):
    symbol: str
    ex_date: date
    amount: Decimal


ReorganizationKind = Literal["split", "rename", "merger", "spin_off", "worthless", "transfer", "unknown", "delisting"]


class Reorganization(Struct, frozen=True):
    """Each share is exchanged for shares and cash. In a spin-off, the first shares received are the parent's own."""

    symbol: str
    ex_date: date
    kind: ReorganizationKind
    into: tuple[tuple[str, Decimal], ...] = ()  # Each symbol received, and how many of it for one old share.
    cash: Decimal = Decimal(0)


CorporateAction = Split | Dividend | Reorganization


def split_ratio(actions: Iterable[CorporateAction], after: date, until: date = date.max) -> Decimal:
    """Returns how many shares one share held on `after` has been split into by `until`."""
    ratios = (each.ratio for each in actions if isinstance(each, Split) and after < each.ex_date <= until)
    return prod(ratios, start=Decimal(1))


MOST_HEADLINES_FETCHED = 50  # A live feed fetches at most this many headlines for a week.


class Headline(Struct, frozen=True):
    day: date
    text: str
    publisher: str
    url: str


class Reading(Struct, frozen=True):
    """Figures that a feed derived from one fetch, and where they came from."""

    origin: str
    as_of: date
    figures: dict[str, float]


class Tick(Struct, frozen=True):
    """What some symbols' prices did up to a moment. Corporate actions take effect just before it."""

    at: datetime
    bars: dict[str, Bar]
    actions: tuple[CorporateAction, ...] = ()
