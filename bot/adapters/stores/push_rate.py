"""Keeps a clone to the six pushes a minute that GitHub advises. A push that protects or sells never waits."""

from contextlib import suppress
from pathlib import Path

from bot.adapters.stores.folder import read_file, replace_file
from bot.core.errors import NotStored
from bot.core.ports import Clock

PUSHES_A_MINUTE = 6
_MINUTE_S = 60


class PushRate:
    """Counts recent pushes. Their times are kept in a file, since each step of a run is a separate process."""

    def __init__(self, file: Path, clock: Clock) -> None:
        self._file, self._clock = file, clock

    def count(self) -> None:
        times = [*self._recent(), self._clock.now().timestamp()]
        with suppress(NotStored):
            replace_file(self._file, " ".join(map(str, times)).encode())

    def wait_s(self, pushes: int) -> float:
        """The seconds to wait until this many more pushes fit within the per-minute limit."""
        recent = self._recent()
        if (excess := len(recent) + pushes - PUSHES_A_MINUTE) <= 0:
            return 0
        return recent[excess - 1] + _MINUTE_S - self._clock.now().timestamp()

    def _recent(self) -> list[float]:
        now = self._clock.now().timestamp()
        try:
            return sorted(at for at in map(float, (read_file(self._file) or b"").split()) if 0 <= now - at < _MINUTE_S)
        except ValueError:
            return []
