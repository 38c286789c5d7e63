"""What a company has filed with the SEC. A filing has no reliable time of day, so it is known from the next day."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import date, timedelta
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from bot.core.market import CorporateAction, split_ratio

# Older accounts are out of date. A foreign company files once a year, up to four months after the year's end.
STALE = timedelta(days=550)
EVENTS_WINDOW = timedelta(days=120)  # Filings count as recent for this long, which covers the last quarter's results.
INSIDERS_WINDOW = timedelta(days=90)
RESULTS_ITEM = "2.02"
_FILED = attrgetter("filed")


class Quarter(Struct, frozen=True):
    end: date
    revenue: float
    profit: float | None


class Accounts(Struct, frozen=True, omit_defaults=True):
    """A company's accounts as its filings up to `filed` gave them. Amounts cover the twelve months to `end`."""

    filed: date
    end: date
    currency: str
    ratios: dict[str, float]
    revenue: float | None = None
    profit: float | None = None
    operating_cash: float | None = None
    free_cash: float | None = None
    shares: float | None = None  # None when the listed shares cannot be counted.
    shares_day: date = date.min  # The day of the share count, which does not reflect later splits.
    quarters: tuple[Quarter, ...] = ()  # Up to eight consecutive quarters, oldest first.
    origin: str = ""

    def shares_on(self, day: date, actions: Iterable[CorporateAction]) -> float | None:
        """Returns the share count on `day`: the filed count, times every split since it was filed."""
        return self.shares and self.shares * float(split_ratio(actions, self.shares_day, day))


class CurrentReport(Struct, frozen=True):
    """A Form 8-K."""

    filed: date
    items: tuple[str, ...]
    url: str


class InsiderTrade(Struct, frozen=True):
    """The open-market purchases, or sales, that an insider reported in one Form 4."""

    filed: date
    side: Literal["buy", "sell"]
    value_usd: float
    owner: str  # The SEC's number for the person.
    title: str
    url: str


class Filings(Struct, frozen=True):
    """A company's 8-K reports and insiders' trades, each oldest first."""

    origin: str
    name: str
    reports: list[CurrentReport]
    insider_trades: list[InsiderTrade]
    insiders_from: date  # Form 4s filed before this day were not read.

    def results_days(self) -> list[date]:
        return [report.filed for report in self.reports if RESULTS_ITEM in report.items]

    def known_on(self, day: date) -> "Filings":
        """Returns the recent filings that were public before `day`."""
        reports = [each for each in self.reports if day - EVENTS_WINDOW <= each.filed < day]
        first = max(day - INSIDERS_WINDOW, self.insiders_from)
        trades = [each for each in self.insider_trades if first <= each.filed < day]
        return Filings(self.origin, self.name, reports, trades, first)


class Company(Struct, frozen=True):
    """A data folder's record of one company."""

    v: int
    accounts: list[Accounts]  # One for each day on which figures were filed, oldest first.
    filings: Filings

    def accounts_on(self, day: date) -> Accounts | None:
        known = bisect_left(self.accounts, day, key=_FILED)
        return self.accounts[known - 1] if known and self.accounts[known - 1].end >= day - STALE else None
