"""Turns a broker's activity lines for a corporate action into one ledger event for each holding that it changed.

The old shares, the new ones and the cash may each have a line, and the lines need not be posted together. An action
that is plainly incomplete is left for a later read, so that half of it is never booked as a gain or a loss.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import prod

from msgspec import Struct

from bot.core import events as e
from bot.core.actions import successors
from bot.core.calendar import DAY
from bot.core.errors import Unavailable
from bot.core.market import Dividend, Reorganization, ReorganizationKind, Split
from bot.core.money import ONE, ZERO, cents
from bot.core.orders import Activity, Execution, Order, Position, ShareMove
from bot.gateway.context import Gateway
from bot.ledger.reorganizing import shares_after

LOOKBACK = timedelta(days=30)
# How long to wait for the missing lines of a corporate action. It must be shorter than the time for which the broker
# keeps returning the lines already seen.
PATIENCE = timedelta(days=3)
SAME_ACTION = timedelta(days=7)  # Reports on one symbol that are this close in time describe the same action.


class BrokerRead(Struct, frozen=True):
    """The broker's positions and orders, with the activities that are still to be imported into the ledger."""

    positions: Mapping[str, Position]
    orders: Sequence[Order]
    waiting: Sequence[Activity] = ()  # Oldest first.

    def qty_before_fills(self, symbol: str) -> Decimal:
        """Returns the broker's quantity as it was before the fills that are still to be imported."""
        position = self.positions.get(symbol)
        traded = sum(fill.qty if fill.side == "buy" else -fill.qty for fill in self.fills(symbol))
        return (position.qty if position else ZERO) - traded

    def fills(self, symbol: str) -> list[Execution]:
        return [each for each in self.waiting if isinstance(each, Execution) and each.symbol == symbol]

    def price(self, symbol: str) -> Decimal | None:
        position, fills = self.positions.get(symbol), self.fills(symbol)
        return (position.price if position else None) or (fills[0].price if fills else None)


def announced(gateway: Gateway, symbols: Sequence[str]) -> list[Split | Reorganization]:
    """Returns the feed's splits and reorganizations from a month ago to the next session, asking once a run."""
    today = gateway.today()
    known = gateway.announced.setdefault(today, {})
    if missing := sorted(set(symbols) - known.keys()):
        known.update({symbol: [] for symbol in missing})
        try:
            found = gateway.feed.actions(missing, today - LOOKBACK, gateway.calendar.shift(today, 1).day)
        except Unavailable:
            found = []  # A failing feed must not hold up exits and stops.
        for action in found:
            if not isinstance(action, Dividend):
                known[action.symbol].append(action)
    return [action for symbol in dict.fromkeys(symbols) for action in known[symbol]]


def import_moves(gateway: Gateway, first: ShareMove, read: BrokerRead) -> None:
    """Records the corporate action whose first activity line is `first`, unless more of its lines are expected."""

    def action_of(line: ShareMove) -> object:
        return line.group or (line.kind, gateway.calendar.day_of(line.at))

    seen = gateway.ledger.book.seen
    lines = [each for each in read.waiting if isinstance(each, ShareMove) and each.id not in seen]
    lines = [line for line in lines if action_of(line) == action_of(first)]
    by_source = defaultdict(list)
    for line in lines:
        by_source[_source(gateway, line, lines, read)].append(line)
    for source, its_lines in by_source.items():
        _import_action(gateway, source, its_lines, read)


def _net(lines: Sequence[ShareMove]) -> dict[str, Decimal]:
    changes: dict[str, Decimal] = defaultdict(Decimal)
    for line in lines:
        changes[line.symbol] += line.qty
    return {symbol: qty for symbol, qty in changes.items() if qty}


def _source(gateway: Gateway, line: ShareMove, lines: list[ShareMove], read: BrokerRead) -> str:
    """Returns the held symbol whose corporate action produced this line, or else the line's own symbol."""
    book, symbol = gateway.ledger.book, line.symbol
    gave_up = list({each.symbol for each in lines if each.qty * book.qty(each.symbol) < 0})
    if line.kind in ("transfer", "worthless") or symbol in gave_up:
        return symbol
    if line.group and len(gave_up) == 1:
        return gave_up[0]
    for action in announced(gateway, list(book.holdings)):
        is_near = abs(action.ex_date - gateway.calendar.day_of(line.at)) <= SAME_ACTION
        if is_near and action.symbol != symbol and symbol in successors([action]):
            return action.symbol
    if line.kind == "spin_off" or (symbol in book.holdings and (line.kind != "merger" or not line.qty)):
        return symbol
    gone = gave_up or [each for each in book.holdings if not read.qty_before_fills(each)]
    return gone[0] if len(gone) == 1 else symbol


def _import_action(gateway: Gateway, source: str, lines: list[ShareMove], read: BrokerRead) -> None:
    book, kind, at = gateway.ledger.book, lines[0].kind, max(line.at for line in lines)
    cash, held = sum((line.cash for line in lines), ZERO), book.qty(source)
    recent = [each for each in book.reorganized_lately if at - each.executed_at <= SAME_ACTION]

    def is_booked(symbol: str) -> bool:
        """Whether the ledger already has this change, from the broker's positions or from the owner's ACK."""
        had_time = gateway.clock.now() - at > DAY or any(symbol in each.qty_changes for each in recent)
        return had_time and read.qty_before_fills(symbol) == book.qty(symbol)

    changes = {
        symbol: qty
        for symbol, qty in _net(lines).items()
        if (_is_gain(qty, held) or symbol in book.holdings) and not is_booked(symbol)
    }
    if held and (changes or cash) and source not in changes and not read.qty_before_fills(source):
        changes[source] = -held  # The broker removed the old shares without an activity line.
    if not held and not changes and (earlier := [each for each in recent if each.symbol == source]):
        source = next((symbol for symbol in earlier[-1].qty_changes if symbol in book.holdings), source)
    if changes and not _is_complete(gateway, source, kind, changes, cash, read):
        if gateway.clock.now() - at < PATIENCE and not any(map(read.fills, changes)):
            return
        kind = "unknown"
    record_action(gateway, tuple(line.id for line in lines), at, kind, source, changes, cash, read)


def _is_gain(change: Decimal, held: Decimal) -> bool:
    """Whether `change` adds successor shares. For a short position, those are negative too."""
    return change < 0 if held < 0 else change > 0


def _is_complete(
    gateway: Gateway,
    source: str,
    kind: ReorganizationKind,
    changes: dict[str, Decimal],
    cash: Decimal,
    read: BrokerRead,
) -> bool:
    if kind in ("transfer", "worthless", "unknown") or gateway.broker.venue.applies_splits:
        return True
    held = gateway.ledger.book.qty(source)
    gained = [symbol for symbol, qty in changes.items() if _is_gain(qty, held)]
    if kind in ("rename", "merger") and (source not in changes or source in gained):
        return False  # The line that removes the old shares has not arrived yet.
    if not gained and not cash and changes.get(source) == -held:
        return False
    is_priced = all(map(read.price, gained)) or _fraction_price(gateway, kind, source, changes, cash)
    if held and (cash or kind == "spin_off" or len(gained) > 1) and not is_priced:
        return False  # Without prices, the cost cannot be divided among the successors yet.
    terms = [each for each in announced(gateway, [source]) if isinstance(each, Reorganization) and each.kind == kind]
    return not held or all((cash or not each.cash) and (gained or not each.into) for each in terms)


def record_action(
    gateway: Gateway,
    ids: tuple[str, ...],
    at: datetime,
    kind: ReorganizationKind,
    source: str,
    changes: dict[str, Decimal],
    cash: Decimal,
    read: BrokerRead,
) -> None:
    ledger, book = gateway.ledger, gateway.ledger.book
    held, day = book.qty(source), gateway.calendar.day_of(at)
    if changes and (session := gateway.calendar.session(day)) and at >= session.closes:
        # Book the action on the next day, since this day's closing prices are those of the old shares.
        at = gateway.calendar.at(day + DAY)
    if held and changes and kind != "transfer":
        prices, paid_in = _value_exchange(gateway, kind, source, changes, cash, read, day)
    elif kind == "spin_off" and changes and not book.missed_splits:
        # The parent is unknown, so the new shares count as a gain that offsets its fall.
        prices, paid_in = dict.fromkeys(changes, ZERO), ZERO
    else:
        prices = {symbol: read.price(symbol) or _last_price(gateway, symbol) for symbol in changes}
        is_earned = held and kind not in ("transfer", "unknown") and not _pays_no_share(gateway, kind, source)
        paid_in = ZERO if is_earned else cents(sum((qty * prices[symbol] for symbol, qty in changes.items()), cash))
    stale = _stale_stops(gateway, kind, source, changes, read, at) if held and changes else {}
    ledger.record(e.Reorganized(ids, at, kind, source, changes, cash, prices, paid_in, stale))
    if book.just_closed:
        ledger.record(book.just_closed)
    if source not in book.holdings:
        ledger.clear("EXIT_UNFINISHED", source)


def _pays_no_share(gateway: Gateway, kind: ReorganizationKind, source: str) -> bool:
    """Whether a stock dividend or spin-off is too small to give one whole share, and so is paid all in cash.

    Such an action is booked as missed, and its cash must then not count as profit too.
    """
    if kind not in ("split", "spin_off") or gateway.broker.venue.applies_splits:
        return False
    held, actions = gateway.ledger.book.qty(source), announced(gateway, [source])
    if kind == "split":
        return any(isinstance(each, Split) and held * each.ratio // 1 == held for each in actions)
    spun_off = (each.into[1:] for each in actions if isinstance(each, Reorganization) and each.kind == kind)
    return any(all(abs(held) * ratio < 1 for _, ratio in terms) for terms in spun_off)


def _stale_stops(
    gateway: Gateway, kind: ReorganizationKind, source: str, changes: dict[str, Decimal], read: BrokerRead, at: datetime
) -> dict[str, Decimal]:
    """Returns our stops that still have their price from before the action, by order id. They must be replaced."""
    book = gateway.ledger.book
    holding = book.holdings[source]
    stops = [order for order in read.orders if order.symbol == source and order.is_stop and order.id in book.orders]
    # Stops placed after the action are already right. A rebuilt ledger books the action again, and must skip them.
    stops = [stop for stop in stops if not stop.placed_at or stop.placed_at <= at]
    prices = {stop.id: stop.stop_price for stop in stops if stop.stop_price}
    if kind == "transfer" or gateway.broker.venue.applies_splits:
        return {}
    if source in changes:
        is_gone = changes[source] == -holding.qty
        return prices if is_gone or sum(stop.open_qty for stop in stops) == holding.managed_qty // 1 else {}
    # The broker adjusts a stop by replacing it, and the old stop's price becomes the holding's floor. So a stop that is
    # priced below the floor has been adjusted already.
    return {order_id: price for order_id, price in prices.items() if price >= (holding.floor or ZERO)}


def _value_exchange(
    gateway: Gateway,
    kind: ReorganizationKind,
    source: str,
    changes: dict[str, Decimal],
    cash: Decimal,
    read: BrokerRead,
    day: date,
) -> tuple[dict[str, Decimal], Decimal]:
    """Returns the prices of the shares received, where needed, and the change in value that is not profit or loss."""
    book = gateway.ledger.book
    held = book.qty(source)
    after = shares_after(source, held, changes)
    missed, before = book.missed_split(source, day), held * _last_price(gateway, source)
    paid = _fraction_price(gateway, kind, source, changes, cash)
    prices = {symbol: paid or read.price(symbol) or ZERO for symbol in after}
    if kind == "spin_off" and source in after and not missed:
        others = sum((qty * prices[symbol] for symbol, qty in after.items() if symbol != source), cash)
        # The parent is valued at its earlier worth less what was spun off. Its last trade could predate the action, or
        # include a later fall that must not lower its stop.
        if (whole := _value_before_spin_off(gateway, source)) and others < whole:
            prices[source] = (whole - others) / after[source]
        elif others < before and not gateway.market_open():
            prices[source] = min(prices[source], (before - others) / after[source])
    paid_in = ZERO
    if kind == "unknown":
        paid_in = cents(sum((qty * prices[symbol] for symbol, qty in after.items()), cash) - before)
    elif missed and missed.kind == kind:
        paid_in = cents(sum((qty * prices.get(symbol, ZERO) for symbol, qty in changes.items()), cash))
    return (prices if len(after) > 1 or cash or kind == "unknown" else {}), paid_in


def _fraction_price(
    gateway: Gateway, kind: ReorganizationKind, source: str, changes: dict[str, Decimal], cash: Decimal
) -> Decimal | None:
    """Returns the share price implied by a split's cash for a fraction of a share, or None if it paid none.

    Valuing the shares at that price makes the holding's levels move by exactly the split's ratio.
    """
    if kind == "split" and cash > 0 and changes.keys() == {source}:
        held = gateway.ledger.book.qty(source)
        for each in announced(gateway, [source]):
            if isinstance(each, Split) and 0 < (fraction := held * each.ratio - held - changes[source]) < 1:
                return cash / fraction
    return None


def _value_before_spin_off(gateway: Gateway, symbol: str) -> Decimal | None:
    for action in reversed(announced(gateway, [symbol])):
        if isinstance(action, Reorganization) and action.kind == "spin_off" and action.ex_date <= gateway.today():
            with suppress(Unavailable):
                return gateway.ledger.book.qty(symbol) * close_before(gateway, symbol, action.ex_date)
    return None


def close_before(gateway: Gateway, symbol: str, ex_date: date) -> Decimal:
    eve, close = gateway.calendar.shift(ex_date, -1).day, gateway.ledger.book.last_close
    if close and close.day == eve and symbol in close.prices:
        return close.prices[symbol]
    if bar := gateway.feed.day_bars([symbol], eve).get(symbol):
        # Adjust the feed's close for missed actions with the same ex-date, as the ledger's own close would have been.
        missed = (each for each in gateway.ledger.book.missed_splits if each.symbol == symbol)
        return bar.close / prod((each.ratio for each in missed if each.ex_date == ex_date), start=ONE)
    raise Unavailable(f"{symbol} has no close for {eve}")


def _last_price(gateway: Gateway, symbol: str) -> Decimal:
    close, holding = gateway.ledger.book.last_close, gateway.ledger.book.holdings.get(symbol)
    if close and symbol in close.prices:
        return close.prices[symbol]
    return holding.average_cost if holding else ZERO
