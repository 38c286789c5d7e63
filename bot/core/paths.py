"""Where a desk keeps things under `memory/`. docs/formats.md describes each file."""

from typing import Literal

MEMORY = "memory"
CONTROL_PATH = f"{MEMORY}/control.md"
REFERENCE = f"{MEMORY}/reference"  # The owner edits this folder and the switch. Only the bot writes the rest.
INBOX_PATH = f"{MEMORY}/telegram-chat/inbox.json"  # The hyphen keeps this folder's name from clashing with a profile's.
SHARED_FOLDER = f"{MEMORY}/shared"
SHARED_MODELS = f"{SHARED_FOLDER}/models"
SHARED_RESEARCH = f"{SHARED_FOLDER}/research"
LAST_HALT_PATH = f"{SHARED_FOLDER}/last-halt.json"
SWITCH_PATHS = (CONTROL_PATH, LAST_HALT_PATH)
WATCHLIST_PATH = "policy/watchlist.csv"  # An owner's command may write only this file and the switch's files.
WATCHLIST = "watch-list"  # The daily report's folder, outbox and lease go by this name, which no profile can have.

Folder = Literal["ledger", "journal", "packets", "plans", "pending", "lessons", "proposals", "shadows", "outbox"]
File = Literal[
    "backtest.json",
    "briefing.json",
    "broker.json",
    "earnings-feed.json",
    "last-profile.json",
    "last-switch.json",
    "score.json",
]


def profile_path(profile: str, part: Folder | File | None = None) -> str:
    """The profile's own folder, or something in it."""
    return f"{MEMORY}/{profile}/{part}" if part else f"{MEMORY}/{profile}"
