"""Downloads from Yahoo a few symbols at a time, retries after failures, and caches in the user's cache folder."""

import logging
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from bot.adapters.extras import require_extra
from bot.adapters.stores.folder import replace_file
from bot.adapters.yahoo import requests
from bot.adapters.yahoo.charts import VERSION, Chart, Minutes
from bot.core.errors import NotStored, Unavailable
from bot.core.market import STOCKS
from bot.core.ports import Clock, Progress
from bot.core.stored import UNREADABLE

log = logging.getLogger(__name__)
T = TypeVar("T")

TERMS = (
    "Yahoo's terms allow only personal use, and may forbid automated access. Do not publish its prices. "
    "It may also block GitHub's runners."
)
AT_ONCE = 4
RETRY_WAITS_S = (2, 10, 40)  # The seconds to wait after the first, second and third failure in a row.
QUICK_RETRY_S = (2,)  # A single short retry, for market hours, when an exit may be waiting.
FACTS_LIFE = timedelta(days=1)


class _Fact(Struct, frozen=True):
    v: int
    fetched_at: datetime
    values: list[str]


class Downloads:
    def __init__(self, clock: Clock, progress: Progress = lambda *_: nullcontext(lambda: None)) -> None:
        require_extra("yahoo")
        from platformdirs import user_cache_path

        self.clock, self._progress = clock, progress
        self._folder = user_cache_path("bullpen", appauthor=False) / "yahoo"
        self._charts: dict[str, Chart] = {}
        self._unknown: set[str] = set()
        if not (self._folder / "terms").exists():
            log.warning(TERMS)
            self._keep("terms", TERMS.encode())

    def charts(
        self,
        symbols: Collection[str],
        since: date,
        is_current: Callable[[Chart], bool],
        waits_s: Sequence[float] = RETRY_WAITS_S,
    ) -> dict[str, Chart]:
        """Charts that reach back to `since`, cached or new. Unknown symbols are left out. Raises Unavailable."""
        wanted, outdated = sorted(set(symbols) - self._unknown - {""}), []
        for symbol in wanted:
            chart = self._charts.get(symbol) or self._kept(f"prices/{symbol}", Chart)
            if chart and chart.since <= since and chart.fetched_at <= self.clock.now() and is_current(chart):
                self._charts[symbol] = chart
            else:
                outdated.append(symbol)
        if outdated:
            with self._progress("Downloading from Yahoo", len(outdated)) as advance:
                found = self._each(outdated, partial(self._download, since, advance), waits_s)
            if unknown := {symbol for symbol, chart in found.items() if not chart}:
                self.require_service()
                self._unknown |= unknown
        return {symbol: self._charts[symbol] for symbol in wanted if symbol not in self._unknown}

    def minutes(self, symbols: Collection[str]) -> dict[str, Minutes | None]:
        """Each symbol's latest minute bars, which are never cached on disk. Raises Unavailable."""
        return self._each(symbols, lambda symbol: requests.minute_chart(symbol, self.clock.now()), QUICK_RETRY_S)

    def facts(self, kind: str, symbols: Collection[str], fetch: Callable[[str], Sequence[Any]]) -> dict[str, list[str]]:
        """Optional data such as sectors, cached for a day. Failed symbols are left out, and a few failures end it."""
        found, failures, now = {}, list[str](), self.clock.now()
        for symbol in symbols:
            if (kept := self._kept(f"{kind}/{symbol}", _Fact)) and timedelta() <= now - kept.fetched_at < FACTS_LIFE:
                found[symbol] = kept.values

        def download(advance: Callable[[], None], symbol: str) -> None:
            try:
                if len(failures) < AT_ONCE:
                    found[symbol] = list(map(str, fetch(symbol)))
                    self._keep(f"{kind}/{symbol}", msgspec.msgpack.encode(_Fact(VERSION, now, found[symbol])))
            except Unavailable:
                failures.append(symbol)
            advance()

        if missing := [symbol for symbol in symbols if symbol not in found]:
            with self._progress(f"Downloading {kind}", len(missing)) as advance:
                self._each(missing, partial(download, advance), ())
        return found

    def _download(self, since: date, advance: Callable[[], None], symbol: str) -> Chart | None:
        chart = requests.daily_chart(symbol, since, self.clock.now())
        if chart:
            self._charts[symbol] = chart
            self._keep(f"prices/{symbol}", msgspec.msgpack.encode(chart))
        advance()
        return chart

    def require_service(self) -> None:
        """Raises Unavailable unless Yahoo serves SPY now. A blocked host gets "unknown symbol" for every symbol."""
        now = self.clock.now()
        ask = partial(requests.daily_chart, since=now.date() - timedelta(days=10), now=now)
        if not self._each([STOCKS.benchmark], ask, QUICK_RETRY_S)[STOCKS.benchmark]:
            raise Unavailable(f"Yahoo denies knowing even {STOCKS.benchmark}, so it seems to be blocking this host")

    def _each(self, symbols: Collection[str], fetch: Callable[[str], T], waits_s: Sequence[float]) -> dict[str, T]:
        """Fetches the symbols in parallel. A failure pauses them all, and any progress resets the list of waits."""
        found: dict[str, T] = {}
        errors: list[Unavailable] = []

        def attempt(symbol: str) -> None:
            try:
                if not errors:
                    found[symbol] = fetch(symbol)
            except Unavailable as error:
                errors.append(error)

        waits = iter(waits_s)
        while left := [symbol for symbol in symbols if symbol not in found]:
            if errors:
                if (wait_s := next(waits, None)) is None:
                    others = f". {len(found)} of {len(symbols)} symbols had come" if found else ""
                    raise Unavailable(f"{errors[0]}{others}. Try again later")
                log.warning("%s. The next try is in %d s.", errors[0], wait_s)
                self.clock.sleep(wait_s)
                errors.clear()
            with ThreadPoolExecutor(AT_ONCE) as pool:
                list(pool.map(attempt, left))
            if not found.keys().isdisjoint(left):
                waits = iter(waits_s)
        return found

    def _kept(self, name: str, shape: type[T]) -> T | None:
        """The cached value, or None if its file is missing, damaged or of another version."""
        with suppress(OSError, *UNREADABLE):
            found = msgspec.msgpack.decode((self._folder / quote(name)).read_bytes(), type=shape)
            return found if getattr(found, "v", None) == VERSION else None
        return None

    def _keep(self, name: str, content: bytes) -> None:
        with suppress(NotStored):  # A cache that cannot be written only costs time.
            replace_file(self._folder / quote(name), content)
