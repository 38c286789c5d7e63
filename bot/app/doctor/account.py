"""Checks of the broker: its keys, the account's settings, the owner's own holdings, its clock and calendar."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal

from bot.adapters.brokers.alpaca import AlpacaBroker, Settings
from bot.adapters.clocks import SystemClock
from bot.app.doctor.findings import Diagnosis, some
from bot.core.control import manage_line
from bot.core.market import STOCKS
from bot.core.money import ZERO, plain
from bot.core.orders import Position
from bot.core.policy import YAHOO
from bot.core.switch import written_control
from bot.core.text import dollars
from bot.gateway.ownership import owners_share
from bot.research.sizing import ordinary_position
from bot.risk.selling import price_exit
from bot.routines.desk import Desk

_WHERE = "in the paper account's configuration on Alpaca's site"
NOTICEABLE_S = 30
AHEAD = timedelta(days=90)


def checks(desk: Desk) -> Iterator[Diagnosis]:
    broker, opening = desk.broker, desk.ledger.book.opening
    identity, account = broker.identity(), broker.account()
    accepted = "They are accepted, and belong to the expected paper account."
    yield Diagnosis("keys", "ok", "Yahoo's prices need none." if desk.profile.file.prices == YAHOO else accepted)
    if account.blocked:
        yield Diagnosis("account", "fail", "It is blocked or suspended.", f"Switch trading back on {_WHERE}.")
    else:
        money = f"{dollars(account.equity)} of equity, {dollars(account.cash)} of it in cash"
        yield Diagnosis("account", "ok", f"On the {broker.venue.name} paper broker, with {money}.")
    if opening and opening.account != identity:
        detail = "The ledger is another account's. The next run will archive it and go on with this one."
        yield Diagnosis("ledger", "warn", detail, "If that is not what you want, put the old keys back first.")
    if isinstance(broker, AlpacaBroker):
        yield from _settings(broker.settings())
    yield from _owners_holdings(desk, is_adopted=bool(opening and opening.account == identity))


def _settings(settings: Settings) -> Iterator[Diagnosis]:
    shorting = "On. The desk turns it off before its first order." if settings.shorting else "Off."
    yield Diagnosis("shorting", "ok", shorting)
    if settings.margin_multiplier > 1:
        detail = f"The account lends up to {settings.margin_multiplier} times its equity. Bullpen spends only cash."
        yield Diagnosis("margin", "warn", detail, f"Set the multiplier (`max_margin_multiplier`) to 1 {_WHERE}.")
    else:
        yield Diagnosis("margin", "ok", "Off.")


def clock_checks(desk: Desk) -> Iterator[Diagnosis]:
    if desk.profile.file.prices == YAHOO:
        yield Diagnosis("clock", "off", "Yahoo has none to compare with, so the desk goes by this host's.")
        return
    broker = desk.broker
    error_s = (SystemClock().now() - desk.clock.now()).total_seconds()
    if abs(error_s) < NOTICEABLE_S:
        yield Diagnosis("clock", "ok", f"Within {NOTICEABLE_S} s of the broker's.")
    else:
        detail = f"This host is {abs(error_s):,.0f} s {'ahead of' if error_s > 0 else 'behind'} the broker."
        yield Diagnosis(
            "clock", "warn", f"{detail} The desk goes by the broker's time.", "Switch on network time (NTP)."
        )
    if isinstance(broker, AlpacaBroker) and desk.calendar.market is STOCKS:
        span = desk.today(), desk.today() + AHEAD
        if differing := set(broker.sessions(*span)) ^ set(desk.calendar.sessions(*span)):
            days = some(sorted({str(session.day) for session in differing}))
            remedy = "Raise the version of `holidays` in requirements.txt."
            yield Diagnosis("calendar", "fail", f"Ours and Alpaca's differ on {days}.", remedy)
        else:
            yield Diagnosis("calendar", "ok", f"Ours and Alpaca's agree for the next {AHEAD.days} days.")


def _owners_holdings(desk: Desk, *, is_adopted: bool) -> Iterator[Diagnosis]:
    """Lists the shares that the owner bought by hand, and what the desk would do if given them to manage."""
    broker, profile = desk.broker, desk.profile.name
    if broker.venue.hides_owners_holdings or not (positions := broker.positions()):
        return
    control, book = written_control(desk.store), desk.ledger.book
    equity = broker.account().equity
    # The ledger may lag the broker, so shares count as the owner's unless the ledger or a stop shows otherwise.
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
            detail = f"{yours}, and are left alone. With `{manage_line(profile, symbol)}` the desk would {effect}."
            yield Diagnosis("holdings", "ok", detail)


def _effect(desk: Desk, position: Position, equity: Decimal) -> str:
    limits, market = desk.profile.limits, desk.calendar.market
    if position.qty < 0:
        return "buy them back, as it holds no short"
    if position.market != market.name:
        return f"sell them all, as it trades only {market.name}"
    if position.price and (due := price_exit(position.price, position.average_cost, None, limits)):
        return f"sell them all, as {due[1]}"
    if desk.is_portfolio:
        return "trade them to the strategy's next weight, and sell them all if it gives none"
    trail = f"a {plain(limits.trailing_stop_pct)}% trailing stop" if limits.trailing_stop_pct else "no stop"
    stop = f"give them {trail} and review them, which can end in a sale"
    if position.price and position.qty * position.price > 2 * ordinary_position(equity, desk.profile.agents):
        return f"{stop}. They are over twice an ordinary position, so the heuristic would sell at least half"
    return stop
