"""The open ledger of a run: recording an event advances the book at once, and `commit` makes it durable."""

from bisect import bisect_left
from datetime import UTC, date, datetime
from hashlib import sha256

import msgspec

from bot.core.calendar import Calendar, next_month
from bot.core.events import FILE_ALERTS, AlertCleared, AlertRaised, AnyEvent, Checkpointed, Entry
from bot.core.ports import Clock, Store
from bot.core.text import gist
from bot.ledger.chain import VERSION, Head, seal
from bot.ledger.history import CHECKPOINT_VERSION, Checkpoint, History
from bot.ledger.replay import apply

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_encode = msgspec.json.Encoder().encode


class Ledger:
    def __init__(self, store: Store, profile: str, clock: Clock, calendar: Calendar) -> None:
        self.history = History(store, profile)
        self._store, self._clock, self._calendar = store, clock, calendar
        self.recorded: list[Entry] = []  # The entries that this process has recorded.
        self._load()

    def _load(self) -> None:
        self._stored_head = self._store.read(self.history.head_path)
        replayed = self.history.recent()
        self.book, self.months = replayed.book, replayed.months
        self.seq, self.hash = replayed.head.seq, replayed.head.hash
        self._month = next(reversed(self.months), "")
        self._month_ends = _LONG_AGO
        # An editor may have taken the newline off the last line.
        stored = self._store.read(self.history.month_path(self._month)) if self._month else None
        self._unended_month = self._month if stored and not stored.endswith(b"\n") else None
        self.last_at = next((entries[-1].at for entries in reversed(self.months.values()) if entries), _LONG_AGO)
        self._unwritten: list[bytes] = []
        self._uncommitted = False

    def catch_up(self) -> None:
        """Reloads the ledger if another run has written to it. Call it on taking the lease."""
        if self._unwritten or self._store.read(self.history.head_path) != self._stored_head:
            self._load()

    def record(self, event: AnyEvent) -> None:
        now = self._clock.now()
        if now > self.last_at:  # Hosts' clocks differ, but the ledger's time never runs backwards.
            self.last_at = now
        if self.last_at >= self._month_ends:
            self._turn_month()
        entry = Entry(VERSION, self.seq + 1, self.last_at, event)
        apply(self.book, entry)
        line, self.hash = seal(entry, self.hash)
        self.seq += 1
        self._unwritten.append(line)
        self.months[self._month].append(entry)
        self.recorded.append(entry)

    def loaded(self) -> list[Entry]:
        """The entries that are in memory, which are at least the last month's."""
        return [entry for entries in self.months.values() for entry in entries]

    def since(self, day: date) -> list[Entry]:
        """Returns the entries from the start of `day` on, reading only the months needed."""
        start, entries = self._calendar.at(day), list[Entry]()
        while (month := day.isoformat()[:7]) <= self._month:
            found = self.months.get(month) or self.history.month(month)
            entries += found[bisect_left(found, start, key=lambda entry: entry.at) :]
            day = next_month(day)
        return entries

    def alert(self, code: str, symbol: str, text: str) -> None:
        """Raises an alert, unless it is open already.

        An alert about a file is updated if the file's mistake changes.
        """
        if not (known := self.book.alert(code, symbol)):
            name = "-".join(filter(None, (code, symbol, str(self.seq + 1))))
            self.record(AlertRaised(name, code, symbol, text))
        elif code in FILE_ALERTS and gist(text) != gist(known.text):
            self.record(AlertRaised(known.id, code, symbol, text))

    def clear(self, code: str, symbol: str = "") -> None:
        if self.book.alerts and (alert := self.book.alert(code, symbol)):
            self.record(AlertCleared(alert.id, code, symbol))

    def write(self) -> None:
        if not self._unwritten:
            return
        if self._stored_head is None:
            self._write_head(Head())
        if self._unended_month == self._month:
            self._unwritten.insert(0, b"\n")
            self._unended_month = None
        self._store.append(self.history.month_path(self._month), b"".join(self._unwritten))
        self._unwritten.clear()
        self._uncommitted = True
        self._write_head(Head(VERSION, self.seq, self.hash))

    def commit(self, message: str, *, release: bool = False) -> None:
        self.write()
        if self._uncommitted:
            (self._store.commit_and_release if release else self._store.commit)(message)
            self._uncommitted = False

    def _write_head(self, head: Head) -> None:
        self._stored_head = _encode(head) + b"\n"
        self._store.write(self.history.head_path, self._stored_head)

    def _turn_month(self) -> None:
        day = self._calendar.day_of(self.last_at)
        self._month_ends = self._calendar.at(next_month(day))
        if (month := day.isoformat()[:7]) == self._month:
            return
        self.write()
        self._month, self.months[month] = month, []
        if self.seq:
            content = _encode(Checkpoint(CHECKPOINT_VERSION, Head(VERSION, self.seq, self.hash), self.book))
            self._store.write(self.history.checkpoint_path, content + b"\n")
            self.record(Checkpointed(sha256(content).hexdigest()))
