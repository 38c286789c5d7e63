"""A profile's briefing, packets and plans on disk. Each day's are numbered, and none is ever overwritten."""

from datetime import date
from typing import TypeVar

from pydantic import BaseModel

from bot.core.briefing import Briefing
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet, as_file
from bot.core.paths import Folder, profile_path
from bot.core.plan import Plan
from bot.core.ports import Store

Stored = TypeVar("Stored", bound=BaseModel)


class PlanStore:
    def __init__(self, store: Store, profile: str) -> None:
        self._store, self._profile = store, profile
        self._last: dict[type, tuple[bytes, BaseModel]] = {}

    def path(self, folder: Folder, packet_id: str) -> str:
        return f"{profile_path(self._profile, folder)}/{packet_id}.json"

    def packet_ids(self, day: date) -> list[str]:
        return self._ids(day)[:-1]

    def _ids(self, day: date) -> list[str]:
        """Returns the ids of the day's packets, followed by the next unused id."""
        prefix = day.isoformat()
        ids = [f"{prefix}-1"]
        while self._store.read(self.path("packets", ids[-1])) is not None:
            ids.append(f"{prefix}-{len(ids) + 1}")
        return ids

    def next_id(self, day: date) -> str:
        return self._ids(day)[-1]

    def packet(self, packet_id: str) -> Packet | None:
        return self._load(Packet, self.path("packets", packet_id))

    def plan(self, plan_id: str, *, pending: bool = False) -> Plan | None:
        return self._load(Plan, self.path("pending" if pending else "plans", plan_id))

    def pending_ids(self) -> list[str]:
        names = self._store.names(profile_path(self._profile, "pending"))
        return [name.removesuffix(".json") for name in names if name.endswith(".json")]

    def todays(self, day: date) -> tuple[Plan | None, Packet | None]:
        """The day's latest plan and latest packet. If they do not belong together, the gateway refuses to buy."""
        ids = self._ids(day)
        for packet_id in reversed(ids):
            if plan := self.plan(packet_id):
                break
        return plan, self.packet(ids[-2]) if len(ids) > 1 else None

    def briefing(self) -> Briefing | None:
        return self._load(Briefing, profile_path(self._profile, "briefing.json"))

    def save_briefing(self, briefing: Briefing) -> None:
        self._save(briefing, profile_path(self._profile, "briefing.json"))

    def save(self, packet: Packet, plan: Plan | None, *, for_review: bool = False) -> None:
        """Stores a packet and its plan. A plan for review goes under `pending/`, where the gateway does not look."""
        path = self.path("packets", packet.id)
        if self._store.read(path) is not None:
            raise BadInput(Problem(path, 0, "a packet with this id exists already", "Use the day's next number."))
        if plan:  # The plan is written first, so that a crash cannot leave a finished packet without its plan.
            self._save(plan, self.path("pending" if for_review else "plans", plan.id))
        self._save(packet, path)

    def _save(self, document: BaseModel, path: str) -> None:
        content = as_file(document)
        self._last[type(document)] = (content, document)
        self._store.write(path, content)

    def _load(self, model: type[Stored], path: str) -> Stored | None:
        content = self._store.read(path)
        if content is None:
            return None
        known, document = self._last.get(model, (b"", None))
        if content != known or not isinstance(document, model):
            document = read_document(model, content, path)
            self._last[model] = (content, document)
        return document
