"""Follows each position through the ledger, from its first buy to its last sale: its prices, stops and result.

The ledger holds closes, fills, and the prices and stops that a live run saw. A trailing stop follows every trade at the
broker, so one that is worked out from closes alone, as in a backtest, may lie higher.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, field

from bot.analytics.ownership import Divided, divide
from bot.core import events as e
from bot.core.calendar import DAY, Calendar
from bot.core.control import Switch
from bot.core.money import CENT, ONE, ZERO
from bot.core.policy import Limits
from bot.ledger.book import Book
from bot.ledger.history import History
from bot.ledger.reorganizing import successors_of
from bot.ledger.replay import apply
from bot.reports.exits import SaleLevel, sale_levels, sales_in_turn
from bot.risk.prices import below

_POSITION_EVENTS = (
    *(e.OrderIntended, e.OrderAccepted, e.CancelRequested, e.OrderEnded),
    *(e.Filled, e.SplitMissed, e.Reorganized, e.Corrected),
)


class PricePoint(Struct):
    """A known price, adjusted for every later split of the trade's shares."""

    at: datetime
    day: date
    kind: Literal["close", "seen", "buy", "sell"]
    price: Decimal
    sells_at: Decimal | None = None


class StopMove(Struct):
    """A stop that was placed, or its rise between two other events."""

    day: date
    price: Decimal | None
    trail_pct: Decimal | None
    qty: Decimal | None = None  # The quantity of a new stop. None if an existing stop rose.


class Stop(Struct):
    placed: datetime
    trail_pct: Decimal | None
    price: Decimal | None
    may_be_higher: bool = False


class TradeHistory(Struct):
    symbols: list[str]  # The trade's tickers, oldest first. There are several after a change of ticker.
    opened: date
    ended: date | None = None
    result: e.PositionClosed | None = None  # None while the position is held, or if it left without a sale.
    points: list[PricePoint] = field(default_factory=list)  # Oldest first.
    stop_moves: list[StopMove] = field(default_factory=list)
    stops: dict[str, Stop] = field(default_factory=dict)  # The keys are order ids.
    rescaled_on: date = date.min  # The day of the trade's last split or other corporate action.
    dividends: Decimal = ZERO
    came_from: str = ""  # The symbol from which this position was spun off, if any.
    fills: list[e.Filled] = field(default_factory=list)

    @property
    def symbol(self) -> str:
        return self.symbols[-1]


class CashLine(Struct, frozen=True):
    """An event that changed the cash or a quantity."""

    at: datetime
    event: e.AnyEvent
    symbol: str
    shares: Decimal
    cash: Decimal
    balance: Decimal


class HoldingPart(Struct, frozen=True):
    qty: Decimal
    cost: Decimal  # The average cost of one share.
    price: Decimal
    is_owners: bool

    @property
    def gain_pct(self) -> float | None:
        return float(100 * self.qty * (self.price - self.cost) / abs(self.qty * self.cost)) if self.cost else None


class Valuation(Struct, frozen=True):
    equity: Decimal
    at: datetime  # The time of the newest price that went into it.
    is_close: bool
    since_close: Decimal  # The change since the last close, less money paid in.


def _positions(book: Book) -> dict[str, object]:
    return {symbol: (holding.qty, holding.cost, holding.floor) for symbol, holding in book.holdings.items()}


class TradeBook:
    """Replays a whole ledger, or the events that follow the book `start`. `limits` and `switch` are today's."""

    def __init__(
        self,
        entries: Iterable[e.Entry],
        calendar: Calendar,
        limits: Limits,
        switch: Switch = "ACTIVE",
        start: Book | None = None,
    ) -> None:
        self.book, self._calendar, self._limits = start or Book(), calendar, limits
        self.is_paused, self._entries = switch == "PAUSED", list(entries)
        self.trades: list[TradeHistory] = []  # In the order in which they were opened.
        self.latest: dict[str, TradeHistory] = {}  # Each symbol's latest trade, open or not.
        self.cash_lines: list[CashLine] = []
        self._loss_cut_pct = limits.loss_cut_pct  # Past prices are shown with the loss cut of the last buy.
        self._priced: tuple[datetime, bool] | None = None
        handlers: dict[type, Callable[[Any, e.Entry], None]] = {
            e.BuyJudged: self._judged,
            e.OrderAccepted: self._accepted,
            e.PositionClosed: self._closed,
            e.SplitMissed: self._split_missed,
            e.DayClosed: self._day_closed,
            e.PricesSeen: self._prices_seen,
            **dict.fromkeys((e.AccountOpened, e.Filled, e.CashMoved, e.Reorganized, e.Corrected), self._moved),
        }
        for entry in self._entries:
            if handler := handlers.get(type(entry.event)):
                handler(entry.event, entry)
            else:
                apply(self.book, entry)

    @classmethod
    def of_holdings(
        cls, history: History, book: Book, calendar: Calendar, limits: Limits, switch: Switch
    ) -> "TradeBook":
        """Builds the present holdings' prices and stops. For speed, it first tries replaying only their events."""
        # The cost of the owner's shares needs a full replay.
        if any(holding.owners_qty for holding in book.holdings.values()):
            return cls(history.whole().entries(), calendar, limits, switch)
        opened = {symbol: calendar.at(holding.opened) for symbol, holding in book.holdings.items()}
        entries = history.since(min(opened.values()))

        def is_needed(entry: e.Entry) -> bool:
            event = entry.event
            if isinstance(event, e.AccountOpened | e.DayClosed | e.PricesSeen):
                return True
            symbol = event.request.symbol if isinstance(event, e.OrderIntended) else getattr(event, "symbol", "")
            return isinstance(event, _POSITION_EVENTS) and symbol in opened and entry.at >= opened[symbol]

        found = None
        with suppress(LookupError):  # The short replay fails on an order or a holding from before it began.
            found = cls(filter(is_needed, entries), calendar, limits, switch, Book(book.opening, book.opened_at))
        if not found or _positions(found.book) != _positions(book):  # A change of ticker can cause this.
            return cls(history.whole().entries(), calendar, limits, switch)
        fills = [(entry.event.executed_at, False) for entry in entries if type(entry.event) is e.Filled]
        found.book, found._priced = book, max(filter(None, (found._priced, *fills)), default=None)
        return found

    def price(self, symbol: str) -> PricePoint | None:
        """A holding's newest known price."""
        points = self.latest[symbol].points
        return points[-1] if points else None

    def value(self, symbol: str) -> Decimal:
        holding, point = self.book.holdings[symbol], self.price(symbol)
        return holding.qty * point.price if point else holding.cost

    def parts(self, symbol: str) -> list[HoldingPart]:
        """The desk's part of a holding and then the owner's, each at its own cost."""
        holding, point = self.book.holdings[symbol], self.price(symbol)
        sides = [(holding.managed_qty, holding.managed_cost, False)]
        if holding.owners_qty and self.divided.owners_book:
            sides.append((holding.owners_qty, self.divided.owners_book.holdings[symbol].average_cost, True))
        return [
            HoldingPart(qty, cost, point.price if point else cost, is_owners) for qty, cost, is_owners in sides if qty
        ]

    @cached_property
    def divided(self) -> Divided:
        return divide(self._entries)

    def valuation(self) -> Valuation:
        """The present equity at the newest known prices, which every page and `status` show."""
        book = self.book
        assert book.opened_at
        equity = book.cash + sum(map(self.value, book.holdings), ZERO)
        # The last entry of `peaks` is always the equity at the last close, or at the opening.
        change = equity - book.peaks[-1][1] - book.paid_in()
        return Valuation(equity, *(self._priced or (book.opened_at, False)), change)

    def when_priced(self) -> str:
        now, close = self.valuation(), self.book.last_close
        if now.is_close and close:
            return f"at the close of {close.day}"
        return f"on {now.at.astimezone(self._calendar.zone):%Y-%m-%d at %H:%M %Z}"

    def stops(self, symbol: str) -> dict[str, Stop]:
        """A holding's stops that rest at the broker, by order id."""
        orders = self.book.orders
        return {
            key: stop for key, stop in self.latest[symbol].stops.items() if key in orders and not orders[key].cancelling
        }

    def levels(self, symbol: str) -> list[SaleLevel]:
        """The prices at which a falling holding is sold, highest first. While PAUSED, only the broker's stops count."""
        levels = self._levels(symbol, self._limits.loss_cut_pct)
        return [each for each in levels if each.reason == "stop" or not self.is_paused]

    def _levels(self, symbol: str, loss_cut_pct: Decimal | None) -> list[SaleLevel]:
        holding = self.book.holdings[symbol]
        stops: dict[Decimal, SaleLevel] = {}  # Stops at the same price are merged into one level.
        for order_id, stop in self.stops(symbol).items():
            if price := stop.price:
                order, other = self.book.orders[order_id], stops.get(price)
                qty = order.qty - order.imported_qty + ((other and other.qty) or ZERO)
                stops[price] = SaleLevel("stop", price, stop.may_be_higher, qty)
        is_watched = holding.managed_qty > 0
        return sale_levels(
            holding.managed_cost if is_watched else None,
            loss_cut_pct,
            holding.thesis.exit_level if is_watched and holding.thesis else None,
            stops.values(),
        )

    def sales(self, symbol: str) -> list[SaleLevel]:
        """The sales that a falling price would cause, in order. The owner's own shares have none."""
        return sales_in_turn(self.levels(symbol), self.book.managed_qty(symbol))

    def sale(self, symbol: str) -> SaleLevel | None:
        return next(iter(self.sales(symbol)), None)

    def sale_words(self, symbol: str) -> str:
        """Describes where a falling holding is sold, in words that follow "sold at". Empty if nothing is known."""
        sale = ", then ".join(map(str, self.sales(symbol)))
        if not self.is_paused or self._limits.loss_cut_pct is None:
            return sale
        first = sale or ("its stop at the broker" if self.stops(symbol) else "no price, as it has no stop")
        return f"{first}. The loss cut is off while PAUSED"

    def _judged(self, event: e.BuyJudged, entry: e.Entry) -> None:
        apply(self.book, entry)
        if event.terms:
            self._loss_cut_pct = event.terms.loss_cut_pct

    def _moved(self, event: e.AnyEvent, entry: e.Entry) -> None:
        book, at = self.book, getattr(event, "executed_at", entry.at)
        cash, held = book.cash, {symbol: holding.qty for symbol, holding in book.holdings.items()}
        apply(book, entry)
        day, symbol = self._calendar.day_of(at), getattr(event, "symbol", "")
        changes = {each: change for each in {**held, **book.holdings} if (change := book.qty(each) - held.get(each, 0))}
        self.cash_lines.append(CashLine(at, event, symbol, changes.get(symbol, ZERO), book.cash - cash, book.cash))
        self.cash_lines += [
            CashLine(at, event, each, changes[each], ZERO, book.cash) for each in changes if each != symbol
        ]
        if type(event) is e.Reorganized:
            self._reorganized(event, day, held)
        for each in changes:
            # A sale that passes through zero ends one trade and opens another.
            if each in held and held[each] * book.qty(each) <= 0 and (trade := self.latest.get(each)):
                trade.ended = day
            if each in book.holdings and (each not in self.latest or self.latest[each].ended):
                self.latest[each] = TradeHistory([each], day, came_from=symbol if symbol != each else "")
                self.trades.append(self.latest[each])
        if type(event) is e.Filled and symbol in self.latest:
            self.latest[symbol].fills.append(event)
            self._see(self.latest[symbol], PricePoint(at, day, event.side, event.price))
            self._priced = max(self._priced or (at, False), (at, False))
        elif type(event) is e.CashMoved and symbol in book.holdings:
            self.latest[symbol].dividends = book.holdings[symbol].dividends
        elif type(event) is e.Reorganized:
            for each in event.prices.keys() & book.holdings.keys():
                self._see(self.latest[each], PricePoint(at, day, "seen", event.prices[each]))

    def _reorganized(self, event: e.Reorganized, day: date, held: dict[str, Decimal]) -> None:
        """Continues a trade in the shares that a split or merger gave, and restates its earlier prices in them."""
        symbol = event.symbol
        if held.get(symbol, 0) <= 0 or not event.qty_changes or event.kind in ("transfer", "unknown"):
            return
        values, heir = successors_of(event, held[symbol])
        if not heir or (heir != symbol and heir in held):
            return
        trade = self.latest[heir] = self.latest[symbol]
        if heir != symbol:
            trade.symbols.append(heir)
            del self.latest[symbol]
        self._rescale(trade, day, event.prices.get(heir, ONE) * held[symbol] / sum(values.values(), event.cash))

    def _split_missed(self, event: e.SplitMissed, entry: e.Entry) -> None:
        apply(self.book, entry)
        trade = self.latest.get(event.symbol)
        if trade and not trade.ended and trade.opened < event.ex_date:
            self._rescale(trade, event.ex_date, 1 / event.ratio, stops_too=False)

    def _rescale(self, trade: TradeHistory, day: date, scale: Decimal, *, stops_too: bool = True) -> None:
        trade.rescaled_on = day
        for point in trade.points:
            if point.day < day:
                point.price, point.sells_at = point.price * scale, point.sells_at and point.sells_at * scale
        for stop in trade.stops.values() if stops_too else ():
            stop.price = stop.price and stop.price * scale

    def _closed(self, event: e.PositionClosed, entry: e.Entry) -> None:
        apply(self.book, entry)
        trade = next(each for each in reversed(self.trades) if each.symbol == event.symbol and each.ended)
        trade.ended, trade.result = event.closed, event

    def _accepted(self, event: e.OrderAccepted, entry: e.Entry) -> None:
        intent, holding = self.book.intents.get(event.client_id), self.book.holdings.get(event.symbol)
        apply(self.book, entry)
        if event.purpose != "stop" or not holding:
            return
        trade, day = self.latest[event.symbol], self._calendar.day_of(entry.at)
        trail_pct, price = (intent.request.trail_pct, intent.request.stop_price) if intent else (None, None)
        if trail_pct:
            # A new stop starts no lower than the one that it replaces, and a buy's stop starts from the fill price.
            last = trade.points[-1] if trade.points else None
            from_fill = below(last.price, trail_pct) if last and (last.kind, last.day) == ("buy", day) else None
            price = max(filter(None, (from_fill, holding.floor)), default=None)
        trade.stops = {**self.stops(event.symbol), event.order_id: Stop(self._calendar.at(day), trail_pct, price)}
        trade.stop_moves.append(StopMove(day, price, trail_pct, event.qty))
        if trade.points and trade.points[-1].day == day:
            trade.points[-1].sells_at = self._sells_at(event.symbol)

    def _day_closed(self, event: e.DayClosed, entry: e.Entry) -> None:
        apply(self.book, entry)
        session = self._calendar.session(event.day)
        at = session.closes if session else self._calendar.at(event.day + DAY)
        self._priced = max(self._priced or (at, True), (at, True))
        for symbol, price in event.prices.items():
            # A close can be recorded late, after a split or a new trade in the symbol, and its price then no longer
            # applies.
            if (trade := self.latest.get(symbol)) and max(trade.opened, trade.rescaled_on) <= event.day:
                self._see(trade, PricePoint(at, event.day, "close", price))

    def _prices_seen(self, event: e.PricesSeen, entry: e.Entry) -> None:
        day = self._calendar.day_of(entry.at)
        if event.prices:
            self._priced = (entry.at, False)
        for symbol in self.book.holdings:
            trade = self.latest[symbol]
            for order_id, stop in self.stops(symbol).items():
                if order_id in event.stops:
                    self._move_stop(trade, stop, day, event.stops[order_id])
                    stop.may_be_higher = False
            if symbol in event.prices:
                self._see(trade, PricePoint(entry.at, day, "seen", event.prices[symbol]))
            elif trade.points:
                trade.points[-1].sells_at = self._sells_at(symbol)

    def _see(self, trade: TradeHistory, point: PricePoint) -> None:
        points = trade.points
        # Only the last of a day's partial fills is kept, and a price in market hours only until there is another.
        last = points[-1] if points else None
        if last and last.at <= point.at and (last.kind == "seen" or (last.kind, last.day) == (point.kind, point.day)):
            points.pop()
        points.append(point)
        if len(points) > 1 and points[-2].at > point.at:
            points.sort(key=lambda each: each.at)
        if trade.ended:
            return
        for stop in self.stops(trade.symbol).values() if point.kind == "close" else ():
            if stop.trail_pct and point.at > stop.placed:
                stop.may_be_higher = True
                if (price := below(point.price, stop.trail_pct)) > (stop.price or ZERO):
                    self._move_stop(trade, stop, point.day, price)
        point.sells_at = self._sells_at(trade.symbol)

    def _move_stop(self, trade: TradeHistory, stop: Stop, day: date, price: Decimal) -> None:
        if stop.price is None or price - stop.price >= CENT:
            last = trade.stop_moves[-1]
            is_this_rise = last.qty is None and last.day >= trade.rescaled_on
            if is_this_rise or (last.day == day and last.price is None):
                last.day, last.price = day, max(price, last.price or ZERO)
            else:
                trade.stop_moves.append(StopMove(day, price, stop.trail_pct))
        stop.price = price

    def _sells_at(self, symbol: str) -> Decimal | None:
        levels = self._levels(symbol, self._loss_cut_pct)
        return levels[0].price if levels else None
