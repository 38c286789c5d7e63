"""What is sent to a broker and what comes back, in our own words."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from bot.core.market import ReorganizationKind
from bot.core.money import CENT, ONE, ZERO, round_down, round_up

Side = Literal["buy", "sell"]
OrderType = Literal["limit", "market", "trailing_stop", "stop"]
ExitReason = Literal["planned", "invalidated", "take_profit", "loss_cut", "containment", "requested"]
Purpose = Literal["entry", "stop", "probe"] | ExitReason
# `pending` is not yet acknowledged, or a status that we do not know. `queued` waits for the market to open.
Status = Literal["pending", "queued", "working", "cancelling", "filled", "cancelled", "rejected"]
FINAL: frozenset[Status] = frozenset({"filled", "cancelled", "rejected"})
STOP_TYPES = frozenset({"trailing_stop", "stop"})


class Venue(Struct, frozen=True):
    """A broker's rules and timings, which the gateway allows for. How to call the broker is its adapter's job."""

    name: str
    applies_splits: bool
    # How long a new order may be missing from reads. Only then is "not found" believed.
    read_lag_s: float
    poll_s: float = 0.25
    fill_wait_s: float = 30
    cancel_wait_s: float = 20
    requotes: int = 0  # How many times a too-wide quote is fetched again, a second apart.
    refuses_wash: bool = False  # Whether a working buy bars a market sale or a fixed stop in its symbol.
    sells_odd_lots: bool = True  # Whether a whole position can be sold when it is no multiple of the step.
    accrues_fees: bool = False  # Whether fees can leave the cash before they are listed.
    hides_owners_holdings: bool = False  # Whether the positions listed are only what the desk's own orders bought.
    resets: str = ""  # For messages: why this broker may replace the account by itself.


class Account(Struct, frozen=True):
    cash: Decimal
    equity: Decimal
    last_equity: Decimal | None  # The equity at the previous close.
    blocked: bool = False


class Asset(Struct, frozen=True):
    market: str
    tradable: bool  # Active and tradable.
    qty_step: Decimal = ONE
    price_tick: Decimal = CENT
    min_value: Decimal = ZERO
    min_qty: Decimal = ZERO

    def least(self, price: Decimal | None) -> Decimal:
        """Returns the smallest quantity that the broker accepts in an order at this price."""
        by_value = round_up(self.min_value / price, self.qty_step) if self.min_value and price else ZERO
        return max(self.qty_step, self.min_qty, by_value)


class Position(Struct, frozen=True, omit_defaults=True):
    symbol: str
    qty: Decimal  # Negative for a short.
    average_cost: Decimal
    price: Decimal | None  # The last trade, never a quote.
    market: str
    least_qty: Decimal = ZERO  # The smallest order, if the broker enforces one even to close a position.

    @property
    def is_dust(self) -> bool:
        return self.least_qty > self.qty > ZERO

    @property
    def is_held(self) -> bool:
        """Whether this is a long position that is large enough to sell."""
        return self.qty > ZERO and self.qty >= self.least_qty


def bare_qty(held: Decimal, covered: Decimal, step: Decimal, least: Decimal = ZERO) -> Decimal:
    """Returns the shares that still need a stop, leaving out fractions and remainders too small to have one."""
    qty = round_down(held - covered, step)
    return qty if qty > 0 and qty >= least else ZERO


class OrderRequest(Struct, frozen=True, omit_defaults=True):
    """An order to send. Limit and market orders last for the day, and stops until they are cancelled."""

    client_id: str
    symbol: str
    side: Side
    type: OrderType
    qty: Decimal
    limit_price: Decimal | None = None
    trail_pct: Decimal | None = None
    stop_price: Decimal | None = None


class Order(Struct, frozen=True, omit_defaults=True):
    id: str
    client_id: str
    symbol: str
    side: Side
    type: str  # An OrderType, or the broker's word for a kind that we never send.
    qty: Decimal
    filled_qty: Decimal
    status: Status
    limit_price: Decimal | None = None
    trail_pct: Decimal | None = None
    stop_price: Decimal | None = None
    expires_at: datetime | None = None
    placed_at: datetime | None = None  # Set only by a broker whose stops can outlast a corporate action.

    @property
    def open_qty(self) -> Decimal:
        return self.qty - self.filled_qty

    @property
    def is_stop(self) -> bool:
        return self.side == "sell" and self.type in STOP_TYPES

    @property
    def is_limit_sale(self) -> bool:
        return self.side == "sell" and self.type == "limit"


class Execution(Struct, frozen=True, tag="execution"):
    id: str
    at: datetime
    order_id: str
    symbol: str
    side: Side
    qty: Decimal
    price: Decimal
    fee: Decimal = ZERO  # The fee paid in cash.
    fee_qty: Decimal = ZERO  # The fee paid in the asset bought.


CashKind = Literal["transfer", "dividend", "fee", "interest", "other", "unknown"]
NOT_EARNED: frozenset[str] = frozenset({"transfer", "unknown"})  # Cash or shares of these kinds are never profit.


class CashFlow(Struct, frozen=True, tag="cash"):
    id: str
    at: datetime
    kind: CashKind
    amount: Decimal
    symbol: str = ""


class ShareSplit(Struct, frozen=True, tag="split"):
    id: str
    at: datetime
    symbol: str
    added_qty: Decimal


class ShareMove(Struct, frozen=True, tag="shares"):
    """One line of the broker's record of a corporate action or a share transfer. An action can have several lines."""

    id: str
    at: datetime
    kind: ReorganizationKind
    symbol: str
    qty: Decimal  # Negative for shares taken away.
    cash: Decimal = ZERO
    group: str = ""  # An id that the lines of one action share, if the broker gives one.


Activity = Execution | CashFlow | ShareSplit | ShareMove


class AccountPast(Struct, frozen=True):
    """What an account did before the desk first used it."""

    cursor: str  # Pass this to `Broker.activities` to get only what happens from now on.
    # Past equity, rescaled so that deposits and withdrawals cause no rise or fall.
    daily_equity: list[tuple[date, Decimal]]
    transfers: tuple[tuple[datetime, Decimal], ...] = ()  # The deposits and withdrawals of the last days.
