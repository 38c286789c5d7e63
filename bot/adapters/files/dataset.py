"""The contents of a data folder, once read."""

from collections.abc import Iterable
from datetime import date

from msgspec import Struct

from bot.core.calendar import Calendar, shared_calendar
from bot.core.company import Company
from bot.core.market import (
    USD,
    Bars,
    CorporateAction,
    Earnings,
    Headline,
    Instrument,
    Market,
    ReadSeries,
    Split,
    no_series,
)
from bot.core.yields import Yields


class Dataset(Struct, frozen=True):
    bars: dict[str, Bars]
    instruments: dict[str, Instrument] | None = None  # From sectors.csv. None when there is no such file.
    earnings: dict[str, list[Earnings]] | None = None  # In date order. None when there is no such file.
    actions: tuple[CorporateAction, ...] = ()  # In the order in which they apply. None that the prices already hold.
    headlines: dict[str, list[Headline]] | None = None  # In date order.
    notes: tuple[str, ...] = ()  # What the reader should know about how the files were read.
    synthetic: bool = False
    companies: dict[str, Company] = {}
    yields: list[Yields] = []  # In date order.
    lacks_dividends: bool = False  # None is given, and nothing says that the prices hold them.
    without_dividends: frozenset[str] = frozenset()  # The symbols of which that is true.
    # The splits that each symbol's prices already hold, or None if the folder cannot show the prices that it traded at.
    adjusted_for: dict[str, list[Split] | None] = {}
    lists_splits: bool = False  # Whether there is a splits.csv.
    funds: frozenset[str] = frozenset()  # The symbols that the desk's instruments.csv calls funds.
    indexes: dict[str, Bars] = {}  # Those that a strategy watches. They are apart from `bars`, so are never traded.
    series: ReadSeries = no_series
    currencies: dict[str, str] = {}  # A symbol that is left out is in dollars. Prices are never in a subunit.
    source: str = "data folder"
    # These two are set once it is known what is traded: its currency and benchmark, and a foreign exchange's days.
    market: Market | None = None
    open_days: frozenset[date] = frozenset()

    def currency_of(self, symbol: str) -> str:
        return self.currencies.get(symbol, USD)

    def days_of(self, symbols: Iterable[str]) -> frozenset[date]:
        return frozenset(map(date.fromordinal, {day for symbol in symbols for day in self.bars[symbol].days.tolist()}))

    def calendar(self, market: Market) -> Calendar:
        """The one on which a profile of this market trades these prices."""
        own = self.market or market
        return Calendar(own, self.open_days) if self.open_days or own != market else shared_calendar(market.name)

    @property
    def label(self) -> str:
        """What a ledger on these prices says of itself, so that it never passes for a live one."""
        return "synthetic" if self.synthetic else "backtest"
