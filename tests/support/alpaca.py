"""A stand-in for Alpaca's paper and data hosts, with the real ones' quirks.

    alpaca = Alpaca(proxy, clock.now)
    alpaca.market.set_price("AAPL", 200)          # Prices, quotes, bars, news and splits: alpaca_market.py
    alpaca.books.stuck_cancels.add("AAPL")        # One account's orders, fills and cash: alpaca_books.py
    alpaca.fail("POST /v2/orders", 504, done=True)
    env = proxy.env | alpaca.books.env()

With BULLPEN_SPECS set, every request and good answer is checked against the official OpenAPI files.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tests.support import alpaca_specs, alpaca_trading
from tests.support.alpaca_books import Books
from tests.support.alpaca_market import Market, Refusal
from tests.support.proxy import HangUp, Response

TRADING_HOST, DATA_HOST = "paper-api.alpaca.markets", "data.alpaca.markets"


@dataclass
class _Hook:
    pattern: str
    act: Callable
    done: bool
    times: float
    when: Callable


class Alpaca:
    def __init__(self, proxy, now, cash=100_000):
        self.market = Market(now)
        self.market.settle = self.settle
        self.accounts = []
        self.books = self.open_account(cash)
        self.requests = []
        self.requests_a_minute = None  # The real limit is 200.
        self.lock = threading.RLock()  # Hold it to change the books while a process is running.
        self._hooks = []
        self._asked = Counter()  # By host and minute, since the two hosts have a limit each.
        self.throttled = 0
        self._specs = Path(folder) if (folder := os.environ.get("BULLPEN_SPECS")) else None
        for host in (TRADING_HOST, DATA_HOST):
            proxy.mount(host, self._handle)

    def open_account(self, cash=100_000):
        self.accounts.append(books := Books(self.market, cash))
        books.settle()
        return books

    def reset(self, cash=100_000):
        """As on Alpaca's site: the account is deleted, and a new one has new keys."""
        self.accounts.remove(self.books)
        self.books = self.open_account(cash)

    def settle(self):
        with self.lock:
            for books in self.accounts:
                books.settle()

    def on(self, pattern, act, *, done=False, times=1, when=lambda request: True):
        """Calls `act(request)` before a request such as "DELETE /v2/orders/*" takes effect, or after it if `done`.

        If `act` returns a Response, that is the answer. `times` may be math.inf.
        """
        self._hooks.append(_Hook(pattern, act, done, times, when))

    def fail(self, pattern, status=503, message="the stand-in was told to fail", **how):
        """Answers with this status, or hangs up for None. With `done=True` the request has still taken effect."""

        def act(_):
            if status is None:
                raise HangUp
            return Response(status, {"message": message}, {"Retry-After": 1} if status == 429 else {})

        self.on(pattern, act, **how)

    def heal(self):
        self._hooks.clear()

    def asked(self, pattern="*"):
        return [request for request in self.requests if _matches(pattern, request)]

    def _handle(self, request):
        with self.lock:
            self.requests.append(request)
            if self._specs:
                alpaca_specs.check(self._specs, request)
            if early := self._throttled(request) or self._hooked(request, done=False):
                return early
            response = self._answer(request)
            if self.requests_a_minute and request.host == TRADING_HOST:
                left = self.requests_a_minute - self._asked[request.host, self._minute]
                response.headers |= {"X-RateLimit-Remaining": left, "X-RateLimit-Reset": 60 * (self._minute + 1)}
            return self._hooked(request, done=True) or response

    def _answer(self, request):
        keys = request.headers["APCA-API-KEY-ID"], request.headers["APCA-API-SECRET-KEY"]
        books = next((books for books in self.accounts if (books.key_id, books.secret_key) == keys), None)
        if books is None:
            return Response(401, {"message": "unauthorized."})
        self.settle()
        try:
            if request.host == DATA_HOST:
                body = self.market.answer(request.path, request.query)
            else:
                body = alpaca_trading.answer(books, request)
        except Refusal as refusal:
            return Response(refusal.status, refusal.body)
        self.settle()
        # The real service is known to leave the spec in these ways, and to add types of activity.
        off_spec = books.off_spec or books.account_fields or not books.positions.keys() <= self.market.prices.keys()
        if self._specs and not off_spec:
            alpaca_specs.check(self._specs, request, body)
        return Response(204) if body is None else Response(200, body)

    def _throttled(self, request):
        self._minute = minute = int(self.market.now().timestamp() // 60)
        self._asked[request.host, minute] += 1
        if self.requests_a_minute and self._asked[request.host, minute] > self.requests_a_minute:
            self.throttled += 1
            return Response(429, {"message": "too many requests."}, {"X-RateLimit-Reset": 60 * (minute + 1)})
        return None

    def _hooked(self, request, done):
        for hook in list(self._hooks):
            if hook.done == done and hook.times > 0 and _matches(hook.pattern, request) and hook.when(request):
                hook.times -= 1
                if isinstance(response := hook.act(request), Response):
                    return response
        return None


def _matches(pattern, request):
    return fnmatchcase(f"{request.method} {request.path}", pattern)
