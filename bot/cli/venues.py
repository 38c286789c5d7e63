"""Chooses the broker and the feed for live prices. A profile never changes its broker by itself."""

from typing import TYPE_CHECKING

from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_keys, has_alpaca_keys
from bot.core.control import CONTROL_PATH, parse_control
from bot.core.errors import BadInput
from bot.core.ports import Broker
from bot.routines.desk import Desk

if TYPE_CHECKING:
    from bot.adapters.feeds.live import LiveFeed


def why_quiet(desk: Desk) -> str | None:
    """Why a profile has nothing to do and no cause to complain. Otherwise missing secrets are a failure."""
    name = desk.profile.name
    if not desk.profile.file.enabled and not desk.ledger.book.holdings:
        return f"{name} is switched off in its profile."
    if desk.label or desk.ledger.book.opening or has_alpaca_keys(name):
        return None
    if has_alpaca_keys(PLAIN_NAMES_PROFILE):
        return None if desk.profile.file.broker == "local" else f"{name} is off until it has Alpaca keys of its own."
    control = parse_control(desk.store.read(CONTROL_PATH))
    paused = control.switch == "PAUSED" and not control.problems
    return "The desk is PAUSED and has no keys yet." if paused else None


def live_feed(desk: Desk) -> "LiveFeed":
    """Any account's keys can read prices, so a profile on the local broker may borrow the first one's."""
    from bot.adapters.feeds.live import LiveFeed

    name = desk.profile.name
    borrows = desk.profile.file.broker == "local" and not has_alpaca_keys(name)
    return LiveFeed(alpaca_keys(PLAIN_NAMES_PROFILE if borrows else name), desk.clock)


def live_broker(desk: Desk) -> Broker:
    name, opening = desk.profile.name, desk.ledger.book.opening
    if opening and opening.label:
        raise BadInput(
            f"The ledger of {name} is from {opening.label} prices. Give --data and --now, or use a new desk."
        )
    if desk.profile.file.broker == "local":
        from bot.adapters.brokers.local import LocalBroker

        return LocalBroker(name, live_feed(desk), desk.clock, desk.calendar, desk.store)
    keys = alpaca_keys(name)
    from bot.adapters.brokers.alpaca import AlpacaBroker

    return AlpacaBroker(keys, desk.clock)
