"""An Alpaca paper account. The host is a constant, and the account's id is verified before any other request."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from bot.adapters.brokers import alpaca_wire as wire
from bot.adapters.brokers.alpaca_activities import LATE, TRANSFER_TYPES, Cursor, posted, transfers, without_transfers
from bot.adapters.brokers.alpaca_wire import NEW_YORK, Row
from bot.adapters.http import Http, HttpReply, Params, pages, reading, rfc3339
from bot.adapters.secrets import ALPACA_PAPER_URL, AlpacaKeys, BadSecrets
from bot.core.calendar import DAY, Calendar, Session
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.ids import account_hash
from bot.core.market import STOCKS
from bot.core.money import plain
from bot.core.orders import Account, AccountPast, Activity, Asset, Order, OrderRequest, Position, Venue
from bot.core.ports import Clock

ORDERS_A_PAGE = 500
ACTIVITIES_A_PAGE = 100
REQUESTS_A_TRADE = 60  # Requests reserved for one trade, of Alpaca's 200 a minute. An exit needs 20 to 60.
CLOCK_LIFE = timedelta(seconds=10)


class Settings(Struct, frozen=True):
    """Alpaca's account settings: the shorting and margin that it would allow if our own rules failed."""

    shorting: bool
    margin_multiplier: Decimal


class _Hours(Struct, frozen=True):
    """Whether the market is open and when that next changes, from Alpaca's clock, in this process's time."""

    is_open: bool
    read_at: datetime
    turns_at: datetime

    def holds_at(self, now: datetime) -> bool:
        return self.read_at <= now < min(self.read_at + CLOCK_LIFE, self.turns_at)


class AlpacaBroker:
    venue = Venue("alpaca", applies_splits=False, read_lag_s=10, requotes=3, refuses_wash=True, accrues_fees=True)

    def __init__(self, keys: AlpacaKeys, clock: Clock) -> None:
        self._http = Http(ALPACA_PAPER_URL, clock, keys.headers)
        self._clock = clock
        self._expected = keys.expected_account.lower()
        self._verified: Row | None = None
        self._hours: _Hours | None = None

    def identity(self) -> str:
        """A hash of the account's id, which is the same whether the owner configured the id or the PA number."""
        return account_hash(self.venue.name, self._verify()["id"])

    def account(self) -> Account:
        with reading("Alpaca's account"):
            return wire.account(self._read_account())

    def seconds_to_close(self) -> float | None:
        """None while the market is shut. Alpaca's clock is cached briefly, as the gateway asks before every step."""
        now = self._clock.now()
        if self._hours is None or not self._hours.holds_at(now):
            with reading("Alpaca's clock"):
                row = self._get("/v2/clock")
                turns = wire.moment(row["next_close" if row["is_open"] else "next_open"])
                # The time is taken again after the reply, since a rate limit may have delayed the request.
                now = self._clock.now()
                self._hours = _Hours(row["is_open"], now, now + (turns - wire.moment(row["timestamp"])))
        return (self._hours.turns_at - now).total_seconds() if self._hours.is_open else None

    def asset(self, symbol: str) -> Asset | None:
        with reading(f"Alpaca's record of {symbol}"):
            row = self._find(f"/v2/assets/{quote(wire.their_symbol(symbol), safe='')}")
            return None if row is None else wire.asset(row)

    def positions(self) -> Mapping[str, Position]:
        with reading("Alpaca's positions"):
            return {held.symbol: held for held in map(wire.position, wire.rows(self._get("/v2/positions")))}

    def open_orders(self) -> Sequence[Order]:
        found: list[Row] = []
        params: dict[str, str | int] = {"status": "open", "limit": ORDERS_A_PAGE, "direction": "desc"}
        with reading("Alpaca's open orders"):
            for _ in pages("Alpaca's open orders"):
                found += (page := wire.rows(self._get("/v2/orders", params)))
                if len(page) < ORDERS_A_PAGE:
                    break
                params["before_order_id"] = page[-1]["id"]
            return [self._under_first_id(row) for row in reversed(found)]

    def order(self, symbol: str, client_id: str) -> Order | None:
        with reading("Alpaca's order"):
            row = self._find("/v2/orders:by_client_order_id", {"client_order_id": client_id})
            return None if row is None else self._under_first_id(self._follow(row, "replaced_by"))

    def order_by_id(self, symbol: str, order_id: str) -> Order | None:
        with reading("Alpaca's order"):
            row = self._find(f"/v2/orders/{order_id}")
            return None if row is None else self._under_first_id(row)

    def activities(self, cursor: str) -> Sequence[Activity]:
        with reading("Alpaca's activities"):
            place, now = Cursor.parse(cursor), self._clock.now()
            return place.activities(self._activity_rows(place.read_from(now)), now)

    def history(self) -> AccountPast:
        with reading("Alpaca's history"):
            created = wire.moment(self._verify()["created_at"])
            recent = wire.rows(self._get("/v2/account/activities", {"direction": "desc", "page_size": 1}))
            if recent:
                recent = self._activity_rows(posted(recent[0]) - LATE - timedelta(days=1))
            daily = self._daily_equity(created)
            rows = self._activity_rows(created - LATE, ",".join(TRANSFER_TYPES)) if daily else recent
            moved, equity = transfers(rows, created), Decimal(self._verify()["equity"])
            lately = tuple(each for each in moved if each[0] >= self._clock.now() - LATE)
            return AccountPast(str(Cursor.opening(recent, created)), without_transfers(daily, equity, moved), lately)

    def first_cursor(self) -> str:
        with reading("Alpaca's account"):
            return str(Cursor.opening([], wire.moment(self._verify()["created_at"])))

    def make_room(self) -> None:
        self._http.await_allowance(REQUESTS_A_TRADE)

    def submit(self, request: OrderRequest) -> Order:
        self._verify()
        reply = self._http.send("POST", "/v2/orders", body=wire.order_body(request))
        if not reply.ok:
            # Alpaca uses one error code for bad input and for a duplicate client id, which means the order exists.
            taken = b"client_order_id" in reply.body and (b"unique" in reply.body or b"duplicate" in reply.body)
            raise (OutcomeUnknown if taken else Rejected)(reply.complaint())
        try:
            with reading("Alpaca's answer to an order"):
                return wire.order(reply.json())
        except Unavailable as garbled:
            raise OutcomeUnknown(str(garbled)) from None

    def cancel(self, order: Order) -> None:
        self._change("DELETE", f"/v2/orders/{order.id}")

    def amend(self, stop: Order, qty: Decimal, trail_pct: Decimal) -> Order:
        """Changes a stop in place. Only `doctor --probe` does so: the gateway cancels and replaces its stops."""
        reply = self._change("PATCH", f"/v2/orders/{stop.id}", {"qty": plain(qty), "trail": plain(trail_pct)})
        with reading("Alpaca's answer to an amendment"):
            return wire.order(reply.json() | {"client_order_id": stop.client_id})

    def settings(self) -> Settings:
        with reading("Alpaca's account settings"):
            row = self._get("/v2/account/configurations")
            return Settings(not row["no_shorting"], Decimal(row["max_margin_multiplier"]))

    def turn_shorting_off(self) -> bool:
        if not self.settings().shorting:
            return False
        reply = self._change("PATCH", "/v2/account/configurations", {"no_shorting": True})
        with reading("Alpaca's account settings"):
            if not reply.json()["no_shorting"]:
                raise Rejected("Alpaca left shorting on")
        return True

    def server_time(self) -> datetime:
        with reading("Alpaca's clock"):
            return wire.moment(self._get("/v2/clock")["timestamp"]).astimezone(UTC)

    def sessions(self, first: date, last: date) -> list[Session]:
        """The trading sessions in Alpaca's calendar, for comparison with the built-in calendar."""

        def at(row: Row, edge: str) -> datetime:
            day, clock = date.fromisoformat(row["date"]), time.fromisoformat(row[edge])
            return datetime.combine(day, clock, NEW_YORK).astimezone(UTC)

        with reading("Alpaca's calendar"):
            days = wire.rows(self._get("/v2/calendar", {"start": first.isoformat(), "end": last.isoformat()}))
            return [Session(date.fromisoformat(row["date"]), at(row, "open"), at(row, "close")) for row in days]

    def _verify(self) -> Row:
        return self._verified or self._read_account()

    def _read_account(self) -> Row:
        reply = self._ask("/v2/account", also=(401, 403))
        if not reply.ok:
            raise BadSecrets(
                f"Alpaca refused the keys ({reply.complaint()}). They must be the paper account's, "
                "and new ones are needed after it is reset."
            )
        with reading("Alpaca's account"):
            row: Row = reply.json()
            if self._expected not in (row["id"].lower(), (row.get("account_number") or "").lower()):
                self._verified = None
                raise BadSecrets(
                    "The Alpaca keys belong to another account than ALPACA_EXPECTED_ACCOUNT_ID names. "
                    "Set it to the PA number that Alpaca's site shows for these keys."
                )
        self._verified = row
        return row

    def _ask(self, path: str, params: Params = None, also: tuple[int, ...] = ()) -> HttpReply:
        """A GET that leaves one request of the rate limit spare, so that an order can follow without waiting."""
        self._http.await_allowance(2)
        return self._http.get(path, params, also=also)

    def _get(self, path: str, params: Params = None) -> Any:
        self._verify()
        return self._ask(path, params).json()

    def _change(self, method: str, path: str, body: object = None) -> HttpReply:
        self._verify()
        if not (reply := self._http.send(method, path, body=body)).ok:
            raise Rejected(reply.complaint())
        return reply

    def _find(self, path: str, params: Params = None) -> Row | None:
        self._verify()
        reply = self._ask(path, params, also=(404,))
        row: Row = reply.json()  # A proxy's HTML 404 page raises here, so it is never taken for a missing record.
        return row if reply.ok else None

    def _under_first_id(self, row: Row) -> Order:
        """The order under its original client id. Alpaca gives a random id to an order that replaces another."""
        return wire.order(row | {"client_order_id": self._follow(row, "replaces")["client_order_id"]})

    def _follow(self, row: Row, link: str) -> Row:
        for _ in pages("A chain of replaced orders"):
            if not row.get(link):
                break
            row = self._get(f"/v2/orders/{row[link]}")
        return row

    def _activity_rows(self, after: datetime, types: str = "") -> list[Row]:
        found: list[Row] = []
        params: dict[str, str | int] = {"after": rfc3339(after), "direction": "asc", "page_size": ACTIVITIES_A_PAGE}
        if types:
            params["activity_types"] = types
        for _ in pages("Alpaca's activities"):
            found += (page := wire.rows(self._get("/v2/account/activities", params)))
            if len(page) < ACTIVITIES_A_PAGE:
                break
            params["page_token"] = page[-1]["id"]
        return found

    def _daily_equity(self, created: datetime) -> list[tuple[date, Decimal]]:
        now = self._clock.now()
        # An account with no close yet has no history, and Alpaca would move the start date past the end date.
        calendar = Calendar(STOCKS)
        if calendar.shift(calendar.day_of(created) - DAY, 1).day >= calendar.day_of(now):
            return []
        params = {"timeframe": "1D", "start": rfc3339(created), "end": rfc3339(now)}
        body = self._get("/v2/account/portfolio/history", params)
        # Alpaca stamps each day in New York's evening, already the next date in UTC. Equity is 0 or null before
        # funding.
        days = zip(body["timestamp"] or [], body["equity"] or [], strict=True)
        return [(datetime.fromtimestamp(stamp, NEW_YORK).date(), Decimal(value)) for stamp, value in days if value]
