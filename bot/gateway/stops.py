"""Keeps one symbol's shares exactly covered by stops, and never lowers a floor to do it."""

from contextlib import suppress
from decimal import Decimal

from bot.core.errors import NotStored
from bot.core.money import CENT, ZERO, round_down, round_up
from bot.core.orders import FINAL, Order, OrderRequest, Position
from bot.gateway.context import Gateway
from bot.gateway.orders import cancel, next_id, send
from bot.gateway.reconcile import StopContext, stop_fault, trailing_clears
from bot.gateway.sync import read_symbol
from bot.risk.prices import fall_pct

MAX_FAILURES = 3
MAX_STEPS = 8


def terms_now(gateway: Gateway) -> StopContext:
    return StopContext(gateway.limits, gateway.clock.now(), gateway.market_open())


def free_qty(position: Position, orders: list[Order]) -> Decimal:
    """Shares that no working sale or stop holds."""
    return position.qty - sum((order.open_qty for order in orders if order.side == "sell"), ZERO)


def would_wash(gateway: Gateway, orders: list[Order]) -> bool:
    """Whether a buy that is not ours to cancel bars a market sale and a fixed stop."""
    ours = gateway.ledger.book.orders
    return gateway.broker.venue.refuses_wash and any(order.side == "buy" and order.id not in ours for order in orders)


def protect(gateway: Gateway, symbol: str) -> bool:
    """False when shares are left that no stop could be placed on. The switch is the caller's business."""
    failures, tried = 0, set[str]()
    for _ in range(MAX_STEPS):
        view = read_symbol(gateway, symbol)
        position, orders = view.positions.get(symbol), view.orders_in(symbol)
        if position and (position.qty < 0 or position.market != gateway.calendar.market.name):
            return True  # Those are flattened, not protected.
        if unwanted := [order for order in _unwanted(gateway, position, orders) if order.id not in tried]:
            for order in unwanted:
                tried.add(order.id)
                with suppress(NotStored):  # Then that stop stays, and the shares beside it still get theirs.
                    cancel(gateway, order, protective=not order.is_stop)
            continue
        if not position or not (qty := _coverable(gateway, position, orders)):
            return True
        if failures == MAX_FAILURES or not (request := _stop_request(gateway, position, orders, qty)):
            return False
        stop = send(gateway, request, "stop", protective=True)
        if stop and stop.status not in FINAL:
            if stop.qty == qty and not stop_fault(stop, position, gateway.ledger.book, terms_now(gateway)):
                return True
        else:
            failures += 1
            gateway.clock.sleep(failures)
    return False


def _unwanted(gateway: Gateway, position: Position | None, orders: list[Order]) -> list[Order]:
    """Our orders that must go: any buy or sale left working, and stops that are faulty or too many."""
    book = gateway.ledger.book
    ours = [order for order in orders if order.id in book.orders]
    if not ours or (position and free_qty(position, orders) < 0):
        return ours
    terms = terms_now(gateway)
    return [
        order
        for order in ours
        if not order.is_stop
        or book.orders[order.id].cancelling
        or (position and stop_fault(order, position, book, terms))
    ]


def _coverable(gateway: Gateway, position: Position, orders: list[Order]) -> Decimal:
    if (free := free_qty(position, orders)) <= 0:
        return ZERO
    asset = gateway.asset(position.symbol)
    qty = round_down(free, asset.qty_step)
    return ZERO if qty < asset.least(position.price) else qty


def _stop_request(gateway: Gateway, position: Position, orders: list[Order], qty: Decimal) -> OrderRequest | None:
    """A trailing stop, unless that would start below the last stop. None when the price is already through it."""
    symbol, terms = position.symbol, terms_now(gateway)
    client_id, holding = next_id(gateway, symbol, "stop"), gateway.ledger.book.holdings.get(symbol)
    if holding and holding.floor and not trailing_clears(holding.floor, position.price, terms):
        floor = round_up(holding.floor, gateway.asset(symbol).price_tick)
        if position.price and would_wash(gateway, orders):
            # A trailing stop is exempt. Half the way to the floor leaves room for the price to move meanwhile.
            trail_pct = min(round_down(fall_pct(position.price, floor) / 2, CENT), terms.limits.trailing_stop_pct)
            if trail_pct > 0:
                return OrderRequest(client_id, symbol, "sell", "trailing_stop", qty, trail_pct=trail_pct)
        if position.price is None or position.price > floor:
            return OrderRequest(client_id, symbol, "sell", "stop", qty, stop_price=floor)
        if terms.market_open:
            return None
    return OrderRequest(client_id, symbol, "sell", "trailing_stop", qty, trail_pct=gateway.limits.trailing_stop_pct)
