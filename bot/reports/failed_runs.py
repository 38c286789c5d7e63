"""The log of failed runs. A run that cannot reach its broker cannot write to the ledger, so this is a file apart."""

from datetime import date, datetime

from msgspec import Struct

from bot.core.errors import BadInput
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import Versioned, indented, read_stored

VERSION = 1
MOST_KEPT = 50


class Outage(Struct):
    """Runs that failed with no good one between them."""

    began: datetime
    last_day: date
    causes: list[str]  # The latest.
    run_url: str
    ended: datetime | None = None


class _Log(Versioned):
    outages: list[Outage]


def read_outages(store: Store, profile: str) -> list[Outage]:
    """Oldest first. A damaged log counts as none, since it must not stop a run."""
    content = store.read(path := _path(profile))
    try:
        return read_stored(_Log, VERSION, content, path).outages if content else []
    except BadInput:
        return []


def log_failure(store: Store, profile: str, now: datetime, today: date, causes: list[str], run_url: str) -> None:
    outages = read_outages(store, profile)
    began = outages.pop().began if outages and not outages[-1].ended else now
    _write(store, profile, [*outages, Outage(began, today, causes, run_url)])


def log_recovery(store: Store, profile: str, now: datetime) -> None:
    if (outages := read_outages(store, profile)) and not outages[-1].ended:
        outages[-1].ended = now
        _write(store, profile, outages)


def cause_of_miss(store: Store, profile: str, day: date, ended: datetime) -> str:
    """Why the runs failed before a routine's window ended on that day. Empty if none did."""
    outages = [each for each in read_outages(store, profile) if each.began <= ended and day <= each.last_day]
    return outages[-1].causes[0] if outages else ""


def _write(store: Store, profile: str, outages: list[Outage]) -> None:
    store.write(_path(profile), indented(_Log(VERSION, outages[-MOST_KEPT:])))


def _path(profile: str) -> str:
    return f"{profile_path(profile, 'outbox')}/failed-runs.json"
