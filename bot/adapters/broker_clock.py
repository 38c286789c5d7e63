"""The broker's time, as this host's clock plus an offset, so that a host that is wrong cannot cause a wrong trade."""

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

# Long enough for the later steps of a run, and short enough that a host's clock is rarely set in between.
OFFSET_LIFE = timedelta(hours=6)
# An older answer, as after the host was suspended, could put us further behind than a lease's margin allows.
SLOWEST_ANSWER = timedelta(seconds=15)
TRIES = 3


class _Reading(msgspec.Struct, frozen=True):
    version: Literal[1]
    host_time: datetime
    offset_s: float


class BrokerClock:
    """Starts from the offset that an earlier step left in the desk, since not every step has the broker's keys."""

    def __init__(self, root: Path) -> None:
        self._host, self._file = SystemClock(), root / ".bullpen" / "clock.json"
        self.offset = timedelta()
        # Every wait for a fill, a cancel or a rate limit comes through here, so this is where a lease is kept alive.
        self.while_waiting: Callable[[], None] = lambda: None
        with suppress(*UNREADABLE):  # The next reading replaces it.
            left = msgspec.json.decode(read_file(self._file) or b"", type=_Reading)
            if abs(self._host.now() - left.host_time) < OFFSET_LIFE:
                self.offset = timedelta(seconds=left.offset_s)

    def now(self) -> datetime:
        return self._host.now() + self.offset

    def sleep(self, seconds: float) -> None:
        self.while_waiting()
        self._host.sleep(seconds)

    def learn(self, ask_broker: Callable[[], datetime]) -> None:
        """Sets the offset. It lags by the reply's travel time, so nothing falls due early. Raises Unavailable."""
        for _ in range(TRIES):
            asked_at, brokers_time, host_time = self._host.now(), ask_broker(), self._host.now()
            if abs(host_time - asked_at) <= SLOWEST_ANSWER:
                break
        else:
            raise Unavailable("The broker's clock answers too slowly to go by")
        self.offset = brokers_time - host_time
        with suppress(NotStored):  # A lost offset is harmless: a step that can trade asks the broker.
            replace_file(self._file, msgspec.json.encode(_Reading(1, host_time, self.offset.total_seconds())))
