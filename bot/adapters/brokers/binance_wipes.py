"""Detects Binance's resets of a testnet account, which erase its orders and trades but keep its keys and id.

After each reset the account gets a new hash, so the desk treats it as another account and reuses no order id.
"""

from collections.abc import Collection, Mapping
from itertools import count

from bot.adapters.brokers.binance import VENUE
from bot.adapters.brokers.binance_api import BAD_SYMBOL, NO_SUCH_ORDER, Testnet, pair_of
from bot.adapters.brokers.binance_trades import read_cursor
from bot.adapters.brokers.binance_wire import is_ours, order_number
from bot.adapters.http import reading
from bot.core.ids import account_hash


def lives(testnet: Testnet, known: Collection[str]) -> tuple[str | None, str]:
    """Each reset gives the account a new hash. Returns the latest hash among `known`, and the next in sequence."""
    with reading("Binance's account"):
        uid = int(testnet.ask("account", {})["uid"])
    hashes = (account_hash(VENUE.name, f"{uid}:{life}") for life in count())
    last = None
    while (account := next(hashes)) in known:
        last = account
    return last, account


def was_wiped(testnet: Testnet, cursor: str, orders: Mapping[str, str]) -> bool:
    """Whether Binance has lost the ledger's last trade or, if there is none, its orders. It checks twice, for lag.

    `orders` maps an order's id to its symbol. A ledger with neither has nothing that a wipe could take.
    """
    if _has_ledgers_trades(testnet, cursor, orders):
        return False
    testnet.clock.sleep(VENUE.read_lag_s)
    return not _has_ledgers_trades(testnet, cursor, orders)


def _has_ledgers_trades(testnet: Testnet, cursor: str, orders: Mapping[str, str]) -> bool:
    with reading("Binance's record of the account"):
        if (last := read_cursor(cursor)[1]).symbol:
            query: dict[str, str | int] = {"symbol": pair_of(last.symbol), "fromId": last.number, "limit": 1}
            rows = testnet.ask("myTrades", query, none_on=BAD_SYMBOL) or []
            # Trade numbers restart after a reset, so the trade's time must match too.
            return any((row["id"], row["time"]) == (last.number, last.ms) for row in rows)
        for order_id, symbol in orders.items():
            query = {"symbol": pair_of(symbol), "orderId": order_number(order_id)}
            if (row := testnet.ask("order", query, none_on=NO_SUCH_ORDER)) and is_ours(row):
                return True
        return not orders
