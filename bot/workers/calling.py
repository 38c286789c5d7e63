"""A worker's calls to a model: the same caller as in threads, with its rate limiter and its cache on Redis."""

import time
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import msgspec
from redis import RedisError

from bot.adapters.clocks import SystemClock
from bot.adapters.llm.caller import Caller
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.rate_limiter import POLL_S, Pacer, RateLimiter, Spend
from bot.adapters.llm.records import CachedAnswer, Call, Records
from bot.adapters.llm.wire import Failure
from bot.core.errors import RoleFailed
from bot.core.policy import AgentSettings
from bot.workers.board import Board
from bot.workers.messages import Task
from bot.workers.meter import Meter, SpendLog

OUT_OF_TIME = "the symbol's time limit ran out"
TURNED_AWAY = "the provider turned it away"
NO_REDIS = "Redis could not be reached, so the shared limits are unknown"


class SharedCaller(Caller):
    """A worker's model caller, which serves one batch and one symbol at a time."""

    def __init__(self, board: Board, task: Task, endpoint: Endpoint) -> None:
        self._meter = Meter(SpendLog(board, task.budget_day), task.sweep, endpoint, task.settings)
        self._paid, self._ends = _PaidAnswers(board, task), 0.0
        super().__init__(endpoint, task.settings, self._paid, SystemClock())

    def take_up(self, task: Task, ends: float) -> None:
        """Starts on a task's symbol. `ends` is its deadline on the monotonic clock."""
        self._paid.symbol, self._ends = task.symbol, ends
        self.start(task.day, f"{task.profile} {task.packet_id}")

    def _open_gate(self) -> RateLimiter:
        return _SharedRateLimiter(self.endpoint, self._settings, self._paid, self._meter, self._ends)


class _SharedRateLimiter(RateLimiter):
    """A rate limiter on Redis. If Redis fails it stops the study, which might pass a budget, and the run takes over."""

    def __init__(
        self, endpoint: Endpoint, settings: AgentSettings, records: Records, meter: Meter, ends: float
    ) -> None:
        super().__init__(endpoint, settings, records, Pacer(), SystemClock(), tell=lambda _: None)
        self._provider, self._meter, self._ends = endpoint.provider_name, meter, ends

    def seconds_left(self) -> float:
        return self._ends - time.monotonic()

    def leave(self, ticket: str, call: Call) -> None:
        with self._changed, suppress(RedisError):  # A reservation that is never settled counts in full.
            del self._flying[ticket]
            self._changed.notify_all()
            self._meter.settle(ticket, call)

    def learn(self, model: str, failure: Failure) -> None:
        if failure.kind == "fatal":
            self.stop(f"{TURNED_AWAY}: {failure}")
        super().learn(model, failure)
        if failure.kind == "throttled":
            with suppress(RedisError):
                self._meter.pause(model, time.time() + max(failure.wait_s, POLL_S))

    def _admit(self, ticket: str, spend: Spend) -> float:
        if self.seconds_left() <= 0:
            self.stop(OUT_OF_TIME)
        if self.stopped:
            raise RoleFailed(self.stopped)
        worst = Call(
            1, self._clock.now(), "", "", "", self._provider, spend.model, "", spend.tokens, 0, 0, spend.usd, ""
        )
        try:
            wait_s = self._meter.reserve(ticket, worst, self._rates[spend.model], self.seconds_left())
        except (RoleFailed, RedisError) as error:
            self.stop(NO_REDIS if isinstance(error, RedisError) else str(error))
            raise RoleFailed(self.stopped) from None
        if not wait_s:
            self._flying[ticket] = spend
        return wait_s


class _PaidAnswers(Records):
    """Caches a model's answers on Redis, so that a second attempt at a symbol does not pay for them again."""

    def __init__(self, board: Board, task: Task) -> None:
        super().__init__(Path(), task.profile, private=True)
        self._redis, self._batch, self.symbol = board.redis, task.sweep, task.symbol
        self._kept = timedelta(minutes=task.settings.deadline_min + 1)

    @property
    def _key(self) -> str:
        return f"bullpen:answers:{self._batch}:{self.symbol}"

    def answers(self, day: date) -> dict[str, CachedAnswer]:
        answers = (msgspec.json.decode(line, type=CachedAnswer) for line in self._redis.lrange(self._key, 0, -1))
        return {answer.key: answer for answer in answers}

    def add_answer(self, day: date, answer: CachedAnswer) -> None:
        with suppress(RedisError):
            self._redis.pipeline().rpush(self._key, msgspec.json.encode(answer)).expire(self._key, self._kept).execute()

    def calls(self, day: date) -> list[Call]:
        """Returns no calls, since the meter logs a worker's calls on Redis."""
        return []

    def forget_old_calls(self, today: date) -> None:
        """Nothing to do, since the keys on Redis expire."""
