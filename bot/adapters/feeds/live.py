"""Alpaca's live prices as a Feed, and as a Tape on which the built-in broker can trade.

Daily bars are cached until the next session closes. Quotes are never cached.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import ROUND_UP, Decimal
from itertools import islice
from statistics import median_high

from bot.adapters.feeds.alpaca import SIP_DELAY, AlpacaData
from bot.adapters.feeds.checked_actions import consistent_with_prices, unlisted_splits
from bot.adapters.feeds.public import PublicEvidence
from bot.adapters.secrets import AlpacaKeys
from bot.core.actions import in_order
from bot.core.calendar import Calendar, Session
from bot.core.errors import Unavailable
from bot.core.market import (
    MOST_HEADLINES_FETCHED,
    STOCKS,
    Bar,
    Bars,
    CorporateAction,
    Dividend,
    Headline,
    LatestTrade,
    Quote,
    Split,
    Tick,
)
from bot.core.ports import Clock

log = logging.getLogger(__name__)

HISTORY = timedelta(days=470)  # The calendar days that cover a strategy's default history of 315 trading days.
_MINUTE = timedelta(minutes=1)
_SPREAD_WINDOW = timedelta(minutes=5)
_PRICE_LIFE = timedelta(seconds=2)
# Corporate actions are fetched for this much more than the span asked for, so that later questions hit the cache.
_ACTIONS_MARGIN = timedelta(days=30)


class LiveFeed(PublicEvidence):
    name = "alpaca"

    def __init__(self, keys: AlpacaKeys, clock: Clock, env: Mapping[str, str] = os.environ) -> None:
        super().__init__(clock, Calendar(STOCKS), env)
        self._alpaca = AlpacaData(keys, clock)
        # Cached bars by symbol and last session, with the first day requested.
        self._bars: dict[tuple[str, date], tuple[date, Bars | None]] = {}
        self._unlisted: set[Split] = set()  # The inferred splits that a warning has already been logged for.
        self._actions: dict[tuple[str, date], tuple[date, date, list[CorporateAction]]] = {}
        self._watched: set[str] = set()
        self._prices: dict[str, tuple[datetime, Decimal | None]] = {}

    def bars(self, symbols: Collection[str], since: date = date.max) -> Mapping[str, Bars]:
        last = last_served_session(self._calendar, self._clock.now())
        first, kept = min(since, last.day - HISTORY), self._bars
        if missing := {s for s in symbols if (s, last.day) not in kept or kept[s, last.day][0] > first}:
            listed = {symbol for symbol in missing if not symbol.startswith("^")}  # Alpaca has no indexes.
            found = self._alpaca.bars(listed, "1Day", "sip", self._calendar.at(first), last.closes)
            for symbol in missing:
                kept[symbol, last.day] = first, as_arrays(rows, self._calendar) if (rows := found.get(symbol)) else None
        return {symbol: bars for symbol in symbols if (bars := kept[symbol, last.day][1]) is not None}

    def day_bars(self, symbols: Collection[str], day: date) -> Mapping[str, Bar]:
        session = self._calendar.session(day)
        if session is None:
            return {}
        if self._clock.now() < session.closes + SIP_DELAY:
            raise Unavailable(f"The closing prices of {day} are not served until 15 minutes after the close")
        found = self._alpaca.bars(symbols, "1Day", "sip", self._calendar.at(day), session.closes)
        return {symbol: bar for symbol, rows in found.items() for _, bar, _ in rows}

    def quote(self, symbol: str) -> Quote | None:
        return self._alpaca.quote(symbol)

    def consolidated_quote(self, symbol: str) -> Quote | None:
        # Spreads outside market hours mean nothing, so just after the open the previous session's last minutes are
        # used.
        end = self._clock.now() - SIP_DELAY
        if not self._calendar.open_session(end - _MINUTE):
            end = last_served_session(self._calendar, self._clock.now()).closes - _SPREAD_WINDOW
        quotes = self._alpaca.consolidated_quotes(symbol, end - _SPREAD_WINDOW, end)
        spreads = [(each.ask - each.bid) / (each.ask + each.bid) for each in quotes if 0 < each.bid <= each.ask]
        if not spreads or not (trade := self._alpaca.last_trade(symbol)):
            return None
        price, at = trade
        half_spread = (price * median_high(spreads)).quantize(Decimal("0.0001"), ROUND_UP)
        return Quote(price - half_spread, price + half_spread, at, consolidated=True)

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        """Alpaca's listed actions, less those that the prices contradict, plus splits that only the prices show."""
        listed, today = self._listed_actions(symbols, first, last), self._today()
        past = [action for action in listed if action.ex_date <= today]
        bars: Mapping[str, Bars] = {}
        opens = {}
        with suppress(Unavailable):
            bars = self.bars(self._worth_checking(symbols, past))
            for symbol in {each.symbol for each in past if isinstance(each, Split) and each.ex_date == today}:
                if (trade := self.latest_trade(symbol)) and trade.open:
                    opens[symbol] = float(trade.open)
        found = [*consistent_with_prices(past, bars, opens), *listed[len(past) :]]
        for symbol, own in bars.items():
            splits = unlisted_splits(symbol, own, [action for action in found if action.symbol == symbol])
            found += [self._warned_of(split) for split in splits if first <= split.ex_date <= last]
        return in_order(found)

    def _worth_checking(self, symbols: Collection[str], listed: Sequence[CorporateAction]) -> Collection[str]:
        """The symbols whose bars are fetched to check actions. In market hours they are few, as an exit may wait."""
        if not self._calendar.open_session(self._clock.now()):
            return symbols
        doubted = {each.symbol for each in listed if not isinstance(each, Dividend) or each.amount >= STOCKS.min_price}
        return doubted | {symbol for symbol, _ in self._bars}.intersection(symbols)

    def _warned_of(self, split: Split) -> Split:
        if split not in self._unlisted:
            self._unlisted.add(split)
            warning = "%s seems to have split on %s, which Alpaca does not list. Each share is taken to have become %g."
            log.warning(warning, split.symbol, split.ex_date, split.ratio)
        return split

    def _listed_actions(self, symbols: Collection[str], first: date, last: date) -> list[CorporateAction]:
        today = self._today()

        def is_known(symbol: str) -> bool:
            kept = self._actions.get((symbol, today))
            return kept is not None and kept[0] <= first and last <= kept[1]

        if missing := {symbol for symbol in symbols if not is_known(symbol)}:
            span = first - _ACTIONS_MARGIN, last + _ACTIONS_MARGIN
            found = self._alpaca.actions(missing, *span)
            for symbol in missing:
                self._actions[symbol, today] = *span, [action for action in found if action.symbol == symbol]
        known = (action for symbol in sorted(set(symbols)) for action in self._actions[symbol, today][2])
        return sorted((action for action in known if first <= action.ex_date <= last), key=lambda a: a.ex_date)

    def headlines(self, symbol: str) -> Sequence[Headline]:
        now = self._clock.now()
        return list(islice(self._alpaca.news(symbol, now - timedelta(days=7), now), MOST_HEADLINES_FETCHED))

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        """The last IEX trade. The day's open is the consolidated one once the free plan serves it, else IEX's."""
        if not (trade := self._alpaca.last_trade(symbol)):
            return None
        now, session = self._clock.now(), self._calendar.session(self._today())
        if not session or trade[1] < session.opens:
            return LatestTrade(*trade, None)
        start = self._calendar.at(session.day)
        if now - SIP_DELAY > session.opens + _MINUTE:
            bars = self._alpaca.bars([symbol], "1Day", "sip", start, now - SIP_DELAY)
        else:
            bars = self._alpaca.bars([symbol], "1Day", "iex", start, now)
        return LatestTrade(*trade, next((bar.open for _, bar, _ in bars.get(symbol, ())), None))

    def price(self, symbol: str) -> Decimal | None:
        """The last price. One request refreshes every symbol seen so far, since callers ask one holding at a time."""
        self._watched.add(symbol)
        if symbol not in self._prices or self._clock.now() - self._prices[symbol][0] > _PRICE_LIFE:
            trades, now = self._alpaca.last_trades(self._watched), self._clock.now()
            self._prices = {watched: (now, trades.get(watched)) for watched in self._watched}
        return self._prices[symbol][1]

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        """One tick for each whole minute in the span, and one at each ex-date's open with the corporate actions."""
        self._watched.update(symbols)
        days = self._calendar.sessions(self._calendar.day_of(since), self._calendar.day_of(until))
        sessions = [session for session in days if since < session.closes and session.opens <= until]
        if not symbols or not sessions:
            return []
        minutes: dict[datetime, dict[str, Bar]] = defaultdict(dict)
        for symbol, start, bar in self._minutes(
            symbols, max(since, sessions[0].opens), min(until, sessions[-1].closes)
        ):
            if start >= since and self._calendar.open_session(start):
                minutes[start + _MINUTE][symbol] = bar
        ticks = [Tick(at, bars) for at, bars in minutes.items()]
        if opened := [session for session in sessions if since < session.opens]:
            actions = self.actions(symbols, opened[0].day, opened[-1].day)
            for session in opened:
                if todays := tuple(action for action in actions if action.ex_date == session.day):
                    ticks.append(Tick(session.opens, {}, todays))
        return sorted(ticks, key=lambda tick: tick.at)

    def _minutes(self, symbols: Collection[str], start: datetime, end: datetime) -> Iterator[tuple[str, datetime, Bar]]:
        """Minute bars: consolidated ones where they are old enough for the free plan, and IEX's for the rest."""
        last_start = end - _MINUTE
        seam = (self._clock.now() - SIP_DELAY).replace(second=0, microsecond=0)
        parts = []
        if start <= (old_end := min(last_start, seam - _MINUTE)):
            parts.append(self._alpaca.bars(symbols, "1Min", "sip", start, old_end))
        if (new_start := max(start, seam)) <= last_start:
            parts.append(self._alpaca.bars(symbols, "1Min", "iex", new_start, last_start))
        return ((symbol, at, bar) for part in parts for symbol, rows in part.items() for at, bar, _ in rows)


def as_arrays(rows: Sequence[tuple[datetime, Bar, float]], calendar: Calendar) -> Bars:
    import numpy as np

    days = np.array([calendar.day_of(at).toordinal() for at, _, _ in rows], dtype=np.int64)
    table = np.array([(bar.open, bar.high, bar.low, bar.close, volume) for _, bar, volume in rows], dtype=np.float64)
    return Bars(days, *np.ascontiguousarray(table.T))


def last_served_session(calendar: Calendar, now: datetime) -> Session:
    """The latest session whose consolidated daily bar is complete and old enough for Alpaca's free plan."""
    today = calendar.day_of(now)
    session = calendar.session(today)
    return session if session and session.closes + SIP_DELAY <= now else calendar.shift(today, -1)
