"""The state and services that gateway operations share while a run holds the account's lease."""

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
    # Differences between the broker and the ledger that outlasted the broker's read lag in this run, and so are real.
    lasting: set[tuple[str, Decimal]] = field(default_factory=set)
    # A cache of the feed's corporate actions by day and symbol. The day is in the key because a backtest spans many.
    announced: dict[date, dict[str, list[Split | Reorganization]]] = field(default_factory=dict)
    last_listed: dict[str, Position] = field(default_factory=dict)  # Each position as this run last saw it.
    stuck_cancels: set[str] = field(default_factory=set)  # Ids of orders whose cancel has timed out in this run.
    shorting_confirmed_off: bool = False
    lost_orders: int = 0  # How many orders in a row have failed to reach the broker.

    def today(self) -> date:
        return self.calendar.day_of(self.clock.now())

    def market_open(self) -> bool:
        return self.broker.seconds_to_close() is not None

    def control(self) -> Control:
        """Fetches main and returns control.md as it stands, so that each operation obeys the latest switch."""
        self.store.refresh()
        return control_in_force(self.store, self.profile)

    @contextmanager
    def batch(self, is_batch: bool = True) -> Iterator[None]:
        """Within this block, a protective order needs no git push of its own, and is stored with the next push."""
        before, self.in_batch = self.in_batch, self.in_batch or is_batch
        try:
            yield
        finally:
            self.in_batch = before

    def asset(self, symbol: str) -> Asset:
        """Returns the broker's trading terms for a symbol, or an untradable asset if the broker no longer lists it."""
        market = self.calendar.market
        return self.broker.asset(symbol) or Asset(market.name, False, market.qty_step)


class Outcome(Struct, frozen=True):
    """The result of one buy or sale. If there are `violations`, the rules refused it and nothing was sent."""

    symbol: str
    side: str
    qty: Decimal
    filled_qty: Decimal
    violations: tuple[Violation, ...] = ()
    limit_price: Decimal | None = None
