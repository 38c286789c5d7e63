"""One run as a process: `runner CLONE NAME SECONDS_AHEAD ACTION`. It adds a line that counts those before it."""

import os
import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from bot.core.errors import LeaseBusy, LeaseLost
from tests.adapters.stores.desk import LEDGER, store_at


class FastClock:
    """Real time, some way ahead, with shorter pauses between polls."""

    def __init__(self, ahead_s):
        self.ahead_s = ahead_s

    def now(self):
        return datetime.fromtimestamp(time.time() + self.ahead_s, UTC)

    def sleep(self, seconds):
        time.sleep(seconds / 10)


def run(clone, name, ahead_s, action):
    store = store_at(Path(clone), clock=FastClock(float(ahead_s)))
    store.refresh()
    with store.lease("account"):
        store.append(LEDGER, f"{len(store.read(LEDGER).splitlines())} {name}\n".encode())
        if action != "finish":
            os.kill(os.getpid(), getattr(signal, action))
        store.commit(f"Record {name}")


if __name__ == "__main__":
    try:
        run(*sys.argv[1:])
    except (LeaseBusy, LeaseLost) as error:
        print(type(error).__name__)
