"""Decides which routines are due or missed, from the calendar and the ledger, whenever a run happens to start."""

from datetime import date, datetime, timedelta
from functools import cache

from msgspec import Struct, field

from bot.core.calendar import CLOSE_DELAY, DAY, Calendar, Session, next_month
from bot.core.events import Routine
from bot.ledger.book import Book
from bot.risk.buying import CLOSING_BUFFER_S

DAILY: tuple[Routine, ...] = ("premarket", "open", "midday", "close")
REVIEWS: tuple[Routine, ...] = ("weekly", "monthly")
ROUTINES = DAILY + REVIEWS
LAST_BUY = timedelta(seconds=CLOSING_BUFFER_S)
# Asking for a routine also does the earlier ones that it needs.
INCLUDES: dict[Routine, tuple[Routine, ...]] = {
    "open": ("premarket", "open"),
    "midday": ("premarket", "open", "midday"),
    "weekly": ("close", "weekly"),
    "monthly": ("close", "weekly", "monthly"),
}


class Window(Struct, frozen=True):
    routine: Routine
    session: Session
    due: datetime
    ends: datetime | None  # None for a routine that can be done however late.


class Agenda(Struct):
    due: list[Window] = field(default_factory=list)
    missed: list[Window] = field(default_factory=list)

    def find(self, routine: Routine) -> Window | None:
        for window in self.due:
            if window.routine == routine:
                return window
        return None


class Timetable:
    def __init__(self, calendar: Calendar, delay_min: int) -> None:
        self._calendar, self._delay = calendar, timedelta(minutes=delay_min)
        self._offsets = [timedelta(minutes=minutes) + self._delay for minutes in calendar.market.routine_minutes]
        self.windows, self.after = cache(self._windows), cache(self._after)

    def _windows(self, session: Session) -> dict[Routine, Window]:
        premarket, opening, midday = (session.opens + offset for offset in self._offsets)
        last_buy = session.closes - LAST_BUY
        return {
            "premarket": Window("premarket", session, premarket, last_buy),
            "open": Window("open", session, opening, last_buy),
            "midday": Window("midday", session, midday, session.closes),
            "close": Window("close", session, session.closes + CLOSE_DELAY + self._delay, None),
        }

    def _after(self, routine: Routine, day: date) -> Window:
        """The routine's first window on a later day."""
        if routine not in REVIEWS:
            return self.windows(self._calendar.shift(day, 1))[routine]
        # A weekly review is due at the week's last close, and a monthly one at the end of the next month's first week.
        session = self._calendar.week_end(day + DAY if routine == "weekly" else next_month(day))
        return Window(routine, session, self.windows(session)["close"].due, None)

    def upcoming(self, routine: Routine, book: Book, now: datetime) -> Window:
        """Returns the routine's first window that is neither done nor missed, ignoring any before the desk opened."""
        if routine in book.settled:
            return self.after(routine, book.settled[routine])
        start = book.opened_at or now
        window = self.after(routine, self._calendar.day_of(start) - DAY)
        while (window.ends or window.session.closes) < start:
            window = self.after(routine, window.session.day)
        return window

    def next_due(self, book: Book, now: datetime) -> Window:
        return min((self.upcoming(routine, book, now) for routine in ROUTINES), key=lambda window: window.due)

    def agenda(self, book: Book, now: datetime, only: Routine | None = None) -> Agenda:
        agenda = Agenda()
        for routine in ROUTINES:
            window = self.upcoming(routine, book, now)
            while window.due <= now:
                if window.ends and window.ends < now:
                    agenda.missed.append(window)
                elif only is None or routine in INCLUDES.get(only, (only,)):
                    agenda.due.append(window)
                window = self.after(routine, window.session.day)
        return agenda

    def may_enter(self, now: datetime) -> bool:
        """Whether the day's buying has started. The first minutes of a session have the worst quotes."""
        session = self._calendar.open_session(now)
        return session is not None and now >= session.opens + self._offsets[1]


def next_routine(window: Window, calendar: Calendar) -> str:
    return f"Next: {window.routine}, due {window.due.astimezone(calendar.zone):%a %Y-%m-%d %H:%M %Z}."
