"""Keeps the valid first part of a damaged ledger, so that the broker's history can bring the book up to date."""

import re

import msgspec

from bot.core.events import AccountOpened, OwnerHolds
from bot.core.ports import Store
from bot.ledger.book import Book
from bot.ledger.chain import Head, read_lines
from bot.ledger.history import History
from bot.ledger.replay import apply


def drop_damage(scratch: Store, profile: str) -> bool:
    """Cuts the ledger off before its first bad line, and says whether it had one. The store must be a throwaway."""
    history = History(scratch, profile)
    try:
        history.recent()
    except Exception:  # A line can be well formed and still make no sense to the replay.
        _cut_off(history)
        return True
    return False


def _cut_off(history: History) -> None:
    store, book, head, broken = history.store, Book(), Head(), False
    is_opening = True
    for month in history.months():
        path, sound = history.month_path(month), list[bytes]()
        if not broken and re.fullmatch(r"\d{4}-\d\d", month):
            try:
                content = store.read(path) or b""
                lines = content.splitlines()
                for number, entry, after in read_lines(content, path, head):
                    apply(book, entry)
                    sound.append(lines[number - 1] + b"\n")
                    head = after
                    is_opening &= isinstance(entry.event, AccountOpened | OwnerHolds)
            except Exception:
                broken = True
        # Damage among the opening lines discards them all, or the owner's shares could be taken for the desk's.
        if is_opening:
            sound, head = [], Head()
        if sound:
            store.write(path, b"".join(sound))
        else:
            store.delete(path)
    store.delete(history.checkpoint_path)
    store.write(history.head_path, msgspec.json.encode(head))
