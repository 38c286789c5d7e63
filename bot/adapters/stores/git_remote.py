"""The git remote's main branch and lease refs. One fetch reads them all, and one atomic push updates them."""

import hashlib
import os
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property

import msgspec

from bot.adapters.files.policy import LEASE_REFS, lease_refs
from bot.adapters.stores.folder import read_file, replace_file
from bot.adapters.stores.git_objects import GitFailed, Repository
from bot.adapters.stores.lease import Lease, decode_lease
from bot.core.errors import BadInput, NotStored

MAIN = "refs/bullpen/main"  # The remote's default branch, as last seen from this clone.
_LEASES = "refs/bullpen/leases/"
PUSH_TIMEOUT_S = 15.0  # A push times out quickly, since shares may be waiting for their stop order.
RECENT_COMMITS = 1000


class Remote:
    def __init__(self, repository: Repository, name: str) -> None:
        self._repository = repository
        self.name = name
        self.lease_refs = LEASE_REFS
        with suppress(BadInput):  # A mistake in git.toml must not block a halt. Taking a lease reports it later.
            self.read_settings()
        self._source = "HEAD"  # Fetching the remote's HEAD saves the request that would learn the branch's name.
        self._deepened = False

    def read_settings(self) -> None:
        self.lease_refs = lease_refs(self._repository.root)

    @cached_property
    def is_hosted(self) -> bool:
        """Whether the remote is on another machine, rather than a local path."""
        url = self._repository.text("config", f"remote.{self.name}.url")
        return re.match(r"(?!file:)[^/]{2,}:", url) is not None

    @cached_property
    def branch(self) -> str:
        """The full name of the default branch."""
        listing = self._repository.text("ls-remote", "--symref", self.name, "HEAD", "refs/heads/*").splitlines()
        rows = [line.split() for line in listing]
        heads = [row[1] for row in rows if row[1].startswith("refs/heads/") and not row[1].startswith(self.lease_refs)]
        named = [row[1] for row in rows if row[0] == "ref:" and row[2] == "HEAD"]
        # A bare repository's HEAD often names a branch that nobody ever pushed.
        for branch in (*named, "refs/heads/main", *(heads if len(heads) == 1 else ())):
            if branch in heads:
                return branch
        raise NotStored(f"the remote {self.name} has no default branch. Push the desk: git push -u {self.name} HEAD")

    @cached_property
    def place(self) -> str:
        """An opaque id for this clone. A copy of the clone gets another, and the id reveals no host or path."""
        file = self._repository.state / "salt"
        if not (salt := read_file(file)):
            replace_file(file, salt := os.urandom(16))
        return hashlib.sha256(salt + os.fsencode(f"{platform.node()} {file} {file.stat().st_ino}")).hexdigest()[:16]

    def fetch(self) -> str:
        """Fetches the main branch and the leases, and returns main's newest commit."""
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--prune", "--no-write-fetch-head")
        refs = (f"+{self._source}:{MAIN}", f"+{self.lease_refs}*:{_LEASES}*")
        try:
            self._repository.run("fetch", *options, self.name, *refs)
        except GitFailed as error:
            if "couldn't find remote ref HEAD" not in str(error):
                raise
            self._source = self.branch
            return self.fetch()
        return self._repository.resolve(MAIN)

    def deepen(self) -> None:
        """Fetches recent history once if the clone is shallow, as a workflow's clone is."""
        if not self._deepened and self._repository.text("rev-parse", "--is-shallow-repository") == "true":
            options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
            self._repository.run("fetch", *options, f"--deepen={RECENT_COMMITS}", self.name, self._source)
        self._deepened = True

    def lease(self, name: str) -> tuple[str, Lease | None]:
        """The named lease's commit and content, as of the last fetch or push."""
        found = self._repository.run("for-each-ref", "--format=%(objectname) %(contents)", _LEASES + name)
        commit, _, content = found.partition(b" ")
        remedy = f"run: git push {self.name} --delete {self.lease_refs}{name}"
        return commit.decode(), decode_lease(content, remedy) if commit else None

    def draft_lease(self, token: str, expires: datetime | None, events: int = 0) -> tuple[str, Lease]:
        lease = Lease(2, token, self.place, expires, os.urandom(12).hex(), events)
        return self._repository.commit(self._empty_tree, msgspec.json.encode(lease).decode()), lease

    def swap(self, refs: Mapping[str, tuple[str, str]]) -> None:
        """Atomically moves each remote ref from its old commit to its new. After an error, only a fetch tells."""
        options = ("--quiet", "--atomic", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        expected = [f"--force-with-lease={ref}:{old}" for ref, (old, _) in refs.items()]
        updates = [f"{new}:{ref}" for ref, (_, new) in refs.items()]
        self._repository.run("push", *options, *expected, self.name, *updates, timeout_s=PUSH_TIMEOUT_S)
        seen = "".join(f"update {self._local(ref)} {new}\n" for ref, (_, new) in refs.items())
        self._repository.run("update-ref", "--stdin", stdin=seen.encode())

    def rehearse(self) -> None:
        """Tests push rights with a throwaway lease ref. `git push --dry-run` would skip the remote's rules."""
        self.branch  # noqa: B018 (raises when there is no main to push to)
        ref, old = f"{self.lease_refs}doctor-{os.urandom(4).hex()}", ""
        try:
            for _ in range(2):
                new, _lease = self.draft_lease("", None)
                self.swap({ref: (old, new)})
                old = new
        finally:
            if old:
                # Failing to delete the test ref is fine, since real runs never delete a lease.
                with suppress(GitFailed):
                    self._repository.run("push", "--quiet", "--no-verify", self.name, f":{ref}")

    def _local(self, ref: str) -> str:
        return _LEASES + ref.removeprefix(self.lease_refs) if ref.startswith(self.lease_refs) else MAIN

    @cached_property
    def _empty_tree(self) -> str:
        return self._repository.empty_tree()
