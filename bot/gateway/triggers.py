"""Which sales are due, by code alone: price levels, today's plan, and splits that the broker would miss."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta

from bot.core.errors import Unavailable
from bot.core.events import SplitMissed
from bot.core.market import Split
from bot.core.orders import Position
from bot.core.plan import Buy, Plan, Trim
from bot.gateway.context import Gateway
from bot.gateway.exits import Sale
from bot.risk.selling import price_exit

SPLIT_LOOKBACK = timedelta(days=30)
SPLIT_LOOKAHEAD = timedelta(days=90)


def _splits(gateway: Gateway, symbols: list[str], first: date, last: date) -> list[Split]:
    return [action for action in gateway.feed.actions(symbols, first, last) if isinstance(action, Split)]


def split_pending(gateway: Gateway, symbol: str) -> bool | None:
    """Whether a known split lies ahead that this broker would not apply. None when the feed cannot say."""
    if gateway.broker.venue.applies_splits:
        return False
    today = gateway.today()
    try:
        return bool(_splits(gateway, [symbol], today, today + SPLIT_LOOKAHEAD))
    except Unavailable:
        return None


def watch_splits(gateway: Gateway) -> list[Sale]:
    """Labels each split that the broker has missed, and returns the sales that get ahead of the next ones."""
    if gateway.broker.venue.applies_splits:
        return []
    book, today = gateway.ledger.book, gateway.today()
    spans = [(symbol, holding.opened, today) for symbol, holding in book.holdings.items()]
    spans += [(closed.symbol, closed.opened, closed.closed) for closed in book.closed_lately]
    splits = []
    if spans:
        with suppress(Unavailable):  # Without the feed, exits go on as they would have.
            symbols = sorted({symbol for symbol, _, _ in spans})
            splits = _splits(gateway, symbols, today - SPLIT_LOOKBACK, gateway.calendar.shift(today, 1).day)
    sales = []
    for split in splits:
        missed = SplitMissed(split.symbol, split.ex_date, split.ratio)
        if split.ex_date > today and split.symbol in book.holdings:
            detail = f"it splits on {split.ex_date}, and this paper account would not apply that"
            sales.append(Sale(split.symbol, "containment", detail))
        elif missed not in book.missed_splits and any(
            symbol == split.symbol and opened < split.ex_date <= closed for symbol, opened, closed in spans
        ):
            gateway.ledger.record(missed)
    return sales


def price_sales(gateway: Gateway, positions: Mapping[str, Position]) -> Iterator[Sale]:
    holdings = gateway.ledger.book.holdings
    for symbol, position in positions.items():
        holding = holdings.get(symbol)
        if not position.price or position.qty < 0 or position.is_dust or (holding and holding.split_missed):
            continue
        cost = holding.cost / holding.qty if holding and holding.qty == position.qty else position.average_cost
        if due := price_exit(position.price, cost, holding.thesis if holding else None, gateway.limits):
            yield Sale(symbol, *due)


def planned_sales(gateway: Gateway, plan: Plan) -> Iterator[Sale]:
    """Today's trims and exits that have not been started. An edit to the plan does not start one again."""
    book, today = gateway.ledger.book, gateway.today()
    if plan.day != today or plan.profile != gateway.profile:
        return
    for intent in plan.intents:
        symbol = intent.symbol
        if isinstance(intent, Buy) or book.on(today).planned_exits.get(symbol) == plan.id or symbol in book.exits:
            continue
        if book.qty(symbol) > 0:
            yield Sale(symbol, "planned", intent.reason, intent.qty if isinstance(intent, Trim) else None, plan.id)
