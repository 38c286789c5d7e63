"""The book: the state that replaying the ledger gives. Only `replay.py` and the modules that it calls change it.

It contains no Python set, so that it encodes to the same bytes in every process.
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
    """Scales an earlier equity for a deposit or withdrawal, so that the move to `equity` shows only performance."""
    return cents(earlier * equity / (equity - paid_in)) if equity > paid_in else equity


class Holding(Struct):
    opened: date
    qty: Decimal = ZERO
    cost: Decimal = ZERO  # The total cost of the shares still held, including the fees paid to buy them.
    invested: Decimal = ZERO
    profit: Decimal = ZERO
    thesis: Thesis | None = None
    review_date: date | None = None
    floor: Decimal | None = None  # The highest price of any cancelled stop. No new stop may be lower.
    bought_as: str = ""  # The symbol that was bought, if a corporate action has changed it since.
    dividends: Decimal = ZERO
    owners_qty: Decimal = ZERO  # The part of `qty` that is the owner's own, which the desk never trades.
    # The average cost of the desk's shares divided by that of all shares. A ratio needs no adjusting for a split.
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
    filled_qty: Decimal = ZERO  # Set only when the order has ended.
    ended_at: datetime | None = None


class Attempts(Struct):
    """The attempts to buy one symbol on one day. The first order fixes `wanted`, even if the plan is edited."""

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
    # By symbol, the plan id and the codes of the last refused buy.
    refusals: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)
    refused_sales: dict[str, tuple[str, ...]] = field(default_factory=dict)
    planned_exits: dict[str, str] = field(default_factory=dict)  # By symbol, the id of the plan whose sale was started.
    sources: list[str] = field(default_factory=list)
    packets: list[str] = field(default_factory=list)
    plan_sha256: str = ""
    shock_tripped: bool = False
    held_back: dict[str, str] = field(default_factory=dict)  # By symbol, the code that kept it from its weight.


class Alert(Struct):
    id: str
    code: str
    symbol: str
    text: str
    since: datetime
    accepted: bool = False


class Movement(Struct):
    """A change in cash or shares since the last daily snapshot, kept so that a late snapshot can exclude it."""

    day: date
    symbol: str
    qty: Decimal
    cash: Decimal
    paid_in: Decimal = ZERO  # The part that is neither profit nor loss, such as a deposit.


class KeptState(Struct, frozen=True):
    """A strategy's `market.state` in JSON, before and after its decision of `day`."""

    day: date = date.min
    before: str = ""
    after: str = ""


class Book(Struct):
    opening: AccountOpened | None = None
    opened_at: datetime | None = None
    cash: Decimal = ZERO
    # How far the broker's cash may differ by rounding: a cent for each fill whose value is not whole cents.
    rounding_allowance: Decimal = ZERO
    accrued_fees: Decimal = ZERO  # Fees that the broker had charged but not yet listed, at the last close.
    realised: Decimal = ZERO
    dividends: Decimal = ZERO
    holdings: dict[str, Holding] = field(default_factory=dict)
    # The owner's shares that a late sale by the desk sold by mistake, leaving no holding. They are bought back.
    owed_to_owner: dict[str, Decimal] = field(default_factory=dict)
    ever_shared: list[str] = field(default_factory=list)  # The symbols in which the owner has ever had shares.

    # Orders about to be sent, by client id, until the outcome is known.
    intents: dict[str, OrderIntended] = field(default_factory=dict)
    orders: dict[str, TrackedOrder] = field(default_factory=dict)  # Our working orders, by the broker's order id.
    awaited: dict[str, TrackedOrder] = field(default_factory=dict)  # Ended orders whose fills are not all imported.
    counts: dict[str, int] = field(default_factory=dict)
    exits: dict[str, ExitStarted] = field(default_factory=dict)
    theses: dict[str, Thesis] = field(default_factory=dict)  # The theses of approved buys that have not filled yet.
    cursor: str = ""
    cursor_at: datetime | None = None
    # The ids of recent activities and ended orders, oldest first, so that none is imported twice.
    seen: dict[str, datetime] = field(default_factory=dict)

    daily: Daily = field(default_factory=lambda: Daily(date.min))
    opened_on: dict[str, date] = field(default_factory=dict)
    researched_on: dict[str, date] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)  # The strategy's target weights that are not yet reached.
    weights_given: date | None = None  # When the strategy last returned weights.
    decided_on: date | None = None  # When the strategy last answered, even with "no change".
    plan_for_review: str = ""  # The hash of the portfolio's plan that awaits review. No other plan may be adopted.
    state: KeptState = KeptState()
    has_stops: bool = True
    last_bought_on: date | None = None
    refusals_since_buy: dict[str, int] = field(default_factory=dict)
    just_closed: PositionClosed | None = None
    closed_lately: list[PositionClosed] = field(default_factory=list)
    missed_splits: list[SplitMissed] = field(default_factory=list)
    reorganized_lately: list[Reorganized] = field(default_factory=list)

    # Daily equities that no later day has matched. The first is the high-water mark.
    peaks: list[tuple[date, Decimal]] = field(default_factory=list)
    changes: list[Movement] = field(default_factory=list)
    transfers: list[tuple[datetime, Decimal]] = field(default_factory=list)  # Recent deposits and withdrawals.
    last_close: DayClosed | None = None
    # The last day with a benchmark close, and the benchmark units held.
    last_benchmark: tuple[date, Decimal] | None = None
    settled: dict[str, date] = field(default_factory=dict)  # The last day on which each routine was done or missed.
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
        """Returns the strategy's state for a decision on `day`.

        A repeated or unapproved decision does not advance it.
        """
        return self.state.before if day <= self.state.day or self.plan_for_review else self.state.after

    def qty(self, symbol: str) -> Decimal:
        holding = self.holdings.get(symbol)
        return holding.qty if holding else ZERO

    def owners_qty(self, symbol: str) -> Decimal:
        holding = self.holdings.get(symbol)
        return holding.owners_qty if holding else self.owed_to_owner.get(symbol, ZERO)

    def note_shared(self, symbol: str) -> None:
        if symbol not in self.ever_shared:
            self.ever_shared.append(symbol)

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

        The peak is scaled for deposits and withdrawals since the last snapshot, against `equity` if that is given.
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
        """Whether the broker missed a split while this position was held, which distorts the position's result."""
        uncorrected = (each for each in self.missed_splits if each.distorts or each.is_late)
        return any(each.symbol == symbol and opened < each.ex_date <= closed for each in uncorrected)

    def missed_split(self, symbol: str, day: date) -> SplitMissed | None:
        """Returns a recent corporate action that was booked as missed, and that the broker may yet apply."""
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
        # Neither case is work for a run: the owner's own stop may cover the shares, or they cannot be traded at all.
        if self.alert("FOREIGN_ORDER", symbol) or self.alert("NOT_TRADABLE", symbol):
            return False
        if not self.has_stops:
            return covered > 0
        return covered > max(managed, ZERO) or bool(bare_qty(managed, covered, MARKETS[self.opening.market].qty_step))
