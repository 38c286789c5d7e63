"""Carries out a command in a GitHub comment. The comment starts its own workflow, so it acts at once."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from bot.adapters.actions import read_event
from bot.adapters.clocks import SystemClock
from bot.adapters.github import NAMES, github_from
from bot.adapters.stores.git import open_store
from bot.core.errors import BadInput, BullpenError
from bot.core.notify import GitHub
from bot.core.paths import SWITCH_PATHS, WATCHLIST_PATH
from bot.publish.commands import Command, Comment, Reply, command_of, start_workflow
from bot.reports.markdown import reply_markdown


class _User(Struct):
    login: str
    type: str


class _Comment(Struct):
    id: int
    user: _User
    body: str
    created_at: datetime


class _Issue(Struct):
    number: int
    pull_request: dict[str, object] | None = None


class _Event(Struct):
    action: str
    issue: _Issue
    comment: _Comment


def require_github() -> GitHub:
    if github := github_from():
        return github
    raise BadInput(f"This command needs {' and '.join(NAMES)}.")


def event_comment() -> Comment:
    event = read_event(_Event)
    comment, issue = event.comment, event.issue
    return Comment(
        id=comment.id,
        number=issue.number,
        on_pull=issue.pull_request is not None,
        author=comment.user.login,
        by_bot=comment.user.type != "User",
        fresh=event.action == "created",
        at=comment.created_at,
        body=comment.body,
    )


def carry_out(root: Path, github: GitHub, comment: Comment) -> str | None:
    """Obeys the comment and returns the reply. An answered comment is skipped, so re-running a job does nothing."""
    key = f"reply:{comment.id}"
    if not (command := command_of(github, comment)) or github.own_comment(comment.number, key):
        return None
    try:
        reply = _obey(root, github, comment, command)
    except BullpenError as error:
        github.comment(comment.number, f"failed:{comment.id}", reply_markdown([f"⚠️ `/{command.name}` failed. {error}"]))
        raise
    text = reply_markdown([*reply.lines, *start_workflow(github, reply)], reply.url)
    github.comment(comment.number, key, text)
    return text


def _obey(root: Path, github: GitHub, comment: Comment, command: Command) -> Reply:
    from bot.app.commands.context import CommandContext
    from bot.app.commands.table import obey

    store = open_store(root, SystemClock(), [WATCHLIST_PATH] if command.name in ("watch", "unwatch") else SWITCH_PATHS)
    store.refresh()
    reply = obey(CommandContext(root, store, github, command, comment.number, comment.on_pull))
    store.commit(f"Take /{command.name} from a comment")
    return reply
