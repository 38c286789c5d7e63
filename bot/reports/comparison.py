"""The figures and the findings of a comparison, from its variants' equity curves."""

from collections.abc import Sequence
from datetime import date

import numpy as np
from msgspec import Struct

from bot.analytics.selection import FEWEST_DAYS, LEVEL, BestLead, judge_lead, sharpe_ratios
from bot.core.text import counted, one_line, shorten

LABEL_CHARS, RIVALS_NAMED = 40, 6


class Variant(Struct):
    number: int  # From 1, in the order of the grid.
    settings: dict[str, object]
    final_equity: float
    return_pct: float
    max_drawdown_pct: float
    fills: int
    mean_exposure_pct: float
    engine: str
    strategy: str
    sharpe: float = 0.0
    first_half_return_pct: float = 0.0
    second_half_return_pct: float = 0.0
    first_half_sharpe: float = 0.0
    second_half_sharpe: float = 0.0


class Holdout(Struct, frozen=True):
    """How the variant that one would have picked halfway went on to do. Ranks go by the Sharpe ratio."""

    last_day_seen: date
    picked: int
    rank_after: int
    return_pct_after: float
    mean_return_pct_after: float  # Of all variants.


class Comparison(Struct):
    profile: str
    label: str
    keys: list[str]
    variants: list[Variant]
    days: list[date]
    curves: list[list[float]]  # Each variant's equity: at the start, and then at each close.
    benchmark: str
    benchmark_curve: list[float]  # Empty unless it has a price for every day.
    notes: list[str]
    best: int = 1
    winner: int | None = None  # The best, if its lead is more than luck.
    p_value: float | None = None
    close_rivals: list[int] = []
    holdout: Holdout | None = None
    headline: str = ""
    findings: list[str] = []

    def column_names(self) -> list[str]:
        """The keys, each without its table's name unless two would then be alike."""
        short = [key.partition(".")[2] or key for key in self.keys]
        return [name if short.count(name) == 1 else key for name, key in zip(short, self.keys, strict=True)]

    def values_of(self, variant: Variant) -> list[str]:
        return [shorten(one_line(str(variant.settings[key])), LABEL_CHARS) for key in self.keys]

    def name_of(self, number: int) -> str:
        pairs = zip(self.column_names(), self.values_of(self.variants[number - 1]), strict=True)
        return f"#{number} ({', '.join(f'{name} {value}' for name, value in pairs)})"


def judge(comparison: Comparison, days_a_year: int) -> None:
    """Fills in the ratios and the findings."""
    curves, half = np.array(comparison.curves), len(comparison.days) // 2
    returns = curves[:, 1:] / curves[:, :-1] - 1
    parts = (returns, returns[:, : half or 1], returns[:, half:])
    whole, before, after = (sharpe_ratios(part, days_a_year) for part in parts)
    for variant, curve, *ratios in zip(comparison.variants, curves, whole, before, after, strict=True):
        variant.sharpe, variant.first_half_sharpe, variant.second_half_sharpe = (round(float(r), 4) for r in ratios)
        variant.first_half_return_pct = round(100 * float(curve[half] / curve[0] - 1), 2)
        variant.second_half_return_pct = round(100 * float(curve[-1] / curve[half] - 1), 2)
    lead = judge_lead(returns)
    comparison.best, comparison.p_value = lead.best + 1, lead.p_value
    comparison.winner = comparison.best if lead.is_real else None
    comparison.close_rivals = [each + 1 for each in lead.close_rivals]
    if (curves == curves[0]).all():
        comparison.headline = "No difference"
        comparison.findings = ["Every variant had the same equity on every day, so these settings changed nothing."]
        return
    comparison.headline, comparison.findings = _on_lead(comparison, lead)
    if lead.p_value is not None:
        picked, later = int(before.argmax()), [variant.second_half_return_pct for variant in comparison.variants]
        rank, mean = 1 + int((after > after[picked]).sum()), round(sum(later) / len(later), 2)
        comparison.holdout = Holdout(comparison.days[half - 1], picked + 1, rank, later[picked], mean)
        comparison.findings.append(_on_holdout(comparison, comparison.holdout))


def _on_lead(comparison: Comparison, lead: BestLead) -> tuple[str, list[str]]:
    best = f"{comparison.name_of(comparison.best)} has the most return for its risk, by the Sharpe ratio."
    if lead.p_value is None:
        return "Too short to tell", [f"{best} It takes {FEWEST_DAYS} trading days to tell that from luck."]
    odds = "under 0.1%" if lead.p_value < 0.001 else f"{lead.p_value:.{0 if lead.p_value >= 0.1 else 1}%}"
    luck = (
        f"{best} Among {len(comparison.variants)} variants of equal merit, luck would put one this far above their "
        f"average {odds} of the time. A lead counts as real at {LEVEL:.1%} or less."
    )
    if not lead.is_real:
        return "No real winner: the lead could be luck", [luck]
    rivals = [f"It is not clearly better than {_listed(comparison.close_rivals)}."] if lead.close_rivals else []
    return f"#{comparison.best} leads by more than luck", [luck, *rivals]


def _listed(numbers: Sequence[int]) -> str:
    names = [f"#{number}" for number in numbers[:RIVALS_NAMED]]
    names += [counted(len(numbers) - RIVALS_NAMED, "other")] if numbers[RIVALS_NAMED:] else []
    return " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _on_holdout(comparison: Comparison, holdout: Holdout) -> str:
    return (
        f"Up to {holdout.last_day_seen}, the best was {comparison.name_of(holdout.picked)}. After that it ranked "
        f"{holdout.rank_after} of {len(comparison.variants)} by that ratio, and returned "
        f"{holdout.return_pct_after:+z.1f}% against the variants' average of {holdout.mean_return_pct_after:+z.1f}%."
    )
