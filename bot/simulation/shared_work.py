"""The research that does not depend on the book, which a comparison's variants need to do only once."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from datetime import date

from bot.core.briefing import Briefing
from bot.core.evidence import Study
from bot.core.policy import AgentSettings
from bot.research.shared import method_of
from bot.research.strategies.strategy import Strategy, StrategyAnswer
from bot.research.strategies.views import BookView, MarketView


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
    """The heuristic's, under one method."""

    def of(self, briefing: Briefing) -> dict[str, Study]:
        """Those that were made from this briefing's very sources."""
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
