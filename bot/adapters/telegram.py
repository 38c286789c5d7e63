"""The messenger on Telegram, through python-telegram-bot, which is imported only when a request is made.

The library puts the token in its logs and in some errors, so the logs are silenced and no error of its is passed on.
"""

from __future__ import annotations

import html
import logging
import random
import warnings
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from bot.adapters.secrets import REDACTED, redact, require, secret
from bot.core.errors import BullpenError, OutcomeUnknown, Rejected, Unavailable
from bot.core.notify import TELEGRAM, ChatMessage, Span
from bot.core.ports import Clock

if TYPE_CHECKING:
    from telegram import Bot, Message
    from telegram.error import TelegramError

Answer = TypeVar("Answer")

NAMES = ("TELEGRAM_BOT_TOKEN", "TELEGRAM_CHAT_ID")
PAGE = 100  # The most updates that Telegram hands out at once.
PATIENCE_S = 30.0  # The most that one run waits on Telegram's rate limits. The next run sends the rest.
# Telegram answers overlapping reads within 3 s with a conflict, as when several profiles run at once. A run then waits
# a random time in this range, so that the runs stop colliding.
CONFLICT_WAIT_S = (3.1, 6.0)
CONFLICT_RETRIES = 2


def telegram_from(clock: Clock) -> Telegram | None:
    """The Telegram client, or None if neither of its secrets is set. Raises BadSecrets if only one is."""
    if not any(secret(name) for name in NAMES):
        return None
    token, chat = require(NAMES)
    return Telegram(token, chat, clock)


class Telegram:
    name = TELEGRAM

    def __init__(self, token: str, chat: str, clock: Clock) -> None:
        self._token, self._chat, self._clock = token, chat, clock
        self._patience_s = PATIENCE_S

    def send(self, spans: Sequence[Span], picture: bytes | None = None) -> None:
        from telegram.error import BadRequest

        texts = [(redact(span.text), span.style) for span in spans]
        markup = "".join(f"<{tag}>{html.escape(text)}</{tag}>" if tag else html.escape(text) for text, tag in texts)

        async def post(bot: Bot, text: str, mode: str | None) -> None:
            if picture:
                await bot.send_photo(self._chat, picture, text, parse_mode=mode, filename="chart.png")
            else:
                await bot.send_message(self._chat, text, parse_mode=mode, disable_web_page_preview=True)

        async def deliver(bot: Bot) -> None:
            try:
                await post(bot, markup, "HTML")
            except BadRequest as error:
                if "entit" not in error.message.lower():
                    raise
                await post(bot, "".join(text for text, _ in texts), None)

        self._call(deliver)

    def waiting(self, after: int | None = None) -> tuple[list[int], list[ChatMessage]]:
        """A page of update ids, and the owner's messages among them. Telegram discards all updates up to `after`."""

        async def read(bot: Bot) -> tuple[list[int], list[ChatMessage]]:
            offset = None if after is None else after + 1
            updates = await bot.get_updates(offset, PAGE, timeout=0, allowed_updates=["message", "edited_message"])
            sent = [(each, message) for each in updates if (message := each.message or each.edited_message)]
            here = [(each, message) for each, message in sent if str(message.chat.id) == self._chat]
            owner = await _owner(bot, here[0][1]) if here else None
            return [each.update_id for each in updates], [
                ChatMessage(
                    update_id=each.update_id,
                    id=message.message_id,
                    text=message.text or "",
                    # The sender's real name is not used, as it would reach a repository that may be public.
                    author="Telegram",
                    at=message.date,
                    is_edit=each.edited_message is not None,
                    is_forwarded=message.forward_origin is not None,
                )
                for each, message in here
                if message.from_user and message.from_user.id == owner
            ]

        return self._call(read)

    def is_me(self, name: str) -> bool:
        """Whether a command addressed as `/command@name` is for this bot. An empty name always is."""
        return not name or name.lower() == (self._call(lambda bot: bot.get_me()).username or "").lower()

    def check(self) -> str:
        async def ask(bot: Bot) -> str:
            me, chat = await bot.get_me(), await bot.get_chat(self._chat)
            return f"@{me.username} can reach its {chat.type} chat"

        return self._call(ask)

    def _call(self, action: Callable[[Bot], Awaitable[Answer]]) -> Answer:
        import asyncio

        from telegram import Bot
        from telegram.error import Conflict, RetryAfter, TelegramError
        from telegram.request import HTTPXRequest

        for name in ("httpx", "httpcore", "telegram"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

        async def connected() -> Answer:
            async with HTTPXRequest(read_timeout=10) as request:
                return await action(Bot(self._token, request=request, get_updates_request=request))

        # The library warns that `retry_after` will change from seconds to a timedelta. `_wait` handles both.
        warnings.filterwarnings("ignore", message=".*`retry_after`")
        conflicts = 0
        while True:
            try:
                return asyncio.run(connected())
            except RetryAfter as limit:
                self._wait(limit.retry_after)
            except TelegramError as error:
                explained = self._explained(error)
                is_passing = isinstance(error, Conflict) and isinstance(explained, Unavailable)
                if not is_passing or conflicts == CONFLICT_RETRIES:
                    raise explained from None
                conflicts += 1
                self._clock.sleep(random.uniform(*CONFLICT_WAIT_S))
            except (LookupError, TypeError, ValueError) as error:
                raise OutcomeUnknown(f"Telegram's answer could not be read ({type(error).__name__})") from None

    def _wait(self, asked: int | timedelta) -> None:
        seconds = max(1.0, asked.total_seconds() if isinstance(asked, timedelta) else asked)
        if seconds > self._patience_s:
            raise Unavailable(f"Telegram asks for a pause of {seconds:.0f} s") from None
        self._patience_s -= seconds
        self._clock.sleep(seconds)

    def _explained(self, error: TelegramError) -> BullpenError:
        import httpx
        from telegram.error import BadRequest, ChatMigrated, Conflict, Forbidden, InvalidToken

        if isinstance(error, InvalidToken):
            return Rejected("Telegram does not know TELEGRAM_BOT_TOKEN. Copy it again from @BotFather.")
        if isinstance(error, Conflict):
            if "webhook" in error.message.lower():
                return Rejected("The bot has a webhook, which takes its messages. Give the desk a bot of its own.")
            return Unavailable("Another program was reading the bot's messages")
        if isinstance(error, ChatMigrated):
            return Rejected("The group has become a supergroup, with a new id. Put that in TELEGRAM_CHAT_ID.")
        if isinstance(error, BadRequest | Forbidden):
            said = redact(error.message.replace(self._token, REDACTED))[:200].rstrip(".")
            return Rejected(f"Telegram refused: {said}. Check TELEGRAM_CHAT_ID, and press Start in the bot's chat.")
        cause = type(error.__cause__ or error).__name__
        if isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return Unavailable(f"Telegram could not be reached ({cause})")
        return OutcomeUnknown(f"Telegram did not confirm ({cause})")


async def _owner(bot: Bot, message: Message) -> int | None:
    """The user id that may give commands: the other party of a private chat, or the creator of a group."""
    if message.chat.type == "private":
        return message.chat.id
    admins = await bot.get_chat_administrators(message.chat.id)
    return next((each.user.id for each in admins if each.status == "creator"), None)
