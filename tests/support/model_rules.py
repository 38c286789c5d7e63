"""What each provider demands of a request, and Groq's free limits. Add one to `Models.rules`."""

import math
from collections import defaultdict
from dataclasses import dataclass

from tests.support.models import completion, error, tokens_in
from tests.support.proxy import Response

_BOUNDS = {"minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum", "pattern"}
_SAMPLING = {"temperature", "top_p", "frequency_penalty", "presence_penalty"}


@dataclass
class Rules:
    host: str
    path: str
    key_name: str
    sdk: str
    cap: str
    form: str = "json_schema"
    takes_bounds: bool = False
    extra: tuple = ()
    thinks: bool = False  # At length, unless it is told otherwise.

    def __call__(self, call):
        fault = next(self._faults(call), None)
        effort = call.body.get("reasoning_effort") or call.body.get("output_config", {}).get("effort")
        if self.thinks and not (fault or effort or call.body.get("thinking") == {"type": "disabled"}):
            return completion(call, "", "max_tokens" if self.sdk == "Anthropic" else "length")
        # Worded so that it cannot be taken for a refusal of the schema, from which a client would recover.
        return fault and error(400, "invalid_request", f"The stand-in's rule was broken: {fault}")

    def _faults(self, call):
        body, headers, key = call.body, call.request.headers, f"key-for-{self.key_name}" if self.key_name else "none"
        form = body.get("response_format") or body.get("output_config", {}).get("format") or {}
        checks = {
            "the path": call.request.path == self.path,
            "the SDK": headers["User-Agent"].startswith(f"{self.sdk}/Python"),
            "the key": headers["Authorization"] == f"Bearer {key}",
            "the cap's name": {"max_tokens", "max_completion_tokens"} & body.keys() == {self.cap},
            "no sampling, tools or streaming": not (_SAMPLING | {"tools", "stream"}) & body.keys(),
            "the effort": body.get("reasoning_effort", "low") in ("low", "medium", "high"),
            "the form of output": form.get("type") == self.form,
            "strict mode": form.get("json_schema", {"strict": True})["strict"] is True,
            "the word JSON": self.form != "json_object" or "JSON" in call.text,
            "the version": self.sdk != "Anthropic" or bool(headers["anthropic-version"]),
            "no system message": self.sdk != "Anthropic" or all(m["role"] != "system" for m in body["messages"]),
            "the extra body": all(body.get(name) == value for name, value in self.extra),
            "the common subset": not call.sent_schema or self._is_strict(call.sent_schema),
        }
        return (name for name, holds in checks.items() if not holds)

    def _is_strict(self, schema):
        # llama.cpp cannot make a grammar with so many repetitions.
        if _BOUNDS & schema.keys() and not (self.takes_bounds and schema.get("maxLength", 0) < 2000):
            return False
        if schema["type"] == "object":
            closed = schema.get("additionalProperties") is False and schema["required"] == list(schema["properties"])
            return closed and all(map(self._is_strict, schema["properties"].values()))
        return self._is_strict(schema["items"]) if schema["type"] == "array" else schema.get("enum") != []


_CHAT, _NEW_CAP = "/v1/chat/completions", "max_completion_tokens"
RULES = {
    "groq": Rules("api.groq.com", f"/openai{_CHAT}", "GROQ_API_KEY", "Groq", _NEW_CAP),
    "openai": Rules("api.openai.com", _CHAT, "OPENAI_API_KEY", "OpenAI", _NEW_CAP),
    "anthropic": Rules(
        "api.anthropic.com", "/v1/messages", "ANTHROPIC_API_KEY", "Anthropic", "max_tokens", thinks=True
    ),
    "google": Rules(
        "generativelanguage.googleapis.com", "/v1beta/openai/chat/completions", "GEMINI_API_KEY", "OpenAI", "max_tokens"
    ),
    "openrouter": Rules(
        "openrouter.ai",
        f"/api{_CHAT}",
        "OPENROUTER_API_KEY",
        "OpenAI",
        "max_tokens",
        extra=(("provider", {"require_parameters": True}),),
    ),
    "xai": Rules("api.x.ai", _CHAT, "XAI_API_KEY", "OpenAI", _NEW_CAP),
    "deepseek": Rules(
        "api.deepseek.com", "/chat/completions", "DEEPSEEK_API_KEY", "OpenAI", "max_tokens", "json_object", thinks=True
    ),
    "ollama": Rules("", _CHAT, "", "OpenAI", "max_tokens", takes_bounds=True),
    "custom": Rules("", _CHAT, "MODEL_API_KEY", "OpenAI", "max_tokens"),
}


def over_limit(status, model, what, limit, **headers):
    message = (
        f"Rate limit reached for model `{model}` in organization `org_01standin` on {what}: Limit {limit}, Used 1."
    )
    return error(status, "rate_limit_exceeded", message, **headers)


def output_limit(limit):
    """Groq's limit on output tokens a minute, which a cap alone can break."""

    def rule(call):
        message = (
            f"Request too large for model `{call.model}` in organization `org_01standin` on output tokens per minute "
            f"(OTPM): Limit {limit}, Requested {call.cap}."
        )
        return error(429, "rate_limit_exceeded", message) if call.cap > limit else None

    return rule


def google_quota(period, retry_s):
    """The message is the same whether the period is a `Day` or a `Minute`."""
    details = [
        {"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier", "quotaValue": "20"}]},
        {"retryDelay": f"{retry_s}s"},
    ]
    return Response(429, [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}])


class FreeTier:
    """For each model, 30 requests and 8,000 tokens a minute, and 1,000 and 200,000 a day.

    A request is admitted on its prompt and its whole cap. Without `refunds`, that is also what it is charged.
    """

    def __init__(self, now, *, refunds=True, tokens_a_minute=8000):
        self._now, self._refunds, self._tokens_a_minute = now, refunds, tokens_a_minute
        self._admitted = defaultdict(list)

    def used(self, model, since=-math.inf):
        charged = (
            (call.tokens or asked) if self._refunds else asked
            for at, asked, call in self._admitted[model]
            if at > since
        )
        return sum(charged)

    def __call__(self, call):
        now, model, asked = self._now().timestamp(), call.model, tokens_in(call.text) + call.cap
        recent = [at for at, _, _ in self._admitted[model] if at > now - 60]
        if asked > self._tokens_a_minute:
            return over_limit(413, model, "tokens per minute (TPM)", self._tokens_a_minute)
        if self.used(model) + asked > 200_000 or len(self._admitted[model]) >= 1000:
            return over_limit(429, model, "tokens per day (TPD)", 200_000, retry_after=3600)
        if len(recent) >= 30 or self.used(model, now - 60) + asked > self._tokens_a_minute:
            wait_s = math.ceil(recent[0] + 60 - now)
            return over_limit(429, model, "tokens per minute (TPM)", self._tokens_a_minute, retry_after=wait_s)
        self._admitted[model].append((now, asked, call))
        return None
