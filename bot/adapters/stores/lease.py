"""A lease, which gives one run at a time the right to act, with its timing rules and a file lock."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from bot.core.errors import BullpenError, LeaseBusy, NotStored
from bot.core.ports import Clock
from bot.core.stored import UNREADABLE

LEASE_MINUTES = 5
# A lease's holder stops acting this long before it expires, to allow for clock skew and a request in flight.
SKEW_MARGIN = timedelta(seconds=60)
# How long a run waits for a busy lease. It is short, because waiting is billed and the next wake-up tries again.
LEASE_WAIT_S = 60
POLL_S = 2.0


class Lease(msgspec.Struct, frozen=True):
    version: Literal[1, 2]
    token: str  # A random id for one holder, which lasts from taking the lease to releasing it.
    place: str  # A hash that identifies the holder's clone or, for a lease held on this host, its store's paths.
    expires: datetime | None  # None once the lease has been released.
    nonce: str = ""  # Makes each lease commit unique, since git reports success for pushing one that a ref already has.
    # The ledger's length at the last push. It survives a force-push of main, and so reveals lost events.
    events: int = 0

    def binds_others(self, now: datetime) -> bool:
        return self.expires is not None and now < self.expires

    def covers_holder(self, now: datetime) -> bool:
        return self.binds_others(now + SKEW_MARGIN)

    def busy(self, name: str) -> LeaseBusy:
        assert self.expires
        until = f"{self.expires.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        return LeaseBusy(f"another run holds the lease {name}; unless renewed, it expires at {until}")


class LeaseUnreadable(LeaseBusy, NotStored):
    """The lease's content is damaged, so nobody can take it until the owner removes it."""


class _Head(msgspec.Struct):
    seq: int


def is_ledger_head(path: str) -> bool:
    return re.fullmatch(r"memory/[^/]+/ledger/head\.json", path) is not None


def events_in(head: bytes | None) -> int:
    try:
        return msgspec.json.decode(head or b"", type=_Head).seq
    except UNREADABLE:
        return 0


def decode_lease(content: bytes, remedy: str) -> Lease:
    try:
        return msgspec.json.decode(content, type=Lease)
    except UNREADABLE as error:
        raise LeaseUnreadable(f"a lease cannot be read ({error}). If no run is going on, {remedy}") from None


def polls(clock: Clock, deadline: datetime) -> Iterator[None]:
    """Paces a polling loop: yields at once, and then after random pauses until the deadline."""
    yield
    while clock.now() < deadline:
        clock.sleep(POLL_S * random.uniform(0.25, 1.25))
        yield


@contextmanager
def os_lock(file: Path, busy: BullpenError) -> Iterator[None]:
    """Holds a file lock, which the OS releases even if the process is killed. Raises `busy` on a time-out."""
    from filelock import FileLock, Timeout

    lock = FileLock(file)
    try:
        lock.acquire(timeout=LEASE_WAIT_S, poll_interval=0.01)
    except Timeout:
        raise busy from None
    except OSError as error:
        raise NotStored(f"cannot lock {file}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
