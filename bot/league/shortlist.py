"""The strategy `league:NAME`, whose scores are a league entrant's latest."""

from dataclasses import dataclass
from datetime import date

from bot.core.calendar import DAY
from bot.core.errors import BadInput, Problem, StrategyFailed
from bot.core.league import LEAGUE_FOLDER, OF_LEAGUE
from bot.core.ports import Store
from bot.core.stored import read_stored
from bot.league.record import VERSION, Round, forecast_in
from bot.research.strategies.strategy import Strategy, StrategyAnswer
from bot.research.strategies.views import BookView, MarketView

FRESH_DAYS = 14


@dataclass(frozen=True, kw_only=True)
class EntrantScores(Strategy):
    store: Store

    def _decide(self, market: MarketView, book: BookView | None, figures_for: tuple[str, ...] | None) -> StrategyAnswer:
        entrant = self.name.removeprefix(OF_LEAGUE)
        for back in range(FRESH_DAYS):
            if (scores := self._scores(entrant, market.day - back * DAY, market.day)) is not None:
                return StrategyAnswer({symbol: scores[symbol] for symbol in market.symbols if symbol in scores})
        cause = f"the league has no scores by {entrant} from the {FRESH_DAYS} days up to {market.day}"
        raise StrategyFailed(Problem(self.file, 0, cause, "See `bullpen league`, or name another strategy."))

    def _scores(self, entrant: str, day: date, today: date) -> dict[str, float] | None:
        """None if the round has no answer. Only one that counts by today is used, so a backtest cannot look ahead."""
        path = f"{LEAGUE_FOLDER}/rounds/{day}.json"
        try:
            found = read_stored(Round, VERSION, content, path) if (content := self.store.read(path)) else None
        except BadInput as error:
            raise StrategyFailed(error.problems) from None
        if not found or found.counts_from > today or not (own := forecast_in(found, entrant)):
            return None
        scores = {symbol: score for symbol, score in zip(found.symbols, own.scores, strict=False) if score is not None}
        wants_nothing = own.kind == "strategy" and not own.error
        return scores if scores or wants_nothing else None


def entrant_scores(name: str, store: Store) -> Strategy:
    return EntrantScores(name, "policy/league.toml", name.encode(), frozenset({"scores"}), store=store)
