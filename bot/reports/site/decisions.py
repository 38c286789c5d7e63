"""Each idea with all that belongs to it: its research, the gateway's verdict, the fill and what came of it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import groupby

from msgspec import Struct
from pydantic import ValidationError

from bot.analytics.funnel import STOPS, Idea
from bot.analytics.shadow_record import ForwardReturn
from bot.core import events as e
from bot.core.evidence import Packet, Study, Turn, digest
from bot.reports.scoreboard import Trade
from bot.reports.site.record import Record
from bot.reports.timeline import Item

_STOPPED = {
    "RESEARCH_FAILED": "Failed",
    "NOT_A_CANDIDATE": "Passed over",
    "NOT_MERGED": "Not merged",
    "VETOED": "Vetoed",
    "NOT_EXECUTED": "Not executed",
    "NOT_FILLED": "Not filled",
}


class Decision(Struct, frozen=True):
    idea: Idea
    status: str
    engine: str
    study: Study | None  # None when the packet is gone, or is not the one that the ledger names.
    book_turns: list[Turn]  # The trader and the risk debate, if they had this symbol before them.
    notes: list[str]
    approval: e.BuyJudged | None
    items: list[Item]  # The day's refusals and fills in this symbol.
    trade: Trade | None  # The position that it opened or reviewed, once closed.
    outcome: ForwardReturn | None


def address(day: date | str, symbol: str) -> str:
    """Of a decision, from its profile's folder. A plan's id begins with its day, and serves as one."""
    return f"decisions-{str(day)[:7]}.html#{str(day)[:10]}-{symbol}"


def by_part(turns: list[Turn]) -> dict[str, list[Turn]]:
    """A study's turns, under the parts of the page that show them. `idle` analysts had no evidence."""
    parts: dict[str, list[Turn]] = {"analysts": [], "idle": [], "bull": [], "bear": [], "research_manager": []}
    for turn in turns:
        parts[turn.role if turn.role in parts else "idle" if turn.stance == "unavailable" else "analysts"].append(turn)
    return parts


class Decisions:
    def __init__(self, record: Record) -> None:
        self._record = record
        events = [entry.event for entry in record.entries]
        self._researched = {each.packet_id: each for each in events if type(each) is e.Researched}
        judged = (each for each in events if type(each) is e.BuyJudged and not each.violations)
        self._approvals = {(each.day, each.facts.symbol): each for each in judged}
        self._items: dict[tuple[date, str], list[Item]] = defaultdict(list)
        for day in record.story:
            for item in day.items:
                if item.kind in ("refused", "bought", "sold"):
                    self._items[day.day, item.symbol].append(item)
        self._trades: dict[str, list[Trade]] = defaultdict(list)
        for trade in record.board.trades:
            self._trades[trade.symbol].append(trade)
        self._ideas: dict[str, list[tuple[Idea, ForwardReturn | None]]] = defaultdict(list)
        for pair in record.board.ideas:
            self._ideas[pair[0].day.isoformat()[:7]].append(pair)
        self.months = sorted(self._ideas)
        self.addresses = {address(idea.day, idea.symbol) for idea, _ in record.board.ideas}

    def of_month(self, month: str) -> list[tuple[date, list[Decision]]]:
        """Newest day first."""
        days = groupby(self._ideas[month], key=lambda pair: pair[0].day)
        return [(day, list(self._of_day(list(pairs)))) for day, pairs in days][::-1]

    def _of_day(self, pairs: list[tuple[Idea, ForwardReturn | None]]) -> Iterator[Decision]:
        packets = {each: self._packet(each) for each in {idea.packet_id for idea, _ in pairs}}
        for idea, outcome in pairs:
            packet, researched = packets[idea.packet_id], self._researched[idea.packet_id]
            items = self._items.get((idea.day, idea.symbol), [])
            is_held = idea.is_review or idea.stage == "filled"
            trades = self._trades.get(idea.symbol, ()) if is_held else ()
            yield Decision(
                idea=idea,
                status=_status(idea, items),
                engine=researched.engine,
                study=packet.study(idea.symbol) if packet else None,
                book_turns=packet.turns if packet and (idea.is_review or idea.stage != "researched") else [],
                notes=[note for note in researched.notes if f" {idea.symbol}:" in note],
                approval=self._approvals.get((idea.day, idea.symbol)),
                items=items,
                trade=next((each for each in trades if each.opened <= idea.day <= each.closed), None),
                outcome=outcome,
            )

    def _packet(self, packet_id: str) -> Packet | None:
        """Reasons that were rewritten once the outcome was known must not pass for the original."""
        try:
            packet = Packet.model_validate_json(self._record.read_packet(packet_id) or b"")
        except ValidationError:
            return None
        return packet if digest(packet) == self._researched[packet_id].packet_sha256 else None


def _status(idea: Idea, items: list[Item]) -> str:
    if idea.stage == "filled":
        return "Bought"
    if idea.is_review:
        return "Failed" if idea.confidence is None else "Sold" if any(i.kind == "sold" for i in items) else "Kept"
    code = idea.stopped_by[0]
    return _STOPPED.get(code, "Refused" if idea.stage == "planned" and code not in STOPS else "Dropped")
