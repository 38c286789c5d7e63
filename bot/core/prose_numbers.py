"""Finds the numbers that a sentence states as prices or percentages. Counts, dates, periods and ratios are neither."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple


class Stated(NamedTuple):
    kind: Literal["price", "percentage"]
    digits: str
    value: float  # Without its sign.
    unit: float  # Of the last digit written.
    before: str
    after: str

    def __str__(self) -> str:
        return f"${self.digits}" if self.kind == "price" else f"{self.sign}{self.digits}%"

    @property
    def sign(self) -> str:
        """Empty unless one was written."""
        return found[1] if (found := _SIGN.search(self.before[-2:])) else ""

    @property
    def hedged(self) -> bool:
        """As in "about 20%" or "below $95"."""
        return bool(_HEDGE.search(self.before))

    @property
    def threshold(self) -> bool:
        """As in "below $95" or "falls 8%", which may name a level to come rather than a fact."""
        return bool(_THRESHOLD.search(self.before))

    @property
    def gap(self) -> bool:
        """As in "$5 above its average"."""
        return bool(_GAP.match(self.after))


_NUMBER = re.compile(r"(?=[\d.])(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.(\d+))?")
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
    r"[a-z×]|[-/:]\d\d?(?:[-/:]|\s[ap]m)|-[a-z]|"
    r"(?:-|-?\s?[/&]\s?|-,\s|-?\s(?:to|of|and|or)\s)[\d.]+(?:[\s-]?(?:day|week|month|[se]?ma)|d\b)|"
    r"(?:-|\s(?:to|of|and|or)\s)[\d.]+%|\s(?:"
    r"(?:trading |more |straight |consecutive )?(?:day|week|month|year|quarter|session|hour|minute|close)|times|point|"
    r"bps|basis|share|headline|post|analyst|test|of\b|out of|atr|sma|ema|[dm]?ma\b|rsi|moving|average|standard|"
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b)"
)
_NAME_BEFORE = re.compile(r"(?:[a-z_]|\b[es]?ma[\s(-])$")  # As in Q3 or SMA 50.
# "Its high" and "a low of" name a price, and "debt is low at" does not.
_EXTREME = (
    r"(?:an?|the|its|new|recent|record|time|day|week|month|year|\w+ly)[\s-](?:high|low)|(?:high|low)(?:s| of|(?=:))"
)
_LEVEL_BEFORE = re.compile(
    rf"\b(?:(?:{_LEVEL})s?|clos(?:e|es|ed|ing)|trad(?:es|ed|ing)|priced|{_EXTREME}|average|[es]ma(?:_?\d+)?){_LINKS}$"
)
_MOVE_BEFORE = re.compile(
    r"\b(?:stock|shares|break|fall|fell|drop|dip|slip|slide|rise|rose|rall|climb|move|hold|stay)[a-z]*\s+(?:back\s+)?"
    rf"(?:below|under|above|over|through|to){_LINKS}$"
)
_OTHER_SUBJECT = re.compile(
    r"\b(?:rsi|strength|ratio|p/e|multiple|volume|volatility|score|sentiment|beta|debt|leverage|margin|growth|"
    r"confidence|posts|headlines|index|vix|overbought|oversold)"
)
_RSI = re.compile(r"\brsi")
_NAMES_PRICE = re.compile(r"\b(?:stock|shares|price|support|resistance|target|stop|trad|clos(?!e to))")
_CLAUSE_END = re.compile(r"[,;.]\s|\b(?:and|or|but|while|with)\b")
_HEDGE = re.compile(rf"(?:\b(?:{_COMPARED}|{_ROUGHLY})\s|[~≈<>]\s?)[$+-]*$")
_THRESHOLD = re.compile(
    rf"(?:\b(?:{_COMPARED}|(?:fall|drop|declin|los|ris|exceed|reach|break)[a-z]*(?: by| of| to)?)\s|[<>]\s?)[$+-]*$"
)
_GAP = re.compile(r"\s(?:above|below|under|over|from|away|higher|lower|short|off)\b")
_SIGN = re.compile(r"(?:^|[\s(:=])([+-])$")
_DASH = re.compile("[\u2010-\u2013\u2212]")
_LOOK_BACK = 60


def numbers_in(text: str) -> Iterator[float]:
    return (float(match[0].replace(",", "")) for match in _NUMBER.finditer(text) if match[0])


def stated_in(text: str) -> Iterator[Stated]:
    text = text.lower() if text.isascii() else _DASH.sub("-", text.lower())
    for match in _NUMBER.finditer(text):
        before, end = text[max(match.start() - _LOOK_BACK, 0) : match.start()], match.end()
        if match[0] and (kind := _kind(before, match[0], text, end)):
            value, unit = float(match[0].replace(",", "")), 10.0 ** -len(match[1] or "")
            yield Stated(kind, match[0], value, unit, before, text[end : end + 10])


def _kind(before: str, number: str, text: str, end: int) -> Literal["price", "percentage"] | None:
    if _PERCENT.match(text, end):
        return None if _OPINION.match(text, end) else "percentage"
    if _SCALED.match(text, end):
        return None
    if before.endswith(("$", "$ ", "usd ")) or _DOLLARS_AFTER.match(text, end):
        return "price"
    if _NOT_A_PRICE.match(text, end) or _NAME_BEFORE.search(before[-5:]):
        return None
    clause = _CLAUSE_END.split(before)[-1]
    if _OTHER_SUBJECT.search(clause) or re.fullmatch(r"20[0-4]\d", number):
        return None
    if (
        _RSI.search(before)
        and len(number.partition(".")[0]) <= 2
        and not _NAMES_PRICE.search(clause + text[end : end + 12])
    ):
        return None  # As in "RSI is 68, close to 70".
    is_level = _LEVEL_AFTER.match(text, end) or _LEVEL_BEFORE.search(clause) or _MOVE_BEFORE.search(clause)
    return "price" if is_level else None
