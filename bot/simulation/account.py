"""A backtest's account: the gateway's rules and the built-in broker's fills, on a broker that cannot fail.

It therefore needs no lease, look-up, retry or reconciliation. For speed, a holding is "asleep", which means skipped,
until the first bar that could reach one of its stops or exits. tests/simulation/test_two_shells.py checks that the
results equal those of scheduled runs.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from decimal import Decimal
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.brokers.local import LocalBroker
from bot.adapters.brokers.local_state import State
from bot.adapters.feeds.recorded import LAST_MINUTE
from bot.adapters.stores.memory import MemoryStore
from bot.core import events as e
from bot.core.actions import successors
from bot.core.control import Control, parse_control
from bot.core.errors import Rejected
from bot.core.fills import flat
from bot.core.market import CorporateAction, Dividend, Reorganization, Tick
from bot.core.money import ZERO
from bot.core.orders import FINAL, Order, OrderRequest, Purpose, bare_qty
from bot.core.policy import Profile, Universe
from bot.gateway.breakers import watch_breakers
from bot.gateway.buy_facts import Buyer
from bot.gateway.context import Gateway, Outcome
from bot.gateway.entries import entry_request, judge_targets
from bot.gateway.exits import NO_STOP_FITS, Sale, exit_request, record_progress, start_exit
from bot.gateway.opening import open_account
from bot.gateway.orders import note_cancel, observe
from bot.gateway.reconcile import FLOOR_MARGIN, order_issues
from bot.gateway.repair import repairs_due
from bot.gateway.stops import free_qty, note_stops, stop_request, terms_now, unwanted_orders
from bot.gateway.sync import AccountState, BrokerView, import_activities, record_fill, working_orders
from bot.gateway.triggers import price_sales
from bot.ledger.book import Attempts, Book
from bot.ledger.chain import VERSION
from bot.ledger.ledger import Ledger
from bot.ledger.replay import apply
from bot.risk.selling import exit_range
from bot.risk.targets import Target
from bot.routines.close import Benchmark, last_price, snapshot
from bot.simulation.market import SimulatedMarket

ACTIVE = parse_control(b"STATUS: ACTIVE\n")
DELISTED_AFTER_DAYS = 10


class SavedAccount(Struct):
    book: Book
    broker: State


class UnwrittenLedger(Ledger):
    """A ledger that updates the book and keeps its events in memory, without encoding or hashing them."""

    def record(self, event: e.AnyEvent) -> None:
        self.seq, self.last_at = self.seq + 1, self._clock.now()
        apply(self.book, entry := e.Entry(VERSION, self.seq, self.last_at, event))
        self.recorded.append(entry)


class SimulatedAccount:
    """Each day, call `sync_prices`, `open`, `last_minute` and `close`, with the market's clock at those times."""

    def __init__(
        self,
        profile: Profile,
        universe: Universe,
        market: SimulatedMarket,
        cash: Decimal,
        saved: SavedAccount | None = None,
        control: Control = ACTIVE,
    ) -> None:
        """Starts a new account, or continues the `saved` one, which is changed in place."""
        clock, calendar, store, state = market.clock, market.calendar, MemoryStore(), saved.broker if saved else None
        self.market, self.control = market, control
        self.ledger = UnwrittenLedger(store, profile.name, clock, calendar)
        self.book = self.ledger.book = saved.book if saved else self.ledger.book
        self.broker = LocalBroker(profile.name, market, clock, calendar, None, cash, state, profile.costs)
        ports = (self.broker, market, store, self.ledger, clock, calendar)
        self.gateway = Gateway(profile.name, self.broker.identity(), profile.limits, universe, *ports)
        # For each holding that is being skipped, the index of the first day skipped and of the day to check it again.
        self._asleep: dict[str, tuple[int, int]] = {}
        self.records_orders = False  # If False, an order that fills at once records only its fill, for speed.
        self._unmended: set[str] = set()
        self._is_marked = True
        open_account(self.gateway, market.dataset.label)
        note_stops(self.gateway)
        # The limits may have changed since the save, so a holding whose stops are now wrong must not be skipped.
        if saved:
            issues = order_issues(self._view(), self.book, calendar.market, terms_now(self.gateway))
            self._unmended = {issue.symbol for issue in issues}
            self._rest(since=market.index)

    def open(self) -> None:
        """Applies the day's corporate actions and opening prices, and makes the exits that they call for."""
        market, holdings = self.market, self.book.holdings
        actions = market.actions_at_open(holdings, market.session.day)
        is_reorganized = any(type(action) is not Dividend for action in actions)
        for symbol in [s for s, (_, until) in self._asleep.items() if until <= market.index or is_reorganized]:
            self._wake(symbol, until=market.index)
        awake, self._is_marked = self._awake(), False
        if awake or actions:
            prices = market.traded_prices((*awake, *successors(actions)))
            self._play(Tick(market.session.opens, {s: flat(price) for s, price in prices.items() if price}, actions))

    def last_minute(self) -> None:
        """Applies the day's high, low and close to the stops and exits."""
        market, self._is_marked = self.market, False
        self._rest(since=market.index)
        if awake := self._awake():
            bars = market.todays_bars(awake)
            self._play(Tick(market.session.closes - LAST_MINUTE, bars, self._delistings(awake, bars)))
        self.watch_breakers()

    def close(self, benchmark: Benchmark | None = None) -> e.DayClosed:
        book, closes = self.book, self.market.traded_prices(self.book.holdings)
        prices = {s: close or last_price(book, s, self.broker.positions()[s]) for s, close in closes.items()}
        self.ledger.record(closed := snapshot(book, self.market.session.day, prices, benchmark))
        self._rest(since=self.market.index + 1)
        return closed

    def next_active_day(self) -> int:
        """Returns the index of the next day that needs more work than paying dividends and valuing the holdings."""
        holdings = self.book.holdings
        if self._needs_watching() or len(holdings) > len(self._asleep):
            return self.market.index
        return min([self.market.next_reorganization(holdings), *[until for _, until in self._asleep.values()]])

    def pass_days(self, end: int, opening: timedelta, closing: timedelta) -> None:
        """Fast-forwards to the day with index `end`, which must not be later than `next_active_day()`.

        `opening` is the time from a session's open to its dividends, and `closing` from its close to its snapshot.
        """
        market, book, symbols = self.market, self.book, list(self.book.holdings)
        paydays, self._is_marked = market.action_days(symbols), False
        for closes, session in zip(market.closes(symbols, end), market.days(market.index, end), strict=True):
            if market.index in paydays:
                market.move_to(session.opens + opening)
                self._play(Tick(session.opens, {}, market.actions_at_open(symbols, session.day)))
            market.move_to(session.closes + closing)
            self.ledger.record(
                snapshot(book, session.day, dict(zip(symbols, closes, strict=True)), market.benchmark(book))
            )

    def sync_prices(self) -> None:
        """Gives the broker the last closes of skipped holdings. Call it before the clock moves to a new day."""
        if not self._is_marked and (close := self.book.last_close):
            self.broker.mark(close.prices)
        self._is_marked = True

    def forget_history(self) -> None:
        """Frees the events and the broker's history after a close, so that hundreds of accounts fit in memory."""
        state = self.broker.state
        self.ledger.recorded, state.activities, state.ended, state.ids = [], [], {}, {}

    def finish(self) -> None:
        """After the last close, brings every stop up to date, so that the broker's books can be saved."""
        self.sync_prices()
        for symbol in list(self._asleep):
            self._wake(symbol, until=self.market.index + 1)

    def saved(self) -> SavedAccount:
        """Returns the state to store, after `finish`. The broker's history is left out, as the book has imported it."""
        state = self.broker.state
        ids = {order.client_id: order.id for order in state.working.values()}
        return SavedAccount(self.book, replace(state, ended={}, ids=ids, activities=[]))

    def watch_breakers(self) -> None:
        if self._needs_watching():
            self._mark()
            watch_breakers(self.gateway, self.control, self.broker.account(), self.gateway.market_open())

    def _needs_watching(self) -> bool:
        limits = self.gateway.limits
        return bool(limits.shock_breaker_pct or limits.drawdown_breaker_pct or self.book.alerts)

    def read(self) -> AccountState:
        self._mark()
        return AccountState(self._view(), self.broker.account(), {})

    def sell(self, sales: Sequence[Sale]) -> None:
        for sale in sales:
            self._wake_to_trade(sale.symbol)
            if not start_exit(self.gateway, sale, self._view(), self.control.switch).violations:
                self._finish_exit(sale.symbol)

    def buy(self, targets: Sequence[Target], *, may_cut: bool = False) -> dict[str, str]:
        """Buys the targets. Returns, for each symbol bought below its weight, the code of the cap that cut it."""
        buyer = self.buyer()
        self.place(judge_targets(buyer, targets, may_cut=may_cut))
        return buyer.cuts

    def buyer(self) -> Buyer:
        return Buyer(self.gateway, self.control, self.read())

    def place(self, verdicts: Sequence[Outcome]) -> None:
        """Makes the buys that the rules approved."""
        for approved in verdicts:
            if not approved.violations:
                self._wake_to_trade(approved.symbol)
                self._trade(entry_request(self.gateway, approved), "entry")
                self._protect_or_contain(approved.symbol)

    def _awake(self) -> list[str]:
        holdings = self.book.holdings
        return (
            [symbol for symbol in holdings if symbol not in self._asleep] if len(holdings) > len(self._asleep) else []
        )

    def _rest(self, since: int) -> None:
        """Starts skipping, from the day with index `since`, each holding with no unfinished exit or faulty stop."""
        for symbol in self._awake():
            if symbol not in self.book.exits and symbol not in self._unmended:
                self._sleep(symbol, since)

    def _sleep(self, symbol: str, since: int) -> None:
        holding, limits, trail = self.book.holdings[symbol], self.gateway.limits, 0.0
        low, high = exit_range(holding.managed_cost, holding.thesis, limits)
        for stop in self._orders_in(symbol):
            low = max(low, float(stop.stop_price or inf))
            if stop.trail_pct:
                trail = max(trail, 1 - float(stop.trail_pct) / 100)
            # Wake at the price where a trailing stop can replace this fixed stop.
            elif stop.stop_price and limits.trailing_stop_pct:
                high = min(high, float(100 * stop.stop_price * FLOOR_MARGIN / (100 - limits.trailing_stop_pct)))
        if (until := self.market.cached_breach(symbol, since, low, high, trail)) > since:
            self._asleep[symbol] = since, until

    def _wake(self, symbol: str, until: int) -> None:
        """Stops skipping a holding, and raises its trailing stops to the highs of the days skipped before `until`."""
        since, _ = self._asleep.pop(symbol)
        if self.book.has_stops and (high := self.market.cached_highest(symbol, since, until)):
            self.broker.trail(symbol, high)

    def _wake_to_trade(self, symbol: str) -> None:
        self._mark()
        if symbol in self._asleep:
            market = self.market
            self._wake(symbol, until=market.index + market.is_closing)
            if self.book.has_stops and (price := market.traded_price(symbol)):
                self.broker.trail(symbol, price)

    def _mark(self) -> None:
        if not self._is_marked:
            self._is_marked = True
            self.broker.mark(self.market.traded_prices(self._asleep))

    def _delistings(self, awake: list[str], traded: Collection[str]) -> tuple[CorporateAction, ...]:
        """Settles at its last close each holding that has had no bar for DELISTED_AFTER_DAYS, which is optimistic."""
        market, positions = self.market, self.broker.positions()
        return tuple(
            Reorganization(symbol, market.session.day, "delisting", cash=positions[symbol].price or ZERO)
            for symbol in awake
            if symbol not in traded and market.days_without_bar(symbol, DELISTED_AFTER_DAYS) == DELISTED_AFTER_DAYS
        )

    def _play(self, tick: Tick) -> None:
        """Plays a tick on the broker, records its fills, and then repairs stops and makes exits as a live run would."""
        gateway = self.gateway
        self.broker.play(tick)
        import_activities(gateway, working_orders(gateway))
        if not self._awake() and not self.book.exits:
            return
        view = self._view()
        positions, orders = (
            {s: held for s, held in view.positions.items() if s not in self._asleep},
            [o for o in view.orders if o.symbol not in self._asleep],
        )
        view = BrokerView(positions, orders, {}, True)
        sales = {sale.symbol: sale for sale in price_sales(gateway, view)}
        issues = order_issues(view, self.book, gateway.calendar.market, terms_now(gateway))
        self._unmended = {issue.symbol for issue in issues}
        for symbol, issue in (
            repairs_due(gateway, issues, sales, exits=True).items() if issues or self.book.exits else ()
        ):
            self._protect_or_contain(symbol) if issue else self._finish_exit(symbol)
        self.sell(list(sales.values()))

    def _finish_exit(self, symbol: str) -> None:
        gateway, started = self.gateway, self.book.exits[symbol]
        for order in self._orders_in(symbol):
            self._cancel(order)
        if request := exit_request(gateway, self._view(), started):
            self._trade(request, started.reason)
        record_progress(gateway, self._view(), started, "")
        if symbol in self.book.holdings:
            self._protect(symbol) if started.reason == "containment" else self._protect_or_contain(symbol)

    def _protect_or_contain(self, symbol: str) -> None:
        if not self._protect(symbol):
            self.ledger.record(e.ExitStarted(self.gateway.today(), symbol, "containment", ZERO, NO_STOP_FITS))
            self._finish_exit(symbol)

    def _protect(self, symbol: str) -> bool:
        """Puts the holding's stops in order. Returns False if it needs a stop and none fits above its floor."""
        gateway = self.gateway
        if not self.book.has_stops and not self.book.orders:
            return True
        while unwanted := unwanted_orders(gateway, view := self._view(), symbol):
            for order in unwanted:
                self._cancel(order)
        position, orders = view.positions.get(symbol), view.orders_in(symbol)
        if not position or not self.book.has_stops:
            return True
        if not (qty := bare_qty(free_qty(position, orders), ZERO, gateway.calendar.market.qty_step)):
            return True
        request = stop_request(gateway, position, orders, qty)
        return request is not None and self._send(request, "stop") is not None

    def _trade(self, request: OrderRequest, purpose: Purpose) -> None:
        """Sends an order, and cancels whatever does not fill at once, as in a trading halt."""
        if not self.records_orders and (fill := self.broker.fill_at_once(request)):
            record_fill(self.gateway, fill, purpose)
            if purpose == "entry":
                attempts = self.book.daily.entries.setdefault(request.symbol, Attempts())
                attempts.place(fill.qty)
                attempts.filled += fill.qty
            return
        if (order := self._send(request, purpose)) and order.status not in FINAL:
            self._cancel(order)
        import_activities(self.gateway, ())

    def _send(self, request: OrderRequest, purpose: Purpose) -> Order | None:
        self.ledger.record(e.OrderIntended(request, purpose))
        try:
            return observe(self.gateway, self.broker.submit(request))
        except Rejected as error:
            self.ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "refused", str(error)))
            return None

    def _cancel(self, order: Order) -> None:
        note_cancel(self.gateway, order)
        self.broker.cancel(order)
        observe(self.gateway, self.broker.order_by_id(order.symbol, order.id) or order)

    def _orders_in(self, symbol: str) -> list[Order]:
        return [order for order in self.broker.open_orders() if order.symbol == symbol] if self.book.orders else []

    def _view(self) -> BrokerView:
        return BrokerView(self.broker.positions(), self.broker.open_orders(), {}, True)
