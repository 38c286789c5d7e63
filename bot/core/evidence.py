"""The packet: the sources that code fetched, what each role made of them, and the assessments."""

import hashlib
from collections import deque
from datetime import date
from decimal import Decimal
from operator import not_
from typing import Annotated, Literal, get_args

import msgspec
from pydantic import AwareDatetime, BaseModel, Field

from bot.core.market import SYMBOL_PATTERN
from bot.core.policy import Contract
from bot.core.policy import Role as Role

Symbol = Annotated[str, Field(pattern=SYMBOL_PATTERN)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
MAX_PROSE_CHARS, MAX_SUMMARY_CHARS = 1200, 4000
Prose = Annotated[str, Field(min_length=1, max_length=MAX_PROSE_CHARS)]
# The most characters in a model's text after code has labelled its numbers.
MAX_LABELLED_CHARS = 8000
Labelled = Annotated[str, Field(min_length=1, max_length=MAX_LABELLED_CHARS)]
Confidence = Annotated[float, Field(ge=0, le=1)]
PaperId = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\d-[1-9]\d?$", description="The trading day and a count")]
StopCode = Annotated[str, Field(pattern=r"^[A-Z_]{1,40}$")]
SourceKind = Literal["market", "setting", "fundamentals", "events", "news", "social", "strategy", "holding"]
Stance = Literal["bullish", "bearish", "neutral", "unavailable", "failed"]
Rating = Literal["candidate", "hold", "watch", "avoid"]


class Link(Contract):
    day: date
    headline: Annotated[str, Field(max_length=300)]
    publisher: Annotated[str, Field(max_length=100)]
    url: Annotated[str, Field(max_length=500)]


class Source(Contract):
    """One piece of evidence. It holds only derived figures and headlines, so it is safe in a public repository."""

    id: Annotated[str, Field(max_length=40, description="SYMBOL:kind")]
    symbol: Symbol
    kind: SourceKind
    origin: Annotated[str, Field(max_length=500)]
    as_of: date
    fetched_at: AwareDatetime
    figures: dict[str, float]
    links: list[Link] = Field(default_factory=list, max_length=20)
    # An empty list is not written, so that a version 1 packet keeps the hash that its plan names.
    notes: list[Prose] = Field(
        default_factory=list, max_length=12, exclude_if=not_, description="Series, dates and what is unavailable"
    )

    def sha256(self) -> str:
        """The source's hash. The ledger records it at each fetch, so that a packet cannot add or alter a source."""
        links = [(link.day, link.headline, link.publisher, link.url) for link in self.links]
        content = (self.id, self.symbol, self.kind, self.origin, self.as_of, self.fetched_at, self.figures, links)
        encoded = msgspec.json.encode((*content, self.notes) if self.notes else content, order="sorted")
        return hashlib.sha256(encoded).hexdigest()


class Claim(Contract):
    text: Labelled
    source: Annotated[str, Field(max_length=40)]
    figures: dict[str, float] = Field(default_factory=dict, description="Each must agree with the source")


class Turn(Contract):
    """What one role said. A role with no evidence is `unavailable`; one with no valid answer has `failed`."""

    role: Role
    round: Annotated[int, Field(ge=1, le=5)] = 1
    stance: Stance
    summary: Labelled
    claims: list[Claim] = Field(default_factory=list, max_length=64)

    @property
    def speaker(self) -> str:
        return self.role.replace("_", " ").capitalize() + (f", round {self.round}" if self.round > 1 else "")


class Assessment(Contract):
    rating: Rating
    confidence: Confidence
    thesis: Labelled
    counterargument: Labelled
    unknowns: list[Labelled] = Field(max_length=8)
    invalidation: Labelled
    review_date: date


class Study(Contract):
    """The research on one symbol. It has no assessment when the research failed."""

    symbol: Symbol
    sources: list[Source] = Field(max_length=len(get_args(SourceKind)))
    turns: list[Turn] = Field(max_length=40)
    assessment: Assessment | None

    @property
    def verdict(self) -> str:
        view = self.assessment
        return f"{view.rating}, confidence {view.confidence:.2f}" if view else "no assessment"


class Usage(Contract):
    """The model calls that a packet paid for. An answer that was paid for elsewhere is not counted again."""

    calls: Annotated[int, Field(ge=0)]
    tokens: Annotated[int, Field(ge=0)]
    cost_usd: Annotated[Decimal, Field(ge=0, le=10**9, description="At list prices")]


class Packet(Contract):
    version: Literal[1, 2]
    id: PaperId
    profile: Annotated[str, Field(max_length=40)]
    decided_at: AwareDatetime
    engine: Annotated[str, Field(min_length=1, max_length=200)]
    studies: list[Study] = Field(max_length=600)
    turns: list[Turn] = Field(default_factory=list, max_length=40, description="Trading and the risk debate")
    notes: list[Prose] = Field(default_factory=list, max_length=40, description="Shown in the report")
    answers: dict[str, Labelled] = Field(default_factory=dict, description="To the owner's QUERY lines")
    prompts: Annotated[str, Field(max_length=64, description="A hash of the roles' instructions")] = ""
    usage: Usage | None = None
    dropped: dict[Symbol, StopCode] = Field(default_factory=dict, description="What kept a buy out of the plan")
    retry: bool = Field(default=False, description="A provider's outage left it without a plan")

    def study(self, symbol: str) -> Study | None:
        return next((study for study in self.studies if study.symbol == symbol), None)


# The last few encodings are cached, since a frozen plan or packet is hashed at every step from research to order.
_encoded: deque[tuple[BaseModel, bytes, str]] = deque(maxlen=3)


def _encoding(document: BaseModel) -> tuple[BaseModel, bytes, str]:
    for known in tuple(_encoded):
        if known[0] is document:
            return known
    content = document.model_dump_json().encode()
    _encoded.append(known := (document, content, hashlib.sha256(content).hexdigest()))
    return known


def digest(document: BaseModel) -> str:
    """A hash of the content, which line endings and indentation do not change."""
    return _encoding(document)[2]


def encoded(document: BaseModel) -> bytes:
    return _encoding(document)[1]


def laid_out(content: bytes) -> bytes:
    return msgspec.json.format(content, indent=1) + b"\n"


def as_file(document: BaseModel) -> bytes:
    return laid_out(encoded(document))
