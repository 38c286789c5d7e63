"""What people do on the stand-in GitHub, and the events that a workflow gets for it."""

from tests.support.git import commit_files, git
from tests.support.github import REPOSITORY

REPOSITORY_FIELDS = {"repository": {"full_name": REPOSITORY, "default_branch": "main"}}


def push_branch(hub, branch, files):
    """Adds a commit to the branch, which starts from main. Returns the commit."""
    clone = hub.clone()
    exists = git(hub.path, "rev-parse", "-q", "--verify", f"refs/heads/{branch}", check=False)
    git(clone, "checkout", "-q", "-B", branch, exists or "HEAD")
    commit_files(clone, files)
    git(clone, "push", "-q", "origin", branch)
    return git(clone, "rev-parse", "HEAD")


def pull_event(github, number):
    """The event, and the trial merge that GitHub prepares as its GITHUB_SHA."""
    pull, hub = next(each for each in github.pulls() if each["number"] == number), github.hub
    parents = hub.head(), pull["head"]["sha"]
    tree = git(hub.path, "merge-tree", "--write-tree", *parents)
    merge = git(hub.path, "commit-tree", tree, "-p", parents[0], "-p", parents[1], "-m", "A trial merge")
    git(hub.path, "update-ref", f"refs/pull/{number}/merge", merge)
    return {"action": "synchronize", "number": number, "pull_request": pull} | REPOSITORY_FIELDS, merge


def comment_event(github, number, login, body, action="created"):
    comment = github.say(number, login, body)
    comment = comment | {"created_at": comment["updated_at"], "user": comment["user"] | {"id": sum(login.encode())}}
    return {"action": action, "issue": github.issues[number], "comment": comment} | REPOSITORY_FIELDS
