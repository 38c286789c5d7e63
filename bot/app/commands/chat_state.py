"""Passes the outcome of reading Telegram to the run's later steps, through a file that is never committed."""

from contextlib import suppress
from pathlib import Path

from bot.adapters.stores.folder import read_file, replace_file
from bot.core.errors import NotStored
from bot.core.notify import ChatState


def chat_state(root: Path) -> ChatState:
    content = read_file(_file(root))
    return next((state for state in ChatState if state.name.encode() == content), ChatState.READ)


def set_chat_state(root: Path, state: ChatState) -> None:
    if state is not chat_state(root):
        with suppress(NotStored):  # Ignoring this is safe: a run that cannot write files cannot buy either.
            replace_file(_file(root), state.name.encode())


def _file(root: Path) -> Path:
    return root / ".bullpen" / "chat-state"
