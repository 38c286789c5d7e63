"""What has been said and what is waiting, in one committed file, so that a fresh clone knows it without a request.

It is written under a lease of its own and apart from the ledger, so publishing never waits for trading or delays it.
"""

import logging
from collections.abc import Iterable
from datetime import date, datetime
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from bot.core.notify import Span
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import UNREADABLE, indented
from bot.reports.picture import Sketch
from bot.reports.telegram import Line, split

log = logging.getLogger(__name__)

MOST_MESSAGES = 20  # What Telegram lets a bot send to a group in a minute.


class QueuedMessage(Struct):
    number: int
    spans: list[Span]
    doubts: int = 0  # How often it was sent with no answer.
    chart: Sketch | None = None  # The text is then its caption. New in version 2.


class Review(Struct):
    pull: int  # 0 when the plan expired before it could be offered.
    settled: bool = False


class FailedRun(Struct):
    causes: list[str]
    run_url: str
    seq: int  # The ledger's length at the failure.
    day: date
    tries: int  # The runs of that day, outside market hours, that failed and got no further.


class Outbox(Struct, omit_defaults=True):
    version: Literal[1, 2]
    told: int = 0  # The last ledger event that has been made into messages.
    told_at: datetime | None = None  # Its time.
    numbered: int = 0
    messages: list[QueuedMessage] = field(default_factory=list, name="letters")
    dropped: int = 0
    said_on: dict[str, date] = field(default_factory=dict)  # Today's complaints, by fingerprint.
    failure: FailedRun | None = None
    posted: int = 0  # The last ledger event that GitHub shows.
    plans: dict[str, str] = field(default_factory=dict)  # Plan id to the fingerprint of its comment.
    incidents: dict[str, str] = field(default_factory=dict)  # Code to the fingerprint of its issue.
    reviews: dict[str, Review] = field(default_factory=dict)  # By plan id.
    calendar: str = ""  # The fingerprint of the dates last proposed.

    def enqueue(self, lines: Iterable[Line], chart: Sketch | None = None) -> None:
        for spans in split(lines):
            self.numbered += 1
            self.messages.append(QueuedMessage(self.numbered, spans, chart=chart))
        self.dropped += len(self.messages[:-MOST_MESSAGES])
        del self.messages[:-MOST_MESSAGES]


def fingerprint(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16] if text else ""


def read_outbox(store: Store, profile: str) -> Outbox:
    """A damaged file counts as none. That repeats a few days' messages, and GitHub's are found by their markers."""
    content = store.read(_path(profile))
    try:
        return msgspec.json.decode(content, type=Outbox) if content else Outbox(2)
    except UNREADABLE as error:
        log.warning("%s is damaged (%s), and is started afresh.", _path(profile), error)
        return Outbox(2)


def write_outbox(store: Store, profile: str, outbox: Outbox) -> None:
    store.write(_path(profile), indented(replace(outbox, version=2)))


def _path(profile: str) -> str:
    return f"{profile_path(profile, 'outbox')}/outbox.json"
