"""Words and figures as people read and type them: comparing, cleaning, quoting and formatting."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from difflib import get_close_matches
from itertools import count

MOST_PLACES = 10
_CURRENCY = ContextVar("currency", default="USD")
_CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹", "JPY": "¥"}
# This starts each note that says a limit made a buy or a weight smaller than the owner set it.
CUT = "Size cut: "
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A number, with any unit and label that follow it.
_WHOLE_NUMBER = re.compile(r"[$+−-]*\d[\d.,]*(?:(?:[^\s\d\[]{1,3})?(?: [^\s\d\[]{1,8})? \[[^\[\]]*\])?")


class Unreadable(ValueError):
    """A value that cannot be read. A caller that knows the file and line turns it into a Problem."""

    def __init__(self, value: object, fault: str, remedy: str) -> None:
        self.cause, self.remedy = f"{shown(value)} {fault}", remedy
        super().__init__(f"{self.cause}. {remedy}")


def squash(name: str) -> str:
    """A name without its case, spaces and punctuation, for comparing."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def one_line(text: str) -> str:
    """Returns the text on one line, with single spaces and no terminal control characters."""
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(_UNPRINTABLE.sub("", text).split())


def without_controls(text: str) -> str:
    """Replaces each character that could control a terminal or reorder text with a space. Line breaks stay."""
    return _CONTROLS.sub(" ", text)


def gist(error: str) -> str:
    """Returns an error's text without its numbers, so that the same trouble is recognised from run to run."""
    return re.sub(r"0x\w+|\d+", "", error)


def shorten(text: str, most: int) -> str:
    """One line of at most this length. It is cut between words, so that no number is changed or loses its label."""
    text = " ".join(text.split())
    if len(text) <= most:
        return text
    end = len(text[:most].rsplit(" ", 1)[0][: most - 1])
    # Chinese and Japanese have no spaces, so the cut may also fall inside a number.
    parted = (found.start() for found in _WHOLE_NUMBER.finditer(text) if found.start() < end < found.end())
    return text[: next(parted, end)].rstrip() + "…"


def shown(value: object) -> str:
    """A user's value, short and quoted, for a message."""
    text = re.sub(r"(?<=://).*@", "…@", str(value)[:1000], count=1)  # A URL's password is removed.
    return repr(text if len(text) <= 40 else text[:40] + "…")


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


@contextmanager
def in_currency(currency: str) -> Iterator[None]:
    """In this context, prices and an account's money are written in this currency. Model costs stay in dollars."""
    token = _CURRENCY.set(currency)
    try:
        yield
    finally:
        _CURRENCY.reset(token)


def currency_sign(currency: str = "") -> str:
    currency = currency or _CURRENCY.get()
    return _CURRENCY_SIGNS.get(currency, f"{currency} ")


def priced(price: Decimal | float, currency: str = "") -> str:
    """Formats the price of a share or coin, with more decimals under a dollar so that two levels do not look alike."""
    return f"{currency_sign(currency)}{price:,.{2 if price >= 1 else 4}f}"


def dollars(amount: Decimal | float, places: int = 2, *, signed: bool = False) -> str:
    """Formats an amount of an account's money. Only a backtest's can be in a currency other than dollars."""
    sign = "−" if amount < 0 else "+" if signed else ""
    return f"{sign}{currency_sign()}{abs(amount):,.{places}f}"


def model_cost(amount: Decimal | float) -> str:
    return f"${amount:,.2f}"


def percent(value: float, places: int = 1) -> str:
    """A percentage with its sign, such as +1.5%."""
    return minus(f"{value:+z.{places}f}%")


def rounded_pct(value: float) -> float:
    """Rounds a percentage to two places, or more if rounding again for display would mislead, as with −11.1496."""
    return next(each for places in count(2) if f"{(each := round(value, places)):.1f}" == f"{value:.1f}")


def apart_from(limit: Decimal | float, value: Decimal | float, places: int) -> str:
    """Formats a figure with enough places not to look like the limit that it just missed: 4.999, not 5.00."""
    while places < MOST_PLACES and value != limit and float(f"{value:.{places}f}") == float(limit):
        places += 1
    return f"{value:.{places}f}"


def minus(figure: str) -> str:
    """Replaces a number's hyphen with a real minus sign."""
    return figure.replace("-", "−")


def close_match(word: str, choices: Iterable[str], likeness: float = 0.7) -> str | None:
    by_key = {squash(choice): choice for choice in choices}
    return next((by_key[key] for key in get_close_matches(squash(word[:100]), by_key, 1, likeness)), None)


def suggest(word: str, choices: Collection[str]) -> str:
    """Returns the remedy for an unknown word: the nearest known one, or the choices."""
    close = close_match(word, choices)
    return f"Did you mean `{close}`?" if close else f"Use one of: {', '.join(dict.fromkeys(choices))}."
