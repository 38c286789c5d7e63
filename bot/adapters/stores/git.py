"""A desk that is a git repository. With a remote, main is the durable copy and a lease binds every host.

The work tree is the only place where unpushed writes wait: a commit is built on the newest main, and becomes local
history only once the remote has it. So there is never anything to rebase, and no way to push another commit along.
"""

import logging
import random
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NoReturn

from bot.adapters.stores.folder import FolderStore, replace_file
from bot.adapters.stores.git_checkout import Checkout, ledger_of
from bot.adapters.stores.git_objects import GitFailed, Repository
from bot.adapters.stores.git_remote import MAIN, Remote
from bot.adapters.stores.lease import LEASE_MINUTES, Lease, events_in, is_ledger_head, polls
from bot.adapters.stores.push_rate import PushRate
from bot.core.control import parse_control, with_switch
from bot.core.errors import LeaseLost, NotStored
from bot.core.paths import CONTROL_PATH, LAST_HALT_PATH
from bot.core.ports import Clock

log = logging.getLogger(__name__)

PUSH_RACES = 20  # The most tries at a push. Each try that is lost means that another run pushed first.
PUSH_REFUSALS = 3
PUSHES_A_BUY = 3  # A buy pushes three times: for its intent, for its stop, and to release the lease.
_BY_STRICTNESS = ("ACTIVE", "RISK_OFF", "unclear", "PAUSED")


def open_store(root: Path, clock: Clock, paths: Sequence[str]) -> FolderStore:
    """The right kind of store for this desk: a folder, or git with or without a remote. It may write only `paths`."""
    if not (root / ".git").exists():
        return FolderStore(root, clock, paths)
    repository = Repository(root)
    remotes = repository.text("remote").split()
    if not remotes:
        return LocalGitStore(repository, clock, paths)
    remote = Remote(repository, "origin" if "origin" in remotes else remotes[0])
    return GitStore(repository, clock, paths, remote)


class LocalGitStore(FolderStore):
    """A repository with no remote. Commits go on the current branch, and a file lock serves as the lease."""

    def __init__(self, repository: Repository, clock: Clock, paths: Sequence[str]) -> None:
        super().__init__(repository.root, clock, paths)
        self._git = repository
        self._checkout = Checkout(repository)
        self._state = repository.state / "leases"
        self._scratch.append(repository.state)

    def commit(self, message: str) -> None:
        with self._git.turn():
            head = self._checkout.head()
            if commit := self._checkout.draft(head, head, self._paths, message):
                self._checkout.adopt(head, commit)

    def forget_uncommitted(self, *paths: str) -> None:
        with self._git.turn():
            head = self._checkout.head()
            for path in self._git.edited(paths):
                if head and (content := self._git.blob(head, path)):
                    replace_file(self.root / path, content)
                else:
                    (self.root / path).unlink(missing_ok=True)

    def first_version(self, path: str) -> bytes | None:
        head = self._checkout.head()
        added = self._git.text("log", "--format=%H", "--diff-filter=A", head, "--", path).split() if head else []
        return self._git.blob(added[-1], path) if added else None


@dataclass
class _HeldLease:
    name: str
    term: timedelta
    commit: str  # The commit that the remote's lease ref must still point to for our next push to succeed.
    lease: Lease


class GitStore(LocalGitStore):
    def __init__(self, repository: Repository, clock: Clock, paths: Sequence[str], remote: Remote) -> None:
        super().__init__(repository, clock, paths)
        self._remote = remote
        self._rate = PushRate(repository.state / "pushes", clock)
        self._main = ""  # The remote main branch's commit, which is empty until this store has fetched.
        self._held: _HeldLease | None = None
        self._lost = ""  # Why the lease was lost. While it is set, every write is refused.
        self._unpushed: set[str] = set()
        self._warned = ""

    def read(self, path: str) -> bytes | None:
        content = super().read(path)
        return self._control(content) if path == CONTROL_PATH and self._main else content

    def first_version(self, path: str) -> bytes | None:
        with self._git.turn():
            self._remote.deepen()
        return super().first_version(path)

    def refresh(self) -> None:
        with self._git.turn():
            self._sync_with_remote()
            if self._held:
                self.check_lease()
                if self._renewal_due():
                    self._push(None)

    def keep_lease(self) -> None:
        """Renews the lease if that is due, for long waits during which no commit renews it."""
        if self._renewal_due():
            with suppress(NotStored, LeaseLost):
                self.check_lease()
                with self._git.turn():
                    self._push(None)

    def rehearse_push(self) -> None:
        """Raises NotStored if this clone could not take a lease."""
        with self._git.turn():
            self._remote.rehearse()

    @property
    def is_hosted(self) -> bool:
        return self._remote.is_hosted

    def _renewal_due(self) -> bool:
        held = self._held
        return held is not None and not held.lease.binds_others(self._clock.now() + held.term * 0.7)

    def commit(self, message: str) -> None:
        self.check_lease()
        with self._git.turn():
            self._push(message)

    def commit_and_release(self, message: str) -> None:
        self.check_lease()
        with self._git.turn():
            self._push(message, release=True)
        self._held = None
        self._unpushed.clear()

    def make_room(self) -> None:
        if (wait_s := self._rate.wait_s(PUSHES_A_BUY)) > 0 and self.is_hosted:
            self._clock.sleep(wait_s)

    def events_stored(self) -> int:
        return self._held.lease.events if self._held else 0

    def _swap(self, refs: Mapping[str, tuple[str, str]]) -> None:
        try:
            self._remote.swap(refs)
        finally:
            self._rate.count()

    def check_lease(self) -> None:
        if self._lost:
            raise LeaseLost(self._lost)
        if self._held and not self._held.lease.covers_holder(self._clock.now()):
            self._lose(f"the lease {self._held.name} ran out before this run could renew it")

    def _admit(self, path: str) -> None:
        super()._admit(path)
        self.check_lease()
        if path == CONTROL_PATH and path not in self._unpushed:
            with self._git.turn():
                if self._git.edited([path]):
                    head = self._checkout.head()
                    reason = f"This command replaced an uncommitted edit of {path}"
                    self._checkout.set_aside(self._git.snapshot(head, [path]), head, reason)
        self._unpushed.add(path)

    def _control(self, here: bytes | None) -> bytes | None:
        """The remote's control.md, with the stricter of the remote's and this clone's trading switch."""
        there = self._git.blob(self._main, CONTROL_PATH)
        local, remote = parse_control(here), parse_control(there)
        if local == remote:
            return there
        ours, theirs = ("unclear" if each.unclear else each.switch for each in (local, remote))
        switch = max(ours, theirs, key=_BY_STRICTNESS.index)
        warning = (
            f"{CONTROL_PATH} differs from the remote's ({ours} here, {theirs} there). The desk counts "
            f"as {switch}, and takes every other line from the remote. Commit and push your edit, or undo it"
        )
        if warning != self._warned:
            log.warning(warning)
            self._warned = warning
        return there if switch == theirs else with_switch(there, switch)

    def _sync_with_remote(self) -> None:
        """Fetches once, and brings the lease and the work tree up to date with the remote."""
        before, self._main = self._main, self._remote.fetch()
        if held := self._held:
            commit, lease = self._remote.lease(held.name)
            if lease is None or lease.token != held.lease.token:
                self._held = None
                self._lose(f"another run has taken over the lease {held.name}")
            held.commit, held.lease = commit, lease
        changed = self._follow(before)
        if self._held and any(ledger_of(path) and self._owns(path) for path in changed):
            self._lose("the ledger was changed on the remote while this run held its lease")
        if clashes := changed & self._unpushed:
            self._unpushed -= clashes
            raise NotStored(f"{', '.join(sorted(clashes))} changed on the remote meanwhile. Run this again")

    def _follow(self, before: str) -> set[str]:
        try:
            return self._checkout.follow(self._main, self._remote)
        except NotStored:
            if set(self._paths) - {LAST_HALT_PATH} != {CONTROL_PATH}:
                raise
            # A halt must reach main even from a clone that cannot follow it, such as one on a feature branch.
            return set(self._git.changes(before, self._main, self._paths))

    def _push(self, message: str | None, release: bool = False) -> None:
        """Renews or releases the lease, and with a message stores our writes in the same atomic push."""
        self._catch_up(message)
        refusals = 0
        for attempt in range(PUSH_RACES):
            before = self._main
            try:
                return self._push_once(message, release)
            except GitFailed as error:
                failure = error
            time.sleep(random.uniform(0, 0.02 * attempt))
            self._sync_with_remote()
            if self._held and self._held.lease.expires is None:
                return None  # The push that released the lease had succeeded after all.
            refusals += self._main == before
            if refusals == PUSH_REFUSALS:
                break
        raise failure

    def _catch_up(self, message: str | None) -> None:
        """Fetches before a commit, unless a lease is held and HEAD is at main. A stale push would fail safely."""
        if message is None:
            return
        if self._held:
            self._main = self._git.resolve(MAIN)  # Another run in this clone may have fetched or pushed since.
        if not self._held or self._checkout.head() != self._main:
            self._sync_with_remote()

    def _push_once(self, message: str | None, release: bool) -> None:
        refs, held, parent = {}, self._held, self._main
        # An uncommitted edit of control.md is pushed only if this store made it. The owner's own edit is left alone.
        paths = [path for path in self._paths if path != CONTROL_PATH or path in self._unpushed]
        head = "" if message is None else self._checkout.head()
        commit = "" if message is None else self._checkout.draft(head, parent, paths, message)
        changed = self._git.changes(parent, commit) if commit else {}
        if commit:
            if not held and any(map(ledger_of, changed)):
                raise NotStored("a ledger is committed only under its account's lease")
            refs[self._remote.branch] = (parent, commit)
            self._checkout.note_sent(commit)
        if held:
            head_file = next(filter(is_ledger_head, changed), None)
            events = events_in(self.read(head_file)) if head_file else held.lease.events
            expires = None if release else self._clock.now() + held.term
            renewed = self._remote.draft_lease(held.lease.token, expires, events)
            refs[self._remote.lease_refs + held.name] = (held.commit, renewed[0])
        if refs:
            self._swap(refs)
        if held:
            held.commit, held.lease = renewed
        if message is not None:
            self._unpushed.clear()
        if commit:
            self._main = commit
            # The push succeeded. If updating this clone fails, the next fetch repairs it or reports why it cannot.
            with suppress(NotStored):
                if head == parent:
                    self._checkout.adopt(head, commit)
                else:
                    self._checkout.follow(commit, self._remote)

    def _acquire(self, name: str, token: str, minutes: float, deadline: datetime) -> None:
        if self._held and self._held.name != name:
            raise RuntimeError(f"this store still holds {self._held.name}; each lease needs a store of its own")
        self._unpushed.clear()
        self._remote.read_settings()  # A fetch may have changed git.toml since this store was opened.
        term = timedelta(minutes=minutes)
        for _ in polls(self._clock, deadline):
            with self._git.turn():
                commit, lease = self._try_acquire(name, token, term)
            if lease.token == token:
                break
        else:
            raise lease.busy(name)
        self._held, self._lost = _HeldLease(name, term, commit, lease), ""
        try:
            with self._git.turn():
                self._checkout.follow(self._main, self._remote)
        except NotStored as error:
            self._lost = str(error)
            self._release()
            raise

    def _try_acquire(self, name: str, token: str, term: timedelta) -> tuple[str, Lease]:
        """Tries to take the lease, and returns the one in force. Main is fetched afterwards, to miss no push."""
        self._remote.branch  # noqa: B018 (learnt now, so that no commit waits for it)
        commit, lease = self._remote.lease(name)
        failure = NotStored(f"the remote did not keep the lease {name}")
        for _ in range(PUSH_REFUSALS + 1):
            if self._free(lease):
                draft, _lease = self._remote.draft_lease(token, self._clock.now() + term, lease.events if lease else 0)
                try:
                    self._swap({self._remote.lease_refs + name: (commit, draft)})
                except GitFailed as error:
                    failure = error
            self._main = self._remote.fetch()
            seen, (commit, lease) = commit, self._remote.lease(name)
            if lease and (lease.token == token or not self._free(lease)):
                return commit, lease
            if commit == seen:
                time.sleep(random.uniform(0, 0.1))  # Another run's push may be half way through.
        raise failure

    def _free(self, lease: Lease | None) -> bool:
        # This run has the clone's file lock, so a lease from this same clone belongs to a run that has died.
        return lease is None or not lease.binds_others(self._clock.now()) or lease.place == self._remote.place

    def _rejoin(self, name: str, token: str) -> None:
        """Resumes a held lease. Even an expired one is renewed, provided that no other run has taken it."""
        with self._git.turn():
            commit, lease = self._remote.lease(name)
            if lease is None or lease.token != token or lease.expires is None:
                self._lose(f"another run has taken over the lease {name}")
            self._held, self._lost = _HeldLease(name, timedelta(minutes=LEASE_MINUTES), commit, lease), ""
            self._sync_with_remote()
            if self._renewal_due():
                self._push(None)

    def _release(self) -> None:
        """Pushes pending writes and releases the lease. Its ref is kept, so that a stale compare-and-swap fails."""
        held = self._held
        with suppress(LeaseLost):
            self.check_lease()
        for message in [None] if self._lost else ["Store the last writes of a run", None]:
            if not self._held or self._held.lease.expires is None:
                break
            try:
                with self._git.turn():
                    self._push(message, release=True)
            except (NotStored, LeaseLost) as error:
                log.warning("While releasing the lease %s: %s", held and held.name, error)
        self._held = None

    def _lose(self, reason: str) -> NoReturn:
        self._lost = reason
        raise LeaseLost(reason)
