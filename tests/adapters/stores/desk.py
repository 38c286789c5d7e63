"""The small desk that the store tests share."""

from datetime import UTC, datetime

from bot.adapters.clocks import SimulatedClock
from bot.adapters.stores.git import open_store

START = datetime(2027, 1, 4, 15, tzinfo=UTC)
CONTROL = "memory/control.md"
LEDGER = "memory/cautious/ledger/2027-01.jsonl"
POLICY = "policy/profiles/cautious.toml"
LIMITS = "position = 20\n\n\n\norder = 15\n"
FILES = {CONTROL: "STATUS: ACTIVE\n", LEDGER: "0\n", POLICY: LIMITS, "README.md": "A desk\n"}


def store_at(root, *paths, clock=None):
    return open_store(root, clock or SimulatedClock(START), paths or ["memory/cautious/"])


def record(store, line, path=LEDGER, lease="account"):
    """One whole run that adds a line."""
    store.refresh()
    with store.lease(lease):
        store.append(path, f"{line}\n".encode())
        store.commit(f"Record {line}")
