"""The keys, the account, and what the account would allow if our own rules failed."""

from collections.abc import Iterator

from bot.adapters.brokers.alpaca import AlpacaBroker, Settings
from bot.cli.doctor.findings import Diagnosis
from bot.core.text import dollars
from bot.routines.desk import Desk

_WHERE = "in the paper account's configuration on Alpaca's site"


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


def _settings(settings: Settings) -> Iterator[Diagnosis]:
    if settings.shorting:
        detail = "The account allows it, so a stop left without its shares would open a short."
        yield Diagnosis("shorting", "warn", detail, f"Switch shorting off (`no_shorting`) {_WHERE}.")
    else:
        yield Diagnosis("shorting", "ok", "Off.")
    if settings.margin_multiplier > 1:
        detail = f"The account lends up to {settings.margin_multiplier} times its equity. Bullpen spends only cash."
        yield Diagnosis("margin", "warn", detail, f"Set the multiplier (`max_margin_multiplier`) to 1 {_WHERE}.")
    else:
        yield Diagnosis("margin", "ok", "Off.")
