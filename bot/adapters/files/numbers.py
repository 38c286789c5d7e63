"""Parses numbers as people and spreadsheets write them. A file's other numbers show whether it uses decimal commas."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

from bot.core.text import Unreadable

# How vendors, pandas, R and spreadsheets write a missing value, in lower case.
NO_VALUE = {"", ".", "-", "--", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"([+-]?)(?:US\$|USD|\$)? ?([+-]?)([\d.,' ]*\d[.,]?)(E[+-]?\d{1,3})? ?([KMB]?) ?(?:\$|USD)?")
_MARKS = str.maketrans("−–’．，\u00a0\u202f\u2009", "--'.,   ")
_REMEDY = "Write it as in 1234.56."
_POWERS = {"": 0, "K": 3, "M": 6, "B": 9}
_FORMS = {
    point: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{group}' ]\d\d)*([{group}' ]\d{{3}})+)([{point}]\d*)?")
    for point, group in (".,", ",.")
}


class Numbers:
    """Reads the numbers of one file."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = set(cells)

    @cached_property
    def _points(self) -> set[str]:
        fits = (_points(found[3]) for cell in self._cells if (found := _match(cell)))
        return {points[0] for points in fits if len(points) == 1}

    def read(self, cell: str) -> Decimal:
        if not (found := _match(cell)) or not (fits := _points(found[3])):
            raise Unreadable(cell, "is not a number", _REMEDY)
        sign, inner_sign, digits, exponent, size = found.groups("")
        point = fits[0] if len(fits) == 1 else self._settle(cell, digits)
        plain = re.sub(rf"[^\d{point}]", "", digits).replace(",", ".")
        return Decimal(f"{sign or inner_sign}{plain}{exponent}").scaleb(_POWERS[size])

    def _settle(self, cell: str, digits: str) -> str:
        if digits.isdecimal():
            return "."
        if len(self._points) == 1:
            return next(iter(self._points))
        if "," in digits or ("." in digits and self._points):
            raise Unreadable(cell, "could hold decimals or thousands, and no other number settles it", _REMEDY)
        return "."


def _match(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(cell.translate(_MARKS).strip().upper()) if len(cell) <= 50 else None


def _points(digits: str) -> list[str]:
    """The decimal marks, of "." and ",", under which these digits are a valid number."""
    return [point for point, form in _FORMS.items() if form.fullmatch(digits)]
