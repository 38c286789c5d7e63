"""A run of GitHub Actions: the event that started it, and the files through which a step hands things on."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from bot.adapters.secrets import redact
from bot.core.errors import BadInput
from bot.core.stored import UNREADABLE

Event = TypeVar("Event")


def read_event(shape: type[Event]) -> Event:
    if not (path := os.environ.get("GITHUB_EVENT_PATH")):
        raise BadInput("GITHUB_EVENT_PATH is not set. This command is a step of a workflow.")
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=shape)
    except UNREADABLE as error:
        raise BadInput(f"The workflow's event is not of the kind that this step is for: {error}") from None


def set_output(name: str, line: str) -> None:
    _append("GITHUB_OUTPUT", f"{name}={line}")


def add_to_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", redact(markdown))


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text + "\n")
