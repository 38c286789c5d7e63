"""The prices that all shadow books share. Each tick is worked out once, for every symbol, and not once a book."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed
from bot.adapters.files.dataset import Dataset
from bot.core.actions import total_returns
from bot.core.calendar import DAY, Calendar
from bot.core.facts import EarningsFacts
from bot.core.market import Dividend, Quote, Reorganization, Split, Tick
from bot.core.money import exact
from bot.core.policy import Limits, Universe
from bot.research.screen import Screen
from bot.risk.earnings import earnings_facts


class SharedMarket:
    """A Tape for the local broker, with the facts about each symbol that do not depend on who asks."""

    def __init__(self, dataset: Dataset, universe: Universe, limits: Limits, calendar: Calendar, first: date) -> None:
        self.universe, self.limits, self.calendar = universe, limits, calendar
        self.symbols = sorted(universe.instruments)
        self.clock = SimulatedClock(calendar.at(first))
        self.feed, self._all = RecordedFeed(dataset, self.clock, calendar), frozenset(dataset.bars)
        self._charts = Screen(self.feed, dataset.bars, calendar, first)
        self.move_to(self.clock.moment)

    def move_to(self, moment: datetime) -> None:
        self.clock.moment, self.today = moment, self.calendar.day_of(moment)
        self._ticks = cache(lambda since, until: self.feed.ticks(self._all, since, until))
        self.scale, self.earnings = cache(self._scale), cache(self._earnings)

    def price(self, symbol: str) -> Decimal | None:
        return self.feed.price(symbol)

    def quote(self, symbol: str) -> Quote | None:
        return self.feed.quote(symbol)

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        return self._ticks(since, until)

    def share_actions(self, after: date) -> list[Split | Reorganization]:
        actions = self.feed.actions(self._all, after + DAY, self.today)
        return [each for each in actions if not isinstance(each, Dividend)]

    def growth(self, symbols: Collection[str], since: date | None) -> dict[str, float]:
        """What 1 grew to, with dividends, from the close of `since`, or else from today's open, to today's close."""
        returns = total_returns(self.feed, symbols, since or self.today, self.today, start="close" if since else "open")
        return {symbol: float(1 + each) for symbol, each in returns.items()}

    def _scale(self, symbol: str) -> tuple[Decimal, Decimal] | None:
        """The last close and the average daily range, in which a plan's levels are measured."""
        figures = self._charts.figures(symbol, self.today)[1]
        return (exact(figures["close"]), exact(figures["atr_14"])) if figures.get("atr_14") else None

    def _earnings(self, symbol: str) -> EarningsFacts | None:
        return earnings_facts(self.universe, self.calendar, symbol, self.clock.now())
