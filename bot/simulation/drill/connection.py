"""One process's line to the simulated broker, with all that can go wrong on it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from bot.core.calendar import Calendar
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.ids import account_hash
from bot.core.money import ZERO
from bot.core.orders import FINAL, Account, AccountPast, Activity, Asset, Order, OrderRequest, Position
from bot.core.ports import Clock
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.faults import AFTER_CALL, AROUND_AN_ORDER, BEFORE_CALL, Faults, Process
from bot.simulation.drill.invariants import Invariants

ACCOUNT = account_hash("drill", "account")
ERRORS = ("http_429", "http_5xx")
LATENCY_S = 0.05
LONGEST_RETRY_S = 30  # The client retries a read, and sometimes gets its answer.
# A suspension between the last look at the lease and the wire is the fault `stalled_order`.
BEFORE_ORDER = tuple(kind for kind in BEFORE_CALL if kind != "suspension")


class Connection:
    def __init__(
        self,
        exchange: Exchange,
        invariants: Invariants,
        process: Process,
        faults: Faults,
        clock: Clock,
        calendar: Calendar,
    ) -> None:
        self.venue = exchange.spec.venue
        self._exchange, self._invariants, self._process = exchange, invariants, process
        self._faults, self._clock, self._calendar = faults, clock, calendar

    def identity(self) -> str:
        return ACCOUNT

    def seconds_to_close(self) -> float | None:
        return self._calendar.seconds_to_close(self._clock.now())

    def account(self) -> Account:
        balances = self._exchange.as_of(self._read("the account"))
        last_equity = self._exchange.last_equity if self._exchange.spec.keeps_last_equity else None
        return Account(balances.cash, balances.equity(self._exchange.prices), last_equity)

    def asset(self, symbol: str) -> Asset | None:
        self._read("an asset")
        return self._exchange.spec.asset

    def positions(self) -> Mapping[str, Position]:
        held = self._exchange.as_of(self._read("the positions")).held
        prices, market = self._exchange.prices, self._calendar.market.name
        least = (lambda _: ZERO) if self.venue.sells_odd_lots else self._exchange.spec.asset.least
        return {
            symbol: Position(symbol, qty, cost, prices[symbol], market, least(prices[symbol]))
            for symbol, (qty, cost) in held.items()
        }

    def open_orders(self) -> Sequence[Order]:
        moment = self._read("the open orders")
        orders = [ticket.as_of(moment) for ticket in self._exchange.tickets.values()]
        return [order for order in orders if order and order.status not in FINAL]

    def order(self, symbol: str, client_id: str) -> Order | None:
        moment = self._read("an order by its client id")
        for ticket in reversed(self._exchange.tickets.values()):
            if ticket.order.client_id == client_id and (order := ticket.as_of(moment)):
                return order
        return None

    def order_by_id(self, symbol: str, order_id: str) -> Order | None:
        return self._exchange.tickets[order_id].as_of(self._read("an order"))

    def activities(self, cursor: str) -> Sequence[Activity]:
        moment = self._read("the activities")
        first = int(cursor[1:]) - cursor.startswith("a")  # The last one imported is repeated.
        return [execution for execution in self._exchange.executions[first:] if execution.at <= moment]

    def history(self) -> AccountPast:
        moment = self._read("the history")
        return AccountPast(f"h{sum(execution.at <= moment for execution in self._exchange.executions)}", [])

    def make_room(self) -> None:
        """The drill's rate limits come unannounced."""

    def submit(self, request: OrderRequest) -> Order:
        exchange, name = self._exchange, request.client_id
        self._leave(BEFORE_ORDER, f"sending {name}")
        price = request.limit_price or request.stop_price or ""
        self._faults.note(f"{self._process.name} sends {name}: {request.side} {request.qty} {request.type} {price}")
        try:
            exchange.check(request)
            self._invariants.sent(request, self._process)
            stalled = self._stalls(request)
            answer = self._invariants.accepted(exchange.accept(request))
        except (Rejected, OutcomeUnknown) as error:
            self._faults.note(f"  {name} is refused: {error}")
            self._come_back(f"sending {name}")
            raise
        if stalled:
            self._clock.sleep(self.venue.read_lag_s)  # No run could know of it sooner.
        self._come_back(f"sending {name}")
        return answer

    def cancel(self, order: Order) -> None:
        self._leave(BEFORE_CALL, f"cancelling {order.client_id}")
        self._faults.note(f"{self._process.name} cancels {order.client_id}")
        self._invariants.changes_an_order(self._process)
        self._exchange.cancel(order.id)
        self._come_back(f"cancelling {order.client_id}")

    def _stalls(self, request: OrderRequest) -> bool:
        """No client can take back an order that has left it, so this needs a broker that refuses a used id."""
        if request.side == "sell" or self._exchange.reuses_ids:
            return False
        if not self._process.suffers(("stalled_order",), request.client_id):
            return False
        self._process.meanwhile("suspension")
        self._exchange.settle()
        self._exchange.check(request)
        return True

    def _leave(self, kinds: tuple[str, ...], where: str) -> None:
        self._process.point(kinds, where, AROUND_AN_ORDER)
        self._clock.sleep(LATENCY_S)
        self._exchange.settle()
        if error := self._process.suffers(ERRORS, where, AROUND_AN_ORDER):
            raise OutcomeUnknown(error)

    def _come_back(self, where: str) -> None:
        self._process.point(AFTER_CALL, where, AROUND_AN_ORDER)
        if self._process.suffers(("lost_answer",), where):
            raise OutcomeUnknown("the answer was lost")

    def _read(self, what: str) -> datetime:
        """The moment that the answer is true of."""
        self._process.point(BEFORE_CALL, what)
        self._clock.sleep(LATENCY_S)
        faults = self._faults
        if error := faults.one_of(ERRORS, what):
            self._clock.sleep(faults.random.uniform(0, LONGEST_RETRY_S))
            if faults.chance(0.7):
                self._process.suffered.append("failed_read")
                raise Unavailable(error)
        moment = self._exchange.settle()
        if faults.strikes("lagging_read", what):
            moment -= timedelta(seconds=self.venue.read_lag_s * min(2 * faults.random.random(), 1))
        self._process.point(AFTER_CALL, what)
        return moment
