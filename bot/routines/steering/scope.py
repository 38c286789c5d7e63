"""What a pull request may touch. An outside agent gets one profile's plans, packets and proposals, and no more."""

import re
from collections.abc import Sequence

from bot.core.control import CONTROL_PATH
from bot.core.errors import Problem
from bot.core.outreach import ChangedFile, PullRequest

AGENT_BRANCHES = "agent/"
MAX_FILES = 50  # Far below the number at which the forge stops listing them.
_OWN_BOTS = ("github-actions[bot]", "dependabot[bot]")
_PAPER = re.compile(r"memory/([a-z][a-z0-9_]*)/(plans|packets|proposals)/[\w-][\w.-]*\.(?:json|md)", re.ASCII)
_OWNERS_MEMORY = (CONTROL_PATH, "memory/reference/")


def paper_of(path: str) -> tuple[str, str] | None:
    """The profile and the folder, when this is a plan, a packet or a proposal."""
    return (found[1], found[2]) if (found := _PAPER.fullmatch(path)) else None


def trespasses(pull: PullRequest, files: Sequence[ChangedFile]) -> list[Problem]:
    """An agent may use its owner's account, so a pull request also counts as an agent's by its branch or content."""
    paths = [path for file in files for path in (file.path, file.previous_path) if path]
    profiles = [paper[0] for path in paths if (paper := paper_of(path))]
    by_app = pull.author.endswith("[bot]") and pull.author not in _OWN_BOTS
    if not (profiles or by_app or pull.branch.startswith(AGENT_BRANCHES)):
        kept = [path for path in paths if path.startswith("memory/") and not path.startswith(_OWNERS_MEMORY)]
        return [Problem(path, 0, "only the bot writes this file", "Leave it out.") for path in kept]
    if len(files) > MAX_FILES:
        return [Problem("The pull request", 0, f"it changes over {MAX_FILES} files", "Hand in one plan at a time.")]
    return [problem for file in files if (problem := _trespass(file, profiles[0] if profiles else None))]


def _trespass(file: ChangedFile, profile: str | None) -> Problem | None:
    for path in filter(None, (file.path, file.previous_path)):
        if not (paper := paper_of(path)) or paper[0] != profile:
            cause = "an agent's pull request may touch only one profile's plans, packets and proposals"
            return Problem(path, 0, cause, "The owner changes anything else, in a pull request of its own.")
        if paper[1] != "proposals" and file.status != "added":
            return Problem(path, 0, "a plan or packet on record is never changed", "Use the day's next number.")
    return None
