"""One account's limits and budgets, shared by every worker.

Redis holds a day's log of calls. Each process replays it into the same `Budget` and pacer that threads use, and
adds a reservation only if nobody has written since it read. So the rules are written once, and there is no lock to
die with a worker. Every method raises RedisError.
"""

import time
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.rate_limiter import Budget, Pacer, Rate, Spend
from bot.adapters.llm.records import Call
from bot.core.errors import RoleFailed
from bot.core.policy import AgentSettings
from bot.workers.board import Board
from bot.workers.messages import SILENCE_S

_KEPT = timedelta(days=2)
_BUSY_S = 0.1


class Reserved(Struct, frozen=True, tag=True):
    sweep: str  # The batch's id, under the name that is stored.
    ticket: str
    worst: Call  # The most that the call can cost, which counts if its worker never reports.
    until: float


class Settled(Struct, frozen=True, tag=True):
    sweep: str  # The batch's id, under the name that is stored.
    ticket: str
    call: Call


class Paused(Struct, frozen=True, tag=True):
    provider: str
    model: str
    until: float


Entry = Reserved | Settled | Paused
_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class SpendLog:
    def __init__(self, board: Board, day: date) -> None:
        self.redis, self.key, self._read = board.redis, f"bullpen:v1:calls:{day}", 0

    def unread(self, through: Any = None) -> list[Entry]:
        lines = (self.redis if through is None else through).lrange(self.key, self._read, -1)
        self._read += len(lines)
        return list(map(_DECODER.decode, lines))

    def add(self, *entries: Entry) -> None:
        if entries:
            self.redis.pipeline().rpush(self.key, *map(msgspec.json.encode, entries)).expire(self.key, _KEPT).execute()

    def include(self, calls: Iterable[Call]) -> None:
        """Adds calls that no worker made, since they count against the same limits."""
        known = {entry.call for entry in self.unread() if isinstance(entry, Settled)}
        self.add(*(Settled("", f"{call.at} {call.prompt_sha256}", call) for call in calls if call not in known))

    def settled_for(self, batch: str) -> list[Call]:
        """The batch's calls that have ended since the log was last read."""
        return [entry.call for entry in self.unread() if isinstance(entry, Settled) and entry.sweep == batch]


class Meter:
    """One batch's view of the shared limits and budgets. Its rate limiter calls it under a lock."""

    def __init__(self, log: SpendLog, batch: str, endpoint: Endpoint, settings: AgentSettings) -> None:
        self._log, self._batch, self._provider = log, batch, endpoint.provider_name
        self._budget, self._pacer = Budget(settings.budget, endpoint, ()), Pacer()
        self._concurrency = settings.concurrency or endpoint.provider.concurrency
        self._longest_s = max(settings.analysis_deadline_s, settings.round_deadline_s) + SILENCE_S
        self._flying: dict[str, Reserved] = {}
        self._counted: set[str] = set()

    def reserve(self, ticket: str, worst: Call, rate: Rate, seconds_left: float) -> float:
        """Reserves quota for a call and returns 0, or returns the seconds to wait. Raises RoleFailed if over budget."""

        def attempt(pipe: Any) -> float:
            now = time.time()
            self._replay(self._log.unread(pipe), now)
            wait_s = self._wait_s(worst, rate, now)
            if not wait_s:
                entry = Reserved(self._batch, ticket, worst, now + min(self._longest_s, seconds_left + SILENCE_S))
                pipe.multi()
                pipe.rpush(self._log.key, msgspec.json.encode(entry)).expire(self._log.key, _KEPT)
            return wait_s

        return float(self._log.redis.transaction(attempt, self._log.key, value_from_callable=True))

    def settle(self, ticket: str, call: Call) -> None:
        self._log.add(Settled(self._batch, ticket, call))

    def pause(self, model: str, until: float) -> None:
        self._log.add(Paused(self._provider, model, until))

    def _wait_s(self, worst: Call, rate: Rate, now: float) -> float:
        flying = [each.worst for each in self._flying.values()]
        refusal = self._budget.refusal([Spend(call.model, call.tokens, call.cost_usd) for call in (*flying, worst)])
        if refusal and not flying:
            raise RoleFailed(refusal)
        if refusal or sum(call.provider == self._provider for call in flying) >= self._concurrency:
            return _BUSY_S
        return self._pacer.wait_s(worst.model, worst.tokens, rate, now)

    def _replay(self, entries: list[Entry], now: float) -> None:
        for entry in entries:
            if isinstance(entry, Reserved):
                self._flying[entry.ticket] = entry
                self._pace(entry.ticket, entry.worst)
            elif isinstance(entry, Settled):
                self._count(entry.sweep, entry.ticket, entry.call)
            elif entry.provider == self._provider:
                self._pacer.pause(entry.model, entry.until)
        for lost in [each for each in self._flying.values() if each.until < now]:
            self._count(lost.sweep, lost.ticket, lost.worst)

    def _count(self, batch: str, ticket: str, call: Call) -> None:
        self._flying.pop(ticket, None)
        if ticket not in self._counted:
            self._counted.add(ticket)
            self._pace(ticket, call)
            (self._budget.add if batch == self._batch else self._budget.add_to_day)(call)

    def _pace(self, ticket: str, call: Call) -> None:
        if call.provider == self._provider:
            self._pacer.settle(call.model, ticket, call.tokens, call.at.timestamp())
