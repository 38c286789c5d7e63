"""The events that move cash and shares: weighted-average cost, realised profit, deposits and corrections."""

from datetime import date, datetime
from decimal import Decimal

from msgspec.structs import replace

from bot.core import events as e
from bot.core.calendar import shared_calendar
from bot.core.market import MARKETS
from bot.core.money import CENT, ZERO, cents
from bot.core.orders import NOT_EARNED
from bot.ledger.book import Book, Daily, Holding, Movement, rebased


def day_of(book: Book, moment: datetime) -> date:
    assert book.opening
    return shared_calendar(book.opening.market).day_of(moment)


def start_of(book: Book, day: date) -> datetime:
    assert book.opening
    return shared_calendar(book.opening.market).at(day)


def daily(book: Book, day: date) -> Daily:
    """Returns the day's counters for updating. An earlier day gets a throwaway copy, since no rule reads it."""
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
        today.deployed += event.qty * event.price
        _forget_dusts_floor(book, event)
    else:
        qty, cash = -event.qty, value - event.fee
        today.sold[symbol] = today.sold.get(symbol, ZERO) + event.qty
        # The weight is dropped on the fill too, since an ExitStarted event can be lost while a fill is imported again.
        if event.reason in ("stop", "manual", "loss_cut", "requested"):
            give_up_weight(book, symbol)
    _imported(book, event, entry, Movement(day, symbol, qty, cash))
    _trade(book, event, day, qty, cash)
    if entry.v == 1 and book.just_closed:  # Version 1 of the ledger left dividends out of a trade's result.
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


def give_up_weight(book: Book, symbol: str) -> None:
    """Drops a pending weight, so that a stopped or hand-sold holding is not bought back without a new weight."""
    if book.weights.get(symbol):
        del book.weights[symbol]


def _forget_dusts_floor(book: Book, buy: e.Filled) -> None:
    """Clears the stop floor of a holding that was only an unsellable remainder, so that a new buy starts afresh."""
    assert book.opening
    holding = book.holdings.get(buy.symbol)
    if holding and 0 < holding.qty * buy.price < MARKETS[book.opening.market].dust_value:
        holding.floor = None


def _trade(book: Book, event: e.Filled, day: date, qty: Decimal, cash: Decimal) -> None:
    """Applies a fill to its holding. Quantities are signed, so that a short opened by the owner is booked too."""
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
            close_holding(book, symbol, day, event.reason)
    if qty:
        if symbol not in book.holdings:
            book.holdings[symbol] = Holding(day, review_date=day)
            book.opened_on[symbol] = day
        holding = book.holdings[symbol]
        holding.qty += qty
        holding.cost -= cash
        holding.invested += abs(cash)


def close_holding(book: Book, symbol: str, day: date, reason: str) -> None:
    holding = book.holdings.pop(symbol)
    plan_id = holding.thesis.plan_id if holding.thesis else ""
    result = (cents(holding.invested), cents(holding.profit), reason, plan_id, holding.dividends)
    book.just_closed = e.PositionClosed(symbol, holding.opened, day, *result, bought_as=holding.bought_as)


def cash_moved(book: Book, event: e.CashMoved, entry: e.Entry) -> None:
    paid_in = event.amount if event.kind in NOT_EARNED else ZERO
    _imported(book, event, entry, Movement(day_of(book, event.executed_at), "", ZERO, event.amount, paid_in))
    note_paid_in(book, event.executed_at, paid_in)
    if event.kind == "dividend":
        book.dividends += event.amount
        if holding := book.holdings.get(event.symbol):
            holding.dividends += event.amount


def note_paid_in(book: Book, moment: datetime, amount: Decimal) -> None:
    if amount:
        book.transfers.append((moment, amount))


def day_closed(book: Book, event: e.DayClosed) -> None:
    """Records the day's equity among the peaks, first scaling earlier peaks for any deposit or withdrawal."""
    if book.changes and (moved := book.paid_in(event.day)):
        book.peaks = [(day, rebased(peak, event.equity, moved)) for day, peak in book.peaks]
    add_peak(book, event.day, event.equity)


def corrected(book: Book, event: e.Corrected, entry: e.Entry) -> None:
    if paid_in := event.worth(book.last_close.prices if book.last_close else {}):
        # `date.min` puts the amount in the next snapshot, whatever its day.
        book.changes.append(Movement(date.min, "", ZERO, ZERO, paid_in))
        note_paid_in(book, entry.at, paid_in)
    if event.cash_change:
        book.cash, book.accrued_fees = book.cash + event.cash_change, ZERO
    if event.qty:
        today = day_of(book, entry.at)
        holding = book.holdings.setdefault(event.symbol, Holding(today, review_date=today))
        holding.qty, holding.cost = event.qty, event.qty * event.average_cost
        holding.invested = max(holding.invested, abs(holding.cost))
    elif event.qty is not None:
        book.holdings.pop(event.symbol, None)
    for alert in book.alerts.values():
        alert.accepted |= alert.id == event.issue


def _imported(book: Book, event: e.Filled | e.CashMoved, entry: e.Entry, change: Movement) -> None:
    mark_imported(book, event.id, event.executed_at, entry)
    book.cash += change.cash
    book.changes.append(change)


def mark_imported(book: Book, activity_id: str, executed_at: datetime, entry: e.Entry) -> None:
    # The cursor never moves back, as it would for a back-dated fee, since later fills would be fetched again.
    if book.cursor_at is None or executed_at >= book.cursor_at:
        book.cursor, book.cursor_at = activity_id, executed_at
    book.seen[activity_id] = entry.at
