"""How a command is written, and who may give one on GitHub."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from bot.core.errors import BadInput, OutcomeUnknown, Rejected
from bot.core.notify import GitHub
from bot.core.text import shown

WAKE_WORKFLOW = "wake.yml"
_COMMAND = re.compile(r"/ ?([a-z]\w{0,31})(?:@(\w+))?(?![\w/@])(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
# Only marks that change no meaning are taken off a word, so `.5`, `$20`, `20%` and `XOM?` keep theirs.
_MARKED = re.compile(r"[\"'“‘`*(]*(?:\$(?=[a-z])|#(?=\d))?(.*?)[\"'”’`*).,:;!]*", re.IGNORECASE)
_COURTESIES = ("please", "pls", "thanks", "thx")
_THANK_YOU = re.compile(r"\bthank you\b", re.IGNORECASE)


class Command(Struct, frozen=True):
    name: str
    text: str  # The rest of the message, with all its lines.
    author: str
    at: datetime
    addressee: str = ""  # The bot's name, in `/halt@botname`.

    @property
    def words(self) -> list[str]:
        """The first line's words without their punctuation, for a command that forgives what it does not know."""
        line = self.text.partition("\n")[0]
        return [word for each in line.split() if (word := each.strip(".,:;!?\"'“”‘’`*$#()"))]

    @property
    def exact_words(self) -> list[str]:
        """Every word but courtesies. A command that sells, approves or loosens must understand each of them."""
        found = (_MARKED.fullmatch(each) for each in _THANK_YOU.sub("", self.text).split())
        return [each[1] for each in found if each and each[1] and each[1].lower() not in _COURTESIES]

    def not_understood(self, words: Sequence[str], form: str) -> BadInput:
        return BadInput(f"Nothing was done: `/{self.name}` does not understand {shown(' '.join(words))}. {form}")


class Reply(Struct, frozen=True):
    """Plain text, escaped when sent. A line may have a label, and what stands in `backticks` is set as code."""

    lines: Sequence[str | tuple[str, str]]
    url: str = ""
    starts: tuple[str, Mapping[str, str]] | None = None  # A workflow and its inputs, once the command is committed.


class Comment(Struct, frozen=True):
    id: int
    number: int
    on_pull: bool
    author: str
    by_bot: bool
    fresh: bool  # Just written, as opposed to edited or deleted.
    at: datetime
    body: str


def parse_command(text: str, author: str, at: datetime) -> Command | None:
    """It must start the first line, so that a sentence about a command is not one."""
    found = _COMMAND.fullmatch("\n".join(" ".join(line.split()) for line in text.strip().splitlines()))
    return Command(found[1].lower(), found[3], author, at, found[2] or "") if found else None


def command_of(github: GitHub, comment: Comment) -> Command | None:
    """None unless a person with write permission has just given a command."""
    if not (command := parse_command(comment.body, comment.author, comment.at)) or comment.by_bot or not comment.fresh:
        return None
    return command if github.permission(comment.author) in ("admin", "write") else None


def start_workflow(github: GitHub | None, reply: Reply) -> list[str]:
    """Starts what the reply asks for. Returns what must be added to the reply if that fails."""
    if github and reply.starts:
        try:
            github.dispatch(*reply.starts)
        except (Rejected, OutcomeUnknown) as error:
            remedy = "The next wake-up acts on it." if reply.starts[0] == WAKE_WORKFLOW else "Please ask again."
            return [f"{str(error).rstrip('.')}. {remedy}"]
    return []
