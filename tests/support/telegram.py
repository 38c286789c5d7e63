"""A stand-in for Telegram's Bot API that is as strict as the real one about markup and length."""

import html
import re
from urllib.parse import parse_qsl

from tests.support.proxy import HangUp, Response

TOKEN, CHAT = "1234567:standInTelegramToken_x", "987654321"
_TAG = re.compile(r"<(b|i|code)>([^<>]*)</\1>")
_STRAY = re.compile(r"[<>]|&(?!(lt|gt|amp|quot|#x?[0-9a-f]+);)")


class Telegram:
    def __init__(self, proxy):
        self.env = {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_CHAT_ID": CHAT}
        self.texts = []  # As the phone shows them.
        self.linkable = []  # Each text without its code: where Telegram looks for addresses and commands.
        self.refuses_markup = False
        self._faults = []
        proxy.mount("api.telegram.org", self._handle)

    def fail(self, status, *, done=False, times=1, retry_after=None):
        """The next messages get this status, or no answer for None. With `done` they arrive all the same."""
        self._faults += [(status, done, retry_after)] * times

    def recover(self):
        self._faults.clear()

    def take(self):
        """What has arrived since the last call."""
        texts, self.texts = self.texts, []
        return texts

    def _handle(self, request):
        token, _, method = request.path.removeprefix("/bot").partition("/")
        form, chat = dict(parse_qsl(request.body.decode())), {"id": int(CHAT), "type": "private"}
        if token != TOKEN:
            return _error(401, "Unauthorized")
        if method == "getMe":
            return _result({"id": 1234567, "is_bot": True, "first_name": "Desk", "username": "desk_bot"})
        if form.get("chat_id") != CHAT:
            return _error(400, "Bad Request: chat not found")
        if method == "getChat":
            gifts = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels")
            more = {"accent_color_id": 0, "max_reaction_count": 1, "accepted_gift_types": dict.fromkeys(gifts, False)}
            return _result(chat | more)
        assert method == "sendMessage"
        text = form["text"]
        if form.get("parse_mode") == "HTML":
            if _STRAY.search(text := _TAG.sub(r"\2", text)) or self.refuses_markup:
                return _error(400, "Bad Request: can't parse entities")
            text = html.unescape(text)
        if not 0 < len(text.encode("utf-16-le")) // 2 <= 4096:
            return _error(400, "Bad Request: message is too long")
        status, done, retry_after = self._faults.pop(0) if self._faults else (200, True, None)
        if done:
            self.texts.append(text)
            self.linkable.append(re.sub(r"<code>[^<>]*</code>", " ", form["text"]))
        if status is None:
            raise HangUp
        if status != 200:
            return _error(status, "Trouble", **({"parameters": {"retry_after": retry_after}} if retry_after else {}))
        return _result({"message_id": len(self.texts), "date": 0, "chat": chat})


def _result(result):
    return Response(200, {"ok": True, "result": result})


def _error(status, description, **more):
    return Response(status, {"ok": False, "error_code": status, "description": description, **more})
