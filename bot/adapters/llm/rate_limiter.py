"""Admits calls to a model one at a time, as the budget, the deadline and the per-minute rate limits allow."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import timedelta
from decimal import Decimal
from threading import Condition, Lock

from msgspec import Struct

from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.records import Call, Records
from bot.adapters.llm.wire import Failure
from bot.core.errors import RoleFailed
from bot.core.policy import AgentSettings, Budgets
from bot.core.ports import Clock

# The rate-limit window is a little over a minute, to allow for the provider's clock differing from ours.
WINDOW_S = 61.0
POLL_S = 1.0
WORTH_TELLING_S = 5


class Spend(Struct, frozen=True):
    model: str
    tokens: int
    usd: Decimal


class Budget:
    def __init__(self, limits: Budgets, endpoint: Endpoint, today: Iterable[Call]) -> None:
        self._limits, self._endpoint = limits, endpoint
        self._run_tokens, self._run_usd, self._day_tokens, self._day_usd = 0, Decimal(0), 0, Decimal(0)
        self._model_tokens: Counter[str] = Counter()
        self._model_requests: Counter[str] = Counter()
        for call in today:
            self.add_to_day(call)

    def add(self, call: Call) -> None:
        self._run_tokens += call.tokens
        self._run_usd += call.cost_usd
        self.add_to_day(call)

    def add_to_day(self, call: Call) -> None:
        self._day_tokens += call.tokens
        self._day_usd += call.cost_usd
        if call.provider == self._endpoint.provider_name and call.tokens:
            self._model_tokens[call.model] += call.tokens
            self._model_requests[call.model] += 1

    def refusal(self, wanted: list[Spend]) -> str | None:
        """Which budget these calls would exceed, or None. `wanted` is the calls in flight, and then the new one."""
        tokens, usd, limits = sum(each.tokens for each in wanted), sum(each.usd for each in wanted), self._limits
        for name, total, limit in (
            ("run_tokens", self._run_tokens + tokens, limits.run_tokens),
            ("run_usd", self._run_usd + usd, limits.run_usd),
            ("day_tokens", self._day_tokens + tokens, limits.day_tokens),
            ("day_usd", self._day_usd + usd, limits.day_usd),
        ):
            if total > limit:
                return f"the budget is spent: the next call could pass `{name}` of {limit:,} under [budget]"
        quota, model = self._endpoint.quota, wanted[-1].model
        same = [each.tokens for each in wanted if each.model == model]
        if quota and (
            self._model_tokens[model] + sum(same) > quota.tokens_a_day
            or self._model_requests[model] + len(same) > quota.requests_a_day
        ):
            return f"{model}: the free tier's daily limit is used up, at {self._model_tokens[model]:,} tokens"
        return None


class Rate(Struct, frozen=True):
    requests_a_minute: int | None = None
    tokens_a_minute: int | None = None


class Pacer:
    """Tracks requests and tokens over the last minute. It needs an outside lock. Times are epoch seconds."""

    def __init__(self) -> None:
        # By model and ticket: when a call leaves the window, and its tokens.
        self._used: dict[str, dict[str, tuple[float, int]]] = defaultdict(dict)
        self._paused: dict[str, float] = {}

    def take(self, model: str, ticket: str, tokens: int, rate: Rate, now: float) -> float:
        """Reserves the tokens and returns 0, or reserves nothing and returns the seconds to wait."""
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
        """Records a call's tokens in the window, replacing any reservation under the same ticket."""
        self._used[model][ticket] = (now + WINDOW_S, tokens)

    def pause(self, model: str, until: float) -> None:
        self._paused[model] = max(until, self._paused.get(model, 0))


class RateLimiter:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: AgentSettings,
        records: Records,
        pacer: Pacer,
        clock: Clock,
        tell: Callable[[str], None],
    ) -> None:
        self._records, self._pacer, self._clock, self._tell = records, pacer, clock, tell
        now, quota = clock.now(), endpoint.quota
        today = records.calls(now.date())
        self._budget = Budget(settings.budget, endpoint, today)
        self._deadline_min = settings.deadline_min
        self._deadline = now + timedelta(minutes=settings.deadline_min)
        self._concurrency = settings.concurrency or endpoint.provider.concurrency
        rate = Rate(quota.requests_a_minute, quota.tokens_a_minute) if quota else Rate()
        self._rates = dict.fromkeys(endpoint.models, rate)
        self._queues = {model: Lock() for model in endpoint.models}
        self._changed = Condition()
        self._flying: dict[str, Spend] = {}
        self.stopped = ""

    def tokens_a_minute(self, model: str) -> int | None:
        return self._rates[model].tokens_a_minute

    def seconds_left(self) -> float:
        return (self._deadline - self._clock.now()).total_seconds()

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason

    def enter(self, spend: Spend) -> str:
        """Waits until the call may go, and returns a ticket for `leave`. Raises RoleFailed if the run has stopped."""
        ticket, told = os.urandom(8).hex(), False
        with self._queues[spend.model]:
            while True:
                with self._changed:
                    wait_s = self._admit(ticket, spend)
                    if not wait_s:
                        return ticket
                    # A call in flight may free reserved tokens when it ends, so wait for that rather than sleep.
                    if self._flying:
                        self._changed.wait(POLL_S)
                        continue
                if wait_s >= WORTH_TELLING_S and not told:
                    told = True
                    self._tell(f"Waiting {wait_s:.0f} s for the quota of {spend.model}.")
                self._clock.sleep(min(max(wait_s, 0.01), POLL_S))

    def leave(self, ticket: str, call: Call) -> None:
        with self._changed:
            del self._flying[ticket]
            self.count(ticket, call)

    def count(self, ticket: str, call: Call) -> None:
        with self._changed:
            self._pacer.settle(call.model, ticket, call.tokens, call.at.timestamp())
            self._budget.add(call)
            self._records.add_call(call)
            self._changed.notify_all()

    def learn(self, model: str, failure: Failure) -> None:
        """Adapts to a provider's refusal: takes its token limit, pauses if throttled, or stops if it is fatal."""
        with self._changed:
            if failure.tokens_a_minute:
                self._rates[model] = Rate(self._rates[model].requests_a_minute, failure.tokens_a_minute)
            if failure.kind == "throttled":
                self._pacer.pause(model, self._clock.now().timestamp() + max(failure.wait_s, POLL_S))
            if failure.kind == "fatal":
                self.stop(str(failure))

    def _admit(self, ticket: str, spend: Spend) -> float:
        """Tries to admit the call. Returns 0 if it may go now, and otherwise the seconds to wait."""
        refusal, wait_s = self._budget.refusal([*self._flying.values(), spend]), POLL_S
        if refusal and not self._flying:
            self.stop(refusal)
        if not (self.stopped or refusal) and len(self._flying) < self._concurrency and self.seconds_left() > 0:
            now = self._clock.now().timestamp()
            if not (wait_s := self._pacer.take(spend.model, ticket, spend.tokens, self._rates[spend.model], now)):
                self._flying[ticket] = spend
                return 0
        if self.seconds_left() <= (0 if self._flying else wait_s):
            self.stop(f"the research could not finish within its `deadline_min` of {self._deadline_min:g}")
        if self.stopped:
            raise RoleFailed(self.stopped)
        return wait_s
