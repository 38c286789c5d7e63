"""The log of failed runs. A run that cannot reach its broker cannot write to the ledger, so this is a file apart."""

from datetime import date, datetime

from msgspec import Struct, field

from bot.core.errors import BadInput
from bot.core.paths import profile_path
from bot.core.policy import Profile
from bot.core.ports import Store
from bot.core.stored import Versioned, indented, read_stored
from bot.ledger.ledger import Ledger
from bot.reports.timeline import UNANSWERED

VERSION = 2
MOST_KEPT = 50
RESEARCH_ROUTINES = ("premarket", "open")  # These routines cannot finish until the day's research is done.


class Outage(Struct):
    """A streak of consecutive failed runs."""

    began: datetime
    last_day: date
    causes: list[str]  # The errors of the latest failed run.
    run_url: str
    ended: datetime | None = None


class _Log(Versioned):
    outages: list[Outage]
    # Why the runs of a day could not research, although they did not fail. Version 1 lacks this field.
    unresearched: dict[date, str] = field(default_factory=dict)


def read_outages(store: Store, profile: str) -> list[Outage]:
    """The profile's outages, oldest first."""
    return _read(store, profile).outages


def why_unresearched(store: Store, profile: str, day: date) -> str:
    return _read(store, profile).unresearched.get(day, "")


def log_unresearched(store: Store, profile: str, day: date, cause: str) -> None:
    log = _read(store, profile)
    log.unresearched[day] = cause
    _write(store, profile, log)


def log_failure(store: Store, profile: str, now: datetime, today: date, causes: list[str], run_url: str) -> None:
    log = _read(store, profile)
    began = log.outages.pop().began if log.outages and not log.outages[-1].ended else now
    log.outages.append(Outage(began, today, causes, run_url))
    _write(store, profile, log)


def log_recovery(store: Store, profile: str, now: datetime) -> None:
    if (log := _read(store, profile)).outages and not log.outages[-1].ended:
        log.outages[-1].ended = now
        _write(store, profile, log)


def cause_of_miss(ledger: Ledger, profile: Profile, routine: str, day: date, ended: datetime) -> str:
    """Why the runs did not do a routine before its window ended on that day. Empty if no run came."""
    log, needs_research = _read(ledger.history.store, profile.name), routine in RESEARCH_ROUTINES
    if needs_research and day in log.unresearched:
        return log.unresearched[day]
    outages = [each for each in log.outages if each.began <= ended and day <= each.last_day]
    if outages:
        return outages[-1].causes[0]
    briefed = ledger.book.on(day)
    is_waiting = profile.agents.provider == "outside" and briefed.sources and not briefed.packets
    return UNANSWERED if needs_research and is_waiting else ""


def _read(store: Store, profile: str) -> _Log:
    """Reads the log of failed runs. A damaged log is treated as empty, since it must not stop a run."""
    content = store.read(path := _path(profile))
    try:
        return read_stored(_Log, VERSION, content, path) if content else _Log(VERSION, [])
    except BadInput:
        return _Log(VERSION, [])


def _write(store: Store, profile: str, log: _Log) -> None:
    days = dict(list(log.unresearched.items())[-MOST_KEPT:])
    store.write(_path(profile), indented(_Log(VERSION, log.outages[-MOST_KEPT:], days)))


def _path(profile: str) -> str:
    return f"{profile_path(profile, 'outbox')}/failed-runs.json"
