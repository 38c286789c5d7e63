"""Stores that keep writes in memory. A backtest saves them to disk at its end, and a dry run never does."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from bot.core.errors import NotStored
from bot.core.ports import Store


class MemoryStore(Store):
    def __init__(self, base: Store | None = None) -> None:
        self._base = base
        self._files: dict[str, list[bytes] | None] = {}  # Each file's appended chunks, or None if it was deleted.
        self._unsaved: set[str] = set()

    def read(self, path: str) -> bytes | None:
        if path in self._files:
            pieces = self._files[path]
            return None if pieces is None else b"".join(pieces)
        return self._base.read(path) if self._base else None

    def files_under(self, folder: str) -> list[str]:
        ours = [path.removeprefix(f"{folder}/") for path in self._files if path.startswith(f"{folder}/")]
        theirs = self._base.files_under(folder) if self._base else []
        return sorted(file for file in {*ours, *theirs} if self._files.get(f"{folder}/{file}", []) is not None)

    def write(self, path: str, content: bytes) -> None:
        self._files[path] = [content]
        self._unsaved.add(path)

    def append(self, path: str, content: bytes) -> None:
        self._unsaved.add(path)
        if pieces := self._files.get(path):
            pieces.append(content)
        else:
            self._files[path] = [self.read(path) or b"", content]

    def delete(self, path: str) -> None:
        self._files[path] = None

    def lease(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def copy_to(self, store: Store) -> None:
        for path, pieces in self._files.items():
            if pieces is None:
                store.delete(path)
            else:
                store.write(path, b"".join(pieces))

    def save(self, root: Path) -> None:
        """Writes out what has changed since the last save."""
        for folder in {path.rpartition("/")[0] for path in self._unsaved}:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for path in self._unsaved:
            if (pieces := self._files[path]) is not None:
                (root / path).write_bytes(b"".join(pieces))
        self._unsaved.clear()


class ScratchStore(MemoryStore):
    """A store whose writes are thrown away. It still takes the real store's lease whenever git can grant it."""

    def __init__(self, real: Store) -> None:
        super().__init__(real)
        self._real, self._is_leased = real, False

    @contextmanager
    def lease(self, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            # If git cannot grant the lease, the run goes on. Fixed order ids and the broker's checks still prevent a
            # double order.
            with suppress(NotStored):
                stack.enter_context(self._real.lease(name))
                self._is_leased = True
            yield

    def refresh(self) -> None:
        if self._is_leased:
            with suppress(NotStored):
                self._real.refresh()

    def check_lease(self) -> None:
        if self._is_leased:
            self._real.check_lease()
