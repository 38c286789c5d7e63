"""The present book: where each holding would be sold, and how much of each limit is used."""

from collections import defaultdict
from datetime import date
from decimal import Decimal

from msgspec import Struct

from bot.analytics.performance import UNCLASSIFIED
from bot.core import events as e
from bot.core.money import HUNDRED, ZERO, plain
from bot.core.text import apart_from
from bot.ledger.book import Holding
from bot.reports.exits import SaleLevel
from bot.reports.site.record import Record, Site
from bot.reports.site.trades import TradeView
from bot.reports.trades import HoldingPart, PricePoint
from bot.risk.caps import largest_position
from bot.risk.prices import fall_pct


class PriceLevel(Struct, frozen=True):
    name: str
    price: Decimal
    note: str = ""
    may_be_higher: bool = False


class HoldingRow(Struct, frozen=True):
    symbol: str
    sector: str
    trade: TradeView | None  # None if all the shares are the owner's own.
    holding: Holding
    parts: list[HoldingPart]
    point: PricePoint | None  # The newest known price. Without one, the holding is valued at cost.
    value: Decimal
    uncovered: Decimal  # Managed shares with no stop.
    sales: list[SaleLevel]  # The sales that a falling price would cause, in order.
    target: Decimal | None
    ladder: list[PriceLevel]  # The exit levels and the price, from the highest down. The price has no name.
    has_unpriced_stop: bool
    earnings: date | None

    @property
    def price(self) -> Decimal:
        return self.value / self.holding.qty

    @property
    def needs_card(self) -> bool:
        """Whether a portfolio's holding needs its own card, for exit levels or warnings that its table row lacks."""
        is_marked = self.holding.owners_qty or (self.trade and self.trade.mark)
        return bool(self.sales or self.has_unpriced_stop or self.uncovered or is_marked)


class Gauge(Struct, frozen=True):
    name: str
    used: float
    limit: float
    unit: str = "%"

    @property
    def reading(self) -> str:
        return apart_from(self.limit, self.used, 1 if self.unit else 0) + self.unit


class Holdings(Struct, frozen=True):
    positions: list[HoldingRow]  # Largest first.
    gauges: list[Gauge]


def holdings_of(record: Record, site: Site, trades: list[TradeView]) -> Holdings:
    held = {each.symbol: each for each in trades if each.is_open}
    rows = [_row(record, site, symbol, held.get(symbol)) for symbol in record.book.holdings]
    rows.sort(key=lambda row: -row.value)
    return Holdings(rows, _gauges(record, site, rows) if record.valuation.equity > 0 else [])


def _row(record: Record, site: Site, symbol: str, trade: TradeView | None) -> HoldingRow:
    trade_book = record.trade_book
    holding, stops, levels = record.book.holdings[symbol], trade_book.stops(symbol), trade_book.levels(symbol)
    price = trade_book.value(symbol) / holding.qty
    trails = {stop.price: f"trails by {plain(stop.trail_pct)}%" for stop in stops.values() if stop.trail_pct}
    ladder = [PriceLevel("", price)]
    for level in levels:
        sells = f"sells {plain(level.qty)}" if level.qty and level.qty < holding.managed_qty else ""
        note = ", ".join(filter(None, (sells, trails.get(level.price))))
        ladder.append(PriceLevel(level.rule.capitalize(), level.price, note, level.may_be_higher))
    target = holding.thesis.target if holding.thesis and holding.managed_qty else None
    target = None if trade_book.is_paused else target
    ladder += [PriceLevel("Target", target)] if target else []
    orders = [order for order in record.book.orders.values() if order.symbol == symbol and order.purpose == "stop"]
    uncovered = holding.managed_qty - sum(order.qty - order.imported_qty for order in orders if not order.cancelling)
    market, earnings = record.profile.market, site.universe.next_earnings(symbol, record.today)
    return HoldingRow(
        symbol=symbol,
        sector=record.sector(symbol),
        trade=trade,
        holding=holding,
        parts=trade_book.parts(symbol),
        point=trade_book.price(symbol),
        value=trade_book.value(symbol),
        uncovered=uncovered if record.book.has_stops and uncovered * price > market.dust_value else ZERO,
        sales=trade_book.sales(symbol),
        target=target,
        ladder=sorted(ladder, key=lambda rung: -rung.price),
        has_unpriced_stop=any(not stop.price for stop in stops.values()),
        earnings=earnings.day if earnings and earnings.day >= record.today and not record.board.label else None,
    )


def _days_loss_pct(record: Record) -> float:
    """The loss on the day of the newest prices, or the loss that tripped the shock breaker if that was larger."""
    now, close = record.valuation, record.book.last_close
    change = (close.change or ZERO) if close and now.is_close else now.since_close
    falls = [fall_pct(now.equity - change, now.equity) if now.equity > change else ZERO]
    if record.book.on(record.today).shock_tripped:
        trip = next(entry.event for entry in reversed(record.entries) if type(entry.event) is e.ShockTripped)
        falls.append(fall_pct(trip.last_equity, trip.equity))
    return float(max(ZERO, *falls))


def _gauges(record: Record, site: Site, rows: list[HoldingRow]) -> list[Gauge]:
    book, limits, today, equity = record.book, record.profile.limits, record.today, record.valuation.equity

    def share(name: str, amount: Decimal, limit_pct: Decimal | None) -> tuple[str, float, Decimal | None, str]:
        return name, float(HUNDRED * amount / equity), limit_pct, "%"

    sectors: dict[str, Decimal] = defaultdict(Decimal)
    for each in rows:
        sectors[each.sector] += each.value
    sectors.pop(UNCLASSIFIED, None)
    peak = book.high_water(today, site.control.high_water_reset(record.name, today), equity)
    drawdown = max(float(fall_pct(peak, equity)), 0) if peak else 0
    max_exposure = None if limits.cash_floor_pct is None else HUNDRED - limits.cash_floor_pct
    readings: list[tuple[str, float, Decimal | int | None, str]] = [
        ("Loss in the day", _days_loss_pct(record), limits.shock_breaker_pct, "%"),
        ("Drawdown from the year's high", drawdown, limits.drawdown_breaker_pct, "%"),
        share("Exposure", equity - book.cash, max_exposure),
        share("Bought in the day", book.on(today).deployed, limits.daily_deployment_pct),
        ("New positions in the week", len(book.opened_this_week(today)), limits.new_positions_a_week, ""),
    ]
    if rows and (most := largest_position(limits)[0]) < HUNDRED:
        readings.append(share(f"Largest holding: {rows[0].symbol}", rows[0].value, most))
    if sectors:
        largest = max(sectors, key=sectors.__getitem__)
        readings.append(share(f"Largest sector: {largest}", sectors[largest], limits.sector_pct))
    return [Gauge(name, value, float(limit), unit) for name, value, limit, unit in readings if limit is not None]
