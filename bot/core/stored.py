"""JSON files that only the bot writes. The version is read first, so a newer file never reads as damaged."""

from codecs import BOM_UTF8
from hashlib import sha256
from typing import TypeVar

import msgspec

from bot.core.errors import BadInput, Problem

# Every error that decoding a damaged file can raise. Deep nesting exhausts the stack, even in a skipped field.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Shape = TypeVar("Shape", bound=msgspec.Struct)


class Versioned(msgspec.Struct):
    v: int


def read_stored(shape: type[Shape], version: int, content: bytes, path: str) -> Shape:
    """Reads any version up to `version`, so `shape` must give a default to each field that a later one added."""
    content = content.removeprefix(BOM_UTF8)
    try:
        if not 1 <= (found := msgspec.json.decode(content, type=Versioned).v) <= version:
            raise BadInput(Problem(path, 0, f"the file has format version {found}", "Upgrade Bullpen."))
        return msgspec.json.decode(content, type=shape)
    except UNREADABLE as error:
        raise damaged(path, str(error)) from None


def damaged(path: str, cause: str) -> BadInput:
    return BadInput(Problem(path, 0, f"the file is damaged ({cause})", "Restore it from git history."))


def indented(value: msgspec.Struct) -> bytes:
    """Encodes JSON with a line for each field, so that a commit's diff can be read."""
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def content_hash(content: bytes) -> str:
    """Hashes a JSON file's content, ignoring indentation and line endings."""
    return sha256(msgspec.json.format(content.removeprefix(BOM_UTF8), indent=-1)).hexdigest()
