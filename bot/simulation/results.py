"""What a finished backtest leaves behind: its figures, two CSV files, and a desk that every command can open."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from msgspec import Struct

from bot.adapters.feeds.recorded import rules_off
from bot.adapters.stores.folder import FolderStore
from bot.analytics.backtest_facts import write_backtest_facts
from bot.analytics.returns import max_drawdown_pct, total_return_pct
from bot.analytics.shadow_record import HORIZON_DAYS, BooksHead, ForwardReturn, ShadowFiles
from bot.core import events as e
from bot.core.errors import BadInput
from bot.core.fills import COSTS
from bot.core.money import plain
from bot.core.paths import profile_path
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
    benchmark_return_pct: float | None
    benchmark_max_drawdown_pct: float | None
    mean_exposure_pct: float
    refusals: dict[str, int]
    held_back: dict[str, int]  # Days on which a rule left no room, so no new idea was researched.
    rules_off: list[str]
    costs: str
    notes: list[str]
    ledger_sha256: str


def summarise(backtest: Backtest) -> Summary:
    desk, events = backtest.desk, [entry.event for entry in backtest.desk.ledger.recorded]
    closes = [event for event in events if type(event) is e.DayClosed]
    assert desk.ledger.book.opening
    start = float(desk.ledger.book.opening.equity)
    equity = [start, *(float(close.equity) for close in closes)]
    benchmark = [start, *(float(value) for close in closes if (value := close.benchmark_value))]
    judged = (event for event in events if type(event) is e.BuyJudged or type(event) is e.SellJudged)
    exposures = [1 - float(close.cash / close.equity) for close in closes] or [0]
    return Summary(
        profile=desk.profile.name,
        label=desk.label,
        engine=_engine(desk),
        strategy=desk.strategy.label,
        first_day=str(backtest.sessions[0].day),
        last_day=str(backtest.sessions[-1].day),
        trading_days=len(closes),
        symbols=len(desk.universe.instruments),
        fills=sum(type(event) is e.Filled for event in events),
        final_equity=equity[-1],
        return_pct=rounded_pct(total_return_pct(equity)),
        max_drawdown_pct=rounded_pct(max_drawdown_pct(equity)),
        benchmark=desk.calendar.market.benchmark,
        benchmark_return_pct=rounded_pct(total_return_pct(benchmark)) if benchmark[1:] else None,
        benchmark_max_drawdown_pct=rounded_pct(max_drawdown_pct(benchmark)) if benchmark[1:] else None,
        mean_exposure_pct=round(100 * sum(exposures) / len(exposures), 2),
        refusals=dict(Counter(v.code for event in judged for v in event.violations).most_common()),
        held_back=dict(
            Counter(c for each in events if type(each) is e.IdeasHeldBack for c in each.codes).most_common()
        ),
        rules_off=rules_off(backtest.dataset, desk.calendar.market),
        costs=str(COSTS[desk.calendar.market.name]),
        notes=[*backtest.dataset.notes, *_caveats(backtest, events, closes)],
        ledger_sha256=desk.ledger.hash,
    )


def check_out(out: Path, profiles: list[str]) -> None:
    """Before the work starts. Results replace earlier results, and nothing else."""
    if out.exists() and not (out / MARKER).is_file() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} holds something other than a backtest's results. Choose a new or empty folder.")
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


def _caveats(backtest: Backtest, events: Sequence[e.AnyEvent], closes: Sequence[e.DayClosed]) -> Iterator[str]:
    desk = backtest.desk
    if desk.ledger.book.last_bought_on is None:
        yield f"Nothing was bought. {_why_nothing_was_bought(desk, events)}"
    cuts = [cut for event in events if type(event) is e.WeightsSet for cut in event.cuts]
    cuts += [note for event in events if type(event) is e.Researched for note in event.notes if note.startswith(CUT)]
    yield from list(dict.fromkeys(cuts))[:CUTS_SHOWN]
    if len(set(cuts)) > CUTS_SHOWN:
        yield f"{MORE_CUTS} {counted(len(set(cuts)) - CUTS_SHOWN, 'more such cut')}."
    if empty := len(backtest.sessions) - len(closes):
        yield f"The folder has no prices at all for {counted(empty, 'trading day')}, so equity.csv lacks them."
    priced = [close.day for close in closes if close.benchmark_value]
    if priced and (priced[0], priced[-1]) != (closes[0].day, closes[-1].day):
        benchmark = desk.calendar.market.benchmark
        yield f"{benchmark} has prices only from {priced[0]} to {priced[-1]}, so its figures cover only those days."
    for symbol in desk.ledger.book.holdings:
        ended = date.fromordinal(int(backtest.dataset.bars[symbol].days[-1]))
        if ended < backtest.sessions[-1].day:
            yield f"{symbol} was held when its prices ended on {ended}, and is valued at that day's close."


def _engine(desk: Desk) -> str:
    if desk.strategy.sets_weights:
        return WEIGHTS_ENGINE
    return "outside" if desk.profile.agents.provider == "outside" else desk.engine.name


def _why_nothing_was_bought(desk: Desk, events: Sequence[e.AnyEvent]) -> str:
    if _engine(desk) == "outside":
        return (
            'The provider is "outside", and no outside agent answers in a backtest. Set it to "heuristic" or a model.'
        )
    for event in reversed(events):
        if isinstance(event, e.BuyJudged) and event.violations:
            return f"The last refusal was {event.violations[0]}."
        if isinstance(event, e.Researched) and event.notes:
            return event.notes[-1]
        if isinstance(event, e.IdeasHeldBack):
            rules = " and ".join(event.codes)
            return f"{rules} would have refused even one share of what the strategy last wanted, on {event.day}."
    if desk.strategy.is_default:
        return "No symbol became a candidate. That takes an uptrend, and 51 days of earlier prices to show it."
    return f"The {desk.strategy.name} strategy wanted nothing that could be bought, or had too few days of prices."
