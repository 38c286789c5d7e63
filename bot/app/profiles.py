"""Finds a desk's profiles, and parses dates and times. It imports no routine, which keeps start-up short."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from bot.adapters.files.policy import TEMPLATE, load_profiles, profile_names
from bot.core.calendar import DAY, Calendar
from bot.core.errors import BadInput
from bot.core.paths import profile_path
from bot.core.policy import Profile


def require_desk(root: Path) -> None:
    if not (root / "policy").is_dir():
        raise BadInput(f"{root.resolve()} is not a desk: it has no policy/. Make one with `bullpen init DIR`.")


def policy_home(desk: str | Path | None) -> Path:
    """The folder whose policy applies: `desk`, or else the current folder if it is a desk, or else the template."""
    return Path(desk).expanduser() if desk else Path() if Path("policy").is_dir() else TEMPLATE


def find_profile(root: Path, name: str, *, agents_file: bool = True) -> Profile:
    require_desk(root)
    profiles = load_profiles(root, only=name.lower(), agents_file=agents_file)
    if name.lower() not in profiles:
        raise BadInput(f"There is no profile {name!r}. This desk has: {', '.join(profiles)}.")
    return profiles[name.lower()]


def count_profiles(root: Path, *also: str) -> int:
    """Counts the profiles that are on or have a ledger. The test of skill corrects for this many comparisons."""
    names = {head.parts[-3] for head in root.glob(f"{profile_path('*', 'ledger')}/head.json")}.union(also)
    for name in profile_names(root)[0]:
        with suppress(BadInput):  # A profile whose file cannot be read cannot trade, so it is not counted.
            names |= {name} if find_profile(root, name, agents_file=False).file.enabled else set()
    return max(len(names), 1)


def premarket(day: date, calendar: Calendar) -> datetime:
    """When a desk would research for this day, or for the next trading day if the market is shut on it."""
    return calendar.shift(day - DAY, 1).opens + timedelta(minutes=calendar.market.routine_minutes[0])


def parse_day(value: date | str | None) -> date | None:
    try:
        value = date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise BadInput(f"{value!r} is not a date such as 2025-03-31.") from None
    return value.date() if isinstance(value, datetime) else value


def parse_time(text: str, calendar: Calendar, date_alone: time | None = None) -> datetime:
    """Parses a date or a time, in the market's zone. A bare date gets `date_alone`, or else the desk's buying time."""
    try:
        moment = datetime.fromisoformat(text.strip())
        has_time = len(text.strip()) > len("2025-03-03")
        if not 1970 < moment.year < 2100:
            raise ValueError
        if not has_time:
            opens = calendar.shift(moment.date(), 1).opens + timedelta(minutes=calendar.market.routine_minutes[1])
            moment = datetime.combine(moment, date_alone or opens.astimezone(calendar.zone).time())
    except ValueError:
        raise BadInput(f"{text!r} is not a date or a time such as 2025-03-03 or 2025-03-03T09:35.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=calendar.zone)).astimezone(UTC)
