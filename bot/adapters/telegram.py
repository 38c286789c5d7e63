"""The messenger on Telegram, through python-telegram-bot, which is imported only when something is sent.

The library puts the token in its logs and in some errors, so the logs are silenced and no error of its is passed on.
"""

from __future__ import annotations

import html
import logging
import os
import warnings
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from bot.adapters.secrets import REDACTED, redact, require, secret
from bot.core.errors import BullpenError, OutcomeUnknown, Rejected, Unavailable
from bot.core.notify import Span
from bot.core.ports import Clock

if TYPE_CHECKING:
    from telegram import Bot
    from telegram.error import TelegramError

Answer = TypeVar("Answer")

NAMES = ("TELEGRAM_BOT_TOKEN", "TELEGRAM_CHAT_ID")
PATIENCE_S = 30.0  # All that one run waits on rate limits. The next run sends the rest.


def telegram_from(clock: Clock, env: Mapping[str, str] = os.environ) -> Telegram | None:
    """None when alerts are off. Raises BadSecrets when only one of the two secrets is set."""
    if not any(secret(name, env) for name in NAMES):
        return None
    token, chat = require(NAMES, env)
    return Telegram(token, chat, clock)


class Telegram:
    def __init__(self, token: str, chat: str, clock: Clock) -> None:
        self._token, self._chat, self._clock = token, chat, clock
        self._patience_s = PATIENCE_S

    def send(self, spans: Sequence[Span]) -> None:
        from telegram.error import BadRequest

        texts = [(redact(span.text), span.style) for span in spans]
        markup = "".join(f"<{tag}>{html.escape(text)}</{tag}>" if tag else html.escape(text) for text, tag in texts)

        async def deliver(bot: Bot) -> None:
            try:
                await bot.send_message(self._chat, markup, parse_mode="HTML", disable_web_page_preview=True)
            except BadRequest as error:
                if "entit" not in error.message.lower():
                    raise
                await bot.send_message(self._chat, "".join(text for text, _ in texts), disable_web_page_preview=True)

        self._call(deliver)

    def check(self) -> str:
        async def ask(bot: Bot) -> str:
            me, chat = await bot.get_me(), await bot.get_chat(self._chat)
            return f"@{me.username} can reach its {chat.type} chat"

        return self._call(ask)

    def _call(self, action: Callable[[Bot], Awaitable[Answer]]) -> Answer:
        import asyncio

        from telegram import Bot
        from telegram.error import RetryAfter, TelegramError
        from telegram.request import HTTPXRequest

        for name in ("httpx", "httpcore", "telegram"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

        async def connected() -> Answer:
            async with HTTPXRequest(read_timeout=10) as request:
                return await action(Bot(self._token, request=request, get_updates_request=request))

        # The library is moving `retry_after` from seconds to a timedelta, and both are handled.
        warnings.filterwarnings("ignore", message=".*`retry_after`")
        while True:
            try:
                return asyncio.run(connected())
            except RetryAfter as limit:
                self._wait(limit.retry_after)
            except TelegramError as error:
                raise self._explained(error) from None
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
        from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken

        if isinstance(error, InvalidToken):
            return Rejected("Telegram does not know TELEGRAM_BOT_TOKEN. Copy it again from @BotFather.")
        if isinstance(error, ChatMigrated):
            return Rejected("The group has become a supergroup, with a new id. Put that in TELEGRAM_CHAT_ID.")
        if isinstance(error, BadRequest | Forbidden):
            said = redact(error.message.replace(self._token, REDACTED))[:200].rstrip(".")
            return Rejected(f"Telegram refused: {said}. Check TELEGRAM_CHAT_ID, and press Start in the bot's chat.")
        cause = type(error.__cause__ or error).__name__
        if isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return Unavailable(f"Telegram could not be reached ({cause})")
        return OutcomeUnknown(f"Telegram did not confirm ({cause})")
