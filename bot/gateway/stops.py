"""Keeps a symbol's shares exactly covered by stops. A new stop is never below the floor, the price of the last one."""

from contextlib import suppress
from decimal import Decimal
from typing import Literal

from bot.core.errors import NotStored
from bot.core.events import StopsSwitched
from bot.core.money import CENT, ZERO, round_down, round_up
from bot.core.orders import FINAL, Order, OrderRequest, Position, bare_qty
from bot.gateway.announced_actions import has_old_levels
from bot.gateway.context import Gateway
from bot.gateway.orders import MAX_LOST_ORDERS, cancel, next_id, refusal_of, send
from bot.gateway.ownership import read_managed
from bot.gateway.reconcile import StopContext, is_orphaned, stop_fault, trailing_clears
from bot.gateway.sync import BrokerView
from bot.risk.prices import fall_pct

MAX_REFUSALS = 3
MAX_STEPS = 10
# `later` means that the broker is unreachable or takes no orders just now. Only `impossible` is a reason to sell.
Protection = Literal["done", "later", "impossible"]


def terms_now(gateway: Gateway) -> StopContext:
    return StopContext(gateway.limits, gateway.clock.now(), gateway.market_open())


def note_stops(gateway: Gateway) -> None:
    """Records whether trailing stops are on, since the ledger is also read without the policy."""
    if (is_on := gateway.limits.trailing_stop_pct is not None) != gateway.ledger.book.has_stops:
        gateway.ledger.record(StopsSwitched(is_on))
        # Push before any stop is cancelled: until the ledger is stored, a stop is the only proof of whose shares it
        # covers.
        if not is_on and gateway.ledger.book.holdings:
            gateway.ledger.commit(f"{gateway.profile}: stops are off")


def free_qty(position: Position, orders: list[Order]) -> Decimal:
    """Returns the shares that no working sale or stop has reserved."""
    return position.qty - sum((order.open_qty for order in orders if order.side == "sell"), ZERO)


def would_wash(gateway: Gateway, orders: list[Order]) -> bool:
    """Whether the owner has a working buy, for which the broker would refuse our sale or fixed stop as a wash trade."""
    ours = gateway.ledger.book.orders
    return gateway.broker.venue.refuses_wash and any(order.side == "buy" and order.id not in ours for order in orders)


def why_no_orders(gateway: Gateway, symbol: str) -> str:
    """Returns why the broker would refuse any order in this symbol, or "". A stop must not be cancelled then."""
    if not gateway.asset(symbol).tradable:
        return f"The broker does not trade {symbol} at present."
    return "The account is blocked." if gateway.broker.account().blocked else ""


def protect(gateway: Gateway, symbol: str, fresh: BrokerView | None = None) -> Protection:
    """Cancels and places stops until the desk's shares are exactly covered. The caller must check the switch.

    A batch passes the view that it has just read as `fresh`. It is ignored for a holding with a floor, whose new stop
    needs the latest price.
    """
    holding = gateway.ledger.book.holdings.get(symbol)
    fresh = None if holding and holding.floor else fresh
    refusals, lost, tried = 0, 0, set[str]()
    for _ in range(MAX_STEPS):
        view, fresh = fresh or read_managed(gateway, symbol), None
        position, orders = view.positions.get(symbol), view.orders_in(symbol)
        if position and position.market != gateway.calendar.market.name:
            return "done"  # An asset of another market is sold by `repair`, and gets no stop.
        if unwanted := [order for order in unwanted_orders(gateway, view, symbol) if order.id not in tried]:
            for order in unwanted:
                tried.add(order.id)
                # If git is down the old stop stays, and uncovered shares still get a new one.
                with suppress(NotStored):
                    # A stop's price is pushed before its cancel, as the next stop's floor, unless stops are off.
                    cancel(gateway, order, protective=not (order.is_stop and gateway.ledger.book.has_stops))
            continue
        if not position or not gateway.limits.trailing_stop_pct or (free := free_qty(position, orders)) <= 0:
            return "done"
        asset = gateway.asset(symbol)
        if not (qty := bare_qty(free, ZERO, asset.qty_step, asset.least(position.price))):
            return "done"
        if not asset.tradable or lost == MAX_LOST_ORDERS:
            return "later"
        if refusals == MAX_REFUSALS or not (request := stop_request(gateway, position, orders, qty)):
            return "later" if has_old_levels(gateway, symbol) else "impossible"
        stop = send(gateway, request, "stop", protective=True)
        if stop and stop.status not in FINAL:
            if stop.qty == qty and not _needs_replacing(gateway, stop, position):
                return "done"
            continue
        if stop or refusal_of(gateway, request) is not None:
            refusals += 1
            if not stop and why_no_orders(gateway, symbol):
                return "later"
        else:
            lost += 1
        gateway.store.keep_lease()
        gateway.clock.sleep(refusals + lost)
    return "later" if lost else "impossible"


def unwanted_orders(gateway: Gateway, view: BrokerView, symbol: str) -> list[Order]:
    """Our orders that must go: any buy or market sale left working, and stops that are orphaned, faulty or too many."""
    book, position, orders = gateway.ledger.book, view.positions.get(symbol), view.orders_in(symbol)
    ours = [order for order in orders if order.id in book.orders]
    if not ours or is_orphaned(view, book, symbol):
        return ours
    under_way = [o for o in ours if not (o.is_stop or o.is_limit_sale) or o.status == "cancelling"]
    if not position:  # The broker may have omitted the position by mistake, so its stops stay.
        return under_way
    terms, too_many = terms_now(gateway), free_qty(position, orders) < 0
    resting = [order for order in ours if order not in under_way]
    faulty = [o for o in resting if too_many or book.orders[o.id].cancelling or _needs_replacing(gateway, o, position)]
    if faulty and not too_many and would_wash(gateway, orders) and not _trail_can_keep_floor(gateway, position, terms):
        faulty = [order for order in faulty if book.orders[order.id].cancelling or book.orders[order.id].is_stale]
    return under_way + faulty if faulty and not why_no_orders(gateway, symbol) else under_way


def _needs_replacing(gateway: Gateway, stop: Order, position: Position) -> bool:
    """Whether the stop is faulty. It stays while a corporate action is unbooked, since its floor is then unknown."""
    fault = stop_fault(stop, position, gateway.ledger.book, terms_now(gateway))
    return bool(fault) and not has_old_levels(gateway, stop.symbol)


def _trail_can_keep_floor(gateway: Gateway, position: Position, terms: StopContext) -> bool:
    """Whether a trailing stop, the only kind allowed beside the owner's working buy, could start above the floor.

    After hours it could not be sure to, since it would start from the next open.
    """
    holding = gateway.ledger.book.holdings.get(position.symbol)
    return terms.market_open and not (holding and holding.floor and position.price and position.price <= holding.floor)


def stop_request(gateway: Gateway, position: Position, orders: list[Order], qty: Decimal) -> OrderRequest | None:
    """Returns a trailing stop, or a fixed stop at the floor if a trailing one would start below that.

    Returns None when the market is open and the price is already at or below the floor.
    """
    symbol, terms, widest = position.symbol, terms_now(gateway), gateway.limits.trailing_stop_pct
    assert widest
    client_id, holding = next_id(gateway, symbol, "stop"), gateway.ledger.book.holdings.get(symbol)
    if holding and holding.floor and not trailing_clears(holding.floor, position.price, terms):
        floor = round_up(holding.floor, gateway.asset(symbol).price_tick)
        if position.price and would_wash(gateway, orders):
            # Only a trailing stop is exempt from the wash-trade rule. It trails by half the distance to the floor, in
            # case the price falls before it is placed.
            trail_pct = min(round_down(fall_pct(position.price, floor) / 2, CENT), widest)
            # The wash-trade rule bars a sale too, so a stop below the floor is the only choice.
            if position.price <= floor:
                trail_pct = widest
            return OrderRequest(client_id, symbol, "sell", "trailing_stop", qty, trail_pct=max(trail_pct, CENT))
        if position.price is None or position.price > floor:
            return OrderRequest(client_id, symbol, "sell", "stop", qty, stop_price=floor)
        # A floor from before a corporate action that is not booked yet says nothing of today's price.
        if terms.market_open and not has_old_levels(gateway, symbol):
            return None
    return OrderRequest(client_id, symbol, "sell", "trailing_stop", qty, trail_pct=widest)
