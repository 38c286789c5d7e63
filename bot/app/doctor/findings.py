"""A finding of `bullpen doctor`, and the loop that collects the findings."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, TypeVar

from msgspec import Struct

from bot.core.errors import BullpenError, Unavailable

Subject = TypeVar("Subject")
# Only `fail` makes the command fail. `off` is something optional that is not set up.
State = Literal["ok", "warn", "fail", "off"]
TRY_AGAIN = "Check the network and the service's status page, then run this again."


class Diagnosis(Struct, frozen=True):
    check: str
    state: State
    detail: str
    remedy: str = ""


def examine(groups: Mapping[str, Callable[[Subject], Iterator[Diagnosis]]], subject: Subject) -> list[Diagnosis]:
    """Runs each group of checks. An error that stops several groups, such as a missing key, is reported once."""
    found: list[Diagnosis] = []
    for name, group in groups.items():
        try:
            found.extend(group(subject))
        except BullpenError as error:
            if all(finding.detail != str(error) for finding in found):
                found.append(Diagnosis(name, "fail", str(error), TRY_AGAIN if isinstance(error, Unavailable) else ""))
    return found


def some(names: list[str], shown: int = 6) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")
