"""Opens, merges and closes pull requests on the owner's commands.

A pull request's description records when it was asked for, so the later of two commands wins even if it is read first.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from bot.core.errors import BadInput, OutcomeUnknown, Rejected
from bot.core.notify import GitHub, PullRequest
from bot.publish.commands import WAKE_WORKFLOW, Reply
from bot.publish.context import open_pull
from bot.publish.pull_requests import forbidden_changes, show, shown_at, withdraw
from bot.reports.markdown import escape

OWN_BRANCHES = "bullpen/"
_STAMP = re.compile(r"<!-- asked (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\+00:00) commit \w+ -->")


def propose(
    github: GitHub, name: str, path: str, content: str, title: str, lines: Sequence[str], at: datetime
) -> PullRequest:
    """Opens a pull request, or renews the open one. Nothing changes until it is merged."""
    branch = OWN_BRANCHES + name
    if (pull := github.pull_from(branch)) and is_asked_after(pull, at):
        raise BadInput(f"Nothing was changed: your later request stands. {pull.title}.")
    commit = github.put_branch(branch, {path: content}, title)
    stamp = f"<!-- asked {at.astimezone(UTC).isoformat(timespec='seconds')} commit {commit} -->"
    body = "\n\n".join([*map(escape, lines), stamp])
    if pull and pull.open:
        github.edit_pull(pull.number, title, body)
    else:
        pull = open_pull(github, branch, title, body)
    _offer(github, pull, path, commit)
    return pull


def is_asked_after(pull: PullRequest, moment: datetime) -> bool:
    return bool((found := _STAMP.search(pull.body)) and datetime.fromisoformat(found[1]) > moment)


def approve(github: GitHub, pull: PullRequest, at: datetime, adds_line_to: str = "") -> Reply:
    if obstacle := _obstacle(github, pull, at):
        return Reply([f"Not merged. {obstacle}"])
    commit = _rebased_commit(github, pull, adds_line_to) if adds_line_to else pull.head_sha
    try:
        github.merge(pull.number, commit)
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
    # CI's check is repeated here, since a pull request can alter the workflow that runs it.
    if problems := forbidden_changes(pull, github.pull_files(pull.number)):
        return str(problems[0])
    return None


def reject(github: GitHub, pull: PullRequest, author: str) -> Reply:
    if not pull.open:
        return Reply([f"This pull request is {'merged' if pull.merged_at else 'closed'} already."])
    withdraw(github, pull.number, author)
    github.close_pull(pull.number)
    return Reply([f"Closed: {pull.title}. Nothing in it takes effect."])


def _rebased_commit(github: GitHub, pull: PullRequest, path: str) -> str:
    """The commit to merge for a proposal that appends one line, rebuilt if main has had lines appended since.

    The same line is put after the file's present lines. That is done only if nobody has added to the bot's commit, and
    the file has lost no line since, so the change is still exactly the one that was approved.
    """
    if f"commit {pull.head_sha} -->" not in pull.body:
        return pull.head_sha
    proposed, present = (
        (github.file(path, ref) or b"").decode(errors="replace").rstrip().splitlines()
        for ref in (pull.head_sha, pull.base)
    )
    if not set(filter(None, proposed[:-1])) < set(filter(None, present)):
        return pull.head_sha
    commit = github.put_branch(pull.branch, {path: "\n".join([*present, *proposed[-1:], ""])}, pull.title)
    github.edit_pull(pull.number, pull.title, pull.body.replace(pull.head_sha, commit))
    _offer(github, pull, path, commit)
    return commit


def _offer(github: GitHub, pull: PullRequest, path: str, commit: str) -> None:
    show(github, pull.number, f"This changes only `{path}`, as described above.", commit)
