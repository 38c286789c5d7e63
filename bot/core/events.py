"""The ledger's events: facts in the past tense. This is a stored format; see docs/formats.md before changing it."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from bot.core.facts import BuyFacts, SellFacts, Violation
from bot.core.market import USD, ReorganizationKind
from bot.core.money import ONE, ZERO, cents
from bot.core.orders import CashKind, ExitReason, OrderRequest, Purpose, Side, Status
from bot.core.reviews import Period

Routine = Literal["premarket", "open", "midday", "close", "weekly", "monthly"]
# The alerts that an ACK line can settle.
ACCEPTABLE_ISSUES = frozenset({"CASH_MISMATCH", "POSITION_MISMATCH", "FOREIGN_ORDER", "NOT_TRADABLE"})
# The alerts whose text is the mistake in a file, and which end when the file is mended.
FILE_ALERTS = frozenset({"STRATEGY_FAILED", "PLAN_INVALID", "CONTROL_INVALID"})


class Thesis(Struct, frozen=True):
    """Why a buy was planned, and the levels at which code ends it."""

    plan_id: str
    text: str
    counterargument: str
    invalidation: str
    confidence: float
    exit_level: Decimal
    target: Decimal
    review_date: date

    def divided_by(self, divisor: Decimal, times: Decimal = ONE) -> "Thesis":
        """Returns this thesis with its price levels divided by a split's or spin-off's ratio."""
        return replace(self, exit_level=self.exit_level * times / divisor, target=self.target * times / divisor)


class ExitTerms(Struct, frozen=True, omit_defaults=True):
    """The exit limits and the shares held at the time of a buy, from which a report works out its sale prices."""

    loss_cut_pct: Decimal | None  # This and the trailing stop are None where the limit is off.
    trail_pct: Decimal | None
    held_qty: Decimal = ZERO
    held_cost: Decimal = ZERO


class Finding(Struct, frozen=True, omit_defaults=True):
    symbol: str
    rating: str  # An assessment's rating, or `failed`.
    confidence: float | None
    review_date: date | None
    stances: dict[str, str]  # Each role's last stance.
    stopped_by: str = ""  # The code of what kept a buy out of the plan, after the study.


class Event(Struct, frozen=True, tag=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class AccountOpened(Event, frozen=True):
    venue: str
    account: str  # A hash of the account's id, which is itself never stored.
    market: str
    day: date
    cash: Decimal
    equity: Decimal
    cursor: str
    positions: tuple[tuple[str, Decimal, Decimal], ...] = ()  # The symbol, quantity and average cost of each position.
    past_equity: tuple[tuple[date, Decimal], ...] = ()
    label: str = ""  # What the prices were, when they were not live: `backtest` or `synthetic`.
    transfers: tuple[tuple[datetime, Decimal], ...] = ()  # The deposits and withdrawals of the last days.
    benchmark_lacks_dividends: bool = False  # True if the data folder had no dividends for the benchmark.
    benchmark: str | None = None  # A backtest's benchmark if not the default, or "" if it had none.
    currency: str = USD  # Only a backtest can be in another currency.


class Briefed(Event, frozen=True):
    day: date
    sources: tuple[str, ...]  # The hash of each source that was fetched.
    symbols: tuple[str, ...]


class IdeasHeldBack(Event, frozen=True):
    """No new idea was researched, because these rules would have refused it."""

    day: date
    codes: tuple[str, ...]


class StrategyDecided(Event, frozen=True):
    """A portfolio's strategy gave its weights for the period, or None for no change."""

    day: date
    strategy: str  # Its name, and the start of the hash of its code and parameters.
    inputs_sha256: str  # A hash of the prices and holdings that it saw. Empty in a backtest.
    weights: dict[str, float] | None
    plan_sha256: str = ""  # In review mode, the plan that the owner must merge before the weights count.


class StateKept(Event, frozen=True):
    """What a strategy left in `market.state` at this day's decision."""

    day: date
    state: str | None  # JSON, or "" for no state. None if the strategy did not change it.


class WeightsSet(Event, frozen=True):
    """The shares of equity that the account has yet to reach: a strategy's weights, cut to the limits."""

    day: date
    weights: dict[str, float]
    given: date | None  # The day on which the strategy last returned weights.
    cuts: tuple[str, ...] = ()  # A sentence for each weight that a limit made smaller.


class Rebalanced(Event, frozen=True):
    """One wake-up has traded as far towards the weights as it could."""

    day: date
    done: tuple[str, ...]  # The symbols whose weights need no further trade.
    held_back: dict[str, str] = {}  # For each symbol that is short of its weight, the code of what stood in the way.
    reached: dict[str, float] | None = None  # Each holding's share of equity. None if nothing traded or was held back.


class TermsDropped(Event, frozen=True):
    """Another strategy has taken over, so the holdings lose their exit levels, targets and review dates."""

    day: date


class StopsSwitched(Event, frozen=True):
    """The policy has turned trailing stops off, or on again."""

    on: bool


class Researched(Event, frozen=True):
    day: date
    packet_id: str
    packet_sha256: str
    engine: str
    findings: tuple[Finding, ...]
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    calls: int = 0  # The number of model calls. Their tokens and cost follow.
    tokens: int = 0
    cost_usd: Decimal = ZERO
    risk_stances: dict[str, str] = {}  # Each risk analyst's last stance on the trader's ideas as a whole.


class PlanAdopted(Event, frozen=True):
    day: date
    plan_id: str
    plan_sha256: str
    engine: str
    intents: tuple[tuple[str, str], ...]  # The symbol and action of each intended trade.


class PlanVetoed(Event, frozen=True):
    day: date
    plan_id: str
    by: str
    intents: tuple[tuple[str, str], ...]


class BuyJudged(Event, frozen=True):
    day: date
    facts: BuyFacts
    violations: tuple[Violation, ...]
    thesis: Thesis | None
    terms: ExitTerms | None = None  # None in version 1 of the ledger.


class SellJudged(Event, frozen=True):
    day: date
    facts: SellFacts
    violations: tuple[Violation, ...]


class ExitStarted(Event, frozen=True):
    day: date
    symbol: str
    reason: Literal["probe"] | ExitReason
    keep_qty: Decimal
    detail: str
    plan_id: str = ""  # For a requested sale, the request's id.
    buy_back: float = 0  # The weight to hold again, if a portfolio sells only to pass a corporate action.


class RequestDropped(Event, frozen=True):
    """A SELL line will never be carried out."""

    id: str
    symbol: str
    why: str


class ExitFinished(Event, frozen=True):
    symbol: str


class OrderIntended(Event, frozen=True):
    request: OrderRequest
    purpose: Purpose


class OrderAccepted(Event, frozen=True):
    client_id: str
    order_id: str
    symbol: str
    side: Side
    qty: Decimal
    purpose: Purpose
    expires_at: datetime | None = None


class OrderNotPlaced(Event, frozen=True):
    client_id: str
    symbol: str
    cause: Literal["refused", "never_arrived", "id_taken", "withheld"]
    detail: str = ""


class CancelRequested(Event, frozen=True):
    order_id: str
    symbol: str
    floor: Decimal | None = None  # A cancelled stop's price. Its replacement must not be lower.


class OrderEnded(Event, frozen=True):
    order_id: str
    symbol: str
    status: Status
    filled_qty: Decimal
    floor: Decimal | None = None


class Filled(Event, frozen=True):
    id: str
    executed_at: datetime
    order_id: str
    symbol: str
    side: Side
    qty: Decimal
    price: Decimal
    fee: Decimal
    reason: str  # The order's purpose, `manual`, or `split` for cash in place of a fraction.
    fee_qty: Decimal = ZERO
    by_owner: bool = False  # Version 1 never set this, so its desks still manage shares bought by hand.


class OwnerHolds(Event, frozen=True):
    """Marks shares as the owner's: the account came with them, or no trade of the desk's explains them."""

    symbol: str
    qty: Decimal


class HandedOver(Event, frozen=True):
    """A MANAGE line gave the owner's shares to the desk."""

    symbol: str
    qty: Decimal


class CashMoved(Event, frozen=True):
    id: str
    executed_at: datetime
    kind: CashKind
    amount: Decimal
    symbol: str = ""


class SplitApplied(Event, frozen=True):
    """Only earlier releases wrote this event. It is read as a `Reorganized`."""

    id: str
    executed_at: datetime
    symbol: str
    added_qty: Decimal


class SplitMissed(Event, frozen=True):
    """The broker left shares as they were through a split or a spin-off, so the jump in their value is not real."""

    symbol: str
    ex_date: date
    ratio: Decimal  # What the action divides the price by.
    kind: ReorganizationKind = "split"
    paid_in: Decimal = ZERO  # The false jump in value, booked as a deposit to keep it out of returns.
    is_late: bool = False  # The position closed before the miss was known, so its result includes the jump.
    distorts: bool = False  # The jump was never measured, as in version 1, so the returns include it.


class Reorganized(Event, frozen=True):
    """The broker exchanged a holding's shares for others, for cash or for nothing, or moved shares in or out."""

    ids: tuple[str, ...]  # The ids of the broker's activities. Empty if only its positions showed the change.
    executed_at: datetime
    kind: ReorganizationKind
    symbol: str
    qty_changes: dict[str, Decimal]  # The change in each symbol's quantity.
    cash: Decimal = ZERO
    prices: dict[str, Decimal] = {}  # The prices just after the action, by which the cost is allocated.
    paid_in: Decimal = ZERO  # Value that came or went without being earned or lost.
    stale_stops: dict[str, Decimal] = {}  # The price, by order id, of each stop that the broker did not adjust.


class Corrected(Event, frozen=True):
    """The owner accepted the broker's figure in a mismatch: the cash, or a symbol's quantity and average cost."""

    issue: str
    symbol: str = ""
    qty: Decimal | None = None
    average_cost: Decimal = ZERO
    cash_change: Decimal = ZERO
    qty_change: Decimal = ZERO

    def worth(self, prices: dict[str, Decimal]) -> Decimal:
        """The change in equity that the correction makes. It counts as a deposit, never as profit."""
        return self.cash_change + self.qty_change * prices.get(self.symbol, self.average_cost)


class PositionClosed(Event, frozen=True):
    symbol: str
    opened: date
    closed: date
    invested: Decimal
    profit: Decimal  # The profit after fees, without dividends.
    reason: str
    plan_id: str = ""
    dividends: Decimal = ZERO  # The dividends received. Version 1 did not count them.
    bought_as: str = ""  # The symbol that was bought, if a corporate action has changed it since.

    @property
    def result(self) -> Decimal:
        return self.profit + self.dividends

    @property
    def return_pct(self) -> float | None:
        return float(100 * self.result / self.invested) if self.invested else None


class BalanceAsserted(Event, frozen=True):
    """The broker's cash and positions at a moment when the ledger agreed. Every replay checks them again."""

    cash: Decimal
    positions: dict[str, Decimal]
    accrued_fees: Decimal = ZERO  # Fees that the broker has taken from `cash` but not yet listed.


class DayClosed(Event, frozen=True):
    day: date
    cash: Decimal
    equity: Decimal
    prices: dict[str, Decimal]
    benchmark_close: Decimal | None
    benchmark_units: Decimal | None  # What the opening equity bought at the first open, with dividends reinvested.
    change: Decimal | None = None  # The change in equity since the previous close, less deposits.

    @property
    def benchmark_value(self) -> Decimal | None:
        return (
            cents(self.benchmark_close * self.benchmark_units)
            if self.benchmark_close and self.benchmark_units
            else None
        )


class PricesSeen(Event, frozen=True):
    """The holdings' prices and the stops, as the broker showed them in market hours. Only reports read it."""

    prices: dict[str, Decimal]
    stops: dict[str, Decimal]  # Each stop's price, by order id.


class ShockTripped(Event, frozen=True):
    day: date
    equity: Decimal
    last_equity: Decimal


class AlertRaised(Event, frozen=True):
    id: str  # The id that an ACK line names. It recurs only when an open alert is updated.
    code: str
    symbol: str
    text: str


class AlertCleared(Event, frozen=True):
    id: str
    code: str
    symbol: str


class Noted(Event, frozen=True):
    """A note for the journal. Unlike an alert, it is never cleared."""

    code: str
    text: str
    symbol: str = ""


class QueryAnswered(Event, frozen=True):
    query: str
    answer: str


class SetupChanged(Event, frozen=True):
    """From here on, results come from another `policy`, `strategy`, `model` or `prompts`."""

    day: date
    part: str
    value: str
    is_first: bool = False  # True for the first value recorded, which is not shown as a change.


class Reviewed(Event, frozen=True):
    routine: Routine
    period: Period
    before: Period | None  # The previous month's figures, in a monthly review.
    verdict: str  # The verdict on skill. Empty if no random pickers were run.
    proposals: tuple[str, ...]  # The titles of the proposals that the review drafted.
    notes: tuple[tuple[str, str], ...] = ()  # What follows the verdict, each as a label and its text.


class RoutineDone(Event, frozen=True):
    routine: Routine
    day: date


class RoutineMissed(Event, frozen=True):
    routine: Routine
    day: date
    cause: str = ""  # Why the runs in its window failed. Empty if there was no run.


class Checkpointed(Event, frozen=True):
    sha256: str


AnyEvent = (
    AccountOpened
    | Briefed
    | IdeasHeldBack
    | StrategyDecided
    | StateKept
    | WeightsSet
    | Rebalanced
    | TermsDropped
    | StopsSwitched
    | Researched
    | PlanAdopted
    | PlanVetoed
    | BuyJudged
    | SellJudged
    | ExitStarted
    | RequestDropped
    | ExitFinished
    | OrderIntended
    | OrderAccepted
    | OrderNotPlaced
    | CancelRequested
    | OrderEnded
    | Filled
    | OwnerHolds
    | HandedOver
    | CashMoved
    | SplitApplied
    | SplitMissed
    | Reorganized
    | Corrected
    | PositionClosed
    | BalanceAsserted
    | DayClosed
    | PricesSeen
    | ShockTripped
    | AlertRaised
    | AlertCleared
    | Noted
    | QueryAnswered
    | SetupChanged
    | Reviewed
    | RoutineDone
    | RoutineMissed
    | Checkpointed
)


class Entry(Struct, frozen=True):
    """One line of the ledger, without the hash that ends it."""

    v: int
    seq: int
    at: datetime
    event: AnyEvent
