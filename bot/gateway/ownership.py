"""Hides the owner's own holdings from the gateway, until a MANAGE line in control.md hands them over.

Whatever sells or protects works on a managed view, in which the owner's shares do not exist.
"""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from msgspec.structs import replace

from bot.core.control import Control
from bot.core.events import HandedOver, OwnerHolds
from bot.core.ids import read_id
from bot.core.money import ZERO
from bot.core.orders import Order, Position
from bot.gateway.context import Gateway
from bot.gateway.sync import AccountState, BrokerView, read_symbols
from bot.ledger.book import Book


def managed_by_fills(view: BrokerView, book: Book, symbol: str) -> Decimal:
    """What the desk holds according to its fills, whatever the broker's list of positions says."""
    return book.managed_qty(symbol) + view.unimported.get(symbol, ZERO)


def managed_qty(view: BrokerView, book: Book, symbol: str) -> Decimal:
    """How much of the broker's position is the desk's. It is negative for a short of the desk's own making."""
    held, owners, known = view.qty(symbol), book.owners_qty(symbol), managed_by_fills(view, book, symbol)
    if held == known + owners:
        return known
    if known < 0:
        return min(max(known, held - owners), ZERO)
    # A buy by the owner would be among the fills, so extra shares in a position that only the desk holds must come from
    # a corporate action, and are the desk's.
    if held > known > 0 and not owners and view.history_read and symbol not in book.daily.sold:
        return held
    stops = sum((order.open_qty for order in view.orders_in(symbol) if order.is_stop and order.id in book.orders), ZERO)
    return max(min(known, held), min(stops, held - owners), ZERO)


def managed_view(view: BrokerView, book: Book) -> BrokerView:
    """The account without the owner's shares, and without the owner's orders to sell those."""
    if not book.owed_to_owner and not view.unimported and _is_all_managed(view, book):
        return view
    positions, owners = {}, {}
    for symbol in dict.fromkeys((*view.positions, *book.owed_to_owner)):
        position, qty = view.positions.get(symbol), managed_qty(view, book, symbol)
        if position and qty == position.qty:
            positions[symbol] = position
            continue
        owners[symbol] = view.qty(symbol) - qty
        if qty and book.opening:
            positions[symbol] = replace(position or Position(symbol, qty, ZERO, None, book.opening.market), qty=qty)
    return replace(view, positions=positions, orders=list(_orders_beyond(owners, view, book))) if owners else view


def held_weights(found: AccountState, book: Book) -> dict[str, float]:
    """Each managed holding's share of the account's equity."""
    positions, equity = managed_view(found.view, book).positions, found.account.equity
    return {
        symbol: float(held.qty * (held.price or held.average_cost) / equity)
        for symbol, held in sorted(positions.items())
        if held.is_held and equity > 0
    }


def _is_all_managed(view: BrokerView, book: Book) -> bool:
    for symbol, position in view.positions.items():
        holding = book.holdings.get(symbol)
        if not holding or holding.owners_qty or holding.qty != position.qty:
            return False
    return True


def _orders_beyond(owners: dict[str, Decimal], view: BrokerView, book: Book) -> Iterator[Order]:
    for order in view.orders:
        if order.side == "buy" or order.id in book.orders or owners.get(order.symbol, ZERO) <= 0:
            yield order
            continue
        owners[order.symbol] -= order.open_qty
        if owners[order.symbol] < 0:
            yield replace(order, qty=order.filled_qty - owners[order.symbol])


def read_managed(gateway: Gateway, *symbols: str) -> BrokerView:
    """Reads the broker for these symbols, and returns the view without the owner's shares.

    A position that the broker omits is kept if it was listed earlier in this run and no fill has sold it. Its stop may
    have just been cancelled, so one bad response must not leave it unprotected.
    """
    book = gateway.ledger.book
    view = read_symbols(gateway, *symbols)
    for symbol in symbols:
        if position := view.positions.get(symbol):
            gateway.last_listed[symbol] = position
        elif (last := gateway.last_listed.get(symbol)) and (known := managed_by_fills(view, book, symbol)) > 0:
            qty = min(last.qty, known + book.owners_qty(symbol))
            view = replace(view, positions={**view.positions, symbol: replace(last, qty=qty)})
    return managed_view(view, book)


def owners_share(account: str, positions: Mapping[str, Position], orders: Iterable[Order]) -> dict[str, Decimal]:
    """Returns the owner's shares when there is no ledger: all of each position but those under one of our stops."""
    owners = {symbol: position.qty for symbol, position in positions.items()}
    for order in orders:
        if order.is_stop and owners.get(order.symbol, ZERO) > 0 and read_id(account, order.client_id):
            owners[order.symbol] = max(owners[order.symbol] - order.open_qty, ZERO)
    return owners


def found_at_opening(gateway: Gateway, positions: Mapping[str, Position]) -> list[OwnerHolds]:
    if not positions or gateway.broker.venue.hides_owners_holdings:
        return []
    owners = owners_share(gateway.account, positions, gateway.broker.open_orders())
    return [OwnerHolds(symbol, qty) for symbol, qty in owners.items() if qty]


def hand_over(gateway: Gateway, control: Control) -> bool:
    """Applies control.md's MANAGE lines, and returns whether any took effect.

    None does while the desk is PAUSED, so the owner can still remove a line.
    """
    if not control.handovers or control.switch == "PAUSED":
        return False
    ledger, before = gateway.ledger, gateway.ledger.seq
    for symbol in (*ledger.book.holdings, *ledger.book.owed_to_owner):
        if (qty := ledger.book.owners_qty(symbol)) and control.hands_over(gateway.profile, symbol):
            ledger.record(HandedOver(symbol, qty))
    return ledger.seq != before
