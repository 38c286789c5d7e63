"""When a run fails for want of git or a ledger, it still mends the stops and cuts the losses. It buys nothing."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bot.adapters.stores.git_checkout import NotOnMain
from bot.adapters.stores.memory import MemoryStore
from bot.app.desks import open_profile
from bot.app.publishing import remember_failure
from bot.app.venues import venue_of
from bot.core.errors import BadInput, BullpenError, NotStored
from bot.core.events import OrderAccepted, OrderIntended
from bot.core.ids import account_lease
from bot.core.money import plain
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.switch import control_in_force
from bot.gateway.context import Gateway
from bot.gateway.fallback import rebuild_book
from bot.ledger.salvage import drop_damage
from bot.routines.desk import Desk
from bot.routines.guard import RunResult, guard

log = logging.getLogger(__name__)


class _Scratch(MemoryStore):
    """Keeps every write in memory, and still heeds the real store's lease if that could be had."""

    leased: Store | None = None

    def refresh(self) -> None:
        if self.leased:
            with suppress(NotStored):
                self.leased.refresh()

    def check_lease(self) -> None:
        if self.leased:
            self.leased.check_lease()


@contextmanager
def protecting_on_failure(root: Path, profile: str) -> Iterator[None]:
    """The failure is raised all the same. A lease that is busy or lost means that another run is in charge."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NotStored | BadInput) or not isinstance(error, BullpenError):
            try:
                lines = protect_without_records(root, profile)
            except BullpenError as second:
                lines = [] if str(second) == str(error) else [f"The stops could not be checked either: {second}"]
            for line in lines:
                log.warning("%s", line)
            remember_failure(root, profile, lines)
        raise


def salvaged(desk: Desk) -> tuple[Desk, bool]:
    """The desk on a throwaway copy of its files, and whether its ledger had to be cut short to be read."""
    scratch = _Scratch(desk.store)
    return replace(desk, store=scratch), drop_damage(scratch, desk.profile.name)


def protect_without_records(root: Path, profile: str) -> list[str]:
    """Returns what the owner must be told. The next run that can store its ledger imports these orders."""
    real = open_profile(root, profile, fetch=False)
    with suppress(NotStored):  # The switch is as fresh as git allows.
        try:
            real.store.refresh()
        except NotOnMain:
            return []
    desk, damaged = salvaged(real)
    name, scratch, result = desk.profile.name, desk.store, RunResult()
    assert isinstance(scratch, _Scratch)
    if not damaged and not desk.ledger.book.opening:
        return []
    account, is_local = desk.broker.identity(), venue_of(desk) == "local"
    with ExitStack() as stack:
        # With no lease, order ids and the broker's hold on shares under a sale keep two runs from doubling an order.
        with suppress(NotStored):
            stack.enter_context(real.store.lease(account_lease(account)))
            scratch.leased = real.store
        control = control_in_force(scratch, name)
        if control.switch == "PAUSED" or (is_local and not scratch.leased):  # The local broker's books are in git too.
            return []
        ports = (desk.broker, desk.feed, scratch, desk.ledger, desk.clock, desk.calendar)
        gateway = Gateway(name, account, desk.profile.limits, desk.universe, *ports)
        try:
            rebuild_book(gateway)
            guard(gateway, control, result)
        except BullpenError as error:
            result.failures.append(str(error))
        if is_local and (books := scratch.read(path := profile_path(name, "broker.json"))) != real.store.read(path):
            real.store.write(path, books or b"")
            real.store.commit_and_release(f"{name}: protect without a ledger")
    return _report(desk, result)


def _report(desk: Desk, result: RunResult) -> list[str]:
    events = [entry.event for entry in desk.ledger.recorded]
    intended = {event.request.client_id for event in events if isinstance(event, OrderIntended)}
    sent = [
        f"{'stop on' if event.purpose == 'stop' else event.purpose.replace('_', ' ') + ' of'} "
        f"{plain(event.qty)} {event.symbol}"
        for event in events
        if isinstance(event, OrderAccepted) and event.client_id in intended
    ]
    trouble = [*result.failures, *(issue.text for issue in result.issues if issue.code == "UNCOVERED")]
    return [*([f"Going by the broker's own books, this run sent: {', '.join(sent)}."] if sent else []), *trouble]
