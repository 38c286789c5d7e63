"""Binance's REST conventions: keys, signatures, refusals, and the prices that need no key. The hosts are constants."""

import hmac
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from bot.adapters.http import PATIENCE_S, Http, HttpReply, Params, pages, reading
from bot.adapters.secrets import BadSecrets, binance_names, refuse_shared, require
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.market import Bar, Quote
from bot.core.ports import Clock

TESTNET_URL = "https://testnet.binance.vision"
# Binance's public market data, which needs no key and takes no orders.
REAL_PRICES_URL = "https://data-api.binance.vision"
CASH = "USDT"
PAGE = 1000
BAD_SYMBOL, NO_SUCH_ORDER = -1121, -2013
INTERVALS = {timedelta(seconds=1): "1s", timedelta(minutes=1): "1m", timedelta(hours=1): "1h", timedelta(days=1): "1d"}
# Binance's error codes that leave an order's fate unknown: internal errors, time-outs, overload and late arrival.
_UNKNOWN_OUTCOMES = (-1000, -1001, -1006, -1007, -1008, -1021)
_BAD_KEYS = (-1022, -2014, -2015)
_EPOCH, _MS = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)

Row = dict[str, Any]
Query = Mapping[str, str | int]


@dataclass(frozen=True, repr=False)
class BinanceKeys:
    api_key: str
    secret_key: str


def binance_keys(profile: str, env: Mapping[str, str] = os.environ) -> BinanceKeys:
    """The profile's keys. Raises BadSecrets if one is missing, or if another profile has the same key."""
    keys = BinanceKeys(*require(binance_names(profile), env))
    refuse_shared(profile, "BINANCE_TESTNET_API_KEY", "Give one of them the keys of another account.", env)
    return keys


def coin_of(symbol: str) -> str:
    return symbol.removesuffix("-USD")


def pair_of(symbol: str) -> str:
    """`BTC-USD` trades as `BTCUSDT`: a tether counts as a dollar."""
    return coin_of(symbol) + CASH


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MS


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MS


def _code(reply: HttpReply) -> int | None:
    try:
        return int(reply.json()["code"])
    except (ValueError, LookupError, TypeError):
        return None


class _BackingOffHttp(Http):
    """An HTTP client that obeys Binance's Retry-After, since requests after a 429 bring a ban of up to three days."""

    _silent_until = _EPOCH

    def _exchange(self, method: str, path: str, params: Params, body: object = None) -> HttpReply:
        if (wait_s := (self._silent_until - self._clock.now()).total_seconds()) > 0:
            if wait_s > PATIENCE_S or method != "GET":
                until = f"{self._silent_until:%Y-%m-%d %H:%M:%S} UTC"
                raise Unavailable(f"Binance has limited this address's requests until {until}, so none is sent")
            self._clock.sleep(wait_s)
        reply = super()._exchange(method, path, params, body)
        if reply.status == 451:
            raise Unavailable(
                f"Binance does not serve this host's location ({self._base_url} answered HTTP 451). That includes "
                "the United States and GitHub's own runners. Run this profile where Binance serves you, or set "
                '`broker = "local"` in it, which starts a new ledger'
            )
        if reply.status in (418, 429):
            self._silent_until = self._clock.now() + timedelta(seconds=self._asked_wait_s(reply) or 60)
        return reply


class BinancePrices:
    """Quotes and candles from one Binance host. The testnet has its own prices, which start at its last reset."""

    def __init__(self, url: str, clock: Clock, headers: Mapping[str, str] | None = None) -> None:
        self._http, self.clock = _BackingOffHttp(url, clock, headers), clock

    def read(self, path: str, params: Params = None, *, none_on: int | None = None) -> Any:
        """The reply's JSON, or None if Binance answers with the error code `none_on`. Call it under `reading`."""
        reply = self._http.get(f"/api/v3/{path}", params, also=(400, 401))
        if reply.ok:
            return reply.json()
        if (code := _code(reply)) in _BAD_KEYS:
            raise BadSecrets(f"{reply.complaint()} Make an HMAC key at {TESTNET_URL}, and set both secrets again.")
        if none_on is None or code != none_on:
            raise Unavailable(reply.complaint())
        return None

    def server_time(self) -> datetime:
        with reading("Binance's time"):
            return from_ms(self.read("time")["serverTime"])

    def price(self, symbol: str) -> Decimal | None:
        with reading(f"Binance's price of {symbol}"):
            row = self.read("ticker/price", {"symbol": pair_of(symbol)}, none_on=BAD_SYMBOL)
            return (Decimal(row["price"]) or None) if row else None

    def quote(self, symbol: str) -> Quote | None:
        """The best bid and ask. Binance gives them no timestamp, so they are dated now."""
        with reading(f"Binance's quote for {symbol}"):
            row = self.read("ticker/bookTicker", {"symbol": pair_of(symbol)}, none_on=BAD_SYMBOL)
            return Quote(Decimal(row["bidPrice"]), Decimal(row["askPrice"]), self.clock.now()) if row else None

    def candles(
        self, symbol: str, span: timedelta, start: datetime, end: datetime
    ) -> Iterator[tuple[datetime, Bar, float]]:
        """The candles that start between `start` and `end`, oldest first."""
        query: dict[str, str | int] = {"symbol": pair_of(symbol), "interval": INTERVALS[span], "limit": PAGE}
        query |= {"startTime": to_ms(start), "endTime": to_ms(end)}
        with reading(what := f"Binance's candles of {symbol}"):
            for _ in pages(what):
                rows = self.read("klines", query, none_on=BAD_SYMBOL) or []
                for row in rows:
                    yield from_ms(row[0]), Bar(*map(Decimal, row[1:5])), float(row[5])
                if len(rows) < PAGE or rows[-1][6] >= to_ms(end):
                    return
                query["startTime"] = rows[-1][0] + 1

    def highest(self, symbol: str, start: datetime, end: datetime) -> Decimal:
        """The highest traded price in the span, or zero. It reads second, then minute, then hour candles."""
        high, at = Decimal(0), start.replace(microsecond=0)
        second, minute, hour, _ = INTERVALS
        for span, larger in ((second, minute), (minute, hour), (hour, None)):
            edge = at + (_EPOCH - at) % larger if larger else end + _MS
            if at <= (last := min(end, edge - _MS)):
                high = max([high, *(bar.high for _, bar, _ in self.candles(symbol, span, at, last))])
            at = edge
        return high


class Testnet(BinancePrices):
    """Signed requests to the testnet. The clock must follow Binance's, as a signature expires in five seconds."""

    def __init__(self, keys: BinanceKeys, clock: Clock) -> None:
        super().__init__(TESTNET_URL, clock, {"X-MBX-APIKEY": keys.api_key})
        self._secret = keys.secret_key.encode()

    def signed(self, query: Query) -> Query:
        timed = {**query, "timestamp": to_ms(self.clock.now())}
        return timed | {"signature": hmac.new(self._secret, urlencode(timed).encode(), "sha256").hexdigest()}

    def ask(self, path: str, query: Query, *, none_on: int | None = None) -> Any:
        return self.read(path, lambda: self.signed(query), none_on=none_on)

    def change_order(self, method: str, query: Query) -> HttpReply:
        """Places or cancels an order, with no retry. Raises Rejected or OutcomeUnknown."""
        try:
            reply = self._http.send(method, "/api/v3/order", lambda: self.signed(query))
        except Unavailable as refusal:
            raise Rejected(str(refusal)) from None
        if reply.ok:
            return reply
        if _code(reply) in _UNKNOWN_OUTCOMES or b"Duplicate order" in reply.body:
            raise OutcomeUnknown(reply.complaint())
        raise Rejected(reply.complaint())
