"""The simulated broker's own books. Like a paper account it lends cash, and shares too until it is told not to.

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
from bot.core.orders import FINAL, Activity, Execution, Order, OrderRequest, Status
from bot.core.ports import Clock
from bot.simulation.drill.faults import Faults
from bot.simulation.drill.truth import Stake, Truth
from bot.simulation.drill.venue_spec import VenueSpec

LONGEST_DELAY_S = 8
BY_HAND = "hand-"  # The prefix of the ids of the owner's manual orders.


class BookedOrder(Struct):
    order: Order
    versions: list[tuple[datetime, Order]]
    doomed: bool = False  # Whether the order was accepted but will be rejected shortly.
    stuck: bool = False
    fired: bool = False
    is_unrecorded: bool = False  # Whether the ledger may lack this order, after damage or a rewind.
    is_stale: bool = False  # Whether the order predates a corporate action in its symbol.

    @property
    def by_owner(self) -> bool:
        return self.order.client_id.startswith(BY_HAND)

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
        self.activities: list[Activity] = []
        self.allows_shorts = not spec.venue.hides_owners_holdings
        # Alpaca does not document whether it refuses a sale marked as closing when nothing is held, so seeds try both.
        self._heeds_closing = faults.chance(0.3)
        self.is_blocked = False
        self.halted: set[str] = set()
        self.untradable: set[str] = set()
        self.delisted: set[str] = set()  # Symbols that are still held but have no price.
        self.gone: set[str] = set()  # Symbols that were renamed or taken over.
        self.unmoving: set[str] = set()  # Symbols with a fixed price, so their value is the same whenever it is booked.
        self.last_equity = self.equity()
        self.now = clock.now()
        self.truth = Truth(self.now, self.last_equity)
        for symbol, (qty, cost) in start.held.items():
            self.truth.traded(symbol, qty, cost, by_owner=True)
        self._minute, self._requests = self.now, 0
        self._coming: list[tuple[datetime, int, BookedOrder, Callable[[BookedOrder], None]]] = []
        self._turns = count()

    def settle(self) -> datetime:
        """Runs every scheduled fill, cancel and rejection that is due, and returns the present time."""
        now = self._clock.now()
        while self._coming and self._coming[0][0] <= now:
            self.now, _, ticket, step = heappop(self._coming)
            if ticket.order.status not in FINAL:
                step(ticket)
        self.now = now
        return now

    def as_of(self, moment: datetime) -> Balances:
        for balances in reversed(self.balances):
            if balances.at <= moment:
                break
        return balances

    @property
    def executions(self) -> list[Execution]:
        return [activity for activity in self.activities if isinstance(activity, Execution)]

    def equity(self, balances: Balances | None = None) -> Decimal:
        balances = balances or self.balances[-1]
        values = [qty * self.prices[name] for name, (qty, _) in balances.held.items() if name not in self.delisted]
        return cents(sum(values, balances.cash))

    def book(self, cash: Decimal, held: dict[str, tuple[Decimal, Decimal]]) -> None:
        """Adds this cash, and replaces these positions."""
        before = self.balances[-1]
        positions = {symbol: position for symbol, position in (before.held | held).items() if position[0]}
        self.balances.append(Balances(self.now, before.cash + cash, positions))

    def next_line(self) -> tuple[str, datetime]:
        return f"a{len(self.activities) + 1}", self.now

    def mark(self, earned: Decimal) -> None:
        self.truth.mark(self.now, earned, self.equity())

    def requests_left(self, spent: int = 0) -> int:
        """In this minute, after these. It is negative once they are too many."""
        if (minute := self._clock.now().replace(second=0, microsecond=0)) != self._minute:
            self._minute, self._requests = minute, 0
        self._requests += spent
        return (self.spec.requests_a_minute or 10**6) - self._requests

    def is_tradable(self, symbol: str) -> bool:
        return not (symbol in self.untradable or symbol in self.delisted or symbol in self.gone)

    def refusal(self, symbol: str) -> str:
        """Returns why the broker refuses every order in this symbol, or ""."""
        return "the account is blocked" if self.is_blocked else "" if self.is_tradable(symbol) else "not tradable"

    def trades(self, symbol: str) -> bool:
        return symbol not in self.halted and self.is_tradable(symbol)

    def is_open(self) -> bool:
        return self._calendar.open_session(self.now) is not None

    def live_in(self, symbol: str) -> list[BookedOrder]:
        return [ticket for ticket in self.live.values() if ticket.order.symbol == symbol]

    def check(self, request: OrderRequest) -> None:
        taken = self.live if self.reuses_ids else self.tickets
        if any(ticket.order.client_id == request.client_id for ticket in taken.values()):
            raise OutcomeUnknown("client_order_id must be unique")
        if refusal := self.refusal(request.symbol):
            raise Rejected(refusal)
        if request.type == "market" and request.symbol in self.halted:
            raise Rejected("market order rejected due to trading halt")
        others = [ticket.order for ticket in self.live_in(request.symbol)]
        opposed = any(other.side != request.side and other.type != "trailing_stop" for other in others)
        if self.spec.venue.refuses_wash and opposed and request.type != "trailing_stop":
            raise Rejected("potential wash trade detected")
        held = self.balances[-1].qty(request.symbol)
        promised = sum(other.open_qty for other in others if other.side == "sell")
        may_short = held <= 0 and self.allows_shorts and not self._heeds_closing  # Each sale is marked as closing.
        if request.side == "sell" and held < promised + request.qty and not may_short:
            raise Rejected("insufficient qty available for order")
        if request.stop_price and request.stop_price >= self.prices[request.symbol]:
            raise Rejected("the stop price must be below the market")

    def accept(self, request: OrderRequest, life_days: int | None = None) -> BookedOrder:
        details = (request.client_id, request.symbol, request.side, request.type, request.qty, ZERO)
        prices = (request.limit_price, request.trail_pct, request.stop_price)
        order = Order(f"o{len(self.tickets) + 1}", *details, "pending", *prices, placed_at=self.now)
        if order.is_stop and (days := life_days or self.spec.stop_life_days):
            order = replace(order, expires_at=self.now + timedelta(days=days))
        ticket = self.tickets[order.id] = self.live[order.id] = BookedOrder(order, [(self.now, order)])
        ticket.doomed = self._faults.strikes("late_rejection", order.client_id)
        if ticket.doomed:
            self._soon(ticket, partial(self.end, status="rejected"))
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
            self._later(ticket, LONGEST_DELAY_S, self.end)
        elif faults.strikes("stuck_cancel", name):
            ticket.stuck = True
        elif faults.strikes("slow_cancel", name):
            self._soon(ticket, self.end)
        else:
            self.end(ticket)

    def fire(self, ticket: BookedOrder) -> None:
        if not ticket.fired and not ticket.doomed and self.trades(ticket.order.symbol):
            ticket.fired = True
            self._trade(ticket)

    def work(self) -> None:
        """Expires, activates, trails and fills the open orders, after prices have moved or time has passed."""
        for ticket in list(self.live.values()):
            order = ticket.order
            if ticket.doomed:
                continue
            if (ticket.stuck and self._faults.chance(0.5)) or (order.expires_at and order.expires_at <= self.now):
                self.end(ticket)
            elif not self.is_open():
                if order.type in ("limit", "market") and order.status != "queued":
                    self.end(ticket)
            elif order.status == "queued":
                self._activate(ticket)
            elif order.is_stop and not ticket.fired:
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
        # In the other cases the rest never fills, and the desk must cancel it.
        if order.is_stop or self._faults.chance(0.6):
            self._later(ticket, random.uniform(0, 45), self._fill)

    def _fill(self, ticket: BookedOrder, piece: Decimal | None = None) -> None:
        order, before = ticket.order, self.balances[-1]
        symbol, qty, price = order.symbol, piece or order.open_qty, self.prices[order.symbol]
        if not self.trades(symbol):
            return
        if order.limit_price and (price > order.limit_price if order.side == "buy" else price < order.limit_price):
            return
        value, (held, cost), fee, fee_qty = cents(qty * price), before.held.get(symbol, (ZERO, price)), ZERO, ZERO
        if order.side == "buy":
            fee_qty = qty * self.spec.buy_fee
            cash, after = -value, held + qty - fee_qty
            cost = (held * cost + value) / after if held >= 0 else cost
        else:
            fee = cents(value * self.spec.sell_fee)
            cash, after = value - fee, held - qty
        self.book(cash, {symbol: (after, cost)})
        self.activities.append(Execution(*self.next_line(), order.id, symbol, order.side, qty, price, fee, fee_qty))
        self.truth.traded(symbol, after - held, price, by_owner=ticket.by_owner)
        if (stake := self.truth.stakes[symbol]).ours * price <= self.spec.asset.min_value:
            stake.floor, stake.began = ZERO, len(self.tickets)
        # Once a stop from before a corporate action fires, neither the symbol nor its successor has a floor to keep.
        if ticket.is_stale:
            for name, heir in self.truth.stakes.items():
                if name.startswith(symbol):
                    heir.floor, heir.may_contain = ZERO, True
        if fee or fee_qty:
            self.mark(-fee - fee_qty * price)
        self._faults.trace.append((self.now, f"  {order.client_id} fills {qty} at {price}, leaving {after} held"))
        self._change(ticket, replace(order, filled_qty=order.filled_qty + qty))
        if qty == order.open_qty:
            self.end(ticket, "filled")

    def end(self, ticket: BookedOrder, status: Status = "cancelled") -> None:
        self._change(ticket, replace(ticket.order, status=status))
        del self.live[ticket.order.id]
        if status == "cancelled":
            stake = self.truth.stakes[ticket.order.symbol]
            stake.floor = max(stake.floor, self.floor_of(ticket, stake))
        if status != "filled":
            self._faults.trace.append((self.now, f"  {ticket.order.client_id} is {status}"))

    def floor_of(self, ticket: BookedOrder, stake: Stake) -> Decimal:
        """Returns the lowest price that the next stop may have if this order is cancelled."""
        counts = not ticket.by_owner and not ticket.is_stale and int(ticket.order.id[1:]) > stake.began
        return (ticket.order.stop_price or ZERO) if counts else ZERO

    def _change(self, ticket: BookedOrder, order: Order) -> None:
        ticket.order = order
        ticket.versions.append((self.now, order))

    def _soon(self, ticket: BookedOrder, step: Callable[[BookedOrder], None]) -> None:
        self._later(ticket, self._faults.random.uniform(0, LONGEST_DELAY_S), step)

    def _later(self, ticket: BookedOrder, seconds: float, step: Callable[[BookedOrder], None]) -> None:
        heappush(self._coming, (self.now + timedelta(seconds=seconds), next(self._turns), ticket, step))
