"""How a command is written, who may give one on GitHub, and what `/approve` and `/reject` do."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.notify import GitHub, PullRequest
from bot.publish.pull_requests import shown_at, trespasses, withdraw

WAKE_WORKFLOW = "wake.yml"
_COMMAND = re.compile(r"/ ?([a-z]\w{0,31})(?:@(\w+))?(?![\w/@])[.:,! ]*(.*)", re.IGNORECASE | re.ASCII)
_HEDGES = re.compile(
    r"\?|%|n['’]t\b|\b(not|dont|never|if|unless|when|once|until|after|before|later|tomorrow|maybe|half|some|except)\b",
    re.IGNORECASE,
)


class Command(Struct, frozen=True):
    name: str
    text: str  # The rest of its line.
    author: str
    at: datetime
    addressee: str = ""  # The bot's name, in `/halt@botname`.

    @property
    def words(self) -> list[str]:
        return [word for each in self.text.split() if (word := each.strip(".,:;!?\"'“”‘’`*$#()"))]

    @property
    def hedge(self) -> str:
        """A word that makes the command conditional, as in `/sell XOM if it falls`, or "". It must then not be done."""
        return found[0] if (found := _HEDGES.search(self.text)) else ""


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
    found = _COMMAND.fullmatch(" ".join(text.strip().partition("\n")[0].split()))
    return Command(found[1].lower(), found[3], author, at, found[2] or "") if found else None


def command_of(github: GitHub, comment: Comment) -> Command | None:
    """None unless a person with write permission has just given a command."""
    if not (command := parse_command(comment.body, comment.author, comment.at)) or comment.by_bot or not comment.fresh:
        return None
    return command if github.permission(comment.author) in ("admin", "write") else None


def approve(github: GitHub, pull: PullRequest, at: datetime) -> Reply:
    if obstacle := _obstacle(github, pull, at):
        return Reply([f"Not merged. {obstacle}"])
    try:
        github.merge(pull.number, pull.head_sha)
    except (Rejected, OutcomeUnknown) as error:
        if not github.pull(pull.number).merged_at:
            return Reply([f"Not merged. {error}"])
    merged = f"Merged: {pull.title}. The gateway judges any order afresh."
    return Reply([merged], starts=(WAKE_WORKFLOW, {"force": "true"}))


def _obstacle(github: GitHub, pull: PullRequest, at: datetime) -> str | None:
    if not pull.open:
        return "This pull request is closed."
    if pull.base != github.default_branch():
        return "It does not go to the default branch."
    if shown_at(github, pull.number, at) != pull.head_sha:
        return (
            "Its latest commit had not been checked and shown when you wrote. "
            "Approve again once the bot's comment offers that commit, or read it and press Merge yourself."
        )
    # The check ran from the pull request's own workflow file, so its result cannot be trusted here.
    if problems := trespasses(pull, github.pull_files(pull.number)):
        return str(problems[0])
    return None


def reject(github: GitHub, pull: PullRequest, author: str) -> Reply:
    if not pull.open:
        return Reply(["This pull request is closed already."])
    withdraw(github, pull.number, author)
    github.close_pull(pull.number)
    return Reply([f"Closed: {pull.title}. Nothing in it takes effect."])


def start_workflow(github: GitHub | None, reply: Reply) -> list[str]:
    """Starts what the reply asks for. Returns what must be added to the reply if that fails."""
    if github and reply.starts:
        try:
            github.dispatch(*reply.starts)
        except (Rejected, OutcomeUnknown) as error:
            remedy = "The next wake-up acts on it." if reply.starts[0] == WAKE_WORKFLOW else "Please ask again."
            return [f"{str(error).rstrip('.')}. {remedy}"]
    return []
