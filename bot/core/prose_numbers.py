"""Says what each number in a sentence is: money, a percentage or a plain figure. Dates, periods and names are none."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bot.core.numerals import SCALES, Numeral, normalised, numerals_in

Kind = Literal["money", "percentage", "number"]


class Stated(NamedTuple):
    kind: Kind
    written: str  # With its scale, as in "1.2 billion".
    value: float  # Without its sign, and in dollars rather than billions of them or cents.
    unit: float  # Of the last digit written.
    currency: str  # Empty unless one was written.
    before: str
    after: str

    def __str__(self) -> str:
        symbol = self.currency or ("$" if self.kind == "money" else "")
        return f"{self.sign}{symbol}{self.written}"

    @property
    def sign(self) -> str:
        """Empty unless one was written."""
        return ("+" if found[1] == "+" else "-") if (found := _SIGN.search(self.before[-11:])) else ""

    @property
    def direction(self) -> str:
        """The sign that words give it, as in "fell 5%" or "a 5% gain"."""
        found = _DIRECTION_BEFORE.search(self.before) or _DIRECTION_AFTER.match(self.after)
        return "" if not found else "+" if found["up"] else "-"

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


_LEVEL = r"support|resistance|floor|ceiling|target|stop|price|level|pivot|breakout"
_COMPARED = r"below|under|beneath|above|over|past|beyond|through|than"
_ROUGHLY = r"about|around|near|nearly|almost|roughly|approximately|some|within"
_LINKS = rf"(?:[\s:=~≈(]|\b(?:{_COMPARED}|{_ROUGHLY}|at|of|is|was|to|the|a|just|now|sits|lies|holds|zone|area|line)\b)+"

_SCALES = SCALES | {"k": 1e3} | dict.fromkeys(("m", "mm", "mn", "mil", "mln", "mio"), 1e6)
_SCALES |= dict.fromkeys(("b", "bn", "bil", "bln"), 1e9) | dict.fromkeys(("t", "tn", "tr", "trn", "tril"), 1e12)
_CURRENCIES = {"$": "$", "usd": "$", "dollar": "$", "buck": "$", "€": "€", "eur": "€", "euro": "€"}
_CURRENCIES |= {"£": "£", "gbp": "£", "pound": "£", "¥": "¥", "jpy": "¥", "yen": "¥", "yuan": "¥"}
_CURRENCY_BEFORE = re.compile(r"([$€£¥]|\b(?:usd|eur|gbp|jpy))\s?[+-]?$")
# What may follow a number and tell its size and kind.
_UNITS = re.compile(
    rf"(?:[\s-]?(?P<scale>{'|'.join(SCALES)})s?\b|\s?(?P<short>{'|'.join(_SCALES)})(?![\w/&]|-[a-z]{{2}}))?"
    r"(?:\s?(?P<percent>%|-?per[\s-]?cent(?:age[\s-]points?)?\b|(?:pct|pc|pp|ppt)s?\b)|"
    r"[\s-]?(?P<basis>bps?\b|basis[\s-]points?)|[\s-]?(?P<cents>¢|cents?\b)|"
    r"[\s-]?(?:u\.?s\.? )?(?P<currency>[$€£¥](?!\s?\d)|(?:usd|dollar|buck|euro?|gbp|pound|jpy|yen|yuan)(?=s?\b))s?)?"
)
_RANGE = re.compile(r"\s?(?:-|to|(?P<and>and))\s?[$€£¥]?")
_OPINION = re.compile(r"\s+(?:confiden|chance|probab|likel|sure|certain|position|of (?:the )?(?:equity|book))")
_PRICE_AFTER = re.compile(r"\s(?:support|resistance|price|(?:a|per) share)\b")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
_PERIOD = (
    r"[\s-]?(?:(?:trading|calendar|business|more|straight|consecutive)[\s-])?"
    r"(?:day|week|month|year|yr|quarter|session|hour|minute|period|[sed]?ma\b|(?:[dwy]|wk|mo)\b)"
)
# The number is a period, a day of the month, an ordinal or a form's name.
_NO_FIGURE_AFTER = re.compile(rf"{_PERIOD}|(?:st|nd|rd|th|-[a-z]|[qh]\d*)\b|\s(?:{_MONTH}|[ap]\.?m)\b")
# As in "the 20, 50 and 200-day averages".
_MORE_PERIODS = re.compile(rf"(?:(?:-?,?\s?(?:[/&]|to|and|or|vs\.?)|-?,|-)\s?(?:the )?\d+)+{_PERIOD}")
_TO_EARNINGS = re.compile(r" days? (?:to|until|since|before|after) (?:the |its )?(?:next |last )?(?:earnings|results)")
_EARNINGS_IN = re.compile(r"(?:earnings|results)(?: (?:are|is|report|due))* in $")
_USUAL_PERIODS = (1, 5, 10, 14, 15, 20, 30, 50, 60, 100)
_NO_FIGURE_BEFORE = re.compile(
    rf"(?:[a-z_#'’]|\b(?:[es]?ma|form|round)[\s(-]|\b(?:rsi|atr)[(-]|\b{_MONTH}\.?\s(?:\d\d?-)?|[a-z]-)$"
)
_NAME_BEFORE = re.compile(r"(?:[a-z,] [A-Z][a-z]+|\b[a-z][A-Z][a-z]+|S&P|Nasdaq|Russell) $")  # As in "the Boeing 737".
_COUNT_AFTER = re.compile(
    r"[x×]|-[a-z]|[/:]\d|\s(?:times|point|share|headline|post|bullish|bearish|analyst|insider|test|of\b|out of|atr|"
    r"rsi|moving|average|standard|close[sr])"
)
_MULTIPLE_AFTER = re.compile(r"\s?(?:[x×]|times)\s(?:\w+ )?(?:earnings|sales|revenue|cash|book)")
MAX_COUNT = 12  # A writer may count this many things unaided, so a whole number up to it is not a figure.
# "Its high" and "a low of" name a price, and "debt is low at" does not.
_EXTREME = (
    r"(?:an?|the|its|new|recent|record|time|day|week|month|year|\w+ly)[\s-](?:high|low)|(?:high|low)(?:s| of|(?=:))"
)
_LEVEL_BEFORE = re.compile(
    rf"\b(?:(?:{_LEVEL})s?|clos(?:e|es|ed|ing)|trad(?:es|ed|ing)|priced|{_EXTREME}|average|[es]ma(?:_?\d+)?){_LINKS}$"
)
_MOVE_BEFORE = re.compile(
    r"\b(?:stock|shares|break|fall|fell|drop|dip|slip|slide|rise|rose|rall|climb|move|hold|stay)[a-z]*\s+(?:back\s+)?"
    rf"(?:below|under|above|over|through|to|at){_LINKS}$|"
    rf"\b(?:it|stock|shares)(?:'s|\s(?:is|are|was|sits?|stands?))(?: now)? (?:at|near){_LINKS}$"
)
_OTHER_SUBJECT = re.compile(
    r"\b(?:rsi|strength|ratio|p/e|multiple|volume|volatility|score|sentiment|beta|debt|leverage|margin|growth|"
    r"confidence|posts|headlines|index|vix|overbought|oversold|pe\b|d/e|p/s|price.to.|path|rebased|breadth|yield)"
)
_RSI = re.compile(r"\brsi")
_NAMES_PRICE = re.compile(r"\b(?:stock|shares|price|support|resistance|target|stop|trad|clos(?!e to))")
_CLAUSE_END = re.compile(r"[,;.]\s|\b(?:and|or|but|while|with)\b")
_HEDGE = re.compile(rf"(?:\b(?:{_COMPARED}|{_ROUGHLY})\s|[~≈<>]\s?)[$+-]*$")
_THRESHOLD = re.compile(
    rf"(?:\b(?:{_COMPARED}|(?:fall|drop|declin|los|ris|exceed|reach|break)[a-z]*(?: by| of| to)?)\s|[<>]\s?)[$+-]*$"
)
_GAP = re.compile(r"\s(?:above|below|under|over|from|away|higher|lower|short|off)\b")
_SIGN = re.compile(r"(?:^|[\s(:=$~])([+-]|minus |negative )[$€£¥]?$")
_UP, _DOWN = (
    r"up|rose|risen|gain(?:ed)?|gr[eo]wn?|climbed|rall(?:y|ied)",
    r"down|f[ae]ll(?:en)?|los[st]|drop(?:ped)?|declined?",
)
_DIRECTION_BEFORE = re.compile(rf"\b(?:(?P<up>{_UP})|{_DOWN})(?: (?:by|of|{_ROUGHLY}))* $")
_DIRECTION_AFTER = re.compile(r"\s(?:(?P<up>gain|rise|rally)|loss|drop|fall|decline)\b")
_STATES_FIGURE = re.compile(r"(?:\b(?:of|is|at)\s|[:=]\s?)$")
_LOOK_BACK, _LOOK_AHEAD = 60, 40


def stated_in(text: str) -> Iterator[Stated]:
    cased = normalised(text)
    text = cased.lower()
    numerals = list(numerals_in(text))
    for numeral, following in zip(numerals, [*numerals[1:], None], strict=False):
        before = text[max(numeral.start - _LOOK_BACK, 0) : numeral.start]
        own = _units(text, numeral)
        units = _shared_units(text, before, numeral, following) if following and not own[0] else None
        stated = _with_units(text, before, numeral, own, units or own)
        if stated.kind != "number" or own["scale"] or stated.value != numeral.value:
            if not (stated.kind == "percentage" and _OPINION.match(stated.after)):
                yield stated
        elif kind := _bare_kind(stated, numeral, cased[max(numeral.start - 20, 0) : numeral.start]):
            yield stated._replace(kind=kind)


def _units(text: str, numeral: Numeral) -> re.Match[str]:
    found = _UNITS.match(text, numeral.end)
    assert found  # Every part of the pattern is optional.
    return found


def _shared_units(text: str, before: str, first: Numeral, second: Numeral) -> re.Match[str] | None:
    """The first number of a range takes the units of the second, as in "5-10%" or "$1 to $2 billion"."""
    joint = _RANGE.fullmatch(text, first.end, second.start)
    if not joint or first.value >= second.value or _NO_FIGURE_BEFORE.search(before[-15:]):
        return None
    units = _units(text, second)
    is_range = not joint["and"] or "between" in before[-12:]
    return units if is_range and not (units["percent"] and _CURRENCY_BEFORE.search(before[-6:])) else None


def _with_units(text: str, before: str, numeral: Numeral, own: re.Match[str], units: re.Match[str]) -> Stated:
    symbol = found[1] if (found := _CURRENCY_BEFORE.search(before[-6:])) else units["currency"]
    currency, scale = _CURRENCIES.get(symbol, ""), units["scale"] or units["short"]
    if not currency and units["short"] and _is_period_or_form(numeral, units["short"]):
        scale = None
    size = _SCALES.get(scale or "", 1) / (100 if units["basis"] or units["cents"] else 1)
    kind: Kind = "money" if currency or units["cents"] else "number"
    kind = "percentage" if units["percent"] or units["basis"] else kind
    ending = units[0] if units["basis"] or units["cents"] else "%" if units["percent"] else ""
    if scale:
        ending = f" {scale}" if units["scale"] else scale.upper()
    written = text[numeral.start : numeral.end] + ending
    after = text[numeral.end if kind == "number" and not scale else own.end() :][:_LOOK_AHEAD]
    return Stated(kind, written, numeral.value * size, numeral.unit * size, currency, before, after)


def _is_period_or_form(numeral: Numeral, letter: str) -> bool:
    """As in "the 3m return" or "an 8K"."""
    return letter in ("m", "k") and numeral.unit == 1 and numeral.value <= MAX_COUNT


def _is_period_or_date(stated: Stated) -> bool:
    return bool(
        _NO_FIGURE_AFTER.match(stated.after)
        or _NO_FIGURE_BEFORE.search(stated.before[-15:])
        or (stated.value in _USUAL_PERIODS and _MORE_PERIODS.match(stated.after))
        or re.fullmatch(r"(?:19[89]|20[0-4])\d", stated.written)
    )


def _bare_kind(stated: Stated, numeral: Numeral, cased_before: str) -> Kind | None:
    """What a number with no unit is, going by the words around it."""
    before, after, is_whole = stated.before, stated.after, stated.unit == 1
    if after.startswith(" day") and (_TO_EARNINGS.match(after) or _EARNINGS_IN.search(before)):
        return "number"
    if before.endswith("item ") or (is_whole and _is_period_or_date(stated)):
        return None
    is_count, clause = is_whole and stated.value <= MAX_COUNT, _CLAUSE_END.split(before)[-1]
    if is_count and numeral.in_words:
        return None
    if _COUNT_AFTER.match(after) and not _PRICE_AFTER.match(after):
        return None if is_count and not _MULTIPLE_AFTER.match(after) else "number"
    if _OTHER_SUBJECT.search(clause):
        return None if is_count and (stated.hedged or not _STATES_FIGURE.search(clause)) else "number"
    if _RSI.search(before) and stated.value < 100 and not _NAMES_PRICE.search(clause + after[:12]):
        return None if is_count else "number"  # As in "RSI is 68, close to 70".
    if _PRICE_AFTER.match(after) or _LEVEL_BEFORE.search(clause) or _MOVE_BEFORE.search(clause):
        return "money"
    return None if is_count or (is_whole and _NAME_BEFORE.search(cased_before)) else "number"
