"""The stand-in Alpaca's trading host: one account's books, as its endpoints show them."""

import uuid
from datetime import date

from tests.support.alpaca_books import BLOCKS, PRICE_FIELDS, asset_class
from tests.support.alpaca_market import (
    DAY,
    NEW_YORK,
    Refusal,
    day_of,
    decimal,
    hours,
    new_york,
    next_hours,
    parse,
    stamp,
)


def answer(books, request):
    """The body of a good answer, or None for one with no content. Raises Refusal."""
    query = request.query
    match request.method, *request.path.removeprefix("/v2/").split("/"):
        case "GET", "account":
            return _account(books)
        case "GET", "account", "configurations":
            return _configuration(books)
        case "PATCH", "account", "configurations":
            books.no_shorting = request.json().get("no_shorting", books.no_shorting)
            return _configuration(books)
        case "GET", "account", "activities":
            return _activities(books.visible(), query)
        case "GET", "account", "portfolio", "history":
            return _history(books, query)
        case "GET", "clock":
            return _clock(books.market)
        case "GET", "calendar":
            return _calendar(date.fromisoformat(query["start"]), date.fromisoformat(query["end"]))
        case "GET", "assets", *parts:
            return _asset(books.market, "/".join(parts))
        case "GET", "positions":
            listed = [symbol for symbol in books.visible().positions if symbol not in books.unlisted_positions]
            return [_position(books.market, books.visible(), symbol) for symbol in listed]
        case "GET", "orders":
            return _orders(books.visible(), query)
        case "GET", "orders:by_client_order_id":
            return _order(_find(books.visible(), "client_order_id", query["client_order_id"]))
        case "GET", "orders", order_id:
            return _order(_find(books.visible(), "id", order_id))
        case "POST", "orders":
            return _order(books.submit(request.json()))
        case "PATCH", "orders", order_id:
            changes = {"qty": decimal(request.json()["qty"]), "trail_percent": decimal(request.json()["trail"])}
            return _order(books.edit(_find(books, "id", order_id), **changes))
        case "DELETE", "orders", order_id:
            return books.cancel(_find(books, "id", order_id))
    raise AssertionError(f"The stand-in has no {request.method} {request.path}")


def _find(state, name, value):
    for order in reversed(state.orders):
        if getattr(order, name) == value:
            return order
    raise Refusal(404, 40410000, f"order not found for {value}")


def _configuration(books):
    return {"no_shorting": books.no_shorting, "max_margin_multiplier": "4", "suspend_trade": False}


def _account(books):
    state, today = books.visible(), day_of(books.market.now())
    last_equity = next((value for day, value in reversed(books.daily_equity.items()) if day < today), 0)
    body = {"id": books.id, "account_number": books.number, "status": "ACTIVE", "created_at": stamp(books.created_at)}
    body |= {"cash": str(state.cash), "equity": str(books.equity(state)), "last_equity": str(last_equity)}
    body |= {"buying_power": str(4 * books.equity(state)), "multiplier": "4", "shorting_enabled": True}
    body |= dict.fromkeys(BLOCKS, False)
    return {name: value for name, value in (body | books.account_fields).items() if value is not None}


def _clock(market):
    now = market.now()
    opens, closes = next_hours(now)
    moments = {"timestamp": now, "next_open": opens if now < opens else next_hours(closes)[0], "next_close": closes}
    return {"is_open": market.is_open()} | {name: at.astimezone(NEW_YORK).isoformat() for name, at in moments.items()}


def _calendar(first, last):
    days = (first + offset * DAY for offset in range((last - first).days + 1))
    return [
        {"date": str(day), "open": "09:30", "close": f"{hours(day)[1].astimezone(NEW_YORK):%H:%M}"}
        | {"session_open": "0400", "session_close": "2000", "settlement_date": str(day + DAY)}
        for day in days
        if hours(day)
    ]


def _asset_id(symbol):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, symbol))


def _asset(market, symbol):
    if symbol not in market.prices:
        raise Refusal(404, 40410000, f"asset not found for {symbol}")
    body = {"id": _asset_id(symbol), "class": asset_class(symbol), "symbol": symbol, "name": symbol, "status": "active"}
    flags = dict.fromkeys(("tradable", "marginable", "shortable", "fractionable"), True)
    return body | flags | {"exchange": "NYSE"} | market.assets[symbol]


def _position(market, state, symbol):
    qty, cost, price = state.positions[symbol], state.costs[symbol], market.prices.get(symbol)
    body = {"asset_id": _asset_id(symbol), "symbol": symbol.replace("/", ""), "asset_class": asset_class(symbol)}
    body |= {"exchange": "NYSE", "asset_marginable": True, "side": "long" if qty > 0 else "short", "qty": str(qty)}
    body |= {"qty_available": str(qty - state.held_for_orders(symbol)), "avg_entry_price": str(round(cost, 6))}
    body |= {"cost_basis": str(qty * cost), "current_price": price and str(price)}
    body |= {"market_value": price and str(qty * price), "unrealized_pl": price and str(qty * (price - cost))}
    body |= {"unrealized_plpc": price and str(price / cost - 1), "lastday_price": price and str(price)}
    return body | dict.fromkeys(("unrealized_intraday_pl", "unrealized_intraday_plpc", "change_today"), "0")


def _order(order):
    words = ("id", "client_order_id", "symbol", "side", "type", "time_in_force", "status", "replaces", "replaced_by")
    numbers = {name: getattr(order, name) for name in ("qty", "filled_qty", "hwm", *PRICE_FIELDS)}
    return (
        {name: getattr(order, name) for name in words}
        | {name: None if value is None else str(value) for name, value in numbers.items()}
        | {"submitted_at": stamp(order.created_at), "expires_at": stamp(order.expires_at)}
        | {"asset_class": asset_class(order.symbol), "notional": None, "legs": None}
    )


def _orders(state, query):
    orders = list(state.orders)
    if "before_order_id" in query:
        orders = orders[: orders.index(_find(state, "id", query["before_order_id"]))]
    if (status := query.get("status", "open")) != "all":
        orders = [order for order in orders if order.is_open == (status == "open")]
    if query.get("direction", "desc") == "desc":
        orders.reverse()
    return [_order(order) for order in orders[: min(int(query.get("limit", 50)), 500)]]


def _activities(state, query):
    """Filtered by when a row was created, but sorted by its id."""
    rows = [row for at, row in state.activities if "after" not in query or at > parse(query["after"])]
    rows = [row for row in rows if row["activity_type"] in query.get("activity_types", row["activity_type"]).split(",")]
    rows.sort(key=lambda row: row["id"], reverse=query.get("direction", "desc") == "desc")
    if "page_token" in query:
        rows = rows[[row["id"] for row in rows].index(query["page_token"]) + 1 :]
    return rows[: min(int(query.get("page_size", 100)), 100)]


def _history(books, query):
    first = day_of(parse(query["start"]) if "start" in query else books.market.now() - 30 * DAY)
    if next_hours(new_york(first))[1] > parse(query.get("end", stamp(books.market.now()))):
        raise Refusal(422, 40010001, "start cannot be after end")  # A start is moved on to the next close.
    days = {day: float(equity) for day, equity in books.daily_equity.items() if day >= first}
    body = {"timestamp": [int(new_york(day, 20).timestamp()) for day in days], "equity": list(days.values())}
    body |= dict.fromkeys(("profit_loss", "profit_loss_pct"), [None] * len(days))
    return body | {"base_value": None, "timeframe": "1D"}
