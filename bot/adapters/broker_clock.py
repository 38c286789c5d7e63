"""The broker's time, kept as this host's clock plus an offset, so that a wrong host clock causes no wrong trade."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from bot.adapters.clocks import SystemClock
from bot.adapters.stores.folder import read_file, replace_file
from bot.core.errors import NotStored, Unavailable
from bot.core.stored import UNREADABLE

# A saved clock offset is trusted this long: enough for a run's later steps, too short for the host to drift.
OFFSET_LIFE = timedelta(hours=6)
# A slower reply from the broker's clock is discarded, since its time could be staler than a lease's margin allows.
SLOWEST_ANSWER = timedelta(seconds=15)
TRIES = 3


class _Reading(msgspec.Struct, frozen=True):
    version: Literal[1]
    host_time: datetime
    offset_s: float


class BrokerClock:
    """Starts from the clock offset that an earlier step saved, since not every step has the broker's keys."""

    def __init__(self, root: Path) -> None:
        self._host, self._file = SystemClock(), root / ".bullpen" / "clock.json"
        self.offset = timedelta()
        # Called before each sleep. The desk uses it to renew its lease while waiting for a fill or a rate limit.
        self.while_waiting: Callable[[], None] = lambda: None
        with suppress(*UNREADABLE):  # A missing or damaged file leaves the offset at zero until the broker is asked.
            left = msgspec.json.decode(read_file(self._file) or b"", type=_Reading)
            if abs(self._host.now() - left.host_time) < OFFSET_LIFE:
                self.offset = timedelta(seconds=left.offset_s)

    def now(self) -> datetime:
        return self._host.now() + self.offset

    def sleep(self, seconds: float) -> None:
        self.while_waiting()
        self._host.sleep(seconds)

    def learn(self, ask_broker: Callable[[], datetime]) -> None:
        """Measures the offset. Our time lags the broker's a little, so nothing is early. Raises Unavailable."""
        for _ in range(TRIES):
            asked_at, brokers_time, host_time = self._host.now(), ask_broker(), self._host.now()
            if abs(host_time - asked_at) <= SLOWEST_ANSWER:
                break
        else:
            raise Unavailable("The broker's clock answers too slowly to go by")
        self.offset = brokers_time - host_time
        # Failing to save the offset is harmless: each step that trades asks the broker again.
        with suppress(NotStored):
            replace_file(self._file, msgspec.json.encode(_Reading(1, host_time, self.offset.total_seconds())))
