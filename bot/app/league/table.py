"""Reads a desk's league. It needs no key and no network."""

from contextlib import suppress
from pathlib import Path

from bot.adapters.files.league import has_league
from bot.adapters.files.policy import profile_names
from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import find_profile
from bot.core.errors import BadInput
from bot.core.paths import profile_path
from bot.league.picks import EntrantWeek, entrant_weeks
from bot.league.record import LeagueRecord
from bot.league.schedule import read_status
from bot.league.table import LeagueTable, league_table
from bot.ledger.history import collector_paused
from bot.reports.league import league_news


def read_league(root: Path) -> LeagueTable:
    """Recomputes the table from the stored rounds. Raises BadInput if one of them was changed."""
    return read_picks(root, latest_only=True)[0]


def read_picks(root: Path, latest_only: bool = False) -> tuple[LeagueTable, dict[str, list[EntrantWeek]]]:
    """The league table, and each entrant's picks by week."""
    with collector_paused():
        record = LeagueRecord(FolderStore(root, paths=()))
        table = league_table(record.rounds, record.results)
        return table, entrant_weeks(table, record.rounds[-1:] if latest_only else record.rounds, record.results)


def league_wait(root: Path) -> str:
    """Why the league's next round or result is late. Empty if nothing is late."""
    status = read_status(FolderStore(root, paths=())) if has_league(root) else None
    return status.reason if status else ""


def weekly_news(root: Path, profile: str) -> str:
    """The league's news goes into only one profile's weekly review, so that the owner is told once."""
    if profile != _first_running(root):
        return ""
    try:
        return league_news(read_league(root))
    except BadInput as error:
        return f"It cannot be read. {error}"


def _first_running(root: Path) -> str | None:
    for name in sorted(profile_names(root)[0]):
        with suppress(BadInput):  # A profile whose file cannot be read is skipped.
            is_enabled = find_profile(root, name, agents_file=False).file.enabled
            if is_enabled and (root / profile_path(name, "ledger") / "head.json").exists():
                return name
    return None
