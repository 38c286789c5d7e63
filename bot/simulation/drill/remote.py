"""A git remote and its clones, in memory. What a clone has not pushed is lost with it, unless it is used again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from msgspec import Struct, field

from bot.adapters.stores.lease import LEASE_MINUTES, SKEW_MARGIN, events_in, is_ledger_head
from bot.core.errors import LeaseBusy, LeaseLost, NotStored
from bot.core.ports import Clock, Store
from bot.simulation.drill.faults import AFTER_WRITE, AROUND_AN_ORDER, BEFORE_WRITE, Faults, Process

TERM = timedelta(minutes=LEASE_MINUTES)


class Clone(Struct, eq=False):
    fetched: dict[str, bytes] = field(default_factory=dict)
    unpushed: dict[str, bytes] = field(default_factory=dict)


class SimulatedRemote(Struct):
    files: dict[str, bytes]  # This dict is replaced and never mutated, so that a clone can keep the version it fetched.
    holder: Clone | None = None
    expires: datetime | None = None
    events: int = 0  # The ledger's length. It is stored with the lease, so it survives a rewind of the files.


class CloneStore(Store):
    def __init__(self, remote: SimulatedRemote, clone: Clone, process: Process, faults: Faults, clock: Clock) -> None:
        self._remote, self._clone, self._process, self._faults, self._clock = remote, clone, process, faults, clock
        self._good_until: datetime | None = None
        self._follow()

    def read(self, path: str) -> bytes | None:
        return self._clone.unpushed.get(path) or self._clone.fetched.get(path)

    def files_under(self, folder: str) -> list[str]:
        files = self._clone.fetched | self._clone.unpushed
        return sorted(path.removeprefix(f"{folder}/") for path in files if path.startswith(f"{folder}/"))

    def write(self, path: str, content: bytes) -> None:
        self._process.point(BEFORE_WRITE, path)
        self.check_lease()
        self._clone.unpushed[path] = content
        self._process.point(AFTER_WRITE, path)

    def delete(self, path: str) -> None:
        self.write(path, b"")

    def refresh(self) -> None:
        self._reach(("failed_fetch",), "a fetch")
        self.check_lease()
        self._follow()
        self._renew()

    def commit(self, message: str) -> None:
        self._reach(("rejected_push",), message)
        self.check_lease()
        clone = self._clone
        clone.fetched = self._remote.files = self._remote.files | clone.unpushed
        for path in filter(is_ledger_head, clone.unpushed):
            self._remote.events = events_in(clone.unpushed[path])
        clone.unpushed = {}
        self._process.point(AFTER_WRITE, message)
        if self._process.suffers(("lost_push_answer",), message):
            raise NotStored("the push timed out")
        self.check_lease()
        self._renew()
        self._process.point(("suspension",), f"just after {message}", AROUND_AN_ORDER)

    def events_stored(self) -> int:
        return self._remote.events

    @contextmanager
    def lease(self, name: str) -> Iterator[None]:
        remote = self._remote
        self._reach(("failed_fetch",), "the lease")
        # A lease held by this same clone is free to take: its holder must be dead, or it would have the clone's OS
        # lock.
        if remote.holder not in (None, self._clone) and remote.expires and self._clock.now() < remote.expires:
            raise LeaseBusy(f"another run holds the lease {name}")
        remote.holder = self._clone
        self._renew()
        self._follow()
        try:
            yield
        finally:
            self._release()

    def check_lease(self) -> None:
        if self._good_until and self._clock.now() >= self._good_until:
            raise LeaseLost("the lease ran out")

    def keep_lease(self) -> None:
        if self._good_until and self._clock.now() > self._good_until - TERM / 2:
            with suppress(NotStored, LeaseLost):
                self.refresh()

    def _renew(self) -> None:
        if self._remote.holder is self._clone:
            self._remote.expires = self._process.lease_ends = self._clock.now() + TERM
            self._good_until = self._remote.expires - SKEW_MARGIN

    def _release(self) -> None:
        with suppress(NotStored, LeaseLost):
            if self._clone.unpushed:
                self.commit("the last writes")
        with suppress(NotStored):
            self._reach(("rejected_push",), "the release")
            if self._remote.holder is self._clone:
                self._remote.holder = None
        self._good_until = self._process.lease_ends = None

    def _reach(self, faults: tuple[str, ...], where: str) -> None:
        self._process.point(BEFORE_WRITE, where)
        if self._process.git_is_down or self._process.suffers(faults, where):
            self._process.git_is_down |= self._faults.chance(0.5)  # Half of the failures last for the rest of the run.
            raise NotStored("the remote cannot be reached")

    def _follow(self) -> None:
        """Fetches the remote's files, and discards unpushed writes if another run has extended the ledger."""
        clone, files = self._clone, self._remote.files
        if clone.unpushed and any(files[path] != clone.fetched.get(path) for path in files if "/ledger/" in path):
            clone.unpushed = {}
        clone.fetched = files
