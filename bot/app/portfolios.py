"""Runs the portfolios on the built-in broker side by side: in one process, on one fetch of prices, with one push.

The built-in broker keeps its books in git, so a trade is not real until it is pushed. Each portfolio therefore runs in
memory with no lease, and is stored only if its files have not changed meanwhile. Otherwise, or if it fails, it runs
again by itself. The push is shared because one for each portfolio would take minutes on GitHub.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from bot.adapters.broker_clock import BrokerClock
from bot.adapters.brokers.local import state_path
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.git import open_store
from bot.adapters.stores.memory import MemoryStore
from bot.app.commands.chat_state import chat_state
from bot.app.desks import open_profile
from bot.app.publishing import publish_step, remember_failure, take_causes
from bot.app.runs import RunReport, run_profile, wake_desk
from bot.app.venues import Connection, shares_a_job, why_quiet
from bot.core.errors import BullpenError
from bot.core.events import Routine
from bot.core.paths import CONTROL_PATH, profile_path
from bot.publish.context import Publisher
from bot.routines.desk import Desk
from bot.routines.wake import run_exits

log = logging.getLogger(__name__)


def trade_portfolios(root: Path, names: Sequence[str], routine: Routine | None) -> dict[str, RunReport | Exception]:
    reports: dict[str, RunReport | Exception] = {}
    with _only_logged("The portfolios"):
        reports |= _trade_together(root, names, routine)
    for name in (name for name in names if name not in reports):
        try:
            reports[name] = run_profile(root, name, routine, "guard")
            reports[name] = run_profile(root, name, routine, "execute")
        except Exception as error:  # `run_profile` has saved the error for the publish step to report.
            reports[name] = error
    return reports


def _trade_together(root: Path, names: Sequence[str], routine: Routine | None) -> dict[str, RunReport]:
    connection, reports, stored = Connection(root), {}, {}
    store = open_store(root, connection.clock, [f"{profile_path(name)}/" for name in names])
    store.refresh()
    before = {name: _input_files(store, name) for name in names}
    desks: dict[str, Desk] = {}
    for name in names:  # All exit orders run first, so that none waits for another portfolio's strategy.
        take_causes(root, name)  # Discard the errors that an earlier run saved for the publish step.
        with _only_logged(name):
            desk = open_profile(root, name, read_only=True, fetch=False, connection=connection)
            if not shares_a_job(desk):  # The policy has changed, and the profile now needs secrets that this job lacks.
                stored[name] = RunReport(desk, f"{name} now has a job of its own, from the next wake-up.")
                continue
            if not why_quiet(desk):
                run_exits(desk)
            desks[name] = desk
    for name, desk in desks.items():
        with _only_logged(name):
            reports[name] = wake_desk(desk, routine, None, partial(chat_state, root))
    with store.lease("portfolios"):
        for name, report in reports.items():
            if _input_files(store, name) == before[name] and isinstance(draft := desks[name].store, MemoryStore):
                draft.copy_to(store)
                stored[name] = report
        store.commit_and_release(f"{', '.join(stored)}: wake-up")
    for name, report in stored.items():
        remember_failure(root, name, report.errors, reached_broker=report.reached_broker)
    return stored


def _input_files(store: FolderStore, name: str) -> list[bytes | None]:
    """The contents of the files that a run depends on, to detect a change by another run or the owner."""
    return [store.read(path) for path in (f"{profile_path(name, 'ledger')}/head.json", state_path(name), CONTROL_PATH)]


@contextmanager
def _only_logged(who: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("%s will run again, apart from the others: %s", who, error)


def publish_portfolios(root: Path, names: Sequence[str]) -> dict[str, Publisher | Exception]:
    """Sends all the portfolios' reports under one lease, with one push. Without the lease, each pushes its own."""
    outboxes = {name: f"{profile_path(name, 'outbox')}/" for name in names}
    store, reports = open_store(root, BrokerClock(root), [*outboxes.values()]), dict[str, Publisher | Exception]()
    with ExitStack() as stack:
        is_leased = False
        with suppress(BullpenError):
            stack.enter_context(store.lease("publish-portfolios"))
            is_leased = True
        for name, outbox in outboxes.items():
            store.keep_lease()
            opener: Callable[[], Desk] = partial(open_profile, root, name, fetch=False)
            files = FolderStore(root, paths=[outbox]) if is_leased else None
            try:
                reports[name] = publish_step(root, name, opener, shares_job=True, store=files)
            except Exception as error:
                reports[name] = error
        if is_leased:
            store.commit_and_release(f"{', '.join(names)}: publish")
    return reports
