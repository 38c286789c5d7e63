"""The method notes in memory/reference/. A note is read only while it matches its pin, and only ever as prose."""

import hashlib
import json
import textwrap
import tomllib
from collections.abc import Mapping
from typing import Literal

import msgspec

from bot.core.errors import BadInput, Problem, attempt
from bot.core.paths import REFERENCE
from bot.core.ports import Store

PINS = f"{REFERENCE}/pins.toml"
MAX_NOTES = 20
MAX_NOTE_BYTES = 200_000
MAX_PINS_BYTES = 8_000
DIGEST_CHARS = 1200


class _Pins(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    notes: dict[str, str] = {}


def read_notes(store: Store) -> tuple[dict[str, str], list[Problem]]:
    """The notes that match their pins, and what is wrong with the others."""
    try:
        pins, names = read_pins(store), note_names(store)
    except BadInput as error:
        return {}, error.problems
    notes = {}
    gone = "Restore it, or run `bullpen pin` to drop its pin."
    problems = [
        Problem(f"{REFERENCE}/{name}", 0, "it is pinned but missing", gone) for name in pins if name not in names
    ]
    for name in names:
        if (text := attempt(problems, note_text, store, name)) is None:
            continue
        if pins.get(name) == pin_of(text):
            notes[name] = text
        else:
            cause = "it has changed since it was pinned" if name in pins else "it is not pinned"
            remedy = f"If you trust it, run `bullpen pin`, or put this line in {PINS}: {_line(name, pin_of(text))}"
            problems.append(Problem(f"{REFERENCE}/{name}", 0, f"{cause}, so it is not read", remedy))
    return notes, problems


def digest_of(notes: Mapping[str, str]) -> str:
    """Returns each note's first paragraph, cut to an equal share of a fixed length, so the prompt cannot grow."""
    lines = []
    for name, text in notes.items():
        body = "\n".join(line for line in text.splitlines() if not line.startswith("#")).strip()
        opening = body.split("\n\n")[0][:DIGEST_CHARS]
        lines.append(textwrap.shorten(f"{name}: {opening}", DIGEST_CHARS // len(notes) - 1, placeholder="…"))
    return "\n".join(lines)


def note_names(store: Store) -> list[str]:
    names = [name for name in store.names(REFERENCE) if f"{REFERENCE}/{name}" != PINS]
    if len(names) > MAX_NOTES:
        raise BadInput(
            Problem(REFERENCE, 0, f"there are {len(names)} notes, over the limit of {MAX_NOTES}", "Join some.")
        )
    return names


def note_text(store: Store, name: str) -> str:
    """Returns a note's text, which is the same whatever line endings, trailing spaces or encoding it was saved with."""
    path = f"{REFERENCE}/{name}"
    content = store.read(path) or b""
    if len(content) > MAX_NOTE_BYTES:
        raise BadInput(Problem(path, 0, f"the note is over the limit of {MAX_NOTE_BYTES:,} bytes", "Shorten it."))
    try:
        return _text(content)
    except UnicodeDecodeError:
        raise BadInput(Problem(path, 0, "not UTF-8 text", "Save it as UTF-8 text, or remove it.")) from None


def pin_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_pins(store: Store) -> dict[str, str]:
    if (content := store.read(PINS)) is None:
        return {}
    remedy = "Mend it, or delete it and run `bullpen pin`."
    if len(content) > MAX_PINS_BYTES:
        raise BadInput(Problem(PINS, 0, f"the file is over the limit of {MAX_PINS_BYTES:,} bytes", remedy))
    try:
        return msgspec.convert(tomllib.loads(_text(content)), _Pins).notes
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInput(Problem(PINS, 0, f"the pins cannot be read: {error}", remedy)) from None


def write_pins(store: Store, pins: Mapping[str, str]) -> None:
    head = ["# A note is read only while it matches its line here. `bullpen pin` writes this file.", "version = 1"]
    lines = [*head, "", "[notes]", *(_line(name, pin) for name, pin in pins.items()), ""]
    store.write(PINS, "\n".join(lines).encode())


def _text(content: bytes) -> str:
    return "\n".join(line.rstrip() for line in content.decode(json.detect_encoding(content)).splitlines()).strip()


def _line(name: str, pin: str) -> str:
    return f'{json.dumps(name, ensure_ascii=False)} = "{pin}"'
