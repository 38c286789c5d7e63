"""The built-in broker's account state, and its encoding in the file that keeps it between commands."""

from datetime import datetime
from decimal import Decimal

import msgspec
from msgspec import Struct, field

from bot.core.orders import Activity, Order, Position
from bot.core.stored import indented

VERSION = 2  # Version 1 had no activity for a reorganization.
# How many past orders and activities the file keeps: enough for a crashed run to catch up. The ledger has the rest.
KEPT = 200


class State(Struct):
    v: int
    cash: Decimal
    last_equity: Decimal
    at: datetime  # Resting orders have been checked against prices up to this moment.
    order_count: int = 0
    activity_count: int = 0
    positions: dict[str, Position] = field(default_factory=dict)
    working: dict[str, Order] = field(default_factory=dict)  # Open orders, by order id.
    ended: dict[str, Order] = field(default_factory=dict)
    ids: dict[str, str] = field(default_factory=dict)  # Maps each client id to its order id.
    activities: list[Activity] = field(default_factory=list)
    acknowledged: int = 0  # The number of the last activity that the ledger has imported.


def encode(state: State) -> bytes:
    ended = dict(list(state.ended.items())[-KEPT:])
    ids = {client_id: id_ for client_id, id_ in state.ids.items() if id_ in ended or id_ in state.working}
    activities = state.activities[-(state.activity_count - state.acknowledged + KEPT) :]
    trimmed = msgspec.structs.replace(state, v=VERSION, ended=ended, ids=ids, activities=activities)
    return indented(trimmed)
