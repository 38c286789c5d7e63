"""Reads the value of each number in a text, whether it is written in digits or in words."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple


class Numeral(NamedTuple):
    start: int
    end: int
    value: float  # Without its sign.
    unit: float  # Of the last digit written, so 0.1 for "6.4".
    in_words: bool = False


SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_WORDS = {word: value for value, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS |= {word: 10 * place for place, word in enumerate(_TENS, 2)}

_SMALL = "|".join(sorted(_WORDS, key=len, reverse=True))
_LARGE = "|".join(("hundred", *SCALES))
_IN_WORDS = (
    rf"\b(?:(?:half an?|an?)(?=[ -](?:{_LARGE}|percent|dollar)\b)|{_SMALL})\b"
    rf"(?:[ -](?:{_LARGE}|and a half|(?:point |(?<=hundred )and |(?<=thousand )and )?(?:{_SMALL}))\b)*"
)
_IN_DIGITS = (
    r"(?<![\d.])(?:"
    r"(?P<date>\d{4}[-/.]\d\d[-/.]\d\d(?:t[\d:]+)?|\d\d?[-/.]\d\d?[-/.](?:20)?\d\d(?!\d)|\d\d?:\d\d(?::\d\d)?)|"
    r"(?P<whole>\d+) (?P<over>[1357])[/⁄](?P<under>[2348])\b|"
    r"(?P<commas>[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?!\d)(?:\.\d+)?)|"
    r"(?P<dots>\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,}|\d+,\d\d?(?!,?\d)|0,\d+)|"
    r"(?P<plain>\d+(?:\.\d+)?|(?<![a-z%)])\.\d+))"
    r"(?:(?:e|\s?[×x*]\s?10\^)(?P<power>[+-]?\d\d?)(?!\d))?"
)
_DIGITS = re.compile(rf"(?=[\d.]){_IN_DIGITS}")
_DIGITS_OR_WORDS = re.compile(f"{_IN_DIGITS}|(?P<words>{_IN_WORDS})")
_WORD = re.compile("[a-z]+")
_NUMBER_WORDS = frozenset((*_WORDS, *SCALES, "hundred", "percent", "dollar"))
_DASH = re.compile("[\u2010-\u2013\u2212]")
_GROUP_MARK = re.compile(r"(?<=\d)[\u00a0\u2009\u202f'’_](?=\d{3}(?![\d-]))")
_SPACED_DOLLARS = re.compile(r"\$\d{1,3}(?: \d{3})+(?![\d-])")
_FRACTION = re.compile(r"(\d?) ?([¼-¾⅓⅔⅛-⅞])")
_POWER = re.compile("(?<=10)(?=[⁰¹²³⁴-⁹⁻])")


def normalised(text: str) -> str:
    """With plain digits, dashes and spaces, commas between thousands, and no Markdown emphasis."""
    if not text.isascii():
        # Left to Unicode's own rules, "197½" would become "1971⁄2" and "10⁹" would become "109".
        text = _POWER.sub("^", _FRACTION.sub(lambda found: f"{found[1] or ' 0'} {found[2]}", text))
        text = _DASH.sub("-", unicodedata.normalize("NFKC", _GROUP_MARK.sub(",", _DASH.sub("-", text))))
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    text = _GROUP_MARK.sub(",", text) if "'" in text else text
    text = _SPACED_DOLLARS.sub(lambda found: found[0].replace(" ", ","), text) if "$" in text else text
    return text.replace("**", "")


def numerals_in(text: str) -> Iterator[Numeral]:
    """The text is normalised, and in lower case. Dates and times of day are passed over."""
    # Most texts have no number in words, and the search for one is ten times slower.
    pattern = _DIGITS if _NUMBER_WORDS.isdisjoint(_WORD.findall(text)) else _DIGITS_OR_WORDS
    for found in pattern.finditer(text):
        if found.lastgroup == "words":
            yield Numeral(*found.span(), *_from_words(found[0]), in_words=True)
        elif found["whole"]:
            yield Numeral(*found.span(), float(found["whole"]) + int(found["over"]) / int(found["under"]), 0.1)
        elif not found["date"]:
            digits = found["plain"] or (found["commas"] or "").replace(",", "")
            digits = digits or found["dots"].replace(".", "").replace(",", ".")
            scale = 10.0 ** int(found["power"] or 0)
            yield Numeral(*found.span(), float(digits) * scale, 10.0 ** -len(digits.partition(".")[2]) * scale)


def _from_words(phrase: str) -> tuple[float, float]:
    """The value and its unit."""
    total, group, unit, after_point, last = 0.0, 0.0, 1.0, False, ""
    for word in _WORD.findall(phrase.replace("and a half", "half").replace("half a", "half")):
        if word in SCALES:
            total, group, unit, after_point = total + group * SCALES[word], 0, unit * SCALES[word], False
        elif word == "hundred":
            group *= 100
        elif word == "half":  # It is half of the last scale in "a billion and a half".
            group, unit = group + SCALES.get(last, 1) / 2, unit / 10
        elif word == "point":
            after_point = True
        elif after_point:
            unit /= 10 if _WORDS.get(word, 0) < 10 else 100
            group += _WORDS.get(word, 0) * unit
        elif word != "and":
            # "One ninety-eight" is how a price is said.
            group = group * 100 if 0 < group < 10 and _WORDS.get(word, 0) >= 10 else group
            group, unit = group + _WORDS.get(word, 1), 1.0
        last = word
    return total + group, unit
