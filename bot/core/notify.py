"""How the desk reaches people: GitHub, which hosts its repository, and messengers. Adapters implement these.

A read that fails raises Unavailable. A write is sent once, and raises Rejected or OutcomeUnknown.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

TELEGRAM = "Telegram"
MAX_BODY = 65_536  # The most characters that GitHub takes in a comment, issue or pull request.
MAX_MESSAGE = 4096  # The most UTF-16 units that Telegram takes in a message, without its markup.


class GitHubIssue(Struct, frozen=True):
    """An issue that the bot opened."""

    number: int
    key: str
    title: str
    body: str
    open: bool
    url: str


class PullRequest(Struct, frozen=True):
    number: int
    title: str
    body: str
    url: str
    author: str
    open: bool
    base: str
    branch: str
    head_sha: str
    from_fork: bool
    merged_at: datetime | None
    closed_at: datetime | None


class OwnComment(Struct, frozen=True):
    body: str
    updated_at: datetime


class ChangedFile(Struct, frozen=True):
    path: str
    status: str  # Such as `added`, `modified`, `removed` or `renamed`.
    previous_path: str | None = None


class GitHub(Protocol):
    """The desk's repository. A `key` finds a comment or issue again, by a hidden marker in text that the bot wrote."""

    def default_branch(self) -> str: ...

    def file(self, path: str, ref: str) -> bytes | None:
        """Returns a file's content at a commit or branch, or None if it has no such file."""

    def permission(self, login: str) -> str:
        """Returns the user's permission on the repository: `admin`, `write`, `read` or `none`."""

    def actions_may_open_pulls(self) -> bool | None:
        """Whether workflows may open pull requests, or None if this token may not read that setting."""

    def dispatch(self, workflow_file: str, inputs: Mapping[str, str]) -> None:
        """Starts a workflow on the default branch."""

    def comment(self, number: int, key: str, body: str, since: datetime | None = None) -> str:
        """Writes or updates the comment with this `key`, sought only from `since` on, and returns its URL."""

    def own_comment(self, number: int, key: str) -> OwnComment | None: ...

    def issues(self) -> Sequence[GitHubIssue]:
        """Returns the open issues that the bot opened, oldest first."""

    def open_issue(self, key: str, title: str, body: str) -> GitHubIssue: ...

    def edit_issue(self, issue: GitHubIssue, body: str, *, close: bool = False) -> None: ...

    def pull(self, number: int) -> PullRequest: ...

    def pull_from(self, branch: str) -> PullRequest | None:
        """Returns the newest pull request, open or closed, from this branch of the repository."""

    def own_pulls(self, since: datetime) -> Sequence[PullRequest]:
        """Returns the bot's own pull requests that are open, or were closed after the given moment."""

    def pull_files(self, number: int) -> Sequence[ChangedFile]: ...

    def put_branch(self, branch: str, files: Mapping[str, str], message: str) -> str:
        """Makes the branch one commit on top of the default branch, whatever it was before. Returns the commit."""

    def delete_branch(self, branch: str) -> None: ...

    def open_pull(self, branch: str, title: str, body: str) -> PullRequest: ...

    def edit_pull(self, number: int, title: str, body: str) -> None: ...

    def merge(self, number: int, head_sha: str) -> None:
        """Raises Rejected when the pull request has moved on from that commit, or cannot be merged."""

    def close_pull(self, number: int) -> None: ...

    def closed_by(self, number: int) -> str | None:
        """Returns the login of the person who closed the pull request, or None if the bot closed it."""


class Span(Struct, frozen=True, array_like=True):
    """A piece of a message: plain text and a style. Only the messenger turns it into markup."""

    text: str
    style: str = ""  # `b`, `i` or `code`.


class ChatState(Enum):
    READ = auto()
    UNREAD = auto()  # Telegram could not be reached, which stops no order.
    HALT_UNSTORED = auto()  # A halt was read but is not committed yet. It still stops buys.


class ChatMessage(Struct, frozen=True):
    """What the owner wrote in the desk's chat."""

    update_id: int
    id: int  # An edit has the same id as the message that it changes.
    text: str
    author: str
    at: datetime
    is_edit: bool
    is_forwarded: bool


class Messenger(Protocol):
    @property
    def name(self) -> str:
        """The channel's name in messages and in the outbox. It holds no secret."""

    def send(self, spans: Sequence[Span], picture: bytes | None = None) -> None:
        """Raises Rejected (wrong token or chat), Unavailable (not delivered; try later) or OutcomeUnknown.

        With a picture, which is a PNG, the text is its caption.
        """

    def check(self) -> str:
        """Checks the channel's settings without sending anything, and describes its sender and recipient."""
