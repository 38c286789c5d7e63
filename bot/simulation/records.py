"""Where a backtest keeps its events and its plans. No other process reads them while it runs, and it cannot crash
halfway and resume, so nothing is committed or read back. A compared variant does not even write them."""

from datetime import date

from bot.core import events as e
from bot.core.events import AnyEvent, Entry
from bot.core.evidence import Packet
from bot.core.plan import Plan
from bot.core.ports import Store
from bot.ledger.chain import VERSION
from bot.ledger.ledger import Ledger
from bot.ledger.replay import apply
from bot.routines.plan_store import PlanStore

# Most of a ledger, and nothing that a backtest's figures are made from.
_UNREAD = frozenset({e.RoutineDone, e.BalanceAsserted, e.OrderIntended, e.OrderAccepted, e.OrderEnded, e.PlanAdopted})


class UnsharedLedger(Ledger):
    """Each month is written as it ends. Call `write` for the last."""

    def commit(self, message: str, *, release: bool = False) -> None:
        """There is no later run to recover from it."""


class UnwrittenLedger(UnsharedLedger):
    """The events advance the book, and are never encoded or hashed."""

    def record(self, event: AnyEvent) -> None:
        self.seq, self.last_at = self.seq + 1, self._clock.now()
        apply(self.book, entry := Entry(VERSION, self.seq, self.last_at, event))
        if type(event) not in _UNREAD:
            self.recorded.append(entry)


class PlansAtHand(PlanStore):
    """Answers for the latest day from the objects themselves. With `writes`, each also goes to the store."""

    def __init__(self, store: Store, profile: str, *, writes: bool) -> None:
        super().__init__(store, profile)
        self._writes, self._day = writes, ""
        self._packets: dict[str, Packet] = {}
        self._plan: Plan | None = None

    def packet_ids(self, day: date) -> list[str]:
        return list(self._packets) if day.isoformat() == self._day else []

    def next_id(self, day: date) -> str:
        return f"{day}-{len(self.packet_ids(day)) + 1}"

    def packet(self, packet_id: str) -> Packet | None:
        return self._packets.get(packet_id) if packet_id[:10] >= self._day else super().packet(packet_id)

    def todays(self, day: date) -> tuple[Plan | None, Packet | None]:
        ids = self.packet_ids(day)
        return (self._plan, self._packets[ids[-1]]) if ids else (None, None)

    def save(self, packet: Packet, plan: Plan | None, *, for_review: bool = False) -> None:
        if self._writes:
            super().save(packet, plan)
        if packet.id[:10] != self._day:
            self._day, self._packets, self._plan = packet.id[:10], {}, None
        self._packets[packet.id], self._plan = packet, plan or self._plan
