"""Lets a run's calls through, in turn for each model, when the budget, the deadline and the quota allow."""

import os
from collections.abc import Callable
from datetime import timedelta
from threading import Condition, Lock

from bot.adapters.models.budget import Budget, Spend
from bot.adapters.models.endpoint import Endpoint
from bot.adapters.models.pacing import Pacer, Rate
from bot.adapters.models.records import Call, Records
from bot.adapters.models.wire import Failure
from bot.core.errors import RoleFailed
from bot.core.policy import AgentSettings
from bot.core.ports import Clock

POLL_S = 1.0
WORTH_TELLING_S = 5


class Gate:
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
        """Waits, and returns the ticket for `leave`. Raises RoleFailed once the run has stopped."""
        ticket, told = os.urandom(8).hex(), False
        with self._queues[spend.model]:
            while True:
                with self._changed:
                    wait_s = self._admit(ticket, spend)
                    if not wait_s:
                        return ticket
                    if self._flying:  # A call that ends gives back the part of its cap that it did not use.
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
        """From a refusal: how long to wait, what this account's limit really is, or that it is over."""
        with self._changed:
            if failure.tokens_a_minute:
                self._rates[model] = Rate(self._rates[model].requests_a_minute, failure.tokens_a_minute)
            if failure.kind == "throttled":
                self._pacer.pause(model, self._clock.now().timestamp() + max(failure.wait_s, POLL_S))
            if failure.kind == "fatal":
                self.stop(str(failure))

    def _admit(self, ticket: str, spend: Spend) -> float:
        """0 once it is admitted, and otherwise how long to wait."""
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
