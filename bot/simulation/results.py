"""What a finished backtest leaves behind: its figures, two CSV files, and a desk that every command can open."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Self

from msgspec import Struct

from bot.adapters.feeds.recorded import rules_off
from bot.adapters.stores.folder import FolderStore
from bot.analytics.backtest_facts import write_backtest_facts
from bot.analytics.curve import Basis, basis_of
from bot.analytics.returns import max_drawdown_pct, total_return_pct
from bot.analytics.shadow_record import HORIZON_DAYS, BooksHead, ForwardReturn, ShadowFiles
from bot.core import events as e
from bot.core.errors import BadInput
from bot.core.fills import COSTS
from bot.core.market import STOCKS
from bot.core.money import plain
from bot.core.paths import MEMORY, profile_path
from bot.core.text import counted, rounded_pct
from bot.ledger.history import History
from bot.reports.journal import write_journal
from bot.reports.tables import table_rows
from bot.research.sizing import CUT
from bot.routines.desk import Desk
from bot.routines.rebalance import WEIGHTS_ENGINE
from bot.simulation.backtest import Backtest
from bot.simulation.shadows.outcomes import all_forward_returns
from bot.simulation.shadows.signals import agents_days

CUTS_SHOWN, MORE_CUTS = 3, "The journal has"
MARKER = "SIMULATED.txt"
MARKER_TEXT = "A Bullpen backtest or demo wrote this folder. Running one into it again replaces its results.\n"


class Summary(Struct):
    profile: str
    label: str
    engine: str
    strategy: str  # Its name and the start of its hash.
    first_day: str
    last_day: str
    trading_days: int
    symbols: int
    fills: int
    final_equity: float
    return_pct: float
    max_drawdown_pct: float
    benchmark: str
    benchmark_basis: Basis
    benchmark_return_pct: float | None
    benchmark_max_drawdown_pct: float | None
    mean_exposure_pct: float
    refusals: dict[str, int]
    held_back: dict[str, int]  # Days on which a rule left no room, so no new idea was researched.
    rules_off: list[str]
    costs: str
    notes: list[str]
    ledger_sha256: str


class Tally(Struct):
    """What a summary needs of a backtest's events, so that a comparison can let go of them as it runs."""

    days: list[date] = []
    equity: list[float] = []  # At each of those closes.
    benchmark: dict[date, float] = {}
    exposures: list[float] = []
    fills: int = 0
    refusals: list[str] = []
    held_back: list[str] = []
    cuts: list[str] = []
    last_obstacle: e.BuyJudged | e.Researched | e.IdeasHeldBack | None = None

    def add(self, entries: Iterable[e.Entry]) -> Self:
        for entry in entries:
            event = entry.event
            if type(event) is e.DayClosed:
                self.days.append(event.day)
                self.equity.append(float(event.equity))
                self.exposures.append(1 - float(event.cash / event.equity))
                if value := event.benchmark_value:
                    self.benchmark[event.day] = float(value)
            elif type(event) is e.Filled:
                self.fills += 1
            elif type(event) is e.Researched and event.notes:
                self.cuts += [note for note in event.notes if note.startswith(CUT)]
                self.last_obstacle = event
            elif (type(event) is e.BuyJudged or type(event) is e.SellJudged) and event.violations:
                self.refusals += [violation.code for violation in event.violations]
                self.last_obstacle = event if type(event) is e.BuyJudged else self.last_obstacle
            elif type(event) is e.IdeasHeldBack:
                self.held_back += event.codes
                self.last_obstacle = event
            elif type(event) is e.WeightsSet:
                self.cuts += event.cuts
        return self


def summarise(backtest: Backtest, tally: Tally | None = None) -> Summary:
    """From the events that the ledger has kept, unless given their tally."""
    desk = backtest.desk
    tally = tally or Tally().add(desk.ledger.recorded)
    assert desk.ledger.book.opening
    start = float(desk.ledger.book.opening.equity)
    equity, benchmark = [start, *tally.equity], [start, *tally.benchmark.values()]
    return Summary(
        profile=desk.profile.name,
        label=desk.label,
        engine=_engine(desk),
        strategy=desk.strategy.label,
        first_day=str(backtest.sessions[0].day),
        last_day=str(backtest.sessions[-1].day),
        trading_days=len(tally.days),
        symbols=len(desk.universe.instruments),
        fills=tally.fills,
        final_equity=equity[-1],
        return_pct=rounded_pct(total_return_pct(equity)),
        max_drawdown_pct=rounded_pct(max_drawdown_pct(equity)),
        benchmark=desk.calendar.market.benchmark,
        benchmark_basis=basis_of(desk.ledger.book.opening),
        benchmark_return_pct=rounded_pct(total_return_pct(benchmark)) if tally.benchmark else None,
        benchmark_max_drawdown_pct=rounded_pct(max_drawdown_pct(benchmark)) if tally.benchmark else None,
        mean_exposure_pct=round(100 * sum(tally.exposures) / max(len(tally.exposures), 1), 2),
        refusals=dict(Counter(tally.refusals).most_common()),
        held_back=dict(Counter(tally.held_back).most_common()),
        rules_off=rules_off(backtest.dataset, desk.calendar.market),
        costs=str(COSTS[desk.calendar.market.name]),
        notes=[*backtest.dataset.notes, *_caveats(backtest, tally)],
        ledger_sha256=desk.ledger.hash,
    )


def check_out(out: Path, profiles: list[str], *, is_comparison: bool = False) -> None:
    """Before the work starts. Results replace earlier results of their kind, and nothing else."""
    if out.exists() and not (out / MARKER).is_file() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} holds something other than a backtest's results. Choose a new or empty folder.")
    if (out / (MEMORY if is_comparison else "variants.csv")).exists():  # Both kinds have an equity.csv.
        raise BadInput(f"{out} holds a {'backtest' if is_comparison else 'comparison'}. Choose another folder.")
    for profile in profiles:
        history = History(FolderStore(out), profile)
        opening = history.recent().book.opening if history.months() else None
        if opening and not opening.label:
            raise BadInput(f"{out} holds a real ledger for {profile}. Choose another folder.")


def save_desk(backtest: Backtest, out: Path, policy: Path) -> None:
    desk = backtest.desk
    write_journal(desk.store, desk.profile.name, desk.ledger.book, desk.ledger.months, desk.calendar)
    write_facts(desk)
    prepare_out(out, desk.profile.name, policy)
    backtest.store.save(out)


def prepare_out(out: Path, profile: str, policy: Path) -> None:
    """Makes it a desk with this policy, and without the profile's earlier results."""
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).write_text(MARKER_TEXT, encoding="utf-8")
    if policy.resolve() != (out / "policy").resolve():
        shutil.copytree(policy, out / "policy", dirs_exist_ok=True, copy_function=shutil.copyfile)
    if (old := out / profile_path(profile)).exists():
        shutil.rmtree(old)


def write_facts(desk: Desk) -> None:
    write_backtest_facts(desk.store, desk.profile.name, desk.universe.sectors(), _outcomes(desk))


def _outcomes(desk: Desk) -> list[ForwardReturn]:
    """What each idea went on to do. Shadow books keep their own record of it."""
    if ShadowFiles(desk.store, desk.profile.name).books(BooksHead):
        return []
    days, universe = agents_days(desk.ledger.recorded, desk.calendar), desk.universe.instruments
    spans = [(then, later.day) for then, later in zip(days, days[HORIZON_DAYS:], strict=False)]
    return all_forward_returns(desk.feed, universe, spans)


def save_tables(backtest: Backtest, folder: Path) -> None:
    fills, equity = ["time,symbol,side,qty,price,fee,reason"], ["date,cash,equity,benchmark"]
    for table, row in table_rows(backtest.desk.ledger.recorded, backtest.desk.calendar.zone):
        if table == "fills":
            row |= {"time": row["time"].isoformat(), "qty": plain(row["qty"]), "fee": plain(row["fee"])}
            fills.append(",".join(map(str, row.values())))
        elif table == "equity":
            equity.append(",".join("" if value is None else str(value) for value in row.values()))
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in (("fills.csv", fills), ("equity.csv", equity)):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _caveats(backtest: Backtest, tally: Tally) -> Iterator[str]:
    desk, cuts, priced = backtest.desk, list(dict.fromkeys(tally.cuts)), list(tally.benchmark)
    if desk.ledger.book.last_bought_on is None:
        yield f"Nothing was bought. {_why_nothing_was_bought(desk, tally)}"
    yield from cuts[:CUTS_SHOWN]
    if len(cuts) > CUTS_SHOWN:
        yield f"{MORE_CUTS} {counted(len(cuts) - CUTS_SHOWN, 'more such cut')}."
    if empty := len(backtest.sessions) - len(tally.days):
        yield f"The folder has no prices at all for {counted(empty, 'trading day')}, so equity.csv lacks them."
    market = desk.calendar.market
    if backtest.dataset.lacks_dividends and market is STOCKS and len(tally.days) >= market.days_a_year:
        yield "The folder gives no dividends. Unless its prices already hold them, every return here leaves them out."
    if priced and (priced[0], priced[-1]) != (tally.days[0], tally.days[-1]):
        span = f"{priced[0]} to {priced[-1]}"
        yield f"{market.benchmark} has prices only from {span}, so its figures cover only those days."
    for symbol in desk.ledger.book.holdings:
        ended = date.fromordinal(int(backtest.dataset.bars[symbol].days[-1]))
        if ended < backtest.sessions[-1].day:
            yield f"{symbol} was held when its prices ended on {ended}, and is valued at that day's close."


def _engine(desk: Desk) -> str:
    if desk.strategy.sets_weights:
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
    if desk.strategy.is_default:
        return "No symbol became a candidate. That takes an uptrend, and 51 days of earlier prices to show it."
    return f"The {desk.strategy.name} strategy wanted nothing that could be bought, or had too few days of prices."
