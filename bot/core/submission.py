"""What an outside agent hands in. It chooses among words, as a model does; code adds every id, hash and amount."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bot.core.evidence import Confidence, PaperId, Prose, Rating, Symbol
from bot.core.plan import MAX_INTENTS
from bot.core.policy import Contract


class Point(Contract):
    text: Prose
    source: Annotated[str, Field(max_length=500, description="The id of one of the symbol's sources in the briefing")]
    figures: dict[str, float] = Field(default_factory=dict, description="Each must agree with the source")


class View(Contract):
    symbol: Symbol
    rating: Rating
    confidence: Confidence
    thesis: Prose
    counterargument: Prose
    invalidation: Prose
    unknowns: list[Prose] = Field(default_factory=list, max_length=8)
    horizon_days: Annotated[int, Field(ge=1, le=250, description="Trading days to the review")] = 20
    claims: list[Point] = Field(default_factory=list, max_length=16)
    buy: Literal["half", "full", "double"] | None = Field(default=None, description="In ordinary positions")


class Sell(Contract):
    symbol: Symbol
    action: Literal["trim", "exit"] = Field(description="A trim sells half")
    reason: Prose


class Submission(Contract):
    version: Literal[1]
    briefing: PaperId = Field(description="The briefing's packet_id")
    agent: Annotated[str, Field(min_length=1, max_length=80, description="Who wrote this, for the reports")]
    views: list[View] = Field(default_factory=list, max_length=600)
    sales: list[Sell] = Field(default_factory=list, max_length=MAX_INTENTS)
    answers: dict[str, Prose] = Field(default_factory=dict, description="To the briefing's queries")

    @model_validator(mode="after")
    def _says_one_thing_of_each(self) -> Self:
        traded = [each.symbol for each in self.views if each.buy] + [each.symbol for each in self.sales]
        for what, symbols in (("view", [view.symbol for view in self.views]), ("trade", traded)):
            if twice := sorted({symbol for symbol in symbols if symbols.count(symbol) > 1}):
                raise ValueError(f"{', '.join(twice)} has more than one {what}")
        if len(traded) > MAX_INTENTS:
            raise ValueError(f"there are {len(traded)} trades, and a plan holds at most {MAX_INTENTS}")
        return self
