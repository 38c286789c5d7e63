"""Earnings dates from Finnhub, asked for by symbol: a query for the whole market silently drops the nearest dates."""

from datetime import date, timedelta

from bot.adapters.http import Http, reading
from bot.core.ports import Clock

FINNHUB_URL = "https://finnhub.io/api/v1"
_BACK = timedelta(days=30)  # Finnhub's free plan looks no further back.
_AHEAD = timedelta(days=130)  # Far enough ahead for a quarter, plus the longer wait for annual results.


class Finnhub:
    def __init__(self, key: str, clock: Clock) -> None:
        self._http = Http(FINNHUB_URL, clock, {"X-Finnhub-Token": key})

    def reports(self, symbol: str, today: date) -> tuple[date | None, date | None]:
        params = {"symbol": symbol, "from": (today - _BACK).isoformat(), "to": (today + _AHEAD).isoformat()}
        with reading(f"Finnhub's earnings date for {symbol}"):
            rows = self._http.get("/calendar/earnings", params).json()["earningsCalendar"] or []
            days = [(date.fromisoformat(row["date"]), row.get("epsActual") is not None) for row in rows]
        # A past date counts only if it has a reported EPS, since otherwise the report may have been postponed.
        last = max((day for day, has_result in days if day < today and has_result), default=None)
        return last, min((day for day, _ in days if day >= today), default=None)

    def source(self, symbol: str) -> str:
        return f"{FINNHUB_URL}/calendar/earnings?symbol={symbol}"
