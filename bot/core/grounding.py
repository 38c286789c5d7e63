"""Checks a study's claims against its sources, and its sources against what code fetched."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property
from itertools import chain, permutations
from math import isclose, isfinite

from bot.core.evidence import Study
from bot.core.figure_names import CHANGE, FIGURE_NAME, LEVEL, subject_of, unit_of
from bot.core.numerals import SCALES
from bot.core.prose_numbers import Kind, Stated, stated_in

# The marks by which everyone reads an RSI. A sentence may compare it with one, but not say that it is one.
RSI_MARKS = (20, 30, 40, 50, 60, 70, 80)
_ON_RSI = re.compile(r"\brsi|relative strength|overbought|oversold", re.IGNORECASE)
_COMPARES_LEVELS = re.compile(r"average|[sd]ma|\bma\b|-day|high|peak|entry|cost|target|exit|close", re.IGNORECASE)
# How far from the close an invalidation may set a level of its own, in average daily ranges.
REACH_RANGES = 8
_ONLY_FIGURES = ("rsi_14", "atr_14", "sma_50", "sma_200", "volatility_20d_pct", "breadth_pct")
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
    """The numbers in the claims, the thesis and the invalidation that no source bears out."""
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
            if known.bears_out(stated, text) or (where == "the invalidation" and known.within_reach(stated)):
                continue
            fault = f"{where} states {stated}, {_NOUNS[stated.kind]} that no source of {study.symbol} has"
            faults.append(f"{fault} for what it names" if subject_of(stated) else fault)
    return list(dict.fromkeys(faults))


_NOUNS: dict[Kind, str] = {"money": "an amount", "percentage": "a percentage", "number": "a number"}


class _Known:
    """What a study's sources say, and what follows from them by one step of arithmetic."""

    def __init__(self, study: Study) -> None:
        self._sources = study.sources
        self._figures = {name: value for source in study.sources for name, value in source.figures.items()}
        if "close" in self._figures:
            self._figures.setdefault("latest_price", self._figures["close"])

    def bears_out(self, stated: Stated, text: str) -> bool:
        if not isfinite(stated.value):
            return False
        fits, slack = subject_of(stated), _slack(stated)
        if not fits and stated.kind == "number" and stated.value in RSI_MARKS and _ON_RSI.search(text):
            return True
        # Nearly every number is a figure that was copied, and a backtest checks thousands, so those come first.
        for name, value in chain(self._copied(stated), self._derived(stated, text)):
            if abs(stated.value - value) <= slack and stated.currency in ("", "$") and (not fits or fits(name)):
                return True
        return any(abs(stated.value - each.value) <= slack and _may_quote(stated, each, fits) for each in self._quoted)

    def _copied(self, stated: Stated) -> Iterator[tuple[str, float]]:
        """A number with no unit may be any figure. Prose may leave a sign out, but may not give the wrong one."""
        written = stated.sign
        sign = written or (stated.direction if stated.kind == "percentage" else "")
        for name, value in self._figures.items():
            kind, scale = unit_of(name)
            if stated.kind not in (kind, "number"):
                continue
            if sign and value and (value > 0) != (sign == "+"):
                is_depth = name.startswith("below_")  # It is stored without a sign, and often written with one.
                if CHANGE.search(name) or (written and not is_depth):
                    continue
            yield name, abs(value) * scale
            if stated.kind == "number" and scale != 1:
                yield name, abs(value)

    def _derived(self, stated: Stated, text: str) -> Iterator[tuple[str, float]]:
        """Each comes with a name like those of the figures that it is made from."""
        figures, pairs = self._figures, permutations(self._levels.items(), 2)
        if stated.kind != "percentage":
            yield from ((f"{a}_less_{b}", x - y) for (a, x), (b, y) in pairs) if stated.gap else self._levels.items()
            return
        if _COMPARES_LEVELS.search(text):
            yield from ((f"{a}_over_{b}", abs(100 * (x / y - 1))) for (a, x), (b, y) in pairs)
        if close := figures.get("close"):
            yield "atr_14", 100 * figures.get("atr_14", 0) / close
        if "vs_benchmark_50d_pct" in figures:
            yield "benchmark_return_50d", abs(figures.get("return_50d_pct", 0) - figures["vs_benchmark_50d_pct"])
        if "debt_to_equity" in figures:
            yield "debt_to_equity", 100 * figures["debt_to_equity"]
        sides = [figures.get("bullish_posts", 0), figures.get("bearish_posts", 0)]
        yield from (("posts", 100 * side / whole) for side in sides if (whole := sum(sides)))

    def within_reach(self, stated: Stated) -> bool:
        """An invalidation names what has not happened yet, so its threshold need only be one that could be met."""
        if not stated.threshold:
            return False
        if stated.kind != "money" and stated.value <= 100:
            return True
        if stated.value >= SCALES["million"]:
            return any(value / 2 <= stated.value <= 2 * value for _, value in self._copied(stated))
        reach = REACH_RANGES * self._figures.get("atr_14", 0)
        return stated.kind != "percentage" and abs(stated.value - self._figures.get("close", 0)) <= reach

    @cached_property
    def _levels(self) -> dict[str, float]:
        levels = {name: value for name, value in self._figures.items() if value > 0 and LEVEL.search(name)}
        close = self._figures.get("close")
        below = self._figures.get("below_year_high_pct", self._figures.get("below_high_of_those_sessions_pct", 100))
        return levels | {"year_high_price": close / (1 - below / 100)} if close and below < 100 else levels

    @cached_property
    def _quoted(self) -> list[Stated]:
        """A headline may leave out the dollar sign. In a note, a number without one is no money."""
        headlines = [each for source in self._sources for link in source.links for each in stated_in(link.headline)]
        priced = [each._replace(kind="money") for each in headlines if each.kind == "number"]
        return headlines + priced + [each for s in self._sources for note in s.notes for each in stated_in(note)]


def _may_quote(stated: Stated, quoted: Stated, fits: Callable[[str], bool] | None) -> bool:
    """Headlines and notes may speak of growth, margins and prices, but the indicators come from figures alone."""
    if stated.kind not in (quoted.kind, "number") or len({quoted.currency, stated.currency} - {""}) > 1:
        return False
    if stated.sign and quoted.sign and stated.sign != quoted.sign:
        return False
    return not (fits and (FIGURE_NAME.search(stated.before) or any(map(fits, _ONLY_FIGURES))))


def _slack(stated: Stated) -> float:
    """$197.80 may be written as $198, $197 or, being so near, $200. It may not be written as $197.30."""
    unit, value = stated.unit, stated.value
    exact = max(0.501 * unit, min(unit, 0.05 * value))
    if stated.kind == "percentage":
        return max(unit, 0.15 * value) if stated.hedged else exact
    return max(exact, 0.025 * value) if stated.hedged or (unit >= 1 and value % (5 * unit) == 0) else exact
