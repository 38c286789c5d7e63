"""The record of Telegram commands already obeyed, and of unsent replies. It is committed with a command's changes."""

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
REMEMBER = timedelta(days=3)  # How long an obeyed message's id is remembered. Telegram keeps a message for one day.


class Inbox(Struct):
    v: int = VERSION
    # The ids of the updates already handled. The highest alone would not do: Telegram renumbers after a quiet week.
    heard: dict[int, datetime] = field(default_factory=dict)
    replies: Outbox = field(default_factory=lambda: Outbox(3))

    def __post_init__(self) -> None:
        self.replies.deliver_to([TELEGRAM])

    def note(self, update_id: int, now: datetime) -> None:
        self.heard = {each: at for each, at in self.heard.items() if at > now - REMEMBER} | {update_id: now}


def read_inbox(content: bytes | None) -> Inbox:
    """Parses the inbox. A damaged file counts as empty, since it must not keep a `/halt` from being obeyed."""
    try:
        return read_stored(Inbox, VERSION, content, INBOX_PATH) if content else Inbox()
    except BadInput as error:
        log.warning("%s", error)
        return Inbox()
