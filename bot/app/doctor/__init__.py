"""The checklist of `bullpen doctor`. Its checks only read.

A group of checks yields findings. One that raises a BullpenError has failed, and the error's text is its finding.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from bot.adapters.files.policy import load_profiles
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_names, has_alpaca_keys
from bot.app.desks import open_profile
from bot.app.doctor import account, buying, feeds, league, models, shared
from bot.app.doctor.findings import Diagnosis, examine
from bot.app.profiles import find_profile, require_desk
from bot.app.venues import venue_of
from bot.core.errors import BadInput
from bot.routines.desk import Desk

# These checks run once, and are given the desk's folder.
DESK_CHECKS: dict[str, Callable[[Path], Iterator[Diagnosis]]] = {
    "files": shared.file_checks,
    "git": shared.git_checks,
    "telegram": shared.telegram_checks,
    "channels": shared.channel_checks,
    "github": shared.github_checks,
    "heartbeat": shared.heartbeat_checks,
    "league": league.checks,
}
# These checks run for each profile, which is opened read-only.
PROFILE_CHECKS: dict[str, Callable[[Desk], Iterator[Diagnosis]]] = {
    "account": account.checks,
    "clock": account.clock_checks,
    "feeds": feeds.checks,
    "models": models.checks,
    "buying": buying.checks,
}


def examine_desk(root: Path, profile: str | None, *, needs_keys: bool) -> dict[str, list[Diagnosis]]:
    """The findings by section. Without `needs_keys`, an optional profile with no keys is off, and does not fail."""
    require_desk(root)
    names = [find_profile(root, profile).name] if profile else _enabled(root)
    sections = {"The desk": examine(DESK_CHECKS, root)}
    return sections | {name: _examine_profile(root, name, needs_keys=needs_keys) for name in names}


def _enabled(root: Path) -> list[str]:
    try:
        return [name for name, profile in load_profiles(root).items() if profile.file.enabled]
    except BadInput:
        return []  # `file_checks` reports the mistakes in the profiles.


def _examine_profile(root: Path, name: str, *, needs_keys: bool) -> list[Diagnosis]:
    desk = open_profile(root, name, read_only=True, fetch=False)
    if not needs_keys and waits_for_keys(desk):
        return [Diagnosis("keys", "off", f"It is off until it has its own: {', '.join(alpaca_names(name))}.")]
    return examine(PROFILE_CHECKS, desk)


def waits_for_keys(desk: Desk) -> bool:
    name = desk.profile.name
    optional = name != PLAIN_NAMES_PROFILE and venue_of(desk) == "alpaca"
    return optional and not has_alpaca_keys(name) and not desk.ledger.history.months()
