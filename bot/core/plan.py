"""The plan: what one profile means to trade on one day, bound to its packet."""

from collections import Counter
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import Field, model_validator

from bot.core.evidence import Confidence, Labelled, PaperId, Sha256, Symbol
from bot.core.policy import Contract

MAX_INTENTS = 12
Amount = Annotated[Decimal, Field(gt=0, le=10**9)]
# The engine of a plan that holds a strategy's weights, for which no role was asked.
WEIGHTS_ENGINE = "weights"


class Buy(Contract):
    action: Literal["buy"]
    symbol: Symbol
    qty: Amount
    max_price: Amount
    exit_level: Amount = Field(description="Code sells at or below this price")
    target: Amount = Field(description="Code sells at or above this price")
    confidence: Confidence
    thesis: Labelled
    invalidation: Labelled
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
    reason: Labelled


class Exit(Contract):
    action: Literal["exit"]
    symbol: Symbol
    reason: Labelled


class Weight(Contract):
    """A portfolio's weight, in a plan for the owner to review. The ledger holds the plan's hash against forgery."""

    action: Literal["weight"]
    symbol: Symbol
    weight: Annotated[float, Field(ge=0, le=1, description="The share of equity to hold")]


Intent = Annotated[Buy | Trim | Exit | Weight, Field(discriminator="action")]


class Plan(Contract):
    version: Literal[1, 2] = Field(description="Only version 2 can hold weights")
    id: PaperId = Field(description="The same as its packet's")
    profile: Annotated[str, Field(max_length=40)]
    day: date
    engine: Annotated[str, Field(min_length=1, max_length=200)]
    packet_sha256: Sha256
    intents: list[Intent] = Field(min_length=1, max_length=10_000, description=f"Up to {MAX_INTENTS} trades")

    @model_validator(mode="after")
    def _one_intent_a_symbol(self) -> Self:
        if len(self.intents) > MAX_INTENTS and not all(isinstance(intent, Weight) for intent in self.intents):
            raise ValueError(f"a plan holds at most {MAX_INTENTS} trades")
        symbols = [intent.symbol for intent in self.intents]
        if len(set(symbols)) < len(symbols):
            twice = sorted(symbol for symbol, count in Counter(symbols).items() if count > 1)
            raise ValueError(f"{', '.join(twice)} has more than one intent")
        return self

    @property
    def claims_strategy(self) -> bool:
        return self.engine == WEIGHTS_ENGINE or any(isinstance(intent, Weight) for intent in self.intents)

    def intent(self, symbol: str) -> Buy | Trim | Exit | Weight | None:
        return next((intent for intent in self.intents if intent.symbol == symbol), None)


class BuyLevels(Struct, frozen=True):
    """The prices that code sets for a buy."""

    max_price: Decimal
    exit_level: Decimal
    target: Decimal
