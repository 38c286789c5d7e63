"""A bare remote and its clones, with real git."""

import os
import subprocess
from itertools import count

_OWNER = {
    "GIT_AUTHOR_NAME": "Owner",
    "GIT_AUTHOR_EMAIL": "owner@example.com",
    "GIT_COMMITTER_NAME": "Owner",
    "GIT_COMMITTER_EMAIL": "owner@example.com",
    "GIT_CONFIG_GLOBAL": os.devnull,
}


def git(folder, *args, check=True):
    """Runs git as the desk's owner, and returns what it printed."""
    done = subprocess.run(["git", *map(str, args)], cwd=folder, env=os.environ | _OWNER, capture_output=True, text=True)
    assert not (check and done.returncode), f"git {args}: {done.stderr}"
    return done.stdout.removesuffix("\n")


def write_files(folder, files):
    """`files` maps a path to its text, or to None to delete it."""
    for path, text in files.items():
        if text is None:
            (folder / path).unlink()
        else:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)


def commit_files(folder, files, message="Edit the desk"):
    write_files(folder, files)
    git(folder, "add", "-A", "--", *files)
    git(folder, "commit", "-q", "--allow-empty", "-m", message)


class Hub:
    """A bare repository under `folder` that starts with all that is in `desk`, which becomes the owner's clone."""

    def __init__(self, folder, desk, branch="main"):
        self.folder, self.owner, self.branch = folder, desk, branch
        self.path = folder / "remote.git"
        self.url = self.path.as_uri()
        self._numbers = count(1)
        self.path.mkdir(parents=True)
        git(self.path, "init", "-q", "--bare", "--template=", "-b", branch)
        git(desk, "init", "-q", "--template=", "-b", branch)
        commit_files(desk, {}, "Start the desk")
        git(desk, "remote", "add", "origin", self.url)
        git(desk, "push", "-q", "-u", "origin", f"HEAD:{branch}")

    def clone(self):
        target = self._new_folder()
        git(self.folder, "clone", "-q", "--template=", self.url, target)
        return target

    def checkout(self, commit=None):
        """As a workflow has it: one commit deep, detached, and not told the default branch."""
        target = self._new_folder()
        git(target, "init", "-q", "--template=")
        git(target, "remote", "add", "origin", self.url)
        git(target, "fetch", "-q", "--depth=1", "origin", commit or self.head())
        git(target, "checkout", "-q", "--detach", "FETCH_HEAD")
        return target

    def push(self, files, message="Edit the desk"):
        """The owner changes main."""
        git(self.owner, "pull", "-q", "--ff-only")
        commit_files(self.owner, files, message)
        git(self.owner, "push", "-q")

    def head(self):
        return git(self.path, "rev-parse", self.branch)

    def read(self, path):
        """A file's text on main, or None."""
        done = subprocess.run(["git", "show", f"{self.branch}:{path}"], cwd=self.path, capture_output=True, text=True)
        return None if done.returncode else done.stdout

    def files(self):
        return git(self.path, "ls-tree", "-r", "--name-only", self.branch).splitlines()

    def subjects(self):
        """Of main's commits, newest first."""
        return git(self.path, "log", "--format=%s", self.branch).splitlines()

    def hook(self, name, script):
        """Installs a shell script as a hook of the remote, such as `pre-receive`, and returns its file."""
        write_files(self.path, {f"hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (self.path / "hooks" / name).chmod(0o755)
        return self.path / "hooks" / name

    def disconnect(self, clone, url=None):
        git(clone, "remote", "set-url", "origin", url or self.folder / "nowhere.git")

    def reconnect(self, clone):
        git(clone, "remote", "set-url", "origin", self.url)

    def _new_folder(self):
        target = self.folder / f"clone-{next(self._numbers)}"
        target.mkdir()
        return target
