"""Records the broker's prices and stops, so that reports need not guess them or wait for the close."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

from bot.core.errors import Unavailable
from bot.core.events import PricesSeen
from bot.core.orders import Order
from bot.gateway.context import Gateway
from bot.gateway.sync import BrokerView
from bot.ledger.ledger import Ledger


def record_prices(gateway: Gateway, view: BrokerView | None) -> None:
    """Records the holdings' prices and stops, but only if today's session has already added to the ledger.

    A wake-up with nothing to do therefore commits nothing. Passing a recent `view` saves reading the broker again.
    """
    ledger, session = gateway.ledger, gateway.calendar.open_session(gateway.clock.now())
    if not session or not ledger.book.holdings or ledger.last_at < session.opens:
        return
    if isinstance(last := ledger.since(session.day)[-1].event, PricesSeen) and last.prices:
        return
    with suppress(Unavailable):  # Reports then go by the last prices that the ledger has, and give their date.
        positions = view.positions if view else gateway.broker.positions()
        orders = view.orders if view else gateway.broker.open_orders()
        prices = {symbol: position.price for symbol, position in positions.items() if position.price}
        if prices:
            ledger.record(PricesSeen(prices, _stop_prices(ledger, orders)))


def record_stops(ledger: Ledger, orders: Iterable[Order]) -> None:
    """Records the stops' prices after a close, since the snapshot does not show how far they have trailed up."""
    if stops := _stop_prices(ledger, orders):
        ledger.record(PricesSeen({}, stops))


def _stop_prices(ledger: Ledger, orders: Iterable[Order]) -> dict[str, Decimal]:
    return {order.id: order.stop_price for order in orders if order.stop_price and order.id in ledger.book.orders}
