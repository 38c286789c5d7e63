"""Every failure that Bullpen expects. Anything else is a bug."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct

T = TypeVar("T")


class BullpenError(Exception):
    """A failure with a message fit for the owner. Commands exit with 1."""


class Problem(Struct, frozen=True):
    """One mistake in a file. Line 0 means the file as a whole."""

    file: str
    line: int
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.cause.rstrip('.')}. {self.remedy}".rstrip()


class BadInput(BullpenError):
    """An argument or a file cannot be used. Commands exit with 2."""

    def __init__(self, what: str | Problem | Iterable[Problem]) -> None:
        self.problems = [] if isinstance(what, str) else [what] if isinstance(what, Problem) else list(what)
        super().__init__(what if isinstance(what, str) else "\n".join(map(str, self.problems)))


def attempt(problems: list[Problem], read: Callable[..., T], *arguments: Any) -> T | None:
    """Returns the result of `read`, or None after adding its mistakes to `problems`, to be reported together."""
    try:
        return read(*arguments)
    except BadInput as error:
        problems += error.problems
        return None


class StrategyFailed(BadInput):
    """A strategy cannot be read, raised, ran out of time or returned nonsense."""


class Unavailable(BullpenError):
    """A read from a service got no usable answer. This is never raised for an answer that is merely empty."""


class NotFiled(Unavailable):
    """The source of filings answered, but has no usable filing for this company."""


class Rejected(BullpenError):
    """The broker refused a request, which therefore changed nothing."""


class OutcomeUnknown(BullpenError):
    """A request may or may not have taken effect. Only a look-up by id can tell."""


class NotStored(BullpenError):
    """A write could not be made durable."""


class LeaseBusy(BullpenError):
    """Another run holds the lease."""


class LeaseLost(BullpenError):
    """The lease expired or was taken over. This run may change nothing more."""


class RoleFailed(BullpenError):
    """A role gave no valid answer. That is never read as "hold"."""


class ProviderDown(RoleFailed):
    """The provider could not answer just now, so a later wake-up may do better."""
