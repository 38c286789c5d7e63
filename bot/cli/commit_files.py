"""A commit's files as data. Nothing is checked out, so no link, filter or hook in it can act."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from bot.adapters.stores.git_objects import Repository
from bot.core.errors import BadInput, Problem

MAX_FILES, MAX_BYTES = 200, 20_000_000


@contextmanager
def files_of(repository: Repository, commit: str, paths: Collection[str]) -> Iterator[Path]:
    """A folder with the commit's plain files under `paths`."""
    listing = repository.text("ls-tree", "-r", "-l", "-z", commit, "--", *paths).split("\0")[:-1]
    if len(listing) > MAX_FILES:
        raise BadInput(Problem("policy", 0, f"there are over {MAX_FILES} files", "Remove what is not needed."))
    with TemporaryDirectory() as folder:
        for line in listing:
            header, _, path = line.partition("\t")
            mode, _, blob, size = header.split()
            if not mode.startswith("100") or ".." in PurePosixPath(path).parts:
                raise BadInput(Problem(path, 0, "this is not a plain file", "Commit the file itself, not a link."))
            if int(size) > MAX_BYTES:
                raise BadInput(Problem(path, 0, f"the file is over {MAX_BYTES:,} bytes", "Remove what is not needed."))
            target = Path(folder, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(repository.run("cat-file", "blob", blob))
        yield Path(folder)
