"""Backtests every combination of some settings, and says whether the best one's lead is more than luck."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property, partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from bot.adapters.cores import Advance, count_cores, map_on_cores
from bot.app import engines
from bot.app.backtests import CostEstimate, ModelBacktest
from bot.app.ideas import Idea
from bot.app.profiles import policy_home
from bot.app.scope import read_scope
from bot.app.variants import Runner, VariantRun
from bot.core.errors import BadInput
from bot.core.policy import Profile
from bot.core.ports import Progress
from bot.core.text import CUT, counted, shorten, shown
from bot.ledger.history import collector_paused
from bot.reports.blocks import Block
from bot.reports.comparison import LABEL_CHARS, Comparison, Variant, comparison_blocks, judge, listed
from bot.reports.notebook import MOST_LINES, Displayed, Plot
from bot.simulation.results import MORE_CUTS, Summary
from bot.simulation.saving import MARKER, MARKER_TEXT, check_out

MOST_VARIANTS, MOST_NOTES = 5000, 12
UNCHANGED = "default"  # As a value, it leaves the setting as the profile has it.
BOTH_MODELS = {"model", "agents.model"}
_FOR_MODELS = {"prompts", "depth", "rounds", "max_output_tokens", "models", "budget"}


@dataclass(frozen=True, repr=False)
class CompareResult(Displayed):
    summary: dict[str, Any]  # What `compare --json` prints.
    variants: list[dict[str, Any]]  # Rows for a data frame, with a column for each setting.
    comparison: Comparison = field(compare=False)  # The same results, typed.

    @cached_property
    def equity(self) -> list[dict[str, Any]]:
        """One row for each close, with a column for each variant's number."""
        names = ["date", *(str(each.number) for each in self.comparison.variants)]
        closes = zip(self.comparison.days, self.comparison.curves.T[1:], strict=True)
        return [dict(zip(names, (day, *values.tolist()), strict=True)) for day, values in closes]

    def _blocks(self) -> list[Block]:
        return comparison_blocks(self.comparison)

    def _plot(self) -> Plot:
        found = self.comparison
        best = found.ranked()[: MOST_LINES - 1]
        curves = {found.name_of(each.number): found.curves[each.number - 1] for each in best}
        curves[found.benchmark] = found.benchmark_curve
        lines = {name: list(zip(found.days, curve[1:].tolist(), strict=False)) for name, curve in curves.items()}
        return Plot("Equity" if len(best) == len(found.variants) else f"Equity of the best {len(best)}", lines)


class _Trial(NamedTuple):
    settings: dict[str, object]  # Only those that vary.
    profile: Profile
    has_model: bool


def compare(
    data: str | Path,
    profile: str | None = None,
    *,
    vary: Mapping[str, Iterable[object]],
    settings: Mapping[str, object] | None = None,
    strategy: object = None,
    desk: str | Path | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    out: str | Path | None = None,
    symbols: Sequence[str] | None = None,
    cash: float | Decimal | None = None,
    benchmark: str | None = None,
    with_model: bool = False,
    cores: int | None = None,
    confirm: Callable[[CostEstimate], None] = lambda _: None,
    progress: Progress = lambda *_: nullcontext(lambda: None),
) -> CompareResult:
    """Backtests every combination in `vary`, such as `{"limits.trailing_stop_pct": [8, 10, 12]}`.

    The other arguments are those of `backtest`, and `settings` holds for every variant. `out` gets a page of charts
    and two CSV files. The heuristic's variants run on `cores` cores, by default all, unless `strategy` is an object.
    """
    folder, home, (idea, fixed) = (
        Path(out).expanduser() if out else None,
        policy_home(desk),
        Idea.of(strategy, settings),
    )
    if cores is not None and cores < 1:
        raise BadInput(f"The number of cores must be at least 1, not {cores}. Leave it out to use them all.")
    if idea.is_given and "agents.strategy" in vary:
        raise BadInput("A strategy was given, so agents.strategy cannot also vary.")
    trials = _trials(idea.profile(home, profile), vary, fixed, with_model)
    # A broken file or a wrong parameter is reported before any work.
    codes = {each.agents.strategy: idea.strategy(each, home) for each in _one_for_each_strategy(trials)}
    for trial in trials:
        codes[trial.profile.agents.strategy].with_params(trial.profile.file.params)
    if folder:
        check_out(folder, [], is_comparison=True)
    first = trials[0].profile
    with collector_paused():
        runner = Runner(
            read_scope(data, home, first, codes.values(), start, end, symbols, cash, benchmark, progress),
            first,
            home,
            idea,
        )
        paid = [trial.profile for trial in trials if trial.has_model]
        free = [trial for trial in trials if not trial.has_model]
        if tests := [runner.with_model(desk, each) for each in paid]:
            for test in tests:
                test.endpoint.key()  # A missing key fails before the question is asked.
            confirm(_estimate(tests))
        cores = 1 if idea.given is not None else cores or count_cores()
        done, outcomes = [], []
        if free:
            bar = progress(f"Trading {len(free):,} variants", len(free))
            done = map_on_cores(partial(_run, runner), free, cores, bar)
        if paid:
            days = len(paid) * len(tests[0].test.sessions)
            with progress(f"Trading {len(paid)} variants with a model", days) as advance:
                outcomes = [runner.pay(desk, each, advance) for each in paid]  # They go in turn, as they share a quota.
        by_heuristic, by_model = iter(done), (run for run, _ in outcomes)
        runs = [next(by_model if trial.has_model else by_heuristic) for trial in trials]
        comparison = _comparison(trials, runs)
        del runs, done, by_heuristic  # The comparison has its own copy of their curves.
        judge(comparison, first.market.days_a_year)
        if folder:
            _save(comparison, folder)
    return _result(comparison, {**_spent([outcome for _, outcome in outcomes]), "out": folder and str(folder)})


def _run(runner: Runner, trial: _Trial, advance: Advance) -> VariantRun:
    """A strategy may fail for only one of thousands of variants, so its error says which."""
    try:
        return runner(trial.profile, advance)
    except BadInput as error:
        if not error.problems:
            raise
        values = ", ".join(f"{key}={shorten(str(value), LABEL_CHARS)}" for key, value in trial.settings.items())
        raise BadInput(replace(each, cause=f"with {values}, {each.cause}") for each in error.problems) from None


def estimate_cost(
    data: str | Path,
    profile: str | None,
    *,
    strategy: object,
    vary: Mapping[str, Iterable[object]],
    settings: Mapping[str, object],
    desk: Path | None,
    **scope: Any,
) -> CostEstimate:
    """The most that the same comparison could cost with a model. `scope` has the rest of `read_scope`'s."""
    home, (idea, fixed) = policy_home(desk), Idea.of(strategy, settings)
    chosen = idea.profile(home, profile)
    paid = [trial for trial in _trials(chosen, vary, fixed, with_model=True) if trial.has_model]
    codes = [idea.strategy(each, home) for each in _one_for_each_strategy(paid)] or [idea.strategy(chosen, home)]
    runner = Runner(read_scope(data, home, chosen, codes, **scope), chosen, home, idea)
    return _estimate([runner.with_model(desk, trial.profile) for trial in paid])


def _one_for_each_strategy(trials: list[_Trial]) -> Iterable[Profile]:
    return {trial.profile.agents.strategy: trial.profile for trial in trials}.values()


def _trials(
    profile: Profile, vary: Mapping[str, Iterable[object]], fixed: dict[str, object], with_model: bool
) -> list[_Trial]:
    """Every combination, the last key changing fastest."""
    grid = {key: _values(key, values, fixed) for key, values in vary.items()}
    if not 2 <= (count := prod(map(len, grid.values()))) <= MOST_VARIANTS:
        raise BadInput(f"A comparison takes from 2 to {MOST_VARIANTS:,} variants, and these values make {count:,}.")
    trials = []
    for values in product(*grid.values()):
        varied, settings = dict(zip(grid, values, strict=True)), dict(fixed)
        for key, value in varied.items():
            if value != UNCHANGED:
                keys = ("agents.quick_model", "agents.deep_model") if key in BOTH_MODELS else (key,)
                settings |= dict.fromkeys(keys, value)
        is_heuristic = settings.get("agents.provider") == "heuristic"
        has_model = not is_heuristic and (with_model or engines.names_a_model(settings))
        chosen = engines.adjusted(profile, settings)
        trials.append(_Trial({key: _as_read(chosen, key, value) for key, value in varied.items()}, chosen, has_model))
    for key in grid:
        values_read = (trial.settings[key] for trial in trials)
        if len({each if type(each) in (int, float) else repr(each) for each in values_read}) < len(grid[key]):
            raise BadInput(f"{key} is given the same value twice.")
        if key.startswith("agents.") and key.split(".")[1] in _FOR_MODELS and not any(t.has_model for t in trials):
            raise BadInput(f"{key} matters only to a model, and these variants use the heuristic. Ask for a model.")
    return trials


def _values(key: str, values: Iterable[object], fixed: Mapping[str, object]) -> list[object]:
    if key not in BOTH_MODELS and not key.startswith(("limits.", "agents.", "params.")):
        raise BadInput(f"{shown(key)} cannot be varied. Name a setting such as limits.trailing_stop_pct.")
    if key in fixed:
        raise BadInput(f"{key} is both set and varied.")
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise BadInput(f"The values of {key} must be a list, such as [8, 10, 12].")
    # One more than the most is enough to refuse an endless series.
    return [value for _, value in zip(range(MOST_VARIANTS + 1), values, strict=False)]


def _as_read(profile: Profile, key: str, value: object) -> object:
    """A number as the profile read it, so that `8`, `"8"` and `"8%"` are one value."""
    table, _, name = key.partition(".")
    read = getattr(getattr(profile, table, None), name, None)
    if table == "params" and value != UNCHANGED:
        with suppress(ValueError):
            return json.loads(value) if isinstance(value, str) else json.loads(json.dumps(value, default=float))
    if value == UNCHANGED or isinstance(read, bool) or not isinstance(read, int | float | Decimal):
        return value if isinstance(value, str | bool | list) else str(value)
    if name.endswith("_pct") and 0 < read < 1:  # Bare, it could not be given back as a setting: is 0.5 a half?
        return f"{float(read)}%"
    return int(read) if read == int(read) else float(read)


def _estimate(tests: list[ModelBacktest]) -> CostEstimate:
    costs = [test.estimate() for test in tests]
    calls, tokens = sum(cost.calls for cost in costs), sum(cost.tokens for cost in costs)
    usd = sum((cost.cost_usd for cost in costs), Decimal(0))
    total = (
        f"Estimate for {len(tests)} of the variants: up to {calls:,} calls, {tokens:,} tokens and ${usd:,.2f} at list "
        "prices. They share their evidence and the cache, so a question that two of them ask is paid for once."
    )
    return CostEstimate(calls, tokens, usd, [total, *dict.fromkeys(note for cost in costs for note in cost.notes[1:])])


def _spent(outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    if not outcomes:
        return {}
    spent = {name: sum(each["spent"][name] for each in outcomes) for name in outcomes[0]["spent"]}
    return {"contaminated": any(each["contaminated"] for each in outcomes), "spent": spent}


def _comparison(trials: list[_Trial], runs: list[VariantRun]) -> Comparison:
    first, days, _, benchmark = runs[0]
    if not days:
        raise BadInput("The folder has no prices for any of these days.")
    if any(len(run.equity) != len(days) + 1 for run in runs):
        raise BadInput(f"The variants' symbols have prices on different days. Add prices for {first.benchmark}.")
    variants, said_by = [], dict[str, list[int]]()
    for number, (trial, (own, *_)) in enumerate(zip(trials, runs, strict=True), 1):
        variants.append(Variant(number, trial.settings, own.final_equity, own.engine, own.strategy, **own.figures()))
        for note in dict.fromkeys((*(f"Rule off: {rule}." for rule in own.rules_off), *own.notes, *_halts(own))):
            if not note.startswith((CUT, MORE_CUTS)):  # Each variant's own backtest tells of its cuts.
                said_by.setdefault(note, []).append(number)
    warnings = [note for note in said_by if note.startswith("Contaminated:")]
    return Comparison(
        profile=first.profile,
        label=first.label,
        keys=list(trials[0].settings),
        variants=variants,
        days=days,
        curves=np.array([run.equity for run in runs]),
        benchmark=first.benchmark,
        benchmark_curve=benchmark,
        benchmark_figures=first.benchmark_figures if len(benchmark) else None,
        warnings=_notes({note: said_by.pop(note) for note in warnings}, len(trials)),
        notes=_notes(said_by, len(trials)),
    )


def _notes(said_by: dict[str, list[int]], variants: int) -> list[str]:
    """First the notes that hold for every variant, and then a few of the others, each with its variants' numbers."""
    common = [note for note, numbers in said_by.items() if len(numbers) == variants]
    others = [f"{listed(numbers, 'and')}: {note}" for note, numbers in said_by.items() if len(numbers) < variants]
    if left_out := others[MOST_NOTES:]:
        others[MOST_NOTES:] = [f"The variants' own backtests have {counted(len(left_out), 'more note')}."]
    return common + others


def _halts(summary: Summary) -> list[str]:
    """A variant that sits in cash after one fall says little of its settings."""
    is_often = summary.held_back.get("DRAWDOWN_BREAKER", 0) > summary.trading_days / 20
    return ["The drawdown breaker stopped all buying on over 5% of the days."] if is_often else []


def _save(comparison: Comparison, folder: Path) -> None:
    from bot.reports.site.comparison import render_comparison

    folder.mkdir(parents=True, exist_ok=True)
    for name, parts in {MARKER: [MARKER_TEXT], **render_comparison(comparison)}.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)


def _result(comparison: Comparison, more: dict[str, Any]) -> CompareResult:
    whole, days = asdict(comparison), comparison.days
    for name in ("days", "curves", "benchmark_curve", "walk_forward_curves"):
        del whole[name]
    span = {"first_day": days[0], "last_day": days[-1], "trading_days": len(days)}
    summary = msgspec.json.decode(msgspec.json.encode({"status": "ok", **span, **whole, **more}))
    rows = [{"number": each["number"], **each["settings"], **each} for each in summary["variants"]]
    for row in rows:
        del row["settings"]
    return CompareResult(summary, rows, comparison)
