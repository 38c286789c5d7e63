"""Records the broker's prices and stops in market hours, so that reports need not wait for the close."""

from contextlib import suppress

from bot.core.errors import Unavailable
from bot.core.events import PricesSeen
from bot.gateway.context import Gateway


def record_prices(gateway: Gateway) -> None:
    """Only after news of this session, so that a wake-up with nothing to do still commits nothing."""
    ledger, session = gateway.ledger, gateway.calendar.open_session(gateway.clock.now())
    if not session or not ledger.book.holdings or ledger.last_at < session.opens:
        return
    if isinstance(ledger.since(session.day)[-1].event, PricesSeen):
        return
    with suppress(Unavailable):  # Reports then go by the last prices that the ledger has, and give their date.
        positions, orders = gateway.broker.positions(), gateway.broker.open_orders()
        prices = {symbol: position.price for symbol, position in positions.items() if position.price}
        stops = {order.id: order.stop_price for order in orders if order.stop_price and order.id in ledger.book.orders}
        ledger.record(PricesSeen(prices, stops))
