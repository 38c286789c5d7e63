"""A profile's closed positions, one file a month, and the choice of the few that a briefing carries."""

import logging
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Protocol, runtime_checkable

from pydantic import ValidationError

from bot.core.lessons import Lesson
from bot.core.market import Instrument
from bot.core.paths import profile_path
from bot.core.ports import Store

log = logging.getLogger(__name__)

MONTHS_RECALLED = 12
MAX_RECALLED = 5
MAX_OF_ONE_SYMBOL = 2


@runtime_checkable
class Reflects(Protocol):
    """An engine that can write a sentence on what a closed trade teaches."""

    def reflect(self, lesson: Lesson) -> str:
        """Returns that sentence. Raises RoleFailed."""


class Lessons:
    def __init__(self, store: Store, profile: str) -> None:
        self._store, self._folder = store, profile_path(profile, "lessons")

    def add(self, lesson: Lesson) -> None:
        """Stores the lesson unless it is there already, as it is when a crashed close is run again."""
        path = self._path(lesson.closed)
        if f'"id":"{lesson.id}"'.encode() not in (self._store.read(path) or b""):
            self._store.append(path, _line(lesson))

    def replace(self, lesson: Lesson) -> None:
        path, mark = self._path(lesson.closed), f'"id":"{lesson.id}"'.encode()
        lines = (self._store.read(path) or b"").splitlines(keepends=True)
        self._store.write(path, b"".join(_line(lesson) if mark in line else line for line in lines))

    def known_at(self, now: datetime, months: int = MONTHS_RECALLED) -> list[Lesson]:
        """Yields the lessons written by that moment, newest first. A month's file is opened only when reached."""
        this_month, known = now.year * 12 + now.month - 1, []
        for month in range(this_month - months + 1, this_month + 1):
            path = self._path(date(month // 12, month % 12 + 1, 1))
            for number, line in enumerate((self._store.read(path) or b"").splitlines(), 1):
                try:
                    lesson = Lesson.model_validate_json(line)
                except ValidationError:
                    log.warning("%s:%d is not a lesson, and was passed over.", path, number)
                    continue
                if lesson.text_at and lesson.text_at > now:
                    lesson = lesson.model_copy(update={"text": "", "text_by": "", "text_at": None})
                if lesson.recorded_at <= now:
                    known.append(lesson)
        return known[::-1]

    def _path(self, day: date) -> str:
        return f"{self._folder}/{day:%Y-%m}.jsonl"


def relevant(newest_first: Iterable[Lesson], symbols: set[str], instruments: Mapping[str, Instrument]) -> list[Lesson]:
    """Picks lessons on the same symbol, then the same sector, then the latest. A missed split rules one out."""

    def sector(symbol: str) -> str | None:
        return instruments[symbol].sector if symbol in instruments else None

    sectors, chosen = {sector(symbol) for symbol in symbols} - {None}, list[Lesson]()
    for lesson in sorted(
        newest_first, key=lambda each: (each.symbol not in symbols, sector(each.symbol) not in sectors)
    ):
        if not lesson.split_distorted and sum(each.symbol == lesson.symbol for each in chosen) < MAX_OF_ONE_SYMBOL:
            chosen.append(lesson)
            if len(chosen) == MAX_RECALLED:
                break
    return chosen


def _line(lesson: Lesson) -> bytes:
    return lesson.model_dump_json().encode() + b"\n"
