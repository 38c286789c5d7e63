"""Finds the numbers that a sentence states as prices or percentages. Counts, dates, periods and ratios are neither."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple


class Stated(NamedTuple):
    kind: Literal["price", "percentage"]
    text: str
    value: float  # Without its sign.
    sign: int  # 0 unless one was written.
    unit: float  # Of the last digit written.
    hedged: bool  # "about 20%", "below $95"
    threshold: bool  # "below $95", "falls 8%": it may name a level to come rather than a fact.
    gap: bool  # "$5 above its average"


_NUMBER = re.compile(r"(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.(\d+))?")
_LEVEL = r"support|resistance|floor|ceiling|target|stop|price|level|pivot|breakout"
_COMPARED = r"below|under|beneath|above|over|past|beyond|through|than"
_ROUGHLY = r"about|around|near|nearly|almost|roughly|approximately|some|within"
_LINKS = rf"(?:[\s:=~≈(]|\b(?:{_COMPARED}|{_ROUGHLY}|at|of|is|was|to|the|a|just|now|sits|lies|holds|zone|area|line)\b)+"

_PERCENT = re.compile(r"\s?(?:[%％]|per\s?cent(?!ile)|pct\b)")
_OPINION = re.compile(r"\s?\S+\s+(?:confiden|chance|probab|likel|sure|certain|position|of (?:the )?(?:equity|book))")
_SCALED = re.compile(r"[\s-]?(?:thousand|million|billion|trillion|[kmbt]|bn|mn|mm|tn)\b")
_DOLLARS_AFTER = re.compile(r"\s?(?:dollars?\b|usd\b|\$(?!\d)|(?:a|per) share\b)")
_LEVEL_AFTER = re.compile(r"\s(?:support|resistance|price)\b")
_NOT_A_PRICE = re.compile(
    r"[a-z×]|[-/:]\d\d?(?:[-/:]|\s[ap]m)|-[a-z]|(?:-|\s(?:to|of|and|or)\s)[\d.]+(?:%|[\s-](?:day|week|month))|\s(?:"
    r"(?:trading |more |straight |consecutive )?(?:day|week|month|year|quarter|session|hour|minute|close)|times|point|"
    r"bps|basis|share|headline|post|analyst|test|of\b|out of|atr|sma|ema|[dm]?ma\b|rsi|moving|average|standard|"
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b)"
)
_LEVEL_BEFORE = re.compile(
    rf"\b(?:(?:{_LEVEL})s?|clos(?:e|es|ed|ing)|trad(?:es|ed|ing)|priced|highs?|lows?|average|[es]ma(?:_?\d+)?){_LINKS}$"
)
_MOVE_BEFORE = re.compile(
    r"\b(?:stock|shares|break|fall|fell|drop|dip|slip|slide|rise|rose|rall|climb|move|hold|stay)[a-z]*\s+(?:back\s+)?"
    rf"(?:below|under|above|over|through|to){_LINKS}$"
)
_OTHER_SUBJECT = re.compile(
    r"\b(?:rsi|strength|ratio|p/e|multiple|volume|volatility|score|sentiment|beta|debt|leverage|margin|growth|"
    r"confidence|posts|headlines|index|vix|overbought|oversold)"
)
_CLAUSE_END = re.compile(r"[,;.]\s|\b(?:and|or|but|while|with)\b")
_HEDGE = re.compile(rf"(?:\b(?:{_COMPARED}|{_ROUGHLY})\s|[~≈<>]\s?)[$+−-]*$")
_THRESHOLD = re.compile(
    rf"(?:\b(?:{_COMPARED}|(?:fall|drop|declin|los|ris|exceed|reach|break)[a-z]*(?: by| of| to)?)\s|[<>]\s?)[$+−-]*$"
)
_GAP = re.compile(r"\s(?:above|below|under|over|from|away|higher|lower|short|off)\b")
_SIGN = re.compile(r"(?:^|[\s(:=])([+−-])$")
_LOOK_BACK = 60


def numbers_in(text: str) -> Iterator[float]:
    return (float(match[0].replace(",", "")) for match in _NUMBER.finditer(text) if match[0])


def stated_in(text: str) -> Iterator[Stated]:
    text = text.lower()
    for match in _NUMBER.finditer(text):
        before, end = text[max(match.start() - _LOOK_BACK, 0) : match.start()], match.end()
        if match[0] and (kind := _kind(before, match[0], text, end)):
            sign, near = _SIGN.search(before[-2:]), before[-20:]
            yield Stated(
                kind,
                f"${match[0]}" if kind == "price" else f"{sign[1] if sign else ''}{match[0]}%",
                float(match[0].replace(",", "")),
                0 if not sign else 1 if sign[1] == "+" else -1,
                10.0 ** -len(match[1] or ""),
                bool(_HEDGE.search(near)),
                bool(_THRESHOLD.search(near)),
                bool(_GAP.match(text, end)),
            )


def _kind(before: str, number: str, text: str, end: int) -> Literal["price", "percentage"] | None:
    if _PERCENT.match(text, end):
        return None if _OPINION.match(text, end) else "percentage"
    if _SCALED.match(text, end):
        return None
    if before.endswith(("$", "$ ", "usd ")) or _DOLLARS_AFTER.match(text, end):
        return "price"
    if before[-1:].isalpha() or before.endswith("_") or _NOT_A_PRICE.match(text, end):
        return None
    clause = _CLAUSE_END.split(before)[-1]
    if _OTHER_SUBJECT.search(clause) or re.fullmatch(r"20[0-4]\d", number):
        return None
    is_level = _LEVEL_AFTER.match(text, end) or _LEVEL_BEFORE.search(clause) or _MOVE_BEFORE.search(clause)
    return "price" if is_level else None
