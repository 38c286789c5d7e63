"""A profile's briefing, packets and plans on disk. Each day's are numbered, and none is ever overwritten."""

from datetime import date
from typing import TypeVar

from pydantic import BaseModel

from bot.core.briefing import Briefing
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet
from bot.core.plan import Plan
from bot.core.ports import Store

Paper = TypeVar("Paper", bound=BaseModel)


class Papers:
    def __init__(self, store: Store, profile: str) -> None:
        self._store, self._home = store, f"memory/{profile}"
        self._last: dict[type, tuple[bytes, BaseModel]] = {}

    def path(self, folder: str, paper_id: str) -> str:
        return f"{self._home}/{folder}/{paper_id}.json"

    def packet_ids(self, day: date) -> list[str]:
        ids: list[str] = []
        while self._store.read(self.path("packets", paper_id := f"{day}-{len(ids) + 1}")) is not None:
            ids.append(paper_id)
        return ids

    def next_id(self, day: date) -> str:
        return f"{day}-{len(self.packet_ids(day)) + 1}"

    def packet(self, packet_id: str) -> Packet | None:
        return self._load(Packet, self.path("packets", packet_id))

    def plan(self, plan_id: str, *, pending: bool = False) -> Plan | None:
        return self._load(Plan, self.path("pending" if pending else "plans", plan_id))

    def pending_ids(self) -> list[str]:
        names = self._store.names(f"{self._home}/pending")
        return [name.removesuffix(".json") for name in names if name.endswith(".json")]

    def todays(self, day: date) -> tuple[Plan | None, Packet | None]:
        """The day's latest plan and latest packet. If they do not belong together, the gateway refuses to buy."""
        ids = self.packet_ids(day)
        newest_first = [f"{day}-{len(ids) + 1}", *reversed(ids)]
        plan = next(filter(None, (self._load(Plan, self.path("plans", each)) for each in newest_first)), None)
        return plan, self.packet(ids[-1]) if ids else None

    def briefing(self) -> Briefing | None:
        return self._load(Briefing, f"{self._home}/briefing.json")

    def save_briefing(self, briefing: Briefing) -> None:
        self._save(briefing, f"{self._home}/briefing.json")

    def save(self, packet: Packet, plan: Plan | None, *, for_review: bool = False) -> None:
        """A plan for review waits under `pending/`, where the gateway does not look."""
        path = self.path("packets", packet.id)
        if self._store.read(path) is not None:
            raise BadInput(Problem(path, 0, "a packet with this id exists already", "Use the day's next number."))
        if plan:  # First, so that a crash leaves the research still due rather than done and without its plan.
            self._save(plan, self.path("pending" if for_review else "plans", plan.id))
        self._save(packet, path)

    def _save(self, paper: BaseModel, path: str) -> None:
        content = paper.model_dump_json(indent=1).encode() + b"\n"
        self._last[type(paper)] = (content, paper)
        self._store.write(path, content)

    def _load(self, model: type[Paper], path: str) -> Paper | None:
        content = self._store.read(path)
        if content is None:
            return None
        known, paper = self._last.get(model, (b"", None))
        if content != known or not isinstance(paper, model):
            paper = read_document(model, content, path)
            self._last[model] = (content, paper)
        return paper
