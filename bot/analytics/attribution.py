"""Scores ideas, rules and roles by what prices did next. An outcome is the excess return over the universe."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from statistics import fmean

from msgspec import Struct

from bot.analytics.funnel import Idea, Stage, count_stages
from bot.analytics.performance import rate_pct
from bot.analytics.shadow_record import HORIZON_DAYS, ForwardReturn
from bot.analytics.statistics import Estimate

_BEFORE_THE_RISK_MANAGER = {"RESEARCH_FAILED", "NOT_A_CANDIDATE", "TRADER"}


class Cohort(Struct, frozen=True):
    """A group of trade ideas, with the average outcome of those whose outcome is known."""

    name: str
    ideas: int
    known: int
    mean_return_pct: float | None
    mean_excess_pct: float | None
    beat_universe_pct: Estimate | None  # None until enough outcomes are known.


class RoleRecord(Struct, frozen=True):
    role: str
    calls: int  # Bullish or bearish stances whose outcome is known.
    hit_rate_pct: Estimate | None  # None until enough outcomes are known.


class Attribution(Struct, frozen=True):
    horizon_days: int
    stages: dict[Stage, int]  # The funnel: how many ideas got at least this far.
    held_back: dict[str, list[date]]  # The days on which a rule left no room for research.
    filled: Cohort
    stopped: list[Cohort]  # The ideas that each rule stopped, commonest first. An idea that broke two rules is in both.
    roles: list[RoleRecord]
    confidence: list[Cohort]  # Candidates by tenths of stated confidence, lowest first.


def attribution_of(
    ideas: Sequence[Idea], outcomes: Iterable[ForwardReturn], held_back: dict[str, list[date]]
) -> Attribution:
    known = {(outcome.day, outcome.symbol): outcome for outcome in outcomes}
    stopped, tenths = defaultdict(list), defaultdict(list)
    for idea in ideas:
        for code in () if idea.is_review else idea.stopped_by:
            stopped[code].append(idea)
        if band := confidence_band(idea):
            tenths[band].append(idea)
    return Attribution(
        horizon_days=HORIZON_DAYS,
        stages=count_stages(ideas),
        held_back=held_back,
        filled=_cohort("filled", [idea for idea in ideas if idea.stage == "filled"], known),
        stopped=sorted((_cohort(code, each, known) for code, each in stopped.items()), key=lambda c: -c.ideas),
        roles=_roles(ideas, known),
        confidence=[_cohort(band, tenths[band], known) for band in sorted(tenths)],
    )


def confidence_band(idea: Idea) -> str:
    """A candidate's band of confidence, such as "0.7 to 0.8". Empty for any other idea or a holding's review."""
    if idea.is_review or idea.rating != "candidate" or idea.confidence is None:
        return ""
    tenth = min(round(idea.confidence * 100) // 10, 9)
    return f"{tenth / 10:.1f} to {(tenth + 1) / 10:.1f}"


def calls_on(idea: Idea, outcome: ForwardReturn | None) -> dict[str, bool]:
    """Whether each bullish or bearish role was right about the idea. An excess return of zero is not scored."""
    if not outcome or not outcome.excess_pct:
        return {}
    stances, led = idea.stances | _trading_stances(idea), outcome.excess_pct > 0
    return {role: (stance == "bullish") == led for role, stance in stances.items() if stance in ("bullish", "bearish")}


def _cohort(name: str, ideas: list[Idea], known: dict[tuple[date, str], ForwardReturn]) -> Cohort:
    found = [outcome for idea in ideas if (outcome := known.get((idea.day, idea.symbol)))]
    if not found:
        return Cohort(name, len(ideas), 0, None, None, None)
    excess = [outcome.excess_pct for outcome in found]
    beat = rate_pct(sum(each > 0 for each in excess), sum(each != 0 for each in excess))
    return Cohort(name, len(ideas), len(found), fmean(each.return_pct for each in found), fmean(excess), beat)


def _roles(ideas: Sequence[Idea], known: dict[tuple[date, str], ForwardReturn]) -> list[RoleRecord]:
    hits = defaultdict(list)
    for idea in ideas:
        for role, is_right in calls_on(idea, known.get((idea.day, idea.symbol))).items():
            hits[role].append(is_right)
    return [RoleRecord(role, len(each), rate_pct(sum(each), len(each))) for role, each in hits.items()]


def _trading_stances(idea: Idea) -> dict[str, str]:
    """The trader and the risk roles judge a whole proposal, so their stances are applied to each buy in it."""
    if idea.is_review or _BEFORE_THE_RISK_MANAGER.intersection(idea.stopped_by):
        return {}
    ruling = "bearish" if "RISK_MANAGER" in idea.stopped_by else "bullish"
    return {"trader": "bullish", **idea.risk_stances, "risk_manager": ruling}
