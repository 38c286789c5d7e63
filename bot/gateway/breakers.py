"""The shock and drawdown breakers, which stop buying after a fall in equity. Deposits and withdrawals are excluded."""

from decimal import Decimal

from bot.core.control import Control
from bot.core.events import ShockTripped
from bot.core.money import ZERO
from bot.core.orders import Account
from bot.core.text import dollars
from bot.gateway.announced_actions import is_action_due
from bot.gateway.context import Gateway
from bot.ledger.book import rebased
from bot.risk.prices import fall_pct, has_fallen

BREAKERS = ("SHOCK_BREAKER", "DRAWDOWN_BREAKER")


def last_equity(gateway: Gateway, account: Account) -> Decimal | None:
    """Equity at the previous close, scaled for the money that has been moved since."""
    book, unlisted = gateway.ledger.book, _unlisted_cash(gateway, account)
    if account.last_equity and not book.transfers and not unlisted:
        return account.last_equity
    eve = gateway.calendar.shift(gateway.today(), -1)
    # The ledger's snapshot values a delisted holding at its last price, while the broker's equity leaves it out.
    differs = account.last_equity and any(alert.code == "NOT_TRADABLE" for alert in book.alerts.values())
    # The ledger's snapshot is preferred, since it is known exactly which transfers it includes. For the broker's
    # figure, that can only be inferred from each transfer's time.
    if book.last_close and book.last_close.day == eve.day and not differs:
        previous, moved = book.last_close.equity, book.paid_in()
    elif account.last_equity:
        previous, moved = account.last_equity, sum((amount for at, amount in book.transfers if at > eve.closes), ZERO)
    elif book.opening and not book.last_close and book.opening.day >= eve.day:  # A new account has had no close yet.
        previous, moved = book.opening.equity, book.paid_in()
    else:
        return None
    return rebased(previous, account.equity, moved + unlisted) if moved + unlisted else previous


def high_water(gateway: Gateway, control: Control, account: Account) -> Decimal | None:
    today, unlisted = gateway.today(), _unlisted_cash(gateway, account)
    reset = control.high_water_reset(gateway.profile, today)
    peak = gateway.ledger.book.high_water(today, reset, account.equity - unlisted)
    if peak and unlisted:
        return rebased(peak, account.equity, unlisted)
    return peak or last_equity(gateway, account)


def _unlisted_cash(gateway: Gateway, account: Account) -> Decimal:
    """Returns a deposit or withdrawal that the broker's balance shows but its list of activities does not yet.

    A cash difference from the ledger is taken for such a transfer if no share quantity differs.
    """
    if not gateway.lasting:
        return ZERO
    difference = account.cash - gateway.ledger.book.cash
    return difference if gateway.lasting == {("", difference)} else ZERO


def latch_shock(gateway: Gateway, equity: Decimal, previous: Decimal | None) -> None:
    ledger = gateway.ledger
    if previous and has_fallen(previous, equity, gateway.limits.shock_breaker_pct):
        today = gateway.today()
        if not ledger.book.on(today).shock_tripped:
            ledger.record(ShockTripped(today, equity, previous))
            text = f"Equity is down {fall_pct(previous, equity):.1f}% since the last close. No more buys today."
            ledger.alert("SHOCK_BREAKER", "", text)


def watch_breakers(gateway: Gateway, control: Control, account: Account, market_open: bool) -> None:
    ledger = gateway.ledger
    if ledger.book.alerts and not ledger.book.on(gateway.today()).shock_tripped:
        ledger.clear("SHOCK_BREAKER")
    if market_open and gateway.limits.shock_breaker_pct:
        latch_shock(gateway, account.equity, last_equity(gateway, account))
    peak = gateway.limits.drawdown_breaker_pct and high_water(gateway, control, account)
    if not peak or not has_fallen(peak, account.equity, gateway.limits.drawdown_breaker_pct):
        ledger.clear("DRAWDOWN_BREAKER")
    elif not ledger.book.alert("DRAWDOWN_BREAKER") and not is_action_due(gateway):
        text = (
            f"Equity is {fall_pct(peak, account.equity):.1f}% below its high of {dollars(peak)}, so buys are blocked. "
            f"To measure from today, add `RESET_HIGH_WATER: {gateway.profile} {gateway.today()}` to control.md."
        )
        ledger.alert("DRAWDOWN_BREAKER", "", text)
