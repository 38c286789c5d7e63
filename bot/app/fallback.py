"""After a run fails, still protects the holdings with stops, working on a throwaway copy of the desk's files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bot.adapters.stores.git_checkout import NotOnMain
from bot.adapters.stores.memory import ScratchStore
from bot.app.desks import open_profile
from bot.app.publishing import remember_failure
from bot.app.venues import venue_of
from bot.core.errors import BullpenError, NotStored
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.ledger.salvage import drop_damage
from bot.routines.desk import Desk
from bot.routines.fallback import calls_for_protection, protect_without_records

log = logging.getLogger(__name__)


class _LocalBrokerScratch(ScratchStore):
    """A throwaway store that does commit broker.json, since the built-in broker keeps its orders in that file."""

    def __init__(self, real: Store, profile: str) -> None:
        super().__init__(real)
        self._profile = profile

    @contextmanager
    def lease(self, name: str) -> Iterator[None]:
        real, path = self._real, profile_path(self._profile, "broker.json")
        with real.lease(name):
            self._is_leased = True
            yield
            if (books := self.read(path)) != real.read(path):
                real.write(path, books or b"")
                real.commit_and_release(f"{self._profile}: protect without a ledger")


@contextmanager
def protecting_on_failure(root: Path, profile: str) -> Iterator[None]:
    """If the run fails on git, a bad file or a bug, still checks the holdings' stops, and then re-raises."""
    try:
        yield
    except Exception as error:
        if calls_for_protection(error):
            try:
                lines = _protect(root, profile)
            except BullpenError as second:
                lines = [] if str(second) == str(error) else [f"The stops could not be checked either: {second}"]
            for line in lines:
                log.warning("%s", line)
            remember_failure(root, profile, lines)
        raise


def salvaged(desk: Desk) -> tuple[Desk, bool]:
    """The desk on a throwaway copy of its files, and whether its ledger had to be cut short to be read."""
    scratch = ScratchStore(desk.store)
    return replace(desk, store=scratch), drop_damage(scratch, desk.profile.name)


def _protect(root: Path, profile: str) -> list[str]:
    desk = open_profile(root, profile, fetch=False)
    with suppress(NotStored):  # Pull the latest switch if git works, and otherwise use the local copy.
        try:
            desk.store.refresh()
        except NotOnMain:
            return []
    is_local = venue_of(salvaged(desk)[0]) == "local"
    scratch = _LocalBrokerScratch(desk.store, desk.profile.name) if is_local else ScratchStore(desk.store)
    return protect_without_records(replace(desk, store=scratch))
