"""Makes a round and, a week later, its result. A live league and a backtest both come through here."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from bot.adapters.secrets import excerpt
from bot.core.errors import StrategyFailed
from bot.core.policy import Universe
from bot.core.ports import Clock, Feed
from bot.league.evidence import gather_evidence
from bot.league.record import VERSION, Column, EntrantKind, Forecast, LeagueRecord, Round
from bot.league.returns import DailyReturns
from bot.league.schedule import CALENDAR, following, next_open
from bot.league.scoring import MIN_STOCKS, YEAR, factors, settle
from bot.research.screen import Screen
from bot.research.strategies.strategy import Strategy
from bot.research.strategies.views import BookView, MarketView

NOTIONAL_EQUITY = 100_000.0  # Of the book that a strategy with `weights` is shown.


class RoundDraft(Struct):
    """A round before its commit. A later wake-up resumes from it, so every entrant has the same evidence."""

    v: int
    day: date
    symbols: list[str]
    sectors: list[str]
    factors: dict[str, Column]
    dossiers: dict[str, Any]  # Each symbol's, in the shuffled order in which models see them.
    forecasts: dict[str, Forecast]
    unfinished: list[str]  # Entrants whose forecast a later try could complete.

    def forecast(self, name: str, kind: EntrantKind, mark: str, scores: Mapping[str, float], **more: Any) -> Forecast:
        return Forecast(name, kind, mark[:16], list(map(scores.get, self.symbols)), **more)

    def sealed(self, now: datetime, label: str = "") -> Round:
        shown = sha256(msgspec.json.encode(self.dossiers)).hexdigest() if self.dossiers else ""
        counts_from, forecasts = max(self.day, next_open(now).day), [each for _, each in sorted(self.forecasts.items())]
        return Round(
            VERSION, self.day, now, counts_from, self.symbols, self.sectors, self.factors, forecasts, label, shown
        )


class RoundMaker:
    def __init__(self, feed: Feed, universe: Universe, first_day: date) -> None:
        self._feed, self._universe = feed, universe
        self._screen = Screen(feed, universe.instruments, CALENDAR, first_day)

    def draft(
        self, day: date, strategies: Mapping[str, Strategy | StrategyFailed], before: Round | None
    ) -> RoundDraft | None:
        """With the strategies' forecasts. Its stocks are those that traded last session: None if there are too few."""
        market = self._screen.market(self._universe, day)
        if market is None or len(traded := np.flatnonzero(~np.isnan(market.close[-1]))) < MIN_STOCKS:
            return None
        symbols, instruments = [market.symbols[at] for at in traded.tolist()], self._universe.instruments
        known = market.close[-YEAR - 1 :]
        known = known if len(symbols) == len(market.symbols) else known[:, traded]
        sectors = [instruments[symbol].sector or "" for symbol in symbols]
        draft = RoundDraft(VERSION, day, symbols, sectors, factors(known), {}, {}, [])
        for name, strategy in strategies.items():
            draft.forecasts[name] = _by_strategy(draft, name, strategy, market, before)
        return draft

    def add_evidence(self, draft: RoundDraft, clock: Clock, *, masked: bool = False) -> None:
        found = gather_evidence(self._feed, self._screen, self._universe, draft.symbols, draft.day, clock, masked)
        draft.dossiers = {symbol: dossier.model_dump(mode="json") for symbol, dossier in found.items()}


def last_forecast(before: Round | None, name: str) -> Forecast | None:
    return next((each for each in before.forecasts if each.name == name), None) if before else None


def _by_strategy(
    draft: RoundDraft, name: str, strategy: Strategy | StrategyFailed, market: MarketView, before: Round | None
) -> Forecast:
    last = last_forecast(before, name)
    if isinstance(strategy, StrategyFailed):
        return draft.forecast(name, "strategy", last.fingerprint if last else "", {}, error=excerpt(str(strategy)))
    try:
        if "scores" in strategy.functions:
            scores = strategy.scores(market)
        else:
            scores = _weights(
                strategy, market, zip(before.symbols, last.scores, strict=True) if before and last else ()
            )
    except StrategyFailed as error:
        return draft.forecast(name, "strategy", strategy.sha256, {}, error=excerpt(str(error)))
    return draft.forecast(name, "strategy", strategy.sha256, scores)


def _weights(strategy: Strategy, market: MarketView, last: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """A portfolio's weights are its scores. It is taken to hold what it wanted a week ago."""
    close = dict(zip(market.symbols, market.close[-1].tolist(), strict=True))
    held = {symbol: weight for symbol, weight in last if weight and close.get(symbol, 0) > 0}
    shares = {symbol: weight * NOTIONAL_EQUITY / close[symbol] for symbol, weight in held.items()}
    book = BookView(NOTIONAL_EQUITY, NOTIONAL_EQUITY * (1 - sum(held.values())), held, shares)
    answer = strategy.decide(market, book).answer
    weights = held if answer is None else answer
    return dict.fromkeys(market.symbols, 0.0) | weights if weights else {}


def settle_rounds(record: LeagueRecord, feed: Feed, due: Sequence[date]) -> list[date]:
    """Each is scored on its own stocks, whatever became of them or of the list. Returns those that the prices cover."""
    rounds = [each for each in record.rounds if each.day in due]
    if not rounds:
        return []
    days = [session.day for session in CALENDAR.sessions(rounds[0].counts_from, following(rounds[-1].day).day)]
    returns = DailyReturns(feed, {symbol for each in rounds for symbol in each.symbols}, days)
    rounds = [each for each in rounds if following(each.day).day <= returns.last_traded]
    for each in rounds:
        dated, daily = returns.between(each.symbols, each.counts_from, following(each.day).day)
        record.add_result(each.day, settle(each, dated, daily))
    return [each.day for each in rounds]
