"""GitHub, through PyGithub, which is imported only when a request is made.

PyGithub's own retry would repeat a POST after a 5xx, so only reads are retried. If a write's reply is lost, the next
run finds what it created by a hidden marker or by its branch.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from bot.adapters.clocks import SystemClock
from bot.adapters.secrets import REDACTED, excerpt, redact, require, secret
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.notify import MAX_BODY, ChangedFile, GitHubIssue, OwnComment, PullRequest

if TYPE_CHECKING:
    from github import Github
    from github.GitRef import GitRef
    from github.Issue import Issue
    from github.IssueComment import IssueComment
    from github.PullRequest import PullRequest as WirePull
    from github.Repository import Repository


ACTIONS_BOT = "github-actions[bot]"
NAMES = ("GITHUB_TOKEN", "GITHUB_REPOSITORY")
TIMEOUT_S = 10
MERGE_WAITS_S = (1, 3, 6)
_MARKER = re.compile(r"<!-- bullpen:(\S+) -->")
_CUT = "\n\n*The rest is cut off at GitHub's limit.*"


def github_from(env: Mapping[str, str] = os.environ) -> GitHubClient | None:
    """A client for the repository in the environment, or None unless both the token and the repository are set."""
    if not all(secret(name, env) for name in NAMES):
        return None
    token, repository = require(NAMES, env)
    return GitHubClient(token, repository, secret("GITHUB_API_URL", env))


class GitHubClient:
    def __init__(self, token: str, repository: str, api_url: str | None = None) -> None:
        self._token, self._name = token, repository
        self._api_url = (api_url or "https://api.github.com").rstrip("/")

    def default_branch(self) -> str:
        with self._reading("the repository"):
            return self._repo.default_branch

    def file(self, path: str, ref: str) -> bytes | None:
        with self._reading(path), _unless(404):
            found = self._repo.get_contents(path, ref)
            if isinstance(found, list) or found.type != "file":
                return None
            if found.encoding != "base64":
                raise Unavailable(f"{path} is over the 1 MB that GitHub hands out as a file")
            return found.decoded_content
        return None

    def permission(self, login: str) -> str:
        with self._reading(f"the permission of {login}"), _unless(404):
            return self._repo.get_collaborator_permission(login)
        return "none"

    def actions_may_open_pulls(self) -> bool | None:
        with self._reading("the settings of Actions"), _unless(403, 404):
            url = f"/repos/{self._name}/actions/permissions/workflow"
            return bool(self._client.requester.requestJsonAndCheck("GET", url)[1]["can_approve_pull_request_reviews"])
        return None

    def dispatch(self, workflow_file: str, inputs: Mapping[str, str]) -> None:
        request = {"ref": self.default_branch(), "inputs": dict(inputs)}
        with self._writing(f"start {workflow_file}"):
            url = f"/repos/{self._name}/actions/workflows/{workflow_file}/dispatches"
            self._client.requester.requestJsonAndCheck("POST", url, input=request)

    def comment(self, number: int, key: str, body: str, since: datetime | None = None) -> str:
        body = _marked(key, body)
        with self._reading(f"the comments of #{number}"):
            issue = self._repo.get_issue(number)
            found = self._own(issue.get_comments(since) if since else issue.get_comments(), key)
        with self._writing(f"comment on #{number}"):
            if found is None:
                found = issue.create_comment(body)
            elif found.body != body:
                found.edit(body)
            return found.html_url

    def own_comment(self, number: int, key: str) -> OwnComment | None:
        with self._reading(f"the comments of #{number}"):
            found = self._own(self._repo.get_issue(number).get_comments(), key)
            return OwnComment(found.body, found.updated_at) if found else None

    def issues(self) -> Sequence[GitHubIssue]:
        with self._reading("the issues"):
            issues = self._repo.get_issues(state="open", direction="asc")
            return [_issue(issue) for issue in issues if _key(issue.body) and self._is_me(issue.user.login)]

    def open_issue(self, key: str, title: str, body: str) -> GitHubIssue:
        with self._writing("open an issue"):
            return _issue(self._repo.create_issue(redact(title), _marked(key, body)))

    def edit_issue(self, issue: GitHubIssue, body: str, *, close: bool = False) -> None:
        with self._writing(f"edit #{issue.number}"):
            remote = self._repo.get_issue(issue.number)
            if close:
                remote.edit(body=_marked(issue.key, body), state="closed", state_reason="completed")
            elif redact(body).strip() != issue.body:
                remote.edit(body=_marked(issue.key, body))

    def pull(self, number: int) -> PullRequest:
        with self._reading(f"#{number}"):
            return self._pull(self._repo.get_pull(number))

    def pull_from(self, branch: str) -> PullRequest | None:
        with self._reading("the pull requests"):
            pulls = self._repo.get_pulls(state="all", head=f"{self._name.split('/')[0]}:{branch}")
            return next((pull for pull in map(self._pull, pulls) if not pull.from_fork), None)

    def own_pulls(self, since: datetime) -> Sequence[PullRequest]:
        with self._reading("the pull requests"):
            latest = self._repo.get_pulls(state="closed", sort="updated", direction="desc").get_page(0)
            closed = [pull for pull in latest if pull.closed_at and pull.closed_at > since]
            pulls = map(self._pull, [*self._repo.get_pulls(state="open"), *closed])
            return [pull for pull in pulls if not pull.from_fork and self._is_me(pull.author)]

    def pull_files(self, number: int) -> Sequence[ChangedFile]:
        with self._reading(f"the files of #{number}"):
            return [
                ChangedFile(file.filename, file.status, file.previous_filename if file.status == "renamed" else None)
                for file in self._repo.get_pull(number).get_files()
            ]

    def put_branch(self, branch: str, files: Mapping[str, str], message: str) -> str:
        from github import InputGitTreeElement

        repo = self._repo
        with self._reading("the default branch"):
            parent = repo.get_git_commit(self._ref(repo.default_branch).object.sha)
            base = parent.tree
        with self._writing(f"write the branch {branch}"):
            blobs = [InputGitTreeElement(path, "100644", "blob", content=text) for path, text in files.items()]
            sha = repo.create_git_commit(message, repo.create_git_tree(blobs, base), [parent]).sha
            with _unless(422):  # GitHub answers 422 if the branch exists, and it is then moved instead.
                repo.create_git_ref(f"refs/heads/{branch}", sha)
                return sha
            self._ref(branch).edit(sha, force=True)
            return sha

    def delete_branch(self, branch: str) -> None:
        with self._writing(f"delete the branch {branch}"), _unless(404, 422):
            self._ref(branch).delete()

    def open_pull(self, branch: str, title: str, body: str) -> PullRequest:
        base = self.default_branch()
        with self._writing("open a pull request"):
            return self._pull(self._repo.create_pull(base, branch, title=redact(title), body=_fitted(body)))

    def edit_pull(self, number: int, title: str, body: str) -> None:
        with self._writing(f"edit #{number}"):
            self._repo.get_pull(number).edit(title=redact(title), body=_fitted(body))

    def merge(self, number: int, head_sha: str) -> None:
        """GitHub briefly refuses merges after a push, so this retries. That is safe, as each try names one commit."""
        for wait_s in (*MERGE_WAITS_S, None):
            try:
                with self._writing(f"merge #{number}"):
                    self._repo.get_pull(number).merge(sha=head_sha)
                return
            except Rejected as refusal:
                if wait_s is None or "Base branch was modified" not in str(refusal):
                    raise
                SystemClock().sleep(wait_s)

    def close_pull(self, number: int) -> None:
        with self._writing(f"close #{number}"):
            self._repo.get_pull(number).edit(state="closed")

    def closed_by(self, number: int) -> str | None:
        with self._reading(f"#{number}"):
            closer = self._repo.get_issue(number).closed_by
            return closer.login if closer and closer.login != ACTIONS_BOT else None

    @cached_property
    def _client(self) -> Github:
        from github import Auth, Github
        from urllib3.util import Retry

        reads = Retry(
            total=2,
            other=0,
            backoff_factor=0.3,
            status_forcelist=(500, 502, 503, 504),
            allowed_methods=["GET"],
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        # PyGithub's pauses between requests are off: a run stays far below GitHub's 80 writes a minute, and waiting is
        # billed.
        return Github(
            auth=Auth.Token(self._token),
            base_url=self._api_url,
            timeout=TIMEOUT_S,
            retry=reads,
            per_page=100,
            seconds_between_requests=None,
            seconds_between_writes=None,
            lazy=True,
        )

    @cached_property
    def _repo(self) -> Repository:
        return self._client.get_repo(self._name)

    @cached_property
    def _login(self) -> str:
        """The login under which this token writes. GitHub refuses this request from an Actions token with 403."""
        with _unless(403):
            return self._client.get_user().login
        return ACTIONS_BOT

    def _ref(self, branch: str) -> GitRef:
        """A branch's ref, fetched eagerly, since PyGithub's lazy ref has a URL at which GitHub refuses writes."""
        return self._repo.get_git_ref(f"heads/{branch}").complete()

    def _is_me(self, login: str) -> bool:
        return login == ACTIONS_BOT or login == self._login

    def _own(self, comments: Iterable[IssueComment], key: str) -> IssueComment | None:
        return next((each for each in comments if _key(each.body) == key and self._is_me(each.user.login)), None)

    def _pull(self, pull: WirePull) -> PullRequest:
        source = pull.head.repo
        return PullRequest(
            number=pull.number,
            title=pull.title,
            body=pull.body or "",
            url=pull.html_url,
            author=pull.user.login,
            open=pull.state == "open",
            base=pull.base.ref,
            branch=pull.head.ref,
            head_sha=pull.head.sha,
            from_fork=source is None or source.full_name.lower() != self._name.lower(),
            merged_at=pull.merged_at,
            closed_at=pull.closed_at,
        )

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        from github import BadAttributeException, GithubException

        try:
            yield
        except (GithubException, BadAttributeException, OSError, ValueError) as error:
            raise Unavailable(f"GitHub did not give {what}: {self._cause(error)}") from None

    @contextmanager
    def _writing(self, what: str) -> Iterator[None]:
        from github import BadAttributeException, GithubException

        try:
            yield
        except (GithubException, BadAttributeException, OSError, ValueError) as error:
            if isinstance(error, GithubException) and 400 <= error.status < 500:
                raise Rejected(f"GitHub refused to {what}: {self._cause(error)}") from None
            raise OutcomeUnknown(f"GitHub did not confirm the request to {what}: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        if not (status := getattr(error, "status", None)):
            return f"no usable answer ({type(error).__name__})"
        data = getattr(error, "data", None)
        parts = [data, *data.get("errors", [])] if isinstance(data, dict) else []
        said = " ".join(str(part.get("message") or "") for part in parts if isinstance(part, dict))
        return excerpt(f"{status} {said}".replace(self._token, REDACTED))


@contextmanager
def _unless(*statuses: int) -> Iterator[None]:
    """Suppresses a GitHub error that has one of these HTTP statuses."""
    from github import GithubException

    try:
        yield
    except GithubException as error:
        if error.status not in statuses:
            raise


def _key(body: str | None) -> str | None:
    """The key in the bot's hidden marker. It counts only at the very start, so quoted text cannot forge one."""
    return found[1] if (found := _MARKER.match(body or "")) else None


def _marked(key: str, body: str) -> str:
    return _fitted(f"<!-- bullpen:{key} -->\n{body}")


def _fitted(body: str) -> str:
    body = redact(body).strip()
    return body if len(body) <= MAX_BODY else body[: MAX_BODY - len(_CUT)] + _CUT


def _issue(issue: Issue) -> GitHubIssue:
    body = (issue.body or "").partition("\n")[2].strip()
    return GitHubIssue(issue.number, _key(issue.body) or "", issue.title, body, issue.state == "open", issue.html_url)


class GitHubSettings(GitHubClient):
    def secret_names(self) -> set[str]:
        with self._reading("the names of the secrets"):
            return {each.name for each in self._repo.get_secrets()}

    def set_secret(self, name: str, value: str) -> None:
        """Stores a repository secret. PyGithub encrypts the value locally with the repository's public key."""
        with self._writing(f"store the secret {name}"):
            self._repo.create_secret(name, value)

    def let_actions_open_pulls(self) -> None:
        with self._writing("let Actions open pull requests"):
            url = f"/repos/{self._name}/actions/permissions/workflow"
            self._client.requester.requestJsonAndCheck("PUT", url, input={"can_approve_pull_request_reviews": True})
