"""Turns an outside agent's submission into a packet and a plan, and finds what the gateway is sure to refuse."""

from datetime import datetime, timedelta

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import Assessment, Claim, Packet, Study, Turn
from bot.core.facts import Violation
from bot.core.grounding import ungrounded, unknown_sources, wrong_figures
from bot.core.plan import Buy, Exit, Plan, Trim
from bot.core.submission import Submission, View
from bot.research.engine import STANCES, RiskRuling, TradeIdea
from bot.research.pipeline import plan_of
from bot.research.sizing import Sizer
from bot.risk.earnings import earnings_violation
from bot.routines.desk import Desk
from bot.routines.propose import room_of


class CheckedSubmission(Struct, frozen=True):
    packet: Packet
    plan: Plan | None
    violations: list[Violation]


def submit_by(desk: Desk, briefing: Briefing) -> datetime:
    """After this, the briefing's prices are too old to buy on."""
    fetched = [source.fetched_at for dossier in briefing.dossiers for source in dossier.sources]
    return min(fetched, default=briefing.fetched_at) + timedelta(minutes=desk.profile.limits.market_source_age_min)


def answer(desk: Desk, briefing: Briefing, submission: Submission) -> CheckedSubmission:
    dossiers = {
        dossier.symbol: dossier for dossier in (*briefing.dossiers, *briefing.others) if dossier.source("market")
    }
    views = [view for view in submission.views if view.symbol in dossiers]
    violations = [
        Violation("UNKNOWN_SOURCE", f"the briefing has no prices for {view.symbol}", "a symbol that code fetched")
        for view in submission.views
        if view.symbol not in dossiers
    ]
    studies = {view.symbol: _study(desk, briefing, view, dossiers[view.symbol]) for view in views}
    for view in views:
        violations += _evidence_faults(desk, briefing, view, studies[view.symbol])
        violations += _buy_faults(desk, briefing, view.symbol) if view.buy else []
    sizer = Sizer(briefing, desk.profile.agents, desk.calendar, room_of(desk, briefing))
    intents = _intents(sizer, submission, studies)
    violations += [Violation("NOT_PLANNED", note.rstrip("."), "a trade that can be sized") for note in sizer.notes]
    violations += [
        Violation("MIN_PRICE", f"{each.symbol} costs at most ${each.max_price}", f"${desk.calendar.market.min_price}")
        for each in intents
        if isinstance(each, Buy) and each.max_price < desk.calendar.market.min_price
    ]
    packet = Packet(
        version=2,
        id=desk.plan_store.next_id(briefing.day),
        profile=briefing.profile,
        decided_at=desk.clock.now(),
        engine=f"outside: {' '.join(submission.agent.split())}",
        studies=list(studies.values()),
        notes=sizer.resized,
        answers={query: text for query, text in submission.answers.items() if query in briefing.queries},
    )
    return CheckedSubmission(packet, plan_of(briefing, packet, intents), violations)


def _study(desk: Desk, briefing: Briefing, view: View, dossier: Dossier) -> Study:
    claims = [Claim(text=each.text, source=each.source[:40], figures=each.figures) for each in view.claims]
    turn = Turn(role="research_manager", stance=STANCES[view.rating], summary=view.thesis, claims=claims)
    assessment = Assessment(
        **view.model_dump(include=set(Assessment.model_fields)),
        review_date=desk.calendar.shift(briefing.day, view.horizon_days).day,
    )
    return Study(symbol=view.symbol, sources=dossier.sources, turns=[turn], assessment=assessment)


def _intents(sizer: Sizer, submission: Submission, studies: dict[str, Study]) -> list[Buy | Trim | Exit]:
    """Sales first, and then the most confident buys, which get the headroom."""
    intents: list[Buy | Trim | Exit | None] = [
        sizer.sale(TradeIdea(sale.symbol, sale.action, "full", sale.reason), RiskRuling(sale.symbol, "sell", False, 1))
        for sale in submission.sales
    ]
    for view in sorted(submission.views, key=lambda view: -view.confidence):
        if view.buy and view.symbol in studies:
            idea, call = TradeIdea(view.symbol, "buy", view.buy, view.thesis), RiskRuling(view.symbol, "buy", False, 1)
            intents.append(sizer.intent(idea, call, studies[view.symbol]))
    return [intent for intent in intents if intent]


def _evidence_faults(desk: Desk, briefing: Briefing, view: View, study: Study) -> list[Violation]:
    ids = ", ".join(source.id for source in study.sources)
    unknown = unknown_sources(study, desk.ledger.book.on(briefing.day).sources)
    return [
        *(Violation("UNKNOWN_SOURCE", f"{view.symbol} cites {name}", f"one of {ids}, as fetched") for name in unknown),
        *(Violation("WRONG_FIGURE", fault, "the source's own figures") for fault in wrong_figures(study)),
        *(Violation("UNGROUNDED", fault, "what the sources say") for fault in (ungrounded(study) if view.buy else ())),
    ]


def _buy_faults(desk: Desk, briefing: Briefing, symbol: str) -> list[Violation]:
    """Only what no later quote or fill can mend. The gateway judges everything again."""
    universe, limits, day, now = desk.universe, desk.profile.limits, briefing.day, desk.clock.now()
    daily, faults = desk.ledger.book.on(day), []
    if now > submit_by(desk, briefing):
        faults.append(("SOURCE_AGE", "has prices that are now too old", "the next briefing"))
    if desk.calendar.day_of(now) != day:
        faults.append(("PACKET_AGE", f"was briefed for {day}", "a packet from the day itself"))
    if symbol not in universe.instruments:
        faults.append(("INSTRUMENT", "is not approved", "a row in instruments.csv"))
    if symbol in daily.sold:
        faults.append(("SOLD_TODAY", "was sold today", "no sale today"))
    if symbol in daily.entries and daily.entries[symbol].finished:
        faults.append(("ENTRY_FINISHED", "has had today's entry", "one entry a day"))
    if found := earnings_violation(universe, limits, desk.calendar, symbol, now, day):
        faults.append((found.code, f"earnings: {found.observed}", found.limit))
    return [Violation(code, f"{symbol} {observed}", limit) for code, observed, limit in faults]
