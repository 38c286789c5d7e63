"""Chooses the broker and the feed for live prices. A profile never changes its broker by itself."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from bot.adapters.broker_clock import BrokerClock
from bot.adapters.secrets import (
    PLAIN_NAMES_PROFILE,
    AlpacaKeys,
    BadSecrets,
    alpaca_keys,
    binance_names,
    has_alpaca_keys,
    secret,
)
from bot.core.errors import BadInput, Unavailable
from bot.core.events import Routine
from bot.core.fills import Costs
from bot.core.market import CRYPTO
from bot.core.policy import YAHOO, Profile
from bot.core.ports import Broker
from bot.core.switch import written_control
from bot.ledger.ledger import Ledger
from bot.routines.archive import archived, archived_accounts
from bot.routines.desk import Desk
from bot.routines.wake import is_idle

if TYPE_CHECKING:
    from bot.adapters.feeds.crypto import CryptoFeed
    from bot.adapters.feeds.live import LiveFeed
    from bot.adapters.yahoo.downloads import Downloads
    from bot.adapters.yahoo.feed import YahooFeed

log = logging.getLogger(__name__)


class Connection:
    """A run's clock and price feeds. Profiles that share a Connection download the price history only once."""

    def __init__(self, root: Path) -> None:
        self.clock = BrokerClock(root)
        self._feeds: dict[AlpacaKeys, LiveFeed] = {}
        self._downloads: Downloads | None = None
        self._yahoo_feeds: dict[Costs, YahooFeed] = {}

    def feed(self, keys: AlpacaKeys) -> "LiveFeed":
        from bot.adapters.feeds.live import LiveFeed

        if keys not in self._feeds:
            self._feeds[keys] = LiveFeed(keys, self.clock)
        return self._feeds[keys]

    def yahoo_feed(self, desk: Desk) -> "YahooFeed":
        from bot.adapters.yahoo.downloads import Downloads
        from bot.adapters.yahoo.feed import YahooFeed

        self._downloads = self._downloads or Downloads(self.clock)
        # Each market has its own costs, so this key separates markets too.
        if (costs := desk.profile.costs) not in self._yahoo_feeds:
            self._yahoo_feeds[costs] = YahooFeed(self._downloads, desk.calendar, costs)
        return self._yahoo_feeds[costs]


def shares_a_job(desk: Desk) -> bool:
    """Whether the profile can share a workflow job: a portfolio on the built-in broker needs no secret of its own."""
    return desk.profile.file.broker == "local" and desk.is_portfolio


def venue_of(desk: Desk) -> Literal["alpaca", "binance", "local"]:
    """The profile's broker. Any Binance secret or ledger selects Binance, so a missing key fails and is not hidden."""
    profile = desk.profile
    if profile.file.broker != "auto":
        return profile.file.broker
    if profile.market is not CRYPTO:
        return "alpaca"
    opening = desk.ledger.book.opening
    return "binance" if _has_binance_keys(profile) or (opening and opening.venue == "binance") else "local"


def _has_binance_keys(profile: Profile) -> bool:
    return any(map(secret, binance_names(profile.name)))


def why_quiet(desk: Desk) -> str | None:
    """Why the profile is skipped without an error, or None if it must run, in which case missing keys are an error."""
    name = desk.profile.name
    if not desk.profile.file.enabled and not desk.ledger.book.holdings:
        return f"{name} is switched off in its profile."
    if desk.on_recorded_prices or desk.ledger.book.opening or has_alpaca_keys(name) or venue_of(desk) == "binance":
        return None
    if desk.profile.file.prices == YAHOO:
        return None
    if has_alpaca_keys(PLAIN_NAMES_PROFILE):
        return None if venue_of(desk) == "local" else f"{name} is off until it has Alpaca keys of its own."
    control = written_control(desk.store)
    paused = control.switch == "PAUSED" and not control.problems
    return "The desk is PAUSED and has no keys yet." if paused else None


def reach_broker(desk: Desk, only: Routine | None) -> bool:
    """Checks the keys and sets the clock from the broker. A broker's outage is an error only if a routine is due."""
    try:
        desk.broker.identity()
    except Unavailable as error:
        if not is_idle(desk, only):
            raise
        log.warning("%s. By this host's clock nothing is due.", error)
        return False
    return True


def price_keys(profile: Profile) -> AlpacaKeys:
    """The Alpaca keys for reading prices. A profile with no Alpaca account borrows the default profile's keys."""
    borrows = (profile.file.broker == "local" or profile.market is CRYPTO) and not has_alpaca_keys(profile.name)
    try:
        return alpaca_keys(PLAIN_NAMES_PROFILE if borrows else profile.name)
    except BadSecrets as error:
        if has_alpaca_keys(PLAIN_NAMES_PROFILE) or has_alpaca_keys(profile.name):
            raise
        raise BadSecrets(f'{error} A profile with broker = "local" and prices = "yahoo" needs no key.') from None


def live_feed(desk: Desk, connection: Connection) -> "LiveFeed | CryptoFeed | YahooFeed":
    if desk.profile.file.prices == YAHOO:
        return connection.yahoo_feed(desk)
    if venue_of(desk) == "binance":
        return _binance_feed(desk)
    if desk.profile.market is CRYPTO:
        from bot.adapters.feeds.crypto import alpaca_coin_feed

        return alpaca_coin_feed(price_keys(desk.profile), desk.clock)
    return connection.feed(price_keys(desk.profile))


def connect_alpaca(keys: AlpacaKeys, clock: BrokerClock) -> Broker:
    """Verifies the account, and sets the clock by Alpaca's."""
    from bot.adapters.brokers.alpaca import AlpacaBroker

    alpaca = AlpacaBroker(keys, clock)
    clock.learn(alpaca.server_time)
    return alpaca


def live_broker(desk: Desk, connection: Connection) -> Broker:
    """Connects to the profile's broker, and sets the clock from it. With Yahoo's prices, this host's clock is used."""
    name, opening, clock = desk.profile.name, desk.ledger.book.opening, connection.clock
    if opening and opening.label:
        raise BadInput(
            f"The ledger of {name} is from {opening.label} prices. Give a data folder and a moment, "
            f"or delete memory/{name}/ to start again on live prices."
        )
    if (venue := venue_of(desk)) == "binance":
        return _connect_binance(desk, clock)
    if desk.profile.file.prices != YAHOO:
        alpaca = connect_alpaca(price_keys(desk.profile), clock)
        if venue == "alpaca":
            return alpaca
    from bot.adapters.brokers.local import LocalBroker

    return LocalBroker(name, live_feed(desk, connection), clock, desk.calendar, desk.store, costs=desk.profile.costs)


def _connect_binance(desk: Desk, clock: BrokerClock) -> Broker:
    """Connects to Binance's testnet, sets the clock from it, and detects whether the account has been wiped."""
    from bot.adapters.brokers.binance import BinanceBroker
    from bot.adapters.brokers.binance_api import Testnet, binance_keys
    from bot.adapters.brokers.binance_wipes import lives, was_wiped

    name, book = desk.profile.name, desk.ledger.book
    testnet = Testnet(binance_keys(name), clock)
    clock.learn(testnet.server_time)
    present = [book.opening.account] if book.opening else []
    account, following = lives(testnet, [*present, *archived_accounts(desk.store, name)])
    if account and account not in present:
        book = Ledger(desk.store, archived(name, account), clock, desk.calendar).book
    orders = {order_id: order.symbol for order_id, order in (book.orders | book.awaited).items()}
    if account and was_wiped(testnet, book.cursor, orders):
        log.warning("Binance has wiped the testnet account of %s.", name)
        account = None
    symbols = {*desk.universe.instruments, *((*book.holdings, *orders.values()) if account else ())}
    return BinanceBroker(testnet, account or following, symbols)


def _binance_feed(desk: Desk) -> "CryptoFeed":
    from bot.adapters.brokers.binance import BinanceBroker
    from bot.adapters.brokers.binance_api import REAL_PRICES_URL, BinancePrices
    from bot.adapters.feeds.crypto import CryptoFeed

    broker = desk.broker
    assert isinstance(broker, BinanceBroker)
    return CryptoFeed("binance", BinancePrices(REAL_PRICES_URL, desk.clock), desk.clock, venue=broker.testnet)


def broker_to_read(desk: Desk) -> Broker:
    """The broker to inspect. With no source of prices, the built-in broker is shown as its last run left it."""
    opening = desk.ledger.book.opening
    has_prices = has_alpaca_keys(desk.profile.name) or venue_of(desk) == "binance" or desk.profile.file.prices == YAHOO
    local = bool(opening.label) if opening else not has_prices
    if desk.on_recorded_prices or not local or (not opening and desk.profile.file.broker not in ("auto", "local")):
        return desk.broker
    from bot.adapters.brokers.local import LocalBroker
    from bot.adapters.clocks import SimulatedClock
    from bot.adapters.feeds.recorded import RecordedFeed
    from bot.adapters.files.dataset import Dataset

    clock = SimulatedClock(desk.ledger.last_at if opening else desk.clock.now())
    return LocalBroker(
        desk.profile.name, RecordedFeed(Dataset({}), clock, desk.calendar), clock, desk.calendar, desk.store
    )
