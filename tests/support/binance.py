"""A stand-in for Binance's spot testnet: its wire, signatures, filters and gifts, over the drill's simulated exchange.

`Binance(exchange, clock)` answers a proxy's requests. With BULLPEN_SPECS set and `checked`, each request and good
answer is held to the official spec. Tests reach `fail`, `set_price` and `trade_by_hand`.
"""

import hmac
import os
import re
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.orders import FINAL, OrderRequest
from tests.support import binance_specs
from tests.support.proxy import HangUp, Response

HOST, REAL_HOST = "testnet.binance.vision", "data-api.binance.vision"
KEY, SECRET, UID = "stand-in-api-key", "stand-in-secret-key", 354937868
GIFT = Decimal(1000)  # Of every coin.
SPANS_MS = {"1s": 1000, "1m": 60_000, "1h": 3_600_000, "1d": 86_400_000}
STATUSES = {"pending": "PENDING_NEW", "cancelling": "PENDING_CANCEL", "cancelled": "CANCELED"}
STATUSES |= {"filled": "FILLED", "rejected": "REJECTED"}
ORDER_TYPES = {"limit": "LIMIT", "market": "MARKET", "stop": "STOP_LOSS", "trailing_stop": "STOP_LOSS"}


def ms(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def text(number):
    return f"{Decimal(number or 0):.8f}"


def pair(symbol):
    return symbol.removesuffix("-USD") + "USDT"


class Refusal(Exception):
    def __init__(self, code, message, status=400):
        self.response = Response(status, {"code": code, "msg": message})


class Tape:
    """Prices over time, and the endpoints that need no key."""

    def __init__(self, clock, *, checked=True):
        self.clock, self.history = clock, {}
        self.specs = Path(os.environ["BULLPEN_SPECS"]) if checked and os.environ.get("BULLPEN_SPECS") else None

    def note(self, symbol, price, at=None):
        self.history.setdefault(symbol, []).append((ms(at or self.clock.now()), Decimal(str(price))))

    def __call__(self, request):
        try:
            body = self.answer(request)
        except Refusal as refusal:
            return refusal.response
        if self.specs:
            binance_specs.check(self.specs, request, body)
        return Response(200, body)

    def answer(self, request):
        name = request.path.removeprefix("/api/v3/").replace("/", "_")
        return getattr(self, f"{request.method.lower()}_{name}")(request.query)

    def symbol(self, query):
        for symbol in self.history:
            if pair(symbol) == query["symbol"]:
                return symbol
        raise Refusal(-1121, "Invalid symbol.")

    def last(self, query):
        return self.history[self.symbol(query)][-1][1]

    def get_time(self, _):
        return {"serverTime": ms(self.clock.now())}

    def get_ticker_price(self, query):
        return {"symbol": query["symbol"], "price": text(self.last(query))}

    def get_ticker_bookTicker(self, query):
        bid, ask = text(self.last(query) - Decimal("0.01")), text(self.last(query))
        return {"symbol": query["symbol"], "bidPrice": bid, "bidQty": text(9), "askPrice": ask, "askQty": text(9)}

    def get_klines(self, query):
        history, span = self.history[self.symbol(query)], SPANS_MS[query["interval"]]
        first = max(-(-int(query["startTime"]) // span), history[0][0] // span) * span
        rows = []
        for start in range(first, min(int(query["endTime"]), ms(self.clock.now())) + 1, span)[: int(query["limit"])]:
            opens = max(bisect_right(history, start, key=lambda row: row[0]) - 1, 0)
            prices = [price for _, price in history[opens : bisect_left(history, start + span, key=lambda row: row[0])]]
            figures = map(text, (prices[0], max(prices), min(prices), prices[-1], 5000))
            rows.append([start, *figures, start + span - 1, text(1), 1, text(1), text(1), "0"])
        return rows


class Binance(Tape):
    def __init__(self, exchange, clock, *, checked=True):
        super().__init__(clock, checked=checked)
        self.widest_trail_bps, self.lag_s, self.failures = 2000, 0, []
        self.take_over(exchange)

    def take_over(self, exchange):
        """Also what a wipe is: the orders and trades go, the gifts refill, and the keys stay."""
        self.exchange, self.strategies, self.renamed, work = exchange, {}, {}, exchange.work

        def note_and_work():
            for symbol, price in exchange.prices.items():
                self.note(symbol, price)
            work()

        exchange.work = note_and_work
        note_and_work()

    def set_price(self, symbol, price):
        self.exchange.settle()
        self.exchange.prices[symbol] = Decimal(str(price))
        self.exchange.work()

    def trade_by_hand(self, symbol, side, qty, **prices):
        self.exchange.settle()
        kind = "limit" if prices else "market"
        self.exchange.accept(OrderRequest(f"web_{len(self.exchange.tickets)}", symbol, side, kind, qty, **prices))

    def fail(self, what, response=None, *, done=False, times=1):
        """The next `times` requests such as "POST order" get this, or no answer. With `done` they take effect first."""
        self.failures += [(what, response, done)] * times

    def __call__(self, request):
        what = f"{request.method} {request.path.removeprefix('/api/v3/')}"
        for failure in self.failures:
            if what.startswith(failure[0]):
                self.failures.remove(failure)
                if failure[2]:
                    assert super().__call__(request).status == 200
                if failure[1] is None:
                    raise HangUp
                return failure[1]
        return super().__call__(request)

    def answer(self, request):
        if request.path.rpartition("/")[2] in ("account", "order", "openOrders", "allOrders", "myTrades"):
            self._authenticate(request)
        return super().answer(request)

    def _authenticate(self, request):
        if request.headers.get("X-MBX-APIKEY") != KEY:
            raise Refusal(-2015, "Invalid API-key, IP, or permissions for action.", 401)
        signed, _, signature = request.target.partition("?")[2].rpartition("&signature=")
        if signature != hmac.new(SECRET.encode(), signed.encode() + request.body, "sha256").hexdigest():
            raise Refusal(-1022, "Signature for this request is not valid.")
        if not -1000 < ms(self.clock.now()) - int(request.query["timestamp"]) <= 5000:
            raise Refusal(-1021, "Timestamp for this request is outside of the recvWindow.")

    # The drill replaces these three, to put its faults on the line.

    def moment(self, what):
        """What a read is true of."""
        return self.exchange.settle() - timedelta(seconds=self.lag_s)

    def place(self, request):
        self.exchange.settle()
        if any(ticket.order.client_id == request.client_id for ticket in self.exchange.live.values()):
            raise Refusal(-2010, "Duplicate order sent.")
        books = self.exchange.balances[-1]
        cost = request.qty * (request.limit_price or self.exchange.prices[request.symbol])
        if cost > books.cash if request.side == "buy" else request.qty > GIFT + books.qty(request.symbol):
            raise Refusal(-2010, "Account has insufficient balance for requested action.")
        return self.exchange.accept(request).order

    def withdraw(self, order):
        self.exchange.settle()
        self.exchange.cancel(order.id)

    def get_exchangeInfo(self, query):
        asset, coin = self.exchange.spec.asset, self.symbol(query).removesuffix("-USD")
        tick, step = text(asset.price_tick), text(asset.qty_step)
        deltas = {"minTrailingBelowDelta": 10, "maxTrailingBelowDelta": self.widest_trail_bps}
        filters = [
            {"filterType": "PRICE_FILTER", "minPrice": tick, "maxPrice": text(10**6), "tickSize": tick},
            {"filterType": "LOT_SIZE", "minQty": step, "maxQty": text(10**7), "stepSize": step},
            {"filterType": "MARKET_LOT_SIZE", "minQty": text(0), "maxQty": text(10**7), "stepSize": text(0)},
            {"filterType": "NOTIONAL", "minNotional": text(asset.min_value), "applyMinToMarket": True},
            {"filterType": "TRAILING_DELTA", **deltas},
        ]
        row = {"symbol": query["symbol"], "status": "TRADING", "baseAsset": coin, "quoteAsset": "USDT"}
        row |= {f"{side}{part}Precision": 8 for side in ("base", "quote") for part in ("Asset", "Commission")}
        row |= {f"{name}Allowed": True for name in ("iceberg", "oco", "oto", "quoteOrderQtyMarket", "cancelReplace")}
        row |= {"allowTrailingStop": True, "isSpotTradingAllowed": True, "isMarginTradingAllowed": False}
        row |= {"orderTypes": ["LIMIT", "MARKET", "STOP_LOSS"], "filters": filters, "permissions": []}
        row |= {"permissionSets": [["SPOT"]], "defaultSelfTradePreventionMode": "EXPIRE_MAKER"}
        row |= {"allowedSelfTradePreventionModes": ["EXPIRE_MAKER"]}
        return {"timezone": "UTC", "rateLimits": [], "exchangeFilters": [], "symbols": [row]} | self.get_time(query)

    def get_account(self, _):
        books = self.exchange.as_of(self.moment("the account"))
        totals = {"USDT": books.cash, "GIFTONLY": GIFT}
        totals |= {symbol.removesuffix("-USD"): GIFT + books.qty(symbol) for symbol in self.history}
        selling = [ticket.order for ticket in self.exchange.live.values() if ticket.order.side == "sell"]
        balances = []
        for coin, total in totals.items():
            locked = sum(order.open_qty for order in selling if pair(order.symbol) == f"{coin}USDT")
            balances.append({"asset": coin, "free": text(total - locked), "locked": text(locked)})
        sides = ("maker", "taker", "buyer", "seller")
        body = {f"{side}Commission": 0 for side in sides} | {"commissionRates": dict.fromkeys(sides, text(0))}
        body |= dict.fromkeys(("canWithdraw", "canDeposit", "brokered", "requireSelfTradePrevention"), False)
        body |= {"canTrade": True, "preventSor": False, "updateTime": ms(books.at), "accountType": "SPOT"}
        return body | {"balances": balances, "permissions": ["SPOT"], "uid": UID}

    def _orders(self, query, what):
        moment, symbol = self.moment(what), self.symbol(query) if "symbol" in query else None
        orders = (ticket.as_of(moment) for ticket in self.exchange.tickets.values())
        return [order for order in orders if order and symbol in (None, order.symbol)]

    def get_openOrders(self, query):
        return [self._row(order) for order in self._orders(query, "the open orders") if order.status not in FINAL]

    def get_allOrders(self, query):
        rows = map(self._row, self._orders(query, "all orders"))
        return [row for row in rows if row["orderId"] >= int(query["orderId"])][: int(query["limit"])]

    def get_order(self, query):
        for order in reversed(self._orders(query, "an order")):
            if order.id[1:] == query.get("orderId") or self._client_id(order) == query.get("origClientOrderId"):
                return self._row(order)
        raise Refusal(-2013, "Order does not exist.")

    def get_myTrades(self, query):
        moment, symbol = self.moment("the trades"), self.symbol(query)
        fills = [fill for fill in self.exchange.executions if fill.symbol == symbol and fill.at <= moment]
        rows = []
        for number, fill in list(enumerate(fills))[int(query["fromId"]) :][: int(query["limit"])]:
            bought = fill.side == "buy"
            row = {"symbol": pair(symbol), "id": number, "orderId": int(fill.order_id[1:]), "orderListId": -1}
            row |= {"price": text(fill.price), "qty": text(fill.qty), "quoteQty": text(fill.qty * fill.price)}
            row["commission"] = text(fill.fee_qty if bought else fill.fee)
            row["commissionAsset"] = symbol.removesuffix("-USD") if bought else "USDT"
            rows.append(row | {"time": ms(fill.at), "isBuyer": bought, "isMaker": False, "isBestMatch": True})
        return rows

    def post_order(self, query):
        request = self._read_order(query)
        self.strategies[request.client_id] = int(query["strategyId"])
        try:
            row = self._row(self.place(request))
        except Rejected as error:
            raise Refusal(-2010, str(error)) from None
        except OutcomeUnknown:
            raise Refusal(-1007, "Timeout waiting for response from backend server.", 408) from None
        if query.get("newOrderRespType") != "RESULT":
            row = {name: row[name] for name in ("symbol", "orderId", "orderListId", "clientOrderId")}
        return _as_answer(row) | {"transactTime": ms(self.clock.now())}

    def _read_order(self, query):
        symbol, asset, qty = self.symbol(query), self.exchange.spec.asset, Decimal(query["quantity"])
        limit, stop, delta = (Decimal(query.get(name, 0)) or None for name in ("price", "stopPrice", "trailingDelta"))
        if not re.fullmatch(r"[\w-]{1,36}", query["newClientOrderId"]) or "E" in query["quantity"]:
            raise Refusal(-1100, "Illegal characters found in a parameter.")
        if (query["type"] == "LIMIT") != ("timeInForce" in query):
            raise Refusal(-1106, "Parameter 'timeInForce' sent when not required.")
        broken = {
            "LOT_SIZE": qty % asset.qty_step,
            "PRICE_FILTER": (limit or stop or 0) % asset.price_tick,
            "NOTIONAL": qty * (limit or self.exchange.prices[symbol]) < asset.min_value,
            "TRAILING_DELTA": delta and not 10 <= delta <= self.widest_trail_bps,
        }
        for name in filter(broken.get, broken):
            raise Refusal(-1013, f"Filter failure: {name}")
        kind = "trailing_stop" if delta else "stop" if stop else query["type"].lower()
        details = (query["newClientOrderId"], symbol, query["side"].lower(), kind, qty)
        return OrderRequest(*details, limit, delta and delta / 100, stop)

    def delete_order(self, query):
        ticket, name = self.exchange.tickets[f"o{query['orderId']}"], query.get("newClientOrderId", "the-cancels-own")
        if not re.fullmatch(r"[\w-]{1,36}", name):
            raise Refusal(-1100, "Illegal characters found in a parameter.")
        self.renamed.setdefault(ticket.order.id, name)
        try:
            self.withdraw(ticket.order)
        except Rejected:
            raise Refusal(-2011, "Unknown order sent.") from None
        except OutcomeUnknown:
            raise Refusal(-1006, "An unexpected response was received from the message bus.") from None
        ids = {"origClientOrderId": ticket.order.client_id, "clientOrderId": name}
        return _as_answer(self._row(ticket.order)) | ids | {"transactTime": ms(self.clock.now())}

    def _client_id(self, order):
        """A cancel's id takes the place of the order's."""
        return self.renamed.get(order.id, order.client_id) if order.status == "cancelled" else order.client_id

    def _row(self, order):
        """As Binance does, it keeps to itself where a trailing stop stands."""
        versions = self.exchange.tickets[order.id].versions
        placed, updated = ms(versions[0][0]), ms(next(at for at, version in versions if version is order))
        row = {"symbol": pair(order.symbol), "orderId": int(order.id[1:]), "orderListId": -1}
        row |= {"clientOrderId": self._client_id(order), "price": text(order.limit_price), "origQty": text(order.qty)}
        row |= {"executedQty": text(order.filled_qty), "cummulativeQuoteQty": text(0), "timeInForce": "GTC"}
        row["status"] = STATUSES.get(order.status) or ("PARTIALLY_FILLED" if order.filled_qty else "NEW")
        row |= {"type": ORDER_TYPES[order.type], "side": order.side.upper(), "isWorking": not order.is_stop}
        row |= {"stopPrice": text(order.stop_price if order.type == "stop" else 0), "icebergQty": text(0)}
        row |= {"time": placed, "updateTime": updated, "workingTime": placed, "origQuoteOrderQty": text(0)}
        row["selfTradePreventionMode"] = "EXPIRE_MAKER"
        if order.trail_pct:
            row |= {"trailingDelta": int(order.trail_pct * 100), "trailingTime": placed}
        if order.client_id in self.strategies:
            row["strategyId"] = self.strategies[order.client_id]
        return row


def _as_answer(row):
    return {name: value for name, value in row.items() if name not in ("time", "updateTime", "isWorking")}
