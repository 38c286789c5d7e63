"""Buying: judge on fresh facts, send a limit order, cancel what does not fill, and put a stop under what does."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.core import events as e
from bot.core.evidence import Packet
from bot.core.facts import BuyFacts, Violation
from bot.core.ids import entry_id
from bot.core.money import ZERO
from bot.core.orders import OrderRequest
from bot.core.plan import Buy, Intent, Plan
from bot.gateway.breakers import latch_shock
from bot.gateway.buy_facts import Buyer, planned_target, read_buyer
from bot.gateway.context import Gateway, Outcome
from bot.gateway.exits import protect_or_contain
from bot.gateway.orders import await_final, send_all
from bot.gateway.ownership import read_managed
from bot.ledger.book import MAX_ATTEMPTS, Attempts, Daily
from bot.risk.buying import PASSING, judge_buy
from bot.risk.targets import Target


def may_try(daily: Daily, symbol: str, plan_id: str) -> bool:
    """Whether a buy is neither finished for the day nor refused for a lasting reason."""
    attempts, (refused_in, codes) = daily.entries.get(symbol), daily.refusals.get(symbol, (None, ()))
    return not (refused_in == plan_id and PASSING.isdisjoint(codes)) and not (attempts and attempts.finished)


def pending_buys(intents: Iterable[Intent], plan_id: str, daily: Daily) -> list[Buy]:
    return [intent for intent in intents if isinstance(intent, Buy) and may_try(daily, intent.symbol, plan_id)]


def buy(gateway: Gateway, symbol: str, plan: Plan | None, packet: Packet | None, qty: Decimal | None = None) -> Outcome:
    """Makes one planned buy, with a retry. It is never resized: an order that breaks a limit is refused whole."""
    filled = ZERO
    for _ in range(MAX_ATTEMPTS):
        buyer, target = ready_buyer(gateway), planned_target(gateway, symbol, plan, packet)
        refused = _attempts(gateway, symbol).refused
        (outcome,) = buy_all(buyer, [target if qty is None else replace(target, qty=qty - filled)])
        qty, filled, after = (
            outcome.qty if qty is None else qty,
            filled + outcome.filled_qty,
            _attempts(gateway, symbol),
        )
        is_working = any(each.symbol == symbol and each.side == "buy" for each in gateway.ledger.book.orders.values())
        if outcome.violations or gateway.dry_run or is_working or after.finished or after.refused > refused:
            break
    return replace(outcome, qty=qty or ZERO, filled_qty=filled)


def ready_buyer(gateway: Gateway) -> Buyer:
    """Waits out any rate limit and then reads the account, so that no such wait falls between a fill and its stop."""
    # Shares that lack a stop must get one before any wait for git's push limit.
    if not gateway.dry_run and not gateway.ledger.book.unfinished():
        gateway.store.make_room()
    gateway.broker.make_room()
    return read_buyer(gateway)


def buy_all(buyer: Buyer, targets: Sequence[Target], *, may_cut: bool = False) -> list[Outcome]:
    """Makes one attempt to buy each target. All the orders' intents are stored in one git push."""
    gateway, outcomes = buyer.gateway, judge_targets(buyer, targets, may_cut=may_cut)
    intents = [e.OrderIntended(entry_request(gateway, each), "entry") for each in outcomes if not each.violations]
    if gateway.dry_run or not intents:
        return outcomes
    symbols = [intent.request.symbol for intent in intents]
    try:
        filled = {order.symbol: order.filled_qty for order in await_final(gateway, *send_all(gateway, intents))}
    finally:
        fresh = read_managed(gateway, *symbols) if symbols[1:] else None
        for symbol in symbols:
            protect_or_contain(gateway, symbol, fresh)
    return [replace(each, filled_qty=filled.get(each.symbol, ZERO)) for each in outcomes]


def judge_targets(buyer: Buyer, targets: Iterable[Target], *, may_cut: bool = False) -> list[Outcome]:
    """Applies the rules to each target, counting the buys approved before it. A weight sized at zero is skipped."""
    gateway, outcomes = buyer.gateway, []
    for target in targets:
        facts = buyer.facts(target, may_cut=may_cut)
        if target.weight is not None and not facts.qty:
            continue
        violations = judge_buy(facts, gateway.limits)
        if not gateway.dry_run:
            _record_verdict(gateway, facts, violations, target)
        if not violations and facts.limit_price:
            buyer.portfolio.add_buy(facts.symbol, facts.qty * facts.limit_price)
        outcomes.append(Outcome(facts.symbol, "buy", facts.qty, ZERO, violations, facts.limit_price))
    return outcomes


def entry_request(gateway: Gateway, approved: Outcome) -> OrderRequest:
    symbol = approved.symbol
    client_id = entry_id(gateway.account, gateway.today(), symbol, _attempts(gateway, symbol).placed + 1)
    return OrderRequest(client_id, symbol, "buy", "limit", approved.qty, approved.limit_price)


def _attempts(gateway: Gateway, symbol: str) -> Attempts:
    return gateway.ledger.book.on(gateway.today()).entries.get(symbol) or Attempts()


def _record_verdict(gateway: Gateway, facts: BuyFacts, violations: tuple[Violation, ...], target: Target) -> None:
    ledger, today, symbol = gateway.ledger, gateway.today(), facts.symbol
    if facts.seconds_to_close is not None:
        latch_shock(gateway, facts.exposure.equity, facts.last_equity)
    verdict = (facts.plan.id if facts.plan else "", tuple([violation.code for violation in violations]))
    if ledger.book.on(today).refusals.get(symbol) != verdict:
        ledger.record(
            e.BuyJudged(today, facts, violations, target.terms, ledger.book.exit_terms(symbol, gateway.limits))
        )
