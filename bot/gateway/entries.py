"""Buying: judge on fresh facts, send a limit order, bring it to an end, and protect whatever filled."""

from decimal import Decimal

from bot.core import events as e
from bot.core.evidence import Packet
from bot.core.facts import BuyFacts, Violation
from bot.core.ids import entry_id
from bot.core.money import ZERO
from bot.core.orders import FINAL, OrderRequest
from bot.core.plan import Buy, Plan
from bot.gateway.breakers import latch_shock
from bot.gateway.buy_facts import gather
from bot.gateway.context import Gateway, Outcome
from bot.gateway.exits import protect_or_contain
from bot.gateway.orders import await_final, send
from bot.ledger.book import MAX_ATTEMPTS, Attempts, Daily
from bot.risk.buying import PASSING, judge_buy


def pending_buys(plan: Plan, daily: Daily) -> list[Buy]:
    """The plan's buys that are neither finished nor refused for a lasting reason."""
    pending = []
    for intent in plan.intents:
        attempts, (plan_id, codes) = daily.entries.get(intent.symbol), daily.refusals.get(intent.symbol, ("", ()))
        refused = plan_id == plan.id and PASSING.isdisjoint(codes)
        if isinstance(intent, Buy) and not refused and not (attempts and attempts.finished):
            pending.append(intent)
    return pending


def buy(gateway: Gateway, symbol: str, plan: Plan | None, packet: Packet | None, qty: Decimal | None = None) -> Outcome:
    """Never resizes: an order that does not fit is refused whole."""
    filled = ZERO
    if not gateway.dry_run and not gateway.ledger.book.unfinished():  # Bare shares get their stop after the buys.
        gateway.store.make_room()
    gateway.broker.make_room()  # So that no rate limit comes between a fill and its stop.
    first = facts = gather(gateway, symbol, qty, plan, packet)
    for attempt in range(MAX_ATTEMPTS):
        if attempt:
            gateway.broker.make_room()
            facts = gather(gateway, symbol, first.qty - filled, plan, packet)
        violations = judge_buy(facts, gateway.limits)
        if not gateway.dry_run:
            _record_verdict(gateway, facts, violations, plan, packet)
        if violations or gateway.dry_run:
            return Outcome(symbol, "buy", first.qty, filled, violations, facts.limit_price)
        got, may_go_on = _attempt(gateway, facts)
        filled += got
        if not may_go_on:
            break
    return Outcome(symbol, "buy", first.qty, filled, (), facts.limit_price)


def _attempts(gateway: Gateway, symbol: str) -> Attempts:
    return gateway.ledger.book.on(gateway.today()).entries.get(symbol) or Attempts()


def _attempt(gateway: Gateway, facts: BuyFacts) -> tuple[Decimal, bool]:
    """The quantity filled, and whether to try for the rest now."""
    symbol = facts.symbol
    before = _attempts(gateway, symbol)
    refused = before.refused
    client_id = entry_id(gateway.account, gateway.today(), symbol, before.placed + 1)
    request = OrderRequest(client_id, symbol, "buy", "limit", facts.qty, facts.limit_price)
    try:
        if order := send(gateway, request, "entry"):
            order = await_final(gateway, order)
    finally:
        protect_or_contain(gateway, symbol)
    after = _attempts(gateway, symbol)
    ended = order.status in FINAL if order else after.refused == refused
    return order.filled_qty if order else ZERO, ended and not after.finished


def _record_verdict(
    gateway: Gateway, facts: BuyFacts, violations: tuple[Violation, ...], plan: Plan | None, packet: Packet | None
) -> None:
    today, symbol = gateway.today(), facts.symbol
    if facts.seconds_to_close is not None:
        latch_shock(gateway, facts.exposure.equity, facts.last_equity)
    verdict = (facts.plan.id if facts.plan else "", tuple(violation.code for violation in violations))
    if gateway.ledger.book.on(today).refusals.get(symbol) == verdict:
        return
    intent, study = plan.intent(symbol) if plan else None, packet.study(symbol) if packet else None
    thesis = None
    if plan and isinstance(intent, Buy):
        against = study.assessment.counterargument if study and study.assessment else ""
        levels = (intent.confidence, intent.exit_level, intent.target, intent.review_date)
        thesis = e.Thesis(plan.id, intent.thesis, against, intent.invalidation, *levels)
    terms = gateway.ledger.book.exit_terms(symbol, gateway.limits)
    gateway.ledger.record(e.BuyJudged(today, facts, violations, thesis, terms))
