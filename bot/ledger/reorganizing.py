"""How corporate actions and transfers of shares change a holding.

A holding's cost is divided among its successors in proportion to value. Its stop floor, exit level and target are
scaled with the price. So no action, by itself, makes a profit or a loss or triggers a sale.
"""

from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.core import events as e
from bot.core.money import ONE, ZERO, cents, round_down
from bot.ledger.accounting import add_peak, close_holding, daily, day_of, mark_imported, note_paid_in, start_of
from bot.ledger.book import Book, Holding, Movement, rebased


def shares_after(symbol: str, held: Decimal, changes: dict[str, Decimal]) -> dict[str, Decimal]:
    """The shares that a holding has become, given the changes in the account's positions."""
    return {each: qty for each, qty in (changes | {symbol: held + changes.get(symbol, ZERO)}).items() if qty}


def successors_of(event: e.Reorganized, held: Decimal) -> tuple[dict[str, Decimal], str]:
    """Returns the value of each symbol that a holding has become, and the one that inherits the trade's history."""
    received = shares_after(event.symbol, held, event.qty_changes)
    values = {each: qty * event.prices.get(each, ONE) for each, qty in received.items()}
    return values, event.symbol if event.symbol in values else max(values, key=values.__getitem__, default="")


def reorganized(book: Book, event: e.Reorganized, entry: e.Entry) -> None:
    day, source = day_of(book, event.executed_at), book.holdings.get(event.symbol)
    for activity_id in event.ids:
        mark_imported(book, activity_id, event.executed_at, entry)
    book.cash += event.cash
    book.changes.append(Movement(day, "", ZERO, event.cash, event.paid_in))
    book.changes += [Movement(day, symbol, qty, ZERO) for symbol, qty in event.qty_changes.items()]
    note_paid_in(book, event.executed_at, event.paid_in)
    book.reorganized_lately.append(event)
    if source and not event.qty_changes:  # Only cash was paid, as for a fraction of a share after a split.
        _earn(book, source, event.cash - event.paid_in)
    elif source and event.kind != "transfer":
        _exchange(book, event, source, day)
    elif event.prices:
        for symbol, qty in event.qty_changes.items():
            _transfer(book, event, symbol, qty, day)


def split_missed(book: Book, event: e.SplitMissed, entry: e.Entry) -> None:
    book.missed_splits.append(event)
    if (holding := book.holdings.get(event.symbol)) and holding.opened < event.ex_date:
        _revalue(book, event.symbol, event.ratio, event.paid_in)
        _reprice_last_close(book, event.symbol, event.ex_date, event.ratio)
    note_paid_in(book, start_of(book, event.ex_date), event.paid_in)
    if not (close := book.last_close) or close.day < event.ex_date:
        book.changes.append(Movement(event.ex_date, "", ZERO, ZERO, event.paid_in))
    else:  # A daily snapshot already includes the false jump in value, so the earlier equity peaks are rescaled now.
        peaks, book.peaks = book.peaks, []
        for day, peak in peaks:
            add_peak(book, day, rebased(peak, close.equity, event.paid_in) if day < event.ex_date else peak)


def restate_late_close(book: Book, close: e.DayClosed) -> None:
    """Adjusts a close that is recorded only after a later split, as the split would have adjusted an earlier one."""
    for action in book.reorganized_lately:
        if action.kind == "split" and (day := day_of(book, action.executed_at)) > close.day:
            held = book.at_close_of(close.day)[1].get(action.symbol, ZERO)
            if held and (after := held + action.qty_changes.get(action.symbol, ZERO)):
                _reprice_last_close(book, action.symbol, day, after / held)


def _reprice_last_close(book: Book, symbol: str, ex_date: date, divisor: Decimal) -> None:
    if (close := book.last_close) and close.day < ex_date and symbol in close.prices:
        book.last_close = replace(close, prices=close.prices | {symbol: close.prices[symbol] / divisor})


def _revalue(book: Book, symbol: str, divisor: Decimal, paid_in: Decimal) -> None:
    """Rescales a holding's cost and levels for a missed split, keeping its quantity and its result so far."""
    holding = book.holdings[symbol]
    cost = cents(holding.cost / divisor)
    _earn(book, holding, cost - holding.cost - paid_in)
    holding.cost = cost
    _divide_levels(holding, divisor)


def _divide_levels(holding: Holding, divisor: Decimal, times: Decimal = ONE) -> None:
    holding.floor = holding.floor and holding.floor * times / divisor
    holding.thesis = holding.thesis and holding.thesis.divided_by(divisor, times)


def _earn(book: Book, holding: Holding, amount: Decimal) -> None:
    holding.profit += amount
    book.realised += amount


def _exchange(book: Book, event: e.Reorganized, source: Holding, day: date) -> None:
    symbol, old_qty = event.symbol, source.qty
    received = shares_after(symbol, old_qty, event.qty_changes)
    if not received and event.kind == "split" and not event.cash:
        return  # Version 1 could record a split's removal of shares alone. Reconciliation reports any mismatch.
    for order_id, price in event.stale_stops.items():
        book.orders[order_id].is_stale, source.floor = True, max(price, source.floor or ZERO)
    if event.kind == "unknown":
        source.cost += event.paid_in
    elif (missed := book.missed_split(symbol, day)) and (event.paid_in or missed.distorts):
        # The broker applied the missed action late, so undo the revaluation.
        _revalue(book, symbol, 1 / missed.ratio, event.paid_in)
    values, heir = successors_of(event, old_qty)
    total, cost = sum(values.values(), event.cash), source.cost
    costs = {each: cost if value == total else cents(cost * value / total) for each, value in values.items()}
    _earn(book, source, event.cash - cost + sum(costs.values()))
    if not received:
        book.exits.pop(symbol, None)
        close_holding(book, symbol, day, event.kind)
        return
    # The main successor (`heir`) keeps the trade's profit and dividends. Any other starts a new trade at its cost.
    if heir != symbol:
        del book.holdings[symbol]
    for each, qty in received.items():
        successor = replace(source, qty=qty, cost=costs[each], invested=costs[each], profit=ZERO, dividends=ZERO)
        successor.owners_qty = qty - round_down(qty * source.managed_qty / old_qty, ONE) if source.owners_qty else ZERO
        if each == heir:
            successor.profit, successor.dividends = source.profit, source.dividends
            successor.invested = source.invested - (sum(costs.values()) - costs[each])
        if each != symbol:
            successor.bought_as = source.bought_as or symbol
        if symbol in book.ever_shared:
            book.note_shared(each)
        if event.kind == "unknown" and values[each] and total > event.paid_in:
            _divide_levels(successor, total - event.paid_in, event.prices[each] * old_qty)
        elif values[each] == total:
            _divide_levels(successor, qty, old_qty)
        elif values[each]:
            _divide_levels(successor, total, event.prices.get(each, ONE) * old_qty)
        else:
            successor.floor = successor.thesis = None
        held = book.holdings.get(each) if each != symbol else None
        book.holdings[each] = _joined(held, successor) if held else successor
    _hand_over(book, event, heir, old_qty, received[heir], day)


def _joined(held: Holding, received: Holding) -> Holding:
    """Merges shares received into an existing holding, which keeps its thesis and takes the higher stop floor."""
    added = ("qty", "owners_qty", "cost", "invested", "profit", "dividends")
    sums = {name: getattr(held, name) + getattr(received, name) for name in added}
    joined = replace(held, floor=max(filter(None, (held.floor, received.floor)), default=None), **sums)
    joined.thesis, joined.review_date = held.thesis or received.thesis, held.review_date or received.review_date
    if joined.owners_qty and joined.managed_qty > 0 and joined.cost:
        managed_cost = sum((each.managed_qty * each.managed_cost for each in (held, received)), ZERO)
        joined.managed_cost_ratio = managed_cost / joined.managed_qty / joined.average_cost
    return joined


def _hand_over(book: Book, event: e.Reorganized, heir: str, old_qty: Decimal, new_qty: Decimal, day: date) -> None:
    """Moves the last close, exits, orders and dates from the old symbol and share count to the new ones."""
    symbol = event.symbol
    if (close := book.last_close) and (price := close.prices.get(symbol)):
        prices = {each: value for each, value in close.prices.items() if each != symbol}
        book.last_close = replace(close, prices={heir: price * old_qty / new_qty} | prices | event.prices)
    if started := book.exits.pop(symbol, None):
        others = max(book.managed_qty(heir) - new_qty, ZERO)
        book.exits[heir] = replace(started, symbol=heir, keep_qty=others + started.keep_qty * new_qty // old_qty)
    for order in book.orders.values():
        if order.symbol == symbol and not order.is_stale and (heir == symbol or event.kind == "rename"):
            order.symbol, order.qty = heir, order.qty * new_qty // old_qty
    if heir != symbol:
        for days in (book.opened_on, book.researched_on):
            if symbol in days:
                days.setdefault(heir, days.pop(symbol))
        if bought := daily(book, day).bought.get(symbol):
            book.daily.bought[heir] = bought * new_qty / old_qty


def _transfer(book: Book, event: e.Reorganized, symbol: str, qty: Decimal, day: date) -> None:
    """Books a transfer of the owner's shares, in at the market price and out at cost, so that it makes no profit."""
    holding = book.holdings.setdefault(symbol, Holding(day))
    managed_cost = holding.managed_cost if holding.qty and holding.managed_qty > 0 else ZERO
    holding.owners_qty = max(holding.owners_qty + qty, ZERO)
    book.note_shared(symbol)
    cost = cents(qty * (event.prices[symbol] if qty > 0 or not holding.qty else holding.average_cost))
    holding.qty, holding.cost, holding.invested = holding.qty + qty, holding.cost + cost, holding.invested + cost
    if not holding.qty:
        del book.holdings[symbol]
    elif managed_cost and holding.cost:
        holding.managed_cost_ratio = managed_cost / holding.average_cost
