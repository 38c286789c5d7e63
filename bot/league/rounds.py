"""Makes a league round and, a week later, its result. The live league and its backtest share this code."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import cache, partial
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from bot.adapters.secrets import excerpt
from bot.core.actions import Returns
from bot.core.errors import StrategyFailed
from bot.core.policy import Universe
from bot.core.ports import Clock, Feed
from bot.league.evidence import gather_evidence
from bot.league.record import VERSION, Column, EntrantKind, Forecast, LeagueRecord, Round, forecast_in
from bot.league.schedule import CALENDAR, following, next_open
from bot.league.scoring import MIN_STOCKS, YEAR, factors, settle
from bot.research.screen import Screen
from bot.research.strategies.declared import Declared
from bot.research.strategies.strategy import Strategy
from bot.research.strategies.views import BookView, MarketView

NOTIONAL_EQUITY = 100_000.0  # A strategy with `weights` is shown a book of this size.


class RoundDraft(Struct):
    """A round before its commit. A later wake-up resumes from it, so every entrant has the same evidence."""

    v: int
    day: date
    symbols: list[str]
    sectors: list[str]
    factors: dict[str, Column]
    dossiers: dict[str, Any]  # Each symbol's evidence, in the shuffled order in which models see it.
    forecasts: dict[str, Forecast]
    unfinished: list[str]  # Entrants whose forecast a later try could complete.

    def forecast(
        self, name: str, kind: EntrantKind, fingerprint: str, scores: Mapping[str, float], **more: Any
    ) -> Forecast:
        return Forecast(name, kind, fingerprint[:16], list(map(scores.get, self.symbols)), **more)

    def sealed(self, now: datetime, label: str = "") -> Round:
        shown = sha256(msgspec.json.encode(self.dossiers)).hexdigest() if self.dossiers else ""
        counts_from, forecasts = max(self.day, next_open(now).day), [each for _, each in sorted(self.forecasts.items())]
        return Round(
            self.v, self.day, now, counts_from, self.symbols, self.sectors, self.factors, forecasts, label, shown
        )


class RoundMaker:
    def __init__(self, feed: Feed, universe: Universe, first_day: date) -> None:
        self._feed, self._universe = feed, universe
        self._stocks = tuple(sorted(universe.instruments))
        self._screen = Screen(feed, universe.instruments, CALENDAR, first_day)

    def draft(
        self, day: date, strategies: Mapping[str, Strategy | StrategyFailed], earlier: Sequence[Round]
    ) -> RoundDraft | None:
        """Starts a round with the strategies' forecasts. Returns None if too few stocks traded in the last session."""
        market = self._screen.market(self._universe, day, self._stocks, Declared())
        if market is None or len(traded := np.flatnonzero(~np.isnan(market.close[-1]))) < MIN_STOCKS:
            return None
        symbols, instruments = [market.symbols[at] for at in traded.tolist()], self._universe.instruments
        known = market.close[-YEAR - 1 :]
        known = known if len(symbols) == len(market.symbols) else known[:, traded]
        sectors = [instruments[symbol].sector or "" for symbol in symbols]
        draft = RoundDraft(VERSION, day, symbols, sectors, factors(known), {}, {}, [])
        for name, strategy in strategies.items():
            draft.forecasts[name] = _by_strategy(draft, name, strategy, partial(self._seen_by, day), earlier)
        return draft

    def _seen_by(self, day: date, strategy: Strategy) -> MarketView:
        """The market as the strategy sees it. Raises StrategyFailed if its SYMBOLS are not all in the league."""
        symbols = strategy.symbols_among(self._stocks)
        return self._screen.viewer(self._universe, symbols, strategy.declared).market(day)

    def add_evidence(self, draft: RoundDraft, clock: Clock, *, masked: bool = False) -> None:
        found = gather_evidence(self._feed, self._screen, self._universe, draft.symbols, draft.day, clock, masked)
        draft.dossiers = {symbol: dossier.model_dump(mode="json") for symbol, dossier in found.items()}


def _by_strategy(
    draft: RoundDraft,
    name: str,
    strategy: Strategy | StrategyFailed,
    seen_by: Callable[[Strategy], MarketView],
    earlier: Sequence[Round],
) -> Forecast:
    def past() -> Iterator[tuple[Round, Forecast]]:
        return ((each, own) for each in reversed(earlier) if (own := forecast_in(each, name)))

    if isinstance(strategy, StrategyFailed):
        fingerprint = next((own.fingerprint for _, own in past()), "")
        return draft.forecast(name, "strategy", fingerprint, {}, error=excerpt(str(strategy)))
    logic = _logic(strategy.source)
    fingerprint = next((own.fingerprint for _, own in past() if own.logic == logic), strategy.sha256)
    last = next(
        ((each, own) for each, own in past() if fingerprint.startswith(own.fingerprint) and not own.error), None
    )
    state = last[1].state if last else ""
    answered = partial(draft.forecast, name, "strategy", fingerprint, logic=logic)
    if last and not strategy.is_due(asked := last[1].carried_from or last[0].day, draft.day):
        return answered(last[0].scores_of(last[1]), rebalanced=last[1].rebalanced, carried_from=asked, state=state)
    try:
        market = seen_by(strategy)
        if "scores" in strategy.functions:
            scored = strategy.scores(market, state)
            return answered(scored.answer or {}, state=scored.state)
        book = _book(market, last)
        given = strategy.decide(market, book, (), state)
    except StrategyFailed as error:
        return answered({}, error=excerpt(str(error)))
    weights, rebalanced = (book.weights, book.rebalanced) if given.answer is None else (given.answer, draft.day)
    wanted = {symbol: weight for symbol, weight in weights.items() if weight}
    return answered(wanted, rebalanced=rebalanced, state=given.state)


def _book(market: MarketView, last: tuple[Round, Forecast] | None) -> BookView:
    """The notional holdings shown to a `weights` strategy: the weights that it gave in its last answered round."""
    if not last:
        return BookView(NOTIONAL_EQUITY, NOTIONAL_EQUITY, {}, {})
    close = dict(zip(market.symbols, market.close[-1].tolist(), strict=True))
    weights = last[0].scores_of(last[1]).items()
    held = {symbol: weight for symbol, weight in weights if weight and close.get(symbol, 0) > 0}
    shares = {symbol: weight * NOTIONAL_EQUITY / close[symbol] for symbol, weight in held.items()}
    return BookView(NOTIONAL_EQUITY, NOTIONAL_EQUITY * (1 - sum(held.values())), held, shares, last[1].rebalanced)


@cache
def _logic(source: bytes) -> str:
    """A hash of the code that no comment, docstring or layout changes.

    Empty fields are skipped, since newer versions of Python add some to the syntax tree.
    """

    def is_docstring(node: object) -> bool:
        return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

    outline, nodes = [], list[object]([ast.parse(source)])
    for node in nodes:  # The list grows as it is read, since a long formula is too deep for recursion.
        if isinstance(node, ast.AST):
            fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
            outline.append(f"{type(node).__name__}({','.join(fields)})")
            nodes += fields.values()
        elif isinstance(node, list):
            outline.append(f"[{len(items := [each for each in node if not is_docstring(each)])}]")
            nodes += items
        else:
            outline.append(repr(node))
    return sha256(" ".join(outline).encode()).hexdigest()[:16]


def settle_rounds(record: LeagueRecord, feed: Feed, due: Sequence[date]) -> list[date]:
    """Scores each due round on the stocks that it was made with, and returns the days of those that have prices."""
    rounds = [each for each in record.rounds if each.day in due]
    if not rounds:
        return []
    days = [session.day for session in CALENDAR.sessions(rounds[0].counts_from, following(rounds[-1].day).day)]
    returns = Returns(feed, {symbol for each in rounds for symbol in each.symbols}, days)
    rounds = [each for each in rounds if following(each.day).day <= returns.last_traded]
    for each in rounds:
        dated, daily = returns.daily(each.symbols, each.counts_from, following(each.day).day)
        record.add_result(each.day, settle(each, dated, daily))
    return [each.day for each in rounds]
