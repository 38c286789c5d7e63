"""Has the broker itself refuse a short, since no check of ours can stop an order that is already on its way."""

from typing import Protocol, runtime_checkable

from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.events import Noted
from bot.gateway.context import Gateway


@runtime_checkable
class AllowsShorts(Protocol):
    def turn_shorting_off(self) -> bool:
        """Returns False if shorting was off already. Raises Unavailable, Rejected or OutcomeUnknown."""


def forbid_shorting(gateway: Gateway) -> bool:
    """Turns shorting off at the broker, and returns whether it is off. Each run checks, as the owner can undo it."""
    if not gateway.shorting_confirmed_off:
        broker, ledger = gateway.broker, gateway.ledger
        try:
            if isinstance(broker, AllowsShorts) and broker.turn_shorting_off():
                ledger.record(Noted("SHORTING_OFF", "Turned shorting off at the broker, so no sale can open a short."))
        except (Unavailable, Rejected, OutcomeUnknown) as error:
            ledger.alert("SHORTING_ON", "", f"Shorting could not be turned off, so nothing is bought: {error}.")
        else:
            gateway.shorting_confirmed_off = True
            ledger.clear("SHORTING_ON")
    return gateway.shorting_confirmed_off
