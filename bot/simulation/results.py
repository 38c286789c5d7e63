"""A finished backtest's figures, and what its reader should know about them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property
from hashlib import sha256
from typing import Any

import msgspec

from bot.adapters.feeds.recorded import rules_off
from bot.analytics.curve import Basis, basis_of
from bot.analytics.figures import Figures, benchmark_figures, figures_of, turnover_pct
from bot.core import events as e
from bot.core.market import STOCKS
from bot.core.money import ZERO
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.text import CUT, counted
from bot.gateway.buy_facts import TOO_SMALL
from bot.routines.desk import Desk
from bot.simulation.account import DELISTED_AFTER_DAYS, SimulatedAccount
from bot.simulation.backtest import Backtest

CUTS_SHOWN, MORE_CUTS = 3, "The limits made"
_OF_BENCHMARK = ("return_pct", "cagr_pct", "volatility_pct", "sharpe", "max_drawdown_pct", "turnover_pct")
# Maps each code for a cut, a refusal or a sale to the profile setting that caused it.
SETTINGS = {
    "POSITION": "position_pct",
    "SINGLE_ORDER": "order_pct",
    "RISK_AT_STOP": "risk_at_stop_pct",
    "CASH_FLOOR": "cash_floor_pct",
    "DAILY_DEPLOYMENT": "daily_deployment_pct",
    "NEW_POSITIONS": "new_positions_a_week",
    "SECTOR": "sector_pct",
    "SHOCK_BREAKER": "shock_breaker_pct",
    "DRAWDOWN_BREAKER": "drawdown_breaker_pct",
    "EARNINGS_UNKNOWN": "earnings_trust_days",
    "EARNINGS_NEAR": "earnings_trust_days",
    "MIN_PRICE": "price_floor",
    "stop": "trailing_stop_pct",
    "loss_cut": "loss_cut_pct",
}


class AsWritten(Figures):
    """What the same strategy made with every limit off."""

    limits: dict[str, int]  # For each setting, the days on which it cut, refused or sold something.


class Summary(Figures):
    profile: str
    label: str
    engine: str
    strategy: str  # The strategy's name and the start of its hash.
    first_day: str
    last_day: str
    trading_days: int
    symbols: int
    final_equity: float
    currency: str
    benchmark: str
    benchmark_basis: Basis
    benchmark_figures: Figures | None  # None when the data has no price for the benchmark.
    refusals: dict[str, int]
    held_back: dict[str, int]  # For each code, the days on which it left no room for a new idea or a weight.
    rules_off: list[str]
    costs: str
    notes: list[str]
    ledger_sha256: str
    as_written: AsWritten | None = None

    def as_dict(self) -> dict[str, Any]:
        """With a field for each of the benchmark's figures, such as `benchmark_sharpe`."""
        fields = msgspec.structs.asdict(self)
        benchmark = fields.pop("benchmark_figures")
        return fields | {f"benchmark_{name}": getattr(benchmark, name, None) for name in _OF_BENCHMARK}


class Tally:
    """The counts and closes that a summary needs, gathered in one pass over a backtest's events."""

    def __init__(self, account: SimulatedAccount) -> None:
        assert account.book.opening
        self._opening = float(account.book.opening.equity)
        self.closes: list[e.DayClosed] = []
        self.fills, self.refusals, self.held_back = 0, Counter[str](), Counter[str]()
        self.traded = ZERO  # The dollars bought and sold.
        self.cuts: dict[str, None] = {}
        self.delisted: list[e.Reorganized] = []
        self.last_obstacle: e.BuyJudged | e.Researched | e.IdeasHeldBack | e.Rebalanced | None = None
        self._bound: set[tuple[str, date]] = set()
        for entry in account.ledger.recorded:
            if type(event := entry.event) is e.DayClosed:
                self.closes.append(event)
            elif type(event) in _TALLIED:
                self._add(event, entry)

    def _add(self, event: e.AnyEvent, entry: e.Entry) -> None:
        codes: Iterable[str] = ()
        match event:
            case e.Filled():
                self.fills, codes = self.fills + 1, (event.reason,)
                self.traded += event.qty * event.price
            case e.BuyJudged() | e.SellJudged():
                if not event.violations:
                    return
                self.refusals.update(codes := [violation.code for violation in event.violations])
                self.last_obstacle = event if isinstance(event, e.BuyJudged) else self.last_obstacle
            case e.Researched(notes=cuts) | e.WeightsSet(cuts=cuts) if cuts:
                self.cuts |= dict.fromkeys(cuts := tuple(note for note in cuts if note.startswith(CUT)))
                codes = [cut.removeprefix(CUT).partition(" ")[0] for cut in cuts]
                self.last_obstacle = event if isinstance(event, e.Researched) else self.last_obstacle
            case e.IdeasHeldBack():
                self.held_back.update(codes := event.codes)
                self.last_obstacle = event
            case e.Rebalanced() if event.held_back:
                self.held_back.update(codes := set(event.held_back.values()))
                self.last_obstacle = event
            case e.Reorganized(kind="delisting"):
                self.delisted.append(event)
        for code in codes:
            if code in SETTINGS:
                self._bound.add((SETTINGS[code], entry.at.date()))

    def days_bound(self) -> dict[str, int]:
        counts = Counter(setting for setting, _ in self._bound)
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))

    @cached_property
    def equity(self) -> list[float]:
        """The account's value at the opening, and then at each close."""
        return [self._opening, *[float(close.equity) for close in self.closes]]

    @cached_property
    def benchmark(self) -> list[float]:
        """The same for the opening equity held in the benchmark, on the days when that has a price."""
        return [self._opening, *[float(value) for close in self.closes if (value := close.benchmark_value)]]


_TALLIED = frozenset(
    {
        e.Filled,
        e.Researched,
        e.WeightsSet,
        e.BuyJudged,
        e.SellJudged,
        e.IdeasHeldBack,
        e.Rebalanced,
        e.Reorganized,
    }
)


def summarise(backtest: Backtest, tally: Tally | None = None, ledger_sha256: str | None = None) -> Summary:
    """Summarizes a finished backtest. If it wrote no ledger, `ledger_sha256` is the hash of its events."""
    desk, entries, opening = backtest.trading, backtest.account.ledger.recorded, backtest.account.book.opening
    assert opening
    tally = tally or Tally(backtest.account)
    equity = tally.equity
    exposure = sum([1 - float(close.cash / close.equity) for close in tally.closes if close.equity])
    if ledger_sha256 is None:
        ledger_sha256 = backtest.desk.ledger.hash or sha256(msgspec.json.encode(entries)).hexdigest()
    year = desk.calendar.market.days_a_year
    turnover = turnover_pct(float(tally.traded), equity[1:], year)
    own = figures_of(equity, year, turnover_pct=turnover and round(turnover, 2), fills=tally.fills)
    own.mean_exposure_pct = round(100 * exposure / max(len(tally.closes), 1), 2)
    return Summary(
        **own.figures(),
        profile=desk.profile.name,
        label=desk.label,
        engine=_engine(desk),
        strategy=desk.strategy.label,
        first_day=str(backtest.sessions[0].day),
        last_day=str(backtest.sessions[-1].day),
        trading_days=len(tally.closes),
        symbols=len(desk.universe.instruments),
        final_equity=equity[-1],
        currency=desk.calendar.market.currency,
        benchmark=desk.calendar.market.benchmark,
        benchmark_basis=basis_of(opening),
        benchmark_figures=benchmark_figures(tally.benchmark, year),
        refusals=dict(tally.refusals.most_common()),
        held_back=dict(sorted(tally.held_back.items(), key=lambda pair: (-pair[1], pair[0]))),
        rules_off=rules_off(backtest.dataset, desk.calendar.market, desk.profile.limits),
        costs=str(desk.profile.costs),
        notes=[*backtest.dataset.notes, *_caveats(backtest, tally)],
        ledger_sha256=ledger_sha256,
    )


def _caveats(backtest: Backtest, tally: Tally) -> Iterator[str]:
    desk, cuts, days = backtest.trading, list(tally.cuts), [close.day for close in tally.closes]
    priced = [close.day for close in tally.closes if close.benchmark_close]
    if desk.ledger.book.last_bought_on is None:
        yield f"Nothing was bought. {_why_nothing_was_bought(desk, tally)}"
    yield from desk.viewer.gaps
    yield from cuts[:CUTS_SHOWN]
    if len(cuts) > CUTS_SHOWN:
        yield f"{MORE_CUTS} {counted(len(cuts) - CUTS_SHOWN, 'more such cut')}."
    if small := tally.held_back[TOO_SMALL]:
        yield (
            f"On {counted(small, 'day')}, a weight came to less than the smallest order ({TOO_SMALL}), so it was not "
            "held. More --cash would buy it."
        )
    if empty := len(backtest.sessions) - len(days):
        yield f"The folder has no prices at all for {counted(empty, 'trading day')}, so equity.csv lacks them."
    market = desk.calendar.market
    if backtest.dataset.lacks_dividends and market.name == STOCKS.name and len(days) >= market.days_a_year:
        yield "The folder gives no dividends. Unless its prices already hold them, every return here leaves them out."
    if priced and (priced[0], priced[-1]) != (days[0], days[-1]):
        span = f"{priced[0]} to {priced[-1]}"
        yield f"{market.benchmark} has prices only from {span}, so its figures cover only those days."
    if tally.delisted:
        settled = ", ".join(f"{each.symbol} on {desk.calendar.day_of(each.executed_at)}" for each in tally.delisted)
        yield (
            f"Optimistic: after {DELISTED_AFTER_DAYS} trading days with no price, these holdings were settled at their "
            f"last close, though a company that fails pays less: {settled}."
        )
    for symbol in desk.ledger.book.holdings:
        ended = date.fromordinal(int(backtest.dataset.bars[symbol].days[-1]))
        if ended < backtest.sessions[-1].day:
            yield f"{symbol} was held when its prices ended on {ended}, and is valued at that day's close."


def _engine(desk: Desk) -> str:
    if desk.is_portfolio:
        return WEIGHTS_ENGINE
    return "outside" if desk.profile.agents.provider == "outside" else desk.engine.name


def _why_nothing_was_bought(desk: Desk, tally: Tally) -> str:
    if _engine(desk) == "outside":
        return (
            'The provider is "outside", and no outside agent answers in a backtest. Set it to "heuristic" or a model.'
        )
    match tally.last_obstacle:
        case e.BuyJudged(violations=violations):
            return f"The last refusal was {violations[0]}."
        case e.Researched(notes=notes):
            return notes[-1]
        case e.IdeasHeldBack(day=day, codes=codes):
            return (
                f"{' and '.join(codes)} would have refused even one share of what the strategy last wanted, on {day}."
            )
        case e.Rebalanced(day=day, held_back=held_back):
            symbol, code = next(iter(held_back.items()))
            return f"On {day}, {code} held back {symbol}."
    if desk.strategy.is_default and not desk.is_portfolio:
        return "No symbol became a candidate. That takes an uptrend, and 51 days of earlier prices to show it."
    name, days = desk.strategy.name, desk.strategy.declared.days
    wanted = "never gave a symbol a weight" if desk.is_portfolio else "wanted nothing that could be bought"
    if desk.viewer.gaps:
        return f"The {name} strategy {wanted}, and lacked data that it asked for."
    if (known := desk.viewer.prices.days_known(desk.today())) < days:
        return f"The {name} strategy {wanted}. By the end, the prices gave it only {counted(known, 'day')}."
    return f"The {name} strategy {wanted}. It sees {counted(days, 'day')} of prices: if it needs more, raise HISTORY."
