"""Agents whose skill is known: none, or a look at next week's prices. They trade through the real routines."""

from random import Random
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from bot.research.engine import RiskRuling, TradeIdea
from bot.research.heuristic import Heuristic
from bot.research.strategies.strategy import strategy_of
from bot.simulation.backtest import Backtest

WEEK = 5


class Screened(Heuristic):
    """Buys whatever the screen puts first, and sells it at its first review."""

    name = "screened"

    def __init__(self, position_pct, horizon_days):
        super().__init__(position_pct)
        self.horizon_days = horizon_days

    def judge(self, dossier, turns):
        ruling = super().judge(dossier, turns)
        return replace(ruling, rating="candidate", confidence=0.8, horizon_days=self.horizon_days)

    def trade(self, briefing, studies):
        held = {holding.symbol for holding in briefing.holdings}
        ideas = [TradeIdea(s.symbol, "exit" if s.symbol in held else "buy", "full", "It is its turn.") for s in studies]
        return super().trade(briefing, studies)[0], ideas

    def decide(self, slate, turns):
        calls = [RiskRuling(idea.symbol, "buy" if idea.action == "buy" else "sell", False, 0.8) for idea in slate.ideas]
        return super().decide(slate, turns)[0], calls


class Choosy(Screened):
    """Buys only the better half of each shortlist, by its own ranking."""

    def __init__(self, position_pct, horizon_days, ranking):
        super().__init__(position_pct, horizon_days)
        self.ranking = ranking

    def trade(self, briefing, studies):
        turn, ideas = super().trade(briefing, studies)
        buys = self.ranking([idea.symbol for idea in ideas if idea.action == "buy"], briefing.day)
        return turn, [idea for idea in ideas if idea.symbol not in buys[(len(buys) + 1) // 2 :]]


def by_lot(seed):
    """A ranking, as is `by_next_week`: given symbols and the day, it puts the best first."""
    return lambda symbols, today: Random(f"agent {seed} {today}").sample(symbols, len(symbols))


def by_next_week(dataset):
    def next_week(symbol, today):
        bars = dataset.bars[symbol]
        at = int(np.searchsorted(bars.days, today.toordinal()))
        return bars.open[at + WEEK] / bars.open[at] if at + WEEK < len(bars.days) else 0

    return lambda symbols, today: sorted(symbols, key=lambda symbol: -next_week(symbol, today))


def random_agent(dataset, profile, span, seed):
    return _run(dataset, profile, span, by_lot(seed), Screened(profile.agents.position_pct, 4 * WEEK))


def foresighted_agent(dataset, profile, span):
    return _run(
        dataset, profile, span, _best_quarter(by_next_week(dataset)), Screened(profile.agents.position_pct, WEEK)
    )


def two_part_agent(dataset, profile, span, strategy, roles):
    """The strategy and the roles each have a ranking of their own."""
    return _run(dataset, profile, span, _best_quarter(strategy), Choosy(profile.agents.position_pct, WEEK, roles))


def _best_quarter(ranking):
    return lambda symbols, today: ranking(symbols, today)[: len(symbols) // 4]


def _run(dataset, profile, span, screen, engine):
    def scores(market):
        return {symbol: -place for place, symbol in enumerate(screen(list(market.symbols), market.day))}

    test = Backtest(
        dataset, profile, span, engine=lambda _: engine, strategy=strategy_of(SimpleNamespace(scores=scores))
    )
    test.run()
    return test
