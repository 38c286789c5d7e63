"""Checks a study's claims against its sources, and its sources against what code fetched."""

from collections.abc import Container, Iterable
from functools import cached_property
from itertools import permutations
from math import isclose

from bot.core.evidence import Study
from bot.core.prose_numbers import Stated, numbers_in, stated_in

PRICE_LEVELS = ("close", "sma_50", "sma_200")
# How far from the close an invalidation may set a level of its own, in average daily ranges.
REACH_RANGES = 8
MAX_FAULTS = 8


def unknown_sources(study: Study, fetched: Container[str]) -> list[str]:
    """The ids of sources that the study holds or cites and that code did not fetch, in just that form."""
    forged = {source.id for source in study.sources if source.symbol != study.symbol or source.sha256() not in fetched}
    cited = {claim.source for turn in study.turns for claim in turn.claims}
    return sorted(forged | (cited - {source.id for source in study.sources}))


def wrong_figures(study: Study) -> list[str]:
    sources = {source.id: source.figures for source in study.sources}
    wrong = []
    for turn in study.turns:
        for claim in turn.claims:
            if (figures := sources.get(claim.source)) is None:
                continue
            for name, stated in claim.figures.items():
                actual = figures.get(name)
                # Rounding is allowed for; a different number is not.
                if actual is None or not isclose(stated, actual, rel_tol=0.005, abs_tol=0.05):
                    has = "no such figure" if actual is None else f"{actual:g}"
                    wrong.append(f"{turn.role} gave {name} as {stated:g}, but {claim.source} has {has}")
    return wrong


def ungrounded(study: Study) -> list[str]:
    """The prices and percentages in the claims, the thesis and the invalidation that no source bears out."""
    faults = []
    texts: list[tuple[str, str]] = [(turn.role, claim.text) for turn in study.turns for claim in turn.claims]
    if not any(claim.source == source.id for turn in study.turns for claim in turn.claims for source in study.sources):
        faults.append(f"no claim cites a source of {study.symbol}")
    if view := study.assessment:
        texts += [("the thesis", view.thesis), ("the invalidation", view.invalidation)]
    return (faults + unsupported(study, texts))[:MAX_FAULTS]


def unsupported(study: Study, texts: Iterable[tuple[str, str]]) -> list[str]:
    """Each text comes after the name of its place."""
    known, faults = _Known(study), []
    for where, text in texts:
        for stated in stated_in(text):
            if not known.bears_out(stated) and not (where == "the invalidation" and known.within_reach(stated)):
                faults.append(f"{where} states {stated}, a {stated.kind} that no source of {study.symbol} has")
    return list(dict.fromkeys(faults))


class _Known:
    """What a study's sources say, and what follows from them by one step of arithmetic."""

    def __init__(self, study: Study) -> None:
        self._sources = study.sources
        figures = self._figures = {name: value for source in study.sources for name, value in source.figures.items()}
        self._levels = [figures[name] for name in PRICE_LEVELS if figures.get(name, 0) > 0]
        if self._levels and (below := figures.get("below_year_high_pct", 100)) < 100:
            self._levels.append(self._levels[0] / (1 - below / 100))  # The year's high.
        self._range = figures.get("atr_14", 0)
        self._prices = [*self._levels, self._range]
        self._percentages = [value for name, value in figures.items() if name.endswith("_pct")]

    def bears_out(self, stated: Stated) -> bool:
        figures = self._prices if stated.kind == "price" else self._percentages_signed(stated.sign)
        for value in figures:  # Nearly every number is a figure that was copied, and a backtest checks thousands.
            if abs(stated.value - value) <= stated.unit / 2:
                return True
        if stated.kind == "price":
            slack, derived = _price_slack(stated), [a - b for a, b in permutations(self._levels, 2) if stated.gap]
        else:
            slack, derived = _percentage_slack(stated), [abs(value) for value in self._derived]
        return any(abs(stated.value - value) <= slack for value in (*figures, *derived, *self._quoted[stated.kind]))

    def _percentages_signed(self, sign: str) -> list[float]:
        """Prose often gives the direction in words, but a written sign must be the right one."""
        return [abs(value) for value in self._percentages if not sign or not value or (value > 0) == (sign == "+")]

    def within_reach(self, stated: Stated) -> bool:
        """An invalidation names what has not happened yet, so its threshold need only be one that could be met."""
        if not stated.threshold:
            return False
        if stated.kind == "percentage":
            return stated.value <= 100
        return bool(self._levels) and abs(stated.value - self._levels[0]) <= REACH_RANGES * self._range

    @cached_property
    def _derived(self) -> list[float]:
        figures = self._figures
        derived = [100 * (a / b - 1) for a, b in permutations(self._levels, 2)]
        derived += [100 * self._range / close for close in self._levels[:1]]
        if "vs_benchmark_50d_pct" in figures:
            derived.append(figures.get("return_50d_pct", 0) - figures["vs_benchmark_50d_pct"])
        if "debt_to_equity" in figures:
            derived.append(100 * figures["debt_to_equity"])
        sides = [figures.get("bullish_posts", 0), figures.get("bearish_posts", 0)]
        return derived + [100 * side / whole for side in sides if (whole := sum(sides))]

    @cached_property
    def _quoted(self) -> dict[str, list[float]]:
        """A headline may leave out the dollar sign, but never the percent sign."""
        headlines = [link.headline for source in self._sources for link in source.links]
        percentages = [each.value for text in headlines for each in stated_in(text) if each.kind == "percentage"]
        prices = [number for text in headlines for number in numbers_in(text) if number not in percentages]
        return {"percentage": percentages, "price": prices}


def _price_slack(stated: Stated) -> float:
    """$197.80 may be written as $198, $197 or, being so near, $200."""
    rounded = stated.hedged or (stated.unit == 1 and stated.value % 5 == 0)
    return max(0.501 * stated.unit, min(stated.unit, 0.05 * stated.value), stated.value * (0.025 if rounded else 0.005))


def _percentage_slack(stated: Stated) -> float:
    return max(stated.unit, 0.15 * stated.value) if stated.hedged else max(0.501 * stated.unit, 0.02 * stated.value)
