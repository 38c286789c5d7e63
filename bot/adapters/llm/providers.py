"""Tables of model providers and of known models. A model that is not listed works too, at an unknown price."""

from datetime import date
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

# How a provider gets the answer's schema: without length and range bounds, with them, or only as text in the prompt.
SchemaMode = Literal["strict", "bounded", "json"]


class Quota(Struct, frozen=True):
    """A free tier's rate limits, which apply to each model separately."""

    requests_a_minute: int
    tokens_a_minute: int
    requests_a_day: int
    tokens_a_day: int


class Provider(Struct, frozen=True):
    base_url: str
    key_name: str  # The environment variable that holds the key, or empty if none is needed.
    quick_model: str
    deep_model: str
    sdk: Literal["groq", "openai", "anthropic"] = "openai"
    cap_name: str = "max_tokens"
    schema_mode: SchemaMode = "strict"
    reasoning_tokens: int = 4000  # Extra output tokens that each request allows for the model's reasoning.
    concurrency: int = 40
    extra_body: dict[str, Any] = {}
    # Request fields that turn reasoning off where it would outlast the deadline. They are not sent if an effort is set.
    no_thinking: dict[str, Any] = {}
    free_quota: Quota | None = None


class Model(Struct, frozen=True):
    input_usd: Decimal | None = None  # The list price in dollars for a million input tokens.
    output_usd: Decimal | None = None
    effort: str = ""  # The reasoning effort to request, or empty if the model may not accept one.
    cutoff: date | None = None

    def cost(self, tokens_in: int, tokens_out: int) -> Decimal:
        return (tokens_in * (self.input_usd or Decimal(0)) + tokens_out * (self.output_usd or Decimal(0))) / 10**6


PROVIDERS = {
    "groq": Provider(
        "https://api.groq.com",
        "GROQ_API_KEY",
        "openai/gpt-oss-20b",
        "openai/gpt-oss-120b",
        sdk="groq",
        cap_name="max_completion_tokens",
        reasoning_tokens=900,
        free_quota=Quota(requests_a_minute=30, tokens_a_minute=8000, requests_a_day=1000, tokens_a_day=200_000),
    ),
    "openai": Provider(
        "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6-luna", "gpt-6.1-terra", cap_name="max_completion_tokens"
    ),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-haiku-5-5", "claude-sonnet-5-6", sdk="anthropic"
    ),
    "google": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        "GEMINI_API_KEY",
        "gemini-3.5-flash-lite",
        "gemini-3.8-flash",
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "openai/gpt-oss-20b",
        "openai/gpt-oss-120b",
        extra_body={"provider": {"require_parameters": True}},
    ),
    "xai": Provider("https://api.x.ai/v1", "XAI_API_KEY", "grok-4.3", "grok-4.7", cap_name="max_completion_tokens"),
    "deepseek": Provider(
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "deepseek-flash",
        "deepseek-v4-pro",
        schema_mode="json",
        no_thinking={"thinking": {"type": "disabled"}},
    ),
    "ollama": Provider(
        "http://localhost:11434/v1", "", "", "", schema_mode="bounded", reasoning_tokens=1000, concurrency=1
    ),
    "custom": Provider("", "", "", ""),
}

_GPT_OSS_CUTOFF = date(2024, 6, 30)  # The training cut-off, which OpenAI's harmony format gives as "2024-06".


def _priced(input_usd: str, output_usd: str, effort: str = "", cutoff: date | None = None) -> Model:
    return Model(Decimal(input_usd), Decimal(output_usd), effort, cutoff)


MODELS = {
    ("groq", "openai/gpt-oss-20b"): _priced("0.17", "0.36", "low", _GPT_OSS_CUTOFF),
    ("groq", "openai/gpt-oss-120b"): _priced("0.33", "0.71", "low", _GPT_OSS_CUTOFF),
    ("groq", "qwen/qwen3.8-27b"): _priced("0.80", "4.00", "low"),
    ("openai", "gpt-6-luna"): _priced("0.10", "0.50", "low"),
    ("openai", "gpt-6.1-terra"): _priced("1", "5", "low"),
    ("openai", "gpt-6.2-sol"): _priced("2", "10", "low"),
    ("anthropic", "claude-haiku-5-5"): _priced("0.10", "0.50", "low"),
    ("anthropic", "claude-sonnet-5-6"): _priced("2", "10", "low"),
    ("anthropic", "claude-opus-5-6"): _priced("4", "20", "low"),
    ("google", "gemini-3.5-flash-lite"): _priced("0.30", "2.50"),
    ("google", "gemini-3.8-flash"): _priced("1.50", "7.50", "low"),
    ("openrouter", "openai/gpt-oss-20b"): Model(effort="low", cutoff=_GPT_OSS_CUTOFF),
    ("openrouter", "openai/gpt-oss-120b"): Model(effort="low", cutoff=_GPT_OSS_CUTOFF),
    ("xai", "grok-4.3"): _priced("1.25", "2.50"),
    ("xai", "grok-4.7"): _priced("2", "6"),
    # DeepSeek's peak-hour prices, so that a budget holds at any hour.
    ("deepseek", "deepseek-flash"): _priced("0.30", "1.20"),
    ("deepseek", "deepseek-v4-pro"): _priced("1.32", "3.96"),
}
