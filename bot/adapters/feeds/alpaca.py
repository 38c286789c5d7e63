"""Alpaca's market data on the free plan: consolidated (SIP) history, IEX in real time, news and corporate actions."""

import html
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from bot.adapters.feeds.alpaca_actions import corporate_actions
from bot.adapters.http import Http, pages, reading, rfc3339
from bot.adapters.secrets import AlpacaKeys
from bot.core.actions import in_order
from bot.core.calendar import Calendar
from bot.core.market import STOCKS, Bar, CorporateAction, Headline, Quote
from bot.core.ports import Clock

DATA_URL = "https://data.alpaca.markets"
# The free plan refuses consolidated data less than 15 minutes old. The extra minute allows for a fast clock.
SIP_DELAY = timedelta(minutes=16)
SYMBOLS_A_REQUEST = 200
# Alpaca filters corporate actions by processing date, which can be weeks or years after the ex-date. So each request is
# widened by these margins, and always reaches past today.
_PROCESSED_BEFORE, _PROCESSED_AFTER = timedelta(days=10), timedelta(days=90)

Row = dict[str, Any]
TimedBar = tuple[datetime, Bar, int]  # A bar's start time, prices and volume.


class AlpacaData:
    def __init__(self, keys: AlpacaKeys, clock: Clock, present: Clock | None = None) -> None:
        """`present` is the real clock, for when `clock` has been set back to a past day."""
        self._http = Http(DATA_URL, clock, keys.headers)
        self._clock, self._present, self._calendar = clock, present or clock, Calendar(STOCKS)

    def bars(
        self, symbols: Collection[str], timeframe: str, feed: Literal["sip", "iex"], start: datetime, end: datetime
    ) -> dict[str, list[TimedBar]]:
        """Unadjusted bars from `start` to `end` inclusive, oldest first. Bars priced at 0 are left out."""
        params = {"timeframe": timeframe, "feed": feed, "adjustment": "raw", "limit": "10000"} | span_of(start, end)
        found: dict[str, list[TimedBar]] = {}
        with reading("Alpaca's bars"):
            for page in self._pages("/v2/stocks/bars", symbols, params):
                for symbol, rows in (page["bars"] or {}).items():
                    if priced := [row for row in rows if min(row[name] for name in "ohlc") > 0]:
                        found.setdefault(symbol, []).extend(map(read_bar, priced))
        return found

    def quote(self, symbol: str) -> Quote | None:
        """The latest IEX quote, even if its bid or ask is zero. The risk rules decide whether it is usable."""
        with reading(f"Alpaca's quote for {symbol}"):
            body = self._http.get("/v2/stocks/quotes/latest", {"symbols": symbol, "feed": "iex"}).json()
            row = body["quotes"].get(symbol)
            return read_quote(row) if row else None

    def consolidated_quotes(self, symbol: str, start: datetime, end: datetime) -> list[Quote]:
        """The last hundred best bids and asks across all exchanges in the span."""
        params = {"symbols": symbol, "feed": "sip", "sort": "desc", "limit": "100"} | span_of(start, end)
        with reading(f"Alpaca's consolidated quotes for {symbol}"):
            found = self._http.get("/v2/stocks/quotes", params).json()["quotes"] or {}
            return [read_quote(row) for row in found.get(symbol, ())]

    def last_trade(self, symbol: str) -> tuple[Decimal, datetime] | None:
        with reading(f"Alpaca's last trade in {symbol}"):
            body = self._http.get("/v2/stocks/trades/latest", {"symbols": symbol, "feed": "iex"}).json()
            row = body["trades"].get(symbol)
            return (Decimal(row["p"]), datetime.fromisoformat(row["t"])) if row else None

    def last_trades(self, symbols: Collection[str]) -> dict[str, Decimal]:
        with reading("Alpaca's last trades"):
            found = self._pages("/v2/stocks/trades/latest", symbols, {"feed": "iex"})
            return {symbol: Decimal(row["p"]) for page in found for symbol, row in page["trades"].items()}

    def actions(
        self, symbols: Collection[str], first: date, last: date, *, former_tickers: bool = False
    ) -> list[CorporateAction]:
        """Corporate actions of every kind, which may include those where a symbol is only the acquirer.

        A symbol means the company that has it today, or with `former_tickers` the one that had it on `last`.
        """
        today = self._calendar.day_of(self._present.now())
        params = {
            "start": (first - _PROCESSED_BEFORE).isoformat(),
            "end": (max(last, today) + _PROCESSED_AFTER).isoformat(),
            "limit": "1000",
        }
        with reading("Alpaca's corporate actions"):
            groups = (page["corporate_actions"] for page in self._pages("/v1/corporate-actions", symbols, params))
            rows = ((kind, row) for group in groups for kind, its_rows in group.items() for row in its_rows)
            actions = corporate_actions(rows, last if former_tickers else today)
        return in_order(action for action in actions if first <= action.ex_date <= last)

    def news(self, symbol: str, start: datetime, end: datetime) -> Iterator[Headline]:
        """Headlines, newest first. Each is dated by its last edit, since Alpaca serves only the edited text."""
        end = min(end, self._clock.now() - SIP_DELAY)  # The free plan may delay news as it does prices.
        params = {"sort": "desc", "limit": "50", "include_content": "false"} | span_of(start, end)
        with reading(f"Alpaca's news of {symbol}"):
            for page in self._pages("/v1beta1/news", [symbol], params):
                for row in page["news"]:
                    edited = datetime.fromisoformat(row["updated_at"])
                    if edited <= end and (text := " ".join(html.unescape(row["headline"]).split())):
                        yield Headline(
                            self._calendar.day_of(edited), text, row.get("source") or "", row.get("url") or ""
                        )

    def _pages(self, path: str, symbols: Collection[str], params: Mapping[str, str]) -> Iterator[Row]:
        """Yields every page. A short page may not be the last, so only a missing token ends the list."""
        ordered = sorted(symbols)
        for offset in range(0, len(ordered), SYMBOLS_A_REQUEST):
            query = {**params, "symbols": ",".join(ordered[offset : offset + SYMBOLS_A_REQUEST])}
            for _ in pages(DATA_URL + path):
                yield (page := self._http.get(path, query).json())
                if not page.get("next_page_token"):
                    break
                query["page_token"] = page["next_page_token"]


def read_quote(row: Row) -> Quote:
    return Quote(Decimal(row["bp"]), Decimal(row["ap"]), datetime.fromisoformat(row["t"]))


def read_bar(row: Row) -> TimedBar:
    return datetime.fromisoformat(row["t"]), Bar(*(Decimal(row[name]) for name in "ohlc")), row["v"]


def span_of(start: datetime, end: datetime) -> dict[str, str]:
    return {"start": rfc3339(start), "end": rfc3339(end)}
