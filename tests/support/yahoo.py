"""A stand-in for Yahoo Finance, which the real yfinance reaches through the proxy.

    yahoo = Yahoo(proxy, now)
    yahoo.list("VOD.L", {day: (open, high, low, close)}, unit="GBp", zone="Europe/London")
    yahoo.fail(429, times=4, symbol="VOD.L")

It is given prices as they traded, and serves them as Yahoo does: in single precision, restated for every split up to
the present, and with the day under way as an unmarked last row. With a `market` of the stand-in Alpaca's, it serves
that market's prices too.
"""

import csv
import threading
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from math import prod
from zoneinfo import ZoneInfo

import numpy as np

from tests.support.alpaca_market import DAY, day_of, hours
from tests.support.proxy import HangUp, Response

NEW_YORK = "America/New_York"
UNKNOWN = {
    "chart": {"result": None, "error": {"code": "Not Found", "description": "No data found, symbol may be delisted"}}
}
DOWN = "<html><h1>Will be right back...</h1></html>"


@dataclass
class Listing:
    days: dict  # Each day's open, high, low and close, and optionally its volume. A price may be None.
    unit: str = "USD"
    zone: str = NEW_YORK
    kind: str = "EQUITY"
    name: str = ""
    sector: str = "Technology"
    splits: dict = field(default_factory=dict)
    dividends: dict = field(default_factory=dict)
    earnings: list = field(default_factory=list)
    news: list = field(default_factory=list)  # Each story's time and title.
    minutes: dict = field(default_factory=dict)
    times_applied: dict = field(default_factory=dict)  # For a split that Yahoo misses or doubles.
    price: float | None = None  # The last trade, where that is not the last row's close.

    def hours(self, day):
        if self.kind == "CRYPTOCURRENCY":
            return self._at(day, 0, 0), self._at(day, 23, 59)
        if self.zone == NEW_YORK:
            return hours(day)
        return (self._at(day, 8, 0), self._at(day, 16, 30)) if day.weekday() < 5 else None

    def _at(self, day, *clock):
        return datetime.combine(day, time(*clock), ZoneInfo(self.zone))


class Yahoo:
    def __init__(self, proxy, now, market=None):
        self.now, self.market, self.listings = now, market, {}
        self.asked = []  # The symbol and the interval of each chart that was asked for.
        self._faults, self._lock = [], threading.Lock()
        for host in ("query1.finance.yahoo.com", "query2.finance.yahoo.com"):
            proxy.mount(host, self._query)
        proxy.mount("finance.yahoo.com", self._earnings_page)
        proxy.mount("nexus-finance-prod.media.yahoo.com", self._news)
        proxy.mount("fc.yahoo.com", lambda _: Response(404))
        proxy.mount("guce.yahoo.com", lambda _: Response(200, "<html></html>"))

    def list(self, symbol, days, **facts):
        """`symbol` is spelled as at Yahoo."""
        self.listings[symbol] = Listing(days, **facts)
        return self.listings[symbol]

    def list_folder(self, folder, symbols, **facts):
        """From a data folder of prices as they traded."""

        def rows(name):
            return list(csv.DictReader((folder / name).read_text().splitlines())) if (folder / name).exists() else []

        for symbol in symbols:
            names = ("open", "high", "low", "close", "volume")
            days = {date.fromisoformat(r["date"]): [float(r[n]) for n in names] for r in rows(f"daily/{symbol}.csv")}
            splits, dividends = (
                {date.fromisoformat(r["ex_date"]): float(r[size]) for r in rows(file) if r["symbol"] == symbol}
                for file, size in (("splits.csv", "ratio"), ("dividends.csv", "amount"))
            )
            self.list(symbol, days, splits=splits, dividends=dividends, **facts)

    def fail(self, status, times=10**9, symbol="", path="/v8/"):
        """A `status` of None hangs up. yfinance sends a refused request twice, so a refusal that it sees takes two."""
        self._faults.append([status, times, symbol, path])

    def heal(self):
        self._faults.clear()

    def _fault(self, request):
        with self._lock:
            for fault in self._faults:
                status, times, symbol, path = fault
                if times and request.path.startswith(path) and request.path.endswith(symbol):
                    fault[1] -= 1
                    if status is None:
                        raise HangUp
                    return Response(status, {429: "Too Many Requests", 404: UNKNOWN}.get(status, DOWN))
        return None

    def _listing(self, symbol):
        ours = symbol.replace("-", ".")
        if symbol in self.listings or "." in symbol or not self.market or ours not in self.market.prices:
            return self.listings.get(symbol)
        days = {day_of(at): [*map(float, bar)] for at, bar in self.market.daily[ours].items()}
        found = Listing(days, price=float(self.market.prices[ours]), minutes=self.market.minutes[ours])
        for _, action in self.market.actions:
            if action.get("symbol") == ours and "new_rate" in action:
                found.splits[date.fromisoformat(action["ex_date"])] = action["new_rate"] / action["old_rate"]
            elif action.get("symbol") == ours:
                found.dividends[date.fromisoformat(action["ex_date"])] = action["rate"]
        found.kind = "ETF" if symbol == "SPY" else "EQUITY"
        return found

    def _query(self, request):
        if fault := self._fault(request):
            return fault
        if request.path.endswith("getcrumb"):
            return Response(200, "crumb")
        if request.path.startswith("/ws/"):
            return Response(200, {"timeseries": {"result": [], "error": None}})
        if request.path.startswith("/v7/"):
            return Response(200, {"quoteResponse": {"result": [], "error": None}})
        if not (listing := self._listing(symbol := request.path.rpartition("/")[2])):
            return Response(404, UNKNOWN)
        if request.path.startswith("/v10/"):
            coming = [_stamp(listing._at(day, 12)) for day in listing.earnings if day >= self.now().date()][:1]
            facts = {
                "assetProfile": {"sector": listing.sector},
                "calendarEvents": {"earnings": {"earningsDate": coming}},
            }
            return Response(200, {"quoteSummary": {"result": [facts], "error": None}})
        self.asked.append((symbol, request.query["interval"]))
        return Response(200, {"chart": {"result": [self.chart(symbol, listing, request.query)], "error": None}})

    def chart(self, symbol, listing, query):
        now, zone = self.now(), ZoneInfo(listing.zone)
        today = session = now.astimezone(zone).date()
        while not listing.hours(session) or now < listing.hours(session)[0] - timedelta(hours=5):
            session -= DAY
        opens, closes = listing.hours(session)

        def start(day):
            return (listing.hours(day) or [listing._at(day, 9, 30)])[0]

        splits = {day: ratio for day, ratio in listing.splits.items() if start(day) <= now}

        def later(day):
            return prod(ratio ** listing.times_applied.get(on, 1) for on, ratio in splits.items() if on > day)

        days = [day for day in sorted(listing.days) if day < today or (day == today and start(day) <= now)]
        last_trade = now if opens <= now < closes else (listing.hours(days[-1]) or [now])[-1]
        if query["interval"] == "1m":
            since = today - 7 * DAY
            rows = {at: bar for at, bar in sorted(listing.minutes.items()) if since < at.date() and at <= now}
        else:
            since = datetime.fromtimestamp(int(query["period1"]), zone).date()
            rows = {
                (now if day == today and now < closes else start(day)): listing.days[day]
                for day in days
                if day >= since
            }
        factors = [later(at.astimezone(zone).date()) for at in rows]
        quote = {
            name: [bar[n] and _single(float(bar[n]) / by) for bar, by in zip(rows.values(), factors, strict=True)]
            for n, name in enumerate(("open", "high", "low", "close"))
        }
        volumes = [bar[4] if bar[4:] else 5_000_000 for bar in rows.values()]
        quote["volume"] = [volume and round(volume * by) for volume, by in zip(volumes, factors, strict=True)]
        period = {
            "timezone": opens.astimezone(zone).tzname(),
            "start": _stamp(opens),
            "end": _stamp(closes),
            "gmtoffset": 0,
        }
        meta = {
            "currency": listing.unit,
            "symbol": symbol,
            "instrumentType": listing.kind,
            "firstTradeDate": _stamp(start(days[0])),
            "regularMarketTime": _stamp(last_trade),
            "exchangeTimezoneName": listing.zone,
            "regularMarketPrice": listing.price or listing.days[days[-1]][3],
            "longName": listing.name or f"{symbol} Inc.",
            "priceHint": 2,
            "currentTradingPeriod": dict.fromkeys(("pre", "regular", "post"), period),
            "dataGranularity": query["interval"],
            "validRanges": ["1d", "5d", "1mo", "3mo", "6mo", "1y", "2y", "5y", "10y", "ytd", "max"],
        }
        if not rows:
            return {"meta": meta, "indicators": {"quote": [{}]}}
        paid = {day: round(amount / later(day), 6) for day, amount in listing.dividends.items() if start(day) <= now}
        events = {
            "splits": {day: {"numerator": ratio, "denominator": 1} for day, ratio in splits.items()},
            "dividends": {day: {"amount": amount} for day, amount in paid.items()},
        }
        events = {
            kind: {
                str(_stamp(start(day))): each | {"date": _stamp(start(day))}
                for day, each in own.items()
                if day >= since
            }
            for kind, own in events.items()
        }
        indicators = {"quote": [quote], "adjclose": [{"adjclose": quote["close"]}]}
        return {"meta": meta, "timestamp": list(map(_stamp, rows)), "events": events, "indicators": indicators}

    def _earnings_page(self, request):
        listing = self._listing(symbol := request.query["symbol"])
        names = ("Symbol", "Company", "Earnings Date", "EPS Estimate", "Reported EPS", "Surprise (%)")
        rows = [(symbol, symbol, f"{day:%B %d, %Y} at 4 PM EDT", "-", "-", "-") for day in listing.earnings[::-1]]
        cells = [f"<th>{'</th><th>'.join(names)}</th>", *(f"<td>{'</td><td>'.join(row)}</td>" for row in rows)]
        table = f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>" if rows else ""
        return self._fault(request) or Response(200, f"<html>{table}</html>")

    def _news(self, request):
        (symbol,) = request.json()["variables"]["listInput"]["queryVariables"]["tickerSymbol"]
        source = {"canonicalUrl": "https://news.example/story", "provider": {"displayName": "The Wire"}}
        assets = [
            {"__typename": "Story", "title": title, "contentAttributes": source | {"publishTime": f"{at:%FT%TZ}"}}
            for at, title in self._listing(symbol).news
        ]
        stream = {"edges": [{"node": {"asset": each}} for each in assets], "pageInfo": {"hasNextPage": False}}
        return self._fault(request) or Response(200, {"data": {"lightyearList": {"main": stream}}})


def _stamp(moment):
    return int(moment.timestamp())


def _single(price):
    return float(np.float32(price))


def forget_session():
    """yfinance keeps one session for the process, which trusts only the proxy of the test that made it."""
    from yfinance.data import SingletonMeta

    SingletonMeta._instances.clear()
