"""How the pages word figures, codes and names. Everything here returns plain text."""

import re
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

from bot.analytics.significance import Standing
from bot.core.events import SplitMissed
from bot.core.text import currency_sign, minus, percent
from bot.reports.scoreboard import Scoreboard
from bot.reports.timeline import SALE_REASONS

STANDINGS: dict[Standing, str] = {
    "ahead": "Ahead of luck",
    "behind": "Behind luck",
    "indistinguishable": "Not distinguishable from luck",
    "too_early": "Too early to tell",
    "no_timing": "No timing to judge",
}
SWITCHES = {
    "ACTIVE": "Buys, exits and repairs go on",
    "RISK_OFF": "No buys; exits and repairs go on",
    "PAUSED": "No order is sent or changed",
}
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)
LONG_WEEKEND_DAYS = 4
_ACRONYMS = {"sma", "atr", "rsi", "eps"}


def standing_words(board: Scoreboard) -> str:
    if board.verdict:
        return STANDINGS[board.verdict.standing]
    return "Not compared with luck" if board.label else STANDINGS["too_early"]


def standing_tone(standing: Standing) -> str:
    return {"ahead": "up", "behind": "down"}.get(standing, "")


def web_link(url: str) -> str:
    """Returns the URL only if it is plainly http or https, since a feed could send `javascript:`."""
    return url if _WEB_ADDRESS.fullmatch(url) else ""


def gain(value: float | Decimal | None, places: int = 1) -> str:
    return "–" if value is None else percent(float(value), places).replace("+0.0%", "0.0%")


def tone(value: float | Decimal | None) -> str:
    return "" if value is None or abs(float(value)) < 0.05 else "up" if value > 0 else "down"


def whole_dollars(amount: float | Decimal, *, signed: bool = False) -> str:
    sign = "−" if amount < -0.5 else "+" if signed and amount > 0.5 else ""
    return f"{sign}{currency_sign()}{abs(amount):,.0f}"


def figure(value: float) -> str:
    for size, unit in ((1e9, " bn"), (1e6, " m")):
        if abs(value) >= size:
            return minus(f"{value / size:,.2f}{unit}")
    return minus(f"{value:z,.{2 if abs(value) >= 1 else 4}f}".rstrip("0").rstrip("."))


@cache
def long_day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def month_name(month: str, form: str = "%B %Y") -> str:
    return format(date.fromisoformat(f"{month}-01"), form)


def moment(at: datetime, zone: ZoneInfo) -> str:
    local = at.astimezone(zone)
    return f"{long_day(local.date())}, {local:%H:%M %Z}"


@cache
def words(name: str) -> str:
    """`return_20d_pct` is "Return 20d %", and `MAX_PRICE` "Max price"."""
    parts = ["%" if part == "pct" else part.upper() if part in _ACRONYMS else part for part in name.lower().split("_")]
    return upper_first(" ".join(parts))


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def with_code(text: str) -> list[tuple[bool, str]]:
    """The text's parts, each with whether it stood between backticks."""
    return [(number % 2 == 1, part) for number, part in enumerate(text.split("`"))]


def spans(days: list[date]) -> list[tuple[date, date, int]]:
    """Groups the days into runs with no gap over a long weekend, as the first day, the last day and the count."""
    found: list[tuple[date, date, int]] = []
    for day in days:
        first, _, count = found.pop() if found and (day - found[-1][1]).days <= LONG_WEEKEND_DAYS else (day, day, 0)
        found.append((first, day, count + 1))
    return found


def action_name(missed: SplitMissed) -> str:
    return missed.kind.replace("_", "-")


def sale_reason(reason: str) -> str:
    return SALE_REASONS.get(reason, reason)
