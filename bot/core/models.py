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
    symbol: str  # Empty when it is about the whole book.
    tier: Tier
    system: str
    prompts: Callable[[], Iterable[str]]  # The whole prompt, and then ever shorter ones.
    schema: Schema
    answer_tokens: int  # The longest answer, without the model's reasoning.
    seconds: float  # For every attempt together. Waiting for quota is not counted.
    # What is wrong with an answer that fits the schema. It is asked for once more, and then stands as it is.
    objection: Callable[[dict[str, Any]], str] = lambda _: ""
    partial: bool = False  # Each field stands alone, so one that is missing or was not asked for spoils no other.


class Models(Protocol):
    """`ask` may be called from many threads. A run is everything between one `start` and the next."""

    @property
    def name(self) -> str: ...

    def start(self, day: date, job: str) -> None:
        """Starts a run's budget and deadline. A run that is begun again under the same `job` reuses its answers."""

    def ask(self, question: Question) -> dict[str, Any]:
        """Text in the answer is bounded and holds no secret. Raises RoleFailed."""

    def stop(self, reason: str) -> None:
        """Every further call of this run fails with this reason."""

    def usage(self) -> Usage:
        """What this job's answers cost."""
