"""Tests undocumented broker behaviour at the owner's request, by buying one share and selling it again."""

from decimal import Decimal
from typing import Protocol, runtime_checkable

from msgspec import Struct

from bot.core import events as e
from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.facts import BuyFacts, Violation
from bot.core.money import CENT, HUNDRED, ONE, ZERO, round_down
from bot.core.orders import FINAL, Order, OrderRequest
from bot.gateway.buy_facts import read_buyer
from bot.gateway.context import Gateway
from bot.gateway.exits import finish_exits
from bot.gateway.orders import await_acknowledged, await_final, cancel, next_id, observe, send
from bot.gateway.ownership import read_managed
from bot.gateway.stops import protect
from bot.gateway.sync import read_symbols
from bot.risk.buying import judge_buy
from bot.risk.targets import Target

# The probe is exempt from the rules on plans and same-day trades. Every other rule for a buy applies.
EXEMPT = frozenset({"PLAN", "SOLD_TODAY", "ENTRY_FINISHED"})
MAX_CANDIDATES = 10
_RESTING = Decimal("0.97")  # A share of the bid that is too low to fill, yet passes the broker's price check.
_NARROWER = Decimal("0.9")

SPENT_ID = "Is a cancelled order's id refused?"
BUY_UNDER_STOP = "Is a limit buy accepted while a trailing stop rests?"
AMENDMENT = "Can a trailing stop be amended?"


@runtime_checkable
class Amending(Protocol):
    def amend(self, stop: Order, qty: Decimal, trail_pct: Decimal) -> Order:
        """Returns the order that replaces the amended stop. Raises Rejected or OutcomeUnknown."""


class Probe(Struct, frozen=True):
    symbol: str
    answers: dict[str, str]
    violations: tuple[Violation, ...] = ()  # If there are any, the rules refused the probe and nothing was sent.


def probe(gateway: Gateway, symbols: list[str]) -> Probe:
    """Probes with the first symbol that the rules allow. The caller must leave out held and planned symbols."""
    refused = []
    for symbol in symbols[:MAX_CANDIDATES]:
        facts = read_buyer(gateway).facts(Target(symbol, ONE))
        violations = tuple(each for each in judge_buy(facts, gateway.limits) if each.code not in EXEMPT)
        if not violations:
            return Probe(symbol, _experiment(gateway, facts))
        refused.append(Probe(symbol, {}, violations))
        if any(each.code in ("SWITCH", "MARKET_HOURS", "ACCOUNT") for each in violations):
            break
    return refused[0]


def _experiment(gateway: Gateway, facts: BuyFacts) -> dict[str, str]:
    assert facts.bid and facts.limit_price
    ledger, symbol = gateway.ledger, facts.symbol
    low = round_down(facts.bid * _RESTING, CENT)
    answers = dict.fromkeys((SPENT_ID, BUY_UNDER_STOP, AMENDMENT), "Not settled: no share was held under a stop.")
    # The exit is recorded before the buy, so that the next run sells the share if this run dies.
    ledger.record(e.ExitStarted(gateway.today(), symbol, "probe", ZERO, "the owner started a probe"))
    try:
        answers[SPENT_ID] = _reuse_an_id(gateway, _one_share(gateway, symbol, low))
        if bought := send(gateway, _one_share(gateway, symbol, facts.limit_price), "probe"):
            await_final(gateway, bought)
        protect(gateway, symbol)
        if _stop(gateway, symbol):
            answers[BUY_UNDER_STOP] = _buy_under_the_stop(gateway, _one_share(gateway, symbol, low))
        if stop := _stop(gateway, symbol):
            answers[AMENDMENT] = _amend(gateway, stop)
    finally:
        finish_exits(gateway, read_managed(gateway, symbol), symbol)
    for question, answer in answers.items():
        ledger.record(e.Noted("PROBE", f"{question} {answer}", symbol))
    return answers


def _one_share(gateway: Gateway, symbol: str, price: Decimal) -> OrderRequest:
    return OrderRequest(next_id(gateway, symbol, "probe"), symbol, "buy", "limit", ONE, price)


def _stop(gateway: Gateway, symbol: str) -> Order | None:
    resting = (order for order in read_symbols(gateway, symbol).orders_in(symbol) if order.status == "working")
    return next((order for order in resting if order.trail_pct and order.id in gateway.ledger.book.orders), None)


def _reuse_an_id(gateway: Gateway, request: OrderRequest) -> str:
    first = send(gateway, request, "probe")
    if not first or cancel(gateway, first)[0].status != "cancelled":
        return "Not settled: the first order was not cancelled."
    gateway.store.check_lease()
    try:
        gateway.broker.submit(request)
    except (Rejected, OutcomeUnknown) as error:
        answer = f"Yes: {error}." if "client" in str(error).lower() else f"Not settled: {error}."
    else:
        answer = "No, it was accepted again. Bullpen looks an id up before it sends, so it does not rely on this."
    gateway.clock.sleep(gateway.broker.venue.poll_s)
    protect(gateway, request.symbol)  # This also cancels the repeated buy, if the broker accepted it.
    return answer


def _buy_under_the_stop(gateway: Gateway, request: OrderRequest) -> str:
    order = send(gateway, request, "probe")
    if order and (order := observe(gateway, await_acknowledged(gateway, order))).status != "rejected":
        cancel(gateway, order)
        return "Yes."
    last = gateway.ledger.recorded[-1].event
    if isinstance(last, e.OrderNotPlaced) and last.cause != "refused":
        return "Not settled: the order never arrived."
    why = f": {last.detail}" if isinstance(last, e.OrderNotPlaced) else ""
    return f"No{why}. A buy that adds to a holding will be refused, and the old shares keep their stop."


def _amend(gateway: Gateway, stop: Order) -> str:
    broker = gateway.broker
    if not isinstance(broker, Amending):
        return "No: this broker has no such request."
    assert stop.trail_pct
    gateway.store.check_lease()
    try:
        successor = broker.amend(stop, stop.qty, round_down(stop.trail_pct * _NARROWER, CENT))
    except Rejected as error:
        return f"No: {error}."
    except OutcomeUnknown as error:
        return f"Not settled: {error}."
    finally:
        # Wait out the read lag, so that the probe's sale sees whichever stop now reserves the share.
        gateway.clock.sleep(broker.venue.read_lag_s)
    successor = await_acknowledged(gateway, broker.order_by_id(stop.symbol, successor.id) or successor)
    if successor.status in FINAL:
        return f"No: its successor was {successor.status}."
    if successor.status != "working":
        return "Not settled: the broker never showed its successor as resting."
    expiry = "stayed" if successor.expires_at == stop.expires_at else "moved"
    high = f"Its high went from {_high(stop)} to {_high(successor)}"
    return f"Yes, with its quantity given. {high}, and its expiry {expiry}."


def _high(stop: Order) -> str:
    if not stop.stop_price or not stop.trail_pct:
        return "unknown"
    return f"${stop.stop_price * HUNDRED / (HUNDRED - stop.trail_pct):,.2f}"
