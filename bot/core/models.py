"""The port to a language model: a question with a schema goes in, and JSON that fits the schema comes out."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import Any, Literal, Protocol

from msgspec import Struct

from bot.core.evidence import Usage

Tier = Literal["quick", "deep"]
Schema = dict[str, Any]


class Question(Struct, frozen=True):
    role: str
    symbol: str  # Empty for a question about the whole portfolio.
    tier: Tier
    system: str
    prompts: Callable[[], Iterable[str]]  # Yields the full prompt, then shorter ones to try if it is too long.
    schema: Schema
    answer_tokens: int  # The longest answer, without the model's reasoning.
    seconds: float  # The time limit for all attempts together, without waits for quota.
    # Returns what is wrong with an answer that fits the schema, or "". The model is asked once more, and its second
    # answer stands.
    objection: Callable[[dict[str, Any]], str] = lambda _: ""
    partial: bool = False  # If True, a missing or extra field does not invalidate the other fields.


class Models(Protocol):
    """`ask` may be called from many threads. A run is everything between one `start` and the next."""

    @property
    def name(self) -> str: ...

    def start(self, day: date, job: str) -> None:
        """Starts a run's budget and deadline. A run that is begun again under the same `job` reuses its answers."""

    def ask(self, question: Question) -> dict[str, Any]:
        """Returns the model's answer, with long text cut and secrets removed. Raises RoleFailed."""

    def stop(self, reason: str) -> None:
        """Makes every further call in this run fail with this reason."""

    def usage(self) -> Usage:
        """Returns the calls, tokens and cost of this job's answers."""
