"""Earnings dates from Finnhub, asked for by symbol: a query for the whole market silently drops the nearest dates."""

from datetime import date, timedelta

from bot.adapters.http import Http, reading
from bot.core.ports import Clock

FINNHUB_URL = "https://finnhub.io/api/v1"
_AHEAD = timedelta(days=130)  # A quarter, and the wait for a year's results.


class Finnhub:
    def __init__(self, key: str, clock: Clock) -> None:
        self._http = Http(FINNHUB_URL, clock, {"X-Finnhub-Token": key})

    def earnings_date(self, symbol: str, today: date) -> date | None:
        """None means unknown, never that there are no earnings."""
        params = {"symbol": symbol, "from": today.isoformat(), "to": (today + _AHEAD).isoformat()}
        with reading(f"Finnhub's earnings date for {symbol}"):
            rows = self._http.get("/calendar/earnings", params).json()["earningsCalendar"] or []
            days = [date.fromisoformat(row["date"]) for row in rows]
        return min((day for day in days if day >= today), default=None)

    def source(self, symbol: str) -> str:
        return f"{FINNHUB_URL}/calendar/earnings?symbol={symbol}"
