"""The broker: its keys, what the account would allow if our own rules failed, and its clock and calendar."""

from collections.abc import Iterator
from datetime import timedelta

from bot.adapters.brokers.alpaca import AlpacaBroker, Settings
from bot.adapters.clocks import SystemClock
from bot.app.doctor import holdings
from bot.app.doctor.findings import Diagnosis, some
from bot.core.market import STOCKS
from bot.core.text import dollars
from bot.routines.desk import Desk

_WHERE = "in the paper account's configuration on Alpaca's site"
NOTICEABLE_S = 30
AHEAD = timedelta(days=90)


def checks(desk: Desk) -> Iterator[Diagnosis]:
    broker, opening = desk.broker, desk.ledger.book.opening
    identity, account = broker.identity(), broker.account()
    yield Diagnosis("keys", "ok", "They are accepted, and belong to the expected paper account.")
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
    yield from holdings.checks(desk, is_adopted=bool(opening and opening.account == identity))


def _settings(settings: Settings) -> Iterator[Diagnosis]:
    if settings.shorting:
        yield Diagnosis("shorting", "ok", "On. The desk turns it off before its first order.")
    else:
        yield Diagnosis("shorting", "ok", "Off.")
    if settings.margin_multiplier > 1:
        detail = f"The account lends up to {settings.margin_multiplier} times its equity. Bullpen spends only cash."
        yield Diagnosis("margin", "warn", detail, f"Set the multiplier (`max_margin_multiplier`) to 1 {_WHERE}.")
    else:
        yield Diagnosis("margin", "ok", "Off.")


def clock_checks(desk: Desk) -> Iterator[Diagnosis]:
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
