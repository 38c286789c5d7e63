"""The outbox: one committed file of what has been published and what waits, which a fresh clone can read offline.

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
MOST_MESSAGES = 20  # The most messages that wait, which is what Telegram lets a bot send to a group in a minute.


class QueuedMessage(Struct):
    number: int
    spans: list[Span]
    chart: Sketch | None = None  # A chart to send as a picture, with the text as its caption.


class Delivery(Struct, omit_defaults=True):
    """One channel's progress through the outbox's numbered messages."""

    arrived: int  # The number of the last message that arrived.
    abandoned: int = -1  # The number of the last message that was given up after repeated unanswered attempts.
    doubts: int = 0  # How many times the next message was sent without a confirmation.
    failing_since: datetime | None = None

    def awaits(self, message: QueuedMessage) -> bool:
        return message.number > max(self.arrived, self.abandoned)


class Review(Struct):
    pull: int  # The pull request's number, or 0 if the plan expired before one was opened.
    settled: bool = False


class FailedRun(Struct):
    causes: list[str]
    run_url: str
    seq: int  # The ledger's length at the failure.
    day: date
    tries: int  # How many runs failed that day, outside market hours, without adding to the ledger.


class Outbox(Struct, omit_defaults=True):
    version: Literal[1, 2, 3]
    told: int = 0  # The number of the last ledger event that has been turned into messages.
    # The time of the last ledger event or daily report that has been turned into messages.
    told_at: datetime | None = None
    numbered: int = 0
    messages: list[QueuedMessage] = field(default_factory=list, name="letters")
    deliveries: dict[str, Delivery] = field(default_factory=dict)  # Each channel's progress, by its name.
    dropped: int = 0  # The messages that Telegram missed. It is only read to upgrade files of versions 1 and 2.
    # The day on which each warning was sent, by the hash of its causes.
    said_on: dict[str, date] = field(default_factory=dict)
    failure: FailedRun | None = None
    posted: int = 0  # The number of the last ledger event that has been posted on GitHub.
    plans: dict[str, str] = field(default_factory=dict)  # The hash of each plan's GitHub comment, by plan id.
    # The hash of each incident's GitHub issue, by incident code.
    incidents: dict[str, str] = field(default_factory=dict)
    reviews: dict[str, Review] = field(default_factory=dict)  # The pull request of each plan under review, by plan id.
    calendar: str = ""  # The hash of the earnings calendar that was last proposed.

    def __post_init__(self) -> None:
        if self.version < VERSION and self.numbered:
            self.deliveries = {TELEGRAM: Delivery(self.numbered - len(self.messages) - self.dropped)}
        self.version, self.dropped = VERSION, 0

    def deliver_to(self, channels: Sequence[str]) -> None:
        """Sets the current channels. A new one gets only future messages, and a removed one is no longer awaited."""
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
    """A damaged outbox counts as empty. A few days' messages are then sent again, but GitHub gets no duplicates."""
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
