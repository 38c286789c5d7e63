"""The figures and the findings of a comparison, from its variants' equity curves."""

from collections.abc import Sequence
from datetime import date
from statistics import fmean

from msgspec import Struct

from bot.analytics.figures import Figures, figures_of
from bot.analytics.returns import Floats
from bot.analytics.selection import FEWEST_DAYS, LEVEL, BestLead, judge_lead, walk_forward
from bot.core.text import counted, one_line, shorten
from bot.reports.blocks import Block, Heading, Line, Table
from bot.reports.figures import MEASURES, measure_text, side_by_side
from bot.reports.journal import LABELS

LABEL_CHARS, MOST_NAMED, MOST_ROWS = 40, 6, 24
MAIN_MEASURES = ("return_pct", "cagr_pct", "sharpe", "max_drawdown_pct", "mean_exposure_pct")


class Variant(Figures):
    number: int  # The variants are numbered from 1, in the order of the grid.
    settings: dict[str, object]
    final_equity: float
    engine: str
    strategy: str


class Choice(Struct, frozen=True):
    """One year of a walk-forward."""

    year: int
    picked: int  # The variant that had the highest Sharpe ratio before that year.
    return_pct: float
    average_return_pct: float  # The mean return of all variants in that year.


class WalkForward(Struct, frozen=True):
    """The result of holding each year the best variant so far, and three baselines over the same days."""

    first_day: date
    choices: list[Choice]
    chosen: Figures
    hindsight: Figures  # The variant that was best over the whole comparison.
    average: Figures  # A portfolio of equal parts of all variants.
    benchmark: Figures | None


class Comparison(Struct):
    profile: str
    label: str
    keys: list[str]
    variants: list[Variant]
    days: list[date]
    curves: Floats  # By [variant, day]: the equity at the start, and then at each close.
    benchmark: str
    benchmark_curve: Floats  # Empty unless the benchmark has a price for every day.
    benchmark_figures: Figures | None
    notes: list[str]
    warnings: list[str] = []  # Warnings that a model may have been trained on these days.
    best: int = 1
    winner: int | None = None  # The number of the best variant, if its lead is more than luck.
    p_value: float | None = None
    close_rivals: list[int] = []
    walk_forward: WalkForward | None = None
    walk_forward_curves: list[Floats] = []  # The equity curves of `walk_forward`, in the order of its fields.
    headline: str = ""
    findings: list[str] = []

    def title(self) -> str:
        strategies = {each.strategy.partition(" ")[0] for each in self.variants}
        subject = f"of {strategies.pop()} " if len(strategies) == 1 else ""
        return f"{len(self.variants):,} variants {subject}under {self.profile}"

    def column_names(self) -> list[str]:
        """The varied keys without their prefix, such as `limits.`, unless two would then have the same name."""
        short = [key.partition(".")[2] or key for key in self.keys]
        return [name if short.count(name) == 1 else key for name, key in zip(short, self.keys, strict=True)]

    def values_of(self, variant: Variant) -> list[str]:
        return [shorten(one_line(str(variant.settings[key])), LABEL_CHARS) for key in self.keys]

    def name_of(self, number: int) -> str:
        pairs = zip(self.column_names(), self.values_of(self.variants[number - 1]), strict=True)
        return f"#{number} ({', '.join(f'{name} {value}' for name, value in pairs)})"

    def ranked(self) -> list[Variant]:
        return sorted(self.variants, key=lambda each: (each.number != self.best, -(each.sharpe or 0)))

    def groups(self, *keys: int) -> dict[tuple[str, ...], list[Variant]]:
        """Groups the variants by their values of the keys at these indexes, in the order of the grid."""
        found: dict[tuple[str, ...], list[Variant]] = {}
        for each in self.variants:
            found.setdefault(tuple(str(each.settings[self.keys[at]]) for at in keys), []).append(each)
        return found

    def walk_forward_names(self) -> list[str]:
        names = ["Walk-forward", f"Best in hindsight, #{self.best}", "Average variant", self.benchmark]
        return names[: len(self.walk_forward_curves)]

    def walk_forward_table(self) -> Table:
        walk = self.walk_forward
        assert walk
        accounts = filter(None, (walk.chosen, walk.hindsight, walk.average, walk.benchmark))
        return side_by_side(zip(self.walk_forward_names(), accounts, strict=True))


def mean_of(variants: Sequence[Variant], measure: str) -> float:
    return fmean([getattr(each, measure) or 0 for each in variants])


def judge(comparison: Comparison, days_a_year: int) -> None:
    """Fills in the best variant, the walk-forward and the findings."""
    curves = comparison.curves
    returns = curves[:, 1:] / curves[:, :-1]
    returns -= 1  # This is done in place, since a copy takes 100 MB for 5,000 variants of ten years.
    lead = judge_lead(returns)
    comparison.best, comparison.p_value = lead.best + 1, lead.p_value
    comparison.winner = comparison.best if lead.is_real else None
    comparison.close_rivals = [each + 1 for each in lead.close_rivals]
    if (curves == curves[0]).all():
        comparison.headline = "No difference"
        comparison.findings = ["Every variant had the same equity on every day, so these settings changed nothing."]
        return
    comparison.headline, comparison.findings = _on_lead(comparison, lead)
    _add_walk_forward(comparison, returns, days_a_year)
    comparison.findings += [*_on_benchmark(comparison), _on_walk_forward(comparison)]


def _add_walk_forward(comparison: Comparison, returns: Floats, days_a_year: int) -> None:
    days, curves = comparison.days, comparison.curves
    if not (walk := walk_forward(returns, days, days_a_year)):
        return
    choices = []
    for first, end, picked in walk.years:
        gains = 100 * (curves[:, end] / curves[:, first] - 1)
        own, average = round(float(gains[picked]), 4), round(float(gains.mean()), 4)
        choices.append(Choice(days[first].year, picked + 1, own, average))
    start = walk.years[0][0]
    average_curve = (1 / curves[:, start]) @ curves[:, start:]
    yardsticks = (curves[comparison.best - 1, start:], average_curve, comparison.benchmark_curve[start:])
    comparison.walk_forward_curves = [walk.growth, *(curve / curve[0] for curve in yardsticks if len(curve))]
    chosen, hindsight, mean, *benchmark = (figures_of(each, days_a_year) for each in comparison.walk_forward_curves)
    comparison.walk_forward = WalkForward(days[start], choices, chosen, hindsight, mean, next(iter(benchmark), None))


def _on_lead(comparison: Comparison, lead: BestLead) -> tuple[str, list[str]]:
    best = f"{comparison.name_of(comparison.best)} has the most return for its risk, by the Sharpe ratio."
    if lead.p_value is None:
        return "Too short to tell", [f"{best} It takes {FEWEST_DAYS} trading days to tell that from luck."]
    odds = "under 0.1%" if lead.p_value < 0.001 else f"{lead.p_value:.{0 if lead.p_value >= 0.1 else 1}%}"
    luck = (
        f"{best} Among {len(comparison.variants):,} variants of equal merit, luck would put one this far above their "
        f"average {odds} of the time. A lead counts as real at {LEVEL:.1%} or less."
    )
    if not lead.is_real:
        return "No real winner: the lead could be luck", [luck]
    rivals = [f"It is not clearly better than {listed(comparison.close_rivals, 'or')}."] if lead.close_rivals else []
    return f"#{comparison.best} leads by more than luck", [luck, *rivals]


def listed(numbers: Sequence[int], last_joint: str) -> str:
    names = [f"#{number}" for number in numbers[:MOST_NAMED]]
    names += [counted(len(numbers) - MOST_NAMED, "other")] if numbers[MOST_NAMED:] else []
    return f" {last_joint} ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _on_benchmark(comparison: Comparison) -> list[str]:
    if not comparison.benchmark_figures or (sharpe := comparison.benchmark_figures.sharpe) is None:
        return []
    ahead = sum(each.sharpe is not None and each.sharpe > sharpe for each in comparison.variants)
    share = f"{ahead:,} of the {len(comparison.variants):,} variants"
    return [f"{share} had a higher Sharpe ratio than {comparison.benchmark}'s {sharpe:z.2f}."]


def _on_walk_forward(comparison: Comparison) -> str:
    if not (walk := comparison.walk_forward):
        return "There is no walk-forward result, which needs half a year of trading before a 1 January."
    benchmark = f", and {comparison.benchmark} {walk.benchmark.return_pct:+z,.1f}%" if walk.benchmark else ""
    return (
        f"Choosing each January the best variant so far would have returned {walk.chosen.return_pct:+z,.1f}% from "
        f"{walk.first_day}, before the cost of switching. Over those days the best in hindsight returned "
        f"{walk.hindsight.return_pct:+z,.1f}%, the average variant {walk.average.return_pct:+z,.1f}%{benchmark}."
    )


def comparison_blocks(comparison: Comparison) -> list[Block]:
    """The report, for the terminal or a notebook."""
    count, days = len(comparison.variants), comparison.days
    shown = comparison.variants if count <= MOST_ROWS else comparison.ranked()[:MOST_ROWS]
    rows = [
        (f"{each.number}{'*' * (each.number == comparison.best)}", *comparison.values_of(each), *_cells(each))
        for each in shown
    ]
    if benchmark := comparison.benchmark_figures:
        rows.append((comparison.benchmark, *[""] * len(comparison.keys), *_cells(benchmark)))
    left_out = f" These are the best {MOST_ROWS} of {count:,}." if count > MOST_ROWS else ""
    blocks: list[Block] = [
        Heading(f"{comparison.title()}, {days[0]} to {days[-1]}"),
        Line(LABELS[comparison.label], "yellow"),
        *(Line(warning, "bold yellow") for warning in comparison.warnings),
        Table(("#", *comparison.column_names(), *(f">{MEASURES[each][0]}" for each in MAIN_MEASURES)), rows),
        Line(f"* The highest Sharpe ratio.{left_out}", "dim"),
    ]
    if walk := comparison.walk_forward:
        chosen = ", ".join(f"{each.year} #{each.picked}" for each in walk.choices)
        blocks += [Heading(f"Walk-forward, from {walk.first_day}"), comparison.walk_forward_table()]
        blocks.append(Line(chosen, label="Chosen:"))
    blocks += [Heading(comparison.headline), *map(Line, comparison.findings)]
    return blocks + [Line(note, label="Note:") for note in comparison.notes]


def _cells(figures: Figures) -> list[str]:
    return [measure_text(getattr(figures, measure), measure) for measure in MAIN_MEASURES]
