"""The strategy `league:NAME`, whose scores are a league entrant's latest."""

from dataclasses import dataclass
from datetime import date

from bot.core.calendar import DAY
from bot.core.errors import BadInput, Problem, StrategyFailed
from bot.core.league import LEAGUE_FOLDER, OF_LEAGUE
from bot.core.ports import Store
from bot.core.stored import read_stored
from bot.league.record import VERSION, Forecast, Round, forecast_in
from bot.research.strategies.strategy import Strategy, StrategyAnswer
from bot.research.strategies.views import BookView, MarketView

FRESH_DAYS = 14


@dataclass(frozen=True, kw_only=True)
class EntrantScores(Strategy):
    store: Store

    def is_due(self, decided_on: date | None, day: date) -> bool:
        """A decision is due once a round, and also when no round is recent, so that the run reports the error."""
        try:
            return decided_on is None or decided_on < self._latest(day)[0].counts_from
        except StrategyFailed:
            return True

    def portfolio(self, market: MarketView, book: BookView, holdings: int, state: str = "") -> StrategyAnswer:
        """The entrant's weights. If the entrant made no new decision in the round, the portfolio is left as it is."""
        found, own = self._latest(market.day)
        given = own.rebalanced or own.carried_from or found.day
        if book.rebalanced and given < found.day and given <= book.rebalanced:
            return StrategyAnswer(None)
        if not own.rebalanced:
            return super().portfolio(market, book, holdings)
        weights = found.scores_of(own)
        if lacking := sorted(weights.keys() - {*market.symbols}):
            cause = f"{own.name} gives a weight to {', '.join(lacking)}, which this desk may not trade"
            raise StrategyFailed(Problem(self.file, 0, cause, "Add each to policy/instruments.csv."))
        return StrategyAnswer(weights)

    def _decide(
        self, market: MarketView, book: BookView | None, figures_for: tuple[str, ...] | None, state: str
    ) -> StrategyAnswer:
        scores = Round.scores_of(*self._latest(market.day))
        return StrategyAnswer({symbol: scores[symbol] for symbol in market.symbols if symbol in scores})

    def _latest(self, today: date) -> tuple[Round, Forecast]:
        """The entrant's last answer. Only one that counts by today is used, so a backtest cannot look ahead."""
        entrant = self.name.removeprefix(OF_LEAGUE)
        for back in range(FRESH_DAYS):
            path = f"{LEAGUE_FOLDER}/rounds/{today - back * DAY}.json"
            try:
                found = read_stored(Round, VERSION, content, path) if (content := self.store.read(path)) else None
            except BadInput as error:
                raise StrategyFailed(error.problems) from None
            if found and found.counts_from <= today and (own := forecast_in(found, entrant)):
                wants_nothing = own.kind == "strategy" and not own.error
                if wants_nothing or found.scores_of(own):
                    return found, own
        cause = f"the league has no scores by {entrant} from the {FRESH_DAYS} days up to {today}"
        raise StrategyFailed(Problem(self.file, 0, cause, "See `bullpen league`, or name another strategy."))


def entrant_scores(name: str, store: Store) -> Strategy:
    return EntrantScores(name, "policy/league.toml", name.encode(), frozenset({"scores"}), store=store)
