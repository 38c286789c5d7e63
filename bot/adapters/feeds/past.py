"""The live feeds as they stood at a past moment. Data that is served only for the present is withheld."""

import time
from datetime import date, datetime, timedelta

from bot.adapters.clocks import SystemClock
from bot.adapters.feeds.alpaca import AlpacaData
from bot.adapters.feeds.live import LiveFeed
from bot.adapters.secrets import AlpacaKeys
from bot.core.errors import Unavailable
from bot.core.market import LatestTrade, Reading


class _PastClock(SystemClock):
    """A clock that starts at a past moment. It advances and sleeps in real time, as feeds pace requests by it."""

    def __init__(self, moment: datetime) -> None:
        self._moment, self._began = moment, time.monotonic()

    def now(self) -> datetime:
        return self._moment + timedelta(seconds=time.monotonic() - self._began)


class PastFeed(LiveFeed):
    """A feed for research on a past day. Never trade on it: `quote` and `price` still give today's prices."""

    def __init__(self, keys: AlpacaKeys, moment: datetime) -> None:
        super().__init__(keys, _PastClock(moment))
        self._alpaca = AlpacaData(keys, self._clock, present=SystemClock())

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        return None

    def sentiment(self, symbol: str) -> Reading:
        raise Unavailable("posts from a past day cannot be fetched")

    def earnings_date(self, symbol: str) -> date | None:
        return None
