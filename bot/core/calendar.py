"""When a market trades. Dates are in the market's time zone, and times of day in UTC."""

from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from bot.core.market import CRYPTO, MARKETS, Market

DAY = timedelta(days=1)
CLOSE_DELAY = timedelta(minutes=20)  # How long after a close its prices are read.


class Session(Struct, frozen=True):
    day: date
    opens: datetime
    closes: datetime


def next_month(day: date) -> date:
    """The first day of the following month."""
    return (day.replace(day=28) + 4 * DAY).replace(day=1)


@cache
def _nyse_days(year: int, category: str) -> frozenset[date]:
    import holidays

    return frozenset(holidays.financial_holidays("NYSE", years=year, categories=(category,)))


class Calendar:
    def __init__(self, market: Market, open_days: Collection[date] = (), known_until: date = date.min) -> None:
        """For a foreign exchange, pass the `open_days` seen in its prices. Beyond those, every weekday is open."""
        self.market = market
        self._open_days = frozenset(open_days)
        self._known = (min(open_days), max(*open_days, known_until)) if open_days else None
        self.zone = ZoneInfo(market.zone)
        # Every wake-up asks the same few questions many times over, so the answers are kept.
        self.session = cache(self._session)
        self.shift = cache(self._shift)
        self.days_until = lru_cache(maxsize=2**14)(self._days_until)
        self.at = lru_cache(maxsize=8)(self._at)
        self.day_of = lru_cache(maxsize=8)(self._day_of)
        self.open_session = lru_cache(maxsize=8)(self._open_session)
        self.seconds_to_close = lru_cache(maxsize=8)(self._seconds_to_close)

    def _day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def _at(self, day: date, clock: time = time.min) -> datetime:
        return datetime.combine(day, clock, self.zone).astimezone(UTC)

    def _session(self, day: date) -> Session | None:
        if self.market.name == CRYPTO.name:
            return Session(day, self.at(day), self.at(day, time(23, 59, 59)))
        # A foreign listing's daily bars have no times, so New York's hours stand in for its exchange's.
        if self._known:
            is_open = day in self._open_days if self._known[0] <= day <= self._known[1] else day.weekday() < 5
            return Session(day, self.at(day, time(9, 30)), self.at(day, time(16))) if is_open else None
        if day.weekday() > 4 or day in _nyse_days(day.year, "public"):
            return None
        closing_hour = 13 if day in _nyse_days(day.year, "half_day") else 16
        return Session(day, self.at(day, time(9, 30)), self.at(day, time(closing_hour)))

    def _open_session(self, moment: datetime) -> Session | None:
        """The session that is under way at this moment."""
        session = self.session(self.day_of(moment))
        return session if session and session.opens <= moment < session.closes else None

    def _seconds_to_close(self, moment: datetime) -> float | None:
        session = self.open_session(moment)
        return (session.closes - moment).total_seconds() if session else None

    def sessions(self, first: date, last: date) -> Iterator[Session]:
        while first <= last:
            if session := self.session(first):
                yield session
            first += DAY

    def _shift(self, day: date, count: int) -> Session:
        """The session `count` trading days after `day`, or before it when negative."""
        step, left = (DAY, count) if count > 0 else (-DAY, -count)
        while True:
            day += step
            if session := self.session(day):
                left -= 1
                if left <= 0:
                    return session

    def week_end(self, day: date) -> Session:
        """The first session from `day` on that is the last of its week, which starts on Monday."""
        session = self.shift(day - DAY, 1)
        while (following := self.shift(session.day, 1)).day.isocalendar().week == session.day.isocalendar().week:
            session = following
        return session

    def _days_until(self, today: date, later: date, at_most: int) -> int:
        """Trading days after today up to and including `later`, counted no further than `at_most`."""
        count = 0
        while count < at_most and today < later:
            today += DAY
            count += self.session(today) is not None
        return count


@cache
def shared_calendar(market: str) -> Calendar:
    """Returns the process's one calendar for this market, so that all backtests share its cached answers."""
    return Calendar(MARKETS[market])
