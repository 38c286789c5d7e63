"""Notices a ledger that was reverted or force-pushed, and so has forgotten what was done."""

from collections.abc import Sequence
from datetime import timedelta

from bot.core.events import Entry, OrderAccepted, OrderIntended
from bot.gateway.context import Gateway

REWOUND = "LEDGER_REWOUND"
# Orders with these purposes are sent only after their intent is pushed, so a ledger that lacks one was rewound.
_STORED_FIRST = frozenset({"entry", "planned", "invalidated", "take_profit", "requested"})
_LATEST_ARRIVAL = timedelta(days=10)
_EFFECT = (
    "Its history was reverted, force-pushed or deleted. The missing fills are read back from the broker, and nothing "
    "is bought or trimmed for the rest of the day, so that no order is repeated."
)


def is_rewound(gateway: Gateway) -> bool:
    return gateway.ledger.book.alert(REWOUND) is not None


def check_length(gateway: Gateway, found: int) -> None:
    """Raises an alert for the day if the ledger is shorter than the length stored with the lease."""
    ledger = gateway.ledger
    if ledger.book.alerts and (alert := ledger.book.alert(REWOUND)):
        if gateway.calendar.day_of(alert.since) == gateway.today():
            return
        ledger.clear(REWOUND)
    if (stored := gateway.store.events_stored()) > found:
        ledger.alert(REWOUND, "", f"The ledger has {found} events, but had {stored}. {_EFFECT}")


def check_orders(gateway: Gateway, imported: Sequence[Entry]) -> None:
    """Raises the rewind alert if the broker has one of our orders whose intent the ledger lacks.

    A desk with no remote needs this check, since its lease does not store the ledger's length.
    """
    for order in (entry.event for entry in imported):
        if isinstance(order, OrderAccepted) and order.purpose in _STORED_FIRST:
            events = (entry.event for entry in gateway.ledger.since(gateway.today() - _LATEST_ARRIVAL))
            if not any(isinstance(e, OrderIntended) and e.request.client_id == order.client_id for e in events):
                gateway.ledger.alert(REWOUND, "", f"The ledger lacks our order {order.client_id}. {_EFFECT}")
