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

    def decide(self, briefing, ideas, studies, turns):
        calls = [RiskRuling(idea.symbol, "buy" if idea.action == "buy" else "sell", False, 0.8) for idea in ideas]
        return super().decide(briefing, ideas, studies, turns)[0], calls


def random_agent(dataset, profile, span, seed):
    def shuffled(symbols, today):
        return Random(f"agent {seed} {today}").sample(symbols, len(symbols))

    return _run(dataset, profile, span, shuffled, 4 * WEEK)


def foresighted_agent(dataset, profile, span):
    def next_week(symbol, today):
        bars = dataset.bars[symbol]
        at = int(np.searchsorted(bars.days, today.toordinal()))
        return bars.open[at + WEEK] / bars.open[at] if at + WEEK < len(bars.days) else 0

    def best_first(symbols, today):
        return sorted(symbols, key=lambda symbol: -next_week(symbol, today))[: len(symbols) // 4]

    return _run(dataset, profile, span, best_first, WEEK)


def _run(dataset, profile, span, screen, horizon_days):
    def scores(market):
        return {symbol: -place for place, symbol in enumerate(screen(list(market.symbols), market.day))}

    engine = Screened(profile.agents.position_pct, horizon_days)
    test = Backtest(
        dataset, profile, span, engine=lambda _: engine, strategy=strategy_of(SimpleNamespace(scores=scores))
    )
    test.run()
    return test
