"""What every gateway operation works with, for as long as the account's lease is held."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal

from msgspec import Struct, field

from bot.core.calendar import Calendar
from bot.core.control import Control
from bot.core.facts import Violation
from bot.core.market import Reorganization, Split
from bot.core.orders import Asset, Position
from bot.core.policy import Limits, Universe
from bot.core.ports import Broker, Clock, Feed, Store
from bot.core.switch import control_in_force
from bot.ledger.ledger import Ledger


class Gateway(Struct):
    profile: str
    account: str
    limits: Limits
    universe: Universe
    broker: Broker
    feed: Feed
    store: Store
    ledger: Ledger
    clock: Clock
    calendar: Calendar
    dry_run: bool = False
    in_batch: bool = False
    # Differences from the broker that outlasted its read lag in this run, and so are real.
    lasting: set[tuple[str, Decimal]] = field(default_factory=set)
    # The corporate actions that the feed has listed, by the day it was asked and by symbol. A backtest spans many days.
    announced: dict[date, dict[str, list[Split | Reorganization]]] = field(default_factory=dict)
    last_listed: dict[str, Position] = field(default_factory=dict)  # Each position as this run last saw it.
    stuck_cancels: set[str] = field(default_factory=set)  # Orders that this run has already waited for in vain.
    shorting_confirmed_off: bool = False
    lost_orders: int = 0  # How many orders in a row have failed to reach the broker.

    def today(self) -> date:
        return self.calendar.day_of(self.clock.now())

    def market_open(self) -> bool:
        return self.broker.seconds_to_close() is not None

    def control(self) -> Control:
        """The switch as it stands on main now. Each operation starts by reading it."""
        self.store.refresh()
        return control_in_force(self.store, self.profile)

    @contextmanager
    def batch(self, is_batch: bool = True) -> Iterator[None]:
        """In a batch, protection is pushed with the next order and not on its own."""
        before, self.in_batch = self.in_batch, self.in_batch or is_batch
        try:
            yield
        finally:
            self.in_batch = before

    def asset(self, symbol: str) -> Asset:
        """An asset that the broker no longer lists cannot be traded."""
        market = self.calendar.market
        return self.broker.asset(symbol) or Asset(market.name, False, market.qty_step)


class Outcome(Struct, frozen=True):
    """What came of an entry or an exit. With violations, it was blocked."""

    symbol: str
    side: str
    qty: Decimal
    filled_qty: Decimal
    violations: tuple[Violation, ...] = ()
    limit_price: Decimal | None = None
