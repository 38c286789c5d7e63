"""Whether the desk ran when it should have, and what went wrong."""

from datetime import date, datetime

from msgspec import Struct

from bot.core import events as e
from bot.reports.site.record import Record
from bot.reports.timeline import Item


class AlertPeriod(Struct):
    alert: e.AlertRaised
    raised: datetime
    cleared: datetime | None = None


class Runs(Struct, frozen=True):
    """Each list is newest first."""

    days: list[tuple[date, dict[str, datetime | None]]]  # When each routine was done. None: it was missed.
    done: int
    missed: int
    incidents: list[AlertPeriod]
    notices: list[tuple[date, Item]]


def runs_of(record: Record) -> Runs:
    days: dict[date, dict[str, datetime | None]] = {}
    incidents: dict[str, AlertPeriod] = {}
    for entry in record.entries:
        event = entry.event
        if type(event) is e.RoutineDone or type(event) is e.RoutineMissed:
            days.setdefault(event.day, {})[event.routine] = entry.at if type(event) is e.RoutineDone else None
        elif type(event) is e.AlertRaised:
            incidents[event.id] = AlertPeriod(event, entry.at)
        elif type(event) is e.AlertCleared and event.id in incidents:
            incidents[event.id].cleared = entry.at
    times = [at for routines in days.values() for at in routines.values()]
    notices = [(day.day, item) for day in record.story for item in day.items if _is_notice(item)]
    missed = times.count(None)
    return Runs(sorted(days.items())[::-1], len(times) - missed, missed, [*incidents.values()][::-1], notices[::-1])


def _is_notice(item: Item) -> bool:
    """The owner's questions have no code, and so stay off a site that may be public."""
    is_note = item.kind == "note" and bool(item.code) and not item.code.endswith("_REVIEW")
    return is_note or item.code in ("SPLIT_MISSED", "ROUTINE_MISSED")
