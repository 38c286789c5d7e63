"""Which of Alpaca's activity rows are new to the ledger, and what each one means.

Alpaca's ids cannot serve as a cursor, since a fee is posted a day late under an id that sorts before its fills. So rows
are ordered by posting time, and the id that we give a row encodes that time and where the ledger began. The last
imported id is then a complete cursor for the next run.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Self

from msgspec import Struct

from bot.adapters.brokers import alpaca_wire as wire
from bot.adapters.brokers.alpaca_wire import Row
from bot.core.market import ReorganizationKind
from bot.core.money import ONE, ZERO, cents, plain
from bot.core.orders import Activity, CashFlow, CashKind, Execution, ShareMove

# How late Alpaca may post an activity. Rows this recent are returned again on each read, so the ledger must remember
# their ids for longer.
LATE = timedelta(days=5)

_UNFUNDED = "unfunded"
TRANSFER_TYPES = ("CSD", "CSW", "JNL", "JNLC", "ACATC")
# Maps prefixes of Alpaca's activity types to our kinds of cash flow. The first match wins.
_CASH_KINDS: tuple[tuple[tuple[str, ...], CashKind], ...] = (
    (("FEE", "CFEE", "DIVFEE", "PTC", "PTR"), "fee"),
    (("DIV", "CGD"), "dividend"),
    (("INT",), "interest"),
    ((*TRANSFER_TYPES, "TRANS"), "transfer"),
    (("OP", "WH"), "other"),  # Option events, and tax withheld.
)
# Alpaca's activity types that move shares. Its API spec and its guide name some of them differently.
_SHARE_KINDS: dict[str, ReorganizationKind] = {
    "SPLIT": "split",
    "SSP": "split",
    "NC": "rename",
    "SC": "rename",
    "MA": "merger",
    "REO": "merger",
    "REORG": "merger",
    "SPIN": "spin_off",
    "SSO": "spin_off",
    "ACATS": "transfer",
    "JNLS": "transfer",
    "FOPT": "transfer",
    "OCT": "transfer",
}
_SHARE_SUB_KINDS: dict[str, ReorganizationKind] = {"SDIV": "split", "USPLIT": "merger", "WRM": "worthless"}


def posted(row: Row) -> datetime:
    return wire.moment(row.get("transaction_time") or row.get("created_at") or row["date"]).astimezone(UTC)


def _is_timed(row: Row) -> bool:
    return bool(row.get("transaction_time") or row.get("created_at"))


def _mark(row: Row) -> str:
    return hashlib.sha256(row["id"].encode()).hexdigest()[:6]


class Cursor(Struct, frozen=True):
    at: datetime
    row_id: str
    opened: datetime  # The posting time of the last activity from before the ledger was opened.
    # Hashes of the date-only rows that existed when the ledger was opened, as they cannot be ordered by time.
    marks: tuple[str, ...]

    @classmethod
    def opening(cls, recent: Sequence[Row], account_created: datetime) -> Self:
        """A cursor past all existing activity. `recent` must hold every row within LATE of the newest one."""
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
        """The time to request activities from, with a spare day for Alpaca's exclusive bound and its time zone."""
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
    """None for a row that moves neither cash nor shares."""
    kind, symbol, at = row["activity_type"], wire.symbol_of(row), posted(row)
    if kind == "FILL":
        price = Decimal(plain(Decimal(row["price"]) * wire.units_each(symbol)))
        return Execution(our_id, at, row["order_id"], symbol, wire.side_of(row), Decimal(row["qty"]), price)
    if row.get("status") == "canceled":
        return None
    amount, qty = wire.number(row, "net_amount") or ZERO, wire.number(row, "qty") or ZERO
    cash_kind = next((ours for theirs, ours in _CASH_KINDS if kind.startswith(theirs)), None)
    share_kind = _SHARE_SUB_KINDS.get(row.get("activity_sub_type", "")) or _SHARE_KINDS.get(kind)
    if kind.startswith("DIV") and amount:
        share_kind = None  # A cash dividend's quantity is only the shares that earned it: no shares move.
    elif kind == "REORG" and not amount and qty < 0 and not row.get("group_id"):
        share_kind = "worthless"
    if symbol and (qty or amount) and (share_kind or (qty and not cash_kind)):
        return ShareMove(our_id, at, share_kind or "unknown", symbol, qty, amount, row.get("group_id") or "")
    return CashFlow(our_id, at, cash_kind or "unknown", amount, symbol) if amount else None


def transfers(rows: Sequence[Row], account_created: datetime) -> list[tuple[datetime, Decimal]]:
    """The deposits and withdrawals among these rows, oldest first, without the cash that the account began with."""
    flows = (_activity(row, "") for row in sorted(rows, key=posted))
    found = [(flow.at, flow.amount) for flow in flows if isinstance(flow, CashFlow) and flow.kind == "transfer"]
    return found[1:] if found and found[0][0] <= account_created + LATE else found


def without_transfers(
    daily: list[tuple[date, Decimal]], equity: Decimal, moved: list[tuple[datetime, Decimal]]
) -> list[tuple[date, Decimal]]:
    """Past daily equity, rescaled to remove deposits and withdrawals, so that it is comparable with `equity`."""
    days, values = [day for day, _ in daily], [ZERO, *(value for _, value in daily), equity]
    earned = [after - before for before, after in pairwise(values)]
    for at, amount in moved:
        # Alpaca may count a transfer in its own day's equity or the next day's. Take the day whose change fits best.
        own = bisect_left(days, at.astimezone(wire.NEW_YORK).date())
        step = min(range(own, min(own + 2, len(earned))), key=lambda i: abs(earned[i] - amount) - abs(earned[i]))
        earned[step] -= amount
    scaled, scale = [], ONE
    for index in reversed(range(len(daily))):
        untouched = values[index + 1] + earned[index + 1]
        if untouched <= 0:
            break
        scale *= values[index + 2] / untouched
        scaled.append((days[index], values[index + 1] if scale == 1 else cents(values[index + 1] * scale)))
    return scaled[::-1]
