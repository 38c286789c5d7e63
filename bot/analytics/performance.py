"""A profile's performance figures, from its ledger alone. A figure is None while there is too little data."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal

from msgspec import Struct

from bot.analytics import statistics
from bot.analytics.curve import Basis, basis_of, benchmark_name, curve_of
from bot.analytics.figures import cagr_pct, turnover_pct
from bot.analytics.ownership import Divided
from bot.analytics.returns import drawdowns, growth_curve, max_drawdown_pct, total_return_pct
from bot.analytics.statistics import Estimate
from bot.core import events as e
from bot.core.market import MARKETS
from bot.core.money import ZERO

MIN_TRIALS = 20
NORMAL_95 = 1.96
UNCLASSIFIED = "Unclassified"


class Slice(Struct, frozen=True):
    """The closed positions of one symbol, sector or exit reason."""

    name: str
    trades: int
    wins: int
    profit: Decimal  # After fees, with dividends.


class ModelCost(Struct, frozen=True):
    calls: int
    tokens: int
    dollars: Decimal  # The tokens are priced as agents.toml says.


class Performance(Struct, frozen=True):
    first_day: date
    last_day: date
    days: int
    equity: float
    paid_in: float  # Net deposits and corrections since the opening, which returns leave out.
    profit: float  # Equity less the opening equity, what was paid in and `owners_profit`.
    return_pct: float  # Time-weighted.
    yearly_return_pct: float | None  # The CAGR. None until the record is a year long.
    max_drawdown_pct: float
    drawdown_pct: float  # The drawdown at the last close.
    benchmark: str  # The benchmark's name, such as "SPY with dividends".
    benchmark_basis: Basis
    benchmark_return_pct: float | None  # None when the ledger has no price for it.
    benchmark_max_drawdown_pct: float | None
    volatility_pct: Estimate | None
    sharpe: Estimate | None
    sortino: Estimate | None
    beta: Estimate | None
    alpha_pct: Estimate | None
    information_ratio: Estimate | None
    mean_exposure_pct: float
    turnover_pct: float | None  # Half of all that was bought and sold, over the mean equity, annualized.
    trades: int  # Closed positions.
    hit_rate_pct: Estimate | None
    fees: Decimal
    dividends: Decimal
    by_symbol: list[Slice]  # This list and the next two are sorted by profit, best first.
    by_sector: list[Slice]
    by_exit_reason: list[Slice]
    model_cost: ModelCost
    owners_profit: float = 0.0  # What the owner's own shares made. Only `equity` includes it.


def measure(
    events: Sequence[e.AnyEvent], sectors: Mapping[str, str], desk_events: Sequence[e.AnyEvent] | None = None
) -> Performance | None:
    """`events` are the whole ledger, and `desk_events` the desk's part of it. None until its first close."""
    opening = events[0] if events else None
    if not isinstance(opening, e.AccountOpened) or not (curve := curve_of(opening, events, desk_events)).closes:
        return None
    market, closes = MARKETS[opening.market], curve.closes
    own, theirs, year = curve.returns(), curve.benchmark_returns(), market.days_a_year
    growth, paid_in = growth_curve(own), sum(close.paid_in for close in closes)
    owners_profit = round(sum(close.owners_gain for close in closes), 2)
    fills = [event for event in desk_events or events if type(event) is e.Filled]
    flows = [event for event in desk_events or events if type(event) is e.CashMoved]
    trades = [event for event in events if type(event) is e.PositionClosed]
    charged = sum((fill.fee + fill.fee_qty * fill.price for fill in fills), ZERO)
    traded = float(sum(fill.qty * fill.price for fill in fills))
    return Performance(
        first_day=closes[0].day,
        last_day=closes[-1].day,
        days=len(closes),
        equity=closes[-1].equity,
        paid_in=round(paid_in, 2),
        profit=round(closes[-1].equity - curve.start - paid_in - owners_profit, 2),
        return_pct=total_return_pct(growth),
        yearly_return_pct=cagr_pct(growth[-1], len(own), year),
        max_drawdown_pct=max_drawdown_pct(growth),
        drawdown_pct=drawdowns(growth)[-1] * 100,
        benchmark=benchmark_name(opening),
        benchmark_basis=basis_of(opening),
        benchmark_return_pct=None if theirs is None else total_return_pct(growth_curve(theirs)),
        benchmark_max_drawdown_pct=None if theirs is None else max_drawdown_pct(growth_curve(theirs)),
        volatility_pct=statistics.volatility_pct(own, year),
        sharpe=statistics.sharpe(own, year),
        sortino=statistics.sortino(own, year),
        beta=None if theirs is None else statistics.beta(own, theirs),
        alpha_pct=None if theirs is None else statistics.alpha_pct(own, theirs, year),
        information_ratio=None if theirs is None else statistics.information_ratio(own, theirs, year),
        mean_exposure_pct=100 * sum(close.exposure for close in closes) / len(closes),
        turnover_pct=turnover_pct(traded, [close.equity for close in closes], year),
        trades=len(trades),
        hit_rate_pct=rate_pct(sum(trade.result > 0 for trade in trades), len(trades)),
        fees=charged - sum(flow.amount for flow in flows if flow.kind == "fee"),
        dividends=sum((flow.amount for flow in flows if flow.kind == "dividend"), ZERO),
        by_symbol=_slices(trades, lambda trade: trade.symbol),
        by_sector=_slices(trades, lambda trade: sectors.get(trade.symbol, UNCLASSIFIED)),
        by_exit_reason=_slices(trades, lambda trade: trade.reason),
        model_cost=model_cost(events),
        owners_profit=owners_profit,
    )


def measure_desk(ledger: Divided, sectors: Mapping[str, str]) -> Performance | None:
    return measure([entry.event for entry in ledger.account], sectors, ledger.desk_events)


def rate_pct(hits: int, trials: int) -> Estimate | None:
    """The hit rate with Wilson's 95% interval, which takes the trials as independent."""
    if trials < MIN_TRIALS:
        return None
    rate, pull = hits / trials, NORMAL_95**2 / trials
    middle = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return Estimate(100 * rate, 100 * (middle - margin), 100 * (middle + margin))


def model_cost(events: Iterable[e.AnyEvent]) -> ModelCost:
    packets = [event for event in events if type(event) is e.Researched]
    dollars = sum((each.cost_usd for each in packets), ZERO)
    return ModelCost(sum(each.calls for each in packets), sum(each.tokens for each in packets), dollars)


def _slices(trades: list[e.PositionClosed], name_of: Callable[[e.PositionClosed], str]) -> list[Slice]:
    profits = defaultdict(list)
    for trade in trades:
        profits[name_of(trade)].append(trade.result)
    slices = [Slice(name, len(each), sum(p > 0 for p in each), sum(each, ZERO)) for name, each in profits.items()]
    return sorted(slices, key=lambda each: (-each.profit, each.name))
