"""Which sales are due, by code alone: price levels, today's plan, and corporate actions that the broker would miss."""

from collections.abc import Iterator

from bot.core.plan import Buy, Plan, Trim
from bot.gateway.announced_actions import due_for_sale
from bot.gateway.context import Gateway
from bot.gateway.exits import Sale
from bot.gateway.ownership import managed_view
from bot.gateway.rewind import is_rewound
from bot.gateway.sync import BrokerView
from bot.risk.selling import price_exit


def sales_ahead_of_actions(gateway: Gateway) -> list[Sale]:
    return [Sale(symbol, "containment", detail) for symbol, detail in due_for_sale(gateway).items()]


def price_sales(gateway: Gateway, view: BrokerView) -> Iterator[Sale]:
    book = gateway.ledger.book
    for symbol, position in managed_view(view, book).positions.items():
        holding = book.holdings.get(symbol)
        if not position.price or position.qty < 0 or position.is_dust or (holding and holding.split_missed):
            continue
        # The broker's cost has the owner's shares mixed in, but follows a split that the ledger has yet to hear of.
        by_ledger = holding and (holding.owners_qty or holding.qty == view.positions[symbol].qty)
        cost = holding.managed_cost if holding and by_ledger else position.average_cost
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
        if isinstance(intent, Trim) and is_rewound(gateway):  # It may have been done. An exit cannot be done twice.
            continue
        if book.managed_qty(symbol) > 0:
            yield Sale(symbol, "planned", intent.reason, intent.qty if isinstance(intent, Trim) else None, plan.id)
