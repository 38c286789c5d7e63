"""Selling: cancel the stops, confirm, reread the position, sell at market, protect what is left.

The exit is in the ledger before its first step, so the next run finishes one that was cut short.
"""

from decimal import Decimal

from msgspec import Struct

from bot.core import events as e
from bot.core.facts import SellFacts
from bot.core.money import ZERO, plain, round_down
from bot.core.orders import ExitReason, OrderRequest, Position, Side
from bot.gateway.context import Gateway, Outcome
from bot.gateway.orders import await_final, cancel, next_id, send
from bot.gateway.stops import free_qty, protect, would_wash
from bot.gateway.sync import BrokerView, read_symbol
from bot.risk.selling import SAME_DAY_REASONS, judge_sale

ATTEMPTS = 2


class Sale(Struct, frozen=True):
    symbol: str
    reason: ExitReason
    detail: str
    qty: Decimal | None = None  # None is all that the rules allow.
    plan_id: str = ""
    reason_holds: bool = True


def sell(gateway: Gateway, sale: Sale) -> Outcome:
    ledger, symbol, today = gateway.ledger, sale.symbol, gateway.today()
    switch = gateway.control().switch
    view = read_symbol(gateway, symbol)
    held, daily = view.qty(symbol), ledger.book.on(today)
    bought_today = daily.bought.get(symbol, ZERO) + max(view.unimported.get(symbol, ZERO), ZERO)
    older = held if sale.reason in SAME_DAY_REASONS or held <= bought_today else held - bought_today
    qty = older if sale.qty is None else sale.qty
    step = gateway.calendar.market.qty_step
    facts = SellFacts(
        symbol, qty, sale.reason, sale.reason_holds, switch, gateway.market_open(), held, bought_today, step
    )
    violations = judge_sale(facts)
    if gateway.dry_run:
        return Outcome(symbol, "sell", qty, ZERO, violations)
    if violations:
        if daily.refused_sales.get(symbol) != tuple(violation.code for violation in violations):
            ledger.record(e.SellJudged(today, facts, violations))
        return Outcome(symbol, "sell", qty, ZERO, violations)
    ledger.record(e.SellJudged(today, facts, ()))
    ledger.record(e.ExitStarted(today, symbol, sale.reason, held - qty, sale.detail, sale.plan_id))
    return Outcome(symbol, "sell", qty, finish_exit(gateway, symbol, view))


def contain(gateway: Gateway, symbol: str, detail: str) -> None:
    """Closes a position that must not stand. This is part of an operation under way, so no rule is asked."""
    gateway.ledger.record(e.ExitStarted(gateway.today(), symbol, "containment", ZERO, detail))
    finish_exit(gateway, symbol, read_symbol(gateway, symbol))


def protect_or_contain(gateway: Gateway, symbol: str) -> None:
    if not protect(gateway, symbol) and gateway.market_open():
        contain(gateway, symbol, "no stop could be placed at or above its floor")


def finish_exit(gateway: Gateway, symbol: str, view: BrokerView) -> Decimal:
    """Carries out the exit that the ledger holds for this symbol, and returns the quantity traded."""
    ledger = gateway.ledger
    started = ledger.book.exits[symbol]
    traded = ZERO
    barred = would_wash(gateway, view.orders_in(symbol))  # The sale would be refused, so the stops stay.
    protect_rest = protect if started.reason == "containment" else protect_or_contain
    try:
        ours = [order for order in view.orders_in(symbol) if order.id in ledger.book.orders]
        if ours and _left_to_trade(gateway, view.positions.get(symbol), started) and not barred:
            if all(order.is_stop for order in ours):
                gateway.broker.make_room()  # Any wait must come while the stops still rest.
            for order in ours:
                cancel(gateway, order)
            view = read_symbol(gateway, symbol)
        for _ in range(ATTEMPTS):
            if not (request := _request(gateway, view, started)):
                break
            if sent := send(gateway, request, started.reason, protective=started.reason == "containment"):
                traded += await_final(gateway, sent).filled_qty
            view = read_symbol(gateway, symbol)
    except BaseException:
        protect_rest(gateway, symbol)
        raise
    if left := _left_to_trade(gateway, view.positions.get(symbol), started):
        # A stuck cancel has its own alert.
        if not ledger.book.alert("CANCEL_STUCK", symbol):
            text = f"The {started.reason} exit still has {plain(left)} {symbol} to trade. Each wake-up tries again."
            text += " Your own buy order in it bars the sale: cancel that at the broker." if barred else ""
            ledger.alert("EXIT_UNFINISHED", symbol, text)
    else:
        ledger.record(e.ExitFinished(symbol))
        ledger.clear("EXIT_UNFINISHED", symbol)
    if symbol in view.positions:
        protect_rest(gateway, symbol)
    return traded


def _left_to_trade(gateway: Gateway, position: Position | None, started: e.ExitStarted) -> Decimal:
    if position is None or (position.qty < 0 and started.reason != "containment"):
        return ZERO
    left = max(abs(position.qty) - started.keep_qty, ZERO)
    if gateway.broker.venue.sells_odd_lots:
        return left
    asset = gateway.asset(position.symbol)
    left = round_down(left, asset.qty_step)
    return ZERO if left < asset.least(position.price) else left


def _request(gateway: Gateway, view: BrokerView, started: e.ExitStarted) -> OrderRequest | None:
    symbol = started.symbol
    position, orders = view.positions.get(symbol), view.orders_in(symbol)
    qty = _left_to_trade(gateway, position, started)
    # An earlier attempt whose cancel is stuck may still fill.
    if not position or any(not order.is_stop and order.id in gateway.ledger.book.orders for order in orders):
        return None
    side: Side = "sell" if position.qty > 0 else "buy"
    if side == "sell":
        qty = min(qty, free_qty(position, orders))
    return OrderRequest(next_id(gateway, symbol, started.reason), symbol, side, "market", qty) if qty > 0 else None
