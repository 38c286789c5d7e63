"""The owner's own holdings, and what handing each one over would do."""

from collections.abc import Iterator
from decimal import Decimal

from bot.app.doctor.findings import Diagnosis
from bot.core.control import parse_control
from bot.core.money import ZERO, plain
from bot.core.orders import Position
from bot.core.paths import CONTROL_PATH
from bot.gateway.ownership import owners_share
from bot.research.sizing import ordinary_position
from bot.risk.selling import price_exit
from bot.routines.desk import Desk


def checks(desk: Desk, *, is_adopted: bool) -> Iterator[Diagnosis]:
    broker, profile = desk.broker, desk.profile.name
    if broker.venue.hides_owners_holdings or not (positions := broker.positions()):
        return
    control, book = parse_control(desk.store.read(CONTROL_PATH)), desk.ledger.book
    equity = broker.account().equity
    # The ledger may be behind the broker, so a position is the owner's as far as neither it nor a stop says otherwise.
    for symbol, qty in owners_share(broker.identity(), positions, broker.open_orders()).items():
        if is_adopted and qty > 0:
            qty = min(qty, max(positions[symbol].qty - book.managed_qty(symbol), book.owners_qty(symbol), ZERO))
        if not qty:
            continue
        yours, effect = f"{plain(qty)} {symbol} are yours", _effect(desk, positions[symbol], equity)
        if control.hands_over(profile, symbol):
            detail = f"{yours}, and control.md hands them over. The next run that is not PAUSED would {effect}."
            yield Diagnosis("holdings", "warn", detail, "To keep them, take that MANAGE line out first.")
        else:
            detail = f"{yours}, and are left alone. With `MANAGE: {profile} {symbol}` the desk would {effect}."
            yield Diagnosis("holdings", "ok", detail)


def _effect(desk: Desk, position: Position, equity: Decimal) -> str:
    limits, market = desk.profile.limits, desk.calendar.market
    if position.qty < 0:
        return "buy them back, as it holds no short"
    if position.market != market.name:
        return f"sell them all, as it trades only {market.name}"
    if position.price and (due := price_exit(position.price, position.average_cost, None, limits)):
        return f"sell them all, as {due[1]}"
    stop = f"give them a {plain(limits.trailing_stop_pct)}% trailing stop and review them, which can end in a sale"
    if position.price and position.qty * position.price > 2 * ordinary_position(equity, desk.profile.agents):
        return f"{stop}. They are over twice an ordinary position, so the heuristic would sell at least half"
    return stop
