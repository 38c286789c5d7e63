"""Saves research time in backtests, by skipping debate text that nobody reads and sharing results among variants."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from functools import cache

from msgspec.structs import replace

from bot.adapters.files.dataset import Dataset
from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import Role, Source, Study, Turn
from bot.core.policy import AgentSettings, Profile
from bot.research.engine import Slate
from bot.research.heuristic import Heuristic
from bot.research.shared import method_of
from bot.research.strategies.strategy import Strategy, StrategyAnswer
from bot.research.strategies.views import BookView, MarketView


class QuietHeuristic(Heuristic):
    """The heuristic for a backtest that stores no debate.

    It decides the same, and skips text that no decision reads.
    """

    def analyse(self, role: Role, dossier: Dossier, source: Source) -> Turn:
        return _silence(role)

    def argue(self, role: Role, round_: int, dossier: Dossier, turns: Sequence[Turn]) -> Turn | None:
        return _silence(role) if role == "bull" else super().argue(role, round_, dossier, turns)

    def weigh(self, role: Role, round_: int, slate: Slate, turns: Sequence[Turn]) -> None:
        return None


@cache
def _silence(role: Role) -> Turn:
    return Turn(role=role, stance="neutral", summary="Not recorded.")


def with_scored_analysts(profile: Profile, dataset: Dataset) -> Profile:
    """Returns the profile without the analysts whose evidence the heuristic does not score or the data lacks."""
    scored = ("market", "fundamentals") if dataset.companies else ("market",)
    analysts = [kind for kind in profile.agents.analysts if kind in scored]
    return replace(profile, agents=profile.agents.model_copy(update={"analysts": analysts}))


@dataclass(frozen=True)
class _RememberingStrategy(Strategy):
    answers: dict[date, StrategyAnswer] = field(default_factory=dict)

    def decide(
        self, market: MarketView, book: BookView | None, held: Collection[str] = (), state: str = ""
    ) -> StrategyAnswer:
        if market.day not in self.answers:
            self.answers[market.day] = super().decide(market, book, held, state)
        return self.answers[market.day]


class Studies(dict[tuple[str, date], Study]):
    """A cache of the heuristic's studies by symbol and day, for variants with the same research settings."""

    def of(self, briefing: Briefing) -> dict[str, Study]:
        """Returns the cached studies that were made from exactly this briefing's sources."""
        found = ((dossier, self.get((dossier.symbol, briefing.day))) for dossier in briefing.dossiers)
        return {dossier.symbol: study for dossier, study in found if study and study.sources == dossier.sources}

    def keep(self, day: date, studies: list[Study]) -> None:
        for study in studies:
            self[study.symbol, day] = study


class SharedWork:
    def __init__(self) -> None:
        self._strategies: dict[str, Strategy] = {}
        self._studies: dict[str, Studies] = {}

    def strategy(self, strategy: Strategy) -> Strategy:
        if not strategy.depends_only_on_prices:
            return strategy
        values = {each.name: getattr(strategy, each.name) for each in fields(strategy)}
        return self._strategies.setdefault(strategy.label, _RememberingStrategy(**values))

    def studies(self, settings: AgentSettings) -> Studies:
        return self._studies.setdefault(method_of("heuristic", settings), Studies())
