"""The owner's switch, `memory/control.md`. Whatever is unclear about it means PAUSED."""

import re
from datetime import date
from functools import lru_cache
from typing import Literal, cast, get_args

from msgspec import Struct

from bot.core.errors import Problem

CONTROL_PATH = "memory/control.md"
MAX_BYTES = 100_000
Switch = Literal["ACTIVE", "RISK_OFF", "PAUSED"]

# Phones and Markdown editors add bullets, bold marks and spaces.
_LINE = re.compile(r"[\s*_`+-]*(status|note|query|ack|reset[ _-]high[ _-]water)[\s*_`]*[:：](.*)", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_DATE = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})")


class Control(Struct, frozen=True):
    switch: Switch = "PAUSED"
    notes: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()
    resets: tuple[tuple[str, date, int], ...] = ()  # Profile, date, line.
    acks: tuple[tuple[str, str, int], ...] = ()  # Profile, issue, line.
    status_lines: tuple[int, ...] = ()
    problems: tuple[Problem, ...] = ()

    def high_water_reset(self, profile: str, today: date) -> date | None:
        # A date still to come would switch the breaker off until then, so it waits its turn.
        return max((day for name, day, _ in self.resets if name == profile and day <= today), default=None)

    def accepts(self, profile: str, issue: str) -> bool:
        return any(name == profile and accepted == issue for name, accepted, _ in self.acks)


@lru_cache(maxsize=4)
def parse_control(content: bytes | None) -> Control:
    if content is None:
        return _paused("the file is missing", "Create it with the line `STATUS: PAUSED`.")
    if len(content) > MAX_BYTES:
        return _paused(f"the file is over {MAX_BYTES:,} bytes", "Remove old notes.")
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), content.decode("utf-8-sig", "replace"))
    found: dict[str, list[tuple[int, str]]] = {"status": [], "note": [], "query": [], "ack": [], "reset": []}
    for number, line in enumerate(text.splitlines(), 1):
        if match := _LINE.match(line):
            found[match[1].lower()[:6].rstrip(" _-")].append((number, match[2].strip().strip("*_`").strip()))
    problems: list[Problem] = []
    return Control(
        switch=_switch(found["status"], problems),
        notes=tuple(value for _, value in found["note"] if value),
        queries=tuple(value for _, value in found["query"] if value),
        resets=_resets(found["reset"], problems),
        acks=_acks(found["ack"], problems),
        status_lines=tuple(number for number, _ in found["status"]),
        problems=tuple(problems),
    )


def with_switch(content: bytes | None, switch: Switch) -> bytes:
    """The same file with exactly one STATUS line, set to `switch`."""
    old = parse_control(content).status_lines
    lines = (content or b"").decode("utf-8-sig", "replace").splitlines()
    kept = [line for number, line in enumerate(lines, 1) if number not in old]
    kept.insert(old[0] - 1 if old else 0, f"STATUS: {switch}")
    return ("\n".join(kept) + "\n").encode()


def _paused(cause: str, remedy: str) -> Control:
    return Control(problems=(Problem(CONTROL_PATH, 0, f"{cause}, so the desk counts as PAUSED", remedy),))


def _switch(lines: list[tuple[int, str]], problems: list[Problem]) -> Switch:
    if len(lines) == 1:
        line, text = lines[0]
        value = re.sub(r"[ -]", "_", text.upper().rstrip("."))
        if value in get_args(Switch):
            return cast(Switch, value)
        cause = f"{text[:40]!r} is not a status"
    elif lines:
        line, cause = lines[1][0], f"there is already a STATUS on line {lines[0][0]}"
    else:
        line, cause = 1, "there is no STATUS line"
    remedy = "Keep exactly one line: `STATUS: ACTIVE`, `STATUS: RISK_OFF` or `STATUS: PAUSED`, saved as UTF-8."
    problems.append(Problem(CONTROL_PATH, line, f"{cause}, so the desk counts as PAUSED", remedy))
    return "PAUSED"


def _resets(lines: list[tuple[int, str]], problems: list[Problem]) -> tuple[tuple[str, date, int], ...]:
    resets = []
    for line, text in lines:
        profile, _, rest = " ".join(text.split()).partition(" ")
        try:
            year, month, day = map(int, match.groups() if (match := _DATE.fullmatch(rest)) else ())
            resets.append((profile.lower(), date(year, month, day), line))
        except ValueError:
            remedy = "Write it as `RESET_HIGH_WATER: cautious 2027-01-31`."
            problems.append(Problem(CONTROL_PATH, line, f"{text[:60]!r} is not a profile and a date", remedy))
    return tuple(resets)


def _acks(lines: list[tuple[int, str]], problems: list[Problem]) -> tuple[tuple[str, str, int], ...]:
    acks = []
    for line, text in lines:
        if len(words := text.split()) == 2:
            acks.append((words[0].lower(), words[1].upper(), line))
        else:
            remedy = "Copy the whole ACK line from the alert, such as `ACK: cautious CASH_MISMATCH-41`."
            problems.append(Problem(CONTROL_PATH, line, f"{text[:60]!r} is not a profile and an issue", remedy))
    return tuple(acks)
