"""What an engine must answer for the twelve roles. The heuristic and a model give the same typed answers.

An engine chooses among words. Code turns those into every quantity, price and date.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import Rating, Role, Source, SourceKind, Stance, Study, Turn, Usage

T = TypeVar("T")
Size = Literal["half", "full", "double"]

ANALYSTS: dict[SourceKind, Role] = {
    "market": "market_analyst",
    "fundamentals": "fundamentals_analyst",
    "news": "news_analyst",
    "social": "social_analyst",
}
RESEARCHERS: tuple[Role, ...] = ("bull", "bear")
RISK_VOICES: tuple[Role, ...] = ("aggressive", "conservative", "neutral")
STANCES: dict[Rating, Stance] = {"candidate": "bullish", "hold": "neutral", "watch": "neutral", "avoid": "bearish"}
SIZES: dict[Size, Decimal] = {"half": Decimal("0.5"), "full": Decimal(1), "double": Decimal(2)}


class Ruling(Struct, frozen=True):
    """The research manager's judgement of one symbol. It does not depend on any profile's holdings."""

    turn: Turn
    rating: Rating
    confidence: float
    thesis: str
    counterargument: str
    unknowns: list[str]
    invalidation: str
    horizon_days: int  # The trading days until the holding is to be reviewed.


class TradeIdea(Struct, frozen=True):
    """A trade that the trader wants. A buy's size is the total wanted, in standard positions. A trim sells half."""

    symbol: str
    action: Literal["buy", "trim", "exit"]
    size: Size
    reason: str


class Slate(Struct, frozen=True):
    """The trader's ideas and what they rest on, as put to the risk debate."""

    briefing: Briefing
    studies: Sequence[Study]
    ideas: Sequence[TradeIdea]


class RiskRuling(Struct, frozen=True):
    """The risk manager's word on one idea. It can agree, halve or veto, and nothing else."""

    symbol: str
    action: Literal["buy", "sell", "hold"]
    halve: bool
    confidence: float


class Receipt(Struct, frozen=True):
    """What an engine reports about its own run, such as its cost and its warnings."""

    notes: Sequence[str] = ()
    prompts: str = ""
    usage: Usage | None = None
    outage: bool = False  # A role failed only because its provider could not answer.


class Engine(Protocol):
    """A role that gives no valid answer raises RoleFailed."""

    @property
    def name(self) -> str: ...

    def start(self, briefing: Briefing) -> None:
        """Called before the first role speaks. Budgets and deadlines run from here to `finish`."""

    def finish(self) -> Receipt: ...

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Runs jobs side by side, and returns their results in order."""

    def analyse(self, role: Role, dossier: Dossier, source: Source) -> Turn: ...

    def argue(self, role: Role, round_: int, dossier: Dossier, turns: Sequence[Turn]) -> Turn | None:
        """Returns the bull's or bear's turn, or None if it has nothing new to say. `weigh` may return None too."""

    def judge(self, dossier: Dossier, turns: Sequence[Turn]) -> Ruling: ...

    def trade(self, briefing: Briefing, studies: Sequence[Study]) -> tuple[Turn, list[TradeIdea]]: ...

    def weigh(self, role: Role, round_: int, slate: Slate, turns: Sequence[Turn]) -> Turn | None: ...

    def decide(self, slate: Slate, turns: Sequence[Turn]) -> tuple[Turn, list[RiskRuling]]: ...

    def answer(self, briefing: Briefing, studies: Sequence[Study], query: str) -> str: ...
