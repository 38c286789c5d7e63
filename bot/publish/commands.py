"""Comment commands: who may give one, and what `/approve` and `/reject` do. A comment itself authorises no order."""

import re
from datetime import datetime

from msgspec import Struct

from bot.core.errors import OutcomeUnknown, Rejected
from bot.core.notify import GitHub, PullRequest
from bot.publish.pull_requests import shown_at, trespasses, withdraw
from bot.reports.markdown import escape

WAKE_WORKFLOW = "wake.yml"
# The whole first line, so that a sentence about a command is not one. Phones add capitals and full stops.
_COMMAND = re.compile(r"/(approve|halt(?: pause)?|status)[.!]?|/(reject)(?:[ .:,!].*)?")


class Comment(Struct, frozen=True):
    id: int
    number: int
    on_pull: bool
    author: str
    by_bot: bool
    fresh: bool  # Just written, as opposed to edited or deleted.
    at: datetime
    body: str


def command_of(github: GitHub, comment: Comment) -> str | None:
    """None unless a person with write permission has just given a command."""
    line = " ".join(comment.body.strip().partition("\n")[0].lower().split())
    if not (found := _COMMAND.fullmatch(line)) or comment.by_bot or not comment.fresh:
        return None
    return found[1] or found[2] if github.permission(comment.author) in ("admin", "write") else None


def approve(github: GitHub, comment: Comment) -> str:
    pull = github.pull(comment.number)
    if obstacle := _obstacle(github, pull, comment):
        return f"Not merged. {obstacle}"
    try:
        github.merge(pull.number, pull.head_sha)
    except (Rejected, OutcomeUnknown) as error:
        if not github.pull(pull.number).merged_at:
            return f"Not merged. {escape(str(error))}"
    merged = f"Merged commit `{pull.head_sha}`."
    try:
        github.dispatch(WAKE_WORKFLOW, {"force": "true"})
    except (Rejected, OutcomeUnknown) as error:
        return f"{merged} {escape(str(error))} The next wake-up acts on it, or start the Wake workflow yourself."
    return f"{merged} The desk is waking up, and the gateway judges any order afresh."


def _obstacle(github: GitHub, pull: PullRequest, comment: Comment) -> str | None:
    if not pull.open:
        return "This pull request is closed."
    if pull.base != github.default_branch():
        return "It does not go to the default branch."
    if shown_at(github, pull.number, comment.at) != pull.head_sha:
        return (
            f"Its latest commit, `{pull.head_sha[:12]}`, had not been checked and shown here when you wrote. "
            "Comment again once the bot's comment offers that commit, or read it and press Merge yourself."
        )
    # The check ran from the pull request's own workflow file, so its result cannot be trusted here.
    if problems := trespasses(pull, github.pull_files(pull.number)):
        return escape(str(problems[0]))
    return None


def reject(github: GitHub, comment: Comment) -> str:
    if not github.pull(comment.number).open:
        return "This pull request is closed already."
    withdraw(github, comment.number, comment.author)
    github.close_pull(comment.number)
    return f"Closed at the word of {escape(comment.author)}. Nothing in it takes effect."
