"""Where a backtest keeps its events and its plans.

No other process reads them while it runs, and it never resumes after a crash, so nothing is committed or read back.
"""

from datetime import date

from msgspec import Struct, field
from pydantic import BaseModel

from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.evidence import Packet, encoded
from bot.core.plan import Plan
from bot.core.ports import Clock, Store
from bot.ledger.chain import VERSION
from bot.ledger.ledger import Ledger
from bot.ledger.replay import apply
from bot.routines.plan_store import PlanStore

# Most of a ledger, and nothing that a backtest's figures are made from.
_UNREAD = frozenset({e.RoutineDone, e.BalanceAsserted, e.OrderIntended, e.OrderAccepted, e.OrderEnded})


class Unrecorded(Struct):
    """What the engine has made for a recorder in another process."""

    entries: list[e.Entry] = field(default_factory=list)
    documents: list[tuple[str, bytes]] = field(default_factory=list)


class UnsharedLedger(Ledger):
    """Each month is written as it ends. Call `write` for the last."""

    def commit(self, message: str, *, release: bool = False) -> None:
        """There is no later run to recover from it."""


class UnwrittenLedger(UnsharedLedger):
    """The events advance the book, and are neither encoded nor hashed."""

    def __init__(
        self, store: Store, profile: str, clock: Clock, calendar: Calendar, unrecorded: Unrecorded | None
    ) -> None:
        super().__init__(store, profile, clock, calendar)
        self._unrecorded = unrecorded

    def record(self, event: e.AnyEvent) -> None:
        self.seq, self.last_at = self.seq + 1, self._clock.now()
        apply(self.book, entry := e.Entry(VERSION, self.seq, self.last_at, event))
        if type(event) not in _UNREAD:
            self.recorded.append(entry)
        if self._unrecorded:
            self._unrecorded.entries.append(entry)


class PlansAtHand(PlanStore):
    """Answers for the latest day from the objects themselves. With `writes`, each is also saved or passed on."""

    def __init__(self, store: Store, profile: str, *, writes: bool, unrecorded: Unrecorded | None) -> None:
        super().__init__(store, profile)
        self._writes, self._unrecorded, self._day = writes, unrecorded, date.min
        self._packets: dict[str, Packet] = {}
        self._latest: tuple[Plan | None, Packet | None] = (None, None)

    def packet_ids(self, day: date) -> list[str]:
        return list(self._packets) if day == self._day else []

    def next_id(self, day: date) -> str:
        return f"{day.isoformat()}-{len(self.packet_ids(day)) + 1}"

    def packet(self, packet_id: str) -> Packet | None:
        return self._packets.get(packet_id) if _day_of(packet_id) >= self._day else super().packet(packet_id)

    def todays(self, day: date) -> tuple[Plan | None, Packet | None]:
        return self._latest if day == self._day else (None, None)

    def save(self, packet: Packet, plan: Plan | None, *, for_review: bool = False) -> None:
        if self._writes:
            super().save(packet, plan)
        if (day := _day_of(packet.id)) != self._day:
            self._day, self._packets, self._latest = day, {}, (None, None)
        self._packets[packet.id], self._latest = packet, (plan or self._latest[0], packet)

    def _save(self, document: BaseModel, path: str) -> None:
        if self._unrecorded:
            self._unrecorded.documents.append((path, encoded(document)))
        else:
            super()._save(document, path)


def _day_of(packet_id: str) -> date:
    return date.fromisoformat(packet_id[:10])
