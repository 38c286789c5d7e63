"""Reads TOML as people type it. A line that the parser refuses is fixed if its meaning is plain, or else reported."""

import json
import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import Struct

from bot.adapters.files.text import read_lines
from bot.core.errors import BadInput, Problem
from bot.core.text import shown, squash

MAX_BYTES = 64_000
MAX_LINES = 2_000
MAX_DEPTH = 10
MAX_BAD_LINES = 50
_MAX_DOTS = 200  # The most dots in a line, since the parser's memory grows with the square of a key's length.
_TYPOGRAPHY = str.maketrans("“”„«»‘’−–—\u00a0\u202f\u3000＝％", '"""""\'\'---   =%', "\u200b\ufeff")
_SETTING = re.compile(r"\s*([\w.-]+(?: [\w.-]+)*)\s*[=:](.*)")
_KEY = re.compile(r"""\s*(?:\[+([^\]=,]+)\]+\s*(?:#.*)?$|([\w."' -]+)=)""")

Key = tuple[str | int, ...]


class Document(Struct, frozen=True):
    label: str
    values: dict[str, Any]
    lines: dict[Key, int]  # The line number of each table and setting, by its normalized key.
    problems: list[Problem]

    def line_of(self, key: Key) -> int:
        """The line of this key, or else of the nearest table that holds it."""
        path = tuple(squash(str(part)) for part in key)
        return next((self.lines[path[:size]] for size in range(len(path), -1, -1) if path[:size] in self.lines), 1)


def read_toml(path: Path, label: str) -> Document:
    lines = read_lines(path, label, MAX_BYTES, MAX_LINES)
    too_deep = Problem(label, 0, f"the settings nest over {MAX_DEPTH} levels deep", "Remove the extra levels.")
    if any(line.count(".") > _MAX_DOTS for line in lines):
        raise BadInput(too_deep)
    problems: list[Problem] = []
    try:
        values, mended = _parse(label, lines, problems)
    except RecursionError:
        raise BadInput(too_deep) from None
    if _deeper_than(values, MAX_DEPTH):
        raise BadInput(too_deep)
    return Document(label, values, _key_lines(mended), problems)


def _parse(label: str, lines: list[str], problems: list[Problem]) -> tuple[dict[str, Any], list[str]]:
    live, mended = list(lines), list(lines)
    for _ in range(3 * MAX_BAD_LINES):
        try:
            return tomllib.loads("\n".join(live), parse_float=Decimal), mended
        except (ValueError, ArithmeticError) as error:
            place = re.search(r" \(at (?:line (\d+).*|end of document)\)", str(error))
            if place is None:
                raise BadInput(Problem(label, 0, "a number is too large", "Shorten it.")) from None
            last = max(number for number, line in enumerate(live, 1) if line)
            number = min(int(place[1] or last), last)
            # Lines inside a multi-line string, such as a prompt, are never fixed.
            in_long_text = "\n".join(live[: number - 1]).count('"""') % 2
            if not in_long_text and (better := _mend(live[number - 1])) != live[number - 1]:
                live[number - 1] = mended[number - 1] = better
                continue
            problems.append(_syntax_problem(label, number, lines[number - 1], str(error)[: place.start()]))
            if not _SETTING.fullmatch(live[number - 1]) or len(problems) == MAX_BAD_LINES:
                break  # After a broken table name or list, errors on later lines would be spurious.
            live[number - 1] = ""
    raise BadInput(problems or Problem(label, 0, "too many lines are not TOML", "Start again from the template."))


def _syntax_problem(label: str, number: int, line: str, reason: str) -> Problem:
    if reason.startswith(("Cannot overwrite", "Cannot declare")):
        return Problem(label, number, f"{shown(line.strip())} sets what an earlier line has set", "Keep one of them.")
    remedy = 'Write `name = value`, with text in "quotes", and close every quote and bracket on or above this line.'
    return Problem(label, number, f"{shown(line.strip())} cannot be read ({reason.lower()})", remedy)


def _mend(line: str) -> str:
    """Tries one fix: replaces typographic marks with ASCII, or else quotes a bare value such as 15% or True."""
    if (straight := line.translate(_TYPOGRAPHY)) != line or not (setting := _SETTING.fullmatch(line)):
        return straight
    key, value = setting[1].replace(" ", "_"), setting[2].partition("#")[0].strip()
    if re.fullmatch(r"\[[\w ,]+\]", value):
        return f"{key} = {json.dumps(re.findall(r'[^][ ,]+', value))}"
    if value and not re.search(r"""["'[\]{}=]""", value):
        return f"{key} = {json.dumps(value)}"
    return f"{key} = {setting[2].strip()}"


def _deeper_than(value: object, levels: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(levels == 0 or _deeper_than(item, levels - 1) for item in inside)


def _key_lines(lines: list[str]) -> dict[Key, int]:
    found: dict[Key, int] = {}
    table: Key = ()
    for number, line in enumerate(lines, 1):
        if match := _KEY.match(line):
            parts = tuple(map(squash, (match[1] or match[2]).split(".")))
            table = parts if match[1] else table
            found.setdefault(parts if match[1] else table + parts, number)
    return found
