"""Notes when a breaker has fired, so that it holds and the owner hears of it."""

from decimal import Decimal

from bot.core.control import Control
from bot.core.events import ShockTripped
from bot.core.orders import Account
from bot.gateway.buy_facts import high_water, last_equity
from bot.gateway.context import Gateway
from bot.risk.prices import fall_pct, has_fallen

BREAKERS = ("SHOCK_BREAKER", "DRAWDOWN_BREAKER")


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
    if market_open:
        latch_shock(gateway, account.equity, last_equity(gateway, account))
    peak = high_water(gateway, control, account)
    if not peak or not has_fallen(peak, account.equity, gateway.limits.drawdown_breaker_pct):
        ledger.clear("DRAWDOWN_BREAKER")
    elif not ledger.book.alert("DRAWDOWN_BREAKER"):
        text = (
            f"Equity is {fall_pct(peak, account.equity):.1f}% below its high of ${peak:,.2f}, so buys are blocked. "
            f"To measure from today, add `RESET_HIGH_WATER: {gateway.profile} {gateway.today()}` to control.md."
        )
        ledger.alert("DRAWDOWN_BREAKER", "", text)
