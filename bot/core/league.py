"""The contracts of the league: `policy/league.toml`, and the file that an outside entrant hands in."""

import re
from datetime import date
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import AfterValidator, Field, model_validator

from bot.core.evidence import Symbol
from bot.core.market import Instrument
from bot.core.paths import SHARED_FOLDER
from bot.core.policy import (
    BaseUrl,
    Contract,
    HeaderName,
    HeaderValue,
    ModelName,
    PriceSource,
    ProviderName,
    StrategyName,
)

MAX_ENTRANTS, MAX_STOCKS = 30, 5_000
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,29}"
LEAGUE_FOLDER = f"{SHARED_FOLDER}/league"
OF_LEAGUE = "league:"  # The prefix by which a profile follows an entrant, as in "league:dip".
ENTRIES = f"{LEAGUE_FOLDER}/entries"
ENTRY_PATH = re.compile(rf"{ENTRIES}/\d{{4}}-\d\d-\d\d/{NAME_PATTERN}\.json", re.ASCII)


def entrant_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("name an entrant with up to 30 letters, digits, - or _, as in big_model")
    return name


EntrantName = Annotated[str, AfterValidator(entrant_name)]


class Entrant(Contract):
    """A league entrant: a `strategy`, a `model`, or with `debate = true` the roles. Defaults come from agents.toml."""

    strategy: StrategyName | None = None
    provider: ProviderName | None = None
    model: ModelName = ""
    prompt: Annotated[str, Field(max_length=4000, description="How the model should judge the stocks")] = ""
    debate: bool = False
    base_url: BaseUrl = ""
    free_tier: bool | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    max_output_tokens: Annotated[int, Field(ge=16, le=20_000)] | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.strategy and self.model_fields_set != {"strategy"}:
            raise ValueError("an entrant with a `strategy` takes no other setting. Give the model a table of its own")
        if self.strategy and self.strategy.startswith(OF_LEAGUE):
            raise ValueError("an entrant cannot copy another's scores. Name a strategy")
        if self.provider == "outside":
            raise ValueError("an outside entrant needs no table here: see `bullpen league submit --help`")
        if not (self.strategy or self.debate or (self.model and self.provider != "heuristic")):
            raise ValueError("give it a `strategy`, a model's `provider` and `model`, or `debate = true`")
        if self.debate and self.prompt:
            raise ValueError("the debate's prompts are under [prompts] in policy/agents.toml. Remove `prompt`")
        return self

    @property
    def kind(self) -> Literal["strategy", "model", "debate"]:
        return "strategy" if self.strategy else "debate" if self.debate else "model"


class LeagueFile(Contract):
    version: Literal[1]
    prices: PriceSource = "alpaca"
    """yahoo needs no key."""
    entrants: dict[EntrantName, Entrant] = Field(default_factory=dict, max_length=MAX_ENTRANTS)


class League(Struct, frozen=True):
    entrants: dict[str, Entrant]
    stocks: dict[str, Instrument]


class LeagueEntry(Contract):
    """An outside entrant's scores for one round. Higher is better."""

    version: Literal[1]
    day: date = Field(description="The round's: the first trading day of its week")
    entrant: EntrantName
    scores: Annotated[dict[Symbol, float], Field(max_length=MAX_STOCKS)]

    @property
    def path(self) -> str:
        return f"{ENTRIES}/{self.day}/{self.entrant}.json"
