"""Simulates an overnight corporate action, which the broker applies with or without activity lines, or misses."""

from datetime import date
from decimal import Decimal

from msgspec import Struct

from bot.core.market import Reorganization, ReorganizationKind, Split
from bot.core.money import ONE, ZERO, cents
from bot.core.orders import CashFlow, ShareMove
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.faults import Faults

HALF = Decimal("0.5")
SPUN_OFF = Decimal("0.3")  # The share of the parent's value that a spin-off takes.


class Terms(Struct, frozen=True):
    kind: ReorganizationKind
    kept: Decimal  # Shares of the same symbol for each old share.
    new: Decimal = ZERO  # Shares of the successor symbol for each old share.
    is_applied: bool = True
    is_listed: bool = True  # Whether the broker posts activity lines for the action.


ACTIONS = {
    "split": Terms("split", Decimal(2)),
    "silent_split": Terms("split", Decimal(3), is_listed=False),
    "missed_split": Terms("split", Decimal(2), is_applied=False),
    "reverse_split": Terms("split", HALF),
    "missed_reverse_split": Terms("split", HALF, is_applied=False),
    "stock_dividend": Terms("split", Decimal("1.1")),
    "rename": Terms("rename", ZERO, ONE),
    "spin_off": Terms("spin_off", ONE, HALF),
    "missed_spin_off": Terms("spin_off", ONE, HALF, is_applied=False),
    "stock_merger": Terms("merger", ZERO, Decimal("1.5")),
    "cash_merger": Terms("merger", ZERO),
    "unknown_action": Terms("unknown", ONE),
}


def successor_of(symbol: str) -> str:
    return f"{symbol}X"


def announcement(terms: Terms, symbol: str, ex_date: date, price: Decimal) -> Split | Reorganization:
    if terms.kind == "split":
        return Split(symbol, ex_date, terms.kept)
    into = tuple((name, ratio) for name, ratio in ((symbol, terms.kept), (successor_of(symbol), terms.new)) if ratio)
    return Reorganization(symbol, ex_date, terms.kind, into, ZERO if into else price)


def take_effect(exchange: Exchange, faults: Faults, terms: Terms, symbol: str) -> None:
    if terms.kind == "unknown":
        _post_unknown(exchange, faults, symbol)
        return
    old_price, truth, successor = exchange.prices[symbol], exchange.truth, successor_of(symbol)
    before, stake = exchange.equity(), truth.stakes.pop(symbol)
    held, cost = exchange.balances[-1].held.get(symbol, (ZERO, old_price))
    ratios = {name: ratio for name, ratio in ((symbol, terms.kept), (successor, terms.new)) if ratio}
    parts = {symbol: 1 - SPUN_OFF, successor: SPUN_OFF} if len(ratios) == 2 else dict.fromkeys(ratios, ONE)
    exchange.prices.update({name: cents(old_price * parts[name] / ratio) for name, ratio in ratios.items()})
    if symbol in truth.handed_over:
        truth.hand_over(successor)
    if terms.kind == "spin_off":
        exchange.unmoving.add(successor)
    if not terms.kept:
        exchange.gone.add(symbol)
    # The broker may leave a stop at its old price. Either way, that price, adjusted, is the new shares' floor.
    given_up = stake.floor
    is_left = not terms.is_applied or (terms.kept >= 1 and faults.chance(0.3))
    for ticket in exchange.live_in(symbol):
        if ticket.is_unrecorded:
            stake.may_contain = True
        else:
            stake.floor = max(stake.floor, exchange.floor_of(ticket, stake))
        ticket.is_stale = True
        if not (is_left and ticket.order.is_stop):
            exchange.end(ticket)
    if not terms.is_applied:
        # The desk cannot know before the open that the broker missed the action, and then a stop at the old price fires
        # at once. So the desk is held only to the floor that it already had, and not to the resting stop's price.
        stake.floor, stake.may_contain = given_up, True
        truth.stakes[symbol] = stake.repriced(exchange.prices[symbol] / old_price, stake.ours, stake.owners)
        exchange.mark(ZERO)
        return
    after, cash = {symbol: (ZERO, cost)}, ZERO if ratios else held * old_price
    for name, ratio in ratios.items():
        qty, factor = held * ratio // 1, exchange.prices[name] / old_price
        ours = qty * stake.ours // held  # Rounding favours the owner.
        after[name], cash = (qty, cost * factor), cash + cents(held * ratio % 1 * exchange.prices[name])
        truth.stakes[name] = stake.repriced(factor, ours, qty - ours)
    exchange.book(cash, after)
    exchange.mark(exchange.equity() - before)  # Count the gain or loss from rounding the new prices to the cent.
    group = f"action-{symbol}" if faults.chance(0.5) else ""
    for name, (qty, _) in after.items() if terms.is_listed else ():
        change, paid = (qty - held, cash) if name == symbol else (qty, ZERO)
        if change or paid:
            exchange.activities.append(ShareMove(*exchange.next_line(), terms.kind, name, change, paid, group))


def _post_unknown(exchange: Exchange, faults: Faults, symbol: str) -> None:
    """Posts unexplained cash, or shares of an unannounced symbol. Neither is profit, and the shares are the owner's."""
    if faults.chance(0.5):
        amount = Decimal(faults.random.randint(-3000, 3000))
        exchange.book(amount, {})
        exchange.activities.append(CashFlow(*exchange.next_line(), "unknown", amount, symbol))
    else:
        name, qty, price = successor_of(symbol), Decimal(100), Decimal(30)
        exchange.prices[name] = price
        exchange.unmoving.add(name)
        exchange.truth.traded(name, qty, price, by_owner=True)
        exchange.book(ZERO, {name: (qty, price)})
        exchange.activities.append(ShareMove(*exchange.next_line(), "unknown", name, qty))
    exchange.mark(ZERO)
