"""The stand-in Alpaca with the product's clients pointed at it, all on one simulated clock."""

from datetime import UTC, datetime
from decimal import Decimal

from bot.adapters.brokers.alpaca import AlpacaBroker
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.live import LiveFeed
from bot.adapters.secrets import alpaca_keys
from bot.core.orders import OrderRequest
from tests.support.alpaca import Alpaca

TUESDAY_TEN = datetime(2026, 3, 3, 15, tzinfo=UTC)  # In New York.
HOUR_S, DAY_S = 3600, 86_400


class AlpacaRig:
    symbol, market_name, has_day_orders = "BRK.B", "stocks", True

    def __init__(self, proxy, start=TUESDAY_TEN):
        self.clock = SimulatedClock(start)
        self.alpaca = Alpaca(proxy, self.clock.now)
        self.market, self.books = self.alpaca.market, self.alpaca.books
        self.keys = alpaca_keys("cautious", self.books.env())
        self.broker = AlpacaBroker(self.keys, self.clock)

    def set_price(self, symbol, price):
        self.market.set_price(symbol, price)

    def feed(self, env=None):
        return LiveFeed(self.keys, self.clock, env or {})


def request(client_id, side, qty, type="market", symbol="AAPL", **prices):
    prices = {name: Decimal(str(value)) for name, value in prices.items()}
    return OrderRequest(client_id, symbol, side, type, Decimal(qty), **prices)
