"""Writes after each number in a model's prose what it is in the evidence, as in "up 3.1% [20-day return +3.15%]".

A number is matched by its value and its unit alone, so this works alike in every language. Code cannot tell whether the
sentence uses the figure rightly. The label lets the reader tell.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import product
from typing import NamedTuple

from bot.core.evidence import MAX_LABELLED_CHARS, Source
from bot.core.figure_names import figure_name
from bot.core.numerals import Kind, Numeral, numerals_in, without_labels
from bot.core.text import minus, shorten

UNVERIFIED, THRESHOLD = "unverified", "own threshold"
# A bare whole number up to this is probably a count: it may be marked unverified, but never refuses a buy.
LARGEST_COUNT = 12
REACH_RANGES = 8  # A condition may name its own price up to this many average daily ranges from the close.
MOST_NAMES = 2
_RSI_MARKS = {30: "RSI's oversold mark", 70: "RSI's overbought mark"}
_WEEKS_A_YEAR, _MONTHS_A_YEAR = 52, 12
_SCALES_IN_WORDS = (1, 1e3, 1e6, 1e8, 1e9, 1e12)
# A number that is followed by a word such as "day" is a period, and needs no label. These words never decide whether a
# buy is refused.
_PERIOD_FOLLOWS = re.compile(
    r"[\s/\u2010-\u2013-]*(?:(?:[^\W\d]{1,3}|&)\s)?(?:\d+[\s\u2010-\u2013-]*)?(?:trading |handels|个?交易)?"
    r"(?:d\b|day|week|month|session|[SE]?MA|tag|d[ií]a|jour|séance|giorn|dag|dni|gün|hari|ngày|дн|日|天|일|दिन|يوم|أيام)",
    re.IGNORECASE,
)
_PERIOD_PRECEDES = re.compile(r"(?:MA[ (]|RSI ?\(|ATR ?\()$")


class Fact(NamedTuple):
    """A number that the evidence holds."""

    name: str
    value: float
    kind: Kind = "plain"
    shown: str = ""  # The value as a label shows it. Empty if the name is enough.
    is_change: bool = False
    is_exact: bool = False  # If True, only the exact value matches, not a rounding.


class Evidence:
    """All the numbers that a model was given. With sources on several symbols, a label names the symbol too."""

    def __init__(
        self, sources: Sequence[Source], figures: Mapping[str, float] = {}, texts: Mapping[str, str] = {}
    ) -> None:
        self._sources, self._other_figures, self._texts = sources, figures, texts

    def labelled(self, text: str, *, is_condition: bool = False, keep: bool = False) -> str:
        """Returns the text with its numbers labelled. Old labels, which a model can forge, go unless `keep` is set."""
        pieces, done = [], 0
        for numeral, label in self._labels(text, is_condition):
            if not (keep and numeral.has_label):
                pieces += [text[done : numeral.start], numeral.written, f" [{label}]" if label else ""]
                done = numeral.end
        whole = "".join(pieces) + text[done:]
        return whole if len(whole) <= MAX_LABELLED_CHARS else shorten(whole, MAX_LABELLED_CHARS)

    def invented(self, text: str, *, is_condition: bool = False) -> Iterator[str]:
        """Yields each number that matches nothing in the evidence, as written. Dates and small counts are exempt."""
        for numeral, label in self._labels(text, is_condition):
            if label == UNVERIFIED and numeral.readings and not _is_count(numeral):
                yield numeral.written

    def _labels(self, text: str, is_condition: bool) -> Iterator[tuple[Numeral, str]]:
        numerals = list(numerals_in(text))
        for place, numeral in enumerate(numerals):
            if self._is_period(numeral, text) or self._is_date(numeral, numerals[max(place - 2, 0) : place + 3]):
                yield numeral, ""
            elif facts := self._matches(numeral):
                yield numeral, " or ".join(_label(fact, numeral) for fact in facts)
            else:
                yield numeral, THRESHOLD if is_condition and self._is_within_reach(numeral) else UNVERIFIED

    def _is_period(self, numeral: Numeral, text: str) -> bool:
        return numeral.whole in self._periods and bool(
            _PERIOD_FOLLOWS.match(text, numeral.end) or _PERIOD_PRECEDES.search(text[: numeral.start][-5:])
        )

    def _is_date(self, numeral: Numeral, around: Sequence[Numeral]) -> bool:
        """Whether it is a date or a time that the evidence has, or part of such a date, as in "12. Mai 2025"."""
        if not numeral.readings:
            parts = set(map(int, re.findall(r"\d+", numeral.written)))
            return any(parts == {day.year, day.month, day.day} for day in self._dates) or any(
                numeral.written in text for _, text in self._passages
            )
        near = {each.whole for each in around if abs(each.start - numeral.start) <= len("30 de septiembre de ")}
        return numeral.whole is not None and any(
            numeral.whole in (day.year, day.month, day.day) and day.year in near for day in self._dates
        )

    def _matches(self, numeral: Numeral) -> list[Fact]:
        """Returns the facts that the number could be, nearest first. An exact match rules out the near ones."""
        errors = {fact: error for fact in self._facts if (error := _error(numeral, fact)) is not None}
        exact = [fact for fact, error in errors.items() if not error]
        is_copied = any(fact.shown for fact in exact) or (exact and numeral.whole is None)
        nearest = exact if is_copied else sorted(errors, key=errors.__getitem__)
        return list({fact.name: fact for fact in nearest}.values())[:MOST_NAMES]

    def _is_within_reach(self, numeral: Numeral) -> bool:
        """Whether a condition's threshold, as in "if it falls below $180", is one that could plausibly be reached."""
        close, reach = self._figures.get("close", 0), REACH_RANGES * self._figures.get("atr_14", 0)
        return any(
            (numeral.kind != "money" and size <= 100) or (numeral.kind != "percentage" and abs(size - close) <= reach)
            for size, _ in numeral.readings
        )

    @cached_property
    def _figures(self) -> dict[str, float]:
        return {name: value for source in self._sources for name, value in source.figures.items()}

    @cached_property
    def _periods(self) -> set[int | None]:
        return {_WEEKS_A_YEAR, _MONTHS_A_YEAR, *(days for name in self._figures for days in figure_name(name).days)}

    @cached_property
    def _passages(self) -> list[tuple[str, str]]:
        """Each headline, note and other text in the evidence, as (title, text). A headline's title is empty."""
        headlines = [("", link.headline) for source in self._sources for link in source.links]
        notes = [(re.split("[,:.]", note)[0], note) for source in self._sources for note in source.notes]
        return [(title, without_labels(text)) for title, text in (*headlines, *notes, *self._texts.items())]

    @cached_property
    def _dates(self) -> set[date]:
        found = {link.day for source in self._sources for link in source.links}
        found |= {day for source in self._sources for day in (source.as_of, source.fetched_at.date())}
        for _, text in self._passages:
            for year, month, day in re.findall(r"([12]\d{3})-(0[1-9]|1[0-2])-(\d\d)", text):
                found.add(date.fromordinal(date(int(year), int(month), 1).toordinal() + int(day) - 1))
        return found

    @cached_property
    def _facts(self) -> list[Fact]:
        symbols = {source.symbol for source in self._sources}
        facts = [_figure(name, value) for name, value in self._other_figures.items()]
        for symbol in sorted(symbols):
            own = {n: v for source in self._sources if source.symbol == symbol for n, v in source.figures.items()}
            for name, value in (own | _derived(own)).items():
                is_shared = len(symbols) == 1 or name.startswith(("benchmark_", "yield_", "breadth_"))
                facts.append(_figure(name if is_shared else f"{symbol}_{name}", value, like=name))
        facts += [fact for title, text in self._passages for fact in _quoted(title, text)]
        marks = {days: "a period" for days in self._periods if days and days > LARGEST_COUNT}
        marks |= _RSI_MARKS if "rsi_14" in self._figures else {}
        marks |= {int(digits): "the symbol" for symbol in symbols for digits in re.findall(r"^\d+", symbol)}
        marks = {day.day: "a date" for day in self._dates if day.day > LARGEST_COUNT} | marks
        return facts + [Fact(name, value, is_exact=True) for value, name in marks.items()]


def _is_count(numeral: Numeral) -> bool:
    return numeral.whole is not None and numeral.whole <= LARGEST_COUNT


def _figure(name: str, value: float, like: str = "") -> Fact:
    known = figure_name(like or name)
    words = name.removesuffix(like).replace("_", " ") + known.words if like else known.words
    amount = f"{value:{'+' * known.is_change},.{2 if abs(value) >= 1 else 4}f}".rstrip("0").rstrip(".")
    shown = f"{'$' * (known.scale != 1)}{minus(amount)}{known.suffix}"
    return Fact(words, value * known.scale, known.kind, shown, known.is_change)


def _derived(figures: Mapping[str, float]) -> dict[str, float]:
    """Returns figures that a model may fairly work out itself, such as the close's distance from an average."""
    derived = {}
    for level, average in (*product(("close", "latest_price"), ("sma_50", "sma_200")), ("sma_50", "sma_200")):
        if figures.get(level) and figures.get(average):
            derived[f"{level}_vs_{average}_pct"] = 100 * (figures[level] / figures[average] - 1)
    if (close := figures.get("close")) and "atr_14" in figures:
        derived["atr_14_pct"] = 100 * figures["atr_14"] / close
    if close and (below := figures.get("below_year_high_pct", 100)) < 100:
        derived["year_high_price"] = close / (1 - below / 100)
    if posts := figures.get("bullish_posts", 0) + figures.get("bearish_posts", 0):
        derived["bullish_share_of_posts_pct"] = 100 * figures.get("bullish_posts", 0) / posts
    return derived


def _quoted(title: str, text: str) -> Iterable[Fact]:
    """Yields the numbers in a headline or note as facts, named by the words round them or by the note's title."""
    text = text.replace("[", "(").replace("]", ")")
    for numeral in numerals_in(text):
        before, after = (
            re.findall(r"\S+\s*", text[: numeral.start])[-3:],
            re.findall(r"\s*\S+", text[numeral.end :])[:2],
        )
        excerpt = "".join([*before, numeral.written, *after])
        name = shorten(re.sub(r"[\[\]]", "", title), 40) if title else f"headline: “{shorten(excerpt, 80)}”"
        for size, _ in numeral.readings[:1]:
            value, shown = size * (numeral.sign or 1), numeral.written if title else ""
            # A headline may omit the currency sign, so its plain numbers also match money.
            kind = "money" if not title and numeral.kind == "plain" else numeral.kind
            yield Fact(name[:1].lower() + name[1:], value, kind, shown, bool(numeral.sign), numeral.whole is not None)


def _error(numeral: Numeral, fact: Fact) -> float | None:
    """How far the number is from the fact, as a share of itself, or None if it is no rounding of the fact.

    $197.80 may be written as $198, $197 or, being so near, $200. It may not be written as $197.30.
    """
    if numeral.kind not in ("plain", fact.kind):
        return None
    # A distance below the high is stored without a sign, and is often written with one.
    if numeral.sign * fact.value < 0 and "below" not in fact.name:
        return None
    # A scale word such as "Mrd." is not parsed, so every scale is tried, and the label shows the whole amount.
    scales = _SCALES_IN_WORDS if abs(fact.value) >= 1e6 and not numeral.has_scale and not _is_count(numeral) else (1,)
    for (size, step), scale in product(numeral.readings, scales):
        gap = round(abs(size - abs(fact.value) / scale), 9)
        # A whole percentage must match closely, or any invented one would match one of the dozens in the evidence.
        is_loose = step < 1 or fact.kind != "percentage"
        is_round = step >= 1 and size % (5 * step) == 0
        slack = max(0.501 * step, is_loose * min(step, 0.05 * size), is_loose * is_round * 0.025 * size)
        if gap <= (0 if fact.is_exact or _is_count(numeral) else slack) and size < 1e18:
            return gap and gap / (size or step)
    return None


def _label(fact: Fact, numeral: Numeral) -> str:
    """Returns the fact's name, with its exact value if the text rounded it or left out its sign."""
    sizes = [size for size, _ in numeral.readings]
    is_whole_truth = sizes in ([abs(fact.value)], [round(abs(fact.value), 2)])
    lacks_sign = (fact.is_change or fact.value < 0) and not numeral.sign
    return fact.name if not fact.shown or (is_whole_truth and not lacks_sign) else f"{fact.name} {fact.shown}"
