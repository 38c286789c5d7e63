"""The simulated broker's own books. Like a paper account it lends cash and shares, so it saves the gateway from little.

Every change is kept with its time, so that a read can be answered as of a moment ago.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from heapq import heappop, heappush
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from bot.core.calendar import Calendar
from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.money import HUNDRED, ZERO, cents, round_down
from bot.core.orders import FINAL, Execution, Order, OrderRequest, Status
from bot.core.ports import Clock
from bot.simulation.drill.faults import Faults
from bot.simulation.drill.venue_spec import VenueSpec

LONGEST_DELAY_S = 8


class BookedOrder(Struct):
    order: Order
    versions: list[tuple[datetime, Order]]
    doomed: bool = False  # Accepted, and about to be rejected.
    stuck: bool = False
    fired: bool = False

    def as_of(self, moment: datetime) -> Order | None:
        for at, order in reversed(self.versions):
            if at <= moment:
                return order
        return None


class Balances(Struct, frozen=True):
    at: datetime
    cash: Decimal
    held: dict[str, tuple[Decimal, Decimal]]  # Quantity and average cost.

    def qty(self, symbol: str) -> Decimal:
        return self.held[symbol][0] if symbol in self.held else ZERO

    def equity(self, prices: dict[str, Decimal]) -> Decimal:
        return cents(sum([qty * prices[symbol] for symbol, (qty, _) in self.held.items()], self.cash))


class Exchange:
    def __init__(
        self,
        spec: VenueSpec,
        faults: Faults,
        clock: Clock,
        calendar: Calendar,
        prices: dict[str, Decimal],
        start: Balances,
    ) -> None:
        self.spec, self.prices, self._faults, self._clock, self._calendar = spec, prices, faults, clock, calendar
        self.reuses_ids = faults.chance(spec.id_reuse)
        self.tickets: dict[str, BookedOrder] = {}
        self.live: dict[str, BookedOrder] = {}
        self.balances = [start]
        self.executions: list[Execution] = []
        self.last_equity = start.equity(prices)
        self._now = clock.now()
        self._coming: list[tuple[datetime, int, BookedOrder, Callable[[BookedOrder], None]]] = []
        self._turns = count()

    def settle(self) -> datetime:
        """Lets all happen that was to happen by now."""
        now = self._clock.now()
        while self._coming and self._coming[0][0] <= now:
            self._now, _, ticket, step = heappop(self._coming)
            if ticket.order.status not in FINAL:
                step(ticket)
        self._now = now
        return now

    def as_of(self, moment: datetime) -> Balances:
        for balances in reversed(self.balances):
            if balances.at <= moment:
                break
        return balances

    def is_open(self) -> bool:
        return self._calendar.open_session(self._now) is not None

    def live_in(self, symbol: str) -> list[BookedOrder]:
        return [ticket for ticket in self.live.values() if ticket.order.symbol == symbol]

    def check(self, request: OrderRequest) -> None:
        taken = self.live if self.reuses_ids else self.tickets
        if any(ticket.order.client_id == request.client_id for ticket in taken.values()):
            raise OutcomeUnknown("client_order_id must be unique")
        others = [ticket.order for ticket in self.live_in(request.symbol)]
        opposed = any(other.side != request.side and other.type != "trailing_stop" for other in others)
        if self.spec.wash_rule and opposed and request.type != "trailing_stop":
            raise Rejected("potential wash trade detected")
        held = self.balances[-1].qty(request.symbol)
        promised = sum(other.open_qty for other in others if other.side == "sell")
        if request.side == "sell" and 0 < held < promised + request.qty:  # With none held, it sells short.
            raise Rejected("insufficient qty available for order")
        if request.stop_price and request.stop_price >= self.prices[request.symbol]:
            raise Rejected("the stop price must be below the market")

    def accept(self, request: OrderRequest, life_days: int | None = None) -> BookedOrder:
        details = (request.client_id, request.symbol, request.side, request.type, request.qty, ZERO)
        prices = (request.limit_price, request.trail_pct, request.stop_price)
        order = Order(f"o{len(self.tickets) + 1}", *details, "pending", *prices)
        if order.is_stop and (days := life_days or self.spec.stop_life_days):
            order = replace(order, expires_at=self._now + timedelta(days=days))
        ticket = self.tickets[order.id] = self.live[order.id] = BookedOrder(order, [(self._now, order)])
        ticket.doomed = self._faults.strikes("late_rejection", order.client_id)
        if ticket.doomed:
            self._soon(ticket, partial(self._end, status="rejected"))
        elif self.is_open():
            self._activate(ticket)
        else:
            self._change(ticket, replace(order, status="queued"))
        return ticket

    def cancel(self, order_id: str) -> None:
        if not (ticket := self.live.get(order_id)):
            raise Rejected("the order is not cancelable")
        if ticket.order.status == "cancelling" or ticket.doomed:
            return
        faults, name = self._faults, ticket.order.client_id
        self._change(ticket, replace(ticket.order, status="cancelling"))
        if ticket.order.is_stop and self.is_open() and faults.strikes("stop_fires_mid_cancel", name):
            self._soon(ticket, self.fire)
            self._later(ticket, LONGEST_DELAY_S, self._end)
        elif faults.strikes("stuck_cancel", name):
            ticket.stuck = True
        elif faults.strikes("slow_cancel", name):
            self._soon(ticket, self._end)
        else:
            self._end(ticket)

    def fire(self, ticket: BookedOrder) -> None:
        if not ticket.fired and not ticket.doomed:
            ticket.fired = True
            self._trade(ticket)

    def work(self) -> None:
        """Prices have moved, or time has passed."""
        for ticket in list(self.live.values()):
            order = ticket.order
            if ticket.doomed:
                continue
            if (ticket.stuck and self._faults.chance(0.5)) or (order.expires_at and order.expires_at <= self._now):
                self._end(ticket)
            elif not self.is_open():
                if order.type in ("limit", "market") and order.status != "queued":
                    self._end(ticket)
            elif order.status == "queued":
                self._activate(ticket)
            elif order.is_stop:
                self._trail(ticket)
            elif self._faults.chance(0.5):
                self._fill(ticket)

    def _activate(self, ticket: BookedOrder) -> None:
        self._change(ticket, replace(ticket.order, status="working"))
        (self._trail if ticket.order.is_stop else self._trade)(ticket)

    def _trail(self, ticket: BookedOrder) -> None:
        order, price = ticket.order, self.prices[ticket.order.symbol]
        if order.trail_pct and (level := price * (1 - order.trail_pct / HUNDRED)) > (order.stop_price or ZERO):
            self._change(ticket, replace(order, stop_price=level))
        elif order.stop_price and price <= order.stop_price:
            self.fire(ticket)

    def _trade(self, ticket: BookedOrder) -> None:
        order, random = ticket.order, self._faults.random
        if not self._faults.strikes("partial_fill", order.client_id):
            self._fill(ticket)
            return
        piece = round_down(order.open_qty * random.randrange(10) / 10, self.spec.asset.qty_step)
        if piece:
            self._fill(ticket, piece)
        if order.is_stop or self._faults.chance(0.6):  # Otherwise the rest waits for its cancel.
            self._later(ticket, random.uniform(0, 45), self._fill)

    def _fill(self, ticket: BookedOrder, piece: Decimal | None = None) -> None:
        order, before = ticket.order, self.balances[-1]
        symbol, qty, price = order.symbol, piece or order.open_qty, self.prices[order.symbol]
        if order.limit_price and (price > order.limit_price if order.side == "buy" else price < order.limit_price):
            return
        value, (held, cost), fee, fee_qty = cents(qty * price), before.held.get(symbol, (ZERO, price)), ZERO, ZERO
        if order.side == "buy":
            fee_qty = qty * self.spec.buy_fee
            cash, after = before.cash - value, held + qty - fee_qty
            cost = (held * cost + value) / after if held >= 0 else cost
        else:
            fee = cents(value * self.spec.sell_fee)
            cash, after = before.cash + value - fee, held - qty
        holdings = {**before.held, symbol: (after, cost)}
        if not after:
            del holdings[symbol]
        self.balances.append(Balances(self._now, cash, holdings))
        name = f"a{len(self.executions) + 1}"
        self.executions.append(Execution(name, self._now, order.id, symbol, order.side, qty, price, fee, fee_qty))
        self._faults.trace.append((self._now, f"  {order.client_id} fills {qty} at {price}, leaving {after} held"))
        self._change(ticket, replace(order, filled_qty=order.filled_qty + qty))
        if qty == order.open_qty:
            self._end(ticket, "filled")

    def _end(self, ticket: BookedOrder, status: Status = "cancelled") -> None:
        self._change(ticket, replace(ticket.order, status=status))
        del self.live[ticket.order.id]
        if status != "filled":
            self._faults.trace.append((self._now, f"  {ticket.order.client_id} is {status}"))

    def _change(self, ticket: BookedOrder, order: Order) -> None:
        ticket.order = order
        ticket.versions.append((self._now, order))

    def _soon(self, ticket: BookedOrder, step: Callable[[BookedOrder], None]) -> None:
        self._later(ticket, self._faults.random.uniform(0, LONGEST_DELAY_S), step)

    def _later(self, ticket: BookedOrder, seconds: float, step: Callable[[BookedOrder], None]) -> None:
        heappush(self._coming, (self._now + timedelta(seconds=seconds), next(self._turns), ticket, step))
