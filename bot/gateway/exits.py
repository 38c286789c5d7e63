"""Selling: cancel the stops, confirm, reread the position, sell at market, protect what is left.

An exit is recorded before its first step, so the next run finishes one that was cut short. It counts as finished only
when fills account for its shares. Every broker view here excludes the owner's own shares.
"""

from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from bot.core import events as e
from bot.core.control import Switch
from bot.core.facts import SellFacts
from bot.core.money import ZERO, plain, round_down
from bot.core.orders import ExitReason, OrderRequest, Side
from bot.gateway.context import Gateway, Outcome
from bot.gateway.orders import MAX_LOST_ORDERS, await_final, cancel, next_id, refusal_of, send, send_all, switch_allows
from bot.gateway.ownership import managed_by_fills, read_managed
from bot.gateway.stops import free_qty, protect, why_no_orders, would_wash
from bot.gateway.sync import BrokerView
from bot.risk.prices import below
from bot.risk.selling import SAME_DAY_REASONS, judge_sale

ATTEMPTS = 2
REBALANCE = "rebalance"  # A rebalance has no plan, so its sales use this as their plan id.
NO_STOP_FITS = "no stop could be placed at or above its floor"


class Sale(Struct, frozen=True):
    symbol: str
    reason: ExitReason
    detail: str
    qty: Decimal | None = None  # None sells as many shares as the rules allow.
    plan_id: str = ""
    reason_holds: bool = True
    buy_back: float = 0


def sell(gateway: Gateway, *sales: Sale) -> list[Outcome]:
    """Judges and makes these sales as one batch, sharing broker reads and git pushes. Their symbols must differ."""
    switch = gateway.control().switch
    view = read_managed(gateway, *(sale.symbol for sale in sales))
    outcomes = [start_exit(gateway, sale, view, switch) for sale in sales]
    started = [] if gateway.dry_run else [outcome.symbol for outcome in outcomes if not outcome.violations]
    traded = finish_exits(gateway, view, *started)
    return [replace(outcome, filled_qty=traded.get(outcome.symbol, ZERO)) for outcome in outcomes]


def start_exit(gateway: Gateway, sale: Sale, view: BrokerView, switch: Switch) -> Outcome:
    """Records the start of a sale unless a rule refuses it. `view` must exclude the owner's shares."""
    ledger, symbol, today = gateway.ledger, sale.symbol, gateway.today()
    held, daily = view.qty(symbol), ledger.book.on(today)
    bought_today = daily.bought.get(symbol, ZERO) + max(view.unimported.get(symbol, ZERO), ZERO)
    older = held if sale.reason in SAME_DAY_REASONS or held <= bought_today else held - bought_today
    qty = older if sale.qty is None else sale.qty
    amounts = (held, bought_today, gateway.calendar.market.qty_step, ledger.book.owners_qty(symbol))
    facts = SellFacts(symbol, qty, sale.reason, sale.reason_holds, switch, gateway.market_open(), *amounts)
    violations = judge_sale(facts)
    is_repeat = violations and daily.refused_sales.get(symbol) == tuple(violation.code for violation in violations)
    if not gateway.dry_run and not is_repeat:
        ledger.record(e.SellJudged(today, facts, violations))
        if not violations:
            ledger.record(
                e.ExitStarted(today, symbol, sale.reason, held - qty, sale.detail, sale.plan_id, sale.buy_back)
            )
    return Outcome(symbol, "sell", qty, ZERO, violations)


def contain(gateway: Gateway, symbol: str, detail: str) -> None:
    """Closes a position that is unsafe to keep, such as one that can get no stop. The rules for a sale are skipped."""
    gateway.ledger.record(e.ExitStarted(gateway.today(), symbol, "containment", ZERO, detail))
    finish_exits(gateway, read_managed(gateway, symbol), symbol)


def protect_or_contain(gateway: Gateway, symbol: str, fresh: BrokerView | None = None) -> None:
    if protect(gateway, symbol, fresh) == "impossible" and gateway.market_open():
        contain(gateway, symbol, NO_STOP_FITS)


def finish_exits(gateway: Gateway, view: BrokerView, *symbols: str) -> dict[str, Decimal]:
    """Carries out the exits that the ledger holds for these symbols, and returns the quantities traded."""
    exits, traded = [gateway.ledger.book.exits[symbol] for symbol in symbols], dict.fromkeys(symbols, ZERO)
    is_halted = False
    try:
        # The check for obstacles costs two requests and exists to avoid cancelling a stop in vain, so a batch skips it
        # for symbols with no working order.
        at_stake = [each for each in exits if not exits[1:] or view.orders_in(each.symbol)]
        due = [each.symbol for each in at_stake if _left_to_trade(gateway, view, each)]
        causes = {symbol: _obstacle(gateway, view, symbol) for symbol in due}
        free = [each for each in exits if not causes.get(each.symbol)]
        view = _release_shares(gateway, view, free)
        for _ in range(ATTEMPTS):
            requests = ((exit_request(gateway, view, each), each.reason) for each in free)
            if not (intents := [e.OrderIntended(request, reason) for request, reason in requests if request]):
                break
            sent = send_all(gateway, intents, protective=all(each.purpose == "containment" for each in intents))
            for order in await_final(gateway, *sent):
                traded[order.symbol] = traded.get(order.symbol, ZERO) + order.filled_qty
            for request in (intent.request for intent in intents):
                refusal = refusal_of(gateway, request)
                causes[request.symbol] = f"The sale was refused: {refusal}." if refusal else ""
            view = read_managed(gateway, *symbols)
            if is_halted := bool(intents[1:]) and not switch_allows(gateway, buys=False):
                break
    except BaseException:
        for started in exits:
            _protect_rest(gateway, started)
        raise
    for started in exits:
        # A sale that the owner's halt interrupted needs no alert.
        if not (is_halted and _left_to_trade(gateway, view, started)):
            record_progress(gateway, view, started, causes.get(started.symbol, ""))
    for started in exits:
        if started.symbol in view.positions:
            _protect_rest(gateway, started, view if exits[1:] else None)
    return traded


def _obstacle(gateway: Gateway, view: BrokerView, symbol: str) -> str:
    """Returns why a sale could not go through now, so that its stops are left in place, or "" if it could."""
    if view.qty(symbol) > 0 and would_wash(gateway, view.orders_in(symbol)):
        return "Your own buy order in it bars the sale: cancel that at the broker."
    if gateway.lost_orders >= MAX_LOST_ORDERS and any(order.is_stop for order in view.orders_in(symbol)):
        return "New orders are not reaching the broker."
    return why_no_orders(gateway, symbol)


def _release_shares(gateway: Gateway, view: BrokerView, exits: list[e.ExitStarted]) -> BrokerView:
    """Cancels our working orders in these symbols, since the broker reserves shares for them."""
    symbols = [each.symbol for each in exits if _left_to_trade(gateway, view, each)]
    if not (ours := [o for o in view.orders if o.symbol in symbols and o.id in gateway.ledger.book.orders]):
        return view
    if all(order.is_stop for order in ours):
        gateway.broker.make_room()  # Wait for the rate limit now, while the stops still protect the shares.
    cancel(gateway, *ours)
    return read_managed(gateway, *symbols)


def record_progress(gateway: Gateway, view: BrokerView, started: e.ExitStarted, cause: str) -> None:
    ledger, symbol = gateway.ledger, started.symbol
    left, known = _left_to_trade(gateway, view, started), managed_by_fills(view, ledger.book, symbol)
    if not left and known > max(view.qty(symbol), started.keep_qty):
        left, cause = known - started.keep_qty, "The broker does not list them, yet no fill took them away."
    if not left:
        ledger.record(e.ExitFinished(symbol))
    if not left or ledger.book.alert("NOT_TRADABLE", symbol):
        ledger.clear("EXIT_UNFINISHED", symbol)
    elif not ledger.book.alert("CANCEL_STUCK", symbol):  # A stuck cancel has its own alert.
        text = f"The {started.reason} exit still has {plain(left)} {symbol} to trade. Each wake-up tries again."
        ledger.alert("EXIT_UNFINISHED", symbol, f"{text} {cause}".rstrip())


def _protect_rest(gateway: Gateway, started: e.ExitStarted, fresh: BrokerView | None = None) -> None:
    if started.reason != "containment":
        protect_or_contain(gateway, started.symbol, fresh)
    elif protect(gateway, started.symbol) == "impossible":
        leave_limit_sale(gateway, started.symbol)


def leave_limit_sale(gateway: Gateway, symbol: str) -> None:
    """Leaves a limit sale for shares that can get neither a stop nor a market sale, as in a trading halt."""
    view = read_managed(gateway, symbol)
    position, orders, asset = view.positions.get(symbol), view.orders_in(symbol), gateway.asset(symbol)
    if position and position.price and (qty := round_down(free_qty(position, orders), asset.qty_step)) > 0:
        price = round_down(below(position.price, gateway.limits.trailing_stop_pct or ZERO), asset.price_tick)
        request = OrderRequest(next_id(gateway, symbol, "containment"), symbol, "sell", "limit", qty, price)
        send(gateway, request, "containment", protective=True)


def _left_to_trade(gateway: Gateway, view: BrokerView, started: e.ExitStarted) -> Decimal:
    position = view.positions.get(started.symbol)
    if position is None or (position.qty < 0 and started.reason != "containment"):
        return ZERO
    held = abs(position.qty)
    if started.keep_qty:  # The broker's positions can lag our fills, and a partial sale must not be made twice.
        held = min(held, managed_by_fills(view, gateway.ledger.book, started.symbol))
    left = max(held - started.keep_qty, ZERO)
    if gateway.broker.venue.sells_odd_lots:
        return left
    asset = gateway.asset(position.symbol)
    left = round_down(left, asset.qty_step)
    return ZERO if left < asset.least(position.price) else left


def exit_request(gateway: Gateway, view: BrokerView, started: e.ExitStarted) -> OrderRequest | None:
    symbol = started.symbol
    position, orders = view.positions.get(symbol), view.orders_in(symbol)
    qty = _left_to_trade(gateway, view, started)
    # No new sale is sent while an earlier one is still working, since that one may yet fill.
    if not position or any(not order.is_stop and order.id in gateway.ledger.book.orders for order in orders):
        return None
    side: Side = "sell" if position.qty > 0 else "buy"
    if side == "sell":
        qty = min(qty, free_qty(position, orders))
    return OrderRequest(next_id(gateway, symbol, started.reason), symbol, side, "market", qty) if qty > 0 else None
