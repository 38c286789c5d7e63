"""A stand-in for Telegram's Bot API that is as strict as the real one about markup and length."""

import html
import re
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from itertools import count
from urllib.parse import parse_qsl

from tests.support.proxy import HangUp, Response

TOKEN, CHAT = "1234567:standInTelegramToken_x", "987654321"
OWNER = int(CHAT)  # A private chat has its person's id.
_TAG = re.compile(r"<(b|i|code)>([^<>]*)</\1>")
_STRAY = re.compile(r"[<>]|&(?!(lt|gt|amp|quot|#x?[0-9a-f]+);)")


class Telegram:
    def __init__(self, proxy, now=lambda: datetime.now(UTC)):
        self.now, self.chat = now, {"id": int(CHAT), "type": "private"}
        self.updates = []  # Those that the bot has yet to acknowledge.
        self.pictures = []
        self.read_faults = []  # A status, or None for no fault, for each of the next calls of getUpdates.
        self.rival_reads = 0  # How many reads other runs will make, each just after one of this bot's.
        self.last_read = None
        self.ids = count(500)
        self.env = {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_CHAT_ID": CHAT}
        self.texts = []  # As the phone shows them.
        self.linkable = []  # Each text without its code: where Telegram looks for addresses and commands.
        self.refuses_markup = False
        self._faults = []
        proxy.mount("api.telegram.org", self._handle)

    def fail(self, status, *, done=False, times=1, retry_after=None):
        """The next messages get this status, or no answer for None. With `done` they arrive all the same."""
        self._faults += [(status, done, retry_after)] * times

    def become_group(self):
        self.chat = {"id": -100123, "type": "supergroup"}
        self.env["TELEGRAM_CHAT_ID"] = "-100123"

    def say(self, text, user=OWNER, chat=None, edit_of=None, forwarded=False):
        """Someone writes to the bot. Returns the message's id."""
        number, sender = next(self.ids), _user(user)
        message = {"message_id": edit_of or number, "date": int(self.now().timestamp()), "from": sender, "text": text}
        message["chat"] = {"id": chat, "type": "private"} if chat else self.chat
        if forwarded:
            message["forward_origin"] = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}
        self.updates.append({"update_id": number, "edited_message" if edit_of else "message": message})
        return message["message_id"]

    def _get_updates(self, form):
        if status := self.read_faults and self.read_faults.pop(0):
            return _error(status, "Conflict: can't use getUpdates while webhook is active" if status == 409 else "Down")
        self.updates = [each for each in self.updates if each["update_id"] >= int(form.get("offset", 0))]
        # A read with nothing to give is held if it follows another within 3 s, and the next reader ends it.
        is_held = not self.updates and self.last_read and self.now() - self.last_read < timedelta(seconds=3)
        self.last_read = self.now()
        if is_held and self.rival_reads:
            self.rival_reads -= 1
            return _error(409, "Conflict: terminated by other getUpdates request")
        return _result(self.updates[: int(form.get("limit", 100))])

    def recover(self):
        self._faults.clear()

    def take(self):
        """What has arrived since the last call."""
        texts, self.texts = self.texts, []
        return texts

    def _handle(self, request):
        token, _, method = request.path.removeprefix("/bot").partition("/")
        form, chat = (
            multipart_form(request.body) if method == "sendPhoto" else dict(parse_qsl(request.body.decode())),
            self.chat,
        )
        if token != TOKEN:
            return _error(401, "Unauthorized")
        if method == "getMe":
            return _result({"id": 1234567, "is_bot": True, "first_name": "Desk", "username": "desk_bot"})
        if method == "getUpdates":
            return self._get_updates(form)
        if form.get("chat_id") != str(chat["id"]):
            return _error(400, "Bad Request: chat not found")
        if method == "getChat":
            gifts = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription", "gifts_from_channels")
            more = {"accent_color_id": 0, "max_reaction_count": 1, "accepted_gift_types": dict.fromkeys(gifts, False)}
            return _result(chat | more)
        if method == "getChatAdministrators":
            return _result([{"status": "creator", "user": _user(OWNER), "is_anonymous": False}])
        assert method in ("sendMessage", "sendPhoto")
        text = markup = form["caption" if "photo" in form else "text"]
        if form.get("parse_mode") == "HTML":
            if _STRAY.search(text := _TAG.sub(r"\2", text)) or self.refuses_markup:
                return _error(400, "Bad Request: can't parse entities")
            text = html.unescape(text)
        if not 0 < len(text.encode("utf-16-le")) // 2 <= (1024 if "photo" in form else 4096):
            return _error(400, "Bad Request: message is too long")
        status, done, retry_after = self._faults.pop(0) if self._faults else (200, True, None)
        if done:
            self.texts.append(text)
            self.linkable.append(re.sub(r"<code>[^<>]*</code>", " ", markup))
            self.pictures += [form["photo"]] if "photo" in form else []
        if status is None:
            raise HangUp
        if status != 200:
            return _error(status, "Trouble", **({"parameters": {"retry_after": retry_after}} if retry_after else {}))
        return _result({"message_id": len(self.texts), "date": 0, "chat": chat})


def _user(number):
    return {"id": number, "is_bot": False, "first_name": "Someone"}


def multipart_form(body, binary="photo"):
    """The fields of a multipart upload."""
    boundary = body.partition(b"\r\n")[0][2:]
    parts = message_from_bytes(b"Content-Type: multipart/form-data; boundary=" + boundary + b"\r\n\r\n" + body)
    fields = {
        p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts.get_payload()
    }
    return {name: value if name == binary else value.decode() for name, value in fields.items()}


def _result(result):
    return Response(200, {"ok": True, "result": result})


def _error(status, description, **more):
    return Response(status, {"ok": False, "error_code": status, "description": description, **more})
