"""Which sales are due, by code alone: price levels, today's plan, and corporate actions that the broker would miss."""

from collections.abc import Iterator, Mapping

from bot.core.orders import Position
from bot.core.plan import Buy, Plan, Trim
from bot.gateway.announced_actions import due_for_sale
from bot.gateway.context import Gateway
from bot.gateway.exits import Sale
from bot.risk.selling import price_exit


def sales_ahead_of_actions(gateway: Gateway) -> list[Sale]:
    return [Sale(symbol, "containment", detail) for symbol, detail in due_for_sale(gateway).items()]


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
