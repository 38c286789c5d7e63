"""The ledger's lines. Each ends with a hash of itself and of the line before, so no change goes unseen."""

from collections.abc import Iterator
from hashlib import sha256

import msgspec

from bot.core.errors import BadInput, Problem
from bot.core.events import Entry
from bot.core.stored import UNREADABLE
from bot.ledger.upgrade import upgraded

VERSION = 3  # One chain can hold lines of every version. `upgraded` brings the older ones up to date as they are read.
RESTORE = "Restore the file from git history; a correction is a new event, never an edit."
_SEAL_LENGTH = len(b',"hash":""}') + 64

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Entry).decode


class Head(msgspec.Struct, frozen=True):
    """The last line's number and hash. It is also stored in head.json, to detect lines dropped from the end."""

    v: int = VERSION
    seq: int = 0
    hash: str = ""


def seal(entry: Entry, previous: str) -> tuple[bytes, str]:
    """Returns the entry encoded as a line, and that line's hash."""
    body = _encode(entry)[:-1]
    digest = sha256(previous.encode() + body).hexdigest()
    return b'%b,"hash":"%b"}\n' % (body, digest.encode()), digest


def read_unchecked(content: bytes, file: str) -> list[Entry]:
    """Decodes one month's lines without checking their hashes, which would need all the earlier months."""
    try:
        entries = [_decode(line) for line in content.splitlines() if line]
        return [entry if entry.v == VERSION else upgraded(entry) for entry in entries]
    except UNREADABLE:
        raise BadInput(Problem(file, 0, "a line is not a known event", RESTORE)) from None


def read_lines(content: bytes, file: str, head: Head) -> Iterator[tuple[int, Entry, Head]]:
    """Checks each line, and yields its number, its entry and the new head. The first line must follow `head`."""
    for number, line in enumerate(content.splitlines(), 1):
        if not line:
            continue
        try:
            entry = _decode(line)
        except msgspec.ValidationError as error:
            remedy = f"If a newer Bullpen wrote it, upgrade. Otherwise: {RESTORE}"
            raise BadInput(Problem(file, number, f"the line is not a known event ({error})", remedy)) from None
        except UNREADABLE:
            raise BadInput(Problem(file, number, "the line is cut off or is not JSON", RESTORE)) from None
        digest = sha256(head.hash.encode() + line[:-_SEAL_LENGTH]).hexdigest()
        if not 1 <= entry.v <= VERSION:
            raise BadInput(Problem(file, number, f"the line has format version {entry.v}", "Upgrade Bullpen."))
        if entry.seq != head.seq + 1:
            cause = f"event {entry.seq} follows event {head.seq}, so a line was dropped or moved"
            raise BadInput(Problem(file, number, cause, RESTORE))
        if not line.endswith(b',"hash":"%b"}' % digest.encode()):
            raise BadInput(Problem(file, number, "the line does not match its hash, so it was edited", RESTORE))
        head = Head(entry.v, entry.seq, digest)
        yield number, entry if entry.v == VERSION else upgraded(entry), head
