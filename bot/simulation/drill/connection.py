"""One run's connection to the simulated broker, which injects errors, delays and crashes into its calls."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.adapters.brokers.alpaca import REQUESTS_A_TRADE
from bot.core.calendar import Calendar
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.ids import account_hash
from bot.core.money import ZERO
from bot.core.orders import (
    FINAL,
    Account,
    AccountPast,
    Activity,
    Asset,
    CashFlow,
    Order,
    OrderRequest,
    Position,
    ShareMove,
)
from bot.core.ports import Clock
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.faults import AFTER_CALL, AROUND_AN_ORDER, BEFORE_CALL, Faults, Process
from bot.simulation.drill.invariants import Invariants

ACCOUNT = account_hash("drill", "account")
ERRORS = ("http_429", "http_5xx")
LATENCY_S = 0.05
LONGEST_TRIP_S = 25  # The longest that a slow order takes to arrive, which is well within the lease.
LONGEST_RETRY_S = 30  # The longest that the real client spends retrying a failed read.
# Suspension is left out here, since the fault `stalled_order` covers a pause between the lease check and the send.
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
        return Account(balances.cash, self._exchange.equity(balances), last_equity, self._exchange.is_blocked)

    def asset(self, symbol: str) -> Asset | None:
        self._read("an asset")
        exchange = self._exchange
        return None if symbol in exchange.gone else replace(exchange.spec.asset, tradable=exchange.is_tradable(symbol))

    def positions(self) -> Mapping[str, Position]:
        held = self._exchange.as_of(self._read("the positions")).held
        prices, market = self._exchange.prices, self._calendar.market.name
        least = (lambda _: ZERO) if self.venue.sells_odd_lots else self._exchange.spec.asset.least
        listed = {
            symbol: Position(symbol, qty, cost, prices[symbol], market, least(prices[symbol]))
            for symbol, (qty, cost) in held.items()
        }
        for symbol in self._exchange.delisted & listed.keys():
            listed[symbol] = replace(listed[symbol], price=None)
        # A position is omitted at most once a run, since the gateway is only meant to survive a transient omission.
        is_first = "missing_position" not in self._process.suffered
        if listed and is_first and self._process.suffers(("missing_position",), "the positions"):
            del listed[self._faults.random.choice(list(listed))]
        return listed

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
        first = int(cursor[1:]) - cursor.startswith("a")  # The activity at the cursor is returned again.
        lines = self._exchange.activities
        # As at Alpaca, a corporate action's lines are returned again too, since the ledger may have deferred one.
        repeated = [line for line in lines[:first] if isinstance(line, ShareMove)]
        return [line for line in (*repeated, *lines[first:]) if line.at <= moment]

    def history(self) -> AccountPast:
        moment = self._read("the history")
        past = [activity for activity in self._exchange.activities if activity.at <= moment]
        transfers = tuple((each.at, each.amount) for each in past if isinstance(each, CashFlow))
        return AccountPast(f"h{len(past)}", [], transfers)

    def first_cursor(self) -> str:
        return "h0"

    def turn_shorting_off(self) -> bool:
        self._process.left_shorting_on = True
        self._read("the settings")
        if was_on := self._exchange.allows_shorts:
            self._leave(BEFORE_CALL, "turning shorting off")
            self._exchange.allows_shorts = False
        self._process.left_shorting_on = False
        return was_on

    def make_room(self) -> None:
        if self._exchange.requests_left() < REQUESTS_A_TRADE:
            self._await_next_minute()

    def submit(self, request: OrderRequest) -> Order:
        exchange, name = self._exchange, request.client_id
        self._invariants.changes_an_order(self._process, name)
        self._leave(BEFORE_ORDER, f"sending {name}")
        price = request.limit_price or request.stop_price or ""
        self._faults.note(f"{self._process.name} sends {name}: {request.side} {request.qty} {request.type} {price}")
        try:
            exchange.check(request)
            self._invariants.sent(request, self._process)
            is_late = self._is_held_up(request)
            answer = self._invariants.accepted(exchange.accept(request), self._process, is_late=is_late)
        except (Rejected, OutcomeUnknown) as error:
            self._faults.note(f"  {name} is refused: {error}")
            self._come_back(f"sending {name}")
            raise
        if is_late:
            # Wait out the read lag, since no run could be expected to see the late order sooner.
            self._clock.sleep(self.venue.read_lag_s)
        self._come_back(f"sending {name}")
        return answer

    def cancel(self, order: Order) -> None:
        self._invariants.changes_an_order(self._process, order.client_id)
        self._leave(BEFORE_CALL, f"cancelling {order.client_id}")
        self._faults.note(f"{self._process.name} cancels {order.client_id}")
        self._exchange.cancel(order.id)
        self._come_back(f"cancelling {order.client_id}")

    def _is_held_up(self, request: OrderRequest) -> bool:
        """Injects a delay between an order's sending and its arrival, and returns whether it did.

        A delay beyond the lease is injected only if the broker refuses used ids, since no client could be safe
        otherwise.
        """
        process, name = self._process, request.client_id
        if not self._exchange.reuses_ids and process.suffers(("stalled_order",), name):
            process.meanwhile("suspension")
        elif request.side == "sell" and process.suffers(("slow_order",), name):
            self._clock.sleep(self._faults.random.uniform(0, LONGEST_TRIP_S))
            process.meanwhile(f"sold_meanwhile {request.symbol}")
        else:
            return False
        self._exchange.settle()
        self._exchange.check(request)
        return True

    def _leave(self, kinds: tuple[str, ...], where: str) -> None:
        self._process.point(kinds, where, AROUND_AN_ORDER)
        self._clock.sleep(LATENCY_S)
        self._exchange.settle()
        if self._exchange.requests_left(1) < 0:
            self._faults.count("rate_limit", where)
            raise OutcomeUnknown("too many requests")
        if error := self._process.suffers(ERRORS, where, AROUND_AN_ORDER):
            raise OutcomeUnknown(error)

    def _await_next_minute(self) -> None:
        self._clock.sleep(60 - self._clock.now().second)

    def _come_back(self, where: str) -> None:
        self._process.point(AFTER_CALL, where, AROUND_AN_ORDER)
        if self._process.suffers(("lost_answer",), where):
            raise OutcomeUnknown("the answer was lost")

    def _read(self, what: str) -> datetime:
        """Injects a read's faults, and returns the moment that its answer describes, which may be in the past."""
        self._process.point(BEFORE_CALL, what)
        self._clock.sleep(LATENCY_S)
        faults = self._faults
        if self._exchange.requests_left(1) < 0:
            faults.count("rate_limit", what)
            self._await_next_minute()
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
