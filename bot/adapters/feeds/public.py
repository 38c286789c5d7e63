"""The live evidence that is the same whoever serves the prices: the SEC, the Treasury, StockTwits and Finnhub."""

import os
from collections.abc import Mapping
from datetime import date
from functools import cache, cached_property

from bot.adapters.feeds.edgar import Edgar
from bot.adapters.feeds.finnhub import Finnhub
from bot.adapters.feeds.stocktwits import StockTwits
from bot.adapters.feeds.treasury import TREASURY_URL, YieldsRequest
from bot.adapters.secrets import secret
from bot.core.calendar import Calendar
from bot.core.company import Accounts, Filings
from bot.core.errors import Unavailable
from bot.core.market import Reading
from bot.core.ports import Clock, Feed
from bot.core.yields import CHANGE_OVER, STALE_AFTER, yields_known_on


class PublicEvidence(Feed):
    def __init__(self, clock: Clock, calendar: Calendar, env: Mapping[str, str] = os.environ) -> None:
        self._clock, self._calendar = clock, calendar
        self._sec_agent, finnhub_key = secret("SEC_USER_AGENT", env), secret("FINNHUB_API_KEY", env)
        self._stocktwits = StockTwits(clock) if wants_stocktwits(env) else None
        # The day is part of each cache's key, so each source is fetched once a day.
        self._accounts = cache(lambda symbol, day: self._edgar.accounts(symbol, day))
        self._filings = cache(lambda symbol, day: self._edgar.filings(symbol, day))
        self._yields = cache(lambda day: YieldsRequest(day - CHANGE_OVER - STALE_AFTER, day))
        self._reports = cache(Finnhub(finnhub_key, clock).reports) if finnhub_key else None

    def fundamentals(self, symbol: str, day: date | None = None) -> Accounts:
        return self._accounts(symbol, day or self._today())

    def results_days(self, symbol: str, day: date) -> list[date]:
        return self._edgar.filings(symbol, day, insider_forms=0).results_days()

    def filings(self, symbol: str) -> Filings:
        return self._filings(symbol, self._today())

    @cached_property
    def _edgar(self) -> Edgar:
        return Edgar(self._sec_agent, self._clock)

    def prefetch_yields(self) -> None:
        self._yields(self._today())

    def yields(self) -> Reading:
        today = self._today()
        return yields_known_on(self._yields(today).result(), today, TREASURY_URL)

    def sentiment(self, symbol: str) -> Reading:
        if self._stocktwits is None:
            raise Unavailable("StockTwits is off. STOCKTWITS=on switches it on")
        return self._stocktwits.sentiment(symbol)

    def earnings_date(self, symbol: str) -> date | None:
        return self._reports(symbol, self._today())[1] if self._reports else None

    def _today(self) -> date:
        return self._calendar.day_of(self._clock.now())


def wants_stocktwits(env: Mapping[str, str] = os.environ) -> bool:
    return (secret("STOCKTWITS", env) or "").lower() in ("on", "true", "yes", "1")
