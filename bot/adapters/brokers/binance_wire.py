"""Converts between Binance's JSON for orders and trading filters and our own types."""

from decimal import Decimal

from msgspec import Struct

from bot.adapters.brokers.binance_api import Row, pair_of
from bot.core.errors import Rejected
from bot.core.market import CRYPTO
from bot.core.money import CENT, HUNDRED, plain
from bot.core.orders import Asset, Order, OrderRequest, Status

# A tag on every order that Bullpen sends, by which it tells its own trades from the owner's.
STRATEGY_ID = 2_855_736
_CANCELLED, _LONGEST_ID = "_", 36
_TYPES = {"limit": "LIMIT", "market": "MARKET", "stop": "STOP_LOSS", "trailing_stop": "STOP_LOSS"}
_STATUSES: dict[str, Status] = {
    "NEW": "working",
    "PARTIALLY_FILLED": "working",
    "PENDING_CANCEL": "cancelling",
    "FILLED": "filled",
    "CANCELED": "cancelled",
    "EXPIRED": "cancelled",
    "EXPIRED_IN_MATCH": "cancelled",
    "REJECTED": "rejected",
}


class Listing(Struct, frozen=True):
    asset: Asset
    trail_bps: tuple[int, int]  # The narrowest and widest trailing stop that Binance allows, in basis points.


def listing(row: Row) -> Listing:
    """A coin on which no stop can be placed counts as not tradable."""
    filters = {each["filterType"]: each for each in row["filters"]}
    lots, deltas = filters["LOT_SIZE"], filters.get("TRAILING_DELTA", {})
    notional = filters.get("NOTIONAL") or filters.get("MIN_NOTIONAL") or {}
    step = max(Decimal(lots["stepSize"]), Decimal(filters.get("MARKET_LOT_SIZE", {}).get("stepSize", 0)))
    asset = Asset(
        CRYPTO.name,
        row["status"] == "TRADING" and row["allowTrailingStop"] and "STOP_LOSS" in row["orderTypes"],
        Decimal(plain(step)) or CRYPTO.qty_step,
        amount(filters["PRICE_FILTER"]["tickSize"]) or CENT,
        amount(notional.get("minNotional", "0")),
        amount(lots["minQty"]),
    )
    return Listing(asset, (deltas.get("minTrailingBelowDelta", 1), deltas.get("maxTrailingBelowDelta", 10_000)))


def order_query(request: OrderRequest, listed: Listing) -> dict[str, str | int]:
    query: dict[str, str | int] = {"symbol": pair_of(request.symbol), "side": request.side.upper()}
    query["type"] = _TYPES[request.type]
    if request.limit_price is not None:
        query["timeInForce"] = "GTC"  # Binance has no day orders, so the gateway cancels what has not filled.
    query["quantity"] = plain(request.qty)
    if request.limit_price is not None:
        query["price"] = plain(request.limit_price)
    query |= {"newClientOrderId": request.client_id, "strategyId": STRATEGY_ID}
    if request.stop_price is not None:
        query["stopPrice"] = plain(request.stop_price)
    if request.trail_pct is not None:
        narrowest, widest = listed.trail_bps
        if (bps := int(request.trail_pct * HUNDRED)) < narrowest:
            raise Rejected(f"Binance takes no trailing stop under {narrowest} bps on {request.symbol}")
        # Binance caps the trail, and a tighter stop than the policy's is safe.
        query["trailingDelta"] = min(bps, widest)
    return query | {"newOrderRespType": "RESULT"}


def cancelled_id(client_id: str) -> str:
    """The client id for a cancel. Binance puts it in place of the order's own id, so it is derived from that id."""
    return (_CANCELLED + client_id)[:_LONGEST_ID]


def is_ours(row: Row) -> bool:
    return bool(row.get("strategyId") == STRATEGY_ID)


def order_key(symbol: str, number: int) -> str:
    """An order id that is unique in the account, since Binance numbers each pair's orders separately."""
    return f"{pair_of(symbol)}-{number}"


def order_number(order_id: str) -> str:
    return order_id.rpartition("-")[2]


def read_order(symbol: str, row: Row) -> Order:
    trail_pct = Decimal(row["trailingDelta"]) / HUNDRED if row.get("trailingDelta") else None
    kind = row["type"].lower()
    if kind == "stop_loss":
        kind = "trailing_stop" if trail_pct else "stop"
    return Order(
        order_key(symbol, row["orderId"]),
        row["clientOrderId"].removeprefix(_CANCELLED),
        symbol,
        "buy" if row["side"] == "BUY" else "sell",
        kind,
        amount(row["origQty"]),
        amount(row["executedQty"]),
        _STATUSES.get(row["status"], "pending"),
        amount(row["price"]) or None,
        trail_pct,
        amount(row.get("stopPrice", "0")) or None,
    )


def amount(text: str) -> Decimal:
    """Parses a number, and drops the trailing zeros with which Binance pads it."""
    return Decimal(plain(Decimal(text)))
