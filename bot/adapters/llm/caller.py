"""Asks a model one question: from the cache, or else shortened to fit, rate-limited, retried and validated."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from threading import Lock
from typing import Any

import msgspec
from msgspec import Struct, field

from bot.adapters.llm.answers import as_sent, fitted, read_reply
from bot.adapters.llm.client import Client
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.rate_limiter import Pacer, RateLimiter, Spend
from bot.adapters.llm.records import CachedAnswer, Call, Records
from bot.adapters.llm.wire import Completion, Failure, Kind, Request, estimate_tokens
from bot.adapters.secrets import BadSecrets, redact
from bot.core.errors import ProviderDown, RoleFailed
from bot.core.evidence import Usage
from bot.core.models import Question
from bot.core.policy import AgentSettings
from bot.core.ports import Clock

# How many retries each kind of failure gets. A kind that is not listed gets none.
RETRIES: dict[Kind, int] = {"passing": 2, "throttled": 8, "too_large": 3, "cap_too_high": 1, "schema": 1, "garbled": 1}
BACKOFF_S = 0.5
OUTAGES: tuple[Kind, ...] = ("passing", "throttled", "late")


class _Attempts(Struct):
    """The state of one question across all its attempts."""

    question: Question
    model: str
    seconds_left: float
    most_tokens: int | None = None  # A limit on the request's size, set after the provider refused it as too large.
    complaint: str = ""  # What was wrong with the last answer.
    spell_out: bool = False  # Whether to put the schema in the prompt, as some servers silently ignore it otherwise.
    failures: Counter[Kind] = field(default_factory=Counter)
    calls: list[Call] = field(default_factory=list)


class Caller:
    """Sends questions to one endpoint. `clock` must be real time, even when the desk's clock is simulated."""

    def __init__(
        self,
        endpoint: Endpoint,
        settings: AgentSettings,
        records: Records,
        clock: Clock,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.endpoint, self.name = endpoint, endpoint.name
        self.sent: list[Call] = []  # Every call that this process has made, across all runs.
        self._settings, self._records, self._clock, self._tell = settings, records, clock, tell
        self._pacer = _pacer_after(self.calls_today(), endpoint)
        self._modes = dict.fromkeys(endpoint.models, endpoint.provider.schema_mode)
        # The largest output cap that each model accepts, learned from refusals.
        self._highest_caps: dict[str, int] = {}
        self._client: Client | None = None
        self._lock = Lock()
        self.start(date.min, "")

    def start(self, day: date, job: str) -> None:
        self._day, self._job = day, job
        self._limiter = self._open_gate()
        self._records.forget_answers_before(day)
        self._records.forget_old_calls(day)
        self._answers = self._records.answers(day)
        self._bill: set[Call] = set()

    def _open_gate(self) -> RateLimiter:
        return RateLimiter(self.endpoint, self._settings, self._records, self._pacer, self._clock, self._tell)

    def calls_today(self) -> list[Call]:
        return self._records.calls(self._clock.now().date())

    def absorb(self, call: Call) -> None:
        """Counts a call that a worker process made for this run towards the run's budget and bill."""
        self._limiter.count(f"{call.at} {call.prompt_sha256}", call)
        self._bill.update([call] if call.tokens else [])

    @property
    def stopped(self) -> str:
        return self._limiter.stopped

    def stop(self, reason: str) -> None:
        self._limiter.stop(reason)

    def usage(self) -> Usage:
        bill = self._bill
        return Usage(
            calls=len(bill),
            tokens=sum(call.tokens for call in bill),
            cost_usd=round(sum((call.cost_usd for call in bill), Decimal(0)), 6),
        )

    def ask(self, question: Question) -> dict[str, Any]:
        asking = _Attempts(question, self.endpoint.tiers[question.tier], question.seconds)
        whole = next(iter(question.prompts()))
        key = _sha256(self.endpoint.base_url, asking.model, question.system, whole, question.schema)
        if (answer := self._remembered(key, question)) is None:
            answer = self._corrected(asking, self._answer(asking))
            with self._lock:
                self._answers[key] = CachedAnswer(1, key, answer, tuple(asking.calls))
                self._records.add_answer(self._day, self._answers[key])
        return answer

    def _remembered(self, key: str, question: Question) -> dict[str, Any] | None:
        if (known := self._answers.get(key)) is None:
            return None
        try:
            answer = fitted(known.value, question.schema, question.partial)
        except Failure:
            return None
        # A cached answer that this same job paid for, before a crash or in an earlier backtest, stays on its bill.
        self._bill.update([call for call in known.calls if call.job == self._job and call.tokens])
        return answer

    def _corrected(self, asking: _Attempts, answer: dict[str, Any]) -> dict[str, Any]:
        """If the question objects to the answer, asks once more. An answer that stays wrong is left for the gateway."""
        if asking.complaint or asking.seconds_left <= 0 or not (objection := asking.question.objection(answer)):
            return answer
        asking.failures["garbled"] += 1
        remedy = "Start afresh from the evidence, and do not mention this note."
        asking.complaint = f"\n\nYour last answer was not accepted: {objection}. {remedy}"
        try:
            return self._answer(asking)
        except RoleFailed:
            return answer

    def _answer(self, asking: _Attempts) -> dict[str, Any]:
        while True:
            request = self._request(asking)
            try:
                return self._attempt(asking, request)
            except Failure as failure:
                asking.failures[failure.kind] += 1
                if asking.failures[failure.kind] > RETRIES.get(failure.kind, 0):
                    raise _given_up(failure, str(failure)) from None
                self._recover(asking, request, failure)

    def _recover(self, asking: _Attempts, request: Request, failure: Failure) -> None:
        if failure.kind == "passing":
            pause_s = min(BACKOFF_S * asking.failures["passing"] ** 2, max(asking.seconds_left, 0))
            asking.seconds_left -= pause_s
            self._clock.sleep(pause_s)
        elif failure.kind == "too_large":
            asking.most_tokens = request.most_tokens - (1 if failure.tokens_a_minute else request.tokens_in // 4)
        elif failure.kind == "cap_too_high" and failure.output_a_minute:
            self._highest_caps[asking.model] = failure.output_a_minute
        elif failure.kind == "schema":
            self._modes[asking.model] = "json"
        elif failure.kind == "garbled":
            asking.complaint = f"\n\nYour last answer was not accepted: {failure}. Answer again, and more briefly."
            asking.spell_out = True
        if asking.seconds_left <= 0:
            raise _given_up(failure, f"the phase's time ran out after this: {failure}")

    def _request(self, asking: _Attempts) -> Request:
        """Builds the request from the longest version of the prompt that fits the token limit."""
        question, model, mode = asking.question, asking.model, self._modes[asking.model]
        schema = as_sent(question.schema, with_bounds=mode == "bounded")
        described = msgspec.json.encode(schema).decode()
        spelled = f"\n\nAnswer with JSON that fits this schema: {described}"
        tail = (spelled if mode == "json" or asking.spell_out else "") + asking.complaint
        # A retry gets twice the reasoning tokens, since a bad answer often comes from reasoning that used up the cap.
        reasoning = self.endpoint.provider.reasoning_tokens * (2 if asking.complaint else 1)
        cap = self._settings.max_output_tokens or question.answer_tokens + reasoning
        cap = min(cap, self._highest_caps.get(model, cap))
        room = min(filter(None, (asking.most_tokens, self._limiter.tokens_a_minute(model))), default=None)
        sent_schema, effort = None if mode == "json" else schema, self.endpoint.models[model].effort
        for prompt in question.prompts():
            tokens = estimate_tokens(question.system, prompt, tail, described if sent_schema else "")
            if room is None or tokens + cap <= room:
                return Request(
                    model, question.system, redact(prompt) + tail, question.role, sent_schema, effort, tokens, cap
                )
        raise RoleFailed(f"{model}: even the shortest prompt and its answer do not fit in {room:,} tokens")

    def _attempt(self, asking: _Attempts, request: Request) -> dict[str, Any]:
        client, price = self._connected(), self.endpoint.models[request.model]
        ticket = self._limiter.enter(
            Spend(request.model, request.most_tokens, price.cost(request.tokens_in, request.cap))
        )
        began, reply, outcome = time.monotonic(), None, "ok"
        try:
            reply = client.send(request, max(min(asking.seconds_left, self._limiter.seconds_left()), 0.001))
            return read_reply(reply, asking.question.schema, asking.question.partial)
        except Failure as failure:
            outcome = failure.kind
            self._limiter.learn(request.model, failure)
            raise
        finally:
            call = self._call(asking.question, request, reply, outcome, time.monotonic() - began)
            self._limiter.leave(ticket, call)
            asking.seconds_left -= 0 if outcome == "throttled" else call.seconds
            asking.calls.append(call)
            self.sent.append(call)
            self._bill.update([call] if call.tokens else [])

    def _call(
        self, question: Question, request: Request, reply: Completion | None, outcome: str, seconds: float
    ) -> Call:
        if reply:
            tokens = (reply.tokens_in or request.tokens_in, reply.tokens_out or estimate_tokens(reply.text))
        else:  # The provider may have billed a late or rejected answer in full, so assume that it did.
            tokens = (request.tokens_in, request.cap) if outcome in ("late", "garbled") else (0, 0)
        subject = (self._job, question.role, question.symbol, self.endpoint.provider_name, request.model)
        cost = self.endpoint.models[request.model].cost(*tokens)
        prompt_sha256 = _sha256(request.system, request.prompt, request.schema)
        return Call(1, self._clock.now(), *subject, prompt_sha256, *tokens, round(seconds, 3), cost, outcome)

    def _connected(self) -> Client:
        with self._lock:
            if self.stopped:
                raise RoleFailed(self.stopped)
            try:
                self._client = self._client or Client(self.endpoint)
            except BadSecrets as error:
                self.stop(str(error))
                raise RoleFailed(self.stopped) from None
            return self._client


def _given_up(failure: Failure, text: str) -> RoleFailed:
    return ProviderDown(text) if failure.kind in OUTAGES else RoleFailed(text)


def _pacer_after(calls: list[Call], endpoint: Endpoint) -> Pacer:
    """A pacer that already counts today's calls, since another profile's run may have ended within the last minute."""
    pacer = Pacer()
    for number, call in enumerate(calls):
        if call.provider == endpoint.provider_name:
            pacer.settle(call.model, str(number), call.tokens, call.at.timestamp())
    return pacer


def _sha256(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
