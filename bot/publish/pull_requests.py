"""What a pull request may touch, and which of its commits the bot has shown to the owner."""

import re
from collections.abc import Sequence
from datetime import datetime

from bot.core.errors import Problem
from bot.core.league import ENTRY_PATH
from bot.core.notify import ChangedFile, GitHub, PullRequest
from bot.core.paths import CONTROL_PATH, MEMORY, REFERENCE

AGENT_BRANCHES = "agent/"
MAX_FILES = 50  # Far below the number at which GitHub stops listing them.
_OWN_BOTS = ("github-actions[bot]", "dependabot[bot]")
_SUBMITTED = re.compile(MEMORY + r"/([a-z][a-z0-9_]*)/(plans|packets|proposals)/[\w-][\w.-]*\.(?:json|md)", re.ASCII)
_OWNERS_MEMORY = (CONTROL_PATH, f"{REFERENCE}/")
KEY = "check"
_OFFER = "Comment `/approve` to merge commit `{}`, or `/reject` to close this."
_REJECTION = "Rejected by `{}`."
_OFFERED = re.compile(re.escape(_OFFER).replace(r"\{\}", "([0-9a-f]{40,64})"))
_REJECTED = re.compile(re.escape(_REJECTION).replace(r"\{\}", r"([\w-]+)"))


def submitted_file(path: str) -> tuple[str, str] | None:
    """The profile and the folder, when this is a plan, a packet or a proposal."""
    return (found[1], found[2]) if (found := _SUBMITTED.fullmatch(path)) else None


def trespasses(pull: PullRequest, files: Sequence[ChangedFile]) -> list[Problem]:
    """An agent may use its owner's account, so a pull request also counts as an agent's by its branch or content."""
    paths = [path for file in files for path in (file.path, file.previous_path) if path]
    profiles = [found[0] for path in paths if (found := submitted_file(path))]
    by_app = pull.author.endswith("[bot]") and pull.author not in _OWN_BOTS
    if entries := [path for path in paths if ENTRY_PATH.fullmatch(path)]:
        return _beyond_entry(files, entries[0])
    if not (profiles or by_app or pull.branch.startswith(AGENT_BRANCHES)):
        kept = [path for path in paths if path.startswith(f"{MEMORY}/") and not path.startswith(_OWNERS_MEMORY)]
        return [Problem(path, 0, "only the bot writes this file", "Leave it out.") for path in kept]
    if len(files) > MAX_FILES:
        return [Problem("The pull request", 0, f"it changes over {MAX_FILES} files", "Hand in one plan at a time.")]
    return [problem for file in files if (problem := _trespass(file, profiles[0] if profiles else None))]


def _beyond_entry(files: Sequence[ChangedFile], entry: str) -> list[Problem]:
    """An outside entrant may add or correct one file of scores for the league."""
    cause, remedy = "a pull request that enters the league may only add one file of scores", "Leave the rest out."
    wrong = [file for file in files if file.path != entry or file.status not in ("added", "modified")]
    return [Problem(file.path, 0, cause, remedy) for file in wrong[:MAX_FILES]]


def _trespass(file: ChangedFile, profile: str | None) -> Problem | None:
    for path in filter(None, (file.path, file.previous_path)):
        if not (found := submitted_file(path)) or found[0] != profile:
            cause = "an agent's pull request may touch only one profile's plans, packets and proposals"
            return Problem(path, 0, cause, "The owner changes anything else, in a pull request of its own.")
        if found[1] != "proposals" and file.status != "added":
            return Problem(path, 0, "a plan or packet on record is never changed", "Use the day's next number.")
    return None


def show(github: GitHub, number: int, text: str, commit: str | None) -> None:
    """One comment, kept up to date. Without a commit, it offers nothing to approve."""
    github.comment(number, KEY, f"{text}\n\n{_OFFER.format(commit)}" if commit else text)


def shown_at(github: GitHub, number: int, moment: datetime) -> str | None:
    """Only the last line of the bot's own comment counts, and only if it stood there before that moment."""
    comment = github.own_comment(number, KEY)
    if comment is None or comment.updated_at > moment:
        return None
    return found[1] if (found := _OFFERED.fullmatch(comment.body.rpartition("\n")[2])) else None


def withdraw(github: GitHub, number: int, login: str) -> None:
    """Replaces the offer with the name of who rejected it, since GitHub will say only that the bot closed it."""
    if comment := github.own_comment(number, KEY):
        _marker, *lines = comment.body.split("\n")
        kept = lines[:-1] if lines and _OFFERED.fullmatch(lines[-1]) else [*lines, ""]
        github.comment(number, KEY, "\n".join([*kept, _REJECTION.format(login)]))


def rejected_by(github: GitHub, number: int) -> str | None:
    comment = github.own_comment(number, KEY)
    return found[1] if comment and (found := _REJECTED.fullmatch(comment.body.rpartition("\n")[2])) else None
