"""One paper account of the stand-in Alpaca. It shares no code with the product, so it can judge the ledger."""

import uuid
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from itertools import count

from tests.support.alpaca_market import (
    CENT,
    DAY,
    NEW_YORK,
    Refusal,
    day_of,
    decimal,
    hours,
    new_york,
    next_hours,
    stamp,
)

FINAL = ("filled", "canceled", "expired", "rejected", "replaced")
STOPS = ("stop", "trailing_stop")
BLOCKS = ("trading_blocked", "account_blocked", "trade_suspended_by_user")
PRICE_FIELDS = ("limit_price", "stop_price", "trail_percent")
_numbers = count(1)


@dataclass
class Order:
    id: str
    client_order_id: str
    symbol: str
    side: str
    type: str
    time_in_force: str
    qty: Decimal
    created_at: datetime
    expires_at: datetime
    status: str
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    trail_percent: Decimal | None = None
    hwm: Decimal | None = None
    filled_qty: Decimal = Decimal(0)
    replaces: str | None = None
    replaced_by: str | None = None
    cancel_at: datetime | None = None
    pieces: list | None = None
    doomed: bool = False
    position_intent: str | None = None

    @property
    def left(self):
        return self.qty - self.filled_qty

    @property
    def is_open(self):
        return self.status not in FINAL


@dataclass
class State:
    cash: Decimal = Decimal(0)
    positions: dict = field(default_factory=dict)  # Symbol to quantity, negative for a short.
    costs: dict = field(default_factory=dict)
    orders: list = field(default_factory=list)
    activities: list = field(default_factory=list)  # When each was created, and its row.

    def open_orders(self, symbol=None):
        return [order for order in self.orders if order.is_open and symbol in (None, order.symbol)]

    def held_for_orders(self, symbol):
        return sum(order.left for order in self.open_orders(symbol) if order.side == "sell")


class Books(State):
    """Orders fill at the market's price, as soon as they can. The attributes below stage everything else."""

    def __init__(self, market, cash):
        super().__init__()
        number = next(_numbers)
        self.market = market
        self.id, self.number = str(uuid.uuid4()), f"PA3STANDIN{number:02d}"
        self.key_id, self.secret_key = f"PKSTANDIN{number:011d}", f"standin-secret-{uuid.uuid4().hex}"
        self.created_at = self._settled = self._last_posted = market.now() - 30 * DAY
        self.daily_equity = {}
        self.account_fields = {}  # Laid over the account's body. None removes a field.
        self.off_spec = False  # Whether activities may be of types that the spec lacks.
        self.no_shorting = False
        self.halted = set()  # Symbols in which nothing fills, and market orders are refused.
        self.unlisted_positions = set()  # Symbols that the list of positions leaves out by mistake.
        self.pending_new_s = 0
        self.cancel_delay_s = 0
        self.stuck_cancels = set()  # Symbols whose cancels stay pending until they are taken out again.
        self.fills_on_cancel = set()  # Symbols whose next cancel is accepted, and loses the race to a fill.
        self.late_rejections = set()  # Symbols whose next order is accepted and then rejected.
        self.trailing_stops_wash = False  # The documented exemption, which nobody has seen on paper.
        self.reuses_finished_ids = False
        self._pieces = {}
        self._lag, self._past = None, []
        self._posted(self.created_at, self._cash_row("JNLC", cash, day_of(self.created_at)))

    def env(self, profile="cautious"):
        prefix = "" if profile == "cautious" else profile.upper() + "_"
        names = ("ALPACA_API_KEY_ID", "ALPACA_API_SECRET_KEY", "ALPACA_EXPECTED_ACCOUNT_ID")
        return dict(zip((prefix + name for name in names), (self.key_id, self.secret_key, self.number), strict=True))

    def covered(self, symbol):
        """The shares under stops that are not being cancelled."""
        stops = (order for order in self.open_orders(symbol) if order.side == "sell" and order.type in STOPS)
        return sum(order.left for order in stops if order.status != "pending_cancel")

    def equity(self, state=None):
        state = state or self
        held = state.positions.items()
        return state.cash + sum(qty * self.market.prices.get(symbol, 0) * _units(symbol) for symbol, qty in held)

    def fill_in_pieces(self, symbol, *pieces):
        """The symbol's next order fills only as (seconds after it is placed, quantity) says."""
        self._pieces[symbol] = list(pieces)

    def lag_reads(self, seconds):
        """From now on, reads show the books as they were this long ago."""
        self._lag = timedelta(seconds=seconds)
        self._past = [(self.created_at, self._snapshot())]

    def visible(self):
        if not self._lag:
            return self
        return next(state for at, state in reversed(self._past) if at <= self.market.now() - self._lag)

    def manual(self, side, symbol, qty, type="market", **prices):
        """An order that the owner placed on Alpaca's site."""
        fields = {"side": side, "symbol": symbol, "qty": qty, "type": type, "time_in_force": "gtc"}
        order = self.submit(fields | prices)
        self.settle()
        return order

    def hold(self, symbol, qty, price):
        """A manual trade that is already done, even if the market is closed. A negative quantity sells."""
        self.market.prices.setdefault(symbol, decimal(price))
        fields = {"symbol": symbol, "side": "buy" if qty > 0 else "sell", "qty": abs(qty), "type": "market"}
        self.orders.append(order := self._order(fields | {"time_in_force": "day"}))
        self._fill(order, order.qty, decimal(price))
        self.settle()

    def post(self, activity_type, amount, day=None, *, timed=True, **more):
        """Cash that is posted now and dated `day`, which is also where its id sorts."""
        day = day or day_of(self.market.now())
        row = self._cash_row(activity_type, amount, day) | more
        at = self._next_moment()
        self._posted(at, row, timed)
        self.settle()

    def move_shares(self, activity_type, symbol, qty, cash=0, **more):
        """One line of a corporate action. With no type, the position changes and no line is posted."""
        for order in self.open_orders(symbol) if qty < 0 else ():
            order.status = "canceled"
        before = self.positions.pop(symbol, Decimal(0))
        if after := before + decimal(qty):
            self.positions[symbol] = after
            self.costs[symbol] = self.costs[symbol] * before / after if before else self.market.prices.get(symbol, 0)
        if activity_type:
            self.post(activity_type, cash, symbol=symbol, qty=str(qty), **more)

    def edit(self, order, **changes):
        """As the site's editor or a corporate action does: a successor with a random client id."""
        successor = replace(
            order, id=str(uuid.uuid4()), client_order_id=str(uuid.uuid4()), replaces=order.id, **changes
        )
        order.status, order.replaced_by = "replaced", successor.id
        self.orders.append(successor)
        self.settle()
        return successor

    def submit(self, fields):
        self.settle()
        order = self._order(fields)
        self._check_fields(order)
        self._check_against_books(order)
        order.pieces, order.doomed = self._pieces.pop(order.symbol, None), order.symbol in self.late_rejections
        self.late_rejections.discard(order.symbol)
        self.orders.append(order)
        self._trail(order)
        return order

    def cancel(self, order):
        if order.status == "canceled":
            return
        if not order.is_open:
            raise Refusal(422, 42210000, f'order is already in "{order.status}" state')
        if order.symbol in self.fills_on_cancel:
            self.fills_on_cancel.remove(order.symbol)
            self._fill(order, order.left, self.market.prices[order.symbol])
        elif order.status != "pending_cancel":
            order.status, order.cancel_at = "pending_cancel", self.market.now() + timedelta(seconds=self.cancel_delay_s)

    def settle(self):
        """Does whatever time and prices have made due."""
        now, day = self.market.now(), day_of(self._settled)
        while day <= day_of(now):
            if hours(day) and self._settled < hours(day)[1] <= now:
                self.market.close_day(day)
                self.daily_equity[day] = self.equity()
            day += DAY
        self._settled = now
        for order in self.open_orders():
            self._work(order, now)
        if self._lag and (state := self._snapshot()) != self._past[-1][1]:
            self._past.append((now, state))

    def _snapshot(self):
        return State(self.cash, dict(self.positions), dict(self.costs), deepcopy(self.orders), list(self.activities))

    def _order(self, fields):
        now = self.market.now()
        expires = next_hours(now)[1]
        if fields["time_in_force"] == "gtc":
            day = day_of(now) + 90 * DAY
            while not hours(day):
                day -= DAY
            expires = new_york(day, 16, 15)
        return Order(
            id=str(uuid.uuid4()),
            client_order_id=fields.get("client_order_id") or str(uuid.uuid4()),
            qty=decimal(fields["qty"]),
            created_at=now,
            expires_at=expires,
            position_intent=fields.get("position_intent"),
            status="pending_new" if self.market.is_open() else "accepted",
            **{name: fields[name] for name in ("symbol", "side", "type", "time_in_force")},
            **{name: decimal(fields[name]) for name in PRICE_FIELDS if name in fields},
        )

    def _check_fields(self, order):
        if order.symbol not in self.market.prices or not self.market.assets[order.symbol].get("tradable", True):
            raise Refusal(422, 42210000, f'asset "{order.symbol}" not found')
        if order.type == "market" and order.symbol in self.halted:
            raise Refusal(422, 42210000, f"{order.symbol} is halted, so only a limit order can be placed")
        if order.qty <= 0:
            raise Refusal(422, 40010001, "qty must be > 0")
        if order.qty % 1 and order.time_in_force != "day" and "/" not in order.symbol:
            raise Refusal(422, 42210000, "fractional orders must be DAY orders")
        for name in ("limit_price", "stop_price"):
            if (price := getattr(order, name)) and price % (CENT if price >= 1 else CENT / 100):
                message = f"invalid {name} {price}. sub-penny increment does not fulfill minimum pricing criteria"
                raise Refusal(422, 42210000, message)
        rivals = self.open_orders() if self.reuses_finished_ids else self.orders
        if any(other.client_order_id == order.client_order_id for other in rivals):
            raise Refusal(422, 40010001, "client_order_id must be unique")

    def _check_against_books(self, order):
        held = self.positions.get(order.symbol, 0)
        if any(self.account_fields.get(name) for name in BLOCKS):
            raise Refusal(403, 40310000, "account is not authorized to trade")
        if order.position_intent == "sell_to_close" and held <= 0:
            raise Refusal(422, 42210000, "position intent mismatch, inferred: sell_to_open, specified: sell_to_close")
        opposite = [other for other in self.open_orders(order.symbol) if other.side != order.side]
        if order.side == "sell" and held <= 0 and opposite:
            raise Refusal(403, 40310000, "cannot open a short sell while a long buy order is open")
        if any(self._washes(order, other) for other in opposite):
            raise Refusal(403, 40310000, "potential wash trade detected. use complex orders")
        if order.side == "buy":
            if order.qty * (order.limit_price or self.market.prices[order.symbol]) > 4 * self.equity():
                raise Refusal(403, 40310000, "insufficient buying power")
        elif held > 0 and order.qty > (free := held - self.held_for_orders(order.symbol)):
            message = f"insufficient qty available for order (requested: {order.qty}, available: {free})"
            raise Refusal(403, 40310000, message, available=str(free), held_for_orders=str(held - free))
        elif held <= 0 and self.no_shorting:
            raise Refusal(403, 40310000, "account is not allowed to short")

    def _washes(self, order, other):
        if "trailing_stop" in (order.type, other.type):
            return self.trailing_stops_wash
        buy, sell = (order, other) if order.side == "buy" else (other, order)
        return not (buy.limit_price and sell.limit_price) or buy.limit_price >= sell.limit_price

    def _trail(self, order):
        if order.type == "trailing_stop":
            order.hwm = max(order.hwm or 0, self.market.prices[order.symbol])
            order.stop_price = order.hwm * (100 - order.trail_percent) / 100

    def _work(self, order, now):
        age_s = (now - order.created_at).total_seconds()
        if order.status == "pending_cancel":
            if order.symbol not in self.stuck_cancels and now >= order.cancel_at:
                order.status = "canceled"
        elif now >= order.expires_at:
            order.status = "expired" if order.time_in_force == "day" else "canceled"
        elif age_s < self.pending_new_s:
            return
        elif order.doomed:
            order.status = "rejected"
        elif order.status in ("pending_new", "accepted") and self.market.is_open():
            order.status = "new"
        if order.status in ("new", "partially_filled", "pending_cancel") and self._trades(order.symbol):
            self._trail(order)
            while order.is_open and self._is_marketable(order) and (qty := self._due(order, age_s)):
                self._fill(order, qty, self.market.prices[order.symbol])

    def _is_marketable(self, order):
        if order.symbol in self.halted:
            return False
        price, sign = self.market.prices[order.symbol], 1 if order.side == "buy" else -1
        if order.type in STOPS:
            return bool(order.filled_qty) or sign * (price - order.stop_price) >= 0
        return order.type == "market" or sign * (order.limit_price - price) >= 0

    def _trades(self, symbol):
        return self.market.is_open() and symbol in self.market.prices

    def _due(self, order, age_s):
        if order.pieces is None:
            return order.left
        return min(order.left, decimal(order.pieces.pop(0)[1])) if order.pieces and order.pieces[0][0] <= age_s else 0

    def _fill(self, order, qty, price):
        symbol, change = order.symbol, qty if order.side == "buy" else -qty
        before = self.positions.pop(symbol, Decimal(0))
        if after := before + change:
            self.positions[symbol] = after
            if before * after <= 0:
                self.costs[symbol] = price
            elif abs(after) > abs(before):
                self.costs[symbol] = (self.costs[symbol] * before + price * change) / after
        self.cash -= (change * price * _units(symbol)).quantize(CENT, ROUND_HALF_UP)
        order.filled_qty += qty
        if not order.left:
            order.status = "filled"
        elif order.status != "pending_cancel":
            order.status = "partially_filled"
        at = self._next_moment()
        row = {"id": _activity_id(at), "activity_type": "FILL", "transaction_time": stamp(at), "order_id": order.id}
        row |= {"symbol": symbol, "side": "sell_short" if change < 0 and after < 0 else order.side}
        row |= {"price": str(price), "qty": str(qty), "cum_qty": str(order.filled_qty), "leaves_qty": str(order.left)}
        row |= {"type": "partial_fill" if order.left else "fill", "order_status": order.status}
        self.activities.append((at, row))

    def _next_moment(self):
        """Time moves on between postings, even under a clock that stands still."""
        self._last_posted = max(self.market.now(), self._last_posted + timedelta(microseconds=1))
        return self._last_posted

    def _cash_row(self, activity_type, amount, day):
        row = {"id": _activity_id(new_york(day)), "activity_type": activity_type, "date": str(day)}
        return row | {"net_amount": str(amount), "status": "executed", "description": ""}

    def _posted(self, at, row, timed=True):
        self.cash += decimal(row["net_amount"]) if row["status"] == "executed" else 0
        self.activities.append((at, row | {"created_at": stamp(at)} if timed else row))


def asset_class(symbol):
    return "crypto" if "/" in symbol else "us_option" if len(symbol) > 15 else "us_equity"


def _units(symbol):
    return 100 if asset_class(symbol) == "us_option" else 1


def _activity_id(moment):
    return f"{moment.astimezone(NEW_YORK).strftime('%Y%m%d%H%M%S%f')[:-3]}::{uuid.uuid4()}"
