"""The shapes that the tools answer in. Those that a briefing also reads are in `core.tools`."""

from datetime import date, datetime
from decimal import Decimal

from pydantic import Field

from bot.core.policy import Contract


class Price(Contract):
    symbol: str
    feed: str
    now: datetime
    market_open: bool
    last: Decimal | None = Field(description="The last trade")
    bid: Decimal | None = Field(description="Null when there is no quote. A data folder's is modelled")
    ask: Decimal | None
    quoted_at: datetime | None


class DailyBar(Contract):
    day: date
    open: float
    high: float
    low: float
    close: float
    volume: float


class ShareSplit(Contract):
    ex_date: date
    ratio: Decimal = Field(description="New shares for each old one")


class PriceHistory(Contract):
    symbol: str
    feed: str
    bars: list[DailyBar] = Field(description="Closed sessions only, oldest first")
    splits: list[ShareSplit] = Field(description="Those that the bars are not adjusted for")


class EarningsDate(Contract):
    symbol: str
    trusted: date | None = Field(description="The next date in earnings.csv")
    source: str | None
    verified_at: datetime | None
    from_feed: date | None = Field(description="The feed's date, which nobody has verified")
    feed_unavailable: str | None


class TradingDay(Contract):
    day: date
    opens: datetime
    closes: datetime


class MarketCalendar(Contract):
    market: str
    zone: str
    now: datetime
    market_open: bool
    sessions: list[TradingDay]
