"""Crypto prices as a Feed, and as a Tape for the built-in broker.

Research always reads the real market. Orders and valuations use the venue's own prices, as on Binance's testnet.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, Protocol

from msgspec.structs import replace

from bot.adapters.feeds.alpaca import AlpacaData, read_bar, read_quote, span_of
from bot.adapters.feeds.live import HISTORY, as_arrays
from bot.adapters.http import reading
from bot.adapters.secrets import AlpacaKeys
from bot.core.calendar import DAY, Calendar
from bot.core.company import Accounts, Filings
from bot.core.errors import Unavailable
from bot.core.market import (
    CRYPTO,
    MOST_HEADLINES_FETCHED,
    Bar,
    Bars,
    CorporateAction,
    Headline,
    LatestTrade,
    Quote,
    Reading,
    Tick,
)
from bot.core.ports import Clock, Feed

_MINUTE, _HOUR = timedelta(minutes=1), timedelta(hours=1)
_TIMEFRAMES = {_MINUTE: "1Min", _HOUR: "1Hour", DAY: "1Day"}

Candle = tuple[datetime, Bar, float]  # A candle's start time, prices and volume.


class CoinPrices(Protocol):
    def price(self, symbol: str) -> Decimal | None: ...

    def quote(self, symbol: str) -> Quote | None: ...

    def candles(self, symbol: str, span: timedelta, start: datetime, end: datetime) -> Iterable[Candle]:
        """The candles that start between `start` and `end`, oldest first."""


class AlpacaCoins(AlpacaData):
    """Alpaca's crypto market, which any paper account's keys can read, also from GitHub's runners."""

    def price(self, symbol: str) -> Decimal | None:
        with reading(f"Alpaca's price of {symbol}"):
            return next((Decimal(row["p"]) for row in self._rows("latest/trades", symbol, {})), None)

    def quote(self, symbol: str) -> Quote | None:
        with reading(f"Alpaca's quote for {symbol}"):
            return next(map(read_quote, self._rows("latest/quotes", symbol, {})), None)

    def candles(self, symbol: str, span: timedelta, start: datetime, end: datetime) -> list[Candle]:
        params = {"timeframe": _TIMEFRAMES[span], "limit": "10000"} | span_of(start, end)
        with reading(f"Alpaca's bars of {symbol}"):
            return [read_bar(row) for rows in self._rows("bars", symbol, params) for row in rows]

    def headlines(self, symbol: str, now: datetime) -> list[Headline]:
        return list(islice(self.news(symbol.replace("-", ""), now - 7 * DAY, now), MOST_HEADLINES_FETCHED))

    def _rows(self, path: str, symbol: str, params: Mapping[str, str]) -> Iterator[Any]:
        pair = symbol.replace("-", "/")
        for page in self._pages(f"/v1beta3/crypto/us/{path}", [pair], params):
            if found := (page[path.rpartition("/")[2]] or {}).get(pair):
                yield found


class CryptoFeed(Feed):
    def __init__(
        self,
        name: str,
        real: CoinPrices,
        clock: Clock,
        *,
        venue: CoinPrices | None = None,
        news: Callable[[str, datetime], list[Headline]] | None = None,
    ) -> None:
        self.name, self._real, self._venue, self._news, self._clock = name, real, venue or real, news, clock
        self._calendar = Calendar(CRYPTO)

    def bars(self, symbols: Collection[str], since: date = date.max) -> Mapping[str, Bars]:
        now = self._clock.now()
        start = now - max(HISTORY, now.date() - since + DAY)
        found = {symbol: list(self._real.candles(symbol, DAY, start, now - DAY)) for symbol in symbols}
        return {symbol: as_arrays(rows, self._calendar) for symbol, rows in found.items() if rows}

    def day_bars(self, symbols: Collection[str], day: date) -> Mapping[str, Bar]:
        """Each symbol's daily bar, built from hourly candles so that the day ends at midnight UTC on any source."""
        start, found = self._calendar.at(day), {}
        for symbol in set(symbols):
            if hours := [bar for _, bar, _ in self._venue.candles(symbol, _HOUR, start, start + DAY - _HOUR)]:
                high, low = max(bar.high for bar in hours), min(bar.low for bar in hours)
                found[symbol] = Bar(hours[0].open, high, low, hours[-1].close)
        return found

    def quote(self, symbol: str) -> Quote | None:
        if self._venue is self._real:
            return self._venue.quote(symbol)
        if not (real := self._real.price(symbol)):
            raise Unavailable(f"the real market has no price of {symbol} to hold the venue's against")
        quote = self._venue.quote(symbol)
        return quote and replace(quote, real_price=real)

    def price(self, symbol: str) -> Decimal | None:
        return self._venue.price(symbol)

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        """One tick for each whole minute between `since` and `until`."""
        minutes: dict[datetime, dict[str, Bar]] = defaultdict(dict)
        for symbol in symbols if until - since >= _MINUTE else ():
            for start, bar, _ in self._venue.candles(symbol, _MINUTE, since, until - _MINUTE):
                if start >= since:
                    minutes[start + _MINUTE][symbol] = bar
        return [Tick(at, minutes[at]) for at in sorted(minutes)]

    def headlines(self, symbol: str) -> Sequence[Headline]:
        if not self._news:
            raise Unavailable(f"{self.name} has no news")
        return self._news(symbol, self._clock.now())

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        return ()

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        """The last price, with no opening price, since crypto trades round the clock."""
        price = self._real.price(symbol)
        return LatestTrade(price, self._clock.now(), None) if price else None

    def fundamentals(self, symbol: str, day: date | None = None) -> Accounts:
        raise Unavailable("a coin files no accounts")

    def filings(self, symbol: str) -> Filings:
        raise Unavailable("a coin files no reports")

    def yields(self) -> Reading:
        raise Unavailable("it is not read for coins")

    def sentiment(self, symbol: str) -> Reading:
        raise Unavailable("no social posts are read for coins")


def alpaca_coin_feed(keys: AlpacaKeys, clock: Clock) -> CryptoFeed:
    coins = AlpacaCoins(keys, clock)
    return CryptoFeed("alpaca", coins, clock, news=coins.headlines)
