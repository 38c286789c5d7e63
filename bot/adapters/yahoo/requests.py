"""The requests to Yahoo. yfinance is slow to load, so it is imported only when a request is made."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

from bot.adapters.secrets import excerpt
from bot.adapters.yahoo.charts import Chart, Minutes, read_chart, read_minutes
from bot.core.currencies import is_foreign
from bot.core.errors import Unavailable
from bot.core.market import MOST_HEADLINES_FETCHED, Headline

_NO_SUCH_PRICES = ("No data found", "Data doesn't exist")


def daily_chart(symbol: str, since: date, now: datetime) -> Chart | None:
    """The symbol's daily prices from `since` to now, or None if Yahoo does not know the symbol."""
    with _asking(f"the prices of {symbol}"):
        found = _history(symbol, start=since.isoformat())
        return read_chart(symbol, *found, since, now) if found and len(found[0]) else None


def minute_chart(symbol: str, now: datetime) -> Minutes | None:
    with _asking(f"the latest prices of {symbol}"):
        found = _history(symbol, period="5d", interval="1m")
        return read_minutes(*found, now) if found else None


def sector(symbol: str) -> str:
    with _asking(f"the sector of {symbol}"):
        return str(_ticker(symbol).info.get("sector") or "")


def earnings_days(symbol: str) -> list[date]:
    """Up to a hundred earnings dates, past and future, oldest first."""
    with _asking(f"the earnings dates of {symbol}"):
        table = _ticker(symbol).get_earnings_dates(limit=100)
        return [] if table is None else sorted({at.date() for at in table.index})


def coming_earnings(symbol: str) -> list[date]:
    with _asking(f"the next earnings date of {symbol}"):
        return list(_ticker(symbol).calendar.get("Earnings Date") or ())


def headlines(symbol: str) -> list[Headline]:
    with _asking(f"the headlines on {symbol}"):
        stories = [each["content"] for each in _ticker(symbol).get_news(MOST_HEADLINES_FETCHED)]
        return [
            Headline(
                datetime.fromisoformat(story["pubDate"]).date(),
                " ".join(story["title"].split()),
                (story["provider"] or {}).get("displayName") or "Yahoo Finance",
                (story["canonicalUrl"] or {}).get("url") or "",
            )
            for story in stories
            if story["title"] and story["pubDate"]
        ]


def _ticker(symbol: str) -> Any:
    import yfinance

    # By default yfinance only logs a failure, and returns an empty table.
    yfinance.config.debug.hide_exceptions = False
    logging.getLogger("yfinance").setLevel(logging.CRITICAL)
    return yfinance.Ticker(symbol if is_foreign(symbol) or symbol.startswith("^") else symbol.replace(".", "-"))


def _history(symbol: str, **span: str) -> tuple[Any, Any] | None:
    from yfinance.exceptions import YFPricesMissingError

    ticker = _ticker(symbol)
    # Presetting the time zone saves yfinance a second request for each symbol, in which it would report an outage as a
    # delisting. The zone affects only where the span starts.
    ticker._tz = "UTC"
    try:
        return ticker.history(**span, auto_adjust=False), ticker.history_metadata
    except YFPricesMissingError as error:
        if (error.yahoo_reason or "").startswith(_NO_SUCH_PRICES):
            return None
        if not error.yahoo_reason and "regularMarketPrice" in ticker.history_metadata:
            # Yahoo knows the symbol, but it has not traded in this span.
            return (), ticker.history_metadata
        raise Unavailable(f"Yahoo gave no prices for {symbol}: {excerpt(error.yahoo_reason or 'no reason')}") from None


@contextmanager
def _asking(what: str) -> Iterator[None]:
    from yfinance.exceptions import YFDataException, YFRateLimitError

    try:
        yield
    except Unavailable:
        raise
    except YFRateLimitError:
        raise Unavailable(f"Yahoo refused {what} with 429, too many requests") from None
    except YFDataException:  # yfinance raises this for Yahoo's "Will be right back" page.
        raise Unavailable(f"Yahoo is down, and did not give {what}") from None
    except Exception as error:  # yfinance passes on whatever its HTTP client and its parsers raise.
        cause = excerpt(f"{type(error).__name__}: {error}", 120)
        raise Unavailable(f"Yahoo gave no usable answer for {what} ({cause})") from None
