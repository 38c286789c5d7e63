"""Yahoo as a Feed, and as a Tape for the built-in broker. It has no usable bid and ask, so the spread is modelled."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

from bot.adapters.feeds.checked_actions import consistent_with_prices
from bot.adapters.feeds.live import HISTORY, last_served_session
from bot.adapters.feeds.public import PublicEvidence
from bot.adapters.feeds.recorded import NEWS_WINDOW, bar_on
from bot.adapters.yahoo import requests
from bot.adapters.yahoo.charts import SETTLING, Chart, Minutes
from bot.adapters.yahoo.downloads import QUICK_RETRY_S, RETRY_WAITS_S, Downloads
from bot.core.actions import in_order
from bot.core.calendar import DAY, Calendar, Session
from bot.core.currencies import is_foreign
from bot.core.errors import Unavailable
from bot.core.fills import COSTS, Costs, flat
from bot.core.market import Bar, Bars, CorporateAction, Headline, LatestTrade, Quote, Tick
from bot.core.policy import YAHOO
from bot.core.splits import SPLIT_SIZED, nearest_ratio

_MINUTE = timedelta(minutes=1)
_PRICE_LIFE = timedelta(seconds=20)
# How long a chart is reused while it lacks a close or a split that Yahoo may yet add.
_LATE_CHART_LIFE = timedelta(minutes=10)
_FOREIGN_CHART_LIFE = timedelta(hours=1)


def has_last_close(chart: Chart, calendar: Calendar, now: datetime) -> bool:
    """Whether the chart has the latest finished day. A foreign exchange's hours are unknown, so its age decides."""
    if is_foreign(chart.symbol):
        return now - chart.fetched_at < _FOREIGN_CHART_LIFE
    last = last_served_session(calendar, now)
    is_just_fetched = chart.fetched_at >= max(last.closes + SETTLING, now - _LATE_CHART_LIFE)
    return chart.last_day >= last.day or is_just_fetched


def checked_actions(charts: Collection[Chart]) -> list[CorporateAction]:
    listed = in_order(action for chart in charts for action in chart.actions)
    return list(consistent_with_prices(listed, {chart.symbol: chart.bars() for chart in charts}, {}))


class YahooFeed(PublicEvidence):
    name = YAHOO

    def __init__(self, downloads: Downloads, calendar: Calendar, costs: Costs | None = None) -> None:
        """Several feeds may share one `downloads`, and each symbol's history is then fetched only once."""
        super().__init__(downloads.clock, calendar)
        self._downloads, self._costs = downloads, costs or COSTS[calendar.market.name]
        self._minutes: dict[str, Minutes | None] = {}

    def charts(self, symbols: Collection[str], since: date = date.max) -> dict[str, Chart]:
        """Current charts. One from before the last open is fetched again, as Yahoo lists actions from their ex-date."""
        now = self._clock.now()
        opened = max(
            each.opens for each in self._calendar.sessions(now.date() - 9 * DAY, now.date()) if each.opens <= now
        )

        def is_current(chart: Chart) -> bool:
            return chart.fetched_at >= opened and has_last_close(chart, self._calendar, now)

        waits_s = QUICK_RETRY_S if self._calendar.open_session(now) else RETRY_WAITS_S
        return self._downloads.charts(symbols, self._first_day(since), is_current, waits_s)

    def bars(self, symbols: Collection[str], since: date = date.max) -> Mapping[str, Bars]:
        found = {symbol: chart.bars(self._first_day(since)) for symbol, chart in self.charts(symbols, since).items()}
        return {symbol: bars for symbol, bars in found.items() if len(bars.days)}

    def day_bars(self, symbols: Collection[str], day: date) -> Mapping[str, Bar]:
        if not self._calendar.session(day):
            return {}
        charts = self.charts(symbols, day)
        if charts and all(chart.last_day < day for chart in charts.values()):
            # The benchmark shows whether Yahoo is late, or these symbols have stopped trading.
            market = self.charts([self._calendar.market.benchmark])
            if all(chart.last_day < day for chart in market.values()):
                raise Unavailable(f"Yahoo has no closing prices of {day} yet")
        return {symbol: bar for symbol, chart in charts.items() if (bar := bar_on(chart.bars(day), day))}

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        found = checked_actions(self.charts(symbols, first).values())
        return [action for action in found if first <= action.ex_date <= last]

    def price(self, symbol: str) -> Decimal | None:
        latest = self._latest([symbol]).get(symbol)
        return latest.price if latest else None

    def quote(self, symbol: str) -> Quote | None:
        """A modelled bid and ask round the last trade. It has that trade's time, so a stale price refuses a buy."""
        if not (latest := self._latest([symbol]).get(symbol)):
            return None
        return Quote(self._costs.touch("sell", latest.price), self._costs.touch("buy", latest.price), latest.traded_at)

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        """The last trade of the session under way. None outside a session, when the last trade is just the close."""
        chart = self.charts([symbol]).get(symbol)
        if not chart or not (latest := self._latest([symbol]).get(symbol)) or latest.traded_at.date() < chart.coming:
            return None
        opening = next((bar.open for at, bar in latest.bars.items() if at.date() == latest.traded_at.date()), None)
        return LatestTrade(latest.price, latest.traded_at, opening)

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        """One tick for each whole minute in the span, and one at each ex-date's open with the corporate actions."""
        days = self._calendar.sessions(self._calendar.day_of(since), self._calendar.day_of(until))
        sessions = [session for session in days if since < session.closes and session.opens <= until]
        bars: dict[datetime, dict[str, Bar]] = defaultdict(dict)
        if sessions and (whole_until := until.replace(second=0, microsecond=0)) - _MINUTE >= since:
            for symbol, latest in self._latest(symbols, whole_until).items():
                for session in sessions:
                    for at, bar in self._session_bars(symbol, latest, session, since):
                        if at <= until:
                            bars[at][symbol] = bar
        ticks = [Tick(at, each) for at, each in bars.items()]
        for session in (session for session in sessions if since < session.opens):
            if until < self._calendar.shift(session.day, 1).opens:
                self._require_splits_listed(symbols, session)
            if todays := self.actions(symbols, self._calendar.shift(session.day, -1).day + DAY, session.day):
                ticks.append(Tick(session.opens, {}, tuple(todays)))
        return sorted(ticks, key=lambda tick: tick.at)

    def _require_splits_listed(self, symbols: Collection[str], session: Session) -> None:
        """Raises Unavailable if a symbol opened as if it had split, and Yahoo lists no action for the day yet.

        The broker passes each open only once, so it would book a split that is listed late as a lasting loss. The
        error holds the broker before the open, and a later run carries on from there and misses no stop.
        """
        eve, recently = self._calendar.shift(session.day, -1).day, self._clock.now() - _LATE_CHART_LIFE
        charts = self.charts(symbols)
        for symbol, latest in self._latest(charts, session.opens).items():
            if latest.traded_at < session.opens or not (last_bar := bar_on(charts[symbol].bars(eve), eve)):
                continue
            opening = next((bar.open for at, bar in latest.bars.items() if at >= session.opens), latest.price)
            before, after = float(last_bar.close), float(opening)
            if abs(math.log(before / after)) < SPLIT_SIZED or not nearest_ratio(before, after):
                continue
            self._downloads.charts(
                [symbol], self._first_day(eve), lambda kept: kept.fetched_at >= recently, QUICK_RETRY_S
            )
            if not self.actions([symbol], eve + DAY, session.day):
                raise Unavailable(
                    f"{symbol} opened on {session.day} as if it had split, and Yahoo lists no split yet. The built-in "
                    "broker waits for one until the next open, and then counts the move as real"
                )

    def _session_bars(
        self, symbol: str, latest: Minutes, session: Session, since: datetime
    ) -> Iterator[tuple[datetime, Bar]]:
        """The session's minute bars, each with its end time. If Yahoo no longer has them, the daily bar is used."""
        if minutes := [(at, bar) for at, bar in latest.bars.items() if session.opens <= at < session.closes]:
            yield from ((at + _MINUTE, bar) for at, bar in minutes if at >= since)
        elif (chart := self.charts([symbol], session.day).get(symbol)) and (bar := bar_on(chart.bars(), session.day)):
            yield session.closes - _MINUTE, bar if since <= session.opens else flat(bar.close)

    def headlines(self, symbol: str) -> Sequence[Headline]:
        recent = (each for each in requests.headlines(symbol) if each.day >= self._today() - NEWS_WINDOW)
        return sorted(recent, key=lambda each: each.day, reverse=True)

    def earnings_date(self, symbol: str) -> date | None:
        """The next earnings date: Finnhub's if its key is set and it has one, and otherwise Yahoo's."""
        with suppress(Unavailable):
            if not is_foreign(symbol) and (day := super().earnings_date(symbol)):
                return day
        listed = self._downloads.facts("next earnings", [symbol], requests.coming_earnings).get(symbol, ())
        return min((day for day in map(date.fromisoformat, listed) if day >= self._today()), default=None)

    def _latest(self, symbols: Collection[str], not_before: datetime | None = None) -> dict[str, Minutes]:
        not_before, kept = not_before or self._clock.now() - _PRICE_LIFE, self._minutes
        kept |= self._downloads.minutes([s for s in symbols if not (own := kept.get(s)) or own.fetched_at < not_before])
        return {symbol: latest for symbol in symbols if (latest := kept[symbol])}

    def _first_day(self, since: date) -> date:
        return min(since, last_served_session(self._calendar, self._clock.now()).day - HISTORY)
