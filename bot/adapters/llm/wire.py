"""One request to a provider, its reply, and the kinds of failure that are each handled in their own way."""

import re
from typing import Literal

from msgspec import Struct

from bot.adapters.secrets import excerpt, redact
from bot.core.models import Schema

Kind = Literal[
    "passing",  # A temporary fault, so the request is worth sending again.
    "throttled",  # A per-minute rate limit was hit.
    "too_large",
    "cap_too_high",  # The output cap alone exceeds the per-minute token limit.
    "schema",  # The provider does not accept this JSON schema.
    "garbled",  # The answer was billed, but is not valid.
    "late",
    "refused",
    "fatal",  # Every later call would fail too, as with a refused key.
]
THROTTLED_S = 10.0
# Fewer bytes than any tokenizer's average token, so that token estimates err on the large side.
BYTES_A_TOKEN = 3

_DAILY = re.compile(r"per[ _-]?day|\b[TR]PD\b|daily", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|blocked_api_access|credit balance", re.IGNORECASE)
NO_SUCH_MODEL = "there is no such model"
_NO_MODEL = re.compile(r"model_not_found|model_decommissioned|not a valid model|model not exist", re.IGNORECASE)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long", re.IGNORECASE)
_SCHEMA = re.compile(r"schema|response_format|output_config|requested parameters", re.IGNORECASE)
# Matches an organisation's id or a masked key in a provider's error, which must not reach a public repository.
_PRIVATE = re.compile(r"\borg[_-]\w+|\S{0,40}\*{3}\S*")
_MINUTE_LIMIT = re.compile(r"\(I?TPM\): Limit (\d{1,9})")
_OUTPUT_LIMIT = re.compile(r"\(OTPM\): Limit (\d{1,9})")
_BAD_ANSWER = re.compile(r"json_validate_failed|output_parse_failed|tool_use_failed")


class Request(Struct, frozen=True):
    model: str
    system: str
    prompt: str
    schema_name: str
    schema: Schema | None  # With None, the request asks for JSON of any shape.
    effort: str
    tokens_in: int  # An estimate of the prompt's tokens.
    cap: int

    @property
    def most_tokens(self) -> int:
        return self.tokens_in + self.cap


class Completion(Struct, frozen=True):
    text: str
    ending: str  # Empty when the model finished its answer, and otherwise the provider's word for why not.
    tokens_in: int  # The billed input tokens, or 0 if the provider did not report them.
    tokens_out: int


class Failure(Exception):
    """A failed request. `tokens_a_minute` and `output_a_minute` are rate limits that the error's text revealed."""

    def __init__(
        self,
        kind: Kind,
        text: str,
        status: int = 0,
        wait_s: float = 0,
        tokens_a_minute: int | None = None,
        output_a_minute: int | None = None,
    ) -> None:
        super().__init__(excerpt(text, 400))
        self.kind, self.status, self.wait_s = kind, status, wait_s
        self.tokens_a_minute, self.output_a_minute = tokens_a_minute, output_a_minute


def estimate_tokens(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts) // BYTES_A_TOKEN + 1


def refusal(model: str, status: int, said: str, retry_after: str) -> Failure:
    """Classifies a provider's HTTP error as a Failure. `said` is the provider's error code and message."""
    kind, cause = _kind(status, said)
    text = f"{model}: {cause} ({status}: {_PRIVATE.sub('…', redact(said))})"
    wait_s = float(retry_after) if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after) else THROTTLED_S
    limits = (int(found[1]) if (found := each.search(said)) else None for each in (_MINUTE_LIMIT, _OUTPUT_LIMIT))
    return Failure(kind, text, status, wait_s, *limits)


def _kind(status: int, said: str) -> tuple[Kind, str]:
    if status == 402 or _NO_CREDIT.search(said):
        return "fatal", "the account has no credit left"
    # This request alone exceeds the rate limit, so waiting would not help.
    if status in (413, 429) and "request too large" in said.lower():
        if _OUTPUT_LIMIT.search(said):
            return "cap_too_high", "the output cap is more than a minute allows"
        return "too_large", "the prompt is too large"
    if status == 429:
        if _DAILY.search(said):
            return "fatal", "the provider's daily limit is used up"
        return "throttled", "the provider's limit by the minute was reached"
    if status == 413 or _TOO_LONG.search(said):
        return "too_large", "the prompt is too large"
    if status in (401, 403) or "API key not valid" in said:
        return "fatal", "the key was refused"
    if _BAD_ANSWER.search(said):
        return "garbled", "the answer did not fit the schema"
    if status in (400, 404, 422) and _SCHEMA.search(said):
        return "schema", "the schema was refused"
    if status in (404, 410) or _NO_MODEL.search(said):
        return "fatal", f"{NO_SUCH_MODEL}. If it was retired, name another in policy/agents.toml"
    if status >= 500 or status in (408, 409, 422, 498):
        return "passing", "the provider failed"
    return "refused", "the request was refused"
