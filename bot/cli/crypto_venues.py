"""The broker and the feed of a crypto profile on the Binance testnet."""

import logging

from bot.adapters.broker_clock import BrokerClock
from bot.adapters.brokers.binance import BinanceBroker
from bot.adapters.brokers.binance_api import REAL_PRICES_URL, BinancePrices, Testnet, binance_keys
from bot.adapters.brokers.binance_wipes import lives, was_wiped
from bot.adapters.feeds.crypto import CryptoFeed
from bot.ledger.ledger import Ledger
from bot.routines.archive import archived, archived_accounts
from bot.routines.desk import Desk

log = logging.getLogger(__name__)


def meet_binance(desk: Desk, clock: BrokerClock) -> BinanceBroker:
    """Sets the clock by Binance's, and finds out whether the account is still the one in the ledger."""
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


def binance_feed(desk: Desk) -> CryptoFeed:
    broker = desk.broker
    assert isinstance(broker, BinanceBroker)
    return CryptoFeed("binance", BinancePrices(REAL_PRICES_URL, desk.clock), desk.clock, venue=broker.testnet)
