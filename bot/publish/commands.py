"""Parses the owner's slash commands, such as `/halt`, and checks who may give one on GitHub."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from bot.core.errors import BadInput, OutcomeUnknown, Rejected
from bot.core.notify import GitHub
from bot.core.text import shown

WAKE_WORKFLOW = "wake.yml"
_COMMAND = re.compile(r"/ ?([a-z]\w{0,31})(?:@(\w+))?(?![\w/@])(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
# Strips quotes and end punctuation from a word. Marks that carry meaning stay, as in `.5`, `$20`, `20%` and `XOM?`.
_MARKED = re.compile(r"[\"'“‘`*(]*(?:\$(?=[a-z])|#(?=\d))?(.*?)[\"'”’`*).,:;!]*", re.IGNORECASE)
_COURTESIES = ("please", "pls", "thanks", "thx")
_THANK_YOU = re.compile(r"\bthank you\b", re.IGNORECASE)


class Command(Struct, frozen=True):
    name: str
    text: str  # Everything after the command's name, including any further lines.
    author: str
    at: datetime
    addressee: str = ""  # The bot's name if the command gives one, as in `/halt@botname`.

    @property
    def words(self) -> list[str]:
        """The first line's words without punctuation, for commands that ignore words they do not know."""
        line = self.text.partition("\n")[0]
        return [word for each in line.split() if (word := each.strip(".,:;!?\"'“”‘’`*$#()"))]

    @property
    def exact_words(self) -> list[str]:
        """All words except "please" and "thanks", for risky commands, which refuse any word they do not know."""
        found = (_MARKED.fullmatch(each) for each in _THANK_YOU.sub("", self.text).split())
        return [each[1] for each in found if each and each[1] and each[1].lower() not in _COURTESIES]

    def not_understood(self, words: Sequence[str], form: str) -> BadInput:
        return BadInput(f"Nothing was done: `/{self.name}` does not understand {shown(' '.join(words))}. {form}")


class Reply(Struct, frozen=True):
    """The answer to a command, as plain text. A line may be a (label, text) pair, and `backticks` mark code."""

    lines: Sequence[str | tuple[str, str]]
    url: str = ""
    # A workflow and its inputs, to start once the command's change is committed.
    starts: tuple[str, Mapping[str, str]] | None = None


class Comment(Struct, frozen=True):
    id: int
    number: int
    on_pull: bool
    author: str
    by_bot: bool
    fresh: bool  # True if the comment was just written, rather than edited or deleted.
    at: datetime
    body: str


def parse_command(text: str, author: str, at: datetime) -> Command | None:
    """The command that starts the text, or None. A command that is only mentioned in a sentence does not count."""
    found = _COMMAND.fullmatch("\n".join(" ".join(line.split()) for line in text.strip().splitlines()))
    return Command(found[1].lower(), found[3], author, at, found[2] or "") if found else None


def command_of(github: GitHub, comment: Comment) -> Command | None:
    """The comment's command, or None unless the comment is new and its author is a person with write permission."""
    if not (command := parse_command(comment.body, comment.author, comment.at)) or comment.by_bot or not comment.fresh:
        return None
    return command if github.permission(comment.author) in ("admin", "write") else None


def start_workflow(github: GitHub | None, reply: Reply) -> list[str]:
    """Starts the workflow that the reply names, if any. Returns lines to add to the reply if that fails."""
    if github and reply.starts:
        try:
            github.dispatch(*reply.starts)
        except (Rejected, OutcomeUnknown) as error:
            remedy = "The next wake-up acts on it." if reply.starts[0] == WAKE_WORKFLOW else "Please ask again."
            return [f"{str(error).rstrip('.')}. {remedy}"]
    return []
