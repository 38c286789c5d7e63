"""Finds a desk's profile, and reads a time in its market. It loads no routine, so light commands stay light."""

from datetime import UTC, datetime, time
from pathlib import Path

from bot.adapters.files.policy import load_profiles
from bot.core.calendar import Calendar
from bot.core.errors import BadInput
from bot.core.policy import Profile


def require_desk(root: Path) -> None:
    if not (root / "policy").is_dir():
        raise BadInput(f"{root.resolve()} is not a desk: it has no policy/. Make one with `bullpen init DIR`.")


def find_profile(root: Path, name: str, *, agents_file: bool = True) -> Profile:
    require_desk(root)
    profiles = load_profiles(root, only=name.lower(), agents_file=agents_file)
    if name.lower() not in profiles:
        raise BadInput(f"There is no profile {name!r}. This desk has: {', '.join(profiles)}.")
    return profiles[name.lower()]


def parse_time(text: str, calendar: Calendar, option: str, date_alone: time | None = None) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        has_time = len(text.strip()) > len("2025-03-03")
        if not 1970 < moment.year < 2100 or not (has_time or date_alone):
            raise ValueError
        if date_alone and not has_time:
            moment = datetime.combine(moment, date_alone)
    except ValueError:
        raise BadInput(f"{option} {text!r} is not a date and a time such as 2025-03-03T09:35.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=calendar.zone)).astimezone(UTC)
