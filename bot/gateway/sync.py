"""Reads the broker and imports its fills, cash and corporate actions. This is also how a run recovers from a crash.

A broker's reads can trail its writes, so a difference from the ledger is believed only when it outlasts the lag.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from bot.core import events as e
from bot.core.errors import Unavailable
from bot.core.money import ZERO
from bot.core.orders import FINAL, Account, Activity, CashFlow, Execution, Order, Position, ShareMove, ShareSplit
from bot.gateway.announced_actions import book_announced, held_through_actions
from bot.gateway.context import Gateway
from bot.gateway.orders import observe, patiently, resolve
from bot.gateway.reorganizations import BrokerRead, import_moves
from bot.ledger.book import Book

Found = TypeVar("Found")
Doubt = tuple[str, Decimal]  # What differs between the broker and the ledger, and by how much.
MAX_LAGS_WAITED = 4
STRAY_CENTS = Decimal("0.05")
MAX_FEE_RATE = Decimal("0.00005")  # Regulatory fees on a sale have stayed well under this share of its value.


class BrokerView(Struct, frozen=True):
    positions: Mapping[str, Position]
    orders: Sequence[Order]  # Every order that may still fill, ours or not.
    # By symbol, the shares that orders show as filled but whose fills the ledger has not imported yet.
    unimported: dict[str, Decimal]
    history_read: bool
    waiting: Sequence[Activity] = ()  # The lines of a corporate action that is not yet complete.

    def qty(self, symbol: str) -> Decimal:
        position = self.positions.get(symbol)
        return position.qty if position else ZERO

    def orders_in(self, symbol: str) -> list[Order]:
        return [order for order in self.orders if order.symbol == symbol]


class AccountState(Struct, frozen=True):
    view: BrokerView
    account: Account
    differences: dict[str, Decimal]  # The broker's amount less the ledger's, by symbol. The key "" is cash.


def read_symbols(gateway: Gateway, *symbols: str) -> BrokerView:
    """Reads the broker until these symbols agree with the ledger or truly differ. Other symbols cause no wait."""

    def doubts(view: BrokerView) -> list[Doubt]:
        differences = (view.qty(s) - gateway.ledger.book.qty(s) - view.unimported.get(s, ZERO) for s in symbols)
        return [(symbol, difference) for symbol, difference in zip(symbols, differences, strict=True) if difference]

    return _settled(gateway, _read, doubts)


def read_account(gateway: Gateway) -> AccountState:
    """Reads the whole account, and returns it with its differences from the ledger."""
    found = _settled(gateway, _read_account_once, _doubts)
    if not gateway.broker.venue.applies_splits and found.view.history_read and not found.view.unimported:
        ledger, read = gateway.ledger, BrokerRead(found.view.positions, found.view.orders, found.view.waiting)
        before, symbols = ledger.seq, [*ledger.book.holdings, *(each.symbol for each in ledger.book.closed_lately)]
        book_announced(gateway, symbols, read, gateway.clock.now())
        if ledger.seq != before and found.differences:
            return _settled(gateway, _read_account_once, _doubts)
    return found


def _settled(gateway: Gateway, read: Callable[[Gateway], Found], doubts_in: Callable[[Found], list[Doubt]]) -> Found:
    """Rereads until each difference from the ledger has gone, or has lasted longer than the broker's read lag."""
    found = read(gateway)
    if gateway.lasting.issuperset(doubts := doubts_in(found)):
        return found
    clock, lag_s = gateway.clock, gateway.broker.venue.read_lag_s
    first_seen = dict.fromkeys(doubts, clock.now())
    for _ in patiently(gateway, MAX_LAGS_WAITED * lag_s):
        asked_at, found = clock.now(), read(gateway)
        for doubt in (doubts := doubts_in(found)):
            if (asked_at - first_seen.setdefault(doubt, clock.now())).total_seconds() >= lag_s:
                gateway.lasting.add(doubt)
        if gateway.lasting.issuperset(doubts):
            break
    return found


def _doubts(found: AccountState) -> list[Doubt]:
    if not found.differences and not found.view.unimported:
        return []
    return [*found.differences.items(), *((f"fills of {symbol}", qty) for symbol, qty in found.view.unimported.items())]


def _read_account_once(gateway: Gateway) -> AccountState:
    view, account, book = _read(gateway), gateway.broker.account(), gateway.ledger.book
    positions, holdings = view.positions, book.holdings
    differences = {
        symbol: position.qty - book.qty(symbol)
        for symbol, position in positions.items()
        if symbol not in holdings or holdings[symbol].qty != position.qty
    }
    if differences or len(holdings) != len(positions):
        differences.update({symbol: -holding.qty for symbol, holding in holdings.items() if symbol not in positions})
    if account.cash != book.cash and not _cash_agrees(gateway, account.cash):
        differences[""] = account.cash - book.cash
    return AccountState(view, account, differences)


def _cash_agrees(gateway: Gateway, cash: Decimal) -> bool:
    """Whether the broker's cash matches the ledger's, allowing for rounding and for fees charged but not yet listed."""
    book = gateway.ledger.book
    least, most = book.cash - book.rounding_allowance, book.cash + book.rounding_allowance
    if gateway.broker.venue.accrues_fees:
        sold = sum((change.cash for change in book.changes if change.qty < 0), ZERO)
        least -= max(book.accrued_fees, ZERO) + STRAY_CENTS + sold * MAX_FEE_RATE
        most += max(-book.accrued_fees, ZERO) + STRAY_CENTS
    return least <= cash <= most


def _read(gateway: Gateway) -> BrokerView:
    book = gateway.ledger.book
    if book.intents:
        resolve(gateway, [intent.request for intent in book.intents.values()])
    orders = working_orders(gateway)
    try:
        history_read, waiting = True, import_activities(gateway, orders)
    except Unavailable:
        # Unread activities block buys, but sales and stops need only positions and orders.
        history_read, waiting = False, []
    if gateway.broker.venue.read_lag_s:
        orders = [_with_imported_fills(book, order) for order in orders]
    positions, unimported = gateway.broker.positions(), _unimported(book, orders)
    return BrokerView(positions, orders, unimported, history_read, waiting)


def _with_imported_fills(book: Book, order: Order) -> Order:
    """Corrects an order whose filled quantity lags its fills, so that a fired stop does not count as protection."""
    tracked = book.orders.get(order.id)
    return (
        replace(order, filled_qty=tracked.imported_qty)
        if tracked and tracked.imported_qty > order.filled_qty
        else order
    )


def working_orders(gateway: Gateway) -> Sequence[Order]:
    """Returns the orders that may still fill. The broker's list can lag, so any of ours that it omits is looked up."""
    book, listed = gateway.ledger.book, gateway.broker.open_orders()
    working = [order.id for order in listed if order.status == "working"]
    if len(working) == len(listed) and working == list(book.orders):
        return listed
    orders = {order.id: order for order in listed}
    for order_id, tracked in book.orders.items():
        if order_id not in orders:
            # An order that is not found even by its id is assumed to be pending, since it may yet fill.
            kind = "stop" if tracked.purpose == "stop" else "market"
            unread = Order(
                order_id, tracked.client_id, tracked.symbol, tracked.side, kind, tracked.qty, ZERO, "pending"
            )
            orders[order_id] = gateway.broker.order_by_id(tracked.symbol, order_id) or unread
    for order in orders.values():
        if order.status in FINAL or order.id not in book.orders:
            orders[order.id] = observe(gateway, order)
    return [order for order in orders.values() if order.status not in FINAL and order.id not in book.seen]


def _unimported(book: Book, orders: Sequence[Order]) -> dict[str, Decimal]:
    filled = [(book.orders[o.id], o.filled_qty) for o in orders if o.filled_qty and o.id in book.orders]
    if book.awaited:
        filled += [(order, order.filled_qty) for order in book.awaited.values()]
    unimported: dict[str, Decimal] = {}
    for order, qty in filled:
        if (missing := qty - order.imported_qty) > 0:
            signed = missing if order.side == "buy" else -missing
            unimported[order.symbol] = unimported.get(order.symbol, ZERO) + signed
    return unimported


def import_activities(gateway: Gateway, orders: Sequence[Order]) -> list[Activity]:
    """Records the broker's new fills, cash and corporate actions. Returns the lines of incomplete actions."""
    book, positions = gateway.ledger.book, None
    fresh = [each for each in gateway.broker.activities(book.cursor) if each.id not in book.seen]

    def read_from(index: int) -> BrokerRead:
        nonlocal positions
        positions = _sure_positions(gateway) if positions is None else positions
        return BrokerRead(positions, orders, fresh[index:])

    for index, activity in enumerate(fresh):
        if isinstance(activity, ShareMove):
            if activity.id not in book.seen:
                import_moves(gateway, activity, read_from(index))
            continue
        # A missed split can trigger a stop, so the split is booked before that fill, or the sale would show a false
        # loss.
        if isinstance(activity, Execution) and (symbols := held_through_actions(gateway, activity)):
            book_announced(gateway, symbols, read_from(index), activity.at)
        _import(gateway, activity)
    return [activity for activity in fresh if activity.id not in book.seen]


def _sure_positions(gateway: Gateway) -> Mapping[str, Position]:
    """Reads the positions twice after the read lag, since a stale or missing one would look like a corporate action."""
    gateway.clock.sleep(gateway.broker.venue.read_lag_s)
    return {**gateway.broker.positions(), **gateway.broker.positions()}


def _import(gateway: Gateway, found: Execution | CashFlow | ShareSplit) -> None:
    ledger = gateway.ledger
    if isinstance(found, Execution):
        record_fill(gateway, found, _reason(gateway, found))
    elif isinstance(found, CashFlow):
        ledger.record(e.CashMoved(found.id, found.at, found.kind, found.amount, found.symbol))
    else:
        ledger.record(e.Reorganized((found.id,), found.at, "split", found.symbol, {found.symbol: found.added_qty}))


def record_fill(gateway: Gateway, fill: Execution, reason: str) -> None:
    ledger, by_owner = gateway.ledger, reason == "manual" and not gateway.broker.venue.hides_owners_holdings
    details = (fill.order_id, fill.symbol, fill.side, fill.qty, fill.price, fill.fee, reason, fill.fee_qty)
    ledger.record(e.Filled(fill.id, fill.at, *details, by_owner))
    if ledger.book.just_closed:
        ledger.record(ledger.book.just_closed)


def _reason(gateway: Gateway, execution: Execution) -> str:
    book, order_id = gateway.ledger.book, execution.order_id
    if not order_id:
        return "split"
    if order_id not in book.orders and order_id not in book.awaited:
        # A fill can be listed before its order, so wait for the order rather than take our fill for the owner's.
        for _ in patiently(gateway, gateway.broker.venue.read_lag_s):
            if order := gateway.broker.order_by_id(execution.symbol, order_id):
                observe(gateway, order)
                break
    tracked = book.orders.get(order_id) or book.awaited.get(order_id)
    return tracked.purpose if tracked else "manual"
