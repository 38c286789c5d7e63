"""One shadow book: the real rules in front of the real local broker.

It leaves out the gateway's ledger, reconciliation and retries. They guard against a broker that fails, which this one
cannot, and with them 200 books would be too slow to run and too large to commit.
"""

from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct, field
from msgspec.structs import replace

from bot.adapters.brokers import local_state
from bot.adapters.brokers.local import LocalBroker
from bot.core.events import Thesis
from bot.core.facts import BuyFacts
from bot.core.market import Reorganization, Split
from bot.core.money import ONE, ZERO, round_down
from bot.core.orders import ExitReason, Order, OrderRequest, Position
from bot.ledger.accounting import add_peak
from bot.ledger.book import YEAR, Book
from bot.risk.buying import judge_buy
from bot.risk.caps import Portfolio
from bot.risk.prices import entry_limit, has_fallen
from bot.risk.selling import SAME_DAY_REASONS, price_exit
from bot.simulation.shadows.market import SharedMarket

PLACES = Decimal("0.000001")


class Lot(Struct, array_like=True):
    twin: str  # The agents' symbol that this holding stands for.
    qty: Decimal
    average_cost: Decimal
    price: Decimal
    stop: Decimal | None
    exit_level: Decimal
    target: Decimal
    review_date: date


class SavedBook(Struct, array_like=True):
    cash: Decimal
    equity: Decimal
    lots: dict[str, Lot] = field(default_factory=dict)
    peaks: list[tuple[date, Decimal]] = field(default_factory=list)
    opened_on: dict[str, date] = field(default_factory=dict)


class Pick(Struct, frozen=True):
    """A buy that a book is asked to make. The book puts its own quote and exposure into the facts."""

    twin: str
    facts: BuyFacts
    thesis: Thesis
    may_shrink: bool = True  # Whether it may be cut to the room that the caps leave.


class ShadowBook:
    def __init__(self, saved: SavedBook, market: SharedMarket, saved_at: datetime) -> None:
        self._market, self._limits, self.equity = market, market.limits, saved.equity
        self._memory = Book(peaks=saved.peaks or [(market.today, saved.equity)], opened_on=saved.opened_on)
        self._state = local_state.State(local_state.VERSION, saved.cash, saved.equity, saved_at)
        self.twins = {symbol: lot.twin for symbol, lot in saved.lots.items()}
        self._theses = {}
        for symbol, lot in saved.lots.items():
            self._theses[symbol] = Thesis("", "", "", "", 0, lot.exit_level, lot.target, lot.review_date)
            held = Position(symbol, lot.qty, lot.average_cost, lot.price, market.calendar.market.name)
            stop = Order(symbol, symbol, symbol, "sell", "trailing_stop", lot.qty, ZERO, "working")
            self._state.positions[symbol] = held
            self._state.working[symbol] = replace(stop, trail_pct=self._limits.trailing_stop_pct, stop_price=lot.stop)
        self._broker = LocalBroker("shadow", market, market.clock, market.calendar, state=self._state)
        self._sold: set[str] = set()  # This and the next three are reset each day.
        self._bought: dict[str, Decimal] = {}
        self._deployed, self._shocked = ZERO, False

    def wake(self, actions: list[Split | Reorganization]) -> None:
        """Works the stops up to now, and makes the exits that the prices call for."""
        equity, positions = self._broker.account().equity, self._state.positions
        self._shocked = self._shocked or has_fallen(self.equity, equity, self._limits.shock_breaker_pct)
        for action in actions:
            if action.symbol not in self._theses:
                continue
            if isinstance(action, Split):
                self._theses[action.symbol] = self._theses[action.symbol].divided_by(action.ratio)
            else:
                self._follow(action)
        for symbol, thesis in list(self._theses.items()):
            if not (held := positions.get(symbol)):
                self._forget(symbol)
            elif held.price and (due := price_exit(held.price, held.average_cost, thesis, self._limits)):
                self.sell(symbol, reason=due[0])

    def _follow(self, action: Reorganization) -> None:
        """The broker has exchanged the shares. The plan's levels and the stop pass to each symbol received."""
        state, thesis, twin = self._state, self._theses[action.symbol], self.twins[action.symbol]
        prices = {symbol: self._market.price(symbol) or ZERO for symbol, _ in action.into}
        worth = sum((ratio * prices[symbol] for symbol, ratio in action.into), action.cash)
        stops = [order for order in state.ended.values() if order.symbol == action.symbol]
        floor = stops[-1].stop_price if stops else None
        for symbol, price in prices.items():
            if not price or symbol not in state.positions:
                continue
            if symbol == action.symbol or symbol not in self._theses:
                self.twins[symbol], self._theses[symbol] = twin, thesis.divided_by(worth / price)
            if symbol != action.symbol:
                scaled = floor * price / worth if floor and floor < worth else None
                self._cover(symbol, max(filter(None, (scaled, self._lift_stop(symbol))), default=None))

    def sell_orphans(self, agents_hold: frozenset[str]) -> None:
        """The agents review only what they hold, so a holding whose twin they have sold is sold at its review date."""
        for symbol, twin in list(self.twins.items()):
            if twin not in agents_hold and self._theses[symbol].review_date <= self._market.today:
                self.sell(symbol)

    def sell(self, symbol: str, fraction: Decimal = ONE, reason: ExitReason = "planned") -> None:
        held, step = self._state.positions[symbol].qty, self._market.calendar.market.qty_step
        qty = held if fraction == 1 else round_down((held * fraction).quantize(PLACES), step)
        if reason not in SAME_DAY_REASONS:
            qty = min(qty, held - self._bought.get(symbol, ZERO))
        if qty > 0 and self._market.quote(symbol):
            self._trade(OrderRequest(self._next_id(), symbol, "sell", "market", qty))
            self._sold.add(symbol)
            if symbol not in self._state.positions:
                self._forget(symbol)

    def portfolio(self) -> Portfolio:
        account, market = self._broker.account(), self._market
        values = {s: held.qty * held.price if held.price else None for s, held in self._state.positions.items()}
        this_week = self._memory.opened_this_week(market.today)
        return Portfolio(
            self._limits, market.universe.instruments, account.equity, account.cash, values, self._deployed, this_week
        )

    def buy(self, pick: Pick, value: Decimal, room: Portfolio, reset: date | None) -> tuple[Decimal, set[str]]:
        """Buys about `value`. Returns the value bought, and the codes that refused."""
        market, symbol, plan = self._market, pick.facts.symbol, pick.facts.plan
        if not plan or not (quote := market.quote(symbol)) or not (asset := self._broker.asset(symbol)):
            return ZERO, {"QUOTE_AGE"}
        step, limit = asset.qty_step, entry_limit(quote.ask, plan.max_price, asset.price_tick)
        qty = round(value / quote.ask / step) * step
        if pick.may_shrink and limit > 0:
            qty = min(qty, round_down(room.headroom(symbol)[0] / limit, step))
        facts = replace(
            pick.facts,
            qty=qty,
            plan=replace(plan, qty=qty),
            limit_price=limit,
            asset=asset,
            bid=quote.bid,
            ask=quote.ask,
            quote_age_s=0,
            real_price=None,
            exposure=room.exposure(symbol),
            last_equity=self.equity,
            shock_tripped=self._shocked,
            high_water=self._memory.high_water(market.today, reset) or self.equity,
            sold_today=symbol in self._sold,
        )
        if violations := judge_buy(facts, self._limits):
            return ZERO, {violation.code for violation in violations}
        if symbol not in self.twins:
            self._memory.opened_on[symbol] = market.today
        cash = self._state.cash
        self._trade(OrderRequest(self._next_id(), symbol, "buy", "limit", qty, limit))
        self._bought[symbol] = qty
        self._deployed += cash - self._state.cash
        self.twins[symbol], self._theses[symbol] = pick.twin, pick.thesis
        return qty * quote.ask, set()

    def close(self) -> tuple[float, float]:
        """Ends the day. Returns its return, and the exposure that it leaves."""
        account, state, before, today = self._broker.account(), self._state, self.equity, self._market.today
        self.equity, self._deployed, self._shocked = account.equity, ZERO, False
        add_peak(self._memory, today, account.equity)
        for history in (self._sold, self._bought, state.activities, state.ended, state.ids):
            history.clear()
        return float(account.equity / before) - 1, 1 - float(account.cash / account.equity)

    def saved(self) -> SavedBook:
        today, memory, lots = self._market.today, self._memory, {}
        stops = {order.symbol: order.stop_price for order in self._state.working.values()}
        for symbol, twin in self.twins.items():
            held, thesis = self._state.positions[symbol], self._theses[symbol]
            levels = (stops.get(symbol), thesis.exit_level, thesis.target, thesis.review_date)
            lots[symbol] = Lot(twin, held.qty, held.average_cost, held.price or held.average_cost, *levels)
        peaks = [peak for peak in memory.peaks if peak[0] >= today - YEAR]
        opened = {symbol: memory.opened_on[symbol] for symbol in sorted(memory.opened_this_week(today))}
        return SavedBook(self._state.cash, self.equity, lots, peaks, opened)

    def _trade(self, request: OrderRequest) -> None:
        """Lifts the stop, trades, and covers what is held with a stop that is no lower."""
        floor = self._lift_stop(request.symbol)
        self._broker.submit(request)
        self._cover(request.symbol, floor)

    def _lift_stop(self, symbol: str) -> Decimal | None:
        floor = None
        for order in [order for order in self._state.working.values() if order.symbol == symbol]:
            floor = order.stop_price
            self._broker.cancel(order)
        return floor

    def _cover(self, symbol: str, floor: Decimal | None) -> None:
        if held := self._state.positions.get(symbol):
            stop = (held.qty, None, self._limits.trailing_stop_pct, floor)
            self._broker.submit(OrderRequest(self._next_id(), symbol, "sell", "trailing_stop", *stop))

    def _next_id(self) -> str:
        return str(self._state.order_count)

    def _forget(self, symbol: str) -> None:
        del self.twins[symbol], self._theses[symbol]
        self._sold.add(symbol)
