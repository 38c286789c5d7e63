"""What a run and a day may spend. A call is judged by the most that it could cost, so a budget is never passed."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from bot.adapters.models.endpoint import Endpoint
from bot.adapters.models.records import Call
from bot.core.policy import Budgets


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
        """Why these calls cannot all be made on top of those made already. The last is the new one."""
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
