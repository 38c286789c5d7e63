"""The plan: what one profile means to trade on one day, bound to its packet."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bot.core.evidence import Confidence, PaperId, Prose, Sha256, Symbol
from bot.core.policy import Contract

MAX_INTENTS = 12
Amount = Annotated[Decimal, Field(gt=0, le=10**9)]
# The target of a buy that only its strategy, a stop or the loss cut will sell. Its exit level is the smallest price.
NO_TARGET = Decimal(10**9)


def has_levels(target: Decimal) -> bool:
    """False for a buy with NO_TARGET, even after splits have divided that."""
    return target < NO_TARGET / 200


class Buy(Contract):
    action: Literal["buy"]
    symbol: Symbol
    qty: Amount
    max_price: Amount
    exit_level: Amount = Field(description="Code sells at or below this price")
    target: Amount = Field(description="Code sells at or above this price")
    confidence: Confidence
    thesis: Prose
    invalidation: Prose
    review_date: date

    @model_validator(mode="after")
    def _levels_in_order(self) -> Self:
        if not self.exit_level < self.max_price < self.target:
            raise ValueError("exit_level must be below max_price, and target above it")
        return self


class Trim(Contract):
    action: Literal["trim"]
    symbol: Symbol
    qty: Amount
    reason: Prose


class Exit(Contract):
    action: Literal["exit"]
    symbol: Symbol
    reason: Prose


Intent = Annotated[Buy | Trim | Exit, Field(discriminator="action")]


class Plan(Contract):
    version: Literal[1]
    id: PaperId = Field(description="The same as its packet's")
    profile: Annotated[str, Field(max_length=40)]
    day: date
    engine: Annotated[str, Field(min_length=1, max_length=200)]
    packet_sha256: Sha256
    intents: list[Intent] = Field(min_length=1, max_length=MAX_INTENTS)

    @model_validator(mode="after")
    def _one_intent_a_symbol(self) -> Self:
        symbols = [intent.symbol for intent in self.intents]
        if twice := sorted({symbol for symbol in symbols if symbols.count(symbol) > 1}):
            raise ValueError(f"{', '.join(twice)} has more than one intent")
        return self

    def intent(self, symbol: str) -> Buy | Trim | Exit | None:
        return next((intent for intent in self.intents if intent.symbol == symbol), None)
