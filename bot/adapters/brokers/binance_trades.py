"""What the testnet account has traded, and which of its coins are therefore ours.

A testnet account starts with many free coins, so its balances are not our positions. A position is what the bot's own
orders have bought and not sold. The owner's trades are booked only as transfers of cash.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct, field

from bot.adapters.brokers.binance_api import CASH, PAGE, Row, Testnet, coin_of, from_ms, pair_of
from bot.adapters.brokers.binance_wire import amount, is_ours, order_key
from bot.adapters.http import pages, reading
from bot.core.errors import Unavailable
from bot.core.money import ZERO, round_down
from bot.core.orders import Activity, CashFlow, Execution

# Trades this recent are returned again on each read, as Binance lists some pairs late. The ledger skips repeats.
REPEATED = timedelta(days=5)


class Mark(Struct, frozen=True, order=True):
    """A trade's position in the account's history, ordered by time, symbol and trade number."""

    ms: int = 0
    symbol: str = ""
    number: int = 0

    def __str__(self) -> str:
        return f"{self.ms}:{self.symbol}:{self.number}"


def read_cursor(cursor: str) -> tuple[Mark, Mark]:
    """The cursor's two marks: the last trade before the ledger was opened, and the last trade imported."""
    opened, last = (Mark(int(ms), symbol, int(n)) for ms, symbol, n in (part.split(":") for part in cursor.split("/")))
    return opened, last


class Trades(Struct):
    """One coin's trades, fetched incrementally, and the position that the bot's own trades add up to."""

    symbol: str
    step: Decimal
    rows: dict[Mark, Row] = field(default_factory=dict)
    ours: dict[int, bool] = field(default_factory=dict)  # Whether the bot placed each order, by order number.
    fees: dict[Mark, Decimal] = field(default_factory=dict)
    exact_qty: Decimal = ZERO
    average_cost: Decimal = ZERO

    @property
    def qty(self) -> Decimal:
        """The position in whole lot steps. A fee paid in the coin leaves a remainder that is too small to sell."""
        return round_down(self.exact_qty, self.step)

    def listed_qty(self, order_number: int) -> Decimal:
        return sum((amount(row["qty"]) for row in self.rows.values() if row["orderId"] == order_number), ZERO)

    def catch_up(self, testnet: Testnet) -> None:
        with reading(f"Binance's trades in {self.symbol}"):
            first = next(reversed(self.rows)).number + 1 if self.rows else 0
            rows = list(self._listed(testnet, "myTrades", "fromId", "id", first))
            if unknown := {row["orderId"] for row in rows} - self.ours.keys():
                orders = self._listed(testnet, "allOrders", "orderId", "orderId", min(unknown))
                self.ours |= {order["orderId"]: is_ours(order) for order in orders}
            for row in rows:
                if row["orderId"] not in self.ours:
                    if testnet.clock.now() - from_ms(row["time"]) > timedelta(minutes=1):
                        raise Unavailable(f"Binance lists a trade in {self.symbol}, but not its order")
                    return  # Binance has not listed this trade's order yet, so the trade waits for the next read.
                self._add(row)

    def _listed(self, testnet: Testnet, path: str, starts_at: str, key: str, first: int) -> Iterator[Row]:
        for _ in pages(f"Binance's {path}"):
            rows = testnet.ask(path, {"symbol": pair_of(self.symbol), starts_at: first, "limit": PAGE})
            yield from rows
            if len(rows) < PAGE:
                return
            first = rows[-1][key] + 1

    def _add(self, row: Row) -> None:
        mark, qty, before = Mark(row["time"], self.symbol, row["id"]), amount(row["qty"]), self.qty
        if self.ours[row["orderId"]] and row["isBuyer"]:
            cost = before * self.average_cost + qty * Decimal(row["price"])
            self.exact_qty += qty - _commission(row, coin_of(self.symbol))
            self.fees[mark] = qty - (self.qty - before)
            self.average_cost = cost / self.qty if self.qty > 0 else ZERO
        elif self.ours[row["orderId"]]:
            self.exact_qty -= qty
        self.rows[mark] = row

    def activity(self, mark: Mark, opened: Mark) -> Activity:
        row, name, at = self.rows[mark], f"{opened}/{mark}", from_ms(mark.ms)
        qty, price, fee = amount(row["qty"]), amount(row["price"]), _commission(row, CASH)
        if not self.ours[row["orderId"]]:
            value = amount(row["quoteQty"])
            return CashFlow(name, at, "transfer", (-value if row["isBuyer"] else value) - fee)
        order_id, fee_qty = order_key(self.symbol, row["orderId"]), self.fees.get(mark, ZERO)
        return Execution(name, at, order_id, self.symbol, "buy" if row["isBuyer"] else "sell", qty, price, fee, fee_qty)


def _commission(row: Row, asset: str) -> Decimal:
    return amount(row["commission"]) if row["commissionAsset"] == asset else ZERO


def activities_after(cursor: str, books: list[Trades], now: datetime) -> list[Activity]:
    opened, last = read_cursor(cursor)
    found = {
        mark: trades
        for trades in books
        for mark in trades.rows
        if mark > opened and (mark > last or now - from_ms(mark.ms) < REPEATED)
    }
    return [found[mark].activity(mark, opened) for mark in sorted(found)]
