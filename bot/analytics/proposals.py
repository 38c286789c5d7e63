"""A profile's queue of strategy proposals, from the monthly review and from pull requests."""

from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.reviews import Proposal


def read_proposals(store: Store, profile: str) -> tuple[dict[str, Proposal], list[Problem]]:
    """Returns the valid proposals by path, and every mistake in the others."""
    folder, proposals, problems = _folder(profile), {}, []
    for name in store.names(folder):
        path = f"{folder}/{name}"
        if not name.lower().endswith(".json"):
            problems.append(Problem(path, 0, "a proposal is a .json file", "See schemas/proposal.schema.json."))
            continue
        try:
            proposals[path] = read_document(Proposal, store.read(path) or b"", path)
        except BadInput as error:
            problems += error.problems
    return proposals, problems


def queue_proposal(store: Store, profile: str, name: str, proposal: Proposal) -> bool:
    """Returns False and writes nothing if the name is taken, so that a rejected proposal does not come back."""
    path = f"{_folder(profile)}/{name}.json"
    if store.read(path) is not None:
        return False
    store.write(path, proposal.model_dump_json(indent=1).encode() + b"\n")
    return True


def _folder(profile: str) -> str:
    return profile_path(profile, "proposals")
