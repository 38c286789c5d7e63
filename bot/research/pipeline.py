"""From a briefing to a packet and a plan: each symbol's study, then trading and the risk debate."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.calendar import Calendar
from bot.core.errors import RoleFailed
from bot.core.evidence import Packet, Study, Turn, digest
from bot.core.plan import MAX_INTENTS, Buy, Exit, Intent, Plan, Trim, Weight
from bot.core.policy import AgentSettings
from bot.core.ports import Clock
from bot.research.debate import debate, failed_turn, study
from bot.research.engine import RISK_VOICES, Engine, RiskRuling, Slate, TradeIdea
from bot.research.sizing import Room, Sizer

MAX_NOTES = 40


class WorkerResults(Struct, frozen=True):
    """The studies that workers delivered, and what went wrong with them."""

    studies: Mapping[str, Study]
    notes: Sequence[str]


Workers = Callable[[Briefing, Sequence[Dossier]], WorkerResults]


def research(
    engine: Engine,
    briefing: Briefing,
    settings: AgentSettings,
    room: Room,
    clock: Clock,
    calendar: Calendar,
    known: Mapping[str, Study] | None = None,
    workers: Workers | None = None,
    afterwards: Callable[[], None] = lambda: None,
) -> tuple[Packet, list[Buy | Trim | Exit]]:
    """The packet, and the trades that it calls for. A `known` study is not made again.

    `afterwards` may put further questions to the engine, which then count in the packet's cost.
    """
    known = known or {}
    engine.start(briefing)
    warnings: Sequence[str] = ()
    if workers and (wanted := [dossier for dossier in briefing.dossiers if dossier.symbol not in known]):
        results = workers(briefing, wanted)
        known, warnings = {**known, **results.studies}, results.notes
    jobs = [
        partial(study, engine, dossier, settings, calendar, briefing.day)
        for dossier in briefing.dossiers
        if dossier.symbol not in known
    ]
    made = iter(engine.together(jobs))
    studies = [known.get(dossier.symbol) or next(made) for dossier in briefing.dossiers]
    assessed = [each for each in studies if each.assessment]
    turns, ideas, calls = _agree(engine, briefing, assessed, settings.rounds) if assessed else ([], [], [])
    sizer = Sizer(briefing, settings, calendar, room)
    intents = _intents(sizer, ideas, calls, assessed)
    undecided = bool(turns) and turns[-1].stance == "failed"
    answers = _answers(engine, briefing, studies)
    afterwards()
    receipt = engine.finish()
    packet = Packet(
        version=2,
        id=briefing.packet_id,
        profile=briefing.profile,
        engine=engine.name,
        studies=studies,
        turns=turns,
        notes=[*receipt.notes, *warnings, *sizer.resized, *sizer.notes][:MAX_NOTES],
        answers=answers,
        prompts=receipt.prompts,
        usage=receipt.usage,
        dropped={each.symbol: "RESEARCH_FAILED" for each in assessed} if undecided else sizer.dropped,
        retry=receipt.outage and not intents and (undecided or len(assessed) < len(studies)),
        decided_at=clock.now(),
    )
    return packet, intents


def plan_of(day: date, packet: Packet, intents: Sequence[Intent]) -> Plan | None:
    if not intents:
        return None
    return Plan(
        version=2 if isinstance(intents[0], Weight) else 1,
        id=packet.id,
        profile=packet.profile,
        day=day,
        engine=packet.engine,
        packet_sha256=digest(packet),
        intents=list(intents),
    )


def _agree(
    engine: Engine, briefing: Briefing, studies: list[Study], rounds: int
) -> tuple[list[Turn], list[TradeIdea], list[RiskRuling]]:
    """Asks the trader for ideas and the risk manager for rulings. If either fails, nothing is bought or sold."""
    try:
        turn, proposed = engine.trade(briefing, studies)
    except RoleFailed as error:
        return [failed_turn("trader", error)], [], []
    symbols = [idea.symbol for idea in proposed]
    # Two ideas for one symbol contradict each other, and an idea for a symbol with no study has no basis.
    ideas = [i for i in proposed if symbols.count(i.symbol) == 1 and any(s.symbol == i.symbol for s in studies)]
    if not ideas:
        return [turn], [], []
    slate = Slate(briefing, studies, ideas)
    turns = debate(engine, RISK_VOICES, rounds, lambda role, n, heard: engine.weigh(role, n, slate, heard), [turn])
    try:
        turn, calls = engine.decide(slate, turns)
    except RoleFailed as error:
        return [*turns, failed_turn("risk_manager", error)], [], []
    return [*turns, turn], ideas, calls


def _intents(
    sizer: Sizer, ideas: list[TradeIdea], calls: list[RiskRuling], studies: list[Study]
) -> list[Buy | Trim | Exit]:
    """Sizes the agreed ideas: sales first, so that a full plan never drops one, then the most confident buys."""
    by_symbol, agreed = {each.symbol: each for each in studies}, {call.symbol: call for call in calls}

    def order(idea: TradeIdea) -> tuple[bool, float]:
        return idea.action == "buy", -call.confidence if (call := agreed.get(idea.symbol)) else 0

    intents: list[Buy | Trim | Exit] = []
    for idea in sorted(ideas, key=order):
        if len(intents) < MAX_INTENTS and (
            intent := sizer.intent(idea, agreed.get(idea.symbol), by_symbol[idea.symbol])
        ):
            intents.append(intent)
    return intents


def _answers(engine: Engine, briefing: Briefing, studies: list[Study]) -> dict[str, str]:
    answers = {}
    for query in briefing.queries:
        try:
            answers[query] = engine.answer(briefing, studies, query)
        except RoleFailed:
            continue  # The holding's review stays due, so the next briefing includes it again.
    return answers
