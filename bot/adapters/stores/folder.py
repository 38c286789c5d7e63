"""A desk stored in a plain folder. Its leases are file locks, which exclude only other runs on this host."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath

import msgspec

from bot.adapters.clocks import SystemClock
from bot.adapters.stores.lease import LEASE_MINUTES, LEASE_WAIT_S, Lease, decode_lease, os_lock, polls
from bot.core.errors import BadInput, LeaseBusy, LeaseLost, NotStored, Problem
from bot.core.ports import Clock, Store

MAX_FILE_BYTES = 100 * 2**20  # GitHub refuses any larger file.
_DRAFT = re.compile(r"\..+\.\d+\.draft")


def replace_file(target: Path, content: bytes) -> None:
    """Writes a file atomically through a temporary draft. A draft left by a crash is ignored, and removed later."""
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        try:
            _write_through(draft, target, content)
        except FileNotFoundError:  # Another run's clean-up deleted the temporary file, so write it again.
            _write_through(draft, target, content)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise NotStored(f"cannot write {target}: {error.strerror}") from error


def _write_through(draft: Path, target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(target)


def remove_drafts(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in filter(_DRAFT.fullmatch, names):
            with suppress(OSError):
                Path(parent, name).unlink()


def read_file(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None


class FolderStore(Store):
    """A store that may change only the files and folders in `paths`. Each write is durable at once."""

    def __init__(self, root: Path, clock: Clock | None = None, paths: Sequence[str] = (".",)) -> None:
        self.root = root
        self._clock = clock or SystemClock()
        self._paths = sorted(str(PurePosixPath(path)) for path in paths)
        self._state = root / ".bullpen"
        # The folders to clear of temporary files that a killed run left.
        self._scratch = [root / "memory", root / "policy", self._state]

    def read(self, path: str) -> bytes | None:
        file = self.root / path
        if file.is_file() and file.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(Problem(path, 0, f"the file is over {MAX_FILE_BYTES:,} bytes", "Remove it, or shorten it."))
        return read_file(file)

    def files_under(self, folder: str) -> list[str]:
        top = self.root / folder
        return sorted(file.relative_to(top).as_posix() for file in top.rglob("[!.]*") if file.is_file())

    def first_version(self, path: str) -> bytes | None:
        """The file as it was first committed. A plain folder has no history, so this is always None."""
        return None

    def forget_uncommitted(self, *paths: str) -> None:
        """Restores these paths to their last commit. It does nothing in a plain folder, where each write is final."""

    def write(self, path: str, content: bytes) -> None:
        self._admit(path)
        replace_file(self.root / path, content)

    def delete(self, path: str) -> None:
        self._admit(path)
        (self.root / path).unlink(missing_ok=True)

    @contextmanager
    def lease(self, name: str, minutes: float = LEASE_MINUTES) -> Iterator[None]:
        with self._taken(name, minutes):
            try:
                yield
            finally:
                self._release()

    def hold(self, name: str, minutes: float, wait_s: float = LEASE_WAIT_S) -> None:
        """Takes a lease that outlives this process, until a store with the same paths resumes it. Raises LeaseBusy."""
        with self._taken(name, minutes, wait_s) as token:
            held = Lease(2, token, self._place(), self._clock.now() + timedelta(minutes=minutes))
            replace_file(self._hold_file(name), msgspec.json.encode(held))

    def holds(self, name: str) -> bool:
        """Whether an earlier step's `hold` left a lease that this store can resume. It needs no network."""
        held = self._read_hold(name)
        return held is not None and held.place == self._place()

    @contextmanager
    def resume(self, name: str) -> Iterator[None]:
        """Carries on under a held lease, and releases it. Raises LeaseLost if another run has taken it since."""
        with self._lock(name):
            held = self._read_hold(name)
            if held is None or held.place != self._place():
                raise LeaseLost(f"no earlier step of this run holds the lease {name}")
            try:
                self._rejoin(name, held.token)
                yield
            finally:
                self._release()
                self._hold_file(name).unlink(missing_ok=True)

    def _acquire(self, name: str, token: str, minutes: float, deadline: datetime) -> None:
        """A hook for a store that other hosts share, which overrides this method, `_rejoin` and `_release`."""

    def _rejoin(self, name: str, token: str) -> None: ...

    def _release(self) -> None: ...

    @contextmanager
    def _taken(self, name: str, minutes: float, wait_s: float = LEASE_WAIT_S) -> Iterator[str]:
        while self._scratch:
            remove_drafts(self._scratch.pop())
        deadline = self._clock.now() + timedelta(seconds=wait_s)
        for _ in polls(self._clock, deadline):
            # The file lock is released between polls, so that the lease's holder can take it to resume.
            with self._lock(name):
                held = self._read_hold(name)
                if held is None or not held.binds_others(self._clock.now()):
                    self._hold_file(name).unlink(missing_ok=True)
                    token = os.urandom(12).hex()
                    self._acquire(name, token, minutes, deadline)
                    yield token
                    return
        assert held
        raise held.busy(name)

    def _lock(self, name: str) -> AbstractContextManager[None]:
        busy = LeaseBusy(f"another run on this host has held the lease {name} for {LEASE_WAIT_S} s")
        return os_lock(self._state / f"{name}.lock", busy)

    def _hold_file(self, name: str) -> Path:
        return self._state / f"{name}.held"

    def _read_hold(self, name: str) -> Lease | None:
        file = self._hold_file(name)
        return decode_lease(content, f"delete {file}") if (content := read_file(file)) else None

    def _place(self) -> str:
        """A hash of this store's writable paths, which tells apart the profiles that share a desk."""
        return hashlib.sha256("\0".join(self._paths).encode()).hexdigest()[:16]

    def _owns(self, path: str) -> bool:
        inside = any(own in (".", path) or path.startswith(f"{own}/") for own in self._paths)
        return inside and "\\" not in path and not {"", ".."} & set(path.split("/"))

    def _admit(self, path: str) -> None:
        if not self._owns(path):
            raise NotStored(f"{path} may not be changed by this step, which writes only {', '.join(self._paths)}")
