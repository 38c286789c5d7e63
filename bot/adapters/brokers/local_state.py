"""The local broker's books, and the file in which they last between commands."""

from datetime import datetime
from decimal import Decimal

import msgspec
from msgspec import Struct, field

from bot.core.orders import Activity, Order, Position
from bot.core.stored import indented

VERSION = 2  # Version 1 had no activity for a reorganization.
# The ledger keeps the history. The file keeps enough for a run that crashed to catch up, and so stays small.
KEPT = 200


class State(Struct):
    v: int
    cash: Decimal
    last_equity: Decimal
    at: datetime  # Prices up to this moment have been worked.
    order_count: int = 0
    activity_count: int = 0
    positions: dict[str, Position] = field(default_factory=dict)
    working: dict[str, Order] = field(default_factory=dict)  # By order id, as is `ended`.
    ended: dict[str, Order] = field(default_factory=dict)
    ids: dict[str, str] = field(default_factory=dict)  # Client id to order id.
    activities: list[Activity] = field(default_factory=list)
    acknowledged: int = 0  # The last activity that a caller has shown it has.


def encode(state: State) -> bytes:
    ended = dict(list(state.ended.items())[-KEPT:])
    ids = {client_id: id_ for client_id, id_ in state.ids.items() if id_ in ended or id_ in state.working}
    activities = state.activities[-(state.activity_count - state.acknowledged + KEPT) :]
    trimmed = msgspec.structs.replace(state, v=VERSION, ended=ended, ids=ids, activities=activities)
    return indented(trimmed)
