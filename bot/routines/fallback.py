"""When a run fails for want of git or a ledger, it still mends the stops and cuts the losses. It buys nothing."""

from bot.core.errors import BadInput, BullpenError, NotStored
from bot.core.events import OrderAccepted, OrderIntended
from bot.core.ids import account_lease
from bot.core.money import plain
from bot.core.switch import control_in_force
from bot.gateway.context import Gateway
from bot.gateway.fallback import rebuild_book
from bot.ledger.salvage import drop_damage
from bot.reports.timeline import SALE_REASONS
from bot.routines.desk import Desk
from bot.routines.guard import RunResult, guard


def calls_for_protection(error: Exception) -> bool:
    """Whether a failed run should still protect the account without its ledger.

    It should not if another run holds the lease, or if the broker cannot be reached.
    """
    return isinstance(error, NotStored | BadInput) or not isinstance(error, BullpenError)


def protect_without_records(desk: Desk) -> list[str]:
    """Repairs stops and cuts losses, and returns messages for the owner. The desk's store must be a throwaway copy.

    The next run that can store its ledger imports the orders that this one sends.
    """
    name, result = desk.profile.name, RunResult()
    if not drop_damage(desk.store, name) and not desk.ledger.book.opening:
        return []
    account = desk.broker.identity()
    with desk.store.lease(account_lease(account)):
        control = control_in_force(desk.store, name)
        if control.switch == "PAUSED":
            return []
        ports = (desk.broker, desk.feed, desk.store, desk.ledger, desk.clock, desk.calendar)
        gateway = Gateway(name, account, desk.profile.limits, desk.universe, *ports)
        try:
            rebuild_book(gateway)
            guard(gateway, control, result)
        except BullpenError as error:
            result.failures.append(str(error))
    return _report(desk, result)


def _report(desk: Desk, result: RunResult) -> list[str]:
    events = [entry.event for entry in desk.ledger.recorded]
    intended = {event.request.client_id for event in events if isinstance(event, OrderIntended)}
    sent = [
        f"a stop on {plain(event.qty)} {event.symbol}"
        if event.purpose == "stop"
        else f"an order to {event.side} {plain(event.qty)} {event.symbol} {SALE_REASONS[event.purpose]}"
        for event in events
        if isinstance(event, OrderAccepted) and event.client_id in intended
    ]
    trouble = [*result.failures, *(issue.text for issue in result.issues if issue.code == "UNCOVERED")]
    return [*([f"The run still protected the account. It sent {', and '.join(sent)}."] if sent else []), *trouble]
