"""Selling: cancel the stops, confirm, reread the position, sell at market, protect what is left.

The exit is in the ledger before its first step, so the next run finishes one that was cut short. Only fills finish it.
Every view here is a managed one, so the owner's shares are never counted.
"""

from decimal import Decimal

from msgspec import Struct

from bot.core import events as e
from bot.core.facts import SellFacts
from bot.core.money import HUNDRED, ZERO, plain, round_down
from bot.core.orders import ExitReason, OrderRequest, Side
from bot.gateway.context import Gateway, Outcome
from bot.gateway.orders import await_final, cancel, next_id, refusal_of, send
from bot.gateway.ownership import managed_by_fills, read_managed
from bot.gateway.stops import MAX_LOST_ORDERS, free_qty, protect, why_no_orders, would_wash
from bot.gateway.sync import BrokerView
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
    view = read_managed(gateway, symbol)
    held, daily = view.qty(symbol), ledger.book.on(today)
    bought_today = daily.bought.get(symbol, ZERO) + max(view.unimported.get(symbol, ZERO), ZERO)
    older = held if sale.reason in SAME_DAY_REASONS or held <= bought_today else held - bought_today
    qty = older if sale.qty is None else sale.qty
    step = gateway.calendar.market.qty_step
    amounts = (held, bought_today, step, ledger.book.owners_qty(symbol))
    facts = SellFacts(symbol, qty, sale.reason, sale.reason_holds, switch, gateway.market_open(), *amounts)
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
    finish_exit(gateway, symbol, read_managed(gateway, symbol))


def protect_or_contain(gateway: Gateway, symbol: str) -> None:
    if protect(gateway, symbol) == "impossible" and gateway.market_open():
        contain(gateway, symbol, "no stop could be placed at or above its floor")


def finish_exit(gateway: Gateway, symbol: str, view: BrokerView) -> Decimal:
    """Carries out the exit that the ledger holds for this symbol, and returns the quantity traded."""
    started = gateway.ledger.book.exits[symbol]
    traded, refusal = ZERO, None
    try:
        obstacle = _obstacle(gateway, view, symbol) if _left_to_trade(gateway, view, started) else ""
        if not obstacle:
            view = _release_shares(gateway, view, started)
        for _ in range(0 if obstacle else ATTEMPTS):
            if not (request := _request(gateway, view, started)):
                break
            if sent := send(gateway, request, started.reason, protective=started.reason == "containment"):
                traded += await_final(gateway, sent).filled_qty
            refusal = refusal_of(gateway, request)
            view = read_managed(gateway, symbol)
    except BaseException:
        _protect_rest(gateway, started)
        raise
    _record_progress(gateway, view, started, obstacle or (f"The sale was refused: {refusal}." if refusal else ""))
    if symbol in view.positions:
        _protect_rest(gateway, started)
    return traded


def _obstacle(gateway: Gateway, view: BrokerView, symbol: str) -> str:
    """Why the sale cannot go through, or "". The stops then stay."""
    if view.qty(symbol) > 0 and would_wash(gateway, view.orders_in(symbol)):
        return "Your own buy order in it bars the sale: cancel that at the broker."
    if gateway.lost_orders >= MAX_LOST_ORDERS and any(order.is_stop for order in view.orders_in(symbol)):
        return "New orders are not reaching the broker."
    return why_no_orders(gateway, symbol)


def _release_shares(gateway: Gateway, view: BrokerView, started: e.ExitStarted) -> BrokerView:
    """Cancels our orders in the symbol, which hold its shares."""
    ours = [order for order in view.orders_in(started.symbol) if order.id in gateway.ledger.book.orders]
    if not ours or not _left_to_trade(gateway, view, started):
        return view
    if all(order.is_stop for order in ours):
        gateway.broker.make_room()  # Any wait must come while the stops still rest.
    for order in ours:
        cancel(gateway, order)
    return read_managed(gateway, started.symbol)


def _record_progress(gateway: Gateway, view: BrokerView, started: e.ExitStarted, cause: str) -> None:
    ledger, symbol = gateway.ledger, started.symbol
    left, known = _left_to_trade(gateway, view, started), managed_by_fills(view, ledger.book, symbol)
    if not left and known > max(view.qty(symbol), started.keep_qty):
        left, cause = known - started.keep_qty, "The broker does not list them, yet no fill took them away."
    if not left:
        ledger.record(e.ExitFinished(symbol))
    if not left or ledger.book.alert("NOT_TRADABLE", symbol):
        ledger.clear("EXIT_UNFINISHED", symbol)
    elif not ledger.book.alert("CANCEL_STUCK", symbol):  # That has its own alert.
        text = f"The {started.reason} exit still has {plain(left)} {symbol} to trade. Each wake-up tries again."
        ledger.alert("EXIT_UNFINISHED", symbol, f"{text} {cause}".rstrip())


def _protect_rest(gateway: Gateway, started: e.ExitStarted) -> None:
    if started.reason != "containment":
        protect_or_contain(gateway, started.symbol)
    elif protect(gateway, started.symbol) == "impossible":
        leave_limit_sale(gateway, started.symbol)


def leave_limit_sale(gateway: Gateway, symbol: str) -> None:
    """For shares that can have neither a stop nor a market sale, as in a halt. It fills when trading starts again."""
    view = read_managed(gateway, symbol)
    position, orders, asset = view.positions.get(symbol), view.orders_in(symbol), gateway.asset(symbol)
    if position and position.price and (qty := round_down(free_qty(position, orders), asset.qty_step)) > 0:
        lowest = position.price * (HUNDRED - gateway.limits.trailing_stop_pct) / HUNDRED
        price = round_down(lowest, asset.price_tick)
        request = OrderRequest(next_id(gateway, symbol, "containment"), symbol, "sell", "limit", qty, price)
        send(gateway, request, "containment", protective=True)


def _left_to_trade(gateway: Gateway, view: BrokerView, started: e.ExitStarted) -> Decimal:
    position = view.positions.get(started.symbol)
    if position is None or (position.qty < 0 and started.reason != "containment"):
        return ZERO
    held = abs(position.qty)
    if started.keep_qty:  # A list of positions that is behind our own fills must not make a trim go twice.
        held = min(held, managed_by_fills(view, gateway.ledger.book, started.symbol))
    left = max(held - started.keep_qty, ZERO)
    if gateway.broker.venue.sells_odd_lots:
        return left
    asset = gateway.asset(position.symbol)
    left = round_down(left, asset.qty_step)
    return ZERO if left < asset.least(position.price) else left


def _request(gateway: Gateway, view: BrokerView, started: e.ExitStarted) -> OrderRequest | None:
    symbol = started.symbol
    position, orders = view.positions.get(symbol), view.orders_in(symbol)
    qty = _left_to_trade(gateway, view, started)
    # An earlier attempt whose cancel is stuck may still fill.
    if not position or any(not order.is_stop and order.id in gateway.ledger.book.orders for order in orders):
        return None
    side: Side = "sell" if position.qty > 0 else "buy"
    if side == "sell":
        qty = min(qty, free_qty(position, orders))
    return OrderRequest(next_id(gateway, symbol, started.reason), symbol, side, "market", qty) if qty > 0 else None
