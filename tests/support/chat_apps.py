"""Stand-ins for Discord's and Slack's incoming webhooks, which show a message as the app would.

discord, slack = Discord(proxy), Slack(proxy)
desk.env["NOTIFY_URLS"] = f"{discord.url} {slack.url}"
"""

import html
import json
import re

from markdown_it import MarkdownIt

from tests.support.proxy import HangUp, Response
from tests.support.telegram import multipart_form


class Webhook:
    def __init__(self, proxy):
        self.texts = []  # As the app shows them.
        self.mentions = []  # Everyone whom a message would have pinged.
        self.links = []
        self.styled = []  # The words that the app set in bold, in italics or as a heading.
        self.pictures = []
        self._faults = []
        proxy.mount(self.host, self._handle)

    def fail(self, status, times=1):
        """The next messages get this status, or no answer for None."""
        self._faults += [status] * times

    def recover(self):
        self._faults.clear()

    def take(self):
        """What has arrived since the last call."""
        texts, self.texts = self.texts, []
        return texts

    def _handle(self, request):
        if not self.url.endswith(request.path):
            return Response(404, "No such webhook")
        if not self._faults:
            return self._post(request)
        if status := self._faults.pop(0):
            return Response(status, "Trouble")
        raise HangUp


class Discord(Webhook):
    host = "discord.com"
    url = "https://discord.com/api/webhooks/123456789012345678/standInDiscordToken_x"

    def _post(self, request):
        if request.headers.get_content_type() == "multipart/form-data":
            self.pictures.append(multipart_form(request.body, binary="files[0]")["files[0]"])
            return Response(204)
        content = request.json()["content"]
        if not 0 < len(content) <= 2000:
            return Response(400, {"content": ["Must be 2000 or fewer in length."]})
        self.mentions += re.findall(r"@everyone|@here|<@[!&]?\d+>", content)
        page = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").render(content)
        self.styled += [
            _shown(words) for _, words in re.findall(r"<(strong|em|s|h\d|blockquote)>(?s:(.*?))</\1>", page)
        ]
        self.links += re.findall(r'https?://[^\s"<]+', re.sub(r"<code>.*?</code>", "", page))
        self.texts.append(_shown(page.replace("</p>\n<p>", "\n\n")))
        return Response(204)


class Slack(Webhook):
    host = "hooks.slack.com"
    url = "https://hooks.slack.com/services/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7"

    def _post(self, request):
        message = json.loads(request.body)
        (attachment,) = message["attachments"]
        text = attachment["text"]
        self.mentions += re.findall(r"<[!@#][^>]*>", text)
        self.links += re.findall(r"https?://[^\s|>]+|\b[\w-]+\.[a-z]{2,}\b", text)
        if message.get("mrkdwn", True) or "text" in attachment.get("mrkdwn_in", ()):
            self.styled += [words for _, words in re.findall(r"(?<!\w)([*_~])(\S.*?)\1(?!\w)", text)]
        self.texts.append(html.unescape(text).replace("\u200b", ""))
        return Response(200, "ok")


def _shown(page):
    return html.unescape(re.sub(r"<[^>]+>", "", page)).replace("\u200b", "").strip()
