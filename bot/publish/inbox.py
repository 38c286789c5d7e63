"""Which Telegram messages have been obeyed, and the replies that wait. It is committed with what a command changed."""

import logging
from datetime import datetime, timedelta

from msgspec import Struct, field

from bot.core.errors import BadInput
from bot.core.notify import TELEGRAM
from bot.core.paths import INBOX_PATH
from bot.core.stored import read_stored
from bot.publish.outbox import Outbox

log = logging.getLogger(__name__)

VERSION = 1
REMEMBER = timedelta(days=3)  # Telegram keeps a message for one day.


class Inbox(Struct):
    v: int = VERSION
    # Each update's id is kept, since Telegram starts them afresh after a quiet week.
    heard: dict[int, datetime] = field(default_factory=dict)
    replies: Outbox = field(default_factory=lambda: Outbox(3))

    def __post_init__(self) -> None:
        self.replies.deliver_to([TELEGRAM])

    def note(self, update_id: int, now: datetime) -> None:
        self.heard = {each: at for each, at in self.heard.items() if at > now - REMEMBER} | {update_id: now}


def read_inbox(content: bytes | None) -> Inbox:
    """A damaged file counts as none, since it must not keep a halt from being heard."""
    try:
        return read_stored(Inbox, VERSION, content, INBOX_PATH) if content else Inbox()
    except BadInput as error:
        log.warning("%s", error)
        return Inbox()
