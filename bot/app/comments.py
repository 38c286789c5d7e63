"""The owner's commands: `halt`, and those that come as a comment on GitHub."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from bot.adapters.actions import read_event
from bot.adapters.clocks import SystemClock
from bot.adapters.github import NAMES, github_from
from bot.adapters.stores.git import open_store
from bot.core.control import Switch, parse_control, with_switch
from bot.core.errors import BadInput, BullpenError
from bot.core.notify import GitHub
from bot.core.paths import CONTROL_PATH
from bot.publish.commands import Comment, approve, command_of, reject
from bot.reports.markdown import escape

MEANINGS = {
    "RISK_OFF": "Nothing more is bought. Exits and stop repairs go on.",
    "PAUSED": "No order is sent or cancelled. Stops that rest at the broker stay, but none is repaired.",
}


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


def carry_out(root: Path, github: GitHub, comment: Comment, status: Callable[[], str]) -> str | None:
    """Returns the reply. A comment that has one is done, so a re-run of an old job does nothing."""
    key = f"reply:{comment.id}"
    if not (command := command_of(github, comment)) or github.own_comment(comment.number, key):
        return None
    try:
        reply = _reply(root, github, comment, command, status)
    except BullpenError as error:
        github.comment(comment.number, f"failed:{comment.id}", f"⚠️ `/{command}` **failed**. {escape(str(error))}")
        raise
    github.comment(comment.number, key, reply)
    return reply


def _reply(root: Path, github: GitHub, comment: Comment, command: str, status: Callable[[], str]) -> str:
    if command == "status":
        return status()
    if command.startswith("halt"):
        switch = halt_desk(root, pause=command == "halt pause")
        return f"The switch is **{switch}**. {MEANINGS[switch]} To resume, edit `memory/control.md`."
    if not comment.on_pull:
        return f"`/{command}` works on a pull request, and this is an issue."
    return approve(github, comment) if command == "approve" else reject(github, comment)


def halt_desk(root: Path, *, pause: bool) -> Switch:
    """Only ever tightens: a desk that is PAUSED stays so."""
    store = open_store(root, SystemClock(), [CONTROL_PATH])
    store.refresh()
    content = store.read(CONTROL_PATH)
    switch: Switch = "PAUSED" if pause or parse_control(content).switch == "PAUSED" else "RISK_OFF"
    store.write(CONTROL_PATH, with_switch(content, switch))
    store.commit(f"Set the switch to {switch}")
    return switch
