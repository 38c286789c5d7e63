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

from bot.adapters.cores import can_fork
from bot.adapters.files.policy import TEMPLATE
from bot.analytics.returns import daily_returns
from bot.app import engines
from bot.app.ideas import PORTFOLIO, Idea
from bot.app.profiles import count_profiles, find_profile, policy_home
from bot.app.records import saved_currency
from bot.app.scope import read_scope
from bot.core.errors import BadInput, BullpenError
from bot.core.events import Researched
from bot.core.policy import Profile
from bot.core.ports import Progress
from bot.core.text import counted
from bot.ledger.history import collector_paused
from bot.reports.blocks import Block
from bot.reports.tables import Tables
from bot.research.engine import Engine
from bot.routines.desk import Desk
from bot.simulation.backtest import Backtest
from bot.simulation.report import summary_blocks
from bot.simulation.results import AsWritten, Summary, Tally, summarise
from bot.simulation.saving import check_out, save_desk, save_tables, trade_and_save

if TYPE_CHECKING:
    from bot.reports.scoreboard import Scoreboard


PROMPT_TOKENS, REASONING_TOKENS = 1500, 300  # A generous prompt, and the reasoning of a model at low effort.
MOST_PICKERS = 1000


@dataclass(frozen=True, repr=False)
class BacktestResult(Tables):
    figures: Summary  # The typed core of `summary`.
    scoreboard: Scoreboard | None  # Only with `shadows`.
    warnings: list[str]
    opening_equity: float

    @property
    def returns(self) -> Any:
        """The daily returns as a pandas Series, which quantstats and empyrical take as it is. It needs pandas."""
        return self._returns("equity")

    @property
    def benchmark_returns(self) -> Any:
        return self._returns("benchmark")

    def _returns(self, column: str) -> Any:
        import pandas

        line, name = self.line(column), self.figures.benchmark if column == "benchmark" else self.figures.profile
        returns = daily_returns([self.opening_equity, *(value for _, value in line)])
        return pandas.Series(returns, pandas.to_datetime([day for day, _ in line]), float, name)

    def _blocks(self) -> list[Block]:
        verdict = [self.scoreboard.sentence] if self.scoreboard else []
        return [*summary_blocks([self.figures]), *verdict, *self.warnings]


class CostEstimate(msgspec.Struct, frozen=True):
    calls: int
    tokens: int
    cost_usd: Decimal
    notes: list[str]


def backtest(
    data: str | Path,
    profile: str | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    strategy: object = None,
    desk: str | Path | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    out: str | Path | None = None,
    symbols: Sequence[str] | None = None,
    cash: float | Decimal | None = None,
    benchmark: str | None = None,
    shadows: int = 0,
    with_model: bool = False,
    confirm: Callable[[CostEstimate], None] = lambda _: None,
    progress: Progress = lambda *_: nullcontext(lambda: None),
    only_summary: bool = False,  # A command that is about to end needs no tables, and need not free its memory.
) -> BacktestResult:
    """Trades the prices in the folder `data`, or "yahoo", by the same decisions and rules as a scheduled run.

    `strategy` takes the place of the profile's: a name, a file, or an object with `scores(market)` or
    `weights(market, book)`. `profile` is then by default `portfolio`, which holds what it says, and otherwise
    `cautious`. `settings` overrides the profile, as in `{"limits.trailing_stop_pct": 12}`. `desk` holds the policy: by
    default this folder if it is a desk, and else the shipped one. `shadows` is a number of random pickers to rank the
    result among. The heuristic does the research, unless `with_model` is true or `settings` names a model; `confirm`
    then gets the cost first, and may raise to stop. Nothing is written without `out`, except a model's cached answers.
    """
    folder, home = Path(out).expanduser() if out else None, policy_home(desk)
    if not 0 <= shadows <= MOST_PICKERS:
        raise BadInput(f"The number of random pickers must be from 0 to {MOST_PICKERS}.")
    idea, settings = Idea.of(strategy, settings)
    chosen = engines.adjusted(idea.profile(home, profile), settings)
    if folder:
        check_out(folder, [chosen.name])
    with collector_paused():
        code = idea.strategy(chosen, home)
        code.with_params(chosen.file.params)  # A wrong parameter is reported before any price is downloaded or read.
        scope = read_scope(data, home, chosen, [code], start, end, symbols, cash, benchmark, progress)
        if folder and (saved := saved_currency(folder, chosen.name)) and saved != scope.currency:
            raise BadInput(f"{folder} holds a backtest in {saved}. Choose another folder.")
        make = partial(scope.backtest, chosen, code)
        paid = ModelBacktest(desk, chosen, make) if with_model or engines.names_a_model(settings) else None
        if paid:
            paid.endpoint.key()  # A missing key fails before the question is asked.
            confirm(paid.estimate())
        test, last_hash, board = paid.test if paid else make(), None, None
        unlimited = _unlimited(chosen) if idea.is_given or test.trading.is_portfolio else None
        twin = unlimited and scope.backtest(unlimited, idea.own_copy().strategy(chosen, home))
        # Shadow books and models read the record as it is made, so no other process can keep it for them.
        with progress(f"Trading {chosen.name}", len(test.sessions)) as advance:
            if paid or shadows or (folder and not can_fork()):
                test.run(partial(paid.end_day, advance) if paid else advance)
            elif folder:
                last_hash = trade_and_save(test, advance, folder, home / "policy")
            else:
                test.trade(advance)
        board = next(iter(score_backtests([test], shadows, home, progress)), None)
        if folder and not last_hash:
            save_desk(test, folder, home / "policy")
            save_tables(test, folder)
        if folder and folder.resolve() != home.resolve():
            idea.save(folder, chosen, is_changed=bool(settings))
        tally, entries = Tally(test.account), test.account.ledger.recorded
        figures, (spent, warnings) = summarise(test, tally, last_hash), paid.outcome() if paid else ({}, [])
        if twin:
            figures.as_written = _as_written(twin, tally, progress)
        more = {
            **spent,
            "profile_by_default": not profile,
            "verdict": board and board.verdict,
            "out": folder and str(folder),
        }
        summary = msgspec.json.decode(msgspec.json.encode({"status": "ok", **figures.as_dict(), **more}))
        zone = test.market.calendar.zone
        typed = {"figures": figures, "scoreboard": board, "warnings": warnings, "opening_equity": float(scope.cash)}
        result = BacktestResult.of(summary, [] if only_summary else entries, zone, **typed)
        oldest = 2 if paid else 0  # Only a model's backtest collects as it goes, which moves objects on a generation.
        del make, paid, test, twin, entries, tally
        if not only_summary:
            gc.collect(oldest)  # A desk and its adapters refer to each other, so nothing else frees them.
    return result


def _unlimited(profile: Profile) -> Profile | None:
    """The shipped portfolio profile, on this one's market and parameters. None if this one already trades like it."""
    shipped = find_profile(TEMPLATE, PORTFOLIO)
    if (profile.limits, profile.agents.provider, profile.file.round_fills) == (shipped.limits, "none", False):
        return None
    file = shipped.file.model_copy(update={"market": profile.file.market, "params": profile.file.params})
    return Profile(PORTFOLIO, file, profile.agents.model_copy(update={"provider": "none"}))


def _as_written(twin: Backtest, limited: Tally, progress: Progress) -> AsWritten:
    with progress("Trading it as written", len(twin.sessions)) as advance:
        twin.trade(advance)
    own = summarise(twin, ledger_sha256="")
    return AsWritten(limited.days_bound(), **own.figures())


def estimate_cost(
    data: str | Path,
    profile: str | None,
    *,
    strategy: object,
    settings: Mapping[str, object],
    desk: Path | None,
    **scope: Any,
) -> CostEstimate:
    """The most that the same backtest could cost with a model. `scope` has the rest of `read_scope`'s."""
    home, (idea, settings) = policy_home(desk), Idea.of(strategy, settings)
    chosen = engines.adjusted(idea.profile(home, profile), settings)
    code = idea.strategy(chosen, home)
    make = partial(read_scope(data, home, chosen, [code], **scope).backtest, chosen, code)
    return ModelBacktest(desk, chosen, make).estimate()


def score_backtests(tests: list[Backtest], pickers: int, home: Path, progress: Progress) -> list[Scoreboard]:
    if not pickers:
        return []
    from bot.simulation.shadows.advance import score_backtest

    with progress("Running the shadow books", sum(len(test.sessions) for test in tests)) as advance:
        return [score_backtest(test, pickers, count_profiles(home, test.desk.profile.name), advance) for test in tests]


class ModelBacktest:
    """A backtest whose research is a model's: what it could cost, and stopping when the money or the quota does."""

    def __init__(self, desk: str | Path | None, profile: Profile, make: Callable[..., Backtest]) -> None:
        endpoint = engines.endpoint_of(profile.agents, wants_model=True)
        if endpoint is None:
            raise BadInput(f"The provider of {profile.name} is {profile.agents.provider}. Name a model's provider.")
        self.endpoint = endpoint
        self.test = make(engine=self._engine)
        if self.test.trading.is_portfolio:
            raise BadInput(f"{self.test.trading.strategy.name} gives weights, so no model would be asked about it.")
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

    def end_day(self, advance: Callable[[], object]) -> None:
        """Going on without research would give a result that looks like the model's, and is not."""
        gc.collect(1)  # A backtest turns the collector off, and the SDKs make cycles. Older objects are mostly in use.
        if reason := self._models.stopped:
            resume = "The answers so far are kept: the same command goes on from them."
            raise BullpenError(f"Stopped on {self.test.trading.today()}: {reason.rstrip('.')}. {resume}")
        advance()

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
