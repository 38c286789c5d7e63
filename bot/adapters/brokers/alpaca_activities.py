"""Which of Alpaca's activity rows are new to the ledger, and what each one means.

Alpaca's ids cannot serve as a cursor: a fee is posted the next day, under an id that sorts before the fills that
caused it. So rows are ordered by when they were posted, and the id that we give a row also says when that was and
where the ledger began. Any such id is then a whole cursor, and nothing else has to be remembered between runs.
"""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Self

from msgspec import Struct

from bot.adapters.brokers import alpaca_wire as wire
from bot.adapters.brokers.alpaca_wire import Row
from bot.core.orders import Activity, CashFlow, CashKind, Execution, ShareSplit

# How late a row may appear. Rows this recent are repeated, so it must stay below the ledger's memory for ids.
LATE = timedelta(days=5)

_UNFUNDED = "unfunded"
_SPLITS = ("SPLIT", "SSP")
# By the start of the type, first match wins.
_KINDS: tuple[tuple[tuple[str, ...], CashKind], ...] = (
    (("FEE", "CFEE", "DIVFEE", "PTC", "PTR"), "fee"),
    (("DIV", "CGD"), "dividend"),
    (("INT",), "interest"),
    (("JNL", "CSD", "CSW", "TRANS", "ACATC"), "transfer"),
)


def posted(row: Row) -> datetime:
    return wire.moment(row.get("transaction_time") or row.get("created_at") or row["date"]).astimezone(UTC)


def _is_timed(row: Row) -> bool:
    return bool(row.get("transaction_time") or row.get("created_at"))


def _mark(row: Row) -> str:
    return hashlib.sha256(row["id"].encode()).hexdigest()[:6]


class Cursor(Struct, frozen=True):
    at: datetime
    row_id: str
    opened: datetime  # When the last row before the ledger began was posted.
    # Rows with only a date cannot be placed before or after that moment, so those already there are listed.
    marks: tuple[str, ...]

    @classmethod
    def opening(cls, recent: Sequence[Row], account_created: datetime) -> Self:
        """Leaves out everything so far. `recent` holds at least the rows within LATE of the last one."""
        if not recent:
            return cls(account_created, "", account_created, (_UNFUNDED,))
        last = max(map(posted, recent))
        return cls(last, "", last, tuple(_mark(row) for row in recent if not _is_timed(row)))

    @classmethod
    def parse(cls, text: str) -> Self:
        at, row_id, opened, *marks = text.split("/")
        return cls(datetime.fromisoformat(at), row_id, datetime.fromisoformat(opened), tuple(marks))

    def __str__(self) -> str:
        at, opened = (moment.astimezone(UTC).strftime("%Y%m%dT%H%M%S.%fZ") for moment in (self.at, self.opened))
        return "/".join((at, self.row_id, opened, *self.marks))

    def read_from(self, now: datetime) -> datetime:
        """A day more than is needed, because Alpaca's bound is exclusive and its days are not ours."""
        return min(self.at, now - LATE) - timedelta(days=1)

    def activities(self, rows: Sequence[Row], now: datetime) -> list[Activity]:
        found = []
        for row in sorted(rows, key=lambda row: (posted(row), row["id"])):
            at = posted(row)
            if self._is_since_opening(row) and (at > self.at or at >= now - LATE):
                found.append(_activity(row, str(Cursor(at, row["id"], self.opened, self.marks))))
        return [activity for activity in found if activity]

    def _is_since_opening(self, row: Row) -> bool:
        at = posted(row)
        # A new account holds its starting cash before the journal entry for it is posted.
        if _UNFUNDED in self.marks and row["activity_type"] == "JNLC" and at <= self.opened + LATE:
            return False
        if _is_timed(row):
            return at > self.opened
        return at >= self.opened - LATE and _mark(row) not in self.marks


def _activity(row: Row, our_id: str) -> Activity | None:
    """None for a row that moves no cash. Shares that it moves, as in a merger, show up when reconciling."""
    kind, symbol, at = row["activity_type"], wire.symbol_of(row), posted(row)
    if kind == "FILL":
        price = Decimal(row["price"]) * wire.units_each(symbol)
        return Execution(our_id, at, row["order_id"], symbol, wire.side_of(row), Decimal(row["qty"]), price)
    if row.get("status") == "canceled":
        return None
    if amount := wire.number(row, "net_amount"):
        cash_kind: CashKind = next((ours for theirs, ours in _KINDS if kind.startswith(theirs)), "other")
        return CashFlow(our_id, at, cash_kind, amount, symbol)
    if kind in _SPLITS and (qty := wire.number(row, "qty")):
        return ShareSplit(our_id, at, symbol, qty)
    return None
