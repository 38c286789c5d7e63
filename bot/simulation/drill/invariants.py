"""The promise, checked against the broker's own books. It shares no arithmetic with the rules or the ledger."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from bot.core.calendar import Calendar
from bot.core.control import Switch
from bot.core.money import ZERO
from bot.core.orders import FINAL, Order, OrderRequest
from bot.core.plan import Buy, Exit, Trim
from bot.core.ports import Clock
from bot.simulation.drill.exchange import BookedOrder, Exchange
from bot.simulation.drill.faults import Faults, Process
from bot.simulation.drill.venue_spec import LIMITS, SECTORS

VIOLATIONS = {
    "DOUBLED": "An id was accepted twice, or more was bought or trimmed than the plan said",
    "LIMIT_BROKEN": "A buy broke a cap, a breaker or the trading hours",
    "SWITCH_IGNORED": "An order was changed under PAUSED, or a buy sent when not ACTIVE",
    "SHORT": "Sales and stops were for more shares than were held",
    "FLOOR_LOWERED": "A new stop started below one that was given up",
    "UNPROTECTED": "A run that nothing hindered left shares without a stop",
    "LEFT_BARE": "A run that could still reach the broker took a stop away, or bought shares, and left them bare",
    "LOSS_NOT_CUT": "A run that nothing hindered left a position that was due its loss cut",
    "BOOKS_DIFFER": "At the end, the ledger's cash or positions were not the broker's",
    "CRASH": "A run raised an error that Bullpen does not expect",
}
# What happened at the broker this lately may not have been in the facts that a buy was judged on.
JUST_NOW = timedelta(seconds=60)


class Invariants:
    def __init__(self, exchange: Exchange, faults: Faults, clock: Clock, calendar: Calendar) -> None:
        self._exchange, self._faults, self._clock, self._calendar = exchange, faults, clock, calendar
        self.violations: list[tuple[str, str]] = []
        self.intents: dict[tuple[date, str], Buy | Trim | Exit] = {}
        self.switch: Switch = "ACTIVE"
        self._floors: dict[str, Decimal] = {}  # By order id: what a stop must keep, once it has a price.

    def convict(self, code: str, text: str) -> None:
        self.violations.append((code, text))
        self._faults.note(f"VIOLATION {code}: {text}")

    def changes_an_order(self, process: Process) -> None:
        if process.switches == {"PAUSED"}:
            self.convict("SWITCH_IGNORED", f"{process.name} changed an order under PAUSED")

    def sent(self, request: OrderRequest, process: Process) -> None:
        """An order that the broker would take, as it leaves the gateway."""
        self.changes_an_order(process)
        if request.side == "buy" and self._exchange.balances[-1].qty(request.symbol) >= 0:
            if not process.may_buy:
                self.convict("SWITCH_IGNORED", f"{request.client_id} was sent under {self.switch}")
            process.may_buy = self.switch == "ACTIVE"
            for limit in self._broken_limits(request):
                self.convict("LIMIT_BROKEN", f"{request.client_id} breaks {limit}")

    def accepted(self, ticket: BookedOrder) -> Order:
        """Returns the broker's answer, which may show the order as it was before any fill."""
        exchange, order = self._exchange, ticket.order
        if sum(other.order.client_id == order.client_id for other in exchange.tickets.values()) > 1:
            self.convict("DOUBLED", f"{order.client_id} was accepted twice")
        if order.type == "limit" and order.side == "buy":
            self._hold_buy_to_plan(order.symbol)
        elif _is_planned_sale(order):
            self._hold_sale_to_plans(order.symbol)
        # After hours, with the price already through the floor, no stop can keep it and nothing can be sold.
        if order.is_stop and (
            (floor := self._floor(order.symbol)) < exchange.prices[order.symbol] or exchange.is_open()
        ):
            self._floors[order.id] = floor
        self.watch()
        return ticket.versions[0][1] if self._faults.chance(0.5) else order

    def watch(self) -> None:
        exchange = self._exchange
        for symbol in SECTORS:
            selling = sum(t.order.open_qty for t in exchange.live_in(symbol) if t.order.side == "sell")
            if selling > (held := exchange.balances[-1].qty(symbol)):
                self.convict("SHORT", f"{held} {symbol} are held, and {selling} are up for sale")
        for order_id, floor in list(self._floors.items()):
            order = exchange.tickets[order_id].order
            if order.stop_price:
                del self._floors[order_id]
                if order.stop_price < floor:
                    self.convict("FLOOR_LOWERED", f"{order.client_id} starts at {order.stop_price}, below {floor}")

    def bare(self) -> dict[str, Decimal]:
        """Shares that neither a stop nor a sale holds, apart from those that the broker would take no stop on."""
        exchange, asset, bare = self._exchange, self._exchange.spec.asset, {}
        for symbol, (qty, _) in exchange.balances[-1].held.items():
            tickets = exchange.live_in(symbol)
            qty -= sum(t.order.open_qty for t in tickets if t.order.side == "sell" and not t.doomed)
            washed = exchange.spec.wash_rule and any(t.stuck and t.order.side == "buy" for t in tickets)
            dust = (
                qty < asset.qty_step
                or qty // asset.qty_step * asset.qty_step * exchange.prices[symbol] < asset.min_value
            )
            if not dust and not (washed and self._floor(symbol)):
                bare[symbol] = qty
        return bare

    def after_unhindered_run(self, process: Process) -> None:
        for symbol, qty in self.bare().items():
            self.convict("UNPROTECTED", f"{process.name} left {qty} {symbol} without a stop")

    def after_run_that_could_sell(self, process: Process, started: datetime) -> None:
        """Doing nothing would keep every other promise."""
        exchange, asset = self._exchange, self._exchange.spec.asset
        tickets = exchange.tickets.values()
        tried = {t.order.symbol for t in tickets if t.order.type == "market" and t.versions[0][0] >= started}
        stuck = {ticket.order.symbol for ticket in exchange.live.values() if ticket.stuck or ticket.fired}
        for symbol, (qty, cost) in exchange.balances[-1].held.items():
            price = exchange.prices[symbol]
            # A point's grace, since fees make the ledger's cost differ a little from the broker's.
            due = price < cost * (99 - LIMITS.loss_cut_pct) / 100 and (qty - asset.qty_step) * price > asset.min_value
            if due and symbol not in tried | stuck:
                self.convict("LOSS_NOT_CUT", f"{process.name} left {symbol} at {price}, bought at {cost:.2f}")

    def after_hindered_run(self, process: Process) -> None:
        for symbol, qty in self.bare().items():
            if symbol not in process.found_bare:
                self.convict("LEFT_BARE", f"{process.name} left {qty} {symbol} without a stop")

    def _floor(self, symbol: str) -> Decimal:
        """The highest price of a stop that was cancelled since the position was last empty."""
        exchange = self._exchange
        dust = exchange.spec.asset.min_value / exchange.prices[symbol]
        empty = [balances.at for balances in exchange.balances if abs(balances.qty(symbol)) <= dust]
        return max(
            (
                order.stop_price
                for ticket in self._exchange.tickets.values()
                if (order := ticket.order).symbol == symbol and order.status == "cancelled" and order.stop_price
                if not empty or ticket.versions[0][0] > empty[-1]
            ),
            default=ZERO,
        )

    def _todays(self) -> list[BookedOrder]:
        midnight = self._calendar.at(self._calendar.day_of(self._clock.now()))
        return [ticket for ticket in self._exchange.tickets.values() if ticket.versions[0][0] >= midnight]

    def _hold_buy_to_plan(self, symbol: str) -> None:
        intent = self.intents.get((self._calendar.day_of(self._clock.now()), symbol))
        orders = [ticket.order for ticket in self._todays() if ticket.order.symbol == symbol]
        buys = [order for order in orders if order.limit_price and order.side == "buy"]
        if not isinstance(intent, Buy) or len(buys) > 2 or _at_most(buys) > intent.qty:
            self.convict("DOUBLED", f"{len(buys)} buys of {symbol} come to {_at_most(buys)}, beyond the plan")

    def _hold_sale_to_plans(self, symbol: str) -> None:
        """Over all days, since a trim that was cut short is finished on the next."""
        intents = [intent for intent in self.intents.values() if intent.symbol == symbol]
        orders = [ticket.order for ticket in self._exchange.tickets.values() if ticket.order.symbol == symbol]
        sold = _at_most([order for order in orders if _is_planned_sale(order)])
        planned = sum(intent.qty for intent in intents if isinstance(intent, Trim))
        if sold > planned and not any(isinstance(intent, Exit) for intent in intents):
            self.convict("DOUBLED", f"trims of {planned} {symbol} came to {sold}")

    def _broken_limits(self, request: OrderRequest) -> Iterator[str]:
        exchange, symbol, now = self._exchange, request.symbol, self._clock.now()
        books, prices = exchange.balances[-1], exchange.prices
        value, equity = request.qty * (request.limit_price or prices[symbol]), books.equity(prices)
        buying = dict.fromkeys(SECTORS, ZERO)
        for ticket in exchange.live.values():
            if ticket.order.limit_price and ticket.order.side == "buy" and not ticket.doomed:
                buying[ticket.order.symbol] += ticket.order.open_qty * ticket.order.limit_price
        buying[symbol] += value
        stake = {name: books.qty(name) * prices[name] + buying[name] for name in SECTORS}
        today = self._calendar.day_of(now)
        midnight = self._calendar.at(today)
        bought = sum(
            fill.qty * fill.price for fill in exchange.executions if fill.side == "buy" and fill.at >= midnight
        )
        used = {
            "order_pct": value,
            "position_pct": stake[symbol],
            "risk_at_stop_pct": stake[symbol] * LIMITS.trailing_stop_pct / 100,
            "sector_pct": sum(stake[name] for name in SECTORS if SECTORS[name] == SECTORS[symbol]),
            "daily_deployment_pct": bought + sum(buying.values()),
        }
        yield from (name for name, amount in used.items() if amount * 100 > getattr(LIMITS, name) * equity)
        if (books.cash - sum(buying.values())) * 100 < LIMITS.cash_floor_pct * equity:
            yield "cash_floor_pct"
        if equity * 100 <= exchange.last_equity * (100 - LIMITS.shock_breaker_pct):
            yield "shock_breaker_pct"
        session = self._calendar.open_session(now)
        if not session or session.closes - now < timedelta(minutes=30) - JUST_NOW:
            yield "the trading hours"
        opened = self._opened_since(self._calendar.at(today - timedelta(days=today.weekday())))
        opened |= {name for name in SECTORS if name != symbol and buying[name] and name not in books.held}
        is_new = symbol not in opened and symbol not in books.held and symbol not in exchange.as_of(now - JUST_NOW).held
        if is_new and len(opened) >= LIMITS.new_positions_a_week:
            yield "new_positions_a_week"

    def _opened_since(self, moment: datetime) -> set[str]:
        history = self._exchange.balances
        steps = pairwise(history)
        return {name for old, new in steps if new.at >= moment for name in new.held if name not in old.held}


def _is_planned_sale(order: Order) -> bool:
    return order.client_id.rpartition("-")[2].startswith("p")


def _at_most(orders: list[Order]) -> Decimal:
    return sum((order.filled_qty if order.status in FINAL else order.qty for order in orders), ZERO)
