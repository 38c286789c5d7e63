"""Handles corporate actions at a broker that may not apply them, using the data feed's announcements.

A holding is sold ahead of an action where that is possible. Otherwise the action is booked as the broker handled it:
applied with no activity record, or missed. The jump in value that a missed action causes is kept out of every result.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

from bot.core import events as e
from bot.core.actions import successors
from bot.core.calendar import DAY
from bot.core.errors import Unavailable
from bot.core.market import Dividend, Reorganization, ReorganizationKind, Split
from bot.core.money import ONE, ZERO, cents
from bot.core.orders import Execution, ShareMove
from bot.gateway.context import Gateway
from bot.gateway.reorganizations import SAME_ACTION, BrokerRead, announced, close_before, record_action

LOOKAHEAD = timedelta(days=90)
_COMING = {"split": "splits", "merger": "is taken over", "spin_off": "spins off other shares"}


def _kind(action: Split | Reorganization) -> ReorganizationKind:
    return "split" if isinstance(action, Split) else action.kind


def action_pending(gateway: Gateway, symbol: str, *, is_bought_back: bool) -> bool | None:
    """Whether a corporate action is coming that this broker would not apply. None when the feed is unavailable.

    A portfolio buys back what it sells before an action, so only an action by the next session blocks its buy.
    """
    if gateway.broker.venue.applies_splits:
        return False
    today = gateway.today()
    try:
        until = gateway.calendar.shift(today, 1).day if is_bought_back else today + LOOKAHEAD
        actions = gateway.feed.actions([symbol], today, until)
    except Unavailable:
        return None
    return any(not isinstance(action, Dividend) for action in actions)


def due_for_sale(gateway: Gateway) -> dict[str, str]:
    """Returns the holdings to sell before tomorrow's corporate action, each with the reason. A rename needs no sale."""
    if gateway.broker.venue.applies_splits:
        return {}
    return {
        action.symbol: f"it {_COMING.get(_kind(action), 'is reorganized')} on {action.ex_date}, "
        "and this paper account would not apply that"
        for action in announced(gateway, list(gateway.ledger.book.holdings))
        if action.ex_date > gateway.today()
        and _kind(action) != "rename"
        and gateway.ledger.book.managed_qty(action.symbol) > 0
    }


def is_action_due(gateway: Gateway) -> bool:
    """Whether a holding has a corporate action today, before the open, when the broker may still apply it."""
    if gateway.broker.venue.applies_splits:
        return False
    actions = announced(gateway, list(gateway.ledger.book.holdings))
    return any(action.ex_date == gateway.today() for action in actions) and not gateway.market_open()


def has_old_levels(gateway: Gateway, symbol: str) -> bool:
    """Whether a holding's cost and exit levels are stale, as the broker has applied an action that the ledger lacks."""
    if not gateway.lasting or any(each.symbol == symbol for each in gateway.ledger.book.reorganized_lately):
        return False
    differing = {name for name, _ in gateway.lasting}
    past = [action for action in announced(gateway, [symbol]) if action.ex_date <= gateway.today()]
    return bool(past) and not differing.isdisjoint({symbol, *successors(past)})


def held_through_actions(gateway: Gateway, fill: Execution) -> list[str]:
    """Returns the holdings whose corporate action may have to be booked before this fill is imported."""
    if gateway.broker.venue.applies_splits:
        return []
    day, book = gateway.calendar.day_of(fill.at), gateway.ledger.book
    older = [symbol for symbol, holding in book.holdings.items() if holding.opened < day]
    actions = announced(gateway, older)
    return [each.symbol for each in actions if fill.symbol == each.symbol or fill.symbol in successors([each])]


def book_announced(gateway: Gateway, symbols: Sequence[str], read: BrokerRead, until: datetime) -> None:
    """Records each action on these symbols that took effect by `until` and that the ledger does not have."""
    book, calendar = gateway.ledger.book, gateway.calendar
    for action in announced(gateway, symbols):
        symbol, ex_date = action.symbol, action.ex_date
        holding = book.holdings.get(symbol)
        is_held = holding is not None and holding.opened < ex_date
        was_held = any(each.symbol == symbol and each.opened < ex_date <= each.closed for each in book.closed_lately)
        if not (is_held or was_held) or until < calendar.at(ex_date) or _is_applied(gateway, action, read):
            continue
        kind = _kind(action)
        if is_held and (changes := _applied_silently(gateway, action, read)):
            record_action(gateway, (), calendar.at(ex_date), kind, symbol, changes, ZERO, read)
        elif any((each.symbol, each.ex_date, each.kind) == (symbol, ex_date, kind) for each in book.missed_splits):
            continue
        elif until >= calendar.shift(ex_date - DAY, 1).opens and (not is_held or read.qty_before_fills(symbol)):
            with suppress(Unavailable):  # Without prices the action stays unbooked, and the next run tries again.
                _record_missed(gateway, action, read, is_late=not is_held)


def _is_applied(gateway: Gateway, action: Split | Reorganization, read: BrokerRead) -> bool:
    """Whether the broker applied the action, going by the ledger and by activities that await import."""
    book, is_spin_off = gateway.ledger.book, _kind(action) == "spin_off"
    since = gateway.calendar.at(action.ex_date - SAME_ACTION)
    for each in book.reorganized_lately:
        is_alike = each.symbol == action.symbol and each.kind != "transfer" and (each.kind == "spin_off") == is_spin_off
        if is_alike and each.qty_changes and each.executed_at >= since:
            return True
    symbols = {action.symbol, *successors([action])}
    return any(isinstance(each, ShareMove) and each.symbol in symbols for each in read.waiting)


def _applied_silently(gateway: Gateway, action: Split | Reorganization, read: BrokerRead) -> dict[str, Decimal]:
    """Returns the broker's unexplained changes in shares, if they match the action's terms, and otherwise nothing.

    An action that pays cash is never inferred this way, since cash needs an activity record.
    """
    if isinstance(action, Reorganization) and (action.cash or action.kind == "unknown"):
        return {}
    book, held = gateway.ledger.book, gateway.ledger.book.qty(action.symbol)
    into = {action.symbol: action.ratio} if isinstance(action, Split) else dict(action.into)
    expected = {symbol: held * ratio for symbol, ratio in into.items()}
    expected[action.symbol] = expected.get(action.symbol, ZERO) - held
    found = {symbol: read.qty_before_fills(symbol) - book.qty(symbol) for symbol in expected}
    # A fill that the broker has yet to list would otherwise look like a change made by the action.
    for order_id, order in book.awaited.items():
        if order.symbol in found:
            listed = sum(fill.qty for fill in read.fills(order.symbol) if fill.order_id == order_id)
            unlisted = max(order.filled_qty - order.imported_qty - listed, ZERO)
            found[order.symbol] += unlisted if order.side == "sell" else -unlisted
    # A broker may drop a fraction of a share.
    agrees = all(abs(found[symbol] - qty) < 1 for symbol, qty in expected.items())
    return {symbol: qty for symbol, qty in found.items() if qty} if agrees else {}


def _record_missed(gateway: Gateway, action: Split | Reorganization, read: BrokerRead, *, is_late: bool) -> None:
    symbol, ex_date, kind = action.symbol, action.ex_date, _kind(action)
    ratio, paid_in = ONE, ZERO  # A merger or a rename leaves the old symbol no price to adjust.
    if kind in ("split", "spin_off", "unknown"):
        before = close_before(gateway, symbol, ex_date)
        ratio = action.ratio if isinstance(action, Split) else before / _price_after(gateway, action, before, read)
        paid_in = cents(_qty_on_the_eve(gateway, symbol, ex_date) * (before / ratio - before))
    gateway.ledger.record(e.SplitMissed(symbol, ex_date, ratio, kind, paid_in, is_late))


def _price_after(gateway: Gateway, action: Reorganization, before: Decimal, read: BrokerRead) -> Decimal:
    """Estimates the parent's price after a spin-off, as its last close less the value of the spun-off shares.

    If those shares have no price, the parent's whole overnight move is attributed to the action.
    """

    def first_price(symbol: str) -> Decimal | None:
        if action.ex_date < gateway.today():
            bar = gateway.feed.day_bars([symbol], action.ex_date).get(symbol)
            return bar.open if bar else None
        if price := read.price(symbol):
            return price
        quote = gateway.feed.quote(symbol)
        return (quote.bid + quote.ask) / 2 if quote and quote.bid and quote.ask else None

    spun_off = [ratio * (first_price(symbol) or ZERO) for symbol, ratio in action.into[1:]]
    # If a split falls on the same day, the spin-off's ratio could be per old or per new share, so it is not used.
    is_alone = sum(each.ex_date == action.ex_date for each in announced(gateway, [action.symbol])) == 1
    if is_alone and spun_off and all(spun_off) and sum(spun_off) < before:
        return before - sum(spun_off)
    return first_price(action.symbol) or before


def _qty_on_the_eve(gateway: Gateway, symbol: str, ex_date: date) -> Decimal:
    qty, start = gateway.ledger.book.qty(symbol), gateway.calendar.at(ex_date)
    for entry in gateway.ledger.since(ex_date):
        if type(fill := entry.event) is e.Filled and fill.symbol == symbol and fill.executed_at >= start:
            qty += fill.qty if fill.side == "sell" else -fill.qty
    return qty
