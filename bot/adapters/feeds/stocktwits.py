"""How StockTwits users labelled their own recent posts. Only the counts are kept, never the text."""

from collections import Counter
from datetime import datetime, timedelta

from bot.adapters.http import Http, reading
from bot.core.calendar import Calendar
from bot.core.errors import Unavailable
from bot.core.market import STOCKS, Reading
from bot.core.ports import Clock

_RECENT = timedelta(days=7)


class StockTwits:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._http = Http("https://api.stocktwits.com/api/2", clock)

    def sentiment(self, symbol: str) -> Reading:
        reply, now = self._http.get(f"/streams/symbol/{symbol}.json"), self._clock.now()
        with reading(f"StockTwits' posts on {symbol}"):
            posts = [
                post for post in reply.json()["messages"] if datetime.fromisoformat(post["created_at"]) > now - _RECENT
            ]
            labels = Counter(((post.get("entities") or {}).get("sentiment") or {}).get("basic") for post in posts)
        if not labels["Bullish"] + labels["Bearish"]:
            raise Unavailable(f"No post on {symbol} in the last week is labelled bullish or bearish")
        figures = {"bullish_posts": float(labels["Bullish"]), "bearish_posts": float(labels["Bearish"])}
        return Reading(reply.origin, Calendar(STOCKS).day_of(now), figures)
