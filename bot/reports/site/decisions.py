"""Each idea with all that belongs to it: its research, the gateway's verdict, the fill and what came of it."""

from collections import defaultdict
from datetime import date
from functools import cache
from itertools import chain

from markupsafe import Markup, escape
from msgspec import Struct
from pydantic import ValidationError

from bot.analytics.attribution import calls_on, confidence_band
from bot.analytics.funnel import STAGES, STOPS, Idea
from bot.analytics.shadow_record import ForwardReturn
from bot.core import events as e
from bot.core.evidence import Packet, Study, Turn, digest
from bot.core.figure_names import figure_name
from bot.core.grounding import readable
from bot.reports.site.record import Record
from bot.reports.site.trades import Dated, TradeView
from bot.reports.site.wording import figure, upper_first
from bot.reports.timeline import Item

_STOPPED = {
    "RESEARCH_FAILED": "Failed",
    "NOT_A_CANDIDATE": "Passed over",
    "NOT_MERGED": "Not merged",
    "VETOED": "Vetoed",
    "NOT_EXECUTED": "Not executed",
    "NOT_FILLED": "Not filled",
}


class Decision(Struct):
    idea: Idea
    status: str
    engine: str
    study: Study | None  # None when the packet is gone, or is not the one that the ledger names.
    book_turns: list[Turn]  # The turns of the trader and the risk roles, if they considered this symbol.
    notes: list[str]
    approval: e.BuyJudged | None
    items: list[Item]  # The day's refusals and fills in this symbol.
    trade: TradeView | None  # The trade that this decision opened, added to or reviewed.
    outcome: ForwardReturn | None
    html: str = ""  # The decision's rendered HTML, which several pages share.

    @property
    def anchor(self) -> str:
        return f"{self.idea.day}-{self.idea.symbol}"

    @property
    def address(self) -> str:
        """The link to this decision, relative to its profile's folder."""
        return f"decisions-{self.anchor[:7]}.html#{self.anchor}"

    @property
    def tags(self) -> str:
        """The rows of the Funnel page that count this decision, by which the Ideas page filters."""
        idea = self.idea
        tags = [] if idea.is_review else [*STAGES[: STAGES.index(idea.stage) + 1], *idea.stopped_by]
        return "|".join(filter(None, [*tags, confidence_band(idea), *calls_on(idea, self.outcome)]))


def by_part(turns: list[Turn]) -> dict[str, list[Turn]]:
    """A study's turns, under the parts of the page that show them. `idle` analysts had no evidence."""
    parts: dict[str, list[Turn]] = {"analysts": [], "idle": [], "bull": [], "bear": [], "research_manager": []}
    for turn in turns:
        parts[turn.role if turn.role in parts else "idle" if turn.stance == "unavailable" else "analysts"].append(turn)
    return parts


def figure_list(figures: dict[str, float]) -> Markup:
    """Renders figures as list items. This is faster than a template's loop, and a ten-year site has 40,000."""
    return Markup("".join([figure(value).join(_figure_item(name)) for name, value in figures.items()]))


@cache
def _figure_item(name: str) -> tuple[str, str]:
    """The markup before the figure and after it."""
    known = figure_name(name)
    return f"<li>{escape(upper_first(known.words))} <b>{'$' * (known.scale != 1)}", f"{known.suffix}</b></li>"


def decisions_of(record: Record, items: dict[str, list[Dated]], trades: list[TradeView]) -> list[Decision]:
    """A decision for each of the profile's ideas, oldest first."""
    events = [entry.event for entry in record.entries]
    researched = {each.packet_id: each for each in events if type(each) is e.Researched}
    judged = (each for each in events if type(each) is e.BuyJudged and not each.violations)
    approvals = {(each.day, each.facts.symbol): each for each in judged}
    orders: dict[tuple[date, str], list[Item]] = defaultdict(list)
    for day, item in chain.from_iterable(items.values()):
        if item.kind in ("refused", "bought", "sold"):
            orders[day, item.symbol].append(item)
    held: dict[str, list[TradeView]] = defaultdict(list)
    for trade in trades:
        for symbol in trade.history.symbols:
            held[symbol].append(trade)
    packets = {packet_id: _packet(record, each) for packet_id, each in researched.items()}
    decisions = []
    for idea, outcome in sorted(record.board.ideas, key=lambda pair: pair[0].day):
        packet, research, key = packets[idea.packet_id], researched[idea.packet_id], (idea.day, idea.symbol)
        begun = (each for each in reversed(held[idea.symbol]) if each.history.opened <= idea.day)
        latest = next(begun, None)
        is_held = latest and idea.day <= (latest.history.ended or date.max)
        decisions.append(
            Decision(
                idea=idea,
                status=_status(idea, orders[key]),
                engine=research.engine,
                study=packet.study(idea.symbol) if packet else None,
                book_turns=packet.turns if packet and (idea.is_review or idea.stage != "researched") else [],
                notes=[note for note in research.notes if f" {idea.symbol}:" in note],
                approval=approvals.get(key),
                items=orders[key],
                trade=latest if is_held else None,
                outcome=outcome,
            )
        )
    return decisions


def _packet(record: Record, researched: e.Researched) -> Packet | None:
    """The research packet, or None if its hash differs from the ledger's, so that rewritten reasons are not shown."""
    try:
        packet = Packet.model_validate_json(record.read_packet(researched.packet_id) or b"")
    except ValidationError:
        return None
    return readable(packet) if digest(packet) == researched.packet_sha256 else None


def _status(idea: Idea, items: list[Item]) -> str:
    if idea.stage == "filled":
        return "Bought"
    if idea.is_review:
        return "Failed" if idea.confidence is None else "Sold" if any(i.kind == "sold" for i in items) else "Kept"
    code = idea.stopped_by[0]
    return _STOPPED.get(code, "Refused" if idea.stage == "planned" and code not in STOPS else "Dropped")
