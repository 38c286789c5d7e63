"""Checks which files a pull request may touch, and tracks which of its commits the bot has offered for approval."""

import re
from collections.abc import Sequence
from datetime import datetime

from bot.core.errors import Problem
from bot.core.league import ENTRY_PATH
from bot.core.notify import ChangedFile, GitHub, PullRequest
from bot.core.paths import CONTROL_PATH, MEMORY, REFERENCE

AGENT_BRANCHES = "agent/"
MAX_FILES = 50  # The most files in an agent's pull request, far below the number at which GitHub cuts the list.
_OWN_BOTS = ("github-actions[bot]", "dependabot[bot]")
_SUBMITTED = re.compile(MEMORY + r"/([a-z][a-z0-9_]*)/(plans|packets|proposals)/[\w-][\w.-]*\.(?:json|md)", re.ASCII)
_OWNERS_MEMORY = (CONTROL_PATH, f"{REFERENCE}/")
KEY = "check"
_OFFER = "Comment `/approve` to merge commit `{}`, or `/reject` to close this."
_REJECTION = "Rejected by `{}`."
_OFFERED = re.compile(re.escape(_OFFER).replace(r"\{\}", "([0-9a-f]{40,64})"))
_REJECTED = re.compile(re.escape(_REJECTION).replace(r"\{\}", r"([\w-]+)"))


def submitted_file(path: str) -> tuple[str, str] | None:
    """The profile and the folder if the path is that of a plan, a packet or a proposal, and otherwise None."""
    return (found[1], found[2]) if (found := _SUBMITTED.fullmatch(path)) else None


def forbidden_changes(pull: PullRequest, files: Sequence[ChangedFile]) -> list[Problem]:
    """The files that the pull request must not touch. An agent's, known by author, branch or files, may touch few."""
    paths = [path for file in files for path in (file.path, file.previous_path) if path]
    profiles = [found[0] for path in paths if (found := submitted_file(path))]
    by_app = pull.author.endswith("[bot]") and pull.author not in _OWN_BOTS
    if entries := [path for path in paths if ENTRY_PATH.fullmatch(path)]:
        return _entry_problems(files, entries[0])
    if not (profiles or by_app or pull.branch.startswith(AGENT_BRANCHES)):
        kept = [path for path in paths if path.startswith(f"{MEMORY}/") and not path.startswith(_OWNERS_MEMORY)]
        return [Problem(path, 0, "only the bot writes this file", "Leave it out.") for path in kept]
    if len(files) > MAX_FILES:
        return [Problem("The pull request", 0, f"it changes over {MAX_FILES} files", "Hand in one plan at a time.")]
    return [problem for file in files if (problem := _forbidden_change(file, profiles[0] if profiles else None))]


def _entry_problems(files: Sequence[ChangedFile], entry: str) -> list[Problem]:
    """Problems with a league entry's pull request, which may only add or correct one file of scores."""
    cause, remedy = "a pull request that enters the league may only add one file of scores", "Leave the rest out."
    wrong = [file for file in files if file.path != entry or file.status not in ("added", "modified")]
    return [Problem(file.path, 0, cause, remedy) for file in wrong[:MAX_FILES]]


def _forbidden_change(file: ChangedFile, profile: str | None) -> Problem | None:
    for path in filter(None, (file.path, file.previous_path)):
        if not (found := submitted_file(path)) or found[0] != profile:
            cause = "an agent's pull request may touch only one profile's plans, packets and proposals"
            return Problem(path, 0, cause, "The owner changes anything else, in a pull request of its own.")
        if found[1] != "proposals" and file.status != "added":
            return Problem(path, 0, "a plan or packet on record is never changed", "Use the day's next number.")
    return None


def show(github: GitHub, number: int, text: str, commit: str | None) -> None:
    """Posts or updates the bot's comment on a pull request. Given a commit, the comment offers it for `/approve`."""
    github.comment(number, KEY, f"{text}\n\n{_OFFER.format(commit)}" if commit else text)


def shown_at(github: GitHub, number: int, moment: datetime) -> str | None:
    """The commit that the bot's comment offered for approval. None if that comment was edited after `moment`."""
    comment = github.own_comment(number, KEY)
    if comment is None or comment.updated_at > moment:
        return None
    return found[1] if (found := _OFFERED.fullmatch(comment.body.rpartition("\n")[2])) else None


def withdraw(github: GitHub, number: int, login: str) -> None:
    """Replaces the approval offer with who rejected the pull request, since GitHub will show the bot as its closer."""
    if comment := github.own_comment(number, KEY):
        _marker, *lines = comment.body.split("\n")
        kept = lines[:-1] if lines and _OFFERED.fullmatch(lines[-1]) else [*lines, ""]
        github.comment(number, KEY, "\n".join([*kept, _REJECTION.format(login)]))


def rejected_by(github: GitHub, number: int) -> str | None:
    comment = github.own_comment(number, KEY)
    return found[1] if comment and (found := _REJECTED.fullmatch(comment.body.rpartition("\n")[2])) else None
