"""A desk as a plain folder, with one holder of each lease on this host."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.core.errors import LeaseBusy, NotStored

LEASE_WAIT_S = 60


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except FileNotFoundError:
            return None

    def names(self, folder: str) -> list[str]:
        return sorted(file.name for file in (self.root / folder).glob("[!.]*") if file.is_file())

    def write(self, path: str, content: bytes) -> None:
        target = self.root / path
        draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            raise NotStored(f"cannot write {path}: {error.strerror}") from error

    def append(self, path: str, content: bytes) -> None:
        # Rewriting a small file costs little, and a crash can never leave half a line.
        self.write(path, (self.read(path) or b"") + content)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def refresh(self) -> None:
        """The folder is the only copy."""

    def commit(self, message: str) -> None:
        """Each write was durable at once."""

    @contextmanager
    def lease(self, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.root / ".bullpen" / f"{name}.lock")
        try:
            lock.acquire(timeout=LEASE_WAIT_S)
        except Timeout:
            raise LeaseBusy(f"another run on this host has held the lease {name} for {LEASE_WAIT_S} s") from None
        try:
            yield
        finally:
            lock.release()

    def check_lease(self) -> None:
        """An OS lock lasts as long as its process."""
