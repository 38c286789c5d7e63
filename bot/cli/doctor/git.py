"""Whether this clone could store a run. An order is sent only after its intent has been pushed."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.files.git_settings import AS_BRANCHES, GIT_SETTINGS
from bot.adapters.stores.git import GitStore, open_store
from bot.cli.doctor.findings import Diagnosis
from bot.core.errors import NotStored


def checks(root: Path) -> Iterator[Diagnosis]:
    store = open_store(root, SystemClock(), [])
    if not isinstance(store, GitStore):
        remedy = "Run it on this host only, or push it to a repository, whose lease binds every host."
        yield Diagnosis("push", "warn", "The desk has no git remote.", remedy)
        return
    try:
        store.rehearse_push()
    except NotStored as error:
        remedy = (
            "Give this clone the right to push. In a workflow that is `permissions: contents: write`. If only the ref "
            f'is refused, write `version = 1` and `lease_refs = "{AS_BRANCHES}"` in {GIT_SETTINGS}.'
        )
        yield Diagnosis("push", "fail", f"{error}.", remedy)
    else:
        yield Diagnosis("push", "ok", "A trial lease was pushed and swapped. That does not test main's protection.")
