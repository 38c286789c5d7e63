"""A book's daily closes beside its benchmark, with the money that was moved in or out kept apart from profit."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from bot.analytics.returns import Floats, as_floats, daily_returns
from bot.core import events as e
from bot.core.market import CRYPTO, MARKETS
from bot.core.money import ZERO
from bot.core.orders import NOT_EARNED

Basis = Literal["total_return", "price_only"]
# A one-day change in the benchmark's units above this fraction is a split, not a reinvested dividend.
SPLIT_SIZED = Decimal("0.15")


class Close(Struct, frozen=True):
    day: date
    equity: float
    paid_in: float  # The day's change in equity that is not profit: transfers, corrections and missed splits.
    exposure: float  # The fraction of equity that the desk has invested.
    benchmark_return: float | None  # The benchmark's return since its last known price. See `basis_of`.
    owners_gain: float = 0.0  # The day's profit on the owner's own shares, which returns leave out.


class Curve(Struct, frozen=True):
    start: float  # Equity before the first close.
    start_exposure: float
    closes: list[Close]

    def returns(self) -> list[float]:
        equity, flows = [c.equity for c in self.closes], [c.paid_in for c in self.closes]
        return daily_returns([self.start, *equity], [0.0, *flows], [0.0, *(c.owners_gain for c in self.closes)])

    def gains(self) -> list[float]:
        """Each day's profit in dollars, without the money that was paid in."""
        starts = [self.start, *(close.equity for close in self.closes)]
        return [close.equity - close.paid_in - start for start, close in zip(starts, self.closes, strict=False)]

    def benchmark_returns(self) -> Floats | None:
        returns = [close.benchmark_return for close in self.closes]
        return as_floats([each or 0.0 for each in returns]) if any(each is not None for each in returns) else None

    def exposures_before(self) -> Floats:
        """The exposure at the start of each day, which is known before that day's return is."""
        return as_floats([self.start_exposure, *(close.exposure for close in self.closes)][:-1])

    def between(self, first: date, last: date) -> "Curve":
        earlier = [close for close in self.closes if close.day < first]
        start = (earlier[-1].equity, earlier[-1].exposure) if earlier else (self.start, self.start_exposure)
        return Curve(*start, [close for close in self.closes if first <= close.day <= last])


def basis_of(opening: e.AccountOpened) -> Basis:
    """Only the local broker pays dividends, so only its accounts are compared with a benchmark that gets them."""
    return "total_return" if opening.venue == "local" and not opening.benchmark_lacks_dividends else "price_only"


def benchmark_symbol(opening: e.AccountOpened) -> str:
    """The market's benchmark, unless a backtest named another. Empty for a backtest that had none."""
    return MARKETS[opening.market].benchmark if opening.benchmark is None else opening.benchmark


def benchmark_name(opening: e.AccountOpened) -> str:
    symbol = benchmark_symbol(opening)
    if MARKETS[opening.market] is CRYPTO or not symbol:
        return symbol or "the benchmark"
    if opening.benchmark_lacks_dividends:  # Adjusted prices may include dividends, so claim neither.
        return f"{symbol} by price alone"
    return f"{symbol} {'with' if basis_of(opening) == 'total_return' else 'without'} dividends"


def curve_of(
    opening: e.AccountOpened, events: Iterable[e.AnyEvent], desk_events: Sequence[e.AnyEvent] | None = None
) -> Curve:
    """The account's daily closes. With `desk_events`, the owner's shares count as cash and their gains are left out."""
    whole = _account_curve(opening, events)
    if not desk_events or not isinstance(desk_opening := desk_events[0], e.AccountOpened):
        return whole
    desk = _account_curve(desk_opening, desk_events)
    invested = [float(each.equity - each.cash) for each in desk_events if type(each) is e.DayClosed]
    closes = [
        replace(close, exposure=value / close.equity if close.equity > 0 else 0.0, owners_gain=round(gain - own, 2))
        for close, value, gain, own in zip(whole.closes, invested, whole.gains(), desk.gains(), strict=True)
    ]
    return Curve(whole.start, desk.start_exposure, closes)


def _account_curve(opening: e.AccountOpened, events: Iterable[e.AnyEvent]) -> Curve:
    """If `events` start later than the opening, their first close is good only as a starting point for `between`."""
    zone, basis = ZoneInfo(MARKETS[opening.market].zone), basis_of(opening)
    closes: list[Close] = []
    transfers: list[tuple[date, Decimal]] = []
    corrections: list[e.Corrected] = []
    prices: dict[str, Decimal] = {}
    priced: e.DayClosed | None = None
    for event in events:
        if type(event) is e.DayClosed:
            paid_in = ZERO
            if transfers or corrections:
                paid_in += sum(amount for day, amount in transfers if day <= event.day)
                paid_in += sum(each.worth(event.prices | prices) for each in corrections)
                transfers, corrections = [each for each in transfers if each[0] > event.day], []
            change = _benchmark_return(priced, event, opening, basis)
            exposure = _exposure(event.cash, event.equity)
            closes.append(Close(event.day, float(event.equity), float(paid_in), exposure, change))
            prices, priced = event.prices, priced if change is None else event
        elif type(event) is e.CashMoved and event.kind in NOT_EARNED:
            transfers.append((event.executed_at.astimezone(zone).date(), event.amount))
        elif type(event) is e.Reorganized and event.paid_in:
            transfers.append((event.executed_at.astimezone(zone).date(), event.paid_in))
        elif type(event) is e.SplitMissed and event.paid_in:
            if closes and closes[-1].day >= event.ex_date:
                _book_late(closes, event)
            else:
                transfers.append((event.ex_date, event.paid_in))
        elif type(event) is e.Corrected:
            corrections.append(event)
    return Curve(float(opening.equity), _exposure(opening.cash, opening.equity), closes)


def _book_late(closes: list[Close], missed: e.SplitMissed) -> None:
    """Marks the jump from a split that was found late as not profit, on the first close after its ex-date."""
    index = next(index for index, close in enumerate(closes) if close.day >= missed.ex_date)
    closes[index] = replace(closes[index], paid_in=closes[index].paid_in + float(missed.paid_in))


def _exposure(cash: Decimal, equity: Decimal) -> float:
    return 1 - float(cash / equity) if equity > 0 else 0.0


def _benchmark_return(
    before: e.DayClosed | None, now: e.DayClosed, opening: e.AccountOpened, basis: Basis
) -> float | None:
    if not now.benchmark_close or not now.benchmark_units:
        return None
    if not before or not before.benchmark_close or not before.benchmark_units:
        return float(now.benchmark_close * now.benchmark_units / opening.equity) - 1
    units = now.benchmark_units / before.benchmark_units
    counted = units if basis == "total_return" or abs(units - 1) > SPLIT_SIZED else 1
    return float(now.benchmark_close * counted / before.benchmark_close) - 1
