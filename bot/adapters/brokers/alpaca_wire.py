"""Converts between Alpaca's trading JSON and our order types. Fields that we do not use are ignored."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from bot.core.market import CRYPTO, STOCKS
from bot.core.money import CENT, ONE, ZERO, plain
from bot.core.orders import STOP_TYPES, Account, Asset, Order, OrderRequest, Position, Side, Status

Row = dict[str, Any]

NEW_YORK = ZoneInfo(STOCKS.zone)

_MARKETS = {"us_equity": STOCKS.name, "crypto": CRYPTO.name, "us_option": "options"}
_OPTION = re.compile(r"[A-Z0-9]{1,6}\d{6}[CP]\d{8}")
_COIN = re.compile(r"(\w{2,})[-/](USD[CT]?|BTC)")
_TRADING_STATUSES = ("ACTIVE", "PAPER_ONLY")
_BLOCKS = ("trading_blocked", "account_blocked", "trade_suspended_by_user")
# Alpaca's order statuses as ours. Any other is `pending`, which neither protects shares nor counts as finished.
_STATUSES: dict[str, Status] = {
    "new": "working",
    "partially_filled": "working",
    "stopped": "working",
    "accepted": "queued",
    "done_for_day": "queued",
    "pending_cancel": "cancelling",
    "filled": "filled",
    "canceled": "cancelled",
    "expired": "cancelled",
    "replaced": "cancelled",
    "rejected": "rejected",
}


def rows(body: object) -> list[Row]:
    """The reply as a list. Anything else raises, so that an error object is never read as "no rows"."""
    if not isinstance(body, list):
        raise TypeError("a list was expected")
    return body


def moment(text: str) -> datetime:
    """Parses Alpaca's timestamp. A date with no time means midnight in New York."""
    parsed = datetime.fromisoformat(text)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=NEW_YORK)


def number(row: Row, name: str) -> Decimal | None:
    return None if row.get(name) in (None, "") else Decimal(row[name])


def symbol_of(row: Row) -> str:
    """The row's symbol in our spelling: Alpaca's `BTC/USD` (orders) and `BTCUSD` (positions) become `BTC-USD`."""
    symbol: str = row.get("symbol") or ""
    if row.get("asset_class") == "crypto" and "/" not in symbol:
        return re.sub(r"(USD[CT]?|BTC)$", r"-\1", symbol)
    return symbol.replace("/", "-")


def their_symbol(symbol: str) -> str:
    return symbol.replace("-", "/") if _COIN.fullmatch(symbol) else symbol


def side_of(row: Row) -> Side:
    """`sell_short` counts as a sale. A row with no side, such as a multi-leg order, counts as a buy."""
    return "sell" if (row.get("side") or "").startswith("sell") else "buy"


def units_each(symbol: str) -> int:
    """The price multiplier: an option is quoted per share but held in contracts of 100 shares."""
    return 100 if _OPTION.fullmatch(symbol) else 1


def _market(asset_class: str) -> str:
    return _MARKETS.get(asset_class, asset_class)


def account(row: Row) -> Account:
    blocked = any(row.get(name) for name in _BLOCKS) or row.get("status") not in _TRADING_STATUSES
    # An account that has not yet seen a close shows a last equity of zero.
    return Account(Decimal(row["cash"]), Decimal(row["equity"]), number(row, "last_equity") or None, blocked)


def asset(row: Row) -> Asset:
    return Asset(
        market=_market(row["class"]),
        tradable=row["status"] == "active" and row["tradable"] is True,
        qty_step=number(row, "min_trade_increment") or ONE,
        price_tick=number(row, "price_increment") or CENT,
    )


def position(row: Row) -> Position:
    symbol, qty, price = symbol_of(row), Decimal(row["qty"]), number(row, "current_price")
    return Position(
        symbol=symbol,
        qty=-abs(qty) if row.get("side") == "short" else qty,
        average_cost=(number(row, "avg_entry_price") or ZERO) * units_each(symbol),
        price=price * units_each(symbol) if price else None,
        market=_market(row["asset_class"]),
    )


def order(row: Row) -> Order:
    filled_qty = Decimal(row["filled_qty"])
    return Order(
        id=row["id"],
        client_id=row["client_order_id"],
        symbol=symbol_of(row),
        side=side_of(row),
        type=row["type"],
        qty=number(row, "qty") or filled_qty,  # An order for a sum of money has no quantity.
        filled_qty=filled_qty,
        status=_STATUSES.get(row["status"], "pending"),
        limit_price=number(row, "limit_price"),
        trail_pct=number(row, "trail_percent"),
        stop_price=number(row, "stop_price"),
        expires_at=moment(row["expires_at"]) if row.get("expires_at") else None,
        placed_at=moment(row["created_at"]) if row.get("created_at") else None,
    )


def order_body(request: OrderRequest) -> Row:
    lasts = request.type in STOP_TYPES or _COIN.fullmatch(request.symbol)  # Alpaca takes no day orders for crypto.
    numbers = {
        "qty": request.qty,
        "limit_price": request.limit_price,
        "trail_percent": request.trail_pct,
        "stop_price": request.stop_price,
    }
    # `sell_to_close` makes Alpaca refuse a sale of shares that are gone, rather than go short. Crypto cannot be
    # shorted.
    closing = request.side == "sell" and not _COIN.fullmatch(request.symbol)
    return {
        "client_order_id": request.client_id,
        "symbol": their_symbol(request.symbol),
        "side": request.side,
        "type": request.type,
        "time_in_force": "gtc" if lasts else "day",
        **({"position_intent": "sell_to_close"} if closing else {}),
    } | {name: plain(value) for name, value in numbers.items() if value is not None}
