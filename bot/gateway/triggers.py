"""Finds the sales that are due to price levels, today's plan, the owner's requests and corporate actions."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from bot.core.control import REQUEST_LIFE, Control, SaleRequest
from bot.core.events import AlertRaised, Entry, RequestDropped
from bot.core.money import ZERO
from bot.core.plan import Exit, Intent, Plan, Trim
from bot.gateway.announced_actions import due_for_sale, has_old_levels
from bot.gateway.context import Gateway
from bot.gateway.exits import Sale
from bot.gateway.ownership import held_weights, managed_view
from bot.gateway.rewind import REWOUND, is_rewound
from bot.gateway.sync import AccountState, BrokerView
from bot.ledger.requests import held_since
from bot.risk.selling import price_exit


def sales_ahead_of_actions(gateway: Gateway, found: AccountState) -> list[Sale]:
    """Returns the sales due before a corporate action. In a portfolio, each carries the weight to buy back later."""
    book, due = gateway.ledger.book, due_for_sale(gateway)
    weights = held_weights(found, book) if due and book.is_portfolio else {}
    return [
        Sale(symbol, "containment", detail, buy_back=weights.get(symbol, 0))
        for symbol, detail in due.items()
        if symbol not in book.exits or book.exits[symbol].keep_qty
    ]


def price_sales(gateway: Gateway, view: BrokerView) -> Iterator[Sale]:
    book = gateway.ledger.book
    for symbol, position in managed_view(view, book).positions.items():
        holding = book.holdings.get(symbol)
        if not position.price or position.qty < ZERO or position.is_dust:
            continue
        # The ledger's cost is preferred, as the broker's includes the owner's shares. If the quantities differ, the
        # broker's cost is used, since it may reflect a split that the ledger lacks.
        by_ledger = holding and (holding.owners_qty or holding.qty == view.positions[symbol].qty)
        cost = holding.managed_cost if holding and by_ledger else position.average_cost
        thesis = holding.thesis if holding else None
        if gateway.lasting and has_old_levels(gateway, symbol):
            if by_ledger:
                continue
            thesis = None
        is_under_way = symbol in book.exits and not book.exits[symbol].keep_qty
        if not is_under_way and (due := price_exit(position.price, cost, thesis, gateway.limits)):
            yield Sale(symbol, *due)


def planned_sales(gateway: Gateway, plan: Plan) -> Iterator[Sale]:
    if plan.day == gateway.today() and plan.profile == gateway.profile:
        yield from intended_sales(gateway, plan.intents, plan.id)


def intended_sales(gateway: Gateway, intents: Iterable[Intent], plan_id: str) -> Iterator[Sale]:
    """Today's trims and exits that have not been started. An edit to the plan does not start one again."""
    book, started = gateway.ledger.book, gateway.ledger.book.on(gateway.today()).planned_exits
    for intent in intents:
        symbol = intent.symbol
        if not isinstance(intent, Trim | Exit) or started.get(symbol) == plan_id or symbol in book.exits:
            continue
        # After a rewind a trim may already have been made, whereas repeating a full exit is harmless.
        if isinstance(intent, Trim) and is_rewound(gateway):
            continue
        if book.managed_qty(symbol) > 0:
            yield Sale(symbol, "planned", intent.reason, intent.qty if isinstance(intent, Trim) else None, plan_id)


def requested_sales(gateway: Gateway, control: Control) -> Iterator[Sale]:
    """Yields a sale for each new SELL line of control.md. The caller must make each sale before taking the next."""
    book, today = gateway.ledger.book, gateway.today()
    for request in control.sales:
        if request.profile != gateway.profile or request.id in book.requests or request.day > today:
            continue
        entries = gateway.ledger.since(max(request.day, today - REQUEST_LIFE))
        older = held_since(book, entries, request, request.asked_by(gateway.calendar))
        if why := _why_dropped(gateway, request, older, entries):
            gateway.ledger.record(RequestDropped(request.id, request.symbol, why))
        elif request.symbol not in book.exits:
            qty = min(request.qty or older, older)
            yield Sale(
                request.symbol, "requested", "", qty if qty < book.managed_qty(request.symbol) else None, request.id
            )


def _why_dropped(gateway: Gateway, request: SaleRequest, older: Decimal, entries: list[Entry]) -> str:
    book = gateway.ledger.book
    if book.managed_qty(request.symbol) <= 0:
        return "the shares are your own" if book.owners_qty(request.symbol) else "none are held any more"
    if not older:
        return "these shares were bought after you asked"
    if gateway.today() > request.day + REQUEST_LIFE:
        return f"the request is over {REQUEST_LIFE.days} days old"
    # Past rewind alerts count too, since the alert lasts one day and the market may have been closed for that day.
    was_rewound = any(isinstance(entry.event, AlertRaised) and entry.event.code == REWOUND for entry in entries)
    return "the ledger's history was undone, so it may be done already" if request.qty and was_rewound else ""
