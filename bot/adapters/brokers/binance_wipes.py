"""Tells one life of a testnet account from the next. A wipe takes its orders and trades, and leaves its keys and id.

Each life has its own account hash, so a wipe is a change of account like any other, and no order id is used twice.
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
    """The last of this account's hashes that is among the `known`, and the one that would follow it."""
    with reading("Binance's account"):
        uid = int(testnet.ask("account", {})["uid"])
    hashes = (account_hash(VENUE.name, f"{uid}:{life}") for life in count())
    last = None
    while (account := next(hashes)) in known:
        last = account
    return last, account


def was_wiped(testnet: Testnet, cursor: str, orders: Mapping[str, str]) -> bool:
    """Whether the ledger's last trade is gone, for longer than a read can lag. Failing one, its `orders` tell.

    `orders` maps an order's id to its symbol. A ledger with neither has nothing that a wipe could take.
    """
    if _remembers(testnet, cursor, orders):
        return False
    testnet.clock.sleep(VENUE.read_lag_s)
    return not _remembers(testnet, cursor, orders)


def _remembers(testnet: Testnet, cursor: str, orders: Mapping[str, str]) -> bool:
    with reading("Binance's record of the account"):
        if (last := read_cursor(cursor)[1]).symbol:
            query: dict[str, str | int] = {"symbol": pair_of(last.symbol), "fromId": last.number, "limit": 1}
            rows = testnet.ask("myTrades", query, none_on=BAD_SYMBOL) or []
            # Numbers start again after a wipe, so the time must agree too.
            return any((row["id"], row["time"]) == (last.number, last.ms) for row in rows)
        for order_id, symbol in orders.items():
            query = {"symbol": pair_of(symbol), "orderId": order_number(order_id)}
            if (row := testnet.ask("order", query, none_on=NO_SUCH_ORDER)) and is_ours(row):
                return True
        return not orders
