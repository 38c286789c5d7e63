"""Turns an outside agent's submission into a packet and a plan, and finds what the gateway is sure to refuse."""

from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import Assessment, Claim, Packet, Study, Turn
from bot.core.facts import BuyFacts, Violation
from bot.core.grounding import labelled_study
from bot.core.labels import Evidence
from bot.core.orders import Asset
from bot.core.plan import Buy, Exit, Plan, Trim
from bot.core.submission import Submission, View
from bot.gateway.buy_facts import research_facts
from bot.research.book_evidence import book_evidence
from bot.research.engine import STANCES, RiskRuling, TradeIdea
from bot.research.pipeline import plan_of
from bot.research.sizing import Sizer
from bot.risk.buying import RULES
from bot.risk.earnings import earnings_facts
from bot.routines.desk import Desk
from bot.routines.earnings import trusted_universe
from bot.routines.propose import room_of

# The rules that are checked on submission, since no later quote or fill can change their verdict.
_FOR_ANY_VIEW = ("UNKNOWN_SOURCE", "WRONG_FIGURE")
_FOR_A_BUY = (
    *(*_FOR_ANY_VIEW, "UNGROUNDED", "SOURCE_AGE", "PACKET_AGE", "INSTRUMENT", "MIN_PRICE"),
    *("SOLD_TODAY", "ENTRY_FINISHED", "EARNINGS_UNKNOWN", "EARNINGS_NEAR"),
)


class CheckedSubmission(Struct, frozen=True):
    packet: Packet
    plan: Plan | None
    violations: list[Violation]


def submit_by(desk: Desk, briefing: Briefing) -> datetime:
    """Returns the deadline for a submission, after which the briefing's prices are too old to buy on."""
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
    sizer = Sizer(briefing, desk.profile.agents, desk.calendar, room_of(desk, briefing))
    evidence_on = partial(book_evidence, briefing, list(studies.values()), desk.profile.agents)
    intents = _intents(sizer, submission, studies, evidence_on())
    asked = {query: text for query, text in submission.answers.items() if query in briefing.queries}
    packet = Packet(
        version=2,
        id=desk.plan_store.next_id(briefing.day),
        profile=briefing.profile,
        decided_at=desk.clock.now(),
        engine=f"outside: {' '.join(submission.agent.split())}",
        studies=list(studies.values()),
        notes=sizer.resized,
        answers={query: evidence_on(query).labelled(text) for query, text in asked.items()},
    )
    prices = {each.symbol: each.max_price for each in intents if isinstance(each, Buy)}
    for view in views:
        facts = _known_facts(desk, briefing, packet, studies[view.symbol], prices.get(view.symbol))
        for code in _FOR_A_BUY if view.buy else _FOR_ANY_VIEW:
            if breach := RULES[code][1](facts, desk.profile.limits):
                violations.append(Violation(code, f"{view.symbol}: {breach[0]}", breach[1]))
    violations += [Violation("NOT_PLANNED", note.rstrip("."), "a trade that can be sized") for note in sizer.notes]
    return CheckedSubmission(packet, plan_of(briefing.day, packet, intents), violations)


def _study(desk: Desk, briefing: Briefing, view: View, dossier: Dossier) -> Study:
    claims = [Claim(text=each.text, source=each.source[:40], figures=each.figures) for each in view.claims]
    turn = Turn(role="research_manager", stance=STANCES[view.rating], summary=view.thesis, claims=claims)
    assessment = Assessment(
        **view.model_dump(include=set(Assessment.model_fields)),
        review_date=desk.calendar.shift(briefing.day, view.horizon_days).day,
    )
    return labelled_study(Study(symbol=view.symbol, sources=dossier.sources, turns=[turn], assessment=assessment))


def _intents(
    sizer: Sizer, submission: Submission, studies: dict[str, Study], evidence: Evidence
) -> list[Buy | Trim | Exit]:
    """Sizes the submission's sales, and then its buys, the most confident first so that those get the room."""
    intents: list[Buy | Trim | Exit | None] = [
        sizer.sale(
            TradeIdea(sale.symbol, sale.action, "full", evidence.labelled(sale.reason)),
            RiskRuling(sale.symbol, "sell", False, 1),
        )
        for sale in submission.sales
    ]
    for view in sorted(submission.views, key=lambda view: -view.confidence):
        if view.buy and view.symbol in studies:
            idea, call = TradeIdea(view.symbol, "buy", view.buy, view.thesis), RiskRuling(view.symbol, "buy", False, 1)
            intents.append(sizer.intent(idea, call, studies[view.symbol]))
    return [intent for intent in intents if intent]


def _known_facts(desk: Desk, briefing: Briefing, packet: Packet, study: Study, price: Decimal | None) -> BuyFacts:
    """Returns a buy's facts that need no broker. The symbol is assumed tradable, with the plan's price as its ask."""
    symbol, book, market, now = study.symbol, desk.ledger.book, desk.calendar.market, packet.decided_at
    daily = book.on(briefing.day)
    facts: dict[str, Any] = dict.fromkeys(BuyFacts.__struct_fields__)  # None stands for a fact that is not known.
    facts |= {
        "symbol": symbol,
        "approved": symbol in desk.universe.instruments,
        "asset": Asset(market.name, tradable=True),
        "min_price": desk.universe.min_price(symbol, market, desk.profile.limits, briefing.day),
        "ask": price,
        "plan": research_facts(packet, study, book, desk.calendar, briefing.day, now),
        "sold_today": symbol in daily.sold,
        "entry_finished": symbol in daily.entries and daily.entries[symbol].finished,
        "needs_earnings": desk.universe.needs_earnings(symbol, market, desk.profile.limits),
        "earnings": earnings_facts(trusted_universe(desk), desk.calendar, symbol, now, briefing.day),
    }
    return BuyFacts(**facts)
