"""Research that does not depend on the book, made ahead or by another backtest of the same prices and method."""

from datetime import date, datetime

from msgspec import Struct, field

from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import Study
from bot.research.strategies.strategy import StrategyAnswer


class Memo(Struct):
    scores: dict[date, StrategyAnswer] = field(default_factory=dict)
    dossiers: dict[tuple[str, datetime], Dossier] = field(default_factory=dict)
    studies: dict[tuple[str, datetime], Study] = field(default_factory=dict)

    def studies_for(self, briefing: Briefing) -> dict[str, Study]:
        """The kept studies that were made from this briefing's very sources."""
        found = ((each, self.studies.get((each.symbol, briefing.fetched_at))) for each in briefing.dossiers)
        return {dossier.symbol: study for dossier, study in found if study and study.sources == dossier.sources}

    def keep(self, briefing: Briefing, studies: list[Study]) -> None:
        """Without their debates, which only a record shows."""
        for study in studies:
            kept = Study(symbol=study.symbol, sources=study.sources, turns=[], assessment=study.assessment)
            self.studies[study.symbol, briefing.fetched_at] = kept
