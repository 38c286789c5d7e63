"""Whether the desk ran when it should have."""

from datetime import date, datetime

from msgspec import Struct

from bot.core import events as e
from bot.reports.site.record import Record
from bot.reports.timeline import Item


class Runs(Struct, frozen=True):
    """Each list is newest first."""

    days: list[tuple[date, dict[str, datetime | e.RoutineMissed]]]  # When each routine was done, or its miss.
    done: int
    missed: int
    notices: list[tuple[date, Item]]


def runs_of(record: Record) -> Runs:
    days: dict[date, dict[str, datetime | e.RoutineMissed]] = {}
    for entry in record.entries:
        event = entry.event
        if type(event) is e.RoutineDone or type(event) is e.RoutineMissed:
            days.setdefault(event.day, {})[event.routine] = event if type(event) is e.RoutineMissed else entry.at
    is_done = [type(each) is datetime for routines in days.values() for each in routines.values()]
    notices = [(day.day, item) for day in record.days for item in day.items if _is_notice(item)]
    return Runs(sorted(days.items())[::-1], is_done.count(True), is_done.count(False), notices[::-1])


def _is_notice(item: Item) -> bool:
    """The owner's questions have no code, and so stay off a site that may be public."""
    return item.code in ("SPLIT_MISSED", "UNKNOWN") or (
        item.kind == "note" and bool(item.code) and not item.code.endswith("_REVIEW")
    )
