"""The stand-in Alpaca's market: its calendar and prices, and the data host that serves them."""

import uuid
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

import holidays

NEW_YORK = ZoneInfo("America/New_York")
DAY = timedelta(days=1)
CENT = Decimal("0.01")
_DATED = dict.fromkeys(("spin_off", "stock_dividend", "capital_gains_distribution"), ("ex_date",))
_DATED |= {"reverse_split": ("ex_date",), "rights_distribution": ("ex_date", "payable_date")}
_DATED |= dict.fromkeys(
    ("cash_merger", "stock_merger", "stock_and_cash_merger", "unit_split", "reorganization"), ("effective_date",)
)


class Refusal(Exception):
    def __init__(self, status, code, message, **more):
        super().__init__(message)
        self.status, self.body = status, {"code": code, "message": message, **more}


def decimal(value):
    return Decimal(str(value))


def stamp(moment):
    """With nine digits after the second, as Alpaca may send."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


def parse(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def day_of(moment):
    return moment.astimezone(NEW_YORK).date()


def new_york(day, hour=0, minute=0):
    return datetime.combine(day, time(hour, minute), NEW_YORK).astimezone(UTC)


@cache
def _nyse(year, category):
    return frozenset(holidays.financial_holidays("NYSE", years=year, categories=(category,)))


def hours(day):
    """The day's open and close, or None."""
    if day.weekday() > 4 or day in _nyse(day.year, "public"):
        return None
    return new_york(day, 9, 30), new_york(day, 13 if day in _nyse(day.year, "half_day") else 16)


def next_hours(moment):
    """Those of the session under way, or else of the next."""
    day = day_of(moment)
    while not hours(day) or hours(day)[1] <= moment:
        day += DAY
    return hours(day)


class Market:
    def __init__(self, now):
        self.now = now
        self.prices = {}
        self.quotes = {}  # What IEX shows, where that is not a cent either side of the price.
        self.spreads = {}  # The whole market's in market hours, in dollars, where that is not two cents.
        self.trade_ages = {}  # Seconds since IEX's last trade, where that is not none.
        self.assets = defaultdict(dict)  # Fields that differ from an active, tradable stock's.
        self.daily = defaultdict(dict)
        self.volumes = {}  # The shares traded by symbol and day, where that is not five million.
        self.minutes = defaultdict(dict)
        self.news = []
        self.actions = []
        self.page_size = 10_000  # A page may be shorter than was asked for.
        self.settle = lambda: None  # Brings every account up to the present.

    def is_open(self):
        return next_hours(self.now())[0] <= self.now()

    def set_price(self, symbol, price):
        """A trade, now. In market hours it goes into the bars, and it fills and triggers orders."""
        self.settle()
        self.prices[symbol] = price = decimal(price)
        self.quotes.pop(symbol, None)
        if self.is_open():
            _trade(self.daily[symbol], new_york(day_of(self.now())), price)
            _trade(self.minutes[symbol], self.now().replace(second=0, microsecond=0), price)
        self.settle()

    def set_quote(self, symbol, bid, ask, age_s=0):
        """Until the next `set_price`. Only IEX shows it: orders still fill at the price."""
        self.quotes[symbol] = decimal(bid), decimal(ask), timedelta(seconds=age_s)

    def set_history(self, symbol, closes):
        """Daily bars that end with the last finished session, whose close becomes the price."""
        day = day_of(self.now())
        for close in map(decimal, reversed(closes)):
            while not hours(day) or hours(day)[1] > self.now():
                day -= DAY
            reach = (close / 200).quantize(CENT)
            self.daily[symbol][new_york(day)] = [close, close + reach, close - reach, close]
            day -= DAY
        self.prices[symbol] = decimal(closes[-1])

    def close_day(self, day):
        for symbol, price in self.prices.items():
            self.daily[symbol].setdefault(new_york(day), [price] * 4)

    def add_split(self, symbol, ex_date, new, old=1):
        """Only announces it. The test moves the price, and a paper account never changes the shares."""
        ids = {"cusip": "0"} if new > old else {"old_cusip": "0", "new_cusip": "1"}
        kind = "forward_split" if new > old else "reverse_split"
        self._announce(kind, symbol, ex_date, ex_date, ids | {"new_rate": new, "old_rate": old})

    def add_dividend(self, symbol, ex_date, rate, **more):
        fields = {"cusip": "0", "rate": float(rate), "special": False, "foreign": False} | more
        self._announce("cash_dividend", symbol, ex_date, ex_date + 45 * DAY, fields)

    def add_action(self, kind, day, **fields):
        """Any other kind, with the spec's fields. Those that it requires and that are not given are filled in.

        Like the real service, the stand-in serves whatever it is given: a repeat, a false row or another company's.
        """
        row = {"id": str(uuid.uuid4()), "process_date": str(day)} | dict.fromkeys(_DATED.get(kind, ()), str(day))
        for name in [name for name in fields if name.endswith("symbol")]:
            row[name.replace("symbol", "cusip")] = "0"
        self.actions.append((kind, row | fields))

    def _announce(self, kind, symbol, ex_date, processed, fields):
        row = {"id": str(uuid.uuid4()), "symbol": symbol, "ex_date": str(ex_date), "process_date": str(processed)}
        self.actions.append((kind, row | fields))

    def add_news(self, symbol, headline, at=None):
        at, number = stamp(at or self.now() - timedelta(minutes=30)), len(self.news) + 1
        self.news.append(
            {"id": number, "headline": headline, "created_at": at, "updated_at": at, "symbols": [symbol]}
            | {"author": "Staff", "summary": "A summary.", "content": "<p>The article.</p>", "images": []}
            | {"source": "benzinga", "url": f"https://news.example/{number}"}
        )

    def answer(self, path, query):
        routes = {
            "/v2/stocks/bars": self._bars,
            "/v2/stocks/quotes": self._past_quotes,
            "/v2/stocks/quotes/latest": self._quotes,
            "/v2/stocks/trades/latest": self._trades,
            "/v1beta1/news": self._news,
            "/v1/corporate-actions": self._actions,
        }
        return routes[path](query["symbols"].split(","), query)

    def _page(self, rows, query, default):
        first = int(query.get("page_token", 0))
        after = first + min(int(query.get("limit", default)), self.page_size)
        return rows[first:after], {"next_page_token": str(after) if after < len(rows) else None}

    def _delayed_span(self, query):
        """The free plan serves only IEX in real time."""
        delayed = query.get("feed", "sip") == "sip"
        served = self.now() - timedelta(minutes=15 * delayed)
        start = parse(query["start"]) if "start" in query else new_york(day_of(self.now()))
        end = parse(query["end"]) if "end" in query else served
        if delayed and end > served:
            raise Refusal(403, 42210000, "subscription does not permit querying recent SIP data")
        return start, end

    def _bars(self, symbols, query):
        start, end = self._delayed_span(query)
        series = {"1Day": self.daily, "1Min": self.minutes}[query["timeframe"]]
        rows = [(s, at, bar) for s in sorted(symbols) for at, bar in sorted(series[s].items()) if start <= at <= end]
        page, token = self._page(rows, query, 1000)
        bars = defaultdict(list)
        for symbol, at, bar in page:
            prices = dict(zip("ohlc", map(float, bar), strict=True))
            volume = self.volumes.get((symbol, day_of(at)), 5_000_000)
            bars[symbol].append(prices | {"t": stamp(at), "v": volume, "n": 40_000, "vw": prices["c"]})
        return {"bars": bars} | token

    def _priced(self, symbols, query):
        if query.get("feed") == "sip":
            raise Refusal(403, 42210000, "subscription does not permit querying recent SIP data")
        return [(symbol, self.prices[symbol]) for symbol in symbols if symbol in self.prices]

    def _quotes(self, symbols, query):
        quotes = {}
        for symbol, price in self._priced(symbols, query):
            bid, ask, age = self.quotes.get(symbol, (price - CENT, price + CENT, timedelta()))
            quotes[symbol] = _quote(bid, ask, self.now() - age)
        return {"quotes": quotes}

    def _past_quotes(self, symbols, query):
        """Outside market hours even the whole market's spread is wide."""
        _, end = self._delayed_span(query)
        quotes = {}
        for symbol in filter(self.prices.__contains__, symbols):
            price = self.prices[symbol]
            half = decimal(self.spreads.get(symbol, "0.02")) / 2 if next_hours(end)[0] <= end else price / 50
            quotes[symbol] = [_quote(price - half, price + half, end)]
        return {"quotes": quotes, "next_page_token": None}

    def _trades(self, symbols, query):
        trades = {}
        for symbol, price in self._priced(symbols, query):
            at = self.now() - timedelta(seconds=self.trade_ages.get(symbol, 0))
            trades[symbol] = {"p": float(price), "t": stamp(at), "i": 1, "x": "V", "s": 100, "c": ["@"], "z": "C"}
        return {"trades": trades}

    def _news(self, symbols, query):
        start, end = self._delayed_span(query)
        rows = [row for row in self.news if row["symbols"][0] in symbols and start <= parse(row["updated_at"]) <= end]
        rows.sort(key=lambda row: row["updated_at"], reverse=query.get("sort", "desc") == "desc")
        page, token = self._page(rows, query, 10)
        return {"news": page} | token

    def _actions(self, symbols, query):
        start, end = (date.fromisoformat(query.get(edge, str(day_of(self.now())))) for edge in ("start", "end"))
        rows = [
            (kind, row)
            for kind, row in sorted(self.actions, key=lambda action: action[1]["process_date"])
            if any(value in symbols for name, value in row.items() if name.endswith("symbol"))
            if str(start) <= row["process_date"] <= str(end)
            if kind in query.get("types", kind).split(",")
        ]
        page, token = self._page(rows, query, 100)
        groups = defaultdict(list)
        for kind, row in page:
            groups[kind + "s"].append(row)
        return {"corporate_actions": groups} | token


def _quote(bid, ask, at):
    rest = {"bs": 200, "as": 200, "bx": "V", "ax": "V", "c": ["R"], "z": "C"}
    return {"bp": float(bid), "ap": float(ask), "t": stamp(at)} | rest


def _trade(bars, at, price):
    first, high, low, _ = bars.get(at, [price] * 4)
    bars[at] = [first, max(high, price), min(low, price), price]
