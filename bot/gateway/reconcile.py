"""Finds where the broker differs from the ledger or the policy. It changes nothing: `repair.py` acts on the issues."""

from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct

from bot.core.market import Market
from bot.core.money import HUNDRED, ZERO, plain
from bot.core.orders import Order, Position, bare_qty
from bot.core.policy import Limits
from bot.gateway.ownership import managed_by_fills, managed_view
from bot.gateway.sync import AccountState, BrokerView
from bot.ledger.book import Book

RENEW_BEFORE = timedelta(days=7)
# A new trailing stop starts from the broker's next price, which is unknown, so it must clear its floor by this margin.
FLOOR_MARGIN = Decimal("1.01")

ISSUES = {
    "CASH_MISMATCH": "The broker's cash is not the ledger's. Blocks every buy until it agrees or is accepted",
    "POSITION_MISMATCH": "The broker's quantity is not the ledger's",
    "FILLS_MISSING": "The broker's list of fills cannot be read, or lacks some. Blocks every buy",
    "UNCOVERED": "Shares have no stop",
    "OVER_COVERED": "Stops cover more shares than are held",
    "STOP_TOO_LOOSE": "A stop is wider than the policy, or below the floor that it must keep",
    "STOP_UNWANTED": "A stop of ours rests although the policy has turned the trailing stop off. It is cancelled",
    "STOP_EXPIRING": "A stop expires within a week",
    "STOP_UNCONFIRMED": "A stop of ours is suspended, held or in an unknown status, and may not fire",
    "CANCEL_STUCK": "The broker has not confirmed a cancel",
    "ORDER_LEFT_WORKING": "An earlier run left a buy or a sale working",
    "SHORT_POSITION": "A sale of ours went beyond our shares. They are bought back",
    "FOREIGN_ASSET": "Something that was handed over is not of the profile's market. It is sold",
    "NOT_TRADABLE": "The broker takes no order in a holding, as after a delisting",
    "ORPHAN_STOP": "A stop of ours has no shares under it. It is cancelled",
    "FOREIGN_ORDER": "An order that is not ours. Reported, never touched",
}


class Issue(Struct, frozen=True):
    code: str
    symbol: str  # Empty for an issue that concerns the whole account.
    text: str


class StopContext(Struct, frozen=True):
    """The limits, the time and the market's state, by which a stop order is checked."""

    limits: Limits
    now: datetime
    market_open: bool


def trailing_clears(floor: Decimal, price: Decimal | None, terms: StopContext) -> bool:
    """Whether a new trailing stop would start safely above this floor."""
    if price is None or not terms.market_open or terms.limits.trailing_stop_pct is None:
        return False
    return price * (HUNDRED - terms.limits.trailing_stop_pct) >= floor * FLOOR_MARGIN * HUNDRED


def stop_fault(stop: Order, position: Position, book: Book, terms: StopContext) -> tuple[str, str] | None:
    """Returns the code and reason if our stop must be replaced. A stop tighter than the policy's is left alone."""
    if stop.is_limit_sale:  # A limit sale takes the place of a stop until the exit is tried again.
        return None
    if terms.limits.trailing_stop_pct is None:
        return None if book.has_stops else ("STOP_UNWANTED", "is still there, though the trailing stop is off")
    if (tracked := book.orders.get(stop.id)) and tracked.is_stale:
        return "STOP_TOO_LOOSE", "is priced for the shares as they were before a corporate action"
    if stop.expires_at and stop.expires_at - terms.now <= RENEW_BEFORE and _replaceable(stop, position, terms):
        return "STOP_EXPIRING", f"expires on {stop.expires_at:%Y-%m-%d}"
    if stop.trail_pct and stop.trail_pct > terms.limits.trailing_stop_pct and _replaceable(stop, position, terms):
        return "STOP_TOO_LOOSE", f"trails by {plain(stop.trail_pct)}%"
    if terms.market_open and stop.stop_price:
        holding = book.holdings.get(stop.symbol)
        if holding and holding.floor and stop.stop_price < holding.floor:
            return "STOP_TOO_LOOSE", f"is below the floor of ${holding.floor:.2f}"
        if stop.type == "stop" and trailing_clears(stop.stop_price, position.price, terms):
            return "STOP_TOO_LOOSE", f"is fixed at ${stop.stop_price:.2f}, and can trail again"
    return None


def _replaceable(stop: Order, position: Position, terms: StopContext) -> bool:
    """Whether a stop can safely be replaced now.

    After hours it cannot if the price is at the stop, since no new stop would fit and the shares could not be sold.
    """
    return (
        terms.market_open or not (stop.stop_price and position.price) or position.price > stop.stop_price * FLOOR_MARGIN
    )


def is_orphaned(view: BrokerView, book: Book, symbol: str) -> bool:
    """Whether the desk's shares are gone, by both the positions and the fills, since the positions can be wrong."""
    return view.qty(symbol) <= 0 and managed_by_fills(view, book, symbol) <= 0


def find_issues(found: AccountState, book: Book, market: Market, terms: StopContext) -> list[Issue]:
    view = found.view
    issues = _book_issues(found, book) if found.differences or view.unimported or not view.history_read else []
    return issues + order_issues(managed_view(view, book), book, market, terms)


def order_issues(view: BrokerView, book: Book, market: Market, terms: StopContext) -> list[Issue]:
    """Returns the faults in working orders and in each position's stops. `view` must exclude the owner's shares."""
    issues = []
    covered: dict[str, Decimal] = {}
    for order in view.orders:
        symbol, tracked = order.symbol, book.orders.get(order.id)
        is_cover = tracked.purpose == "stop" or order.is_limit_sale if tracked else order.is_stop
        if is_cover:
            qty = order.qty - order.filled_qty if order.filled_qty else order.qty
            covered[symbol] = covered[symbol] + qty if symbol in covered else qty
        if not tracked:
            what = f"{order.side} {plain(order.open_qty)} {symbol}, {order.type}"
            issues.append(Issue("FOREIGN_ORDER", symbol, f"An order that is not ours is working: {what}."))
        elif tracked.cancelling or order.status == "cancelling":
            issues.append(Issue("CANCEL_STUCK", symbol, f"The cancel of {order.client_id} is not confirmed."))
        elif not is_cover:
            issues.append(Issue("ORDER_LEFT_WORKING", symbol, f"{order.client_id} is still working."))
        elif not (position := view.positions.get(symbol)) or position.qty < 0:
            if is_orphaned(view, book, symbol):
                issues.append(Issue("ORPHAN_STOP", symbol, f"{order.client_id} has no shares under it."))
        elif order.status == "pending":
            issues.append(Issue("STOP_UNCONFIRMED", symbol, f"The broker does not show {order.client_id} as resting."))
        elif fault := stop_fault(order, position, book, terms):
            issues.append(Issue(fault[0], symbol, f"The stop on {symbol} {fault[1]}."))
    for symbol, position in view.positions.items():
        in_order = covered.get(symbol) == position.qty and position.market == market.name
        if not in_order and (issue := _position_issue(position, covered.get(symbol, ZERO), market, terms.limits)):
            issues.append(issue)
    return issues


def _book_issues(found: AccountState, book: Book) -> list[Issue]:
    if found.view.unimported or not found.view.history_read:
        return [Issue("FILLS_MISSING", "", "The broker's list of fills is unreadable or behind its orders.")]
    issues = []
    for symbol in found.differences:
        if symbol:
            theirs, ours = plain(found.view.qty(symbol)), plain(book.qty(symbol))
            text = f"The broker holds {theirs} {symbol} and the ledger {ours}."
        else:
            text = f"The broker has ${found.account.cash:,.2f} in cash and the ledger ${book.cash:,.2f}."
        issues.append(Issue("POSITION_MISMATCH" if symbol else "CASH_MISMATCH", symbol, text))
    return issues


def _position_issue(position: Position, covered: Decimal, market: Market, limits: Limits) -> Issue | None:
    symbol, held = position.symbol, plain(position.qty)
    if position.qty < 0:
        return Issue("SHORT_POSITION", symbol, f"The desk sold {plain(-position.qty)} {symbol} more than it held.")
    if position.market != market.name:
        return Issue("FOREIGN_ASSET", symbol, f"The account holds {held} {symbol}, which is not in {market.name}.")
    if covered > position.qty:
        return Issue("OVER_COVERED", symbol, f"Stops cover {plain(covered)} {symbol}, but only {held} are held.")
    if limits.trailing_stop_pct and (bare := bare_qty(position.qty, covered, market.qty_step, position.least_qty)):
        return Issue("UNCOVERED", symbol, f"{plain(bare)} of {held} {symbol} have no stop.")
    return None
