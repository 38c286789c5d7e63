"""What came of a closed position. Code computes every figure; a model may add the one line of prose."""

from datetime import date
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from bot.core.policy import Contract
from bot.core.text import shorten

MAX_LESSON_CHARS = 240


class Lesson(Contract):
    version: Literal[1, 2] = Field(description="Version 1 left dividends out of both returns")
    id: Annotated[str, Field(max_length=80)]
    recorded_at: AwareDatetime
    symbol: str
    opened: date
    closed: date
    plan_id: str = Field(description="Empty for a position that no plan opened")
    thesis: str
    counterargument: str
    confidence: float | None
    exit_reason: str
    return_pct: float = Field(description="The trade's result on the money put in, after fees and with dividends")
    benchmark: str
    benchmark_return_pct: float | None = Field(
        description="From the first day's open to the last day's close, with dividends if the account is paid them"
    )
    split_distorted: bool = Field(description="The broker did not apply a split, so the return is not a real one")
    text: Annotated[str, Field(max_length=MAX_LESSON_CHARS)] = Field(default="", description="A model's lesson")
    text_by: str = ""
    text_at: AwareDatetime | None = None

    def outcome(self) -> str:
        market = "unknown" if self.benchmark_return_pct is None else f"{self.benchmark_return_pct:+.1f}%"
        if self.version == 1 and self.benchmark_return_pct is not None:
            market += " without dividends"
        result = "distorted by a split that was not applied" if self.split_distorted else f"{self.return_pct:+.1f}%"
        return (
            f"{self.symbol}, {self.opened} to {self.closed}, ended by {self.exit_reason}: "
            f"{result}; {self.benchmark} {market}."
        )

    def line(self) -> str:
        """The lesson as one line of bounded length, for a prompt or a terminal."""
        parts = [self.outcome(), f"Thesis: {shorten(self.thesis, 160)}" if self.thesis else ""]
        return " ".join(" ".join([*parts, f"Lesson: {self.text}" if self.text else ""]).split())
