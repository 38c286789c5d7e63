"""How the desk reaches people: GitHub, which hosts its repository, and messengers. Adapters implement these.

A read that fails raises Unavailable. A write is sent once, and raises Rejected or OutcomeUnknown.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

TELEGRAM = "Telegram"
MAX_BODY = 65_536  # Characters in a comment, an issue or a pull request.
MAX_MESSAGE = 4096  # UTF-16 units in a message, without its markup.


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
    """A `key` names a comment or an issue through a hidden marker, which counts only in what the bot itself wrote."""

    def default_branch(self) -> str: ...

    def file(self, path: str, ref: str) -> bytes | None:
        """None when there is no such file at that commit or branch."""

    def permission(self, login: str) -> str:
        """`admin`, `write`, `read` or `none`."""

    def actions_may_open_pulls(self) -> bool | None:
        """None when this token may not read the setting."""

    def dispatch(self, workflow_file: str, inputs: Mapping[str, str]) -> None:
        """Starts a workflow on the default branch."""

    def comment(self, number: int, key: str, body: str, since: datetime | None = None) -> str:
        """Writes or updates the one comment under `key`, and returns its address. None is older than `since`."""

    def own_comment(self, number: int, key: str) -> OwnComment | None: ...

    def issues(self) -> Sequence[GitHubIssue]:
        """The open ones, oldest first."""

    def open_issue(self, key: str, title: str, body: str) -> GitHubIssue: ...

    def edit_issue(self, issue: GitHubIssue, body: str, *, close: bool = False) -> None: ...

    def pull(self, number: int) -> PullRequest: ...

    def pull_from(self, branch: str) -> PullRequest | None:
        """The newest one, open or not, from a branch of this repository."""

    def own_pulls(self, since: datetime) -> Sequence[PullRequest]:
        """Those that the bot made, and that are open or were closed after that moment."""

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
        """The person's login. None when the bot closed it."""


class Span(Struct, frozen=True, array_like=True):
    """Plain text, which only the messenger turns into markup."""

    text: str
    style: str = ""  # `b`, `i` or `code`.


class ChatState(Enum):
    READ = auto()
    UNREAD = auto()  # Telegram could not be reached, which stops no order.
    HALT_UNSTORED = auto()  # A halt was read and is not committed yet. It stops the buys all the same.


class ChatMessage(Struct, frozen=True):
    """What the owner wrote in the desk's chat."""

    update_id: int
    id: int  # An edit has the id of the message that it changes.
    text: str
    author: str
    at: datetime
    is_edit: bool
    is_forwarded: bool


class Messenger(Protocol):
    @property
    def name(self) -> str:
        """What the owner and the outbox know this channel by. It holds nothing secret."""

    def send(self, spans: Sequence[Span], picture: bytes | None = None) -> None:
        """Raises Rejected (wrong token or chat), Unavailable (not delivered; try later) or OutcomeUnknown.

        With a picture, which is a PNG, the text is its caption.
        """

    def check(self) -> str:
        """Who sends to whom, in words. Sends nothing."""
