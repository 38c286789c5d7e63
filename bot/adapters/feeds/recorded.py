"""A data folder as a feed and a tape, showing only what had happened by the clock.

Daily bars hold two traded prices with a known time. So the price is the open until the session's last minute and the
close from then on, and the day's range is worked just as that minute starts.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache, partial

from msgspec.structs import replace

from bot.adapters.files.basis import some
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.listings import UNCLASSIFIED
from bot.core.calendar import DAY, Calendar, Session
from bot.core.company import Accounts, Company, Filings
from bot.core.errors import Unavailable
from bot.core.fills import COSTS
from bot.core.market import Bar, Bars, CorporateAction, Headline, Instrument, LatestTrade, Market, Quote, Reading, Tick
from bot.core.money import exact, exact_all
from bot.core.policy import Universe
from bot.core.ports import Clock
from bot.core.yields import yields_known_on

LAST_MINUTE = timedelta(minutes=1)
NEWS_WINDOW = timedelta(days=7)
STRETCH, KEPT = 48, 256  # Bars of one symbol.


def universe_of(dataset: Dataset, calendar: Calendar, symbols: Collection[str] | None = None) -> Universe:
    """A data folder's symbols are the universe, but for a benchmark that is not traded."""
    market, listed = calendar.market, dataset.instruments
    instruments = {}
    for symbol in sorted(dataset.bars):
        if (symbol != market.benchmark or market.trades_benchmark) and (symbols is None or symbol in symbols):
            # With a sectors.csv, the symbols that it forgot share one sector, so the cap still binds them.
            unlisted = Instrument(symbol, symbol, None if listed is None else UNCLASSIFIED, "stock")
            instrument = (listed or {}).get(symbol, unlisted)
            instruments[symbol] = replace(instrument, kind="fund") if symbol in dataset.funds else instrument
    return Universe(instruments, dataset.earnings, dataset.adjusted_for, market.benchmark in dataset.without_dividends)


def rules_off(dataset: Dataset, market: Market) -> list[str]:
    off = ["SECTOR, as the folder has no sectors.csv"] if dataset.instruments is None else []
    if dataset.earnings is None and market.has_earnings:
        off.append("EARNINGS_UNKNOWN and EARNINGS_NEAR, as the folder has no earnings.csv")
    if unknown := [symbol for symbol, splits in dataset.adjusted_for.items() if splits is None]:
        scope = "" if len(unknown) == len(dataset.bars) else f" for {some(unknown)}"
        cause = "the prices may be adjusted" if dataset.lists_splits else "the folder has no splits.csv"
        off.append(f"MIN_PRICE{scope}, as {cause}, so the traded prices are unknown")
    return off


class RecordedFeed:
    def __init__(
        self, dataset: Dataset, clock: Clock, calendar: Calendar, last_day: date = date.max, kept: int = KEPT
    ) -> None:
        """Nothing trades after `last_day`. A market that never shuts takes its last snapshot on the day after.

        Up to `kept` bars of each symbol stay in memory as exact decimals.
        """
        self._last_day, self._kept = last_day, kept
        self.name = "synthetic prices" if dataset.synthetic else "data folder"
        self._data, self._clock, self._calendar = dataset, clock, calendar
        self._costs = COSTS[calendar.market.name]
        self._ex_dates = [action.ex_date for action in dataset.actions]
        self._stretches: dict[str, dict[int, Bar]] = {symbol: {} for symbol in dataset.bars}
        self._keeps_all = kept > KEPT and all(len(bars.days) <= kept for bars in dataset.bars.values())
        self._kept_tick = cache(partial(self._tick, dataset.bars))
        # One order asks for these several times, and so does each variant of a comparison and each shadow book.
        self._recent_price, self._recent_quote = lru_cache(1024)(self._days_price), lru_cache(1024)(self._quote)
        self._recent_ticks = lru_cache(maxsize=16)(partial(self._ticks, dataset.bars))

    def bars(self, symbols: Collection[str]) -> Mapping[str, Bars]:
        return {symbol: self._data.bars[symbol] for symbol in symbols if symbol in self._data.bars}

    def day_bars(self, symbols: Collection[str], day: date) -> dict[str, Bar]:
        if day > self._last_day:
            return {}
        ordinal, stretches = day.toordinal(), self._stretches
        return {
            symbol: bar
            for symbol in symbols
            if symbol in stretches and (bar := stretches[symbol].get(ordinal) or self._convert(symbol, ordinal))
        }

    def _convert(self, symbol: str, ordinal: int) -> Bar | None:
        """Makes exact bars of the next weeks too, since a holding is asked for day after day and in bulk is cheaper."""
        bars, known = self._data.bars[symbol], self._stretches[symbol]
        at = int(bars.days.searchsorted(ordinal))
        if at == len(bars.days) or bars.days[at] != ordinal:
            return None
        rows = slice(at, at + STRETCH)
        columns = (exact_all(prices[rows].tolist()) for prices in (bars.open, bars.high, bars.low, bars.close))
        if len(known) > self._kept:
            known.clear()
        known.update(zip(bars.days[rows].tolist(), map(Bar, *columns), strict=True))
        return known[ordinal]

    def price(self, symbol: str) -> Decimal | None:
        if (price := self._recent_price(symbol, self._clock.now())) or not (bars := self._data.bars.get(symbol)):
            return price
        before = bars.days.searchsorted(self._today().toordinal())
        return exact(bars.close.item(before - 1)) if before else None

    def quote(self, symbol: str) -> Quote | None:
        return self._recent_quote(symbol, self._clock.now())

    def _quote(self, symbol: str, now: datetime) -> Quote | None:
        if not (price := self._recent_price(symbol, now)):
            return None
        return Quote(self._costs.touch("sell", price), self._costs.touch("buy", price), now)

    def _days_price(self, symbol: str, now: datetime) -> Decimal | None:
        session = self._calendar.session(self._calendar.day_of(now))
        if not session or now < session.opens or not (bar := self.day_bars((symbol,), session.day).get(symbol)):
            return None
        return bar.open if now < session.closes - LAST_MINUTE else bar.close

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        """Where every bar is kept anyway, the ticks have every symbol, and serve each backtest that asks for them."""
        return self._recent_ticks(since, until) if self._keeps_all else self._ticks(symbols, since, until)

    def _ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        ticks, calendar = [], self._calendar
        for session in calendar.sessions(calendar.day_of(since), calendar.day_of(until)):
            for at in (session.opens, session.closes - LAST_MINUTE):
                if since < at <= until:
                    ticks.append(self._kept_tick(session, at) if self._keeps_all else self._tick(symbols, session, at))
        return ticks

    def _tick(self, symbols: Collection[str], session: Session, at: datetime) -> Tick:
        bars = self.day_bars(symbols, session.day)
        if at != session.opens:
            return Tick(at, bars)
        after = self._calendar.shift(session.day, -1).day + DAY  # An ex-date on a closed day counts from the next open.
        opens = {symbol: Bar(bar.open, bar.open, bar.open, bar.open) for symbol, bar in bars.items()}
        return Tick(at, opens, tuple(self.actions(symbols, after, session.day)))

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        within = self._data.actions[bisect_left(self._ex_dates, first) : bisect_right(self._ex_dates, last)]
        return [action for action in within if action.symbol in symbols]

    def headlines(self, symbol: str) -> Sequence[Headline]:
        if self._data.headlines is None:
            raise Unavailable("the data folder has no news.jsonl")
        # Time stamps in such files are unreliable, so a headline is known only from the day after its date.
        today, items = self._today(), self._data.headlines.get(symbol, [])
        first, end = (bisect_left(items, day, key=lambda item: item.day) for day in (today - NEWS_WINDOW, today))
        return items[first:end][::-1]

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        session = self._calendar.session(self._today())
        if not session or not (price := self._recent_price(symbol, self._clock.now())):
            return None
        last_minute = session.closes - LAST_MINUTE
        at = session.opens if self._clock.now() < last_minute else last_minute
        return LatestTrade(price, at, self.day_bars((symbol,), session.day)[symbol].open)

    def fundamentals(self, symbol: str) -> Accounts:
        if not (accounts := self._company(symbol).accounts_on(self._today())):
            raise Unavailable(f"{symbol} has filed no recent figures that can be used")
        return accounts

    def filings(self, symbol: str) -> Filings:
        return self._company(symbol).filings.known_on(self._today())

    def _company(self, symbol: str) -> Company:
        if not (company := self._data.companies.get(symbol)):
            raise Unavailable("the data folder has no filings of this company")
        return company

    def prefetch_yields(self) -> None:
        """The folder's yields are already in memory."""

    def yields(self) -> Reading:
        if not self._data.yields:
            raise Unavailable("the data folder has no yields.csv")
        return yields_known_on(self._data.yields, self._today(), self.name)

    def sentiment(self, symbol: str) -> Reading:
        raise Unavailable("a data folder holds no social posts")

    def earnings_date(self, symbol: str) -> date | None:
        """The folder's dates are the trusted ones, so there is no second opinion."""
        return None

    def _today(self) -> date:
        return self._calendar.day_of(self._clock.now())
