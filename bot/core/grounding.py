"""Checks a study's claims against its sources, and its sources against what code fetched."""

import re
from collections.abc import Container, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import permutations
from math import isclose, isfinite

from bot.core.evidence import Study
from bot.core.numerals import SCALES
from bot.core.prose_numbers import Kind, Stated, stated_in

# A figure's name tells its kind, and what to multiply it by. Any other figure is a plain number.
_UNITS: tuple[tuple[re.Pattern[str], Kind, float], ...] = (
    (re.compile(r"_pct$"), "percentage", 1),
    (re.compile(r"_bps$"), "percentage", 0.01),
    (re.compile(r"_usd_bn$"), "money", 1e9),
    (re.compile(r"_usd_m$"), "money", 1e6),
    (re.compile(r"^(?:close|sma_\d+|atr_\d+)$|_(?:price|usd)$"), "money", 1),
)
_LEVEL = re.compile(r"^(?:close|sma_\d+)$|_price$")
_CHANGE = re.compile(r"return|growth|change|gap|reaction|gain|vs_")
# The marks by which everyone reads an RSI. A sentence may compare it with one, but not say that it is one.
RSI_MARKS = (20, 30, 40, 50, 60, 70, 80)
_ON_RSI = re.compile(r"\brsi|relative strength|overbought|oversold", re.IGNORECASE)
_STATES_RSI = re.compile(r"\brsi(?:[_ (-]*14\)?)?(?: level| reading| value)?(?: of| is| at| was| stands|[ :=(])+$")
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
            faults.append(f"{where} states {stated}, {_NOUNS[stated.kind]} that no source of {study.symbol} has")
    return list(dict.fromkeys(faults))


_NOUNS: dict[Kind, str] = {"money": "an amount", "percentage": "a percentage", "number": "a number"}


@lru_cache(maxsize=1024)
def _unit_of(name: str) -> tuple[Kind, float]:
    return next(((kind, scale) for pattern, kind, scale in _UNITS if pattern.search(name)), ("number", 1))


class _Known:
    """What a study's sources say, and what follows from them by one step of arithmetic."""

    def __init__(self, study: Study) -> None:
        self._sources = study.sources
        self._figures = {name: value for source in study.sources for name, value in source.figures.items()}

    def bears_out(self, stated: Stated, text: str) -> bool:
        if not isfinite(stated.value):
            return False
        if stated.kind == "number" and (rsi := self._figures.get("rsi_14")) is not None:
            if _STATES_RSI.search(stated.before):
                return abs(stated.value - rsi) < stated.unit
            if stated.value in RSI_MARKS and _ON_RSI.search(text):
                return True
        slack = _slack(stated)
        return any(abs(stated.value - value) <= slack for value in self._candidates(stated))

    def _candidates(self, stated: Stated) -> Iterator[float]:
        """The cheapest come first: nearly every number is a figure that was copied, and a backtest checks thousands."""
        if stated.currency in ("", "$"):
            yield from self._copied(stated)
            if stated.kind == "percentage":
                yield from map(abs, self._derived)
            elif stated.gap:
                yield from (a - b for a, b in permutations(self._levels, 2))
            else:
                yield from self._levels
        for quoted in self._quoted:
            # A headline may leave out the dollar sign, but never the percent sign.
            same_kind = (quoted.kind == "percentage") == (stated.kind == "percentage")
            if same_kind and len({quoted.currency, stated.currency} - {""}) < 2:
                yield quoted.value

    def _copied(self, stated: Stated) -> Iterator[float]:
        """A number with no unit may be any figure. Prose may leave a sign out, but may not give the wrong one."""
        written = stated.sign
        sign = written or (stated.direction if stated.kind == "percentage" else "")
        for name, value in self._figures.items():
            kind, scale = _unit_of(name)
            if stated.kind not in (kind, "number"):
                continue
            if sign and value and (value > 0) != (sign == "+"):
                is_depth = name.startswith("below_")  # It is stored without a sign, and often written with one.
                if _CHANGE.search(name) or (written and not is_depth):
                    continue
            yield abs(value) * scale
            if stated.kind == "number" and scale != 1:
                yield abs(value)

    def within_reach(self, stated: Stated) -> bool:
        """An invalidation names what has not happened yet, so its threshold need only be one that could be met."""
        if not stated.threshold:
            return False
        if stated.kind != "money" and stated.value <= 100:
            return True
        if stated.value >= SCALES["million"]:
            return any(value / 2 <= stated.value <= 2 * value for value in self._copied(stated))
        reach = REACH_RANGES * self._figures.get("atr_14", 0)
        return stated.kind != "percentage" and abs(stated.value - self._figures.get("close", 0)) <= reach

    @cached_property
    def _levels(self) -> list[float]:
        levels = [value for name, value in self._figures.items() if value > 0 and _LEVEL.search(name)]
        close, below = self._figures.get("close"), self._figures.get("below_year_high_pct", 100)
        return [*levels, close / (1 - below / 100)] if close and below < 100 else levels  # With the year's high.

    @cached_property
    def _derived(self) -> list[float]:
        figures = self._figures
        derived = [100 * (a / b - 1) for a, b in permutations(self._levels, 2)]
        if close := figures.get("close"):
            derived.append(100 * figures.get("atr_14", 0) / close)
        if "vs_benchmark_50d_pct" in figures:
            derived.append(figures.get("return_50d_pct", 0) - figures["vs_benchmark_50d_pct"])
        if "debt_to_equity" in figures:
            derived.append(100 * figures["debt_to_equity"])
        sides = [figures.get("bullish_posts", 0), figures.get("bearish_posts", 0)]
        return derived + [100 * side / whole for side in sides if (whole := sum(sides))]

    @cached_property
    def _quoted(self) -> list[Stated]:
        texts = [link.headline for source in self._sources for link in source.links]
        texts += [note for source in self._sources for note in source.notes]
        return [each for text in texts for each in stated_in(text)]


def _slack(stated: Stated) -> float:
    """$197.80 may be written as $198, $197 or, being so near, $200."""
    unit, value = stated.unit, stated.value
    if stated.kind == "percentage":
        return max(unit, 0.15 * value) if stated.hedged else max(0.501 * unit, 0.02 * value)
    rounded = stated.hedged or (unit >= 1 and value % (5 * unit) == 0)
    return max(0.501 * unit, min(unit, 0.05 * value), value * (0.025 if rounded else 0.005))
