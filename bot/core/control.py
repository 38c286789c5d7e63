"""The owner's switch, `memory/control.md`. Nothing is bought while it is unclear."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Literal, get_args

from msgspec import Struct

from bot.core.calendar import DAY, Calendar
from bot.core.dates import Dates
from bot.core.errors import Problem
from bot.core.market import canonical_symbol
from bot.core.money import plain
from bot.core.paths import CONTROL_PATH
from bot.core.text import Unreadable, close_match, one_line, shown, squash

MAX_BYTES = 100_000
REQUEST_LIFE = timedelta(days=7)
Switch = Literal["ACTIVE", "RISK_OFF", "PAUSED"]

_SWITCHES: dict[str, Switch] = {squash(switch): switch for switch in get_args(Switch)}
_KEYS = {squash(key): key for key in ("STATUS", "NOTE", "QUERY", "ACK", "MANAGE", "SELL", "RESET_HIGH_WATER")}
# Phones and Markdown editors add bullets, bold marks and spaces, and turn two hyphens into a dash.
_MARKS = " *_`"
_LINE = re.compile(r"[ *_`>•+-]*+(?:\d\. )?(\w[\w -]{1,20}?)[ *_`]*[:：=](.*)")
_NO_COLON = re.compile(r"[ *_`>•+-]*+(STATUS|ACK|MANAGE|RESET_HIGH_WATER|(?i:status(?= \S+$))) (?![:：=*_`])(.*)")
_COMMENT = re.compile(r"<!(--|—|–).*?((--|—|–)>|\Z)", re.DOTALL)
_SEPARATORS = re.compile(r"[./-]")
_SYMBOL = re.compile(r"[A-Z0-9][A-Z0-9./-]{0,20}")
_SALE = re.compile(r"(\w+) (\S+) (all|\d{1,12}(?:\.\d{1,9})?) (\d{4}-\d\d-\d\d)(?: ([\d:]{4,8}))?\.?", re.IGNORECASE)
_UNCLEAR = "so the desk counts as RISK_OFF, or as PAUSED if it was PAUSED before"
EVERYTHING = "*"  # What a MANAGE line's lone ALL is read as, since Allstate's symbol is ALL too.
_HIDDEN = "\0"  # This replaces each character of an HTML comment, so that the comment is ignored and line numbers stay.


class SaleRequest(Struct, frozen=True):
    """A SELL line. Its date lets it expire, and its time tells two requests of one day apart."""

    profile: str
    symbol: str
    qty: Decimal | None  # None sells all the shares that the desk manages.
    day: date
    time: str = ""
    line: int = 0

    @property
    def id(self) -> str:
        return f"{self.profile} {self.symbol} {plain(self.qty) if self.qty else 'ALL'} {self.day} {self.time}".rstrip()

    @property
    def written(self) -> datetime:
        """When the sale was requested, in the market's time zone. With no readable time, the start of its day."""
        return datetime.combine(self.day, _time_of_day(self.time) or time.min)

    def asked_by(self, calendar: Calendar) -> datetime:
        """The latest moment at which the request can have been made: the end of its second, or else of its day."""
        if moment := _time_of_day(self.time):
            return calendar.at(self.day, moment) + timedelta(seconds=1)
        return calendar.at(self.day + DAY)


def _time_of_day(text: str) -> time | None:
    with suppress(ValueError):
        return time.fromisoformat(text if text[2:3] == ":" else f"0{text}") if ":" in text else None
    return None


class Control(Struct, frozen=True):
    switch: Switch = "PAUSED"
    notes: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()
    resets: tuple[tuple[str, date, int], ...] = ()  # Each RESET line's profile, date and line number.
    acks: tuple[tuple[str, str, int], ...] = ()  # Each ACK line's profile, alert id and line number.
    status_lines: tuple[int, ...] = ()
    problems: tuple[Problem, ...] = ()
    # Each MANAGE line's profile, symbol or EVERYTHING, and line number.
    handovers: tuple[tuple[str, str, int], ...] = ()
    unclear: bool = False  # The switch is PAUSED only because STATUS cannot be read. See `core.switch`.
    sales: tuple[SaleRequest, ...] = ()

    def high_water_reset(self, profile: str, today: date) -> date | None:
        if not self.resets:
            return None
        # A reset dated in the future would keep the drawdown breaker off until then, so it counts only from its day.
        return max((day for name, day, _ in self.resets if name == profile and day <= today), default=None)

    def accepts(self, profile: str, issue: str) -> bool:
        return any(name == profile and accepted == issue for name, accepted, _ in self.acks)

    def hands_over(self, profile: str, symbol: str) -> bool:
        """Whether a MANAGE line covers the symbol in any spelling, such as `BRK-B` for `BRK.B`."""
        spellings = (EVERYTHING, _SEPARATORS.sub(".", symbol))
        return any(name == profile and _SEPARATORS.sub(".", named) in spellings for name, named, _ in self.handovers)


@lru_cache(maxsize=4)
def parse_control(content: bytes | None) -> Control:
    if content is None:
        return _paused("the file is missing", "Create it with the line `STATUS: PAUSED`.")
    if len(content) > MAX_BYTES:
        return _paused(f"the file is over {MAX_BYTES:,} bytes", "Remove old notes.")
    found: dict[str, list[tuple[int, str]]] = {key: [] for key in _KEYS.values()}
    problems: list[Problem] = []
    for number, line in enumerate(_without_comments(_text(content)).split("\n"), 1):
        if match := _NO_COLON.match(text := one_line(line)) or _LINE.match(text):
            written, value = match[1], match[2].strip(_MARKS)
            if key := _KEYS.get(squash(written)):
                found[key].append((number, value))
            elif meant := close_match(written, _KEYS.values(), 0.8 if written.isupper() else 0.9):
                remedy = f"Did you mean `{meant}`?"
                problems.append(Problem(CONTROL_PATH, number, f"{shown(written)} is not a known line", remedy))
                if meant == "STATUS":  # A misspelt STATUS line may have been meant to stop the desk.
                    found[meant].append((number, text))
    switch = _switch(found["STATUS"], problems)
    return Control(
        switch=switch or "PAUSED",
        unclear=switch is None,
        notes=tuple(value for _, value in found["NOTE"] if value),
        queries=tuple(value for _, value in found["QUERY"] if value),
        resets=_resets(found["RESET_HIGH_WATER"], problems),
        acks=_acks(found["ACK"], problems),
        handovers=_handovers(found["MANAGE"], problems),
        sales=_sales(found["SELL"], problems),
        status_lines=tuple(number for number, _ in found["STATUS"]),
        problems=tuple(problems),
    )


def manage_line(profile: str, symbol: str) -> str:
    """The line that hands over this holding and no other."""
    return f"MANAGE: {profile} {'$ALL' if symbol == 'ALL' else symbol}"


def with_switch(content: bytes | None, switch: str) -> bytes:
    """The same file with exactly one STATUS line, set to `switch`."""
    old = parse_control(content).status_lines
    text = _text(content or b"").removesuffix("\n")
    kept = [] if old else [f"STATUS: {switch}"]
    for number, (line, bare) in enumerate(zip(text.split("\n"), _without_comments(text).split("\n"), strict=True), 1):
        if number in old:  # The line is edited and not deleted, since an HTML comment may open or close on it.
            start = len(bare) - len(bare.lstrip(_HIDDEN))
            after = "".join(char for char, mark in zip(line[start:], bare[start:], strict=True) if mark == _HIDDEN)
            line = line[:start] + (f"STATUS: {switch} " if number == old[0] else "") + after
        if line or (text and number not in old):
            kept.append(line.rstrip() if number in old else line)
    return ("\n".join(kept) + "\n").encode()


def with_line(content: bytes | None, line: str, without: Collection[int] = ()) -> bytes:
    """The same file with one more line, and without the lines of these numbers."""
    lines = _text(content or b"").split("\n")
    kept = "\n".join(each for number, each in enumerate(lines, 1) if number not in without or "<!" in each)
    # The blank line lets git merge a pull request that changes the STATUS above it.
    text = f"{kept.rstrip()}\n\n{line}\n"
    is_hidden = _without_comments(text).rstrip("\n").endswith(_HIDDEN)  # True after a comment that is never closed.
    return (f"{line}\n\n{kept}\n" if is_hidden else text).encode()


def _text(content: bytes) -> str:
    return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content), "replace"))


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda comment: re.sub(r".", _HIDDEN, comment[0]), text)


def _paused(cause: str, remedy: str) -> Control:
    return Control(problems=(Problem(CONTROL_PATH, 0, f"{cause}, {_UNCLEAR}", remedy),), unclear=True)


def _switch(lines: list[tuple[int, str]], problems: list[Problem]) -> Switch | None:
    if len(lines) == 1:
        line, text = lines[0]
        value = text.partition(" #")[0]
        if squash(value) in _SWITCHES and re.fullmatch(r"[\w .-]+", value):  # Refuses "ACTIVE?" and ~~ACTIVE~~.
            return _SWITCHES[squash(value)]
        cause = f"{shown(text)} is not a status"
    elif lines:
        line, cause = lines[1][0], f"there is already a STATUS on line {lines[0][0]}"
    else:
        line, cause = 1, "there is no STATUS line"
    remedy = "Keep exactly one line: `STATUS: ACTIVE`, `STATUS: RISK_OFF` or `STATUS: PAUSED`, saved as UTF-8."
    problems.append(Problem(CONTROL_PATH, line, f"{cause}, {_UNCLEAR}", remedy))
    return None


def _resets(lines: list[tuple[int, str]], problems: list[Problem]) -> tuple[tuple[str, date, int], ...]:
    resets = []
    for line, text in lines:
        profile, _, rest = text.partition(" ")
        try:
            resets.append((profile.lower().strip(_MARKS + ",:"), Dates(()).day(rest.strip(_MARKS + ".")), line))
        except Unreadable as error:
            cause = error.cause if rest else f"{shown(text)} is not a profile and a date"
            problems.append(Problem(CONTROL_PATH, line, cause, "Write it as `RESET_HIGH_WATER: cautious 2027-01-31`."))
    return tuple(resets)


def _acks(lines: list[tuple[int, str]], problems: list[Problem]) -> tuple[tuple[str, str, int], ...]:
    acks = []
    for line, text in lines:
        if len(words := text.split()) == 2:
            acks.append((words[0].lower().strip(_MARKS + ",:"), words[1].upper().strip(_MARKS + "."), line))
        else:
            remedy = "Copy the whole ACK line from the alert, such as `ACK: cautious CASH_MISMATCH-41`."
            problems.append(Problem(CONTROL_PATH, line, f"{shown(text)} is not a profile and an issue", remedy))
    return tuple(acks)


def _handovers(lines: list[tuple[int, str]], problems: list[Problem]) -> tuple[tuple[str, str, int], ...]:
    """Reads a MANAGE line. Symbols need commas between them, so that `KO but not all` hands nothing over."""
    handovers = []
    for line, text in lines:
        profile, _, rest = text.partition(" #")[0].partition(" ")
        symbols = [word.upper().strip(_MARKS + ".$") for word in rest.rstrip(",").split(",")]
        if all(map(_SYMBOL.fullmatch, symbols)):
            if symbols == ["ALL"] and "$" not in rest:
                symbols = [EVERYTHING]
            handovers += [(profile.lower().strip(_MARKS + ",:"), symbol, line) for symbol in symbols]
        else:
            remedy = "Write it as `MANAGE: cautious KO`, `MANAGE: cautious KO, JNJ` or `MANAGE: cautious ALL`."
            problems.append(Problem(CONTROL_PATH, line, f"{shown(text)} is not a profile and a symbol", remedy))
    return tuple(handovers)


def read_sale(text: str, line: int = 0) -> SaleRequest | None:
    """Reads the text after `SELL:`, which also serves as the request's id."""
    with suppress(ValueError):
        if found := _SALE.fullmatch(text.partition(" #")[0].strip()):
            qty, day = None if found[3].isalpha() else Decimal(found[3]), date.fromisoformat(found[4])
            if qty != 0:
                return SaleRequest(found[1].lower(), canonical_symbol(found[2]), qty, day, found[5] or "", line)
    return None


def _sales(lines: list[tuple[int, str]], problems: list[Problem]) -> tuple[SaleRequest, ...]:
    sales = []
    for line, text in lines:
        if sale := read_sale(text, line):
            sales.append(sale)
        else:
            remedy = "Write it as `SELL: cautious XOM ALL 2027-01-31`, or with a number of shares for ALL."
            problems.append(Problem(CONTROL_PATH, line, f"{shown(text)} is not a sale with a date", remedy))
    return tuple(sales)
