"""Works out which shares the owner's request to sell applies to."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from bot.core.control import SaleRequest
from bot.core.events import Entry, Filled, HandedOver, Reorganized
from bot.core.money import ZERO
from bot.ledger.book import Book


def held_since(book: Book, entries: Sequence[Entry], request: SaleRequest, asked_by: datetime) -> Decimal:
    """The managed shares that were bought before the request. `entries` must reach back to the request's day.

    A sale since the request is assumed to have taken the oldest shares, so that newer shares are never sold.
    """
    holding = book.holdings.get(request.symbol)
    if not holding or holding.opened > request.day:
        return ZERO
    newer = by_hand = ZERO
    for event in (entry.event for entry in entries if getattr(entry.event, "symbol", "") == request.symbol):
        if isinstance(event, Filled) and event.side == "buy" and event.executed_at >= asked_by:
            if event.by_owner:
                by_hand += event.qty
            else:
                newer += event.qty - event.fee_qty
        elif isinstance(event, HandedOver):
            newer, by_hand = newer + min(by_hand, event.qty), ZERO
        elif isinstance(event, Reorganized) and newer:
            return ZERO  # A corporate action has changed the share count, so old and new shares cannot be told apart.
    return max(holding.managed_qty - newer, ZERO)
