"""Dates as people and programs spell them. Day and month are told apart by the file's other dates, never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone

from bot.core.text import Unreadable

FIRST_YEAR, LAST_YEAR = 1900, 2199
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_REMEDY = "Write it year first, as in 2027-01-31."
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_ISO = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt|(e[sd]?t))?(?:([+-]\d\d):?(\d\d)?)?$"
)
_PARTS = re.compile(r"(\d+|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(\d+|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(\d+)\.?")
_YEAR_LAST = re.compile(r"\b(?<![-/.:])(\d\d?)[-/. ]+(\d\d?)[-/. ]+(?:\d{4}|\d\d)\b")
_DASHES = str.maketrans("‐‑‒–—−", "------")


class Dates:
    """Reads the dates of one file."""

    def __init__(self, cells: Iterable[str]) -> None:
        others = (_tidy(cell) for cell in set(cells) if not _ISO.fullmatch(cell))
        pairs = [(int(found[1]), int(found[2])) for text in others if (found := _YEAR_LAST.search(text))]
        day_first = any(12 < first <= 31 and second <= 12 for first, second in pairs)
        month_first = any(12 < second <= 31 and first <= 12 for first, second in pairs)
        self._day_first = day_first if day_first != month_first else None

    def day(self, cell: str) -> date:
        """The day as written, whatever time and zone follow it."""
        return self.moment(cell).date()

    def moment(self, cell: str) -> datetime:
        """A bare date is its midnight, and a time with no zone is UTC."""
        try:
            moment = self._read(cell)
        except Unreadable:
            raise
        except (ValueError, OverflowError):
            moment = None
        if moment is None or not FIRST_YEAR <= moment.year <= LAST_YEAR:
            raise Unreadable(cell, "is not a date", _REMEDY)
        return moment

    def _read(self, cell: str) -> datetime | None:
        if _ISO.fullmatch(cell):
            return datetime.fromisoformat(f"{cell}T00Z")
        text = _WEEKDAY.sub("", _tidy(cell))
        if re.fullmatch(r"\d+([.,]\d+)?", text):
            return _from_count(text.replace(",", "."))
        clock = _CLOCK.search(text)
        if not (parts := _PARTS.fullmatch(text[: clock.start()] if clock else text)):
            return None
        if re.fullmatch(r"\d\d-\d\d-\d\d", parts[0]):
            raise Unreadable(cell, "could start or end with its year", _REMEDY)
        return datetime.combine(self._date(cell, *parts.groups()), _time(clock) if clock else time(tzinfo=UTC))

    def _date(self, cell: str, first: str, second: str, last: str) -> date:
        if first.isdigit() and len(first) == 4:
            return date(int(first), _month(second), int(last))
        if len(last) not in (2, 4):
            raise ValueError(last)
        year = int(last) if len(last) == 4 else int(last) + (2000 if int(last) < 60 else 1900)
        day, month = (first, second) if self._starts_with_day(cell, first, second) else (second, first)
        return date(year, _month(month), int(day))

    def _starts_with_day(self, cell: str, first: str, second: str) -> bool:
        if first.isalpha() or second.isalpha():
            return second.isalpha()
        if max(int(first), int(second)) > 12 or int(first) == int(second):
            return int(first) > 12
        if self._day_first is None:
            raise Unreadable(cell, "could be day/month or month/day, and no other date settles it", _REMEDY)
        return self._day_first


def _tidy(cell: str) -> str:
    return " ".join(cell[:80].translate(_DASHES).lower().split())


def _month(text: str) -> int:
    named = (number for number, name in enumerate(_MONTHS, 1) if len(text) >= 3 and name.startswith(text))
    return int(text) if text.isdigit() else next(named, 0)


def _from_count(text: str) -> datetime | None:
    """Reads a date written as one number: 20270131, a spreadsheet's day number, or Unix time in s or ms."""
    whole = text.partition(".")[0]
    if len(whole) == 8:
        return datetime.combine(date.fromisoformat(whole), time.min, UTC)
    if len(whole) == 5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    if len(whole) in (9, 10, 12, 13):
        return datetime.fromtimestamp(int(whole) // (1000 if len(whole) > 10 else 1), UTC)
    return None


def _time(clock: re.Match[str]) -> time:
    hour, minute, second, half, eastern, zone_hours, zone_minutes = clock.groups()
    offset = timedelta(hours=-4 if eastern == "edt" else -5 if eastern else 0)
    if zone_hours:
        offset = timedelta(hours=int(zone_hours), minutes=int(zone_hours[0] + (zone_minutes or "0")))
    hours = int(hour) % 12 + (12 if half == "p" else 0) if half else int(hour)
    return time(hours, int(minute), int(second or 0), tzinfo=timezone(offset))
