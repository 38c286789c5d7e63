"""What a figure's name tells: its unit, whether it is a change, and the words by which a sentence refers to it."""

import re
from collections.abc import Callable
from functools import lru_cache

from bot.core.prose_numbers import Kind, Stated

_UNITS: tuple[tuple[str, Kind, float], ...] = (
    (r"_pct$", "percentage", 1),
    (r"_bps$", "percentage", 0.01),
    (r"_usd_bn$", "money", 1e9),
    (r"_usd_m$", "money", 1e6),
    (r"^(?:close|sma_\d+|atr_\d+)$|_(?:price|usd)$", "money", 1),
)
LEVEL = re.compile(r"^(?:close|sma_\d+)$|_price$")
CHANGE = re.compile(r"return|growth|change|gap|reaction|since_entry|vs_")

# The words for a subject, and what the names of its figures contain.
_SUBJECTS = {
    r"rsi(?:[ (-]*14\)?)?|relative strength index": "rsi",
    r"volatility": "volatility",
    r"returns?|performance": CHANGE.pattern,
    r"atr(?:[ (-]*14\)?)?|(?:daily|true) range": "atr",
    r"average|[sd]?ma": "sma|average",
    r"closed?|closing price": "^close$|^year_high_price$",
    r"(?:latest|current|today's) price": "^latest_price$",
    r"margins?": "margin",
    r"growth": CHANGE.pattern,
    r"p/?e|price.to.earnings": "to_earnings_x",
    r"p/s|price.to.sales": "to_sales",
    r"d/e|debt.to.equity": "debt_to_equity",
    r"market (?:value|cap|capitali[sz]ation)": "market_value",
    r"breadth": "breadth",
    r"volume": "volume",
}
_LINK = r"\s(?:of|is|are|was|at|stands|now|about|around|only|just)|[\s:=(~]"
_IS = rf"(?: (?:level|reading|value|ratio|rate))?(?: (?:for|of) (?:the )?[a-z.]+)?(?:{_LINK})+[$+-]*$"
_SUBJECT = re.compile(rf"\b(?:{'|'.join(f'({words})' for words in _SUBJECTS)}){_IS}")
FIGURE_NAME = re.compile(rf"\b([a-z]+(?:_[a-z0-9]+)+){_IS}")
_DAYS_BEFORE = re.compile(r"\b(\d+)[\s-]?d(?:ay)?s? (?:(?:moving|simple|price|benchmark|sector) )?$")
_DAYS_AFTER = re.compile(r"\s(?:(?:in|over) (?:the )?(?:(?:last|past) )?(\d+) (?:trading )?days|(\d+)-day return)")
_TODAY = re.compile(rf"\btoday{_IS}")
_FOR_OWNER = re.compile(r" (?:for|of) (?:the )?(benchmark|sector)\b")
_ONE_DAY = re.compile(r" (?:\w+ )?(?:today|from (?:the previous|yesterday's) close)")
_OWNER = re.compile(r"(?:^|[,.;] |\band |\bwhile )(?:the )?(benchmark|sector)(?:'s)? (?:\S+ )?$")


@lru_cache(maxsize=1024)
def unit_of(name: str) -> tuple[Kind, float]:
    """The figure's kind, and what to multiply it by. One with no unit in its name is a plain number."""
    return next(((kind, scale) for pattern, kind, scale in _UNITS if re.search(pattern, name)), ("number", 1))


def subject_of(stated: Stated) -> Callable[[str], bool] | None:
    """A test of whether a figure's name fits, if the sentence says outright what the number is: "an RSI of 70"."""
    needs = []
    if found := FIGURE_NAME.search(stated.before):
        needs.append(found[1])
    elif found := _SUBJECT.search(stated.before):
        assert found.lastindex
        needs.append(list(_SUBJECTS.values())[found.lastindex - 1])
        qualifiers = stated.before[: found.start()]
        needs += [rf"_{days[1]}(?!\d)"] if (days := _DAYS_BEFORE.search(qualifiers)) else []
        owner = _OWNER.search(qualifiers) or _FOR_OWNER.search(found[0])
        needs += [owner[1]] if owner else []
    elif stated.kind == "percentage" and _TODAY.search(stated.before) and "change" in stated.before:
        needs.append("today|gap")
    elif stated.kind == "number" and stated.after.startswith(" day"):
        needs.append("^days_")
    if stated.kind == "percentage" and (days := _DAYS_AFTER.match(stated.after)):
        needs.append(rf"_{days[1] or days[2]}d")
    elif stated.kind == "percentage" and _ONE_DAY.match(stated.after):
        needs.append("_1d|today|gap")
    return (lambda name: all(re.search(each, name) for each in needs)) if needs else None
