"""The built-in paper broker: a cash account, long only, that trades on a tape of real or recorded prices.

It has no background process. On each call it first checks its resting orders against the prices since the last call.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from math import isclose

from msgspec.structs import replace

from bot.adapters.brokers import local_state
from bot.adapters.brokers.local_state import State
from bot.core.calendar import DAY, Calendar, Session
from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.fills import COSTS, Costs, flat, traded_at, trailed, work
from bot.core.ids import account_hash
from bot.core.market import Bar, Dividend, Reorganization, Split, Tick
from bot.core.money import ZERO, cents, plain, round_down, round_up
from bot.core.orders import (
    Account,
    AccountPast,
    Activity,
    Asset,
    CashFlow,
    Execution,
    Order,
    OrderRequest,
    Position,
    ShareMove,
    ShareSplit,
    Side,
    Status,
    Venue,
)
from bot.core.paths import profile_path
from bot.core.ports import Clock, Store, Tape
from bot.core.stored import read_stored

STARTING_CASH = Decimal(100_000)
VENUE = Venue("local", applies_splits=True, read_lag_s=0, fill_wait_s=0, cancel_wait_s=0)


def state_path(profile: str) -> str:
    return profile_path(profile, "broker.json")


def _split_qty(qty: Decimal, ratio: Decimal) -> Decimal:
    """The shares after a split. A rounded ratio such as 0.3333 is read as 1/3, so that no whole share is lost."""
    meant = Fraction(ratio).limit_denominator(100)
    exact = qty * meant.numerator / meant.denominator if isclose(meant, ratio, rel_tol=2e-4) else qty * ratio
    return Decimal(plain(round(exact, 9)))


class LocalBroker:
    venue = VENUE
    _known_equity: Decimal | None

    def __init__(
        self,
        profile: str,
        tape: Tape,
        clock: Clock,
        calendar: Calendar,
        store: Store | None = None,
        cash: Decimal = STARTING_CASH,
        state: State | None = None,
        costs: Costs | None = None,
    ) -> None:
        """The account's state is read from `store` and saved to it. With no store, it is kept only in memory.

        If `state` is given, the broker starts from it and changes it in place.
        """
        self._tape, self._clock, self._calendar, self._store = tape, clock, calendar, store
        self._identity, self._path = account_hash(VENUE.name, profile), state_path(profile)
        self._market, self._costs = calendar.market, costs or COSTS[calendar.market.name]
        self._saved: bytes | None = None
        self._set_state(state or State(local_state.VERSION, cash, cash, clock.now()))

    def identity(self) -> str:
        return self._identity

    def seconds_to_close(self) -> float | None:
        return self._calendar.seconds_to_close(self._clock.now())

    def play(self, tick: Tick) -> None:
        """Pays the tick's actions, works the resting orders on its bars, and marks the positions at their closes."""
        self._turn_day(tick.at)
        state, bars = self.state, tick.bars
        state.at = tick.at
        for action in tick.actions:
            if action.symbol not in state.positions:
                continue
            if isinstance(action, Dividend):
                self._pay(action)
            elif isinstance(action, Split):
                self._split(action, bars.get(action.symbol))
            else:
                self._reorganize(action, bars)
        for order in list(state.working.values()):
            if bar := bars.get(order.symbol):
                self._work(order, bar)
        self._mark({symbol: bar.close for symbol, bar in bars.items()})

    def mark(self, prices: Mapping[str, Decimal | None]) -> None:
        """Revalues the positions without checking orders. The caller must know that no price triggers one."""
        self._now()
        self._mark(prices)

    def _mark(self, prices: Mapping[str, Decimal | None]) -> None:
        positions, self._known_equity = self.state.positions, None
        for symbol, price in prices.items():
            if price and (held := positions.get(symbol)):
                positions[symbol] = Position(symbol, held.qty, held.average_cost, price, held.market)

    def trail(self, symbol: str, high: Decimal) -> None:
        """Raises the symbol's trailing stops to `high`, for a caller that skipped bars in which none could fire."""
        working = self.state.working
        working |= {order.id: trailed(order, high) for order in working.values() if order.symbol == symbol}

    def account(self) -> Account:
        state = self._now()
        return Account(state.cash, self._equity(), state.last_equity)

    def asset(self, symbol: str) -> Asset | None:
        price = self._tape.price(symbol)
        market = self._market
        return None if price is None else Asset(market.name, True, market.qty_step, self._costs.tick_at(price))

    def positions(self) -> Mapping[str, Position]:
        return self._now().positions.copy()

    def open_orders(self) -> Sequence[Order]:
        return list(self._now().working.values())

    def order(self, symbol: str, client_id: str) -> Order | None:
        return self.order_by_id(symbol, self._now().ids.get(client_id, ""))

    def order_by_id(self, symbol: str, order_id: str) -> Order | None:
        state = self._now()
        return state.working.get(order_id) or state.ended.get(order_id)

    def activities(self, cursor: str) -> Sequence[Activity]:
        state = self._now()
        state.acknowledged = int(cursor[1:])
        unseen = state.activity_count - state.acknowledged
        if unseen <= 0:
            return ()
        self._save()  # The caller will record these activities in its ledger, so they must survive a crash.
        return state.activities[-unseen:]

    def history(self) -> AccountPast:
        cursor = f"a{self._now().activity_count}"
        self._save()
        return AccountPast(cursor, [])

    def make_room(self) -> None:
        """Does nothing, because the built-in broker has no rate limit."""

    def submit(self, request: OrderRequest) -> Order:
        state = self._now()
        if request.client_id in state.ids:
            raise OutcomeUnknown(f"the client id {request.client_id} is already taken")
        price = self._tape.price(request.symbol)
        self._check(request, price)
        state.order_count += 1
        prices = (request.limit_price, request.trail_pct, request.stop_price)
        details = (request.client_id, request.symbol, request.side, request.type, request.qty, ZERO)
        order = Order(f"o{state.order_count}", *details, "working", *prices)
        state.ids[order.client_id] = order.id
        state.working[order.id] = order = trailed(order, price) if price else order
        if price and self._is_trading(order.symbol):
            self._work(order, flat(price))
        self._save()
        return state.working.get(order.id) or state.ended[order.id]

    def fill_at_once(self, request: OrderRequest) -> Execution | None:
        """Trades a limit or market order as `submit` would, but keeps no order. None if it would not fill at once."""
        symbol, side = request.symbol, request.side
        self._now()
        if not (price := self._tape.price(symbol)) or not self._is_trading(symbol):
            return None
        try:
            self._check(request, price)
        except Rejected:
            return None
        paid = traded_at(side, request.limit_price, flat(price), self._costs)
        return self._execute(request.client_id, symbol, side, request.qty, paid, price) if paid else None

    def _is_trading(self, symbol: str) -> bool:
        return self.seconds_to_close() is not None and self._tape.quote(symbol) is not None

    def cancel(self, order: Order) -> None:
        working = self._now().working.get(order.id)
        if working is None:
            raise Rejected(f"{order.client_id} is no longer working")
        self._end(working, "cancelled")
        self._save()

    def save_to(self, store: Store) -> bytes:
        content = local_state.encode(self.state)
        store.write(self._path, content)
        return content

    def _check(self, request: OrderRequest, price: Decimal | None) -> None:
        state, symbol = self.state, request.symbol
        position = state.positions.get(symbol)
        if request.qty <= 0:
            raise Rejected("the quantity must be above 0")
        if request.side == "sell":
            held = position.qty if position else ZERO
            free = held - sum([o.open_qty for o in state.working.values() if o.symbol == symbol and o.side == "sell"])
            if request.qty > free:
                raise Rejected(f"only {plain(free)} of {plain(held)} {symbol} are free of other orders")
            if price and request.stop_price and request.stop_price >= price:
                raise Rejected(f"a stop at {request.stop_price} is not below the price of {price}")
        elif price is None or request.type not in ("limit", "market"):
            raise Rejected(f"{symbol} cannot be bought with a {request.type} order now")
        else:
            promised = sum(o.open_qty * (o.limit_price or ZERO) for o in state.working.values() if o.side == "buy")
            if request.qty * (request.limit_price or self._costs.fill_price("buy", price)) > state.cash - promised:
                raise Rejected("there is not enough cash")

    def _save(self) -> None:
        if self._store:
            self._saved = self.save_to(self._store)

    def _set_state(self, state: State) -> None:
        self.state = state
        self._day_ends = self._calendar.at(self._calendar.day_of(state.at) + DAY)
        self._session = self._coming_session(state.at)
        self._known_equity = None

    def _now(self) -> State:
        if self._store and (content := self._store.read(self._path)) and content != self._saved:
            self._saved = content
            self._set_state(read_stored(State, local_state.VERSION, content, self._path))
        state, now = self.state, self._clock.now()
        if now > state.at:
            if now >= self._session.opens:
                self._play(now)
            self._turn_day(now)
            state.at = now
        return state

    def _play(self, until: datetime) -> None:
        state = self.state
        symbols = state.positions.keys() | [o.symbol for o in state.working.values() if o.side == "buy"]
        for tick in self._tape.ticks(symbols, state.at, until) if symbols else ():
            self.play(tick)
            if tick.actions and not state.positions.keys() <= symbols:
                # A corporate action brought a new symbol, so fetch the remaining ticks again with it.
                self._play(until)
                break

    def _turn_day(self, moment: datetime) -> None:
        if moment >= self._session.closes:
            for order in [order for order in self.state.working.values() if order.type in ("limit", "market")]:
                self._end(order, "cancelled")
            self._session = self._coming_session(moment)
        if moment >= self._day_ends:
            self.state.last_equity = self._equity()
            self._day_ends = self._calendar.at(self._calendar.day_of(moment) + DAY)

    def _coming_session(self, moment: datetime) -> Session:
        """The trading session that is under way at this moment, or else the next one."""
        day = self._calendar.day_of(moment)
        session = self._calendar.session(day)
        return session if session and moment < session.closes else self._calendar.shift(day, 1)

    def _equity(self) -> Decimal:
        if self._known_equity is None:
            values = [held.qty * (held.price or held.average_cost) for held in self.state.positions.values()]
            self._known_equity = cents(sum(values, self.state.cash))
        return self._known_equity

    def _work(self, order: Order, bar: Bar) -> None:
        after, price = work(order, bar, self._costs)
        if price is not None:
            self._execute(order.id, order.symbol, order.side, order.qty, price, bar.close)
            self._end(replace(after, filled_qty=order.qty), "filled")
        else:
            self.state.working[order.id] = after

    def _end(self, order: Order, status: Status) -> None:
        del self.state.working[order.id]
        self.state.ended[order.id] = replace(order, status=status)

    def _execute(
        self, order_id: str, symbol: str, side: Side, qty: Decimal, price: Decimal, mark: Decimal
    ) -> Execution:
        state, value = self.state, cents(qty * price)
        fee, fee_qty = self._costs.fees(side, qty, price)
        # A fee paid in coins is rounded to whole lot steps, or each sale would leave an unsellable remainder.
        if fee_qty:
            fee_qty = min(round_up(fee_qty, self._market.qty_step), qty - self._market.qty_step)
        held = state.positions.get(symbol) or Position(symbol, ZERO, ZERO, mark, self._market.name)
        if side == "buy":
            state.cash -= value
            total = held.qty + qty - fee_qty
            state.positions[symbol] = replace(
                held, qty=total, average_cost=(held.qty * held.average_cost + value) / total
            )
        else:
            state.cash += value - fee
            state.positions[symbol] = replace(held, qty=held.qty - qty)
            if held.qty == qty:
                del state.positions[symbol]
        self._list(fill := Execution(self._next_id(), state.at, order_id, symbol, side, qty, price, fee, fee_qty))
        return fill

    def _pay(self, dividend: Dividend) -> None:
        state = self.state
        amount = cents(state.positions[dividend.symbol].qty * dividend.amount)
        state.cash += amount
        self._list(CashFlow(self._next_id(), state.at, "dividend", amount, dividend.symbol))

    def _split(self, split: Split, bar: Bar | None) -> None:
        state, symbol, ratio = self.state, split.symbol, split.ratio
        held = state.positions[symbol]
        qty = _split_qty(held.qty, ratio)
        price = bar.open if bar else (held.price or held.average_cost) / ratio
        state.positions[symbol] = Position(symbol, qty, held.average_cost / ratio, price, held.market)
        self._list(ShareSplit(self._next_id(), state.at, symbol, qty - held.qty))
        for order in [order for order in state.working.values() if order.symbol == symbol]:
            shares = round_down(order.qty * qty / held.qty, self._market.qty_step)
            if shares and order.is_stop and order.stop_price:
                state.working[order.id] = replace(order, qty=shares, stop_price=order.stop_price / ratio)
            else:
                self._end(replace(order, stop_price=None), "cancelled")
        self._sell_fraction(symbol, price)

    def _reorganize(self, action: Reorganization, bars: Mapping[str, Bar]) -> None:
        """Applies a merger, rename or spin-off. A spin-off rescales the parent's stop; other orders are cancelled."""
        state, old = self.state, self.state.positions.pop(action.symbol)
        before = old.price or old.average_cost
        opens = {s: bars[s].open if s in bars else self._tape.price(s) for s, _ in action.into}
        # With no new bar, the parent's last price still includes the value that was spun off.
        if action.kind == "spin_off" and old.symbol not in bars:
            given = sum((ratio * (opens[symbol] or ZERO) for symbol, ratio in action.into[1:]), action.cash)
            opens[old.symbol] = before - given if before > given else opens[old.symbol]
        legs = [(symbol, ratio, price) for symbol, ratio in action.into if (price := opens[symbol])]
        worth = sum((ratio * price for _, ratio, price in legs), action.cash)
        # If the new shares have no price, or the action's kind is unknown, the rest of the old value is paid in cash.
        unpriced = max(before - worth, ZERO) if action.kind == "unknown" or len(legs) < len(action.into) else ZERO
        cash, worth = cents(old.qty * (action.cash + unpriced)), worth + unpriced
        state.cash += cash
        group = self._next_id()
        self._list(ShareMove(group, state.at, action.kind, old.symbol, -old.qty, cash, group))
        stays = any(symbol == old.symbol and ratio == 1 for symbol, ratio, _ in legs)
        for order in [order for order in state.working.values() if order.symbol == old.symbol]:
            if stays and order.is_stop and order.stop_price:
                scale = (opens[old.symbol] or worth) / worth
                state.working[order.id] = replace(order, stop_price=order.stop_price * scale)
            else:
                self._end(order, "cancelled")
        for symbol, ratio, price in legs:
            qty = _split_qty(old.qty, ratio)
            held = state.positions.get(symbol) or Position(symbol, ZERO, ZERO, price, old.market)
            cost = held.qty * held.average_cost + old.qty * old.average_cost * ratio * price / worth
            state.positions[symbol] = Position(symbol, held.qty + qty, cost / (held.qty + qty), price, old.market)
            self._list(ShareMove(self._next_id(), state.at, action.kind, symbol, qty, ZERO, group))
        for symbol, _, price in legs:
            self._sell_fraction(symbol, price)

    def _sell_fraction(self, symbol: str, price: Decimal) -> None:
        if fraction := self.state.positions[symbol].qty % self._market.qty_step:
            self._execute("", symbol, "sell", fraction, self._costs.fill_price("sell", price), price)

    def _list(self, activity: Activity) -> None:
        self.state.activities.append(activity)
        self._known_equity = None

    def _next_id(self) -> str:
        self.state.activity_count += 1
        return f"a{self.state.activity_count}"
