"""`policy/git.toml`, which only a desk whose remote refuses the usual lease refs needs."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from bot.adapters.files.contracts import fit
from bot.adapters.files.toml import read_toml
from bot.core.policy import Contract

GIT_SETTINGS = "policy/git.toml"
LEASE_REFS = "refs/locks/"
AS_BRANCHES = "refs/heads/locks/"


def _own_folder(prefix: str) -> str:
    """Every ref under it is read as a lease, so it must hold nothing else."""
    if (prefix := prefix.rstrip("/") + "/") not in (LEASE_REFS, AS_BRANCHES):
        raise ValueError(f'write "{LEASE_REFS}" or "{AS_BRANCHES}"')
    return prefix


class GitFile(Contract):
    version: Literal[1]
    lease_refs: Annotated[str, AfterValidator(_own_folder)]


def lease_refs(root: Path) -> str:
    if not (root / GIT_SETTINGS).exists():
        return LEASE_REFS
    return fit(read_toml(root / GIT_SETTINGS, GIT_SETTINGS), GitFile).lease_refs
