"""Chooses a briefing's symbols: the holdings that are due and the strategy's shortlist.

The strategy's inputs are read under the account's lease, but exits must not wait while the owner's code runs. So
`choose` returns a StrategyRequest, and its caller releases the lease, runs the request, and calls `choose` again.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec import Struct

from bot.core.briefing import Dossier
from bot.core.errors import StrategyFailed
from bot.core.events import IdeasHeldBack, StateKept
from bot.core.evidence import Source
from bot.core.money import ZERO
from bot.core.policy import Universe
from bot.core.text import counted
from bot.gateway.breakers import BREAKERS
from bot.gateway.sync import AccountState
from bot.research.sizing import SMALLEST_BUY, least_cost, ordinary_position
from bot.research.strategies.strategy import StrategyAnswer
from bot.risk.caps import Portfolio
from bot.risk.earnings import UNKNOWN, earnings_violation
from bot.routines.desk import Desk, Mode
from bot.routines.earnings import gathered, revisions, trusted_universe

if TYPE_CHECKING:
    from bot.research.strategies.views import BookView, MarketView


class StrategyRequest(Struct, frozen=True):
    market: MarketView
    book: BookView | None  # None unless the profile is a portfolio.
    symbols: list[str]  # The symbols that will be researched whatever their scores.
    state: str

    def run(self, desk: Desk) -> StrategyAnswer | StrategyFailed:
        try:
            if self.book:
                return desk.strategy.portfolio(self.market, self.book, desk.profile.agents.holdings, self.state)
            return desk.strategy.decide(self.market, None, self.symbols, self.state)
        except StrategyFailed as error:
            return error


def market_seen(desk: Desk, day: date) -> MarketView | None:
    """Returns the market as the strategy sees it on `day`. Raises StrategyFailed if it names an unapproved symbol."""
    return desk.screen.market(desk.universe, day, desk.symbols, desk.strategy.declared)


def watch_data(desk: Desk, day: date) -> None:
    """Raises an alert if the strategy got less data than it asks for. A backtest reports that in its notes instead."""
    if desk.mode is not Mode.LIVE:
        return
    strategy, viewer = desk.strategy, desk.viewer
    missing, known = viewer.gaps, viewer.prices.days_known(day)
    # The default strategy works with a shorter history.
    if known < (declared := strategy.declared.history or 0) and not strategy.is_default:
        missing.insert(
            0, f"On {day}, {strategy.name} had {counted(known, 'day')} of prices. Its HISTORY is {declared}."
        )
    if missing:
        desk.ledger.alert("DATA_MISSING", "", " ".join(missing))
    else:
        desk.ledger.clear("DATA_MISSING")


def keep_state(desk: Desk, day: date, answer: StrategyAnswer) -> None:
    """Records the strategy's `market.state`, unless it has none or the same state is already recorded for `day`."""
    book = desk.ledger.book
    if (answer.state or book.state.before or book.state.after) and (day, answer.state) != (
        book.state.day,
        book.state.after,
    ):
        desk.ledger.record(StateKept(day, None if answer.state == book.state_on(day) else answer.state))


class Choice(Struct, frozen=True):
    symbols: list[str]
    may_buy: bool
    # The strategy's figures for each symbol. The default strategy gives none.
    figures: dict[str, dict[str, float]] = {}


class Chooser(Struct):
    desk: Desk
    found: AccountState
    portfolio: Portfolio
    day: date  # The trading day that is being decided.
    may_buy: bool
    dry_run: bool
    is_repeat: bool  # Whether an earlier call, before an MCP request, has already recorded what was held back.

    def choose(
        self, symbols: list[str] | None, answer: StrategyAnswer | StrategyFailed | None
    ) -> Choice | StrategyRequest:
        """Chooses only among `symbols`, if they are given. Raises StrategyFailed."""
        desk, strategy, room = self.desk, self.desk.strategy, ZERO
        if symbols is None:
            symbols, room = due_reviews(desk, self.found), self._room() if self.may_buy else ZERO
        # A strategy with a state is asked every day, so that what it remembers does not depend on the account.
        if not room and (strategy.is_default or not (symbols or strategy.may_keep_state)):
            return Choice(symbols, self.may_buy)
        if not answer and (market := market_seen(desk, self.day)):
            researched = [each for each in symbols if each in market.symbols]
            request = StrategyRequest(market, None, researched, desk.ledger.book.state_on(self.day))
            if strategy.is_slow:
                return request
            answer = request.run(desk)
        if isinstance(answer, StrategyFailed):
            raise answer
        desk.ledger.clear("STRATEGY_FAILED")
        watch_data(desk, self.day)
        if answer:
            keep_state(desk, self.day, answer)
        return self._by_scores(answer or StrategyAnswer(None), symbols, room)

    def _room(self) -> Decimal:
        """Returns the money available for a new position, or zero if a rule would refuse it, to save on research."""
        blocked = [code for code in BREAKERS if self.desk.ledger.book.alert(code)]
        room, code = self.portfolio.headroom("")
        if room <= 0 or room < ordinary_position(self.portfolio.equity, self.desk.profile.agents) * SMALLEST_BUY:
            blocked.append(code)
        self._hold_back(blocked)
        return ZERO if blocked else room

    def _hold_back(self, codes: list[str]) -> None:
        if codes and not self.is_repeat:
            self.desk.ledger.record(IdeasHeldBack(self.desk.today(), tuple(codes)))

    def _by_scores(self, decision: StrategyAnswer, symbols: list[str], room: Decimal) -> Choice:
        scores, ranked = decision.answer or {}, decision.ranked
        symbols = symbols + self._shortlist(ranked, room) if room else symbols
        if self.desk.strategy.is_default or decision.answer is None:
            return Choice(symbols, self.may_buy)
        universe, figures = self.desk.symbols, {}
        for symbol in symbols:
            own = decision.figures(symbol) if symbol in universe else {}
            figures[symbol] = _apart_from(("score", "rank", "universe"), own) | {"universe": len(universe)}
            if symbol in scores:
                figures[symbol] |= {"score": float(f"{scores[symbol]:.6g}"), "rank": ranked.index(symbol) + 1}
        return Choice(symbols, self.may_buy, figures)

    def _shortlist(self, ranked: list[str], room: Decimal) -> list[str]:
        desk, size, universe = self.desk, self.desk.profile.agents.shortlist, trusted_universe(self.desk)
        clear, undated, too_dear = [], [], False
        for symbol, figures in self._new_ideas(ranked):
            # `least_cost` is slow, so it is computed only for a share whose price is near the money available.
            if figures["close"] + figures["atr_14"] > room and least_cost(figures, desk.calendar.market) > room:
                too_dear = True
            elif not (violation := self._earnings(universe, symbol)):
                clear.append(symbol)
                if len(clear) == size:
                    break
            elif violation == UNKNOWN:
                undated.append(symbol)
        if undated and not clear:
            # A stock with no earnings date is still researched if a proposed date may be merged by the open, or in a
            # dry run.
            proposed = revisions(desk, gathered(desk))
            clear = [symbol for symbol in undated if self.dry_run or symbol in proposed][:size]
        if not clear:
            self._hold_back([UNKNOWN] if undated else [self.portfolio.headroom("")[1]] if too_dear else [])
        return clear

    def _new_ideas(self, ranked: list[str]) -> Iterator[tuple[str, Mapping[str, float]]]:
        """Yields each ranked symbol that may be researched, with its figures. Exit levels need 51 days of prices."""
        desk, today, market = self.desk, self.desk.today(), self.desk.calendar.market
        taken, positions = self.portfolio.values, self.found.view.positions
        researched_on = desk.ledger.book.researched_on
        for symbol in ranked:
            if symbol in taken and not (symbol in positions and positions[symbol].is_dust):
                continue
            if (last := researched_on.get(symbol)) and (today - last).days < desk.profile.agents.cooldown_days:
                continue
            figures = desk.screen.figures(symbol, self.day)[1]
            floor = desk.universe.min_price(symbol, market, desk.profile.limits, self.day)
            if "return_50d_pct" in figures and figures["close"] >= float(floor):
                yield symbol, figures

    def _earnings(self, universe: Universe, symbol: str) -> str:
        desk = self.desk
        found = earnings_violation(universe, desk.profile.limits, desk.calendar, symbol, desk.clock.now(), self.day)
        return found.code if found else ""


def due_reviews(desk: Desk, found: AccountState) -> list[str]:
    book, today, positions = desk.ledger.book, desk.today(), found.view.positions
    due = [symbol for symbol, held in book.holdings.items() if held.review_date and held.review_date <= today]
    return [s for s in due if s in positions and positions[s].is_held and book.managed_qty(s) and s not in book.exits]


def with_strategy(desk: Desk, dossier: Dossier, figures: dict[str, float]) -> Dossier:
    """The source is dated like the prices, so that profiles with one strategy can share a study."""
    if not (prices := dossier.source("market")):
        return dossier
    taken = {name for source in dossier.sources for name in source.figures}
    name, symbol = desk.strategy.name, dossier.symbol
    if "rank" in figures:
        notes = [f"The owner's {name} strategy ranks it {figures['rank']:g} of {figures['universe']:g}; 1 is best."]
    else:
        notes = [f"The owner's {name} strategy does not want it today."]
    source = Source(
        id=f"{symbol}:strategy",
        symbol=symbol,
        kind="strategy",
        origin=f"strategy {desk.strategy.label}",
        as_of=prices.as_of,
        fetched_at=prices.fetched_at,
        figures=_apart_from(taken, figures),
        notes=notes,
    )
    return dossier.model_copy(update={"sources": [*dossier.sources, source]})


def _apart_from(taken: Container[str], figures: dict[str, float]) -> dict[str, float]:
    """Prefixes the strategy's figures whose names are `taken`, since claims are checked against figures by name."""
    return {f"strategy_{name}" if name in taken else name: value for name, value in figures.items()}
