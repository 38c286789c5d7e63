"""Follows each researched symbol from idea to fill, and names what stopped it."""

from collections.abc import Iterable
from datetime import date
from typing import Literal, get_args

from msgspec import Struct

from bot.core import events as e

Stage = Literal["researched", "candidate", "planned", "approved", "filled"]
STAGES: tuple[Stage, ...] = get_args(Stage)
# The codes for an idea that was stopped before or after the gateway. Every other code is a gateway rule's.
STOPS = {
    "RESEARCH_FAILED": "The research gave no assessment, or no decision on it",
    "NOT_A_CANDIDATE": "The research manager rated it hold, watch or avoid",
    "TRADER": "The trader did not propose it",
    "RISK_MANAGER": "The risk manager vetoed it",
    "MIN_CONFIDENCE": "The confidence was under the minimum",
    "NOT_MERGED": "Nobody merged the plan for review in time",
    "VETOED": "A person vetoed the plan",
    "NOT_EXECUTED": "The plan did not reach the gateway in time",
    "NOT_FILLED": "The order was approved, and did not fill",
}


class Idea(Struct):
    """One symbol on one day. Research that is repeated on that day is the same idea."""

    day: date
    symbol: str
    packet_id: str
    rating: str
    confidence: float | None
    stances: dict[str, str]  # Each research role's last stance on the symbol.
    risk_stances: dict[str, str]  # The risk analysts' stances on the whole proposal that it was part of.
    is_review: bool  # True for the review of a holding, which is scored but not counted in the funnel.
    stage: Stage  # The furthest stage that the idea reached.
    stopped_by: tuple[str, ...]  # The codes of what stopped the idea. Empty once it is filled.

    def reach(self, stage: Stage, *stopped_by: str) -> None:
        if STAGES.index(stage) >= STAGES.index(self.stage):
            self.stage, self.stopped_by, self.is_review = stage, stopped_by, False


def follow_ideas(events: Iterable[e.AnyEvent]) -> list[Idea]:
    """Every idea in these events, oldest first."""
    ideas: dict[tuple[date, str], Idea] = {}
    approved: dict[str, Idea] = {}
    held: Iterable[str] = ()
    for event in events:
        if type(event) is e.DayClosed:
            held = event.prices
        elif type(event) is e.Researched:
            for idea in _researched(event, held):
                known = ideas.get((idea.day, idea.symbol))
                if not known or known.stage in ("researched", "candidate") or "NOT_MERGED" in known.stopped_by:
                    ideas[idea.day, idea.symbol] = idea
        elif type(event) is e.PlanAdopted or type(event) is e.PlanVetoed:
            for symbol, action in event.intents:
                if action == "buy" and (planned := ideas.get((event.day, symbol))):
                    planned.reach("planned", "VETOED" if type(event) is e.PlanVetoed else "NOT_EXECUTED")
        elif type(event) is e.BuyJudged and event.thesis and (judged := ideas.get((event.day, event.facts.symbol))):
            if event.violations:
                judged.reach("planned", *(violation.code for violation in event.violations))
            else:
                judged.reach("approved", "NOT_FILLED")
                approved[judged.symbol] = judged
        elif type(event) is e.Filled and event.reason == "entry" and event.symbol in approved:
            approved[event.symbol].reach("filled")
    return list(ideas.values())


def held_back_days(events: Iterable[e.AnyEvent]) -> dict[str, list[date]]:
    """For each limit, the days on which it allowed no buy, so that no new idea was researched.

    The breakers come first, since they stop a desk for weeks on end, and then the commonest.
    """
    days: dict[str, dict[date, None]] = {}
    for event in events:
        if type(event) is e.IdeasHeldBack:
            for code in event.codes:
                days.setdefault(code, {})[event.day] = None
    order = sorted(days, key=lambda code: (not code.endswith("_BREAKER"), -len(days[code])))
    return {code: list(days[code]) for code in order}


def count_stages(ideas: Iterable[Idea]) -> dict[Stage, int]:
    """How many ideas got at least as far as each stage."""
    reached = [STAGES.index(idea.stage) for idea in ideas if not idea.is_review]
    return {stage: sum(each >= index for each in reached) for index, stage in enumerate(STAGES)}


def _researched(event: e.Researched, held: Iterable[str]) -> Iterable[Idea]:
    for each in event.findings:
        stage: Stage = "candidate" if each.rating == "candidate" else "researched"
        unrated = "RESEARCH_FAILED" if each.confidence is None else "NOT_A_CANDIDATE"
        stop = (each.stopped_by or "TRADER") if stage == "candidate" else unrated
        view = (each.rating, each.confidence, each.stances, event.risk_stances)
        idea = Idea(event.day, each.symbol, event.packet_id, *view, each.symbol in held, stage, (stop,))
        if each.stopped_by == "NOT_MERGED":
            idea.reach("planned", "NOT_MERGED")
        yield idea
