"""Readies a throwaway ledger for protecting the account when the real one cannot be read or stored.

That ledger may be behind or empty. The broker's fills bring it up to date, and an order's id says whether it is ours.
"""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Protocol, runtime_checkable

from bot.core import events as e
from bot.core.actions import successors
from bot.core.calendar import DAY
from bot.core.market import Split
from bot.core.money import ZERO
from bot.core.orders import Activity, Execution, Position, ShareMove, ShareSplit
from bot.gateway.context import Gateway
from bot.gateway.opening import open_account
from bot.gateway.reorganizations import announced
from bot.gateway.sync import read_account


@runtime_checkable
class KeepsAllFills(Protocol):
    def first_cursor(self) -> str:
        """Returns the cursor from which `Broker.activities` lists the account's whole history."""


def rebuild_book(gateway: Gateway) -> None:
    """Rebuilds the book from the broker, without exits or theses, so the guard only repairs stops and cuts losses."""
    ledger, broker = gateway.ledger, gateway.broker
    if not ledger.book.opening and isinstance(broker, KeepsAllFills):
        _open_at(gateway, broker.first_cursor())
    open_account(gateway, "")
    ledger.book.has_stops = True  # Only a run that can store its ledger may take the stops away.
    # Unfinished exits and theses are dropped, since the lost part of the ledger may have ended or replaced them.
    for symbol in list(ledger.book.exits):
        ledger.record(e.ExitFinished(symbol))
    orders = read_account(gateway).view.orders
    for symbol, holding in ledger.book.holdings.items():
        holding.thesis = None
        # Shares under one of our stops are the desk's, even if the ledger's record of their handover is lost.
        ours = (order for order in orders if order.symbol == symbol and order.id in ledger.book.orders)
        covered = sum((order.open_qty for order in ours if order.is_stop), ZERO)
        if (handed_over := min(covered - holding.managed_qty, holding.owners_qty)) > 0:
            ledger.record(e.OwnerHolds(symbol, holding.owners_qty - handed_over))


def _net_shares(activities: Iterable[Activity]) -> dict[str, Decimal]:
    shares: dict[str, Decimal] = defaultdict(Decimal)
    for activity in activities:
        if isinstance(activity, Execution):
            shares[activity.symbol] += activity.qty if activity.side == "buy" else -activity.qty
        elif isinstance(activity, ShareSplit):
            shares[activity.symbol] += activity.added_qty
        elif isinstance(activity, ShareMove):
            shares[activity.symbol] += activity.qty
    return shares


def _first_cost(position: Position | None, moved: Decimal) -> Decimal:
    """The broker's average cost without the shares that actions moved, since those actions are about to be replayed."""
    if not position:
        return ZERO
    return (
        position.average_cost * position.qty / (position.qty - moved) if position.qty > moved else position.average_cost
    )


def _open_at(gateway: Gateway, cursor: str) -> None:
    """Opens the ledger at the account's creation. Shares that no activity explains are taken as the owner's."""
    broker = gateway.broker
    activities, account = broker.activities(cursor), broker.account()
    listed = {**broker.positions(), **broker.positions()}  # Read twice, since one response can omit a position.
    traded = _net_shares(activities)
    unexplained = {symbol: -qty for symbol, qty in traded.items()}
    unexplained |= {symbol: position.qty - traded[symbol] for symbol, position in listed.items()}
    for action in announced(gateway, list(unexplained)):
        if isinstance(action, Split):  # The broker may have applied the split with no activity record.
            earlier = _net_shares(each for each in activities if each.at < gateway.calendar.at(action.ex_date))
            if abs(unexplained[action.symbol] - earlier[action.symbol] * (action.ratio - 1)) < 1:
                unexplained[action.symbol] = ZERO
    moved = _net_shares(each for each in activities if not isinstance(each, Execution))
    positions = tuple(
        (symbol, qty, _first_cost(listed.get(symbol), moved[symbol])) for symbol, qty in unexplained.items() if qty > 0
    )
    place = (broker.venue.name, gateway.account, gateway.calendar.market.name, gateway.today())
    gateway.ledger.record(e.AccountOpened(*place, account.cash, account.equity, cursor, positions, (), ""))
    for symbol, qty, _ in positions:
        gateway.ledger.record(e.OwnerHolds(symbol, qty))
    # The opening dates these holdings today, which would hide a recent spin-off that the broker missed, and the
    # parent's fall would trigger the loss cut. So they are dated before the spin-off.
    for action in announced(gateway, [symbol for symbol, _, _ in positions]):
        if not isinstance(action, Split) and action.kind == "spin_off" and successors([action]) - unexplained.keys():
            holding = gateway.ledger.book.holdings[action.symbol]
            holding.opened = min(holding.opened, action.ex_date - DAY)
