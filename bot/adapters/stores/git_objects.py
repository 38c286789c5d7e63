"""Git's plumbing: commands that never prompt or hang, and commits that are built without touching the owner's index."""

import os
import re
import subprocess
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.adapters.stores.lease import os_lock
from bot.core.errors import NotStored

TIMEOUT_S = 30.0
LOCK_WAIT_S = 3.0  # How long to wait for git's lock file, which it normally holds for milliseconds.
Entries = Mapping[str, str]  # Path → "MODE HASH", in which a mode of zeros means that the file is deleted.

_SETTINGS = {
    "GIT_AUTHOR_NAME": "Bullpen",
    "GIT_AUTHOR_EMAIL": "bullpen@bullpen.invalid",
    "GIT_COMMITTER_NAME": "Bullpen",
    "GIT_COMMITTER_EMAIL": "bullpen@bullpen.invalid",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
# Variables that are unset for git, since values inherited from a git hook would point it at another repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_URL_SECRETS = re.compile(r"(?<=://)\S*@|(?<=\S)\?[^\s']+")


class GitFailed(NotStored):
    """Git exited with an error, as opposed to timing out or failing to start."""


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        # A file touched before each git command. If one is left over, a run died during that command.
        self._mark: Path | None = None
        own, common = self.text("rev-parse", "--absolute-git-dir", "--git-common-dir").splitlines()
        self.git_dir, self._common_dir = Path(own), self.root / common
        self.state = self.git_dir / "bullpen"

    def run(
        self, *args: str, stdin: bytes = b"", index: Path | None = None, ok: int = 0, timeout_s: float | None = None
    ) -> bytes:
        """Runs git and returns its output. `ok` is an exit code, besides 0, that does not count as a failure."""
        env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS} | _SETTINGS
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        if self._mark:
            self._mark.touch()
        pipe, limit_s = subprocess.PIPE, timeout_s or TIMEOUT_S
        try:
            # In a new session git has no terminal, so ssh cannot prompt for a password.
            git = subprocess.Popen(
                ["git", *args], cwd=self.root, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise NotStored(f"cannot run git: {error.strerror}. Install it, since this desk is a repository") from error
        with git:
            try:
                output, errors = git.communicate(stdin, limit_s)
            except subprocess.TimeoutExpired:
                _stop(git)
                raise NotStored(f"git {args[0]} gave no answer in {limit_s:g} s") from None
        if git.returncode not in (0, ok):
            lines = [line for line in errors.decode(errors="replace").splitlines() if not line.startswith("hint:")]
            reason = _URL_SECRETS.sub("", " ".join(" ".join(lines).split()))
            raise GitFailed(f"git {args[0]} failed: {reason[:600]}")
        return output

    def text(self, *args: str, stdin: bytes = b"", index: Path | None = None, ok: int = 0) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, index=index, ok=ok)).removesuffix("\n")

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Locks the clone, so that the runs which share it use git one at a time."""
        with os_lock(self.state / "clone.turn", NotStored("another run in this clone is stuck in a git command")):
            try:
                self._clear_own_locks(mark := self.state / "running")
                self._mark = mark
                yield
            except OSError as error:
                raise NotStored(f"cannot update {error.filename}: {error.strerror}") from error
            finally:
                if self._mark:
                    self._mark.unlink(missing_ok=True)
                    self._mark = None

    def await_index(self) -> None:
        lock, give_up = self.git_dir / "index.lock", time.monotonic() + LOCK_WAIT_S
        while lock.exists():
            if time.monotonic() > give_up:
                raise NotStored(f"a git command is using this clone. Finish it, or if there is none delete {lock}")
            time.sleep(0.02)

    def resolve(self, name: str) -> str:
        """The hash of this ref or object name, or an empty string if there is none."""
        return self.text("rev-parse", "--quiet", "--verify", name, ok=1)

    def blob(self, commit: str, path: str) -> bytes | None:
        header, _, rest = self.run("cat-file", "--batch", stdin=os.fsencode(f"{commit}:{path}\n")).partition(b"\n")
        return None if header.endswith(b" missing") else rest[:-1]

    def changes(self, old: str, new: str, paths: Collection[str] = ()) -> dict[str, str]:
        """Each path that differs between two trees, with its mode and hash in the new one."""
        if old == new:
            return {}
        trees = (old or self.empty_tree(), new)
        fields = self.text("diff-tree", "-r", "-z", "--no-renames", *trees, "--", *paths).split("\0")
        records = map(str.split, fields[:-1:2])
        return {path: f"{record[1]} {record[3]}" for record, path in zip(records, fields[1::2], strict=True)}

    def edited(self, paths: Collection[str]) -> set[str]:
        """The files under `paths` that differ from HEAD. Ignored files count, so .gitignore cannot hide a ledger."""
        if not paths:
            return set()
        # `git status` is used because it caches file hashes in the index, which makes later calls in a fresh clone
        # quick.
        status = self.text("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignored", "--", *paths)
        found = {entry[3:] for entry in status.split("\0") if entry}
        return {path for path in found if "/." not in f"/{path}"}

    def snapshot(self, base: str, paths: Iterable[str]) -> str:
        """Writes a git tree that is `base` with these files as they are on disk, and returns its hash."""
        files = [path for path in sorted(paths) if not (self.root / path).is_dir()]
        return self._tree(base, ("--add", "--remove", "--replace", "-z", "--stdin"), nul_separated(files))

    def tree_with(self, base: str, entries: Entries) -> str:
        return self._tree(base, ("-z", "--index-info"), index_info(entries))

    def empty_tree(self) -> str:
        return self.text("mktree")

    def commit(self, tree: str, message: str, *parents: str) -> str:
        options = [option for parent in parents if parent for option in ("-p", parent)]
        return self.text("commit-tree", tree, *options, stdin=message.encode(errors="replace") + b"\n")

    def scratch_index(self, base: str) -> Path:
        index = self.state / "index"
        index.with_suffix(".lock").unlink(missing_ok=True)
        self.run("read-tree", base or "--empty", index=index)
        return index

    def _tree(self, base: str, options: tuple[str, ...], stdin: bytes) -> str:
        index = self.scratch_index(base)
        self.run("update-index", *options, stdin=stdin, index=index)
        return self.text("write-tree", index=index)

    def _clear_own_locks(self, mark: Path) -> None:
        """Removes the lock files of a git command that died with an earlier run. Any other lock is the owner's."""
        for lock in self._common_dir.glob("refs/bullpen/**/*.lock"):
            _remove_when_idle(lock)
        if not mark.exists():
            return
        started = mark.stat().st_mtime
        # A lock is the dead command's if it was made within this many seconds of its start. Git locks the index and
        # HEAD at once, but refs only at the end of a fetch or push.
        windows = dict.fromkeys((self.git_dir / "index.lock", self.git_dir / "HEAD.lock"), LOCK_WAIT_S)
        others = (self._common_dir / "shallow.lock", self._common_dir / "packed-refs.lock")
        windows |= dict.fromkeys((*others, *self._common_dir.glob("refs/**/*.lock")), TIMEOUT_S)
        for lock, window_s in windows.items():
            with suppress(FileNotFoundError):
                if 0 <= lock.stat().st_mtime - started <= window_s:
                    _remove_when_idle(lock)


def _remove_when_idle(lock: Path) -> None:
    """Deletes a git lock file after a short wait, since a git command can outlive the run that started it."""
    give_up = time.monotonic() + LOCK_WAIT_S
    with suppress(FileNotFoundError):
        while time.time() - lock.stat().st_mtime < LOCK_WAIT_S and time.monotonic() < give_up:
            time.sleep(0.02)
        lock.unlink()


def nul_separated(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


def index_info(entries: Entries) -> bytes:
    return nul_separated(f"{entry}\t{path}" for path, entry in entries.items())


def _stop(git: subprocess.Popen[bytes]) -> None:
    """Ends git and its transport process. SIGTERM comes first, so that git removes its lock files."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(git.pid, 15)
        with suppress(subprocess.TimeoutExpired):
            git.wait(1)
    git.kill()
