"""The channels of NOTIFY_URLS, such as Discord, Slack and e-mail, through Apprise, which is imported only when used.

An address is a secret, and Apprise and urllib3 log it. So their logs are silenced, and a channel is known only by its
service's name and its place in the list.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from bot.adapters.secrets import NOTIFY_URLS, notify_urls, redact
from bot.core.errors import Rejected, Unavailable
from bot.core.notify import Span

if TYPE_CHECKING:
    from apprise import NotifyBase

# A zero-width space after these characters keeps any service from reading a mention, such as @all or <!channel>.
_MENTION = re.compile(r"[@<](?!\u200b)")
# Matches the Markdown to escape for Discord, which Apprise does not do. Group 1 is a URL, which is left unescaped.
_DISCORD_MARKUP = re.compile(r"(https://\S+)|[\\`*_~|\[\]<]|^[>#-]")
_DISCORD_MARKS = {"b": "**", "i": "*"}


def channels_from() -> list[AppriseChannel]:
    return [AppriseChannel(url, place) for place, url in enumerate(notify_urls(), 1)]


class AppriseChannel:
    def __init__(self, url: str, place: int) -> None:
        self._url, self._place = url, place

    @property
    def name(self) -> str:
        return f"{self._service.service_name if self._service else 'Unknown'} (address {self._place})"

    def send(self, spans: Sequence[Span], picture: bytes | None = None) -> None:
        """Apprise does not say why a message failed, so every failure is treated as temporary."""
        from apprise import Apprise
        from apprise.attachment.memory import AttachMemory

        service = self._usable_service()
        is_discord = service.service_name == "Discord"
        safe = [Span(_MENTION.sub("\\g<0>\u200b", redact(span.text)), span.style) for span in spans]
        body = "".join(map(_for_discord if is_discord else _as_plain_text, safe))
        chart = AttachMemory(picture, "chart.png", "image/png") if picture and service.attachment_support else None
        subject = body.partition("\n")[0] if service.service_name == "E-Mail" else ""
        if not Apprise(service).notify(body, subject, body_format="markdown" if is_discord else "text", attach=chart):
            raise Unavailable(f"{self.name} did not take the message")

    def check(self) -> str:
        self._usable_service()
        return f"{self.name} is well formed. Only a message can show that it works"

    def _usable_service(self) -> NotifyBase:
        if not self._service:
            raise Rejected(
                f"Address {self._place} of {NOTIFY_URLS} is not one that Apprise can use. "
                "Write each like discord://WEBHOOK_ID/TOKEN, with spaces between them."
            )
        return self._service

    @cached_property
    def _service(self) -> NotifyBase | None:
        from apprise import Apprise, AppriseAsset, OverflowMode

        for name in ("apprise", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
            logging.getLogger(name).propagate = False
        asset = AppriseAsset(app_id="Bullpen", app_desc="Bullpen", app_url="", image_url_mask="", image_url_logo="")
        service = Apprise.instantiate(self._url, asset)
        # By default Apprise sends a long message whole, and the service refuses it.
        if service and service.overflow_mode == OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.SPLIT
        return service


def _as_plain_text(span: Span) -> str:
    """Text styled as code may look like a domain name, so its dots are broken to keep apps from linking it."""
    return span.text.replace(".", ".\u200b") if span.style == "code" else span.text


def _for_discord(span: Span) -> str:
    if span.style == "code" and "`" not in span.text:
        return f"`{span.text}`"
    text = _DISCORD_MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", span.text)
    mark, words = _DISCORD_MARKS.get(span.style, ""), text.strip()
    return text.replace(words, f"{mark}{words}{mark}", 1) if words else text
