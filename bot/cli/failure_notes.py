"""Carries word of a failed step to the publish step."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bot.adapters.secrets import redact
from bot.adapters.stores.folder import read_file, replace_file
from bot.core.errors import NotStored
from bot.core.text import one_line

MOST_CAUSES, LONGEST_CAUSE = 8, 600


def note_file(root: Path, profile: str) -> Path | None:
    """None unless the desk has such a profile, since a typing mistake is no failed run."""
    known = any(file.name.lower() == f"{profile.lower()}.toml" for file in (root / "policy" / "profiles").glob("*"))
    return root / ".bullpen" / "failures" / f"{profile.lower()}.txt" if known else None


def remember_failure(root: Path, profile: str, errors: Sequence[str]) -> None:
    """Each step is a process of its own. The note is never committed, and the publish step takes it away."""
    if errors and (note := note_file(root, profile)):
        lines = as_causes(errors)
        with suppress(NotStored):  # The job's status still says that something failed.
            replace_file(note, (read_file(note) or b"") + "".join(f"{line}\n" for line in lines).encode())


def as_causes(errors: Sequence[str]) -> list[str]:
    """Fit for a commit or a message."""
    return [one_line(line)[:LONGEST_CAUSE] for error in errors for line in redact(error).splitlines()][:MOST_CAUSES]


def take_causes(root: Path, profile: str) -> list[str]:
    if not (note := note_file(root, profile)) or not (content := read_file(note)):
        return []
    note.unlink(missing_ok=True)
    return list(dict.fromkeys(filter(None, content.decode().splitlines())))[:MOST_CAUSES]
