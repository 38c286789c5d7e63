"""When a round is made, and the days for which it counts. The answers come from the calendar and file names alone."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta

from msgspec import Struct

from bot.core.calendar import CLOSE_DELAY, DAY, Calendar, Session
from bot.core.errors import BadInput
from bot.core.league import LEAGUE_FOLDER
from bot.core.market import STOCKS
from bot.core.ports import Store
from bot.core.stored import read_stored

CALENDAR = Calendar(STOCKS)
WEEK = 7 * DAY
STATUS_PATH = f"{LEAGUE_FOLDER}/status.json"
# Until this long before its open, a round waits for entrants that have not finished. That is Sunday, 13:30 in New York.
LAST_CALL = timedelta(hours=20)
RETRY_AFTER = timedelta(hours=11)
# A round is not committed within this time before an open, since its push might land after the market has opened.
# commit, which might land only after that open.
COMMIT_MARGIN = timedelta(minutes=10)


class LeagueStatus(Struct, frozen=True):
    """status.json: why the league is waiting, and when it tries again. The file is absent while all is well."""

    v: int
    next_try: datetime
    reason: str
    failures: int = 0  # The number of runs in a row that have failed.


def first_session(day: date) -> Session:
    """The first trading session of the week that `day` is in."""
    return CALENDAR.shift(day - day.weekday() * DAY - DAY, 1)


def following(day: date) -> Session:
    """The first session of the week after. Its open ends this week's round."""
    return first_session(day + WEEK)


def round_days(first: date, last: date) -> Iterator[date]:
    day = first_session(first).day
    while day <= last:
        if day >= first:
            yield day
        day = following(day).day


def next_open(moment: datetime) -> Session:
    today = CALENDAR.day_of(moment)
    session = CALENDAR.session(today)
    return session if session and moment < session.opens else CALENDAR.shift(today, 1)


def round_due(store: Store, now: datetime) -> date | None:
    """The day of the round that is to be made now, if any. A week's round is due from the Saturday before it."""
    day, made = first_session(CALENDAR.day_of(now) + 2 * DAY).day, recorded(store, "rounds")
    return day if next_open(now).day < following(day).day and not (made and made[-1] >= day) else None


def results_due(store: Store, now: datetime) -> list[date]:
    """The rounds whose week has ended, but whose result has not been stored yet."""
    waiting = set(recorded(store, "rounds")) - set(recorded(store, "results"))
    return sorted(day for day in waiting if following(day).closes + CLOSE_DELAY <= now)


def recorded(store: Store, folder: str) -> list[date]:
    days = []
    for name in store.names(f"{LEAGUE_FOLDER}/{folder}"):
        try:
            days.append(date.fromisoformat(name.removesuffix(".json")))
        except ValueError:
            continue  # LeagueRecord reports a file with a wrong name.
    return days


def last_call(day: date) -> datetime:
    return first_session(day).opens - LAST_CALL


def read_status(store: Store) -> LeagueStatus | None:
    try:
        return read_stored(LeagueStatus, 1, content, STATUS_PATH) if (content := store.read(STATUS_PATH)) else None
    except BadInput:
        return None  # The status file only delays retries, so a damaged one is ignored until a run replaces it.


def is_due(store: Store, now: datetime, *, may_start: bool) -> bool:
    """Whether a wake-up has work for the league. A league that has never run starts on a weekend."""
    if (status := read_status(store)) and now < status.next_try:
        return False
    day = round_due(store, now)
    if not (status or recorded(store, "rounds")):
        return may_start and day is not None and CALENDAR.day_of(now) < day
    return bool(day or results_due(store, now))
