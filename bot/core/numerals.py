"""Finds the numbers in a text of any language, by their digits and signs alone. A number in words is not found."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

# A `plain` number is written with no unit, so it can match a figure of any kind.
Kind = Literal["money", "percentage", "multiple", "plain"]

# The English scale words and letters. The values of the Chinese and Japanese ones come from Unicode's data.
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9, "t": 1e12, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_CURRENCY = "[$¢-¥\u20a0-\u20bf＄￠￡￥]"
_MINUS = r"\-\u2010-\u2013\u2212\uff0d"
_GROUP_MARKS = "'’\u00a0\u2009\u202f\u066c"
_DECIMAL_MARKS = str.maketrans("\uff0e\u066b", "..", _GROUP_MARKS)
_NUMBER = re.compile(
    rf"""
    (?P<written>
        (?P<date>\d{{4}}([-/.])\d\d?\3\d\d?(?!\d) | \d\d?([-/.])\d\d?\4\d{{4}}(?!\d) | \d\d?:\d\d(?![\d.]\d|\d|%))
    |   (?:(?<![\dA-Za-z%)\]])(?P<sign>[+{_MINUS}]))?
        (?P<before>(?:{_CURRENCY}|USD)\s?|%)?(?P<inner_sign>(?<={_CURRENCY})[+{_MINUS}])?
        (?P<digits>(?:\d+|(?<![\w%)\].])(?=\.\d))(?:[.,\uff0e\u066b]\d+|[{_GROUP_MARKS}]\d{{3}}(?![\d{_MINUS}]))*)
        (?P<scale>(?:[kKMBT]|bn|(?<=\.\d)m|\s?(?:[mb]|tr)illion)(?![A-Za-z\d])|\s?[千万萬亿億兆]+)?
        (?P<after>\s?[%\uff05\u066a]|[x×](?![A-Za-z\d])|\s?{_CURRENCY}(?!\s?\d))?
    )
    (?P<label>(?:[ ]\[[^\[\]]*\])*)
    """,
    re.VERBOSE,
)
_ENDS_A_NAME = re.compile(rf"(?:[A-Za-z][_{_MINUS}]?|S&P\s)$")


class Numeral(NamedTuple):
    written: str
    start: int
    end: int  # The index after the number, and after any label in square brackets that follows it.
    kind: Kind = "plain"
    sign: int = 0  # +1 or -1, or 0 if no sign is written.
    # Each possible value, with the worth of its last digit. "1,250" has two, since a comma may be a decimal mark. A
    # date has none.
    readings: tuple[tuple[float, float], ...] = ()
    has_scale: bool = False

    @property
    def whole(self) -> int | None:
        """The number's value if it is written as bare digits, as a count, a period or a year is, and otherwise None."""
        return int(self.written) if self.written.isdecimal() and len(self.written) < 10 else None

    @property
    def has_label(self) -> bool:
        return self.end > self.start + len(self.written)


def numerals_in(text: str) -> Iterator[Numeral]:
    """Yields the numbers in the text, but not the digits in a name such as Q3, sma_50, 10-K or 3M."""
    last_end = 0
    for found in _NUMBER.finditer(text):
        before, last_end = text[last_end : found.start()], found.end()
        if found["date"]:
            yield Numeral(found["written"], *found.span())
        elif not _is_in_name(found, before):
            scale, sign = _scale(found["scale"] or ""), found["sign"] or found["inner_sign"]
            readings = tuple((size * scale, step * scale) for size, step in _readings(found["digits"]))
            direction = 0 if not sign else 1 if sign == "+" else -1
            yield Numeral(found["written"], *found.span(), _kind(found), direction, readings, scale != 1)


def without_labels(text: str) -> str:
    return _NUMBER.sub(r"\g<written>", text) if "[" in text else text


def _is_in_name(found: re.Match[str], before: str) -> bool:
    if not found["digits"].isdecimal() or found["before"] or found["after"]:
        return False
    rest = found.string[found.end("digits") :][:3]
    is_form = re.match(rf"[{_MINUS}][KQF]\b", rest) or (len(found["digits"]) == 1 and re.match(r"[A-Z]\b", rest))
    return bool(is_form or _ENDS_A_NAME.search(before[-4:]))


def _kind(found: re.Match[str]) -> Kind:
    mark = (found["after"] or found["before"] or "").strip()
    if not mark:
        return "plain"
    return "percentage" if mark in "%\uff05\u066a" else "multiple" if mark in "x×" else "money"


def _scale(written: str) -> float:
    scale = _SCALES.get(written.strip().lower(), 1.0)
    for sign in written:
        scale *= unicodedata.numeric(sign, 1)
    return scale


def _readings(digits: str) -> Iterator[tuple[float, float]]:
    digits = digits.translate(_DECIMAL_MARKS)
    *groups, last = re.split("[.,]", digits)
    marks = re.findall("[.,]", digits)
    if not marks or (len(last) == 3 and len(set(marks)) == 1 and groups[0].strip("0")):
        yield float("".join([*groups, last])), 1
    if marks and marks.count(marks[-1]) == 1:
        yield float(f"{''.join(groups)}.{last}"), 10.0 ** -len(last)
    elif marks and len(last) != 3:  # A list without spaces, such as 50,100,20, is not one number.
        yield float("inf"), 1
