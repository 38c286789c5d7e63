"""The present book: where each holding would be sold, and how much of each limit is used.

The ledger holds no prices but closes and fills, so a holding is valued at the last close, or at cost until it has one.
"""

from collections import defaultdict
from datetime import date
from decimal import Decimal

from msgspec import Struct

from bot.analytics.performance import UNCLASSIFIED
from bot.core import events as e
from bot.core.money import HUNDRED, ZERO, plain
from bot.ledger.book import Holding, TrackedOrder
from bot.reports.site.record import Record, Site
from bot.risk.caps import largest_position
from bot.risk.prices import fall_pct


class Level(Struct, frozen=True):
    name: str
    price: Decimal | None
    note: str = ""


class HoldingRow(Struct, frozen=True):
    symbol: str
    name: str
    sector: str
    holding: Holding
    price: Decimal
    is_at_cost: bool
    uncovered: Decimal  # Shares with no stop.
    levels: list[Level]  # At which it is sold.
    earnings: date | None

    @property
    def value(self) -> Decimal:
        return self.holding.qty * self.price

    @property
    def ladder(self) -> list[Level | None]:
        """The levels from the highest down, with None at the present price."""
        rungs: list[Level | None] = [None, *self.levels]
        return sorted(rungs, key=lambda level: -(level.price or ZERO) if level else -self.price)

    @property
    def floor(self) -> Level | None:
        """The first level that a fall would meet."""
        below = [level for level in self.levels if level.price and level.name != "Target"]
        return max(below, key=lambda level: level.price or ZERO, default=None)


class Gauge(Struct, frozen=True):
    name: str
    used: float
    limit: float
    unit: str = "%"


class Holdings(Struct, frozen=True):
    equity: Decimal
    positions: list[HoldingRow]  # Largest first.
    gauges: list[Gauge]


def holdings_of(record: Record, site: Site) -> Holdings:
    positions = sorted((_position(record, site, symbol) for symbol in record.book.holdings), key=lambda p: -p.value)
    equity = record.book.cash + sum((each.value for each in positions), ZERO)
    return Holdings(equity, positions, _gauges(record, site, positions, equity) if equity > 0 else [])


def _position(record: Record, site: Site, symbol: str) -> HoldingRow:
    book, holding = record.book, record.book.holdings[symbol]
    close = book.last_close.prices.get(symbol) if book.last_close and book.last_close.day >= holding.opened else None
    stops = [o for o in book.orders.values() if o.symbol == symbol and o.purpose == "stop" and not o.cancelling]
    levels = [_stop_level(record, order) for order in stops]
    if holding.qty > 0 and not holding.split_missed:
        levels.append(Level("Loss cut", holding.average_cost * (1 - record.profile.limits.loss_cut_pct / HUNDRED)))
        if thesis := holding.thesis:
            levels += [Level("Exit level", thesis.exit_level), Level("Target", thesis.target)]
    instrument, earnings = site.universe.instruments.get(symbol), site.universe.next_earnings(symbol, record.today)
    uncovered = holding.qty - sum((order.qty - order.imported_qty for order in stops), ZERO)
    price = close or holding.average_cost
    return HoldingRow(
        symbol=symbol,
        name=instrument.name if instrument else "",
        sector=record.sectors.get(symbol, UNCLASSIFIED),
        holding=holding,
        price=price,
        is_at_cost=not close,
        uncovered=uncovered if uncovered * price > record.profile.market.dust_value else ZERO,
        levels=levels,
        earnings=earnings.day if earnings and earnings.day >= record.today and not record.board.label else None,
    )


def _stop_level(record: Record, order: TrackedOrder) -> Level:
    """The broker trails the highest trade, and the ledger knows only the highest close: the true stop is no lower."""
    closes: list[tuple[date, Decimal]] = []
    has_split = False
    for entry in reversed(record.entries):
        event = entry.event
        if type(event) is e.SplitApplied or type(event) is e.SplitMissed:
            has_split |= event.symbol == order.symbol
        elif type(event) is e.DayClosed and not has_split and order.symbol in event.prices:
            closes.append((event.day, event.prices[order.symbol]))
        elif type(event) is e.OrderIntended and event.request.client_id == order.client_id:
            if not (trail := event.request.trail_pct):
                return Level(
                    "Stop", record.book.holdings[order.symbol].floor if has_split else event.request.stop_price
                )
            high = max((close for day, close in closes if day >= record.calendar.day_of(entry.at)), default=None)
            return Level("Stop", high and high * (1 - trail / HUNDRED), f"{plain(trail)}% trail")
    return Level("Stop", None)


def _gauges(record: Record, site: Site, positions: list[HoldingRow], equity: Decimal) -> list[Gauge]:
    book, limits, today = record.book, record.profile.limits, record.today

    def share(name: str, amount: Decimal, limit_pct: Decimal) -> Gauge:
        return Gauge(name, float(HUNDRED * amount / equity), float(limit_pct))

    sectors: dict[str, Decimal] = defaultdict(Decimal)
    for each in positions:
        sectors[each.sector] += each.value
    sectors.pop(UNCLASSIFIED, None)
    peak = book.high_water(today, site.control.high_water_reset(record.name, today))
    growth = [1.0, 1.0, *(record.board.curves.growth if record.board.curves else ())]
    gauges = [
        Gauge(
            "Fall from the year's high",
            max(float(fall_pct(peak, equity)), 0) if peak else 0,
            float(limits.drawdown_breaker_pct),
        ),
        Gauge(
            "Fall on the last day",
            max(100 * (1 - growth[-1] / growth[-2]), 0) if growth[-2] else 0,
            float(limits.shock_breaker_pct),
        ),
        share("Invested", equity - book.cash, HUNDRED - limits.cash_floor_pct),
        share("Bought on the last day", book.on(today).deployed, limits.daily_deployment_pct),
        Gauge("New positions that week", len(book.opened_this_week(today)), limits.new_positions_a_week, ""),
    ]
    if positions:
        gauges.append(share(f"Largest holding: {positions[0].symbol}", positions[0].value, largest_position(limits)[0]))
    if sectors:
        largest = max(sectors, key=sectors.__getitem__)
        gauges.append(share(f"Largest sector: {largest}", sectors[largest], limits.sector_pct))
    return gauges
