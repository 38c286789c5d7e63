"""A data folder as a Feed and a Tape, which reveals only what had happened by the clock's time.

A daily bar gives the time of only its open and its close. So the price is the open until the session's last minute and
the close from then on, and orders are checked against the day's range as that minute starts.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.adapters.files.basis import some
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.listings import UNCLASSIFIED
from bot.core.calendar import DAY, Calendar
from bot.core.company import Accounts, Company, Filings
from bot.core.errors import NotFiled, Unavailable
from bot.core.fills import COSTS, Costs, flat
from bot.core.market import Bar, Bars, CorporateAction, Headline, Instrument, LatestTrade, Market, Quote, Reading, Tick
from bot.core.money import exact
from bot.core.policy import OFF, YAHOO, Limits, Universe
from bot.core.ports import Clock, Feed
from bot.core.yields import yields_known_on

LAST_MINUTE = timedelta(minutes=1)
NEWS_WINDOW = timedelta(days=7)


def universe_of(dataset: Dataset, calendar: Calendar, symbols: Collection[str] | None = None) -> Universe:
    """The tradable universe: `symbols`, or else every symbol of the dataset except an untraded benchmark."""
    market, listed = calendar.market, dataset.instruments
    instruments = {}
    for symbol in sorted(dataset.bars):
        is_benchmark = symbol == market.benchmark and not market.trades_benchmark
        if symbol in symbols if symbols is not None else not is_benchmark:
            # Symbols that sectors.csv omits share one sector, so that the sector limit still applies to them.
            sector = None if listed is None else "Broad market" if is_benchmark else UNCLASSIFIED
            instrument = (listed or {}).get(symbol, Instrument(symbol, symbol, sector, "stock"))
            instruments[symbol] = (
                replace(instrument, kind="fund") if is_benchmark or symbol in dataset.funds else instrument
            )
    lacks_dividends = market.benchmark in dataset.without_dividends
    return Universe(instruments, dataset.earnings, dataset.adjusted_for, lacks_dividends, dataset.series)


def rules_off(dataset: Dataset, market: Market, limits: Limits) -> list[str]:
    """Describes each risk rule that the profile enables but that the dataset lacks the facts to apply."""
    off = ["SECTOR, as the folder has no sectors.csv"] if dataset.instruments is None and limits.sector_pct else []
    if dataset.earnings is None and market.has_earnings and limits.earnings_trust_days:
        cause = "Yahoo lacks some dates" if dataset.source == YAHOO else "the folder has no earnings.csv"
        off.append(f"EARNINGS_UNKNOWN and EARNINGS_NEAR, as {cause}")
    unknown = [symbol for symbol, splits in dataset.adjusted_for.items() if splits is None]
    if unknown and limits.price_floor != OFF:
        scope = "" if len(unknown) == len(dataset.bars) else f" for {some(unknown)}"
        cause = "the prices may be adjusted" if dataset.lists_splits else "the folder has no splits.csv"
        off.append(f"MIN_PRICE{scope}, as {cause}, so the traded prices are unknown")
    return off


def bar_on(bars: Bars, day: date) -> Bar | None:
    if (at := bars.days.searchsorted(ordinal := day.toordinal())) == len(bars.days) or bars.days.item(at) != ordinal:
        return None
    return Bar(*[exact(each.item(at)) for each in (bars.open, bars.high, bars.low, bars.close)])


class RecordedFeed(Feed):
    def __init__(
        self, dataset: Dataset, clock: Clock, calendar: Calendar, last_day: date = date.max, costs: Costs | None = None
    ) -> None:
        """No prices are shown after `last_day`, even though a crypto backtest takes its last snapshot a day later."""
        self.name = "synthetic prices" if dataset.synthetic else dataset.source
        self._data, self._clock, self._calendar, self._last_day = dataset, clock, calendar, last_day
        self._costs = costs or COSTS[calendar.market.name]
        self._bars_of = dataset.bars | dataset.indexes
        self._ex_dates = [action.ex_date for action in dataset.actions]

    def bars(self, symbols: Collection[str], since: date = date.max) -> Mapping[str, Bars]:
        return {symbol: self._bars_of[symbol] for symbol in symbols if symbol in self._bars_of}

    def day_bars(self, symbols: Collection[str], day: date) -> dict[str, Bar]:
        shown = self.bars(symbols if day <= self._last_day else ())
        return {symbol: bar for symbol, bars in shown.items() if (bar := bar_on(bars, day))}

    def price(self, symbol: str) -> Decimal | None:
        if (price := self.traded_price(symbol)) or not (bars := self._data.bars.get(symbol)):
            return price
        before = bars.days.searchsorted(self._today().toordinal())
        return exact(bars.close.item(before - 1)) if before else None

    def quote(self, symbol: str) -> Quote | None:
        if not (price := self.traded_price(symbol)):
            return None
        return Quote(self._costs.touch("sell", price), self._costs.touch("buy", price), self._clock.now())

    def traded_price(self, symbol: str) -> Decimal | None:
        """Today's open, or the close from the session's last minute on. None until the symbol has traded today."""
        session, now = self._calendar.session(self._today()), self._clock.now()
        if not session or now < session.opens or not (bar := self.day_bars((symbol,), session.day).get(symbol)):
            return None
        return bar.open if now < session.closes - LAST_MINUTE else bar.close

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        ticks, calendar = [], self._calendar
        for session in calendar.sessions(calendar.day_of(since), calendar.day_of(until)):
            if since < session.opens <= until:
                opens = {symbol: flat(bar.open) for symbol, bar in self.day_bars(symbols, session.day).items()}
                ticks.append(Tick(session.opens, opens, self.actions_at_open(symbols, session.day)))
            if since < (last_minute := session.closes - LAST_MINUTE) <= until:
                ticks.append(Tick(last_minute, self.day_bars(symbols, session.day)))
        return ticks

    def actions_at_open(self, symbols: Collection[str], day: date) -> tuple[CorporateAction, ...]:
        """The corporate actions that apply at this day's open, with those dated on the closed days just before."""
        return tuple(self.actions(symbols, self._calendar.shift(day, -1).day + DAY, day))

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        within = self._data.actions[bisect_left(self._ex_dates, first) : bisect_right(self._ex_dates, last)]
        return [action for action in within if action.symbol in symbols]

    def headlines(self, symbol: str) -> Sequence[Headline]:
        if self._data.headlines is None:
            raise Unavailable("Yahoo has no past news" if self.name == YAHOO else "the data folder has no news.jsonl")
        # Timestamps in news files are unreliable, so a headline is shown only from the day after its date.
        today, items = self._today(), self._data.headlines.get(symbol, [])
        first, end = (bisect_left(items, day, key=lambda item: item.day) for day in (today - NEWS_WINDOW, today))
        return items[first:end][::-1]

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        session = self._calendar.session(self._today())
        if not session or not (price := self.traded_price(symbol)):
            return None
        last_minute = session.closes - LAST_MINUTE
        at = session.opens if self._clock.now() < last_minute else last_minute
        return LatestTrade(price, at, self.day_bars((symbol,), session.day)[symbol].open)

    def fundamentals(self, symbol: str, day: date | None = None) -> Accounts:
        if not (accounts := self._company(symbol).accounts_on(day or self._today())):
            raise NotFiled(f"{symbol} has filed no recent figures that can be used")
        return accounts

    def results_days(self, symbol: str, day: date) -> list[date]:
        return self._company(symbol).filings.known_on(day).results_days()

    def filings(self, symbol: str) -> Filings:
        return self._company(symbol).filings.known_on(self._today())

    def _company(self, symbol: str) -> Company:
        if not (company := self._data.companies.get(symbol)):
            raise NotFiled("the data folder has no filings of this company")
        return company

    def yields(self) -> Reading:
        if not self._data.yields:
            raise Unavailable("the data folder has no yields.csv")
        return yields_known_on(self._data.yields, self._today(), self.name)

    def sentiment(self, symbol: str) -> Reading:
        raise Unavailable("a data folder holds no social posts")

    def _today(self) -> date:
        return self._calendar.day_of(self._clock.now())
