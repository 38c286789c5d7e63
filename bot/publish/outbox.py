"""What has been said and what is waiting, in one committed file, so that a fresh clone knows it without a request.

It is written under a lease of its own and apart from the ledger, so publishing never waits for trading or delays it.
"""

import logging
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from hashlib import sha256
from typing import Final, Literal

import msgspec
from msgspec import Struct, field

from bot.core.notify import TELEGRAM, Span
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import UNREADABLE, indented
from bot.reports.picture import Sketch
from bot.reports.telegram import Line, split

log = logging.getLogger(__name__)

VERSION: Final = 3
MOST_MESSAGES = 20  # What Telegram lets a bot send to a group in a minute.


class QueuedMessage(Struct):
    number: int
    spans: list[Span]
    chart: Sketch | None = None  # The text is then its caption. New in version 2.


class Delivery(Struct, omit_defaults=True):
    """How far one channel has come through the numbered messages."""

    arrived: int  # The number of the last message that arrived.
    abandoned: int = -1  # The number of the last message that was given up.
    doubts: int = 0  # How often the next message was sent with no answer.
    failing_since: datetime | None = None

    def awaits(self, message: QueuedMessage) -> bool:
        return message.number > max(self.arrived, self.abandoned)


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
    version: Literal[1, 2, 3]
    told: int = 0  # The last ledger event that has been made into messages.
    told_at: datetime | None = None  # Its time.
    numbered: int = 0
    messages: list[QueuedMessage] = field(default_factory=list, name="letters")
    deliveries: dict[str, Delivery] = field(default_factory=dict)  # By channel.
    dropped: int = 0  # Only versions 1 and 2 count here the messages that Telegram has missed.
    said_on: dict[str, date] = field(default_factory=dict)  # Today's complaints, by fingerprint.
    failure: FailedRun | None = None
    posted: int = 0  # The last ledger event that GitHub shows.
    plans: dict[str, str] = field(default_factory=dict)  # Plan id to the fingerprint of its comment.
    incidents: dict[str, str] = field(default_factory=dict)  # Code to the fingerprint of its issue.
    reviews: dict[str, Review] = field(default_factory=dict)  # By plan id.
    calendar: str = ""  # The fingerprint of the dates last proposed.

    def __post_init__(self) -> None:
        if self.version < VERSION and self.numbered:
            self.deliveries = {TELEGRAM: Delivery(self.numbered - len(self.messages) - self.dropped)}
        self.version, self.dropped = VERSION, 0

    def deliver_to(self, channels: Sequence[str]) -> None:
        """A channel that is new gets the messages from now on, and one that is gone is no longer waited for."""
        self.deliveries = {name: self.deliveries.get(name) or Delivery(self.numbered) for name in channels}
        self.forget_delivered()

    def forget_delivered(self) -> None:
        deliveries = self.deliveries.values()
        self.messages = [message for message in self.messages if any(each.awaits(message) for each in deliveries)]

    def enqueue(self, lines: Iterable[Line], chart: Sketch | None = None) -> None:
        for spans in split(lines):
            self.numbered += 1
            self.messages.append(QueuedMessage(self.numbered, spans, chart=chart))
        del self.messages[:-MOST_MESSAGES]


def fingerprint(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16] if text else ""


def read_outbox(store: Store, profile: str) -> Outbox:
    """A damaged file counts as none. That repeats a few days' messages, and GitHub's are found by their markers."""
    content = store.read(_path(profile))
    try:
        return msgspec.json.decode(content, type=Outbox) if content else Outbox(VERSION)
    except UNREADABLE as error:
        log.warning("%s is damaged (%s), and is started afresh.", _path(profile), error)
        return Outbox(VERSION)


def write_outbox(store: Store, profile: str, outbox: Outbox) -> None:
    store.write(_path(profile), indented(outbox))


def _path(profile: str) -> str:
    return f"{profile_path(profile, 'outbox')}/outbox.json"
