"""The Binance spot testnet as a broker. It sends each order once, and never sells the account's free starting coins."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial

from msgspec.structs import replace

from bot.adapters.brokers import binance_wire as wire
from bot.adapters.brokers.binance_api import BAD_SYMBOL, CASH, NO_SUCH_ORDER, Row, Testnet, coin_of, from_ms, pair_of
from bot.adapters.brokers.binance_trades import Mark, Trades, activities_after
from bot.adapters.http import reading
from bot.core.calendar import Calendar
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.market import CRYPTO
from bot.core.money import HUNDRED, ZERO, cents, plain, round_down
from bot.core.orders import FINAL, Account, AccountPast, Activity, Asset, Order, OrderRequest, Position, Venue

# Reads can lag by 15 s: an order may reach Binance's engine 5 s after signing, and the engine has 10 s to answer.
VENUE = Venue(
    "binance",
    applies_splits=True,
    read_lag_s=15,
    cancel_wait_s=30,  # Allows for a slow cancel followed by a lagging read.
    sells_odd_lots=False,
    hides_owners_holdings=True,
    resets="Binance wipes its testnet about once a month, and a wiped account counts as another.",
)


class BinanceBroker:
    venue = VENUE

    def __init__(self, testnet: Testnet, account: str, symbols: Iterable[str]) -> None:
        """Binance lists trades one pair at a time, so this broker sees only trades in `symbols`."""
        self.testnet, self._clock, self._account = testnet, testnet.clock, account
        self._symbols = {pair_of(symbol): symbol for symbol in sorted(symbols)}
        self._calendar = Calendar(CRYPTO)
        self._listings: dict[str, wire.Listing | None] = {}
        self._trades: dict[str, Trades] = {}
        # For each trailing stop's order id: a time, and the highest price up to that time.
        self._peaks: dict[str, tuple[datetime, Decimal]] = {}
        self._working: dict[str, Order] = {}
        self._ended: dict[str, Order] = {}

    def identity(self) -> str:
        return self._account

    def seconds_to_close(self) -> float | None:
        return self._calendar.seconds_to_close(self._clock.now())

    def account(self) -> Account:
        """Binance does not report the previous day's equity, so it is None here and the gateway uses the ledger's."""
        books = list(self._trades.values()) or self._read_trades()
        balances, may_trade = self._balances()
        cash, held = balances.get(CASH, ZERO), self._positions(books, balances).values()
        equity = sum((position.qty * (position.price or position.average_cost) for position in held), cash)
        return Account(cash, cents(equity), None, not may_trade)

    def asset(self, symbol: str) -> Asset | None:
        listed = self._listing(symbol)
        return listed.asset if listed else None

    def positions(self) -> Mapping[str, Position]:
        books = self._read_trades()
        return self._positions(books, self._balances()[0] if any(trades.qty for trades in books) else {})

    def open_orders(self) -> Sequence[Order]:
        """The bot's open orders, and the owner's buys, which tie up cash. The owner's sales are left out."""
        with reading("Binance's open orders"):
            rows = [row for row in self.testnet.ask("openOrders", {}) if row["symbol"].endswith(CASH)]
            self._working = {}
            return [
                self._order(self._symbols.get(row["symbol"]) or row["symbol"].removesuffix(CASH) + "-USD", row)
                for row in rows
                if wire.is_ours(row) or row["side"] == "BUY"
            ]

    def order(self, symbol: str, client_id: str) -> Order | None:
        find = partial(self._find, symbol, "origClientOrderId")
        return find(client_id) or find(wire.cancelled_id(client_id))

    def order_by_id(self, symbol: str, order_id: str) -> Order | None:
        return self._find(symbol, "orderId", wire.order_number(order_id))

    def activities(self, cursor: str) -> Sequence[Activity]:
        books = self._read_trades()
        with reading("Binance's trades"):
            return activities_after(cursor, books, self._clock.now())

    def history(self) -> AccountPast:
        last = max((mark for trades in self._read_trades() for mark in trades.rows), default=Mark())
        return AccountPast(f"{last}/{last}", [])

    def make_room(self) -> None:
        """Does nothing, because Binance does not report how much of the rate limit is left."""

    def submit(self, request: OrderRequest) -> Order:
        try:
            if not (listed := self._listing(request.symbol)):
                raise Rejected(f"Binance does not list {pair_of(request.symbol)}")
            if request.side == "sell":
                self._refuse_overselling(request)
        except Unavailable as error:
            raise Rejected(f"it was not sent: {error}") from None
        reply = self.testnet.change_order("POST", wire.order_query(request, listed))
        try:
            with reading("Binance's answer to an order"):
                return self._note(wire.read_order(request.symbol, reply.json()))
        except Unavailable as error:
            raise OutcomeUnknown(str(error)) from None

    def cancel(self, order: Order) -> None:
        query = {"symbol": pair_of(order.symbol), "orderId": wire.order_number(order.id)}
        self.testnet.change_order("DELETE", query | {"newClientOrderId": wire.cancelled_id(order.client_id)})

    def _refuse_overselling(self, request: OrderRequest) -> None:
        """Refuses to sell more than the bot has bought. Binance would take the rest from the free starting coins."""
        if request.qty > self._free(request.symbol):
            self.open_orders()
            self._read_trades()
            if request.qty > (free := self._free(request.symbol)):
                raise Rejected(f"only {plain(free)} {request.symbol} are ours and free of other orders")

    def _free(self, symbol: str) -> Decimal:
        """The bot's coins that no sale claims, counting sales that are filled but whose trades are not listed yet."""
        if not (trades := self._trades.get(symbol)):
            return ZERO
        free = trades.qty
        for order in (*self._working.values(), *self._ended.values()):
            if order.symbol == symbol and order.side == "sell":
                claimed = order.filled_qty if order.status in FINAL else order.qty
                free -= max(claimed - trades.listed_qty(int(wire.order_number(order.id))), ZERO)
        return free

    def _listing(self, symbol: str) -> wire.Listing | None:
        if symbol not in self._listings:
            with reading(f"Binance's filters for {symbol}"):
                body = self.testnet.read("exchangeInfo", {"symbol": pair_of(symbol)}, none_on=BAD_SYMBOL)
                self._listings[symbol] = wire.listing(body["symbols"][0]) if body else None
        return self._listings[symbol]

    def _balances(self) -> tuple[dict[str, Decimal], bool]:
        with reading("Binance's account"):
            body = self.testnet.ask("account", {})
            totals = {row["asset"]: wire.amount(row["free"]) + wire.amount(row["locked"]) for row in body["balances"]}
            return totals, body["canTrade"]

    def _read_trades(self) -> list[Trades]:
        books = {}
        for symbol in self._symbols.values():
            if asset := self.asset(symbol):
                books[symbol] = self._trades.get(symbol) or Trades(symbol, asset.qty_step)
                books[symbol].catch_up(self.testnet)
        self._trades = books
        return list(books.values())

    def _positions(self, books: list[Trades], balances: Mapping[str, Decimal]) -> dict[str, Position]:
        """The bot's positions, capped at the balance, so that a sale by hand shows as a mismatch with the ledger."""
        positions = {}
        for trades in books:
            symbol = trades.symbol
            qty = min(trades.qty, round_down(balances.get(coin_of(symbol), ZERO), trades.step))
            if qty and (asset := self.asset(symbol)):
                price = self.testnet.price(symbol)
                positions[symbol] = Position(symbol, qty, trades.average_cost, price, CRYPTO.name, asset.least(price))
        return positions

    def _find(self, symbol: str, by: str, value: str) -> Order | None:
        if not self._listing(symbol):
            return None
        with reading(f"Binance's order in {symbol}"):
            row = self.testnet.ask("order", {"symbol": pair_of(symbol), by: value}, none_on=NO_SUCH_ORDER)
            return self._order(symbol, row) if row else None

    def _order(self, symbol: str, row: Row) -> Order:
        """Parses an order. Binance omits a trailing stop's level, so it is worked out from the highest price since."""
        order = wire.read_order(symbol, row)
        if order.is_stop and order.trail_pct and order.status in ("working", "cancelling", "cancelled"):
            since, peak = self._peaks.get(order.id) or (from_ms(row["time"]), ZERO)
            until = from_ms(row["updateTime"]) if order.status == "cancelled" else self._clock.now()
            peak = max(peak, self.testnet.highest(symbol, since, until))
            self._peaks[order.id] = max(since, until), peak
            order = replace(order, stop_price=peak * (HUNDRED - order.trail_pct) / HUNDRED or None)
        return self._note(order)

    def _note(self, order: Order) -> Order:
        if order.status in FINAL:
            self._ended[order.id] = order
            self._working.pop(order.id, None)
        elif order.id not in self._ended:
            self._working[order.id] = order
        return order
