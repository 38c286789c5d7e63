"""The prices and evidence of a backtest, as read from a data folder or from Yahoo."""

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
    instruments: dict[str, Instrument] | None = None  # Names and sectors from sectors.csv, or None without that file.
    earnings: dict[str, list[Earnings]] | None = None  # Each symbol's dates in order, or None without earnings.csv.
    actions: tuple[CorporateAction, ...] = ()  # In order, without those that the prices are already adjusted for.
    headlines: dict[str, list[Headline]] | None = None  # Each symbol's headlines, oldest first.
    notes: tuple[str, ...] = ()  # Remarks for the user on how the files were read.
    synthetic: bool = False
    companies: dict[str, Company] = {}
    yields: list[Yields] = []  # Treasury yields, oldest first.
    # True if no symbol has dividends, and nothing says that the prices are adjusted for them.
    lacks_dividends: bool = False
    # The symbols with no dividends listed and no dividend-adjusted prices.
    without_dividends: frozenset[str] = frozenset()
    # The splits that each symbol's prices are already adjusted for, or None if its as-traded prices cannot be
    # recovered.
    adjusted_for: dict[str, list[Split] | None] = {}
    lists_splits: bool = False  # Whether there is a splits.csv.
    funds: frozenset[str] = frozenset()  # The symbols that the desk's instruments.csv calls funds.
    indexes: dict[str, Bars] = {}  # Prices that a strategy may watch but never trade.
    series: ReadSeries = no_series
    currencies: dict[str, str] = {}  # Each symbol's currency, by default dollars. Prices are never in a subunit.
    source: str = "data folder"
    # `for_trading` sets the next two fields: the traded symbols' currency and benchmark, and a foreign exchange's days.
    market: Market | None = None
    open_days: frozenset[date] = frozenset()

    def currency_of(self, symbol: str) -> str:
        return self.currencies.get(symbol, USD)

    def days_of(self, symbols: Iterable[str]) -> frozenset[date]:
        return frozenset(map(date.fromordinal, {day for symbol in symbols for day in self.bars[symbol].days.tolist()}))

    def calendar(self, market: Market) -> Calendar:
        """The trading calendar for these prices: the market's usual one, or a foreign exchange's own days."""
        own = self.market or market
        return Calendar(own, self.open_days) if self.open_days or own != market else shared_calendar(market.name)

    @property
    def label(self) -> str:
        """The label for a ledger made from these prices, which keeps it from being taken for a live one."""
        return "synthetic" if self.synthetic else "backtest"
