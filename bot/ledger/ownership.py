"""Whose shares are whose. A holding can be the owner's, managed by the desk, or partly each.

The owner's sales come out of the owner's shares first. The desk's sales never do: one that goes beyond the managed
shares leaves a negative managed quantity, which the gateway buys back like any short of its own making.
"""

from decimal import Decimal

from msgspec.structs import replace

from bot.core import events as e
from bot.core.money import ONE, ZERO
from bot.ledger import accounting
from bot.ledger.book import Book


def filled(book: Book, event: e.Filled, entry: e.Entry) -> None:
    symbol, owners = event.symbol, book.owners_qty(event.symbol)
    is_blended = symbol in book.holdings and book.holdings[symbol].managed_cost_ratio != ONE
    if not (owners or event.by_owner or is_blended):
        accounting.filled(book, event, entry)
        return
    managed, before = book.managed_qty(symbol), book.holdings.get(symbol)
    cost = before.managed_cost if before and managed > 0 else ZERO
    accounting.filled(book, event, entry)
    change = book.qty(symbol) - managed - owners
    if event.by_owner:
        owners += change - _change_in_managed(change, owners, managed)
        if change > 0:  # The same-day rule is about the desk's own buys.
            accounting.daily(book, accounting.day_of(book, event.executed_at)).bought[symbol] -= change
    elif change > 0 and managed >= 0:
        cost = (managed * cost + event.qty * event.price + event.fee) / (managed + change)
    _assign(book, symbol, owners)
    if (holding := book.holdings.get(symbol)) and holding.managed_qty > 0 and cost and holding.cost:
        holding.managed_cost_ratio = cost / holding.average_cost


def _change_in_managed(change: Decimal, owners: Decimal, managed: Decimal) -> Decimal:
    """How much of the owner's trade falls on the desk: a buy covers its short, and a large sale takes its shares."""
    if change > 0:
        return min(change, max(-managed, ZERO))
    return -min(max(-change - max(owners, ZERO), ZERO), max(managed, ZERO))


def owner_holds(book: Book, event: e.OwnerHolds, _: e.Entry) -> None:
    _assign(book, event.symbol, event.qty)


def handed_over(book: Book, event: e.HandedOver, entry: e.Entry) -> None:
    if (holding := book.holdings.get(event.symbol)) and holding.managed_qty <= 0:
        holding.floor, holding.review_date = None, accounting.day_of(book, entry.at)
    _assign(book, event.symbol, ZERO)
    # A trim or a requested sale that is under way stays the same size.
    if (started := book.exits.get(event.symbol)) and (started.keep_qty or started.reason == "requested"):
        book.exits[event.symbol] = replace(started, keep_qty=started.keep_qty + event.qty)


def _assign(book: Book, symbol: str, owners: Decimal) -> None:
    book.owed_to_owner.pop(symbol, None)
    book.was_shared |= bool(owners)
    if holding := book.holdings.get(symbol):
        holding.owners_qty = owners
        if not owners or holding.managed_qty <= 0:
            holding.managed_cost_ratio = ONE
        if owners and holding.managed_qty <= 0:
            holding.floor = holding.thesis = holding.review_date = None
    elif owners:
        book.owed_to_owner[symbol] = owners
