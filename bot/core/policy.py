"""The contracts of the TOML files under `policy/`, and the policy that they add up to."""

from bisect import bisect_left
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field

from bot.core.limits import Limits
from bot.core.market import MARKETS, Earnings, Instrument, Market

Percent = Annotated[Decimal, Field(gt=0, le=100)]
Analyst = Literal["market", "fundamentals", "news", "social"]


class Contract(BaseModel):
    """A file's shape. An unknown field is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class LimitsTable(Contract):
    """A profile's `[limits]`. None has a default, so a forgotten one cannot loosen anything."""

    position_pct: Percent
    order_pct: Percent
    risk_at_stop_pct: Percent
    cash_floor_pct: Annotated[Decimal, Field(ge=0, le=100)]
    daily_deployment_pct: Percent
    new_positions_a_week: Annotated[int, Field(ge=0, le=1000)]
    sector_pct: Percent
    spread_bps: Annotated[Decimal, Field(gt=0, le=10_000)]
    shock_breaker_pct: Percent
    drawdown_breaker_pct: Percent
    packet_age_min: Annotated[int, Field(gt=0, le=1440)]
    market_source_age_min: Annotated[int, Field(gt=0, le=1440)]
    trailing_stop_pct: Annotated[Decimal, Field(gt=0, lt=100)]
    loss_cut_pct: Annotated[Decimal, Field(gt=0, lt=100)]
    earnings_trust_days: Annotated[int, Field(gt=0, le=366)]


class AgentSettings(Contract):
    """`agents.toml`, and a profile's `[agents]`, which wins over it."""

    provider: str = "auto"
    analysts: Annotated[list[Analyst], Field(min_length=1)] = ["market", "fundamentals", "news", "social"]
    rounds: Annotated[int, Field(ge=1, le=5)] = 3
    shortlist: Annotated[int, Field(ge=1, le=500)] = 4
    cooldown_days: Annotated[int, Field(ge=0, le=365)] = 7
    position_pct: Percent = Decimal(5)
    exit_move: Annotated[float, Field(gt=0, le=10)] = 1.5
    target_move: Annotated[float, Field(gt=0, le=20)] = 2.0
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.65


class ProfileFile(Contract):
    version: Literal[1]
    enabled: bool = True
    market: Literal["stocks", "crypto"] = "stocks"
    broker: Literal["auto", "alpaca", "local"] = "auto"
    mode: Literal["auto", "review"] = "auto"
    delay_min: Annotated[int, Field(ge=0, le=20)] = 0
    trust_feed: bool = False
    limits: LimitsTable
    agents: AgentSettings = Field(default_factory=AgentSettings)


class AgentsFile(AgentSettings):
    version: Literal[1]


class Profile(Struct, frozen=True):
    name: str
    file: ProfileFile
    limits: Limits
    agents: AgentSettings  # Resolved: the profile's own, then agents.toml, then the defaults.
    agent_origins: dict[str, str] = {}  # For each setting, the file that gave its value, or "default".

    @property
    def market(self) -> Market:
        return MARKETS[self.file.market]


class Universe(Struct, frozen=True):
    """What may be bought, and when it reports."""

    instruments: dict[str, Instrument]
    # Each symbol's records in date order. None only under a data folder with no earnings.csv: the rule is off.
    earnings: dict[str, list[Earnings]] | None

    def needs_earnings(self, symbol: str, market: Market) -> bool:
        instrument = self.instruments.get(symbol)
        return market.has_earnings and self.earnings is not None and not (instrument and instrument.kind == "fund")

    def next_earnings(self, symbol: str, today: date) -> Earnings | None:
        """The first record from today on, or else the last of the past ones."""
        records = self.earnings.get(symbol) if self.earnings else None
        if not records:
            return None
        return records[min(bisect_left(records, today, key=lambda record: record.day), len(records) - 1)]


class Policy(Struct, frozen=True):
    profiles: dict[str, Profile]
    universe: Universe
