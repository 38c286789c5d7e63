"""The prices, days, symbols and cash of a backtest, which all the variants of a comparison share."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bot.adapters.brokers.local import STARTING_CASH
from bot.adapters.files.dataset import Dataset
from bot.app.prices import PriceNeeds, open_dataset
from bot.app.profiles import parse_day
from bot.core.currencies import cash_multiple
from bot.core.errors import BadInput
from bot.core.market import USD, Market, canonical_symbol
from bot.core.money import cents
from bot.core.policy import Profile
from bot.core.ports import Progress
from bot.core.text import counted
from bot.research.strategies.history import first_full_day
from bot.research.strategies.strategy import Strategy
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange

MOST_CASH = 10**12
DAYS_FOR_A_PLAN = 51  # The research roles need this many closes to compute a buy's exit level and target.


@dataclass(frozen=True)
class Scope:
    dataset: Dataset
    span: DateRange
    symbols: list[str] | None
    cash: Decimal

    @property
    def currency(self) -> str:
        return self.dataset.market.currency if self.dataset.market else USD

    def backtest(self, profile: Profile, strategy: Strategy, **more: Any) -> Backtest:
        return Backtest(self.dataset, profile, self.span, self.symbols, self.cash, strategy=strategy, **more)


def read_scope(
    data: str | Path,
    home: Path,
    profile: Profile,
    strategies: Collection[Strategy],
    start: date | str | None,
    end: date | str | None,
    symbols: Sequence[str] | None,
    cash: float | Decimal | None,
    benchmark: str | None = None,
    progress: Progress = lambda *_: nullcontext(lambda: None),
) -> Scope:
    """Checks the arguments and loads prices: for `symbols`, or else the strategies' SYMBOLS, or else every symbol."""
    span, amount = DateRange(parse_day(start), parse_day(end)), STARTING_CASH if cash is None else Decimal(str(cash))
    if not amount.is_finite() or not 0 < amount <= MOST_CASH or amount != cents(amount):
        raise BadInput(f"The cash, {cash}, is not a whole number of cents above 0 and up to {MOST_CASH:,}.")
    listed = symbols.split(",") if isinstance(symbols, str) else () if symbols is None else symbols
    wanted = list(dict.fromkeys(map(canonical_symbol, listed)))
    traded = [each.declared.symbols or wanted for each in strategies]
    watched = {symbol for each in strategies for symbol in each.declared.watch}
    needs = PriceNeeds(
        traded={*wanted}.union(*traded),
        trades_all=not all(traded),
        watched=watched,
        benchmark=_benchmark(benchmark),
        first=span.first,
        last=span.last,
        history_days=max(each.declared.days for each in strategies),
    )
    dataset = open_dataset(data, home, profile.market, needs, progress)
    amount *= cash_multiple((dataset.market or profile.market).currency) if cash is None else 1
    if missing := [symbol for symbol in wanted if symbol not in dataset.bars]:
        raise BadInput(f"{data} has no prices for {', '.join(missing)}.")
    for strategy in strategies:
        _check_symbols(strategy, dataset, wanted)
    span, notes = after_warm_up(span, dataset, profile.market, strategies, wanted, profile.agents.provider != "none")
    return Scope(replace(dataset, notes=(*dataset.notes, *notes)), span, wanted or None, amount)


def _benchmark(text: str | None) -> str | None:
    try:
        return canonical_symbol(text) if text else None
    except ValueError as error:
        raise BadInput(
            f"The benchmark {error}. For an index, name a fund that tracks it and pays its dividends."
        ) from None


def _check_symbols(strategy: Strategy, dataset: Dataset, wanted: Collection[str]) -> None:
    own = strategy.declared.symbols or ()
    for constant, symbols in (("SYMBOLS", own), ("WATCH", strategy.declared.watch)):
        if missing := [symbol for symbol in symbols if symbol not in dataset.bars and symbol not in dataset.indexes]:
            cause = f"The data has no prices for {', '.join(missing)}, which {constant} names in {strategy.file}."
            raise BadInput(cause + " An index starts with a caret, as in ^VIX." * (constant == "WATCH"))
    if own and wanted and set(own) != set(wanted):
        raise BadInput(f"{strategy.file} names its own SYMBOLS, so no others can be given.")


def after_warm_up(
    span: DateRange,
    dataset: Dataset,
    market: Market,
    strategies: Collection[Strategy],
    wanted: Collection[str],
    has_roles: bool,
) -> tuple[DateRange, list[str]]:
    """Defaults the first day to when every strategy has its history, so that the benchmark gets no head start."""
    market, needs = dataset.market or market, []
    for each in strategies:
        is_debated = has_roles and not each.sets_weights
        days = max(each.declared.days, DAYS_FOR_A_PLAN if is_debated else 0)
        untraded = {*each.declared.watch, *(() if market.trades_benchmark else (market.benchmark,))}
        symbols = each.declared.symbols or wanted or dataset.bars.keys() - untraded
        needs.append((first_full_day(dataset.bars, symbols, market.benchmark, days), days, each))
    ready, days, strategy = max(needs, key=lambda need: need[:2])
    name, history = strategy.name, f"its history of {counted(days, 'trading day')}"
    is_reached = ready < date.max and ready <= (span.last or date.max)
    if not span.first:
        if is_reached:
            return DateRange(ready, span.last), [f"It starts on {ready}, once {name} has {history}."]
        return span, [f"It starts on the first day of the prices, which are too few to give {name} {history}."]
    if span.first < ready and strategy.declared.history and not strategy.is_default:
        when = f"only from {ready}" if is_reached else "on none of these days"
        return span, [f"The prices give {name} {history} {when}."]
    return span, []
