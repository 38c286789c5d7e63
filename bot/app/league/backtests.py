"""Runs the league's rounds on a data folder."""

import gc
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from datetime import date, timedelta
from decimal import Decimal
from math import ceil
from pathlib import Path

from msgspec import Struct

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed, universe_of
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.league import LEAGUE, has_league, load_entrants, load_stocks
from bot.adapters.files.policy import TEMPLATE
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.memory import MemoryStore
from bot.app import engines
from bot.app.league.entrants import ModelEntrant, ask_all, strategies_of
from bot.app.prices import PriceNeeds, is_yahoo, open_dataset, refuse_foreign
from bot.app.profiles import policy_home, require_desk
from bot.app.scope import after_warm_up
from bot.core.calendar import DAY
from bot.core.errors import BadInput, BullpenError, StrategyFailed
from bot.core.league import LEAGUE_FOLDER, Entrant
from bot.core.market import STOCKS
from bot.core.paths import CONTROL_PATH
from bot.core.ports import Progress
from bot.core.text import counted, shown, suggest
from bot.league.record import LeagueRecord, Round, has_real_rounds
from bot.league.rounds import RoundDraft, RoundMaker, settle_rounds
from bot.league.schedule import CALENDAR, first_session, following, round_days
from bot.league.scoring import MIN_STOCKS
from bot.league.table import LeagueTable, league_table
from bot.ledger.history import collector_paused
from bot.research.strategies.declared import DEFAULT_HISTORY
from bot.research.strategies.strategy import Strategy
from bot.simulation.market import DateRange
from bot.simulation.saving import MARKER, MARKER_TEXT, check_out

MADE_BEFORE_OPEN = timedelta(hours=1)


class LeagueBacktest(Struct, frozen=True):
    table: LeagueTable
    notes: list[str]


def backtest_league(
    data: str | Path | Dataset,
    out: Path | None = None,
    *,
    desk: Path | None = None,
    start: date | None = None,
    end: date | None = None,
    only: Collection[str] = (),
    with_model: bool = False,
    masked: bool = True,
    confirm: Callable[[list[str]], None] = lambda _: None,
    progress: Progress = lambda *_: nullcontext(lambda: None),
) -> LeagueBacktest:
    """Uses the entrants of `desk`, or else the shipped ones. The stocks are the folder's, or at Yahoo league.csv's.

    `confirm` is told what the models will cost before any is asked, and may raise to stop. `out` becomes a desk.
    """
    if desk:
        require_desk(desk)
    home = policy_home(desk)
    listed = load_entrants(home if has_league(home) else TEMPLATE)
    unasked = [] if with_model or only else _shipped_models(listed)
    entrants = {name: each for name, each in _chosen(listed, only).items() if name not in unasked}
    if out:
        _check_out(out)
    strategies = strategies_of(home, entrants, own_process=False)
    if problems := [p for each in strategies.values() if isinstance(each, StrategyFailed) for p in each.problems]:
        raise BadInput(problems)
    model_entrants, notes = _models_that_can_answer(home, entrants)
    if unasked:
        notes.append(f"The shipped models, {' and '.join(unasked)}, join a backtest only on request: see its help.")
    if not (strategies or model_entrants):
        raise BadInput(" ".join([*notes, f"No entrant can take part. Add one to {LEAGUE}."]))
    with collector_paused():
        loaded = [each for each in strategies.values() if isinstance(each, Strategy)]
        declared = [each.declared for each in loaded]
        watched = {symbol for each in declared for symbol in each.watch}
        named = [symbol for each in declared for symbol in each.symbols or ()]
        if isinstance(dataset := data, str | Path):
            history_days = max((each.days for each in declared), default=DEFAULT_HISTORY)
            needs = PriceNeeds(named if is_yahoo(data) else (), True, watched, None, start, end, history_days)
            listed_stocks = load_stocks(home if has_league(home) else TEMPLATE) if is_yahoo(data) else None
            dataset = open_dataset(dataset, home, STOCKS, needs, progress, listed_stocks)
        refuse_foreign(dataset.bars, "The league")
        if loaded:
            span, warm_up = after_warm_up(DateRange(start, end), dataset, STOCKS, loaded, (), has_roles=False)
            start, notes = span.first, notes + warm_up
        days, last = _days(dataset, start, end)
        clock, store = SimulatedClock(CALENDAR.at(days[0])), MemoryStore()
        feed, record = RecordedFeed(dataset, clock, CALENDAR, last), LeagueRecord(store)
        # The benchmark is ranked only if a strategy names it in SYMBOLS.
        stocks = {*universe_of(dataset, CALENDAR).instruments, *named}
        maker = RoundMaker(feed, universe_of(dataset, CALENDAR, stocks), days[0])

        def draft_of(day: date) -> RoundDraft | None:
            clock.moment = first_session(day).opens - MADE_BEFORE_OPEN
            draft = maker.draft(day, strategies, record.rounds)
            if draft and model_entrants:
                maker.add_evidence(draft, clock, masked=masked)
            return draft

        if paid := [each for each in model_entrants if each.endpoint]:
            clock.moment = CALENDAR.at(days[-1])
            if sample := maker.draft(days[-1], {}, ()):
                maker.add_evidence(sample, clock, masked=masked)
                confirm([*_costs(paid, sample, len(days)), *_contamination(paid, days[0])])
        with progress("Running the league", len(days)) as advance:
            for day in days:
                if draft := draft_of(day):
                    if model_entrants:
                        _ask(desk or Path(), draft, model_entrants)
                    label = "contaminated" if _contamination(paid, day) else dataset.label
                    record.add_round(draft.sealed(clock.moment, label))
                advance()
        if not record.rounds:
            raise BadInput(
                f"No round could be made. One needs {MIN_STOCKS} stocks with a price in the session before it."
            )
        settle_rounds(record, feed, [day for day in days if following(day).day <= last])
        if out:
            _save(store, home, out)
        notes += [*_failures(record.rounds), *_contamination(paid, days[0]), *dataset.notes]
        return LeagueBacktest(league_table(record.rounds, record.results), notes)


def _chosen(entrants: dict[str, Entrant], only: Collection[str]) -> dict[str, Entrant]:
    for name in only:
        if name not in entrants:
            raise BadInput(f"{LEAGUE} has no entrant {shown(name)}. {suggest(name, entrants)}")
    return {name: each for name, each in entrants.items() if not only or name in only}


def _models_that_can_answer(home: Path, entrants: dict[str, Entrant]) -> tuple[list[ModelEntrant], list[str]]:
    """The models and debates that can be asked, and a note on why each of the others is left out."""
    ready, notes = [], []
    for name in (name for name, each in entrants.items() if not each.strategy):
        try:
            model = ModelEntrant(home, name, entrants[name])
            obstacle = model.missing_key
        except BadInput as error:
            obstacle = str(error)
        if obstacle:
            notes.append(f"{name} is left out. {obstacle}")
        else:
            ready.append(model)
    return ready, notes


def _shipped_models(entrants: dict[str, Entrant]) -> list[str]:
    """The shipped models, if the owner has left them unedited. A backtest must not spend their quota unasked."""
    shipped = {name: each for name, each in load_entrants(TEMPLATE).items() if not each.strategy}
    return list(shipped) if all(entrants.get(name) == each for name, each in shipped.items()) else []


def _failures(rounds: Sequence[Round]) -> list[str]:
    """A note for each entrant that had errors, with the day of the last, which the table does not give."""
    errors: dict[str, list[str]] = {}
    for made in rounds:
        for each in (each for each in made.forecasts if each.error):
            errors.setdefault(each.name, []).append(f"{made.day}: {each.error}")
    total = counted(len(rounds), "round")
    return [f"{name} had an error in {len(its)} of {total}, last on {its[-1]}" for name, its in errors.items()]


def _days(dataset: Dataset, start: date | None, end: date | None) -> tuple[list[date], date]:
    """The day of each round, and the last day whose prices are used."""
    starts = date.fromordinal(min(int(bars.days[0]) for bars in dataset.bars.values()))
    ends = date.fromordinal(max(int(bars.days[-1]) for bars in dataset.bars.values()))
    first, last = max(start or starts, starts + DAY), min(end or ends, ends)
    if first > last or not (days := list(round_days(first, last))):
        raise BadInput(
            f"No week starts from {start or starts} to {end or ends}. The prices run from {starts} to {ends}."
        )
    return days, last


def _costs(paid: Sequence[ModelEntrant], sample: RoundDraft, rounds: int) -> list[str]:
    lines = []
    for each in paid:
        assert each.endpoint
        calls, tokens, usd = each.estimate(sample)
        lines.append(
            f"Estimate for {each.name} ({each.endpoint.name}), over {counted(rounds, 'round')}: up to "
            f"{calls * rounds:,} calls, {tokens * rounds:,} tokens and ${usd * Decimal(rounds):,.2f} at list prices."
        )
        if (quota := each.endpoint.quota) and (needed := ceil(tokens * rounds / quota.tokens_a_day)) > 1:
            lines.append(f"That is up to {needed} days of the free tier's quota, which a live desk needs too.")
        lines += filter(None, [engines.unpriced(each.endpoint)])
    return [*lines, "Answers in the cache are free. It stops at the day's budget or quota, and can be resumed."]


def _contamination(paid: Sequence[ModelEntrant], day: date) -> list[str]:
    found = (engines.contamination(each.endpoint, day) for each in paid if each.endpoint)
    return list(dict.fromkeys(filter(None, found)))


def _ask(root: Path, draft: RoundDraft, model_entrants: Sequence[ModelEntrant]) -> None:
    """Stops the backtest when a budget is spent, since unanswered rounds would misrepresent the model."""
    ask_all(root, draft, model_entrants, private=True)
    gc.collect(1)  # Automatic collection is off during a backtest, and the SDKs leave reference cycles.
    for each in model_entrants:
        if each.stopped and not each.missing_model:
            resume = "The answers so far are kept: the same command goes on from them."
            raise BullpenError(f"Stopped on {draft.day}, at {each.name}: {each.stopped.rstrip('.')}. {resume}")


def _check_out(out: Path) -> None:
    check_out(out, [])
    if has_real_rounds(FolderStore(out)):
        raise BadInput(f"{out} holds a real league. Name another folder.")


def _save(store: MemoryStore, home: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).write_text(MARKER_TEXT, encoding="utf-8")
    if not (out / "policy").exists():
        shutil.copytree(home / "policy", out / "policy", copy_function=shutil.copyfile)
    elif home.resolve() != out.resolve():  # Only league.toml is replaced, to keep an earlier backtest's profiles.
        shutil.copyfile((home if has_league(home) else TEMPLATE) / LEAGUE, out / LEAGUE)
    if (out / LEAGUE_FOLDER).exists():
        shutil.rmtree(out / LEAGUE_FOLDER)
    if not (out / CONTROL_PATH).exists():
        store.write(CONTROL_PATH, b"STATUS: PAUSED\n")
    store.save(out)
