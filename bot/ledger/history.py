"""Reads a stored ledger: all of it, up to a moment, or from its monthly checkpoint."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from hashlib import sha256

import msgspec

from bot.core.errors import BadInput, Problem
from bot.core.events import BalanceAsserted, Checkpointed, Entry
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import UNREADABLE, read_stored
from bot.ledger.book import Book
from bot.ledger.chain import RESTORE, VERSION, Head, read_lines, read_unchecked
from bot.ledger.replay import FalseAssertion, apply

# Raise this when Book changes. An older checkpoint is then ignored, and the whole ledger is replayed instead.
CHECKPOINT_VERSION = 3


class Checkpoint(msgspec.Struct):
    v: int
    head: Head
    book: Book


class Replayed(msgspec.Struct):
    book: Book
    head: Head
    months: dict[str, list[Entry]]

    def entries(self) -> Iterator[Entry]:
        return (entry for entries in self.months.values() for entry in entries)


class History:
    def __init__(self, store: Store, profile: str) -> None:
        self.store = store
        self.folder = profile_path(profile, "ledger")
        self.head_path = f"{self.folder}/head.json"
        self.checkpoint_path = f"{self.folder}/checkpoint.json"

    def months(self) -> list[str]:
        return [name.removesuffix(".jsonl") for name in self.store.names(self.folder) if name.endswith(".jsonl")]

    def month_path(self, month: str) -> str:
        return f"{self.folder}/{month}.jsonl"

    def recent(self) -> Replayed:
        """The present book, and at least the last month's entries."""
        months = self.months()
        if months and (start := self._checkpoint(months[-1])):
            return self._replay(Replayed(start.book, start.head, {}), months[-1:])
        return self._replay(Replayed(Book(), Head(), {}), months)

    def whole(self) -> Replayed:
        """Checks every line and balance assertion, and that the checkpoint gives the same book."""
        replayed = self._replay(Replayed(Book(), Head(), {}), self.months())
        if replayed.book != self.recent().book:
            raise BadInput(Problem(self.checkpoint_path, 0, "the checkpoint disagrees with the events", "Delete it."))
        return replayed

    def since(self, moment: datetime) -> list[Entry]:
        """Returns the entries from `moment` on, without checking their hashes."""
        months = [month for month in self.months() if month >= f"{moment - timedelta(days=1):%Y-%m}"]
        return [entry for month in months for entry in self.month(month) if entry.at >= moment]

    def month(self, month: str) -> list[Entry]:
        """Returns one month's entries, without checking their hashes."""
        return read_unchecked(self.store.read(path := self.month_path(month)) or b"", path)

    def until(self, moment: datetime) -> list[Entry]:
        """Returns the entries up to `moment`. A fill counts from its execution, however late it was imported."""
        entries = (entry for entry in self.whole().entries() if not isinstance(entry.event, BalanceAsserted))
        return [entry for entry in entries if getattr(entry.event, "executed_at", entry.at) <= moment]

    def as_of(self, moment: datetime) -> Book:
        book = Book()
        for entry in self.until(moment):
            apply(book, entry)
        return book

    def _checkpoint(self, month: str) -> Checkpoint | None:
        """Returns the stored book at the month's start, if its hash matches the one in the month's first line."""
        content = (self.store.read(self.checkpoint_path) or b"").strip()
        first_line = (self.store.read(self.month_path(month)) or b"").partition(b"\n")[0]
        try:
            if msgspec.json.decode(first_line, type=Entry).event != Checkpointed(sha256(content).hexdigest()):
                return None
            checkpoint = msgspec.json.decode(content, type=Checkpoint)
        except UNREADABLE:
            return None
        return checkpoint if checkpoint.v == CHECKPOINT_VERSION else None

    def _replay(self, state: Replayed, months: list[str]) -> Replayed:
        promised = self._stored_head()
        place = (self.head_path, 0)
        for month in months:
            path = self.month_path(month)
            entries = state.months[month] = []
            for number, entry, head in read_lines(self.store.read(path) or b"", path, state.head):
                place, state.head = (path, number), head
                if head.seq == promised.seq and head.hash != promised.hash:
                    raise BadInput(Problem(*place, "the line is not the one that head.json names", RESTORE))
                try:
                    apply(state.book, entry)
                except FalseAssertion as error:
                    raise BadInput(Problem(*place, str(error), RESTORE)) from None
                entries.append(entry)
        # The head is written last, so a crash can leave it behind the lines, but never ahead of them.
        if state.head.seq < promised.seq:
            cause = f"the ledger ends at event {state.head.seq}, but it had {promised.seq}: lines were dropped"
            raise BadInput(Problem(*place, cause, RESTORE))
        return state

    def _stored_head(self) -> Head:
        content = self.store.read(self.head_path)
        if content is None and self.months():
            raise BadInput(Problem(self.head_path, 0, "the file is missing, so dropped lines could hide", RESTORE))
        return Head() if content is None else read_stored(Head, VERSION, content, self.head_path)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection while a whole ledger is processed, since its events stay alive throughout."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
