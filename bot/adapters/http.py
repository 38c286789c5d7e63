"""The one HTTP client of the service adapters.

A read is retried and a write never is, because only the caller knows how to find out whether it took effect.
Errors hold the host and path, and never a header, a query or the library's own text, any of which may hold a secret.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from bot.adapters.secrets import excerpt, redact
from bot.core.errors import OutcomeUnknown, Unavailable
from bot.core.ports import Clock

if TYPE_CHECKING:
    import requests

# A request's query. If it is a function, it is called for each attempt, so that a signed timestamp stays fresh.
Params = Mapping[str, str | int] | Callable[[], Mapping[str, str | int]] | None

TIMEOUT_S = 10.0
READ_ATTEMPTS = 3
# The most seconds spent waiting on retries between two good replies. It just outlasts a per-minute rate limit.
PATIENCE_S = 65.0
MAX_PAGES = 2000


class HttpReply(Struct, frozen=True):
    url: str  # The request's URL without its query, which may hold a secret.
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def origin(self) -> str:
        return f"{self.url} sha256:{hashlib.sha256(self.body).hexdigest()}"

    def json(self) -> Any:
        """The parsed body, with Decimal in place of float. Call it under `reading`, which handles bad JSON."""
        return json.loads(self.body, parse_float=Decimal)

    def complaint(self) -> str:
        """An error message with the HTTP status and the service's own explanation, with secrets removed."""
        try:
            said = next(value for key, value in self.json().items() if key in ("message", "msg", "error"))
        except (ValueError, AttributeError, StopIteration, RecursionError):
            said = "no reason given"
        return f"{self.url} answered {self.status}: {excerpt(str(said))}"


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns an answer of the wrong shape into Unavailable."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Unavailable(f"{what} could not be read: {redact(f'{type(error).__name__} {error}')[:200]}") from None


def pages(what: str) -> Iterator[int]:
    """Bounds a paging loop, so that a service which never ends its list fails instead of being cut short."""
    yield from range(MAX_PAGES)
    raise Unavailable(f"{what} did not end after {MAX_PAGES} pages")


def rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class _NoAnswer(Exception):
    pass


class Http:
    def __init__(
        self, base_url: str, clock: Clock, headers: Mapping[str, str] | None = None, timeout_s: float = TIMEOUT_S
    ) -> None:
        self._base_url = base_url
        self._clock = clock
        self._headers = {"User-Agent": "bullpen-bot", **(headers or {})}
        self._timeout_s = timeout_s
        self._patience_s = PATIENCE_S
        self._last: HttpReply | None = None

    def await_allowance(self, requests: int) -> None:
        """Waits for the rate limit to start again, if the last answer said that fewer requests than these are left."""
        if self._last is None:
            return
        left = self._last.headers.get("X-RateLimit-Remaining", "")
        if left.isdecimal() and int(left) < requests and (wait_s := self._asked_wait_s(self._last)):
            self._last = None
            self._clock.sleep(min(wait_s, PATIENCE_S))

    def get(
        self, path: str, params: Params = None, *, also: tuple[int, ...] = (), attempts: int = READ_ATTEMPTS
    ) -> HttpReply:
        """A success, or one of the statuses in `also`. Raises Unavailable for anything else."""
        for attempt in range(1, attempts + 1):
            wait_s = 0.5 * attempt**2
            self._clock.sleep(0)  # Sleeping renews the desk's lease, which a long series of slow pages would outlast.
            try:
                reply = self._exchange("GET", path, params)
            except _NoAnswer as silence:
                failure = str(silence)
            else:
                if reply.ok or reply.status in also:
                    self._patience_s = PATIENCE_S
                    return reply
                failure = reply.complaint()
                if reply.status == 429:
                    wait_s = self._asked_wait_s(reply) or 10 * wait_s
                elif reply.status < 500:
                    break
            if attempt == attempts or wait_s > self._patience_s:
                break
            self._patience_s -= wait_s
            self._clock.sleep(wait_s)
        raise Unavailable(failure)

    def send(self, method: str, path: str, params: Params = None, body: object = None) -> HttpReply:
        """Sends a write, with no retry. Returns a success or a definite refusal (4xx), or raises OutcomeUnknown.

        A 429 counts as unknown, so that the caller looks the request up and may then send it again.
        """
        try:
            reply = self._exchange(method, path, params, body)
        except _NoAnswer as silence:
            raise OutcomeUnknown(str(silence)) from None
        if reply.ok or (400 <= reply.status < 500 and reply.status not in (408, 429)):
            return reply
        raise OutcomeUnknown(reply.complaint())

    @cached_property
    def _session(self) -> "requests.Session":
        import requests

        return requests.Session()

    def _exchange(self, method: str, path: str, params: Params, body: object = None) -> HttpReply:
        url = self._base_url + path
        query = params() if callable(params) else params
        try:
            answer = self._session.request(
                method,
                url,
                params=query,
                json=body,
                headers=self._headers,
                timeout=self._timeout_s,
                allow_redirects=False,
            )
        # The errors of requests are all OSErrors. A header that cannot be encoded is a ValueError.
        except (OSError, ValueError) as error:
            raise _NoAnswer(f"{redact(url)} did not answer ({type(error).__name__})") from None
        self._last = HttpReply(redact(url), answer.status_code, answer.headers, answer.content)
        return self._last

    def _asked_wait_s(self, reply: HttpReply) -> float | None:
        if (seconds := reply.headers.get("Retry-After", "")).isdecimal():
            return max(1, int(seconds))
        if (epoch := reply.headers.get("X-RateLimit-Reset", "")).isdecimal():
            return max(1, int(epoch) - self._clock.now().timestamp() + 1)
        return None
