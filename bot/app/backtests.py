"""Runs a backtest, and saves the results."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from bot.adapters.brokers.local import STARTING_CASH
from bot.adapters.cores import can_fork
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import save_profile
from bot.app import engines
from bot.app.profiles import count_profiles, find_profile, parse_day, policy_home
from bot.app.strategies import desk_strategy
from bot.core.errors import BadInput, BullpenError
from bot.core.events import Researched
from bot.core.market import STOCKS, Market, canonical_symbol
from bot.core.money import cents
from bot.core.policy import Profile
from bot.core.ports import Progress
from bot.core.text import counted
from bot.ledger.history import collector_paused
from bot.reports.tables import Tables
from bot.research.engine import Engine
from bot.research.strategies.strategy import Strategy, strategy_of
from bot.routines.desk import Desk
from bot.simulation.backtest import Backtest, DateRange
from bot.simulation.recorder import recording
from bot.simulation.results import Summary, check_out, save_desk, save_tables, summarise

if TYPE_CHECKING:
    from bot.reports.scoreboard import Scoreboard


PROMPT_TOKENS, REASONING_TOKENS = 1500, 300  # A generous prompt, and the reasoning of a model at low effort.
MOST_CASH, MOST_PICKERS = 10**12, 1000


@dataclass(frozen=True, repr=False)
class BacktestResult(Tables):
    figures: Summary  # The typed core of `summary`.
    scoreboard: Scoreboard | None  # Only with `shadows`.
    warnings: list[str]


@dataclass(frozen=True)
class Scope:
    """The prices, days, symbols and cash of a backtest."""

    dataset: Dataset
    span: DateRange
    symbols: list[str] | None
    cash: Decimal

    def backtest(self, profile: Profile, strategy: Strategy, **more: Any) -> Backtest:
        return Backtest(self.dataset, profile, self.span, self.symbols, self.cash, strategy=strategy, **more)


class CostEstimate(msgspec.Struct, frozen=True):
    calls: int
    tokens: int
    cost_usd: Decimal
    notes: list[str]


def backtest(
    data: str | Path,
    profile: str = "cautious",
    *,
    settings: Mapping[str, object] | None = None,
    strategy: object = None,
    desk: str | Path | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    out: str | Path | None = None,
    symbols: Sequence[str] | None = None,
    cash: float | Decimal = STARTING_CASH,
    shadows: int = 0,
    with_model: bool = False,
    confirm: Callable[[CostEstimate], None] = lambda _: None,
    progress: Progress = lambda *_: nullcontext(lambda: None),
    frees_memory: bool = True,  # It takes time, which a process that is about to end can save.
) -> BacktestResult:
    """Runs the real routines, gateway and ledger on the prices in the folder `data`.

    `settings` overrides the profile, as in `{"limits.trailing_stop_pct": 12}`. `desk` holds the policy: by default
    this folder if it is a desk, and else the shipped one. `shadows` is a number of random pickers to rank the result
    among. The heuristic does the research, unless `with_model` is true or `settings` names a model; `confirm` then
    gets the cost first, and may raise to stop. Nothing is written without `out`, except a model's cached answers.

    `strategy` takes the place of the profile's: a name, or an object with `scores(market)` or `weights(market, book)`.
    """
    folder, home, settings = Path(out).expanduser() if out else None, policy_home(desk), dict(settings or {})
    if not 0 <= shadows <= MOST_PICKERS:
        raise BadInput(f"The number of random pickers must be from 0 to {MOST_PICKERS}.")
    if isinstance(strategy, str):
        settings["agents.strategy"], strategy = strategy, None
    chosen = engines.adjusted(find_profile(home, profile), settings)
    if folder:
        check_out(folder, [chosen.name])
    with collector_paused():
        code = choose_strategy(strategy, chosen, home)
        make = partial(read_scope(data, home, chosen.market, start, end, symbols, cash).backtest, chosen, code)
        paid = ModelBacktest(desk, chosen, make) if with_model or engines.names_a_model(settings) else None
        if paid:
            paid.endpoint.key()  # A missing key fails before the question is asked.
            confirm(paid.estimate())
        # Shadow books and models read the record as it is made, and a market that never shuts has no quiet close.
        if folder and not (paid or shadows) and chosen.market is STOCKS and can_fork():
            with recording(make, folder, home / "policy") as (test, on_day):
                _trade(test, progress, on_day)
            board = None
        else:
            test = paid.test if paid else make()
            _trade(test, progress, paid.end_day if paid else lambda: None)
            board = next(iter(score_backtests([test], shadows, home, progress)), None)
            if folder:
                save_desk(test, folder, home / "policy")
                save_tables(test, folder)
        if folder and settings and folder.resolve() != home.resolve():
            save_profile(folder, chosen)
        figures, (spent, warnings) = summarise(test), paid.outcome() if paid else ({}, [])
        more = {**spent, "verdict": board and board.verdict, "out": folder and str(folder)}
        summary = msgspec.json.decode(msgspec.json.encode({"status": "ok", **msgspec.structs.asdict(figures), **more}))
        entries, zone = test.desk.ledger.recorded, test.desk.calendar.zone
        result = BacktestResult.of(summary, entries, zone, figures=figures, scoreboard=board, warnings=warnings)
        oldest = 2 if paid else 0  # Only a model's backtest collects as it goes, which moves objects on a generation.
        del make, paid, test, entries
        if frees_memory:
            gc.collect(oldest)  # A desk and its adapters refer to each other, so nothing else frees them.
    return result


def _trade(test: Backtest, progress: Progress, on_day: Callable[[], None]) -> None:
    with progress(f"Trading {test.desk.profile.name}", len(test.sessions)) as advance:

        def end_day() -> None:
            on_day()
            advance()

        test.run(end_day)


def estimate_cost(
    data: Path, profile: str, *, settings: Mapping[str, object], desk: Path | None, **scope: Any
) -> CostEstimate:
    """The most that the same backtest could cost with a model. `scope` is its start, end, symbols and cash."""
    chosen = engines.adjusted(find_profile(policy_home(desk), profile), settings)
    strategy = choose_strategy(None, chosen, policy_home(desk))
    make = partial(read_scope(data, policy_home(desk), chosen.market, **scope).backtest, chosen, strategy)
    return ModelBacktest(desk, chosen, make).estimate()


def choose_strategy(given: object, profile: Profile, home: Path) -> Strategy:
    if given is not None:
        return strategy_of(given)
    return desk_strategy(home, profile.agents.strategy, own_process=False)


def read_scope(
    data: str | Path,
    home: Path,
    market: Market,
    start: date | str | None,
    end: date | str | None,
    symbols: Sequence[str] | None,
    cash: float | Decimal,
) -> Scope:
    """Checks the arguments and reads the prices."""
    span, amount = DateRange(parse_day(start), parse_day(end)), Decimal(str(cash))
    if not amount.is_finite() or not 0 < amount <= MOST_CASH or amount != cents(amount):
        raise BadInput(f"The cash, {cash}, is not a whole number of cents above 0 and up to {MOST_CASH:,}.")
    listed = symbols.split(",") if isinstance(symbols, str) else () if symbols is None else symbols
    wanted = list(dict.fromkeys(map(canonical_symbol, listed)))
    dataset = load_dataset(Path(data).expanduser(), [*wanted, market.benchmark] if wanted else None, home)
    if missing := [symbol for symbol in wanted if symbol not in dataset.bars]:
        raise BadInput(f"{data} has no prices for {', '.join(missing)}.")
    return Scope(dataset, span, wanted or None, amount)


def score_backtests(tests: list[Backtest], pickers: int, home: Path, progress: Progress) -> list[Scoreboard]:
    if not pickers:
        return []
    from bot.simulation.shadows.advance import score_backtest

    with progress("Running the shadow books", sum(len(test.sessions) for test in tests)) as advance:
        return [score_backtest(test, pickers, count_profiles(home), advance) for test in tests]


class ModelBacktest:
    """A backtest whose research is a model's: what it could cost, and stopping when the money or the quota does."""

    def __init__(self, desk: str | Path | None, profile: Profile, make: Callable[..., Backtest]) -> None:
        endpoint = engines.endpoint_of(profile.agents, wants_model=True)
        if endpoint is None:
            raise BadInput(f"The provider of {profile.name} is {profile.agents.provider}. Name a model's provider.")
        self.endpoint = endpoint
        self.test = make(engine=self._engine)
        self._contamination = engines.contamination(endpoint, self.test.sessions[0].day)
        self._models = engines.open_models(Path(desk or ".").expanduser(), profile, endpoint, private=True)

    def _engine(self, desk: Desk) -> Engine:
        return engines.model_engine(self._models, desk.profile, [self._contamination])

    def estimate(self) -> CostEstimate:
        """For a full shortlist on every day, with nothing in the cache."""
        from bot.research.model_prompts import ROWS, calls_a_run

        desk, endpoint, days = self.test.desk, self.endpoint, len(self.test.sessions)
        settings = engines.settings_in_force(desk.profile, endpoint)
        calls, usd, tokens = 0, Decimal(0), dict.fromkeys(endpoint.models, 0)
        for role, count in calls_a_run(settings, min(settings.shortlist, len(desk.universe.instruments))).items():
            model, answer = endpoint.tiers[ROWS[role].tier], ROWS[role].answer_tokens + REASONING_TOKENS
            calls += days * count
            tokens[model] += days * count * (PROMPT_TOKENS + answer)
            usd += days * count * endpoint.models[model].cost(PROMPT_TOKENS, answer)
        total, budget = sum(tokens.values()), settings.budget
        lines = [
            f"Estimate for {endpoint.name}: up to {calls:,} calls, {total:,} tokens and ${usd:,.2f} at list prices. "
            "Answers in the cache are free, and most days have less to research.",
            f"It stops at the day's budget of {budget.day_tokens:,} tokens or ${budget.day_usd}, and can be resumed.",
            engines.unpriced(endpoint),
        ]
        if endpoint.quota and (needed := ceil(max(tokens.values()) / endpoint.quota.tokens_a_day)) > 1:
            lines.append(f"That is up to {needed} days of the free tier's quota, which a live desk needs too.")
        return CostEstimate(calls, total, round(usd, 2), list(filter(None, (*lines, self._contamination))))

    def end_day(self) -> None:
        """Going on without research would give a result that looks like the model's, and is not."""
        gc.collect(1)  # A backtest turns the collector off, and the SDKs make cycles. Older objects are mostly in use.
        if reason := self._models.stopped:
            resume = "The answers so far are kept: the same command goes on from them."
            raise BullpenError(f"Stopped on {self.test.desk.today()}: {reason.rstrip('.')}. {resume}")

    def outcome(self) -> tuple[dict[str, Any], list[str]]:
        sent = self._models.sent
        tokens, usd = sum(call.tokens for call in sent), sum((call.cost_usd for call in sent), Decimal(0))
        events = (entry.event for entry in self.test.desk.ledger.recorded)
        failed = sum(isinstance(event, Researched) and bool(event.failures) for event in events)
        warnings = [
            f"A role gave no valid answer in {counted(failed, 'packet')}." if failed else "",
            self._contamination,
        ]
        data = {
            "contaminated": bool(self._contamination),
            "packets_with_failures": failed,
            "spent": {"calls": len(sent), "tokens": tokens, "cost_usd": round(usd, 6)},
        }
        return data, list(filter(None, warnings))
