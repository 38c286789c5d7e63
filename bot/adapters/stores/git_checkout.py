"""Keeps a clone's files, index and HEAD in step with main, one whole file at a time.

Git's own merge and rebase would stop at a dirty file, join two ledgers as text, and leave a mess when killed. Here
the files move first and HEAD last, and a move that was cut short is finished before the next begins.
"""

import logging
import re
import shutil
from collections.abc import Collection
from contextlib import suppress

from bot.adapters.stores.folder import read_file, replace_file
from bot.adapters.stores.git_objects import Entries, GitFailed, Repository, index_info, nul_separated
from bot.adapters.stores.git_remote import Remote
from bot.core.errors import NotStored
from bot.core.paths import MEMORY, REFERENCE, profile_path

log = logging.getLogger(__name__)

_BOTS_FILE = re.compile(rf"(?!{REFERENCE}/){MEMORY}/[^/]+/")
_LEDGER = re.compile(profile_path("[^/]+", "ledger") + "/")
_MERGE_MESSAGE = "Merge the desk's runs"
_UNFINISHED = {"rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge", "BISECT_LOG": "bisect"}


class NotOnMain(NotStored):
    """The checkout has commits that are not on the remote's main branch, so its policy must not be used."""


def ledger_of(path: str) -> str:
    """The ledger folder that holds this path, or an empty string. A ledger's files are only replaced together."""
    return match[0] if (match := _LEDGER.match(path)) else ""


class Checkout:
    """Call each method inside `Repository.turn`, which keeps other runs out of the clone."""

    def __init__(self, repository: Repository) -> None:
        self._git = repository
        self._sent = repository.state / "sent"
        self._moving = repository.state / "moving"

    def head(self) -> str:
        for marker, operation in _UNFINISHED.items():
            if (self._git.git_dir / marker).exists():
                raise NotStored(f"a git {operation} is under way in this clone. Finish or abort it, then run again")
        return self._git.resolve("HEAD")

    def draft(self, head: str, parent: str, paths: Collection[str], message: str) -> str:
        """Builds a commit on `parent` from the changes on disk under `paths`. Returns "" if there are none."""
        files = self._git.edited(paths)
        if head != parent and paths:
            files.update(self._git.changes(parent, head, paths))
        if not files:
            return ""
        tree = self._git.snapshot(parent, files)
        return self._git.commit(tree, message, parent) if self._git.changes(parent, tree) else ""

    def note_sent(self, commit: str) -> None:
        """Notes a commit about to be pushed, so that it is known as ours even if the push's answer is lost."""
        with self._sent.open("a") as file:
            file.write(f"\n{commit}")

    def adopt(self, head: str, commit: str) -> None:
        """Moves HEAD to a commit whose files are already on disk."""
        entries = index_info(self._git.changes(head, commit))
        self._git.await_index()
        self._git.run("update-index", "-q", "--refresh", "-z", "--index-info", stdin=entries)
        self._git.run("update-ref", "-m", "bullpen", "HEAD", commit, head)
        self._sent.unlink(missing_ok=True)

    def follow(self, main: str, remote: Remote) -> set[str]:
        """Updates the clone to `main`, after finishing any interrupted update. Returns the files that changed."""
        start, _, goal = (read_file(self._moving) or b"").decode().partition(" ")
        changed = self._move(goal, remote) if goal and start == self.head() else set()
        changed |= self._move(main, remote)
        self._moving.unlink(missing_ok=True)
        return changed

    def set_aside(self, tree: str, base: str, reason: str) -> None:
        ref = f"refs/bullpen/aside/{tree[:12]}"
        self._git.run("update-ref", ref, self._git.commit(tree, reason, base))
        log.warning("%s. To see what was set aside: git show %s", reason, ref)

    def _move(self, main: str, remote: Remote) -> set[str]:
        head = self.head()
        if head == main:
            return set()
        fork = head and self._git.text("merge-base", head, main, ok=1)
        if fork != head or not fork:
            self._require_main_branch(fork, remote)
        if fork == main:
            return set()
        base = self._landed(fork, main) or fork
        incoming = self._git.changes(base, main)
        committed = self._git.changes(fork, head)
        if both := [path for path in committed if incoming.get(path, committed[path]) != committed[path]]:
            self._require_bots_files(both)
        replaced: Entries = {}
        if incoming:
            replaced = self._update_files(head, base, main, incoming, committed)
        if fork == head:
            self.adopt(head, main)
        else:
            self.adopt(head, self._merge_commit(head, main, {**self._git.changes(fork, main), **replaced}))
        return set(incoming)

    def _require_main_branch(self, fork: str, remote: Remote) -> None:
        branch = self._git.text("symbolic-ref", "--quiet", "HEAD", ok=1)
        if not fork or branch != remote.branch:
            here, main = branch.removeprefix("refs/heads/") or "HEAD", remote.branch.removeprefix("refs/heads/")
            raise (NotOnMain if fork else NotStored)(
                f"{here} has commits that are not on {remote.name}/{main}, and a desk runs only from there. "
                f"Merge them first, or run from a checkout of {remote.name}/{main}"
            )

    def _require_bots_files(self, paths: list[str]) -> None:
        if owners := [path for path in paths if not _BOTS_FILE.match(path)]:
            raise NotStored(
                f"{', '.join(owners)} changed both on the remote and in your unpushed commits. "
                "Run `git pull --rebase`, then `git push`"
            )

    def _landed(self, fork: str, main: str) -> str:
        """A commit that this clone pushed and that is on main, but that HEAD has not moved to. Empty if none."""
        sent = set((read_file(self._sent) or b"").decode().split())
        newer = self._git.text("rev-list", f"{fork}..{main}").split() if sent else []
        return next((commit for commit in newer if commit in sent), "")

    def _update_files(self, head: str, base: str, main: str, incoming: Entries, committed: Entries) -> Entries:
        """Writes main's changes to disk. They override the bot's unpushed writes, but never the owner's edits."""
        ledgers = {ledger_of(path) for path in incoming} - {""}
        at_stake = {*incoming, *self._git.edited(ledgers), *(path for path in committed if ledger_of(path) in ledgers)}
        disk = self._git.snapshot(base, at_stake)
        wanted = {path: entry for path, entry in self._git.changes(disk, main).items() if path in at_stake}
        edited = sorted(wanted.keys() & self._git.changes(base, disk).keys())
        merged = {path: self._merged(path, base, main) for path in edited if not _BOTS_FILE.match(path)}
        if clashes := [path for path, text in merged.items() if text is None and path.startswith("policy/")]:
            raise NotStored(
                f"{', '.join(clashes)} changed on the remote, and your uncommitted edit clashes with that. "
                "Run `git stash`, `git pull` and `git stash pop`, and choose between the two"
            )
        if superseded := [path for path in edited if path not in merged]:
            self.set_aside(disk, base, f"The remote superseded unpushed writes to {', '.join(superseded)}")
        replace_file(self._moving, f"{head} {main}".encode())
        for path, text in merged.items():
            del wanted[path]
            if text is None:
                log.warning("%s changed on the remote too. Your edit stays: check `git diff` before you commit", path)
            else:
                self._rewrite(path, text)
        self._check_out(main, wanted)
        return wanted

    def _merged(self, path: str, base: str, main: str) -> bytes | None:
        """A three-way merge of the owner's uncommitted edit with main's version, or None if they conflict."""
        sides = {"base": self._git.blob(base, path), "theirs": self._git.blob(main, path)}
        for name, content in sides.items():
            if content is None:
                return None
            (self._git.state / name).write_bytes(content)
        try:
            return self._git.run("merge-file", "-p", "--", path, *(str(self._git.state / name) for name in sides))
        except GitFailed:
            return None

    def _rewrite(self, path: str, content: bytes) -> None:
        file = self._git.root / path
        mode = file.stat().st_mode
        replace_file(file, content)
        file.chmod(mode)

    def _check_out(self, main: str, entries: Entries) -> None:
        """Puts main's version of these files in place by renaming, so that no reader or crash sees half a file."""
        root, stage = self._git.root, self._git.state / "stage"
        for path in (path for path, entry in entries.items() if entry.startswith("000000")):
            (root / path).unlink(missing_ok=True)
            with suppress(OSError):
                (root / path).parent.rmdir()
        files = [path for path, entry in entries.items() if entry.startswith(("100", "120"))]
        shutil.rmtree(stage, ignore_errors=True)
        index = self._git.scratch_index(main)
        self._git.run("checkout-index", f"--prefix={stage}/", "-z", "--stdin", stdin=nul_separated(files), index=index)
        for path in files:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(stage / path, root / path)

    def _merge_commit(self, head: str, main: str, entries: Entries) -> str:
        """Merges main into the owner's unpushed commits. It replaces an earlier such merge, so they do not pile up."""
        parents, _, subject = self._git.text("log", "-1", "--no-show-signature", "--format=%P%n%s").partition("\n")
        owners = parents.split()[0] if subject == _MERGE_MESSAGE else head
        return self._git.commit(self._git.tree_with(head, entries), _MERGE_MESSAGE, owners, main)
