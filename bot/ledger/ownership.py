"""Tracks which shares of a holding are the owner's own and which are managed by the desk.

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
        if change > 0:  # The rule against selling on the day of a buy counts only the desk's own buys.
            accounting.daily(book, accounting.day_of(book, event.executed_at)).bought[symbol] -= change
    elif change > 0 and managed >= 0:
        cost = (managed * cost + event.qty * event.price + event.fee) / (managed + change)
    _assign(book, symbol, owners)
    if (holding := book.holdings.get(symbol)) and holding.managed_qty > 0 and cost and holding.cost:
        holding.managed_cost_ratio = cost / holding.average_cost


def _change_in_managed(change: Decimal, owners: Decimal, managed: Decimal) -> Decimal:
    """Returns how the owner's trade changes the desk's shares.

    A buy first covers the desk's short, and a sale takes the desk's shares once the owner's are gone.
    """
    if change > 0:
        return min(change, max(-managed, ZERO))
    return -min(max(-change - max(owners, ZERO), ZERO), max(managed, ZERO))


def owner_holds(book: Book, event: e.OwnerHolds, _: e.Entry) -> None:
    _assign(book, event.symbol, event.qty)


def handed_over(book: Book, event: e.HandedOver, entry: e.Entry) -> None:
    if (holding := book.holdings.get(event.symbol)) and holding.managed_qty <= 0:
        holding.floor, holding.review_date = None, accounting.day_of(book, entry.at)
    _assign(book, event.symbol, ZERO)
    # Shares that are handed over during a trim or a requested sale are kept, so that the sale does not grow.
    if (started := book.exits.get(event.symbol)) and (started.keep_qty or started.reason == "requested"):
        book.exits[event.symbol] = replace(started, keep_qty=started.keep_qty + event.qty)


def _assign(book: Book, symbol: str, owners: Decimal) -> None:
    book.owed_to_owner.pop(symbol, None)
    if owners:
        book.note_shared(symbol)
    if holding := book.holdings.get(symbol):
        holding.owners_qty = owners
        if not owners or holding.managed_qty <= 0:
            holding.managed_cost_ratio = ONE
        if owners and holding.managed_qty <= 0:
            holding.floor = holding.thesis = holding.review_date = None
    elif owners:
        book.owed_to_owner[symbol] = owners
