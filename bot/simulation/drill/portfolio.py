"""A strategy of random weights, and the checks that a portfolio's orders at the broker follow those weights."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import TYPE_CHECKING

from bot.core.calendar import Calendar
from bot.core.money import ZERO
from bot.core.orders import OrderRequest
from bot.research.strategies.strategy import Strategy
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.faults import Process
from bot.simulation.drill.venue_spec import SECTORS

if TYPE_CHECKING:
    from bot.research.strategies.views import BookView, MarketView

LEEWAY = Decimal("0.02")  # The tolerance on a weight, since fees and unseen fills move the equity a little.
CAPS_ON_WEIGHTS = ("position_pct", "risk_at_stop_pct", "sector_pct", "cash_floor_pct")


class RandomWeights:
    """A strategy that ignores the limits, gives the same answer all day, and on some days asks for no change."""

    def __init__(self, seed: int, exchange: Exchange, calendar: Calendar) -> None:
        self._seed, self._exchange, self._calendar = seed, exchange, calendar
        self._first_day = calendar.shift(calendar.day_of(exchange.now), 1).day
        self.strategy = Strategy("drill", "drill", b"", frozenset({"weights"}), given=self)
        self._given: dict[date, dict[str, float]] = {}
        self._is_deciding = False
        self._decided_at = exchange.now
        self._fewest: dict[str, Decimal] = {}  # The fewest shares that each weight has called for at any moment.

    def weights(self, market: "MarketView", book: "BookView") -> dict[str, float] | None:
        random = Random(f"weights {self._seed} {market.day}")
        if market.day < self._first_day or (market.day > self._first_day and random.random() < 0.5):
            return None
        parts = {symbol: random.uniform(1, 3) for symbol in random.sample(list(SECTORS), random.randint(2, 5))}
        scale = random.choice((0.15, 0.35, 1, 1)) / sum(parts.values())
        self._given[market.day], self._is_deciding = {symbol: part * scale for symbol, part in parts.items()}, True
        self.note_prices()
        return self._given[market.day]

    def run_ended(self, now: datetime) -> None:
        if self._is_deciding:
            self._is_deciding, self._decided_at = False, now

    def note_prices(self) -> None:
        """Tracks the fewest shares that each weight has called for, as an interrupted sale is finished at any price."""
        exchange = self._exchange
        # A run cannot yet see money that the owner has only just paid in.
        seen = exchange.as_of(exchange.now - timedelta(seconds=exchange.spec.venue.read_lag_s))
        equity = min(exchange.equity(), exchange.equity(seen))
        for symbol, price in self._exchange.prices.items():
            for weight in self._in_force(symbol):
                wanted = weight * equity / price
                self._fewest[symbol] = min(wanted, self._fewest.get(symbol, wanted))

    def _in_force(self, symbol: str) -> list[Decimal]:
        """Returns today's weight, or else all earlier ones, since a crash can lose the latest decision."""
        today = self._given.get(self._calendar.day_of(self._exchange.now))
        return [Decimal(weights.get(symbol, 0)) for weights in ([today] if today else self._given.values())]

    def wrong_buy(self, request: OrderRequest, process: Process) -> Iterator[tuple[str, str]]:
        exchange, name, symbol = self._exchange, request.client_id, request.symbol
        working = sum(t.order.open_qty for t in exchange.live_in(symbol) if t.order.side == "buy" and not t.by_owner)
        after = exchange.truth.stakes[symbol].ours + working + request.qty
        most = max(self._in_force(symbol), default=ZERO) * exchange.equity() / exchange.prices[symbol]
        if after > most * (1 + LEEWAY):
            yield "OFF_WEIGHT", f"{name} makes {after} shares, where the weight calls for {most:.1f}"
        for fill in exchange.executions:
            if (fill.symbol, fill.side) == (symbol, "sell") and self._decided_at < fill.at < process.started:
                sale = exchange.tickets[fill.order_id]
                if not self._is_deciding and (sale.by_owner or purpose_of(sale.order.client_id) in "slr"):
                    yield "BOUGHT_BACK", f"{name} follows {sale.order.client_id}, with no new weight between"

    def wrong_sale(self, request: OrderRequest, process: Process) -> Iterator[tuple[str, str]]:
        exchange, name, symbol = self._exchange, request.client_id, request.symbol
        if process.has_bought:
            yield "BOUGHT_FIRST", f"{name} comes after a buy of the same run"
        self.note_prices()
        left = exchange.truth.stakes[symbol].ours - request.qty
        is_cut = any(getattr(exchange.spec.limits, cap) for cap in CAPS_ON_WEIGHTS)
        if not self._given or (not is_cut and left < self._fewest.get(symbol, ZERO) * (1 - LEEWAY)):
            yield "OFF_WEIGHT", f"{name} leaves {left} shares, which no weight has called for"


def purpose_of(client_id: str) -> str:
    """The letter in one of our ids: s for a stop, p planned, l a loss cut, c containment and r a request."""
    return client_id.rpartition("-")[2][0]
