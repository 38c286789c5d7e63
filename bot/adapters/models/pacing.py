"""Limits by the minute. The state is behind `Pacer`, so that workers on several hosts could share one."""

from collections import defaultdict
from typing import Protocol

from msgspec import Struct

# A little over a minute, since the provider's clock is not ours.
WINDOW_S = 61.0


class Rate(Struct, frozen=True):
    requests_a_minute: int | None = None
    tokens_a_minute: int | None = None


class Pacer(Protocol):
    """Each method is one atomic step. Times are in seconds since the epoch."""

    def take(self, model: str, ticket: str, tokens: int, rate: Rate, now: float) -> float:
        """Reserves the tokens and returns 0, or reserves nothing and returns the seconds to wait."""

    def settle(self, model: str, ticket: str, tokens: int, now: float) -> None:
        """Replaces a reservation, if there is one, with what was really used."""

    def pause(self, model: str, until: float) -> None:
        """The provider asked everyone to wait."""


class LocalPacer:
    """A sliding window for one process, whose gate calls it under a lock."""

    def __init__(self) -> None:
        self._used: dict[str, dict[str, tuple[float, int]]] = defaultdict(dict)  # Ticket to its expiry and tokens.
        self._paused: dict[str, float] = {}

    def take(self, model: str, ticket: str, tokens: int, rate: Rate, now: float) -> float:
        if not (wait_s := self.wait_s(model, tokens, rate, now)):
            self.settle(model, ticket, tokens, now)
        return wait_s

    def wait_s(self, model: str, tokens: int, rate: Rate, now: float) -> float:
        used = self._used[model] = {name: each for name, each in self._used[model].items() if each[0] > now}
        free_at, requests, total = self._paused.get(model, 0), len(used) + 1, tokens + sum(n for _, n in used.values())
        for expiry, count in sorted(used.values()):
            if requests <= (rate.requests_a_minute or requests) and total <= (rate.tokens_a_minute or total):
                break
            free_at, requests, total = max(free_at, expiry), requests - 1, total - count
        return max(free_at - now, 0)

    def settle(self, model: str, ticket: str, tokens: int, now: float) -> None:
        self._used[model][ticket] = (now + WINDOW_S, tokens)

    def pause(self, model: str, until: float) -> None:
        self._paused[model] = max(until, self._paused.get(model, 0))
