"""A data folder's prices on a simulated clock. Every account that trades the same days can share one of these."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import LAST_MINUTE, RecordedFeed
from bot.adapters.files.dataset import Dataset
from bot.core.calendar import Calendar, Session
from bot.core.errors import BadInput
from bot.core.fills import Costs
from bot.core.market import Bar, CorporateAction, Dividend, Quote, Tick
from bot.core.money import exact, exact_all
from bot.ledger.book import Book
from bot.research.screen import Screen
from bot.routines.close import Benchmark, benchmark_at_close

STRETCH_DAYS = 32
MOST_KEPT = 2**14  # The entries in each cache. That many runs of STRETCH_DAYS prices take about 60 MB.
SCAN_DAYS = 256  # How far ahead a holding's bars are scanned at a time.
# The scan uses floats while exit levels are decimals, so it stops this fraction short of each level.
MARGIN = 1e-9


@dataclass(frozen=True)
class DateRange:
    first: date | None = None
    last: date | None = None


class SimulatedMarket(RecordedFeed):
    """The prices of a backtest. `ticks` is empty, since each account feeds its broker only the bars it needs."""

    def __init__(self, dataset: Dataset, calendar: Calendar, span: DateRange, costs: Costs) -> None:
        self.dataset, self.calendar, self.sessions = dataset, calendar, _sessions(dataset, calendar, span)
        self.clock = SimulatedClock(calendar.at(self.sessions[0].day))
        super().__init__(dataset, self.clock, calendar, self.sessions[-1].day, costs)
        self._ordinals = np.array([session.day.toordinal() for session in self.sessions])
        self._columns = cache(self._align)
        # These are cached because many random pickers hold the same symbol with the same exit levels.
        self.cached_breach, self.cached_highest = lru_cache(4096)(self.next_breach), lru_cache(4096)(self.highest)
        self.index, self.session, self._has_opened, self.is_closing = 0, self.sessions[0], False, False
        self._exact = lru_cache(MOST_KEPT)(self._read_exact)
        self._benchmarks: dict[object, Benchmark | None] = {}
        # Accounts and variants that share the market ask for the same prices at the same moments.
        quote, price = super().quote, super().price
        self._quote_at = lru_cache(MOST_KEPT)(lambda symbol, _: quote(symbol))
        self._price_at = lru_cache(MOST_KEPT)(lambda symbol, _: price(symbol))
        self._bars: dict[str, Bar | None] = {}  # A cache that is emptied whenever the clock moves.

    @cached_property
    def screen(self) -> Screen:
        return Screen(self, self.dataset.bars, self.calendar, self.sessions[0].day)

    def rewind(self) -> None:
        self.index, self.session = 0, self.sessions[0]
        self.move_to(self.calendar.at(self.session.day))

    def days(self, start: int = 0, end: int | None = None) -> Iterator[Session]:
        """Makes each session between these indexes the present one in turn. The caller moves the clock within it."""
        for index, session in enumerate(self.sessions[start:end], start):
            self.index, self.session = index, session
            yield session

    def move_to(self, moment: datetime) -> None:
        """Moves the clock to a moment in the present session, or just before or after it."""
        session = self.session
        self.clock.moment, self._bars = moment, {}
        self._has_opened, self.is_closing = moment >= session.opens, moment >= session.closes - LAST_MINUTE

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        return ()

    def traded_price(self, symbol: str) -> Decimal | None:
        stretch, offset = divmod(self.index, STRETCH_DAYS)
        return self._exact(symbol, 3 * self.is_closing, stretch)[offset] if self._has_opened else None

    def traded_prices(self, symbols: Collection[str]) -> dict[str, Decimal | None]:
        """Returns each symbol's open, or its close once the session is closing, or None before the open."""
        if not self._has_opened:
            return dict.fromkeys(symbols)
        (stretch, offset), column, read = divmod(self.index, STRETCH_DAYS), 3 * self.is_closing, self._exact
        return {symbol: read(symbol, column, stretch)[offset] for symbol in symbols}

    def _read_exact(self, symbol: str, column: int, stretch: int) -> list[Decimal | None]:
        return exact_all(self._columns(symbol)[column, stretch * STRETCH_DAYS :][:STRETCH_DAYS].tolist())

    def quote(self, symbol: str) -> Quote | None:
        return self._quote_at(symbol, self.clock.moment)

    def price(self, symbol: str) -> Decimal | None:
        return self._price_at(symbol, self.clock.moment)

    def todays_bars(self, symbols: Collection[str]) -> dict[str, Bar]:
        if unread := [symbol for symbol in symbols if symbol not in self._bars]:
            self._bars |= dict.fromkeys(unread) | self.day_bars(unread, self.session.day)
        return {symbol: bar for symbol in symbols if (bar := self._bars[symbol])}

    def benchmark(self, book: Book) -> Benchmark | None:
        """Returns the benchmark at today's close.

        It is cached, since accounts that opened alike hold the same units.
        """
        assert book.opening
        if (key := (self.index, book.last_benchmark or book.opening.equity)) not in self._benchmarks:
            symbol, (stretch, offset) = self.calendar.market.benchmark, divmod(self.index, STRETCH_DAYS)
            first, last = self._exact(symbol, 0, stretch)[offset], self._exact(symbol, 3, stretch)[offset]
            bar = (
                Bar(first, max(first, last), min(first, last), last) if first and last else None
            )  # Only the open and the close of this bar are read.
            self._benchmarks[key] = benchmark_at_close(book, self, symbol, self.session.day, bar)
        return self._benchmarks[key]

    def days_without_bar(self, symbol: str, at_most: int) -> int:
        """Returns the trading days from the symbol's last bar to today, capped at `at_most`."""
        if symbol not in self.dataset.bars:  # A live feed drops a symbol some time after its last bar.
            return at_most
        days, today = self.dataset.bars[symbol].days, self.session.day
        last = days.item(days.searchsorted(today.toordinal(), "right") - 1)
        return self.calendar.days_until(date.fromordinal(last), today, at_most)

    def next_breach(self, symbol: str, start: int, low: float, high: float, trail: float) -> int:
        """The index of the first day from `start` that has no bar, or may reach `low`, `high` or a trailing stop.

        `trail` is the highest trailing stop as a fraction of the peak price, such as 0.9, or 0 if there is none.
        """
        _, highs, lows, _ = self._columns(symbol)[:, start : start + SCAN_DAYS]
        floor = np.maximum(np.maximum.accumulate(highs) * trail, low) if trail else low
        is_calm = (lows > floor * (1 + MARGIN)) & (highs < high * (1 - MARGIN))
        return start + (len(is_calm) if is_calm.all() else int(is_calm.argmin()))

    def next_reorganization(self, symbols: Collection[str]) -> int:
        """Returns the index of the next day on which any of these symbols has a corporate action but a dividend."""
        days = [day for symbol in symbols for day in self._reorganized_on.get(symbol, ()) if day >= self.index]
        return min(days, default=len(self.sessions))

    def action_days(self, symbols: Collection[str]) -> set[int]:
        """The indexes of the days whose open applies any action of these symbols."""
        return set().union(*[self._acted_on.get(symbol, ()) for symbol in symbols])

    @cached_property
    def _acted_on(self) -> dict[str, set[int]]:
        return self._days_of(self.dataset.actions)

    @cached_property
    def _reorganized_on(self) -> dict[str, set[int]]:
        return self._days_of([action for action in self.dataset.actions if not isinstance(action, Dividend)])

    def _days_of(self, actions: Sequence[CorporateAction]) -> dict[str, set[int]]:
        days = defaultdict(set)
        indexes = self._ordinals.searchsorted([action.ex_date.toordinal() for action in actions]).tolist()
        for action, index in zip(actions, indexes, strict=True):
            days[action.symbol].add(index)
        return days

    def closes(self, symbols: Sequence[str], end: int) -> Iterator[tuple[Decimal, ...]]:
        """Yields the symbols' closes for each day from today up to the index `end`. Each must have a bar every day."""
        start = self.index
        stretches = range(start // STRETCH_DAYS, (end - 1) // STRETCH_DAYS + 1)
        columns = [chain(*[self._exact(symbol, 3, stretch) for stretch in stretches]) for symbol in symbols]
        return islice(zip(*columns, strict=True), start % STRETCH_DAYS, start % STRETCH_DAYS + end - start)

    def highest(self, symbol: str, first: int, end: int) -> Decimal | None:
        """Returns the symbol's highest price from day index `first` up to `end`, exclusive.

        Each day must have a bar.
        """
        return exact(max(self._columns(symbol)[1, first:end].tolist())) if first < end else None

    def _align(self, symbol: str) -> NDArray[np.float64]:
        """Returns the symbol's opens, highs, lows and closes by session, with NaN where it has no bar."""
        columns = np.full((4, len(self._ordinals)), np.nan)
        if bars := self.dataset.bars.get(symbol):
            rows = bars.days.searchsorted(self._ordinals).clip(max=len(bars.days) - 1)
            has_bar = bars.days[rows] == self._ordinals
            columns[:, has_bar] = [each[rows[has_bar]] for each in (bars.open, bars.high, bars.low, bars.close)]
        return columns


def _sessions(dataset: Dataset, calendar: Calendar, span: DateRange) -> list[Session]:
    starts = date.fromordinal(min(int(bars.days[0]) for bars in dataset.bars.values()))
    ends = date.fromordinal(max(int(bars.days[-1]) for bars in dataset.bars.values()))
    first, last = span.first or starts, span.last or ends
    if span.first and span.last and first > last:
        raise BadInput(f"The first day, {first}, is after the last, {last}.")
    if sessions := list(calendar.sessions(max(first, starts), min(last, ends))):
        return sessions
    raise BadInput(f"There is no trading day from {first} to {last} in the prices, which run from {starts} to {ends}.")
