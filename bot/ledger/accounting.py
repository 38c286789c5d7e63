"""The events that move cash and shares: weighted-average cost, realised profit, splits and corrections."""

from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from bot.core import events as e
from bot.core.market import MARKETS
from bot.core.money import CENT, ZERO, cents
from bot.ledger.book import Book, Daily, Holding, Movement


def day_of(book: Book, moment: datetime) -> date:
    assert book.opening
    return moment.astimezone(ZoneInfo(MARKETS[book.opening.market].zone)).date()


def daily(book: Book, day: date) -> Daily:
    """The day's counters. News of an earlier day gets a scratch copy, since no rule reads that day any more."""
    if day > book.daily.day:
        book.daily = Daily(day)
    return book.on(day)


def add_peak(book: Book, day: date, equity: Decimal) -> None:
    while book.peaks and book.peaks[-1][1] <= equity:
        book.peaks.pop()
    book.peaks.append((day, equity))


def filled(book: Book, event: e.Filled, entry: e.Entry) -> None:
    day, symbol = day_of(book, event.executed_at), event.symbol
    value = cents(event.qty * event.price)
    if value != event.qty * event.price:
        book.rounding_allowance += CENT
    today = daily(book, day)
    if event.side == "buy":
        qty, cash = event.qty - event.fee_qty, -value - event.fee
        today.bought[symbol] = today.bought.get(symbol, ZERO) + qty
        today.deployed += value
        _forget_dusts_floor(book, event)
    else:
        qty, cash = -event.qty, value - event.fee
        today.sold[symbol] = today.sold.get(symbol, ZERO) + event.qty
    _imported(book, event, entry, Movement(day, symbol, qty, cash))
    _trade(book, event, day, qty, cash)
    if entry.v == 1 and book.just_closed:  # That version's results leave out dividends.
        book.just_closed = replace(book.just_closed, dividends=ZERO)
    if event.reason == "entry":
        book.last_bought_on = day
        book.refusals_since_buy.clear()
        if (holding := book.holdings.get(symbol)) and (thesis := book.theses.pop(symbol, None)):
            holding.thesis, holding.review_date = thesis, thesis.review_date
    if order := book.orders.get(event.order_id) or book.awaited.get(event.order_id):
        order.imported_qty += event.qty
        if order.ended_at and order.imported_qty >= order.filled_qty:
            del book.awaited[event.order_id]


def _forget_dusts_floor(book: Book, buy: e.Filled) -> None:
    """Dust keeps a finished trade's holding open, but its last stop must not bind the next trade."""
    assert book.opening
    holding = book.holdings.get(buy.symbol)
    if holding and 0 < holding.qty * buy.price < MARKETS[book.opening.market].dust_value:
        holding.floor = None


def _trade(book: Book, event: e.Filled, day: date, qty: Decimal, cash: Decimal) -> None:
    """Signed, so that a short opened by hand is booked too, even by a sale that passes through zero."""
    symbol, holding = event.symbol, book.holdings.get(event.symbol)
    if holding and (holding.qty > 0) != (qty > 0):
        closing = qty if abs(qty) <= abs(holding.qty) else -holding.qty
        proceeds = cash if closing == qty else cents(cash * closing / qty)
        basis = holding.cost if closing == -holding.qty else cents(holding.cost * -closing / holding.qty)
        holding.qty += closing
        holding.cost -= basis
        holding.profit += proceeds - basis
        book.realised += proceeds - basis
        qty, cash = qty - closing, cash - proceeds
        if not holding.qty:
            plan_id = holding.thesis.plan_id if holding.thesis else ""
            sums = (cents(holding.invested), cents(holding.profit))
            book.just_closed = e.PositionClosed(
                symbol, holding.opened, day, *sums, event.reason, plan_id, holding.dividends
            )
            del book.holdings[symbol]
    if qty:
        if symbol not in book.holdings:
            book.holdings[symbol] = Holding(day, review_date=day)
            book.opened_on[symbol] = day
        holding = book.holdings[symbol]
        holding.qty += qty
        holding.cost -= cash
        holding.invested += abs(cash)


def cash_moved(book: Book, event: e.CashMoved, entry: e.Entry) -> None:
    _imported(book, event, entry, Movement(day_of(book, event.executed_at), "", ZERO, event.amount))
    if event.kind == "dividend":
        book.dividends += event.amount
        if holding := book.holdings.get(event.symbol):
            holding.dividends += event.amount
    elif event.kind == "transfer":
        # Money paid in or out is neither a new high nor a drawdown.
        book.peaks = [(day, equity + event.amount) for day, equity in book.peaks]


def split_applied(book: Book, event: e.SplitApplied, entry: e.Entry) -> None:
    _imported(book, event, entry, Movement(day_of(book, event.executed_at), event.symbol, event.added_qty, ZERO))
    holding = book.holdings.get(event.symbol)
    if not holding or not holding.qty + event.added_qty:
        return  # Reconciliation reports what the broker then holds.
    old, new = holding.qty, holding.qty + event.added_qty
    holding.qty = new
    if (close := book.last_close) and (price := close.prices.get(event.symbol)):
        book.last_close = replace(close, prices={**close.prices, event.symbol: price * old / new})
    if holding.floor:
        holding.floor = holding.floor * old / new
    if thesis := holding.thesis:
        holding.thesis = replace(thesis, exit_level=thesis.exit_level * old / new, target=thesis.target * old / new)
    if started := book.exits.get(event.symbol):
        book.exits[event.symbol] = replace(started, keep_qty=started.keep_qty * new // old)
    for order in book.orders.values():
        if order.symbol == event.symbol:
            order.qty = order.qty * new // old


def corrected(book: Book, event: e.Corrected, entry: e.Entry) -> None:
    book.cash += event.cash_change
    book.peaks = [(day, equity + event.cash_change) for day, equity in book.peaks]
    if event.qty:
        today = day_of(book, entry.at)
        holding = book.holdings.setdefault(event.symbol, Holding(today, review_date=today))
        holding.qty, holding.cost = event.qty, event.qty * event.average_cost
        holding.invested = max(holding.invested, abs(holding.cost))
    elif event.qty is not None:
        book.holdings.pop(event.symbol, None)
    for alert in book.alerts.values():
        alert.accepted |= alert.id == event.issue


def _imported(book: Book, event: e.Filled | e.CashMoved | e.SplitApplied, entry: e.Entry, change: Movement) -> None:
    # A fee posted late can be dated before fills already imported, which a cursor moved back would fetch again.
    if book.cursor_at is None or event.executed_at >= book.cursor_at:
        book.cursor, book.cursor_at = event.id, event.executed_at
    book.seen[event.id] = entry.at
    book.cash += change.cash
    book.changes.append(change)
