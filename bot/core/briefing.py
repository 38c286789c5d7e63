"""The briefing: everything that the roles may know, fetched by code before any of them speaks."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import AwareDatetime, ConfigDict, Field

from bot.core.evidence import PaperId, Source, SourceKind, Symbol
from bot.core.lessons import Lesson
from bot.core.policy import Contract


class Dossier(Contract):
    symbol: Symbol
    name: str
    sector: str | None
    qty_step: Decimal
    sources: list[Source]
    missing: dict[SourceKind, str]  # Why each absent source is unavailable.

    def source(self, kind: SourceKind) -> Source | None:
        for source in self.sources:
            if source.kind == kind:
                return source
        return None


# This is a plain dataclass, validated only when read from a file, since a backtest makes tens of thousands.
@dataclass(slots=True)
class HeldPosition:
    symbol: str
    sector: str | None
    qty: Decimal
    average_cost: Decimal
    price: Decimal
    review_date: date | None
    owners_qty: Decimal = Decimal(0)  # The part of `qty` that counts as exposure, but is not the desk's to sell.

    @property
    def managed_qty(self) -> Decimal:
        return self.qty - self.owners_qty


class Briefing(Contract):
    model_config = ConfigDict(extra="ignore")  # A briefing of 0.2.0 also has `weights`, which nothing reads now.

    version: Literal[1, 2]
    profile: str
    day: date
    packet_id: PaperId  # The id that the packet made from this briefing will get.
    fetched_at: AwareDatetime
    equity: Decimal
    cash: Decimal
    deployed_today: Decimal
    open_buys: dict[str, Decimal]
    opened_this_week: list[str]
    holdings: list[HeldPosition]
    may_buy: bool
    dossiers: list[Dossier]
    others: list[Dossier] = Field(default=[], description="For an outside agent: the other approved symbols' prices")
    notes: list[str]
    queries: list[str]
    records: dict[str, str] = Field(default={}, description="For each query, what the ledger holds on it")
    # Lessons and notes are prose for the prompts of the trader and the risk manager. Neither can change a rule.
    lessons: list[Lesson] = Field(default_factory=list, description="A few of this profile's closed positions")
    method: str = Field(default="", description="A digest of the pinned notes in memory/reference/")
