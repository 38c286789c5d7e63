"""The state that replaying the ledger gives. `replay` and the accounting that it calls change it.

It holds no set, so that it encodes the same in every process.
"""

from datetime import date, datetime, timedelta
from decimal import Decimal

from msgspec import Struct, field

from bot.core.calendar import DAY
from bot.core.events import (
    AccountOpened,
    DayClosed,
    ExitStarted,
    ExitTerms,
    OrderIntended,
    PositionClosed,
    Reorganized,
    SplitMissed,
    Thesis,
)
from bot.core.market import MARKETS
from bot.core.money import ONE, ZERO, cents
from bot.core.orders import Purpose, Side, bare_qty
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.policy import Limits

MAX_ATTEMPTS = 2
YEAR = timedelta(days=365)
APPLIED_LATE = timedelta(days=30)


def rebased(earlier: Decimal, equity: Decimal, paid_in: Decimal) -> Decimal:
    """An earlier equity, scaled so that `equity` is as far below it as it would be had no money been moved."""
    return cents(earlier * equity / (equity - paid_in)) if equity > paid_in else equity


class Holding(Struct):
    opened: date
    qty: Decimal = ZERO
    cost: Decimal = ZERO  # Of the shares still held, with the fees paid to buy them.
    invested: Decimal = ZERO
    profit: Decimal = ZERO
    thesis: Thesis | None = None
    review_date: date | None = None
    floor: Decimal | None = None  # The highest price of a stop that we gave up.
    bought_as: str = ""  # The symbol that was bought, if a corporate action has changed it since.
    dividends: Decimal = ZERO
    owners_qty: Decimal = ZERO  # The part of `qty` that the desk must leave alone.
    # The managed shares' average cost over that of all. As a ratio, it holds through any corporate action.
    managed_cost_ratio: Decimal = ONE

    @property
    def average_cost(self) -> Decimal:
        return self.cost / self.qty

    @property
    def managed_qty(self) -> Decimal:
        return self.qty - self.owners_qty

    @property
    def managed_cost(self) -> Decimal:
        """The average cost of the managed shares, from which the loss cut is measured."""
        return self.average_cost * self.managed_cost_ratio


class TrackedOrder(Struct):
    client_id: str
    symbol: str
    side: Side
    qty: Decimal
    purpose: Purpose
    expires_at: datetime | None
    cancelling: bool = False
    is_stale: bool = False  # A stop whose price is still that of the shares before a corporate action.
    imported_qty: Decimal = ZERO
    filled_qty: Decimal = ZERO  # Known once it has ended.
    ended_at: datetime | None = None


class Attempts(Struct):
    """One symbol's entry on one day. The first order fixes its size, whatever a plan says later."""

    wanted: Decimal | None = None
    placed: int = 0
    refused: int = 0
    filled: Decimal = ZERO

    def place(self, qty: Decimal) -> None:
        self.placed, self.wanted = self.placed + 1, self.wanted or qty

    @property
    def finished(self) -> bool:
        return self.placed + self.refused >= MAX_ATTEMPTS or (self.wanted is not None and self.filled >= self.wanted)


class Daily(Struct):
    day: date
    bought: dict[str, Decimal] = field(default_factory=dict)
    sold: dict[str, Decimal] = field(default_factory=dict)
    deployed: Decimal = ZERO
    entries: dict[str, Attempts] = field(default_factory=dict)
    refusals: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)  # Symbol to plan id and codes.
    refused_sales: dict[str, tuple[str, ...]] = field(default_factory=dict)
    planned_exits: dict[str, str] = field(default_factory=dict)  # Symbol to plan id.
    sources: list[str] = field(default_factory=list)
    packets: list[str] = field(default_factory=list)
    plan_sha256: str = ""
    shock_tripped: bool = False
    held_back: dict[str, str] = field(default_factory=dict)  # As the last rebalance found them.


class Alert(Struct):
    id: str
    code: str
    symbol: str
    text: str
    since: datetime
    accepted: bool = False


class Movement(Struct):
    """A movement since the last snapshot, kept so that a late snapshot can leave it out."""

    day: date
    symbol: str
    qty: Decimal
    cash: Decimal
    paid_in: Decimal = ZERO  # The part of its value that was neither earned nor lost.


class KeptState(Struct, frozen=True):
    """A strategy's `market.state` in JSON, before and after its decision of `day`."""

    day: date = date.min
    before: str = ""
    after: str = ""


class Book(Struct):
    opening: AccountOpened | None = None
    opened_at: datetime | None = None
    cash: Decimal = ZERO
    # A fill that is not a whole number of cents may be rounded the other way by the broker: a cent for each.
    rounding_allowance: Decimal = ZERO
    accrued_fees: Decimal = ZERO  # What the broker's cash was last seen to lack, for fees that it had not listed.
    realised: Decimal = ZERO
    dividends: Decimal = ZERO
    holdings: dict[str, Holding] = field(default_factory=dict)
    # The owner's shares in a position that a late sale of the desk's has emptied.
    owed_to_owner: dict[str, Decimal] = field(default_factory=dict)
    was_shared: bool = False  # Whether the owner has ever had shares in the account.

    intents: dict[str, OrderIntended] = field(default_factory=dict)  # By client id, until the outcome is known.
    orders: dict[str, TrackedOrder] = field(default_factory=dict)  # Working, by order id.
    awaited: dict[str, TrackedOrder] = field(default_factory=dict)  # Ended, with fills still to import.
    counts: dict[str, int] = field(default_factory=dict)
    exits: dict[str, ExitStarted] = field(default_factory=dict)
    theses: dict[str, Thesis] = field(default_factory=dict)  # Approved, and waiting for a fill.
    cursor: str = ""
    cursor_at: datetime | None = None
    seen: dict[str, datetime] = field(default_factory=dict)  # Recent activities and ended orders, oldest first.

    daily: Daily = field(default_factory=lambda: Daily(date.min))
    opened_on: dict[str, date] = field(default_factory=dict)
    researched_on: dict[str, date] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)  # Wanted by a strategy, and not yet reached.
    weights_given: date | None = None  # When the strategy last returned weights.
    decided_on: date | None = None  # When it last answered at all.
    plan_for_review: str = ""  # The hash of the only plan that a portfolio may adopt.
    state: KeptState = KeptState()
    has_stops: bool = True
    last_bought_on: date | None = None
    refusals_since_buy: dict[str, int] = field(default_factory=dict)
    just_closed: PositionClosed | None = None
    closed_lately: list[PositionClosed] = field(default_factory=list)
    missed_splits: list[SplitMissed] = field(default_factory=list)
    reorganized_lately: list[Reorganized] = field(default_factory=list)

    peaks: list[tuple[date, Decimal]] = field(default_factory=list)  # Each higher than all that follow it.
    changes: list[Movement] = field(default_factory=list)
    transfers: list[tuple[datetime, Decimal]] = field(default_factory=list)  # Money paid in over the last days.
    last_close: DayClosed | None = None
    last_benchmark: tuple[date, Decimal] | None = None  # The day and the units.
    settled: dict[str, date] = field(default_factory=dict)  # Each routine's last day, done or missed.
    alerts: dict[str, Alert] = field(default_factory=dict)
    answered: list[str] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)  # The ids of SELL lines that were carried out or dropped.
    setup: dict[str, str] = field(default_factory=dict)

    @property
    def is_portfolio(self) -> bool:
        """Whether the profile last ran as a portfolio, which holds a strategy's weights with no debate."""
        return self.setup.get("model") == WEIGHTS_ENGINE

    def on(self, day: date) -> Daily:
        return self.daily if self.daily.day == day else Daily(day)

    def state_on(self, day: date) -> str:
        """A decision that is asked for again, on its day or for want of a review, starts from the same state."""
        return self.state.before if day <= self.state.day or self.plan_for_review else self.state.after

    def qty(self, symbol: str) -> Decimal:
        holding = self.holdings.get(symbol)
        return holding.qty if holding else ZERO

    def owners_qty(self, symbol: str) -> Decimal:
        holding = self.holdings.get(symbol)
        return holding.owners_qty if holding else self.owed_to_owner.get(symbol, ZERO)

    def managed_qty(self, symbol: str) -> Decimal:
        return self.qty(symbol) - self.owners_qty(symbol)

    def exit_terms(self, symbol: str, limits: Limits) -> ExitTerms:
        held = (holding.qty, holding.cost) if (holding := self.holdings.get(symbol)) and holding.qty > 0 else ()
        return ExitTerms(limits.loss_cut_pct, limits.trailing_stop_pct, *held)

    def written_off(self, symbol: str) -> bool:
        """Whether a holding counts for nothing while it has no price: it is the owner's, or the owner accepts that."""
        alert = self.alert("NOT_TRADABLE", symbol)
        return alert.accepted if alert else bool(self.owners_qty(symbol) and not self.managed_qty(symbol))

    def count(self, symbol: str, purpose: Purpose) -> int:
        return self.counts.get(f"{symbol} {purpose}", 0)

    def alert(self, code: str, symbol: str = "") -> Alert | None:
        return self.alerts.get(f"{code} {symbol}")

    def opened_this_week(self, today: date) -> set[str]:
        monday = today - today.weekday() * DAY
        return {symbol for symbol, day in self.opened_on.items() if day >= monday}

    def paid_in(self, until: date = date.max) -> Decimal:
        """The value that has come in since the last snapshot without being earned, less what has gone out."""
        return sum([change.paid_in for change in self.changes if change.paid_in and change.day <= until], ZERO)

    def high_water(self, today: date, reset: date | None, equity: Decimal | None = None) -> Decimal | None:
        """The highest daily equity of the last year. None when a reset leaves no day to go by.

        It is scaled for the money moved since, by `equity` or else by the last snapshot's.
        """
        since = max(today - YEAR, reset) if reset else today - YEAR
        for day, peak in self.peaks:
            if day >= since:
                if self.transfers and (moved := self.paid_in()):
                    return rebased(peak, self.peaks[-1][1] + moved if equity is None else equity, moved)
                return peak
        return None

    def at_close_of(self, day: date) -> tuple[Decimal, dict[str, Decimal]]:
        """Cash and quantities at the end of a day that has no snapshot yet."""
        cash, held = self.cash, {symbol: holding.qty for symbol, holding in self.holdings.items()}
        for change in self.changes:
            if change.day > day:
                cash -= change.cash
                if change.qty and not (left := held.pop(change.symbol, ZERO) - change.qty).is_zero():
                    held[change.symbol] = left
        return cash, held

    def missed_a_split(self, symbol: str, opened: date, closed: date) -> bool:
        """Whether the broker failed to apply one while this position was held, which distorts its result."""
        uncorrected = (each for each in self.missed_splits if each.distorts or each.is_late)
        return any(each.symbol == symbol and opened < each.ex_date <= closed for each in uncorrected)

    def missed_split(self, symbol: str, day: date) -> SplitMissed | None:
        """One of the last days that was booked as missed, and that the broker may yet apply."""
        recent = (each for each in self.missed_splits if each.symbol == symbol and day - each.ex_date <= APPLIED_LATE)
        return next((each for each in recent if each.paid_in or each.distorts), None)

    def distorted_by(self) -> list[str]:
        """The symbols of missed splits whose jumps could not be kept out of the returns."""
        return sorted({each.symbol for each in self.missed_splits if each.distorts})

    def unfinished(self) -> bool:
        """Whether a run stopped short: an order is unresolved or working, or shares have no stop."""
        if self.intents or self.awaited:
            return True
        covered = dict.fromkeys(self.holdings, ZERO)
        for order in self.orders.values():
            if order.purpose != "stop" or order.cancelling or order.symbol not in covered:
                return True
            covered[order.symbol] += order.qty - order.imported_qty
        return any(
            qty != holding.managed_qty and self._needs_stop_work(symbol, holding.managed_qty, qty)
            for (symbol, qty), holding in zip(covered.items(), self.holdings.values(), strict=True)
        )

    def _needs_stop_work(self, symbol: str, managed: Decimal, covered: Decimal) -> bool:
        assert self.opening
        # The ledger cannot tell what the owner's own stop covers, and no run can help what cannot be traded.
        if self.alert("FOREIGN_ORDER", symbol) or self.alert("NOT_TRADABLE", symbol):
            return False
        if not self.has_stops:
            return covered > 0
        return covered > max(managed, ZERO) or bool(bare_qty(managed, covered, MARKETS[self.opening.market].qty_step))
